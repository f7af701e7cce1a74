//! Damaged files, full disks, slow loads and syncs that never end.

use anyhow::Result;
use serde_json::json;

use crate::VALKEY_IMAGES;
use crate::harness::{Cluster, World, eventually, mentions, throughout};

crate::runner::cases! {
    shared: [
        a_damaged_nodes_file,
        a_damaged_aof_with_a_replica,
        a_damaged_only_copy_is_never_discarded_unasked,
        a_long_load_is_not_killed,
        a_full_disk,
        a_full_disk_in_replication_mode,
        a_sync_that_repeats_is_named,
        a_sync_that_repeats_in_replication_mode,
    ],
    alone: [],
}

const DAMAGE_AOF: &str =
    "for file in /data/appendonlydir/*base*; do echo junk junk junk > $file; done";

/// Stops the server first, so that it cannot write the file anew.
fn damage_and_kill(cluster: &Cluster, pod: &str, script: &str) -> Result<()> {
    eventually(|| mentions(&cluster.info(pod, "aof_rewrite_in_progress")?, &["0"]))?;
    let server = cluster.info(pod, "process_id")?;
    cluster
        .exec(pod, &["sh", "-c", &format!("kill -STOP {server}; {script}; kill -9 {server}")])
        .map(drop)
}

fn a_damaged_nodes_file(world: &World) -> Result<()> {
    // By default, writes are acknowledged but not yet in the file while an fsync runs.
    let spec = json!({"shards": 2, "replicas": 0, "image": VALKEY_IMAGES[0], "persistence": {"size": "1Gi"}, "config": {"appendfsync": "always"}});
    let (cluster, writer) = world.busy_cluster(spec)?;
    damage_and_kill(&cluster, "db-0-0", "echo junk > /data/nodes.conf")?;
    // Well-formed, and still refused by the server.
    damage_and_kill(&cluster, "db-1-0", "sed -i 's/shard-id=./shard-id=/' /data/nodes.conf")?;
    cluster.expect("Warning", "FilesSetAside", &["/data/set-aside", "1 more"])?;
    mentions(
        &cluster.exec("db-0-0", &["sh", "-c", "cat /data/set-aside/*/nodes.conf"])?,
        &["junk"],
    )?;
    cluster.whole()?;
    writer.lost_nothing()
}

fn a_damaged_aof_with_a_replica(world: &World) -> Result<()> {
    let (cluster, writer) =
        world.busy_cluster(json!({"shards": 1, "persistence": {"size": "1Gi"}}))?;
    let old = cluster.primary(0)?;
    damage_and_kill(&cluster, &old, DAMAGE_AOF)?;
    cluster.expect("Warning", "FilesSetAside", &[&old])?;
    cluster.whole()?;
    writer.lost_only_last_writes()?;
    cluster.switch_to(&old)?;
    writer.lost_only_last_writes()
}

fn a_damaged_only_copy_is_never_discarded_unasked(world: &World) -> Result<()> {
    let (cluster, writer) =
        world.busy_cluster(json!({"shards": 1, "replicas": 0, "persistence": {"size": "1Gi"}}))?;
    damage_and_kill(&cluster, "db-0-0", DAMAGE_AOF)?;
    cluster.expect("Stalled", "StartHeld", &["db-0-0", "damaged", "accept-loss=0"])?;
    throughout(3, || {
        cluster.exec("db-0-0", &["sh", "-c", "grep -q p:2999 /data/appendonlydir/*incr*"]).map(drop)
    })?;

    cluster.request("accept-loss", "0")?;
    cluster.expect("Warning", "DataLost", &["shard 0"])?;
    cluster
        .exec("db-0-0", &["sh", "-c", "grep -q p:2999 /data/set-aside/*/appendonlydir/*incr*"])?;
    writer.progresses()
}

fn a_long_load_is_not_killed(world: &World) -> Result<()> {
    // 3000 keys at this delay outlast the liveness probe's whole minute.
    let config = json!({"key-load-delay": 23_000, "loading-process-events-interval-bytes": 1024, "rdbcompression": false});
    let cluster = world.create(
        "db",
        json!({"shards": 1, "replicas": 0, "persistence": {"size": "1Gi"}, "config": config}),
    )?;
    cluster.ready()?;
    let writer = cluster.writer()?;
    cluster.cli("db-0-0", &["bgrewriteaof"])?;
    eventually(|| mentions(&cluster.info("db-0-0", "aof_rewrite_in_progress")?, &["0"]))?;
    world.recreate(&["pod", "db-0-0"])?;

    cluster.expect("Reconciling", "Loading", &["db-0-0", "50%"])?;
    assert_eq!(world.field("pod/db-0-0", ".status.containerStatuses[0].ready")?, "false");
    assert_eq!(cluster.condition("Available")?.status, "False");
    cluster.whole()?;
    assert_eq!(world.field("pod/db-0-0", ".status.containerStatuses[0].restartCount")?, "0");
    writer.lost_nothing()
}

fn a_full_disk(world: &World) -> Result<()> {
    full_disk(world, "Cluster")
}

fn a_full_disk_in_replication_mode(world: &World) -> Result<()> {
    full_disk(world, "Replication")
}

fn full_disk(world: &World, mode: &str) -> Result<()> {
    for node in &world.site.nodes[1..] {
        let (node, folder) = (
            node.clone(),
            world.host_volume(node, "mount -t tmpfs -o size=40m,mode=777 tmpfs $1")?,
        );
        world.afterwards(move |site| {
            site.node_shell(&node, &format!("umount -l {folder}")).map(drop)
        });
    }
    let (cluster, writer) = world.busy_cluster(
        json!({"mode": mode, "shards": 1, "persistence": {"size": "40Mi", "storageClassName": world.namespace}}),
    )?;
    let (primary, candidate) = (cluster.primary(0)?, cluster.replica(0)?);
    cluster.exec(&primary, &["dd", "if=/dev/zero", "of=/data/filler", "bs=1M", "count=33"])?;
    cluster.expect("Warning", "DiskFilling", &[&primary, "80%", "spec.persistence.size"])?;

    let run_id = cluster.info(&primary, "run_id")?;
    let shell = |script: &str| {
        world.site.node_shell(
            &world.node_of(&primary)?,
            &format!("cd /var/lib/{}-*; {script}", world.namespace),
        )
    };
    shell("cat /dev/zero >> filler || true")?;
    cluster.expect_event("Promoted", &[&format!("Pod {candidate} became primary")])?;
    eventually(|| {
        mentions(&world.kubectl(&["describe", "vkc"])?, &["DiskFailing", "its volume is full"])
    })?;
    writer.lost_only_last_writes()?;

    // The full member could not save its next full sync, so no pod is replaced.
    let pods = cluster.pod_uids()?;
    cluster.request("restart", "all")?;
    throughout(8, || {
        let stalled = cluster.condition("Stalled")?;
        mentions(
            &format!("{} {}", stalled.reason, stalled.message),
            &["DiskFailing", "Raise spec.persistence.size"],
        )
    })?;
    assert_eq!((cluster.pod_uids()?, cluster.info(&primary, "run_id")?), (pods.clone(), run_id));

    shell("rm filler")?;
    eventually(|| cluster.has_replaced(&pods))?;
    cluster.whole()?;
    writer.lost_only_last_writes()
}

fn a_sync_that_repeats_is_named(world: &World) -> Result<()> {
    repeating_sync(world, "Cluster")
}

fn a_sync_that_repeats_in_replication_mode(world: &World) -> Result<()> {
    repeating_sync(world, "Replication")
}

fn repeating_sync(world: &World, mode: &str) -> Result<()> {
    // A slow snapshot stands in for a large one.
    let config = json!({"client-output-buffer-limit": "replica 16kb 0 0", "repl-backlog-size": "16kb", "rdb-key-save-delay": 600});
    let (cluster, writer) =
        world.busy_cluster(json!({"mode": mode, "shards": 1, "replicas": 0, "config": config}))?;
    cluster.patch(json!({"replicas": 1}))?;
    cluster.expect(
        "Stalled",
        "SyncRepeating",
        &["db-0-1", "buffer overflows", "client-output-buffer-limit"],
    )?;
    cluster.patch(json!({"config": {"client-output-buffer-limit": null}}))?;
    cluster.whole()?;
    writer.lost_nothing()
}
