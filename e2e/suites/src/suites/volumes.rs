//! Volumes are added, grown, kept and adopted.

use anyhow::{Result, ensure};
use serde_json::json;

use crate::VALKEY_IMAGES;
use crate::harness::{Cluster, World, eventually, mentions};

crate::runner::cases! {
    shared: [
        persistence_is_added_and_removed,
        persistence_is_added_to_a_single_pod_after_a_false_start,
        volumes_grow,
        a_hibernated_cluster_wakes_whole,
        kept_volumes_are_adopted_by_any_layout,
        a_large_file_is_left_unread_in_cluster_mode,
        a_large_file_is_left_unread_in_replication_mode,
        an_unread_file_is_loaded_when_the_primary_loses_its_volume,
    ],
    alone: [],
}

fn survives_losing_every_pod(cluster: &Cluster) -> Result<()> {
    cluster.world.recreate(&["pods", &cluster.selector()])?;
    cluster.whole()
}

fn a_large_file_is_left_unread_in_cluster_mode(world: &World) -> Result<()> {
    a_large_file_is_left_unread(world, "Cluster", VALKEY_IMAGES[0])
}

fn a_large_file_is_left_unread_in_replication_mode(world: &World) -> Result<()> {
    a_large_file_is_left_unread(world, "Replication", VALKEY_IMAGES[2])
}

fn a_large_file_is_left_unread(world: &World, mode: &str, image: &str) -> Result<()> {
    // A rewrite would compress it.
    let config = json!({"auto-aof-rewrite-percentage": 0, "rdbcompression": "no", "save": "900 1"});
    let spec = json!({"mode": mode, "shards": 1, "image": image, "persistence": {"size": "1Gi"}, "config": config});
    let (cluster, writer) = world.busy_cluster(spec)?;
    writer.preload(700_000)?;
    let has_skipped_its_load = |pod: &str| {
        eventually(|| mentions(&world.kubectl(&["logs", pod, "-c", "valkey"])?, &["file unread"]))?;
        cluster.whole()?;
        eventually(|| mentions(&cluster.info(pod, "aof_enabled")?, &["1"]))?;
        eventually(|| mentions(&cluster.info(pod, "aof_rewrite_in_progress")?, &["0"]))
    };
    let (primary, replica) = (cluster.primary(0)?, cluster.replica(0)?);
    world.recreate(&["pod", &replica])?;
    has_skipped_its_load(&replica)?;
    cluster.kill_server(&primary)?;
    has_skipped_its_load(&primary)?;
    cluster.has_setting("save", "900 1")?;

    cluster.switch_to(&primary)?;
    survives_losing_every_pod(&cluster)?;
    writer.lost_only_last_writes()
}

fn an_unread_file_is_loaded_when_the_primary_loses_its_volume(world: &World) -> Result<()> {
    // The delay stretches the full sync to about 40 s.
    let config = json!({"auto-aof-rewrite-percentage": 0, "rdb-key-save-delay": 1});
    let spec = json!({"shards": 1, "persistence": {"size": "1Gi"}, "config": config});
    let (cluster, writer) = world.busy_cluster(spec)?;
    writer.preload(700_000)?;
    let (primary, replica) = (cluster.primary(0)?, cluster.replica(0)?);
    let offset = cluster.info(&primary, "master_repl_offset")?.parse::<u64>()?;
    eventually(|| {
        ensure!(cluster.info(&replica, "master_repl_offset")?.parse::<u64>()? >= offset, "it lags");
        Ok(())
    })?;
    world.recreate(&["pod", &replica])?;
    eventually(|| mentions(&cluster.info(&replica, "master_sync_in_progress")?, &["1"]))?;
    cluster.expect("Reconciling", "Loading", &["10% of about"])?;

    world.kubectl(&["delete", "pvc", &format!("data-{primary}"), "--wait=false"])?;
    // With its usual grace period, it would wait for the copy.
    world.kubectl(&["delete", "pod", &primary, "--grace-period=1", "--wait=false"])?;
    let log = || world.kubectl(&["logs", &replica, "-c", "valkey"]);
    eventually(|| mentions(&log()?, &["from socket", "loads its own files"]))?;
    cluster.patch(json!({"config": {"rdb-key-save-delay": 0}}))?;
    cluster.whole()?;
    let lost = writer.lost()?;
    ensure!(lost.preloaded == 0, "keys are gone: {lost:?}");
    Ok(())
}

fn persistence_is_added_and_removed(world: &World) -> Result<()> {
    let (cluster, writer) = world.busy_cluster(json!({"shards": 2, "replicas": 2}))?;
    cluster.patch(json!({"persistence": {"size": "1Gi"}}))?;
    cluster.whole()?;
    cluster.has_setting("appendonly", "yes")?;
    survives_losing_every_pod(&cluster)?;
    writer.lost_nothing()?;

    cluster.patch(json!({"persistence": null, "replicas": 1}))?;
    cluster.whole()?;
    cluster.has_setting("appendonly", "no")?;
    cluster.patch(json!({"persistence": {"size": "1Gi"}}))?;
    cluster.expect("Stalled", "ChangeHeld", &["data-db-0-0", "Delete the old PVCs"])?;
    writer.lost_nothing()
}

fn persistence_is_added_to_a_single_pod_after_a_false_start(world: &World) -> Result<()> {
    let (cluster, writer) = world.busy_cluster(json!({"shards": 1, "replicas": 0}))?;
    cluster.patch(json!({"persistence": {"size": "1Gi", "storageClassName": "no-such-class"}}))?;
    cluster.expect("Stalled", "ClaimUnbound", &["data-db-0-0", "no-such-class"])?;
    writer.lost_nothing()?;
    cluster.patch(json!({"persistence": {"storageClassName": null}}))?;
    cluster.whole()?;
    world.expect_claims("data-db-0-0")?;
    survives_losing_every_pod(&cluster)?;
    writer.lost_nothing()
}

/// With a class of its own and no resizer, so that it runs on any provider and sees each stage.
fn volumes_grow(world: &World) -> Result<()> {
    let name = world.namespace.clone();
    let class = |expands: bool| {
        let metadata = json!({"name": world.namespace});
        world.apply(&json!({"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": metadata, "provisioner": "example.com/by-hand", "allowVolumeExpansion": expands}))
    };
    class(false)?;
    world
        .afterwards(move |site| site.kubectl("", &["delete", "storageclass", &name], "").map(drop));
    world.host_volume(&world.site.nodes[0], "chmod 777 $1")?;
    let persistence = json!({"size": "1Gi", "storageClassName": world.namespace});
    let (cluster, writer) =
        world.busy_cluster(json!({"shards": 1, "replicas": 0, "persistence": persistence}))?;
    let pods = cluster.pod_uids()?;

    cluster.patch(json!({"persistence": {"size": "2Gi"}}))?;
    cluster.expect("Stalled", "StepFailed", &["grow the PVC", "support resize"])?;
    class(true)?;
    cluster.expect("Warning", "VolumeGrowing", &["data-db-0-0"])?;
    assert_eq!(world.field("pvc/data-db-0-0", ".spec.resources.requests.storage")?, "2Gi");
    assert_eq!(
        world.field(
            "statefulset/db-0",
            ".spec.volumeClaimTemplates[0].spec.resources.requests.storage"
        )?,
        "2Gi"
    );
    let grown = json!({"status": {"capacity": {"storage": "2Gi"}}}).to_string();
    world.kubectl(&["patch", "pvc/data-db-0-0", "--subresource=status", "-p", &grown])?;
    cluster.has_no_other_warning()?;

    cluster.patch(json!({"persistence": {"size": "1Gi"}}))?;
    cluster.expect("Warning", "ChangeHeld", &["data-db-0-0", "cannot shrink"])?;
    cluster.whole()?;
    assert_eq!(cluster.pod_uids()?, pods);
    writer.lost_nothing()
}

fn a_hibernated_cluster_wakes_whole(world: &World) -> Result<()> {
    let (cluster, writer) =
        world.busy_cluster(json!({"shards": 3, "persistence": {"size": "1Gi"}}))?;
    // With no file but the one that is written at the stop.
    for config in [json!(null), json!({"appendonly": false, "save": false})] {
        cluster.patch(json!({"config": config}))?;
        cluster.whole()?;
        cluster.patch(json!({"hibernated": true}))?;
        eventually(|| mentions(&cluster.condition("Ready")?.message, &["The pods are stopped"]))?;
        assert_eq!(cluster.pod_uids()?, "");
        assert!(cluster.condition("Reconciling").is_err() && cluster.condition("Stalled").is_err());
        cluster.patch(json!({"hibernated": false}))?;
        cluster.whole()?;
        writer.lost_nothing()?;
    }
    Ok(())
}

fn kept_volumes_are_adopted_by_any_layout(world: &World) -> Result<()> {
    let spec = |shards: u16| json!({"shards": shards, "replicas": 0, "auth": {"anonymous": true}, "persistence": {"size": "1Gi"}});
    let cluster = world.create("db", spec(2))?;
    cluster.ready()?;
    cluster.scale(3)?;
    cluster.whole()?;
    let keys = [cluster.key_in(0)?, cluster.key_in(1)?, cluster.key_in(2)?];
    keys.iter().try_for_each(|key| cluster.cli("db-0-0", &["-c", "set", key, "kept"]).map(drop))?;
    for shards in [3, 2, 4] {
        world.kubectl(&["delete", "vkc/db", "--cascade=foreground"])?;
        cluster.apply(spec(shards))?;
        cluster.whole()?;
        for key in &keys {
            assert_eq!(cluster.cli("db-0-0", &["-c", "get", key])?, "kept", "with {shards} shards");
        }
    }

    let owners = || world.field("pvc", ".items[*].metadata.ownerReferences[*].name");
    for (policy, wanted) in [("Delete", "db db db db"), ("Retain", ""), ("Delete", "db db db db")] {
        cluster.patch(json!({"persistence": {"retention": {"whenDeleted": policy}}}))?;
        cluster.ready()?;
        assert_eq!(owners()?, wanted);
    }
    world.kubectl(&["delete", "vkc/db"])?;
    world.expect_claims("")
}
