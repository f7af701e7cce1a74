//! When shards and volumes grow, and what is said of the agents that pods have.

#![cfg(test)]

mod common;

use common::*;
use serde_json::json;
use valkey_operator_api::AutoscalingStatus;
use valkey_operator_contract::DiskUsage;
use valkey_operator_reconcile::snapshot::PodRole;
use valkey_operator_reconcile::{Snapshot, Step};

const GIBIBYTE: u64 = 1 << 30;

fn amounts_after(seconds: u64, snapshot: &Snapshot) -> AutoscalingStatus {
    let mut snapshot = snapshot.clone();
    wait(&mut snapshot, seconds);
    status_of(&snapshot).autoscaling.unwrap()
}

fn with_memory(percent: u64, threshold: u8) -> Snapshot {
    let mut snapshot = formed(2);
    let bounds = json!({"max": 5, "thresholdPercent": threshold});
    edit_spec(&mut snapshot, json!({"autoscaling": {"shards": bounds}}));
    views(&mut snapshot).for_each(|view| (view.info.used_memory, view.info.max_memory) = (1, 100));
    view(primary(&mut snapshot, 1)).info.used_memory = percent;
    snapshot
}

#[test]
fn shards_grow_by_what_lasting_pressure_needs() {
    let shards = |seconds, percent, threshold| {
        amounts_after(seconds, &with_memory(percent, threshold)).shards.unwrap()
    };
    assert_eq!([shards(60, 79, 80), shards(10, 95, 80)], [2, 2]);
    assert_eq!([shards(60, 80, 80), shards(60, 90, 50), shards(60, 99, 10)], [3, 4, 5]);
}

#[test]
fn no_shard_is_added_while_paused_or_before_the_last_has_its_slots() {
    let mut paused = with_memory(90, 80);
    edit_spec(&mut paused, json!({"paused": true}));
    let mut uneven = with_memory(90, 80);
    leave_second_shard(&mut uneven, &"0-99".parse().unwrap());
    assert_eq!([paused, uneven].map(|it| amounts_after(60, &it).shards), [Some(2); 2]);
}

#[test]
fn without_maxmemory_status_says_that_shards_cannot_grow() {
    let mut snapshot = with_memory(90, 80);
    views(&mut snapshot).for_each(|view| view.info.max_memory = 0);
    assert_plan_says(&snapshot, "the servers have no maxmemory");
}

/// The spec asks for 2 GiB. One volume is 70% full.
fn with_volume(max: &str, capacity: u64, file_system: u64) -> Snapshot {
    let mut snapshot = formed(2);
    let autoscaling = json!({"volumes": {"max": max}});
    edit_spec(&mut snapshot, json!({"persistence": {"size": "2Gi"}, "autoscaling": autoscaling}));
    let member = replica(&mut snapshot, 1);
    give_volume(member);
    member.pvc.as_mut().unwrap().capacity = Some(capacity * GIBIBYTE);
    let total_bytes = file_system * GIBIBYTE;
    agent(member).disk = Some(DiskUsage { used_bytes: total_bytes / 10 * 7, total_bytes });
    snapshot
}

#[test]
fn volumes_grow_by_half_up_to_their_max() {
    let size = |max, capacity, file_system| {
        amounts_after(10, &with_volume(max, capacity, file_system)).volume_size.unwrap().0
    };
    assert_eq!([size("8Gi", 2, 2), size("2500Mi", 2, 2)], ["3Gi", "2500Mi"]);
    assert_eq!(size("8Gi", 1, 1), "2Gi", "the last expansion has not ended");
    assert_eq!(size("8Gi", 2, 100), "2Gi", "it is a folder on the node's disk");
    assert_plan_says(&with_volume("2Gi", 2, 2), "is over 60% full, and has 2Gi already");
}

#[test]
fn in_cluster_mode_replicas_are_labelled_only_for_an_autoscaler() {
    let routes = |snapshot: &Snapshot| {
        let route = |step| match step {
            Step::Route { member, routing, .. } => Some((member, routing.role)),
            _ => None,
        };
        Vec::from_iter(plan(snapshot).steps.into_iter().filter_map(|planned| route(planned.step)))
    };
    let mut snapshot = formed(1);
    let (former, promoted) = (replica(&mut snapshot, 0).id, primary(&mut snapshot, 0).id);
    assert_eq!(routes(&snapshot), []);
    edit_spec(&mut snapshot, json!({"autoscaling": {"replicas": {"max": 3}}}));
    pod(primary(&mut snapshot, 0)).routing.role = Some(PodRole::Replica);
    assert_eq!(routes(&snapshot), [(promoted, None), (former, Some(PodRole::Replica))]);
}

#[test]
fn old_agents_are_counted_and_restart_nothing() {
    let mut snapshot = formed(2);
    assert_eq!(status_of(&snapshot).outdated_agents, None);
    let ours = snapshot.blueprint.agent_image().to_owned();
    pod(replica(&mut snapshot, 0)).revision.agent_image = "~older".into();
    let status = status_of(&snapshot);
    assert_eq!(
        (status.outdated_agents, status.agent_images),
        (Some(1), vec![ours, "~older".into()])
    );
    assert!(plan(&snapshot).is_settled());
}
