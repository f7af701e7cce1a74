//! What a closed maintenance window and `spec.paused` hold, and what they never do.

#![cfg(test)]

mod common;

use common::*;
use serde_json::{Value, json};
use valkey_operator_api::{Request, condition};
use valkey_operator_reconcile::snapshot::{ObjectId, ObjectState, PodError};
use valkey_operator_reconcile::{Snapshot, Step};
use valkey_operator_sim::{Fault, Scenario, Strike, sweep};
use valkey_topology::SlotSet;

const OPENING: i64 = 2 * 3600;

fn closed(mut snapshot: Snapshot, change: Value) -> Snapshot {
    let window = json!({"schedule": "0 2 * * *", "durationMinutes": 30});
    edit_spec(&mut snapshot, json!({"maintenanceWindow": window}));
    edit_spec(&mut snapshot, change);
    snapshot
}

fn new_label() -> Value {
    json!({"pod": {"labels": {"a": "b"}}})
}

/// Nothing is done, the cluster is Ready, and status has this. Once the window opens, work begins.
#[track_caller]
fn assert_waits(mut snapshot: Snapshot, work: &str) {
    let held = status_of(&snapshot);
    assert!(plan(&snapshot).is_settled(), "{}", plan(&snapshot));
    assert!(held.conditions.iter().any(|it| it.type_ == condition::READY && it.status == "True"));
    let maintenance = held.maintenance.unwrap();
    assert_eq!(maintenance.waiting, [work]);
    assert_eq!(maintenance.next_window.unwrap().0.as_second(), OPENING);

    snapshot.unix_seconds = OPENING;
    assert!(!plan(&snapshot).steps.is_empty(), "{}", plan(&snapshot));
    assert_eq!(status_of(&snapshot).maintenance, Some(Default::default()));
}

#[test]
fn a_rolling_update_waits() {
    assert_waits(closed(formed(2), new_label()), "a rolling update of 4 of the pods");
    assert_waits(
        closed(formed_in_replication_mode(), new_label()),
        "a rolling update of 2 of the pods",
    );
}

fn uneven() -> Snapshot {
    let mut snapshot = closed(formed(2), json!({}));
    leave_second_shard(&mut snapshot, &"0-99".parse::<SlotSet>().unwrap());
    snapshot
}

#[test]
fn a_reshard_waits_and_holds_up_no_backup() {
    assert_eq!(status_of(&uneven()).slots_to_move, None);
    assert_waits(uneven(), "moving 8092 slots, for a shard count of 2");
}

#[test]
fn slots_leave_a_shard_that_is_out_of_memory_at_once() {
    let mut snapshot = uneven();
    view(primary(&mut snapshot, 0)).info.out_of_memory = true;
    assert_eq!(status_of(&snapshot).slots_to_move, Some(8092));
}

#[test]
fn a_shard_that_waits_for_its_slots_blocks_no_drain() {
    let mut snapshot = closed(formed(2), json!({}));
    leave_second_shard(&mut snapshot, &SlotSet::default());
    snapshot.objects = [0, 1].map(|shard| (ObjectId::Budget(shard), ObjectState::Current)).into();
    let removes =
        |it: &Snapshot, shard| has(&plan(it), |it| *it == Step::Remove(ObjectId::Budget(shard)));
    assert!(removes(&snapshot, 1) && !removes(&snapshot, 0), "{}", plan(&snapshot));
    snapshot.objects[1].1 = ObjectState::Outdated;
    assert_plan_lacks(&snapshot, "PodDisruptionBudget");
    snapshot.unix_seconds = OPENING;
    assert!(has(&plan(&snapshot), |step| *step == Step::Apply(ObjectId::Budget(1))));
}

#[test]
fn more_memory_reaches_a_shard_that_refuses_writes_at_once() {
    let due = |limit| {
        let mut snapshot = closed(formed(2), json!({"resources": {"limits": {"memory": limit}}}));
        let info = &mut view(primary(&mut snapshot, 0)).info;
        (info.out_of_memory, info.max_memory) = (true, 600_000_000);
        status_of(&snapshot).pods_to_replace
    };
    assert_eq!([due("1G"), due("2G")], [None, Some(2)]);
}

#[test]
fn a_requested_restart_and_a_pod_that_cannot_start_do_not_wait() {
    let writes_template =
        |it: &Snapshot| has(&plan(it), |it| matches!(it, Step::WriteTemplate { .. }));
    let mut requested = closed(formed(2), new_label());
    requested.requests.insert(Request::Restart, "all".into());
    assert!(has(&plan(&requested), |step| matches!(step, Step::MarkForRestart { .. })));
    pod(replica(&mut requested, 0)).marked_for_restart = true;
    assert!(writes_template(&requested), "{}", plan(&requested));

    let mut broken = closed(formed(2), new_label());
    stop(replica(&mut broken, 0));
    pod(replica(&mut broken, 0)).error = Some(PodError::Unschedulable("no room".into()));
    assert!(!writes_template(&broken), "a drain does that for a moment too");
    wait(&mut broken, 20);
    assert!(writes_template(&broken), "{}", plan(&broken));
}

#[test]
fn an_unusable_window_is_named_and_counts_as_closed() {
    let mut snapshot = formed(2);
    edit_spec(&mut snapshot, new_label());
    edit_spec(
        &mut snapshot,
        json!({"maintenanceWindow": {"schedule": "2am", "durationMinutes": 5}}),
    );
    assert_plan_says(&snapshot, "InvalidSpec: spec.maintenanceWindow.schedule \"2am\" is unusable");
    assert_eq!(plan(&snapshot).steps, []);
}

#[test]
fn a_pause_holds_changes_and_requested_switchovers() {
    for mut snapshot in [formed(2), formed_in_replication_mode()] {
        edit_spec(&mut snapshot, new_label());
        edit_spec(&mut snapshot, json!({"paused": true}));
        let name = replica(&mut snapshot, 0).name.clone();
        snapshot.requests.insert(Request::Switchover, name);
        assert_eq!(plan(&snapshot).steps, []);
    }
}

fn with(mut scenario: Scenario, fault: Fault, at: u64) -> Scenario {
    let place = scenario.faults.partition_point(|strike| strike.at < at);
    scenario
        .faults
        .insert(place, Strike { at, fault, shard: 0, pod: Default::default(), value: 0 });
    scenario
}

#[test]
fn a_lost_primary_is_replaced_in_the_usual_time() {
    for shape in ["in_replication_mode", "of_a_single_shard", "of_three_shards"] {
        for fault in [Fault::Pause, Fault::CloseWindow] {
            let path = format!("tests/scenarios/a_lost_node_{shape}_is_replaced_in_time.yaml");
            let scenario = Scenario::read(path.as_ref()).unwrap();
            let just_before = scenario.faults[0].at;
            let outcome = with(scenario, fault, just_before).run();
            assert_eq!(outcome.violation, None, "{shape}, {fault:?}: {outcome}");
        }
    }
}

#[test]
fn whenever_either_begins_every_invariant_holds() {
    let run = |scenario: Scenario| {
        let (seed, at) = (scenario.seed, scenario.storm_ends / 10 * (scenario.seed / 3 % 10));
        let fault = if seed % 4 == 0 { Fault::Pause } else { Fault::CloseWindow };
        let scenario = with(scenario, fault, at);
        scenario.run().violation.map(|violation| format!("{violation:?} in\n{scenario}"))
    };
    let mut failures = Vec::new();
    sweep(0..400, run, |failure| failures.extend(failure));
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}
