//! Mode Replication, with a plain pooled client on the Service.

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use valkey_operator_api::PromotionCause::{DataLost, Restart, Switchover, Takeover};

use crate::VALKEY_IMAGES;
use crate::harness::{Cluster, World, eventually, mentions, refusal, throughout};

crate::runner::cases! {
    shared: [
        apply_refuses_what_the_mode_cannot_do,
        services_follow_planned_changes,
        the_best_copy_wins_after_each_crash,
        a_single_server_is_changed_through_a_temporary_replica,
    ],
    alone: [the_newest_volume_wins_a_cold_start, partitions_and_a_reused_address, a_power_cut_and_a_drain, without_the_fence],
}

pub fn replication(mut spec: Value) -> Value {
    spec["mode"] = "Replication".into();
    spec
}

fn reads_go_to(cluster: &Cluster, pods: impl Fn(&str) -> bool) -> Result<()> {
    eventually(|| {
        let (found, mut wanted) = (cluster.endpoints("-read")?, cluster.pod_names()?);
        wanted.retain(|pod| pods(pod));
        ensure!(found == wanted, "reads go to {found:?}");
        Ok(())
    })
}

fn apply_refuses_what_the_mode_cannot_do(world: &World) -> Result<()> {
    let faults = [
        (json!({}), "spec.shards is required"),
        (replication(json!({"shards": 2})), "has one shard"),
        (json!({"shards": 1, "fence": false}), "needs mode Replication"),
        (replication(json!({"follow": {"host": "old 1"}})), "spec.follow.host"),
        (replication(json!({"follow": {"host": "old", "username": "u"}})), "needs passwordSecret"),
    ];
    for (spec, words) in faults {
        mentions(&refusal(world.create("db", spec).map(drop))?, &[words])?;
    }
    let cluster = world.create("db", replication(json!({"paused": true})))?;
    mentions(
        &refusal(cluster.patch(json!({"mode": "Cluster", "shards": 1})))?,
        &["cannot be changed"],
    )
}

fn services_follow_planned_changes(world: &World) -> Result<()> {
    let (cluster, writer) =
        world.busy_cluster(replication(json!({"replicas": 2, "image": VALKEY_IMAGES[0]})))?;
    let primary = cluster.primary(0)?;
    reads_go_to(&cluster, |pod| pod != primary)?;
    let read_host = world.secret("db", "read-host")?;
    eventually(|| mentions(&cluster.cli(&primary, &["-h", &read_host, "get", "p:1"])?, &["p:1."]))?;

    // Every pooled connection has left the old primary by the time that it serves reads.
    let refused = || cluster.info("db-0-0", "errorstat_READONLY").unwrap_or_default();
    let before = refused();
    writer.progresses()?;
    assert_eq!(refused(), before);

    cluster.delete_pods(&[&primary])?;
    cluster.whole()?;
    cluster.patch(json!({"image": VALKEY_IMAGES[2], "config": {"hz": 20}}))?;
    cluster.whole()?;
    assert_eq!(cluster.status()?.version.as_deref(), Some("9.1.0"));
    cluster.has_setting("hz", "20")?;

    cluster.switch_to("db-0-2")?;
    cluster.patch(json!({"replicas": 0}))?;
    cluster.whole()?;
    reads_go_to(&cluster, |pod| pod == "db-0-0")?;
    let promotions = cluster.status()?.promotions;
    assert!(promotions.iter().all(|promotion| promotion.cause == Switchover), "{promotions:?}");
    writer.lost_nothing()
}

fn the_best_copy_wins_after_each_crash(world: &World) -> Result<()> {
    let (cluster, writer) =
        world.busy_cluster(replication(json!({"replicas": 2, "image": VALKEY_IMAGES[1]})))?;
    for (has_stale_snapshot, with_agent) in [(false, false), (true, false), (false, true)] {
        let old = cluster.primary(0)?;
        if has_stale_snapshot {
            cluster.cli(&old, &["save"])?;
            writer.progresses()?;
        }
        if with_agent { cluster.kill_container(&old) } else { cluster.kill_server(&old) }?;
        eventually(|| {
            ensure!(
                cluster.expect_promotion(0, &[Takeover])?.previous == old,
                "{old} has no successor"
            );
            Ok(())
        })?;
        cluster.whole()?;
        writer.lost_only_last_writes()?;
    }

    world.recreate(&["service", "db-read"])?;
    world.recreate(&["pods", &cluster.selector()])?;
    cluster.expect_promotion(0, &[DataLost])?;
    cluster.whole()?;
    reads_go_to(&cluster, |pod| cluster.primary(0).is_ok_and(|primary| pod != primary))?;
    cluster.expect("Warning", "DataLost", &[])
}

fn the_newest_volume_wins_a_cold_start(world: &World) -> Result<()> {
    let users = json!([{"name": "admin", "commands": ["replicaof"]}]);
    let spec = |replicas: u8| {
        replication(json!({"replicas": replicas, "persistence": {"size": "1Gi"}, "users": users}))
    };
    let (cluster, writer) = world.busy_cluster(spec(1))?;
    world.recreate(&["pods", &cluster.selector()])?;
    cluster.whole()?;
    assert!(!cluster.expect_promotion(0, &[Restart])?.writes_may_be_lost);
    writer.lost_nothing()?;

    // The primary hands over if its pod is stopped first.
    if cluster.primary(0)? != "db-0-1" {
        cluster.switch_to("db-0-1")?;
    }
    // Pod 0 falls behind, and has more keys.
    world.stop_operator()?;
    world.kubectl(&["delete", "pod", "writer-db"])?;
    cluster.cli_as("admin", "db-0-0", &["replicaof", "127.0.0.1", "2"])?;
    cluster.cli("db-0-1", &["config", "set", "min-replicas-to-write", "0"])?;
    cluster.cli("db-0-1", &["del", "p:1", "p:2"])?;
    cluster.cli("db-0-1", &["set", "newest", "yes"])?;

    // With the resource goes every record but the claims', and the new one asks for pod 0 alone.
    world.kubectl(&["delete", "vkc/db", "--cascade=foreground"])?;
    cluster.apply(spec(0))?;
    world.start_operator()?;
    cluster.whole()?;
    assert_eq!(cluster.cli("db-0-0", &["get", "newest"])?, "yes");
    assert_eq!(cluster.cli("db-0-0", &["exists", "p:1", "p:2", "p:3"])?, "1");
    Ok(())
}

fn a_single_server_is_changed_through_a_temporary_replica(world: &World) -> Result<()> {
    let (cluster, writer) =
        world.busy_cluster(replication(json!({"replicas": 0, "image": VALKEY_IMAGES[1]})))?;
    for change in [json!({"image": VALKEY_IMAGES[2]}), json!({"persistence": {"size": "1Gi"}})] {
        let pods = cluster.pod_uids()?;
        cluster.patch(change)?;
        cluster.whole()?;
        cluster.has_replaced(&pods)?;
    }
    cluster.patch(json!({"hibernated": true}))?;
    eventually(|| mentions(&cluster.condition("Ready")?.message, &["The pods are stopped"]))?;
    cluster.patch(json!({"hibernated": false}))?;
    cluster.whole()?;
    writer.lost_nothing()?;

    // It needs no operator to come back. With the default fsync, a kill may cost the last writes.
    cluster.patch(json!({"config": {"appendfsync": "always"}}))?;
    eventually(|| cluster.has_setting("appendfsync", "always"))?;
    cluster.whole()?;
    cluster.patch(json!({"paused": true}))?;
    cluster.expect("Warning", "Paused", &[])?;
    cluster.kill_server("db-0-0")?;
    writer.lost_nothing()
}

fn partitions_and_a_reused_address(world: &World) -> Result<()> {
    let stranger = world.create("stranger", replication(json!({"replicas": 0})))?;
    let (cluster, writer) = world.busy_cluster(replication(json!({"replicas": 2})))?;
    let (old, replica, promotions) =
        (cluster.primary(0)?, cluster.replica(0)?, cluster.status()?.promotions);

    stranger.ready()?;
    world.misroute(&replica, &old, "stranger-0-0")?;
    cluster.cli(&replica, &["client", "kill", "type", "master"])?;
    eventually(|| mentions(&world.kubectl(&["logs", &replica])?, &["certificate verify failed"]))?;
    assert_eq!(cluster.cli(&replica, &["exists", "p:1"])?, "1");

    world.hide_from_operator(&old)?;
    cluster.expect("Stalled", "OperatorPathBlocked", &[&old])?;
    assert_eq!(cluster.status()?.promotions, promotions);
    world.heal()?;
    cluster.whole()?;
    writer.lost_nothing()?;

    world.isolate(&old)?;
    assert!(cluster.expect_promotion(0, &[Takeover])?.writes_may_be_lost);
    // No waiting here: it must have stopped before its successor began.
    mentions(&refusal(cluster.cli(&old, &["set", "key", "1"]))?, &["NOREPLICAS"])?;
    writer.progresses()?;
    world.heal()?;
    cluster.whole()?;
    assert_eq!(cluster.info(&old, "role")?, "slave");
    writer.lost_only_last_writes()
}

fn a_power_cut_and_a_drain(world: &World) -> Result<()> {
    let (cluster, writer) = world.busy_cluster(replication(
        json!({"persistence": {"size": "1Gi"}, "scheduling": world.on_two_nodes()}),
    ))?;
    cluster.gather_primaries([0], world.victim(), true)?;
    world.cordon(world.victim())?;
    cluster.drain(world.victim(), 120)?;
    writer.lost_nothing()?;
    world.kubectl(&["uncordon", world.victim()])?;
    cluster.whole()?;

    cluster.gather_primaries([0], world.victim(), true)?;
    // Only two nodes are allowed, so a third pod fits nowhere.
    cluster.patch(json!({"replicas": 2}))?;
    cluster.expect("Stalled", "Unschedulable", &[])?;
    world.power_off(world.victim())?;
    cluster.expect_promotion(0, &[Takeover])?;
    writer.lost_only_last_writes()?;
    world.power_on(world.victim())?;
    cluster.patch(json!({"replicas": 1}))?;
    cluster.whole()?;
    writer.lost_only_last_writes()
}

fn without_the_fence(world: &World) -> Result<()> {
    let (cluster, writer) = world.busy_cluster(replication(json!({"fence": false})))?;
    let old = cluster.primary(0)?;
    world.isolate(&old)?;
    cluster.expect_promotion(0, &[Takeover])?;
    writer.progresses()?;
    throughout(4, || cluster.cli(&old, &["set", "key", "doomed"]).map(drop))?;
    world.heal()?;
    cluster.whole()?;
    assert_eq!(cluster.cli(&old, &["exists", "key"])?, "0");
    writer.lost_only_last_writes()
}
