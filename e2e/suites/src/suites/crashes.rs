//! Processes and pods that die.

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use valkey_operator_api::PromotionCause;
use valkey_topology::Liveness;

use crate::VALKEY_IMAGES;
use crate::harness::{Cluster, World, eventually, mentions};

crate::runner::cases! {
    shared: [
        killed_primary_of_three_shards,
        killed_primary_of_two_shards_on_8_0,
        killed_primary_of_a_single_shard_on_9_0,
        killed_container_of_a_single_shard,
        all_primaries_killed_at_once,
        killed_primary_keeps_what_only_its_disk_has,
        deleted_primary_hands_over_and_returns_empty,
        deleted_primaries_switch_over_on_8_0,
        every_pod_deleted_with_volumes,
        every_pod_of_a_single_shard_deleted_with_volumes_on_8_0,
        a_hung_replica_is_no_copy,
        a_primary_that_is_back_is_not_voted_out,
        a_primary_that_is_back_is_not_voted_out_by_its_predecessor,
        a_whole_shard_is_lost,
        a_single_pod_loses_its_data,
    ],
    alone: [killed_and_deleted_primaries_with_the_operator_down],
}

/// The primary has a stale snapshot, which must not roll its replica back.
fn killed_primary(
    world: &World,
    spec: Value,
    kill: fn(&Cluster, &str) -> Result<()>,
) -> Result<()> {
    let (cluster, writer) = world.busy_cluster(spec)?;
    let (old, candidate) = (cluster.primary(0)?, cluster.replica(0)?);
    cluster.cli(&old, &["save"])?;
    writer.progresses()?;
    kill(&cluster, &old)?;
    let promotion =
        cluster.expect_promotion(0, &[PromotionCause::Takeover, PromotionCause::Election])?;
    assert_eq!(
        (promotion.primary, promotion.previous, promotion.writes_may_be_lost),
        (candidate, old, true)
    );
    cluster.whole()?;
    writer.lost_only_last_writes()
}

fn killed_primary_of_three_shards(world: &World) -> Result<()> {
    killed_primary(world, json!({"shards": 3}), |cluster, pod| cluster.kill_server(pod))
}

fn killed_primary_of_two_shards_on_8_0(world: &World) -> Result<()> {
    killed_primary(world, json!({"shards": 2, "image": VALKEY_IMAGES[0]}), |cluster, pod| {
        cluster.kill_server(pod)
    })
}

fn killed_primary_of_a_single_shard_on_9_0(world: &World) -> Result<()> {
    killed_primary(world, json!({"shards": 1, "image": VALKEY_IMAGES[1]}), |cluster, pod| {
        cluster.kill_server(pod)
    })
}

fn killed_container_of_a_single_shard(world: &World) -> Result<()> {
    killed_primary(world, json!({"shards": 1}), |cluster, pod| cluster.kill_container(pod))
}

fn all_primaries_killed_at_once(world: &World) -> Result<()> {
    let (cluster, writer) = world.busy_cluster(json!({"shards": 3}))?;
    for primary in [cluster.primary(0)?, cluster.primary(1)?, cluster.primary(2)?] {
        cluster.kill_container(&primary)?;
    }
    for shard in 0..3 {
        cluster.expect_promotion(shard, &[PromotionCause::Takeover, PromotionCause::Election])?;
    }
    cluster.whole()?;
    writer.lost_only_last_writes()
}

fn killed_primary_keeps_what_only_its_disk_has(world: &World) -> Result<()> {
    let (cluster, writer) = world.busy_cluster(
        json!({"shards": 2, "persistence": {"size": "1Gi"}, "config": {"appendfsync": "always"}}),
    )?;
    let (primary, replica) = (cluster.primary(0)?, cluster.replica(0)?);
    // The replica drops off its link, and the primary goes on acknowledging.
    let password = cluster.setting(&replica, "primaryauth")?;
    cluster.cli(&replica, &["config", "set", "primaryauth", "wrong"])?;
    cluster.cli(&replica, &["client", "kill", "type", "master"])?;
    let behind: u64 = cluster.info(&replica, "master_repl_offset")?.parse()?;
    eventually(|| {
        let notes: Value =
            serde_json::from_str(&cluster.exec(&primary, &["cat", "/data/agent.json"])?)?;
        ensure!(
            notes["position"]["offset"].as_u64() > Some(behind),
            "the agent has not noted the newer writes"
        );
        Ok(())
    })?;
    cluster.kill_server(&primary)?;
    assert_eq!(cluster.expect_promotion(0, &[PromotionCause::Restart])?.primary, primary);
    cluster.cli(&replica, &["config", "set", "primaryauth", &password])?;
    cluster.whole()?;
    writer.lost_nothing()
}

fn deleted_primary_hands_over_and_returns_empty(world: &World) -> Result<()> {
    let (cluster, writer) = world.busy_cluster(json!({"shards": 2}))?;
    let old = cluster.primary(1)?;
    let old_id = cluster.nodes(&old)?.myself().id;
    cluster.delete_pods(&[&old])?;
    assert!(!cluster.expect_promotion(1, &[PromotionCause::Switchover])?.writes_may_be_lost);
    cluster.whole()?;
    let returned = cluster.nodes(&old)?;
    assert_eq!(returned.myself().follows(), Some(cluster.nodes(&cluster.primary(1)?)?.myself().id));
    assert!(returned.myself().id != old_id && cluster.nodes("db-0-0")?.get(old_id).is_none());
    writer.lost_nothing()
}

fn deleted_primaries_switch_over_on_8_0(world: &World) -> Result<()> {
    let (cluster, writer) = world.busy_cluster(json!({"shards": 3, "image": VALKEY_IMAGES[0]}))?;
    cluster.delete_pods(&[&cluster.primary(0)?, &cluster.primary(1)?, &cluster.primary(2)?])?;
    cluster.whole()?;
    writer.lost_nothing()
}

fn every_pod_deleted(world: &World, mut spec: Value) -> Result<()> {
    spec["persistence"] = json!({"size": "1Gi"});
    let (cluster, writer) = world.busy_cluster(spec)?;
    let address = world.ip_of("db-0-0")?;
    cluster.delete_pods(&[&cluster.selector()])?;
    cluster.whole()?;
    assert_ne!(world.ip_of("db-0-0")?, address);
    assert!(
        cluster
            .status()?
            .promotions
            .iter()
            .all(|promotion| promotion.cause != PromotionCause::DataLost)
    );
    writer.lost_nothing()
}

fn every_pod_deleted_with_volumes(world: &World) -> Result<()> {
    every_pod_deleted(world, json!({"shards": 3}))
}

fn every_pod_of_a_single_shard_deleted_with_volumes_on_8_0(world: &World) -> Result<()> {
    every_pod_deleted(world, json!({"shards": 1, "image": VALKEY_IMAGES[0]}))
}

fn a_hung_replica_is_no_copy(world: &World) -> Result<()> {
    let (cluster, writer) = world.busy_cluster(json!({"shards": 1}))?;
    let replica = cluster.replica(0)?;
    let thaw = cluster.freeze(&replica)?;
    cluster.expect("Reconciling", "ServerStalled", &[&replica, "its own agent"])?;
    eventually(|| mentions(&world.field("pdb/db-0", ".status.disruptionsAllowed")?, &["0"]))?;
    writer.progresses()?;
    thaw()?;
    cluster.whole()?;
    writer.lost_nothing()
}

/// Valkey keeps a primary marked as failed for two node timeouts, even if it answers again.
///
/// `lose_copy` leaves the replica unable to stand until the primary is back.
fn outlives_its_mark(
    cluster: &Cluster,
    (primary, replica): (&str, &str),
    lose_copy: impl FnOnce() -> Result<()>,
) -> Result<()> {
    let id = cluster.nodes(primary)?.myself().id;
    let is_seen_as = |wanted| {
        eventually(|| {
            let seen = cluster.nodes(replica)?.get(id).map(|entry| entry.liveness);
            ensure!(seen == Some(wanted), "the replica sees its primary as {seen:?}");
            Ok(())
        })
    };
    let thaw = cluster.freeze(primary)?;
    lose_copy()?;
    is_seen_as(Liveness::Failed)?;
    thaw()?;
    is_seen_as(Liveness::Alive)?;
    cluster.whole()?;
    assert_eq!(cluster.primary(0)?, primary);
    eventually(|| cluster.has_setting("cluster-replica-no-failover", "no"))
}

fn slow_to_forgive() -> Value {
    json!({"shards": 3, "config": {"cluster-node-timeout": 6000}})
}

fn a_primary_that_is_back_is_not_voted_out(world: &World) -> Result<()> {
    let (cluster, writer) = world.busy_cluster(slow_to_forgive())?;
    let (primary, replica) = (cluster.primary(0)?, cluster.replica(0)?);
    outlives_its_mark(&cluster, (&primary, &replica), || cluster.kill_server(&replica))?;
    writer.lost_nothing()
}

fn a_primary_that_is_back_is_not_voted_out_by_its_predecessor(world: &World) -> Result<()> {
    let (cluster, writer) = world.busy_cluster(slow_to_forgive())?;
    let (old, candidate) = (cluster.primary(0)?, cluster.replica(0)?);
    // With its agent, which would say that it lives.
    cluster.signal_agent(&old, "STOP")?;
    let thaw = cluster.freeze(&old)?;
    cluster.expect_promotion(0, &[PromotionCause::Election])?;
    outlives_its_mark(&cluster, (&candidate, &old), || {
        thaw().and_then(|()| cluster.signal_agent(&old, "CONT"))
    })?;
    writer.lost_only_last_writes()
}

fn a_whole_shard_is_lost(world: &World) -> Result<()> {
    let (cluster, writer) = world.busy_cluster(json!({"shards": 3}))?;
    let in_shard: u64 = cluster
        .cli(&cluster.primary(1)?, &["eval", "return #redis.call('keys', 'p:*')", "0"])?
        .parse()?;
    cluster.delete_pods(&["db-1-0", "db-1-1"])?;
    cluster.expect_promotion(1, &[PromotionCause::DataLost])?;
    cluster.expect("Warning", "DataLost", &["shard 1"])?;
    cluster.expect_event("DataLost", &["shard 1", "data was lost"])?;
    cluster.whole()?;
    assert_eq!(writer.lost()?.preloaded, in_shard, "other shards must keep their keys");
    Ok(())
}

fn a_single_pod_loses_its_data(world: &World) -> Result<()> {
    let (cluster, writer) = world.busy_cluster(json!({"shards": 1, "replicas": 0}))?;
    cluster.kill_server("db-0-0")?;
    cluster.expect("Warning", "DataLost", &["shard 0"])?;
    writer.progresses()?;
    cluster.delete_pods(&["db-0-0"])?;
    cluster.whole()?;
    assert_eq!(
        cluster.status()?.promotions.iter().map(|promotion| promotion.cause).collect::<Vec<_>>(),
        [PromotionCause::DataLost; 2]
    );
    writer.progresses()
}

fn killed_and_deleted_primaries_with_the_operator_down(world: &World) -> Result<()> {
    let (cluster, writer) = world.busy_cluster(json!({"shards": 2}))?;
    let (killed, deleted) = (cluster.primary(0)?, cluster.primary(1)?);
    world.stop_operator()?;
    world.recreate(&["pod", &deleted])?;
    writer.lost_nothing()?;
    cluster.kill_server(&killed)?;
    cluster.await_link(&killed)?;
    writer.lost_only_last_writes()?;

    // It learns afterwards what happened, and at what price.
    world.start_operator()?;
    assert!(cluster.expect_promotion(0, &[PromotionCause::Takeover])?.writes_may_be_lost);
    assert!(!cluster.expect_promotion(1, &[PromotionCause::Switchover])?.writes_may_be_lost);
    cluster.whole()
}
