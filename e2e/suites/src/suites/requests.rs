//! One-off requests, pausing, and spreading primaries.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use serde_json::json;
use valkey_operator_api::{PromotionCause, Survives};

use crate::harness::{World, eventually, mentions, throughout};

crate::runner::cases! {
    shared: [
        piled_up_primaries_are_spread_again,
        a_switchover_is_recorded_and_loses_nothing,
        a_rebuilt_primary_hands_over_first,
        bad_requests_are_refused,
        a_paused_cluster_only_takes_its_members_back,
    ],
    alone: [],
}

fn piled_up_primaries_are_spread_again(world: &World) -> Result<()> {
    let (cluster, writer) =
        world.busy_cluster(json!({"shards": 2, "scheduling": world.on_two_nodes()}))?;
    cluster.gather_primaries(0..2, world.victim(), true)?;
    assert_eq!(cluster.status()?.survives, Some(Survives::Pod));
    cluster.patch(json!({"scheduling": {"balancePrimaries": null}}))?;
    cluster.expect_event("Promoting", &["too many primaries", world.victim()])?;
    eventually(|| {
        let nodes = BTreeSet::from([
            world.node_of(&cluster.primary(0)?)?,
            world.node_of(&cluster.primary(1)?)?,
        ]);
        ensure!(
            nodes.len() == 2 && cluster.status()?.survives >= Some(Survives::Node),
            "primaries are on {nodes:?}"
        );
        Ok(())
    })?;
    writer.lost_nothing()
}

fn a_switchover_is_recorded_and_loses_nothing(world: &World) -> Result<()> {
    let (cluster, writer) = world.busy_cluster(json!({"shards": 1, "replicas": 2}))?;
    cluster.switch_to("db-0-2")?;
    cluster
        .expect_event("Promoted", &["Pod db-0-2 became primary of shard 0", "No write was lost"])?;
    cluster.expect_event("RequestDone", &["switchover=db-0-2"])?;
    let promotion = cluster.expect_promotion(0, &[PromotionCause::Switchover])?;
    assert_eq!((promotion.primary.as_str(), promotion.writes_may_be_lost), ("db-0-2", false));
    writer.lost_nothing()
}

fn a_rebuilt_primary_hands_over_first(world: &World) -> Result<()> {
    let (cluster, writer) =
        world.busy_cluster(json!({"shards": 2, "persistence": {"size": "1Gi"}}))?;
    let pod = cluster.primary(1)?;
    let claim = || world.field(&format!("pvc/data-{pod}"), ".metadata.uid");
    let old_claim = claim()?;
    cluster.request("rebuild", &pod)?;
    cluster.whole()?;
    assert_ne!(claim()?, old_claim);
    cluster.switch_to(&pod)?;
    writer.lost_nothing()
}

fn bad_requests_are_refused(world: &World) -> Result<()> {
    let (cluster, writer) = world.busy_cluster(json!({"shards": 1, "replicas": 0}))?;
    let refused = [
        ("rebuild", "db-0-0", "the only copy"),
        ("switchover", "db-7-7", "one of this cluster's pods"),
        ("accept-loss", "all", "shard's number"),
    ];
    for (request, value, why) in refused {
        cluster.request(request, value)?;
        cluster.expect_event("RequestRefused", &[&format!("{request}={value}"), why])?;
    }
    world.kubectl(&["annotate", "vkc", "db", "valkey-operator.rs/switch-over=db-0-0"])?;
    cluster.expect(
        "Warning",
        "UnknownRequest",
        &["switch-over", "valkey-operator.rs/switchover"],
    )?;
    // With nothing to give up, it must not stay armed.
    cluster.request("accept-loss", "0")?;
    writer.lost_nothing()
}

fn a_paused_cluster_only_takes_its_members_back(world: &World) -> Result<()> {
    let (cluster, writer) = world.busy_cluster(json!({"shards": 2}))?;
    let replica = cluster.replica(0)?;
    cluster.patch(json!({"paused": true}))?;
    cluster.expect("Warning", "Paused", &["spec.paused"])?;
    world.recreate(&[&format!("pod/{replica}"), "service/db-nodes"])?;
    cluster.expect("Reconciling", "Paused", &["Remove spec.paused"])?;
    cluster.await_link(&replica)?;
    throughout(3, || {
        mentions(
            &crate::harness::refusal(world.kubectl(&["get", "service/db-nodes"]))?,
            &["not found"],
        )
    })?;
    cluster.patch(json!({"paused": false}))?;
    cluster.whole()?;
    writer.lost_nothing()
}
