//! Nodes that lose power or are drained.

use anyhow::{Result, ensure};
use serde_json::json;
use valkey_operator_api::{MemberState, PromotionCause, Survives};

use crate::harness::{World, eventually, mentions, refusal, throughout};

crate::runner::cases! {
    shared: [],
    alone: [
        a_power_cut_while_another_pod_is_pending,
        a_spare_stands_in_for_a_stranded_pod,
        a_power_cut_takes_most_primaries,
        a_drain_with_the_operator_down,
        a_drain_never_takes_the_last_copy,
    ],
}

const FAILOVER: &[PromotionCause] = &[PromotionCause::Election, PromotionCause::Takeover];
const OUT_OF_SERVICE: &str = "node.kubernetes.io/out-of-service";

fn a_power_cut_while_another_pod_is_pending(world: &World) -> Result<()> {
    let spec =
        json!({"shards": 3, "persistence": {"size": "1Gi"}, "scheduling": world.on_two_nodes()});
    let (cluster, writer) = world.busy_cluster(spec)?;
    cluster.gather_primaries([0], world.victim(), true)?;
    cluster.gather_primaries([1, 2], world.victim(), false)?;
    // Only two nodes are allowed, so each shard's third pod fits nowhere.
    cluster.patch(json!({"replicas": 2}))?;
    cluster.expect("Stalled", "Unschedulable", &[])?;

    world.power_off(world.victim())?;
    cluster.expect_promotion(0, FAILOVER)?;
    writer.lost_only_last_writes()?;
    assert_eq!(cluster.status()?.survives, Some(Survives::Nothing));
    world.power_on(world.victim())?;
    cluster.patch(json!({"replicas": 1}))?;
    cluster.whole()?;
    writer.lost_only_last_writes()
}

fn a_spare_stands_in_for_a_stranded_pod(world: &World) -> Result<()> {
    // The victim and one other node get a pod each, and the writer's node is left for the spare.
    world.cordon(&world.site.nodes[0])?;
    let spec = json!({"shards": 1, "persistence": {"size": "1Gi"}, "scheduling": {"spread": "RequireNodes"}});
    let (cluster, writer) = world.busy_cluster(spec)?;
    world.kubectl(&["uncordon", &world.site.nodes[0]])?;
    cluster.gather_primaries([0], world.victim(), true)?;
    let stranded = cluster.primary(0)?;

    world.power_off(world.victim())?;
    cluster.expect_promotion(0, &[PromotionCause::Takeover])?;
    writer.lost_only_last_writes()?;
    cluster.expect("Stalled", "NodeDown", &[&stranded, world.victim(), OUT_OF_SERVICE])?;
    eventually(|| {
        let status = cluster.status()?;
        let spare = status.shards[0].members.iter().find(|member| member.name == "db-0-2");
        ensure!(
            spare.is_some_and(|spare| spare.state == MemberState::Ready)
                && status.survives >= Some(Survives::Node),
            "{status:?}"
        );
        Ok(())
    })?;

    cluster.request("switchover", "db-0-2")?;
    world.power_on(world.victim())?;
    cluster.whole()?;
    eventually(|| refusal(world.kubectl(&["get", "pvc/data-db-0-2"])))?;
    writer.lost_only_last_writes()
}

fn a_power_cut_takes_most_primaries(world: &World) -> Result<()> {
    let (cluster, writer) =
        world.busy_cluster(json!({"shards": 3, "scheduling": world.on_two_nodes()}))?;
    cluster.gather_primaries(0..3, world.victim(), true)?;
    let (victim, promotions) = (world.victim().to_owned(), cluster.status()?.promotions);
    world.power_off(&victim)?;

    // They could be alive behind a partition, and serving.
    eventually(|| {
        mentions(
            &cluster.condition("Stalled")?.message,
            &["may still be taking writes", "accept-loss=0"],
        )
    })?;
    throughout(3, || {
        ensure!(cluster.status()?.promotions == promotions, "a replica was promoted without proof");
        Ok(())
    })?;
    world.kubectl(&[
        "taint",
        "node",
        &victim,
        &format!("{OUT_OF_SERVICE}=nodeshutdown:NoSchedule"),
    ])?;
    let untaint = move |site: &crate::harness::Site| {
        site.kubectl("", &["taint", "node", &victim, &format!("{OUT_OF_SERVICE}-")], "").map(drop)
    };
    world.afterwards({
        let untaint = untaint.clone();
        move |site| untaint(site).or(Ok(()))
    });
    for shard in 0..3 {
        cluster.expect_promotion(shard, FAILOVER)?;
    }
    writer.lost_only_last_writes()?;

    untaint(world.site)?;
    world.power_on(world.victim())?;
    cluster.whole()?;
    writer.lost_only_last_writes()
}

fn a_drain_with_the_operator_down(world: &World) -> Result<()> {
    let (cluster, writer) =
        world.busy_cluster(json!({"shards": 3, "scheduling": world.on_two_nodes()}))?;
    cluster.gather_primaries(0..3, world.victim(), true)?;
    let on_victim = json!({"nodeSelector": {"kubernetes.io/hostname": world.victim()}});
    let single = world.create("lone", json!({"shards": 1, "replicas": 0, "persistence": {"size": "1Gi"}, "scheduling": on_victim}))?;
    single.ready()?;
    let single_writer = single.writer()?;

    world.stop_operator()?;
    world.cordon(world.victim())?;
    cluster.drain(world.victim(), 120)?;
    writer.lost_nothing()?;
    single.drain(world.victim(), 120)?;

    world.kubectl(&["uncordon", world.victim()])?;
    world.start_operator()?;
    cluster.whole()?;
    assert!(cluster.status()?.promotions.iter().all(|promotion| !promotion.writes_may_be_lost));
    single_writer.lost_nothing()?;
    writer.lost_nothing()
}

fn a_drain_never_takes_the_last_copy(world: &World) -> Result<()> {
    let (cluster, writer) =
        world.busy_cluster(json!({"shards": 1, "scheduling": world.on_two_nodes()}))?;
    cluster.gather_primaries([0], world.victim(), true)?;
    let middle = &world.site.nodes[1];
    world.cordon(world.victim())?;
    cluster.drain(world.victim(), 120)?;
    writer.lost_nothing()?;

    world.cordon(middle)?;
    mentions(&refusal(cluster.drain(middle, 4))?, &["disruption budget"])?;
    cluster.expect("Warning", "DrainBlocked", &[middle, &cluster.primary(0)?])?;
    world.kubectl(&["uncordon", world.victim()])?;
    cluster.drain(middle, 120)?;
    writer.lost_nothing()
}
