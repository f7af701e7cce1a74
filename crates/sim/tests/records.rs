//! What the operator must remember of members and shards that it no longer sees.

#![cfg(test)]

mod common;

use common::*;
use serde_json::json;
use valkey_operator_api::{PromotionCause, ValkeyClusterStatus};
use valkey_operator_contract::PromotionKind;
use valkey_operator_reconcile::inventory::shard_count;
use valkey_operator_reconcile::snapshot::Container;
use valkey_operator_reconcile::{Snapshot, status};
use valkey_topology::{Role, SlotSet};

fn next_status(snapshot: &Snapshot) -> ValkeyClusterStatus {
    status(&facts(snapshot), &plan(snapshot), &[])
}

/// Stores the status of `snapshot`. Then the second shard has a primary that started from nothing.
fn cause_of_next_primary(snapshot: &Snapshot) -> Option<PromotionCause> {
    let mut later = formed(2);
    later.previous = next_status(snapshot);
    let new = primary(&mut later, 1);
    agent(new).tenure.as_mut().unwrap().id.push('0');
    let (old_id, new_id) = (view(new).id(), "f".repeat(40).parse().unwrap());
    for view in views(&mut later) {
        edit_entries(view, |entry| {
            if entry.id == old_id {
                entry.id = new_id;
            }
        });
    }
    next_status(&later).promotions.first().map(|promotion| promotion.cause)
}

#[test]
fn a_primary_that_is_lost_before_its_agent_has_spoken_is_reported() {
    let mut snapshot = formed(2);
    snapshot.previous.shards[1].tenure = None;
    primary(&mut snapshot, 1).agent = None;
    assert_eq!(cause_of_next_primary(&snapshot), Some(PromotionCause::DataLost));
}

#[test]
fn a_shard_that_seems_empty_after_a_total_loss_is_reported() {
    let mut snapshot = formed(2);
    for member in &mut snapshot.shards[1].members {
        blank(member);
        view(member).info.position.replication_id = "new".into();
    }
    let other = view(primary(&mut snapshot, 0)).id();
    for view in views(&mut snapshot) {
        edit_entries(view, |entry| {
            entry.slots = if entry.id == other { SlotSet::all() } else { SlotSet::default() };
        });
    }
    assert_eq!(cause_of_next_primary(&snapshot), Some(PromotionCause::DataLost));
}

#[test]
fn a_shard_that_has_slots_and_no_objects_is_not_forgotten() {
    assert_eq!(shard_count(1, &formed(2).previous), 2);
}

#[test]
fn a_removed_replica_whose_volume_may_be_needed_is_not_forgotten() {
    let mut snapshot = formed(1);
    remove_replica(&mut snapshot, 0);
    assert_plan_lacks(&snapshot, "FORGET");
    replica(&mut snapshot, 0).pvc = None;
    assert_plan_says(&snapshot, "FORGET");
}

#[test]
fn a_new_replica_that_crashes_before_status_has_its_id_is_not_forgotten() {
    let mut snapshot = formed(1);
    let name = replica(&mut snapshot, 0).name.clone();
    snapshot.previous.shards[0].members.retain(|member| member.name != name);
    stop(replica(&mut snapshot, 0));
    assert_plan_lacks(&snapshot, "FORGET");
    pod(replica(&mut snapshot, 0)).container = Container::NotStarted;
    assert_plan_says(&snapshot, "FORGET");
}

#[test]
fn a_switchover_from_a_primary_that_status_never_saw_is_a_possible_loss() {
    let mut snapshot = formed(1);
    let tenure = agent(primary(&mut snapshot, 0)).tenure.as_mut().unwrap();
    tenure.id.push('0');
    (tenure.promotion, tenure.continues) = (PromotionKind::Switchover, Some("f".repeat(40)));
    assert_eq!(next_status(&snapshot).promotions[0].cause, PromotionCause::Unobserved);
}

#[test]
fn a_replaced_primary_that_writes_between_two_passes_is_reported() {
    let mut snapshot = formed(1);
    let former = replica(&mut snapshot, 0);
    agent(former).last_writable_tenure = Some("missed-1".into());
    let name = former.name.clone();
    snapshot.previous = next_status(&snapshot);
    let [promotion] = &snapshot.previous.promotions[..] else {
        panic!("{:?}", snapshot.previous.promotions)
    };
    assert_eq!((promotion.cause, &promotion.previous), (PromotionCause::Unobserved, &name));
    assert_eq!(next_status(&snapshot).promotions.len(), 1);
}

#[test]
fn no_shard_is_drained_while_status_lacks_its_primary() {
    let mut snapshot = formed(2);
    edit_spec(&mut snapshot, json!({"shards": 1}));
    snapshot.shards[1].wanted = false;
    let wait = "has a new primary that status has yet to report";
    assert_plan_lacks(&snapshot, wait);
    agent(primary(&mut snapshot, 1)).tenure.as_mut().unwrap().id.push('0');
    assert_plan_says(&snapshot, wait);
}

/// The shards for which the next status adds a possible loss.
fn reported_losses(snapshot: &Snapshot) -> Vec<u16> {
    let promotions = next_status(snapshot).promotions;
    promotions.iter().filter(|it| it.writes_may_be_lost).map(|it| it.shard).collect()
}

#[test]
fn a_shard_that_is_first_seen_with_slots_while_it_is_down_is_not_taken_for_new() {
    let mut snapshot = formed(2);
    snapshot.previous.shards[1].tenure = None;
    let mut restarted = primary(&mut snapshot, 1).agent.take();
    snapshot.previous = next_status(&snapshot);
    let tenure = restarted.as_mut().unwrap().tenure.as_mut().unwrap();
    (tenure.promotion, tenure.continues) = (PromotionKind::CleanRestart, Some("f".repeat(40)));
    primary(&mut snapshot, 1).agent = restarted;
    assert_eq!(reported_losses(&snapshot), [1]);
}

#[test]
fn a_takeover_that_status_missed_is_reported_by_the_member_that_lost_it() {
    let mut snapshot = formed(2);
    agent(replica(&mut snapshot, 1)).gave_up_slots = true;
    assert_eq!(reported_losses(&snapshot), [1]);
}

#[test]
fn a_primary_that_outlives_its_replacement_is_reported() {
    let mut snapshot = formed(2);
    let (old, elected) =
        (view(primary(&mut snapshot, 0)).id(), view(replica(&mut snapshot, 0)).id());
    stop(replica(&mut snapshot, 0));
    for member in &mut snapshot.shards[1].members {
        edit_entries(view(member), |entry| {
            if entry.id == old {
                entry.slots = SlotSet::default();
            } else if entry.id == elected {
                (entry.role, entry.epoch, entry.slots) = (Role::Primary, 99, SlotSet::share(0, 2));
            }
        });
    }
    view(primary(&mut snapshot, 0)).info.current_epoch = 99;
    wait(&mut snapshot, 60);
    assert_eq!(reported_losses(&snapshot), [0]);
}

#[test]
fn a_failover_in_a_shard_that_is_drained_while_status_cannot_be_written_is_reported() {
    let mut snapshot = formed(2);
    edit_spec(&mut snapshot, json!({"shards": 1}));
    snapshot.shards[1].wanted = false;
    leave_second_shard(&mut snapshot, &SlotSet::default());
    agent(primary(&mut snapshot, 1)).tenure = None;
    assert!(reported_losses(&snapshot).is_empty());
    agent(primary(&mut snapshot, 1)).last_writable_tenure = Some("missed-1".into());
    assert_eq!(reported_losses(&snapshot), [1]);
}
