//! The maintenance window, and failover during a pause.

use anyhow::{Context, Result};
use serde_json::{Value, json};
use time::{Duration, OffsetDateTime};

use super::replication::replication;
use crate::harness::{World, eventually, mentions, throughout};

crate::runner::cases! {
    shared: [a_change_waits_for_the_window],
    alone: [a_paused_cluster_fails_over],
}

/// Two hours a day, from the start of the hour that is this many from now.
fn window_in(hours: i64) -> Value {
    let hour = (OffsetDateTime::now_utc() + Duration::hours(hours + 9)).hour();
    json!({"schedule": format!("0 {hour} * * *"), "durationMinutes": 120, "timeZone": "Asia/Tokyo"})
}

fn a_change_waits_for_the_window(world: &World) -> Result<()> {
    let (cluster, writer) =
        world.busy_cluster(json!({"shards": 1, "maintenanceWindow": window_in(6)}))?;
    let (primary, replica) = (cluster.primary(0)?, cluster.replica(0)?);
    let uid = |pod: &str| world.field(&format!("pod/{pod}"), ".metadata.uid");
    let untouched = uid(&replica)?;
    let mut manifest = json!(cluster.get()?);
    manifest["spec"]["pod"] = json!({"labels": {"new": "yes"}});
    let foretold = world.plugin(&["plan", "-f", "-"], &manifest.to_string())?;
    mentions(&foretold, &["rolling", "maintenance window"])?;
    cluster.patch(json!({"shards": 2, "pod": {"labels": {"new": "yes"}}}))?;
    let work = ["a rolling update of 2 of the pods", "moving 8192 slots"];
    cluster.expect("Warning", "AwaitingMaintenanceWindow", &work)?;
    cluster.ready()?;
    let opening = cluster.status()?.maintenance.and_then(|it| it.next_window).context("no time")?;
    let hours = (opening.0.as_second() - OffsetDateTime::now_utc().unix_timestamp()) as f64 / 3600.;
    assert!((4.9..=6.).contains(&hours), "{hours}");

    cluster.delete_pods(&[&primary])?;
    eventually(|| mentions(&cluster.primary(0)?, &[&replica]))?;
    cluster.ready()?;
    throughout(2, || mentions(&uid(&replica)?, &[&untouched]))?;
    assert_eq!(cluster.status()?.shard_count, Some(1));

    cluster.patch(json!({"maintenanceWindow": window_in(0)}))?;
    cluster.whole()?;
    let status = cluster.status()?;
    assert_eq!((status.shard_count, status.maintenance), (Some(2), Some(Default::default())));
    assert_eq!(world.kubectl(&["get", "pods", "-l", "new=yes", "-o", "name"])?.lines().count(), 4);
    writer.lost_nothing()
}

/// Without cluster mode, only the operator can replace a primary that is cut off.
fn a_paused_cluster_fails_over(world: &World) -> Result<()> {
    let (cluster, writer) = world.busy_cluster(replication(json!({})))?;
    let (old, new, pods) = (cluster.primary(0)?, cluster.replica(0)?, cluster.pod_uids()?);
    cluster.patch(json!({"paused": true, "pod": {"labels": {"new": "yes"}}}))?;
    cluster.expect("Warning", "Paused", &[])?;
    world.isolate(&old)?;
    eventually(|| mentions(&cluster.primary(0)?, &[&new]))?;
    writer.progresses()?;
    world.heal()?;
    cluster.await_link(&old)?;
    assert_eq!(cluster.pod_uids()?, pods);
    writer.lost_only_last_writes()
}
