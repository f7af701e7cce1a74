//! What a shard without a primary waits for, and who gets a write lease. Schedules seldom isolate these rules.

#![cfg(test)]

mod common;

use std::time::Duration;

use common::*;
use serde_json::json;
use valkey_operator_api::{Request, condition};
use valkey_operator_contract::{DataState, Phase};
use valkey_operator_reconcile::pass::Reconciler;
use valkey_operator_reconcile::snapshot::{Container, Member, Server};
use valkey_operator_reconcile::{Snapshot, Step, pipeline, status};
use valkey_topology::{
    Endpoint, Liveness, Migration, MigrationState, NodeView, OpenSlot, Role, SlotSet,
};

const TAKEOVER: &str = "run CLUSTER FAILOVER TAKEOVER";
const NAMES_CANDIDATE: &str = "as the next primary";
const MAY_BE_WRITING: &str = "may still be taking writes";
const MAY_HAVE_BEST_COPY: &str = "may have the newest data";
const WRITE_LEASE: &str = "write without a replica";

/// The shard's primary goes in this way, and the others notice.
fn lose_primary(snapshot: &mut Snapshot, shard: usize, how: fn(&mut Member)) {
    let lost = view(primary(snapshot, shard)).id();
    how(primary(snapshot, shard));
    for view in views(snapshot) {
        let last_answer = view.info.clock_ms.saturating_sub(2500);
        edit_entries(view, |entry| {
            if entry.id == lost {
                (entry.liveness, entry.answered_ms) = (Liveness::Suspected, last_answer)
            }
        });
        if view.follows() == Some(lost) {
            view.info
                .upstream
                .iter_mut()
                .for_each(|link| (link.linked, link.silent_seconds) = (false, 5));
        }
    }
}

fn without_primary(mut snapshot: Snapshot, how: fn(&mut Member)) -> Snapshot {
    lose_primary(&mut snapshot, 0, how);
    snapshot
}

fn after(seconds: u64, snapshot: &Snapshot) -> Snapshot {
    let mut later = snapshot.clone();
    wait(&mut later, seconds);
    later
}

fn revoke_write_lease(snapshot: &mut Snapshot) {
    snapshot.shards[0].stateful_set.as_mut().unwrap().as_mut().unwrap().revoked_epoch = Some(99);
}

fn stop_with_volume(member: &mut Member) {
    give_volume(member);
    stop(member);
}

/// A further shard with no slots, whose members are as they are left.
fn add_empty_shard(snapshot: &mut Snapshot, change: fn(&mut Member)) {
    let mut shard = snapshot.shards[0].clone();
    shard.index = snapshot.shards.len() as u16;
    for member in &mut shard.members {
        (member.id.shard, member.name) =
            (shard.index, format!("db-{}-{}", shard.index, member.id.ordinal));
        blank(member);
        change(member);
    }
    snapshot.shards.push(shard);
}

fn message(snapshot: &Snapshot, kind: &str) -> String {
    let conditions = status(&facts(snapshot), &plan(snapshot), &[]).conditions;
    conditions.into_iter().find(|found| found.type_ == kind).unwrap().message
}

#[test]
fn what_a_shard_waits_for_and_how_long_reaches_status() {
    let snapshot = without_primary(formed(2), hide);
    for kind in [condition::AVAILABLE, condition::READY] {
        assert_eq!(
            message(&snapshot, kind),
            "Shard 0 has no reachable primary, and is waiting for its old primary to stop taking writes, which takes 1.5s."
        );
    }
}

#[test]
fn a_pause_holds_up_no_failover() {
    let mut snapshot = without_primary(formed(2), stop);
    edit_spec(&mut snapshot, json!({"paused": true}));
    assert_plan_says(&snapshot, TAKEOVER);
}

#[test]
fn nobody_is_told_to_delete_a_hung_pod_that_may_have_the_only_copy() {
    let hang = |member: &mut Member| {
        (member.server, agent(member).hung) = (Server::Silent("no answer".into()), true);
    };
    let mut snapshot = formed(2);
    hang(replica(&mut snapshot, 0));
    assert_plan_says(&after(60, &snapshot), "then delete the pod");
    hang(primary(&mut snapshot, 0));
    assert_plan_lacks(&after(60, &snapshot), "then delete the pod");
}

#[test]
fn an_isolated_primary_gets_the_time_to_stop() {
    let snapshot = without_primary(formed(2), hide);
    assert_plan_says(&after(1, &snapshot), "which takes 1.5s");
    assert_plan_says(&after(2, &snapshot), TAKEOVER);
}

#[test]
fn the_replicas_must_agree_that_their_primary_is_down() {
    let mut snapshot = without_primary(formed(2), hide);
    edit_entries(view(replica(&mut snapshot, 0)), |entry| entry.liveness = Liveness::Alive);
    assert_plan_says(&after(10, &snapshot), MAY_BE_WRITING);
}

#[test]
fn a_primary_that_its_replica_hears_is_not_dead() {
    let mut snapshot = formed(2);
    stop(primary(&mut snapshot, 0));
    assert_plan_says(&snapshot, "until they too report the primary as down");
    assert_plan_says(&without_primary(formed(2), stop), TAKEOVER);
}

#[test]
fn a_primary_may_return_from_its_volume_beyond_a_partition() {
    let mut snapshot = without_primary(formed(2), stop_with_volume);
    assert_plan_says(&snapshot, TAKEOVER);
    edit_entries(view(primary(&mut snapshot, 1)), |entry| entry.liveness = Liveness::Alive);
    assert_plan_says(&snapshot, "may come back from its volume");
}

#[test]
fn an_owner_that_status_does_not_know_gets_the_time_to_stop() {
    let mut snapshot = without_primary(formed(2), stop);
    edit_entries(view(primary(&mut snapshot, 1)), |entry| entry.liveness = Liveness::Alive);
    snapshot.previous.shards[0].members.iter_mut().for_each(|past| past.node_id = None);
    assert_plan_says(
        &after(59, &snapshot),
        "the unknown pod that owned its slots to stop, for up to 60s",
    );
    assert_plan_says(&after(60, &snapshot), TAKEOVER);
}

#[test]
fn a_pod_that_was_deleted_by_force_may_still_run() {
    let mut snapshot = without_primary(formed(2), stop);
    primary(&mut snapshot, 0).pod = None;
    assert_plan_says(&snapshot, "to stop taking writes");
}

#[test]
fn a_cut_off_kubelet_may_have_started_the_container_again() {
    let mut snapshot = without_primary(formed(2), hide);
    pod(primary(&mut snapshot, 0)).container = Container::Ended;
    assert_plan_says(&snapshot, "to stop taking writes");
}

#[test]
fn a_deleted_pod_with_a_volume_is_dead_once_it_has_finished() {
    let mut snapshot = without_primary(formed(2), hide);
    give_volume(primary(&mut snapshot, 0));
    let deleted = pod(primary(&mut snapshot, 0));
    (deleted.container, deleted.terminating) = (Container::Ended, true);
    assert_plan_says(&snapshot, "to stop taking writes");
    pod(primary(&mut snapshot, 0)).is_finished = true;
    assert_plan_says(&snapshot, TAKEOVER);
}

#[test]
fn gossip_gets_its_time_before_a_takeover() {
    let mut snapshot = formed(2);
    let old = view(primary(&mut snapshot, 0));
    let id = old.id();
    edit_entries(old, |entry| {
        if entry.id == id {
            entry.slots = SlotSet::default()
        }
    });
    assert_plan_says(&after(5, &snapshot), "Valkey to agree on a primary, for up to 6s");
}

#[test]
fn a_primary_that_lost_its_slots_claims_them_again_itself() {
    let mut snapshot = formed(2);
    let (name, old) = (primary(&mut snapshot, 0).id, view(primary(&mut snapshot, 0)));
    let id = old.id();
    edit_entries(old, |entry| {
        if entry.id == id {
            entry.slots = SlotSet::default()
        }
    });
    assert_plan_says(&after(6, &snapshot), &format!("ADDSLOTSRANGE 0 8191 on {name}"));
}

#[test]
fn a_stopping_replica_does_not_replace_a_volume() {
    let mut snapshot = without_primary(formed(2), stop_with_volume);
    pod(replica(&mut snapshot, 0)).terminating = true;
    assert_plan_says(&snapshot, MAY_HAVE_BEST_COPY);
}

#[test]
fn a_stale_replica_does_not_replace_a_volume() {
    let mut snapshot = without_primary(formed(2), stop_with_volume);
    views(&mut snapshot).for_each(|view| view.info.uptime_seconds = 1000);
    view(replica(&mut snapshot, 0)).info.upstream.as_mut().unwrap().silent_seconds = 40;
    assert_plan_says(&snapshot, MAY_HAVE_BEST_COPY);
}

#[test]
fn a_replica_that_missed_a_move_is_not_promoted() {
    let mut snapshot = without_primary(formed(2), stop);
    let target = view(primary(&mut snapshot, 1));
    let id = target.id();
    edit_entries(target, |entry| {
        if entry.id == id {
            (entry.epoch, entry.slots) = (99, "8000-16383".parse().unwrap())
        }
    });
    assert_plan_says(&snapshot, "until gossip has told it who owns which slots");
}

#[test]
fn a_new_claim_waits_for_the_newest_epoch() {
    let mut snapshot = without_primary(formed(2), stop);
    blank(replica(&mut snapshot, 0));
    assert_plan_says(&snapshot, "ADDSLOTSRANGE 0 8191");
    view(replica(&mut snapshot, 0)).info.current_epoch = 0;
    assert_plan_says(&snapshot, "until gossip has told it who owns which slots");
}

#[test]
fn a_shard_gets_no_new_claim_while_a_stopped_container_may_know_its_old_owner() {
    let mut snapshot = formed(2);
    snapshot.shards[1].members.iter_mut().for_each(blank);
    snapshot.shards[0].members.iter_mut().for_each(stop);
    assert_plan_says(&snapshot, "which alone may know who had its slots");
    snapshot.shards[0].members.iter_mut().for_each(|member| pod(member).terminating = true);
    assert_plan_says(&snapshot, "ADDSLOTSRANGE 8192 16383");
}

#[test]
fn the_first_keys_of_a_move_are_waited_for() {
    let mut snapshot = formed(1);
    add_empty_shard(&mut snapshot, |_| ());
    let target = view(primary(&mut snapshot, 1)).id();
    stop_with_volume(primary(&mut snapshot, 1));
    let copy = view(replica(&mut snapshot, 1));
    edit_entries(copy, |entry| entry.role = Role::Replica(Some(target)));
    assert_plan_says(&after(6, &snapshot), TAKEOVER);
    let marker = OpenSlot::Migrating { slot: SlotSet::all().iter().next().unwrap(), to: target };
    edit_entries(view(primary(&mut snapshot, 0)), |entry| entry.open_slots = vec![marker]);
    assert_plan_says(&after(6, &snapshot), MAY_HAVE_BEST_COPY);
}

#[test]
fn only_a_person_gives_up_damaged_files() {
    let mut snapshot = without_primary(formed(2), |member| {
        member.server = Server::Refused;
        let agent = agent(member);
        (agent.phase, agent.damaged, agent.detail) =
            (Phase::StartBlocked, true, Some("damaged".into()));
    });
    blank(replica(&mut snapshot, 0));
    assert_plan_says(&snapshot, "Repair the files in its /data");
    snapshot.requests.insert(Request::AcceptLoss, "0".into());
    assert_plan_says(&snapshot, "start (no other member has a copy)");
    // The request could not be closed, and would apply to every later failure.
    edit_spec(&mut snapshot, json!({"paused": true}));
    assert_plan_lacks(&snapshot, "start (no other member has a copy)");
}

#[test]
fn the_write_lease_is_revoked_before_a_takeover() {
    let mut snapshot = without_primary(formed(1), stop);
    assert_plan_says(&snapshot, "revoke the write lease");
    revoke_write_lease(&mut snapshot);
    assert_plan_says(&snapshot, TAKEOVER);
}

#[test]
fn two_silent_members_of_a_single_shard_may_be_writing() {
    let mut snapshot = without_primary(formed(1), hide);
    revoke_write_lease(&mut snapshot);
    assert_plan_says(&after(6, &snapshot), TAKEOVER);
    add_member(&mut snapshot, hide);
    assert_plan_says(&after(60, &snapshot), MAY_BE_WRITING);
}

#[test]
fn a_takeover_gives_no_quorum_back_to_a_replaced_primary() {
    let mut snapshot = without_primary(formed(3), stop);
    lose_primary(&mut snapshot, 1, hide);
    wait(&mut snapshot, 3);
    assert_plan_says(&snapshot, TAKEOVER);
    hide(replica(&mut snapshot, 2));
    let elected = replica(&mut snapshot, 2).name.clone();
    assert_plan_says(
        &snapshot,
        &format!("Shard 0 has no reachable primary, and is waiting for pod {elected}"),
    );
}

#[test]
fn a_demoted_primary_does_not_count_for_our_side_of_a_partition() {
    let mut snapshot = without_primary(formed(3), stop);
    let (old, new) = (view(primary(&mut snapshot, 1)).id(), view(replica(&mut snapshot, 1)).id());
    edit_entries(view(primary(&mut snapshot, 1)), |entry| {
        if entry.id == old {
            (entry.role, entry.slots) = (Role::Replica(Some(new)), SlotSet::default());
        }
    });
    hide(replica(&mut snapshot, 1));
    hide(replica(&mut snapshot, 2));
    let elected = replica(&mut snapshot, 2).name.clone();
    assert_plan_says(
        &after(3, &snapshot),
        &format!("Shard 0 has no reachable primary, and is waiting for pod {elected}"),
    );
}

#[test]
fn no_takeover_claims_slots_that_may_have_moved_out_of_sight() {
    let mut snapshot = formed(2);
    edit_spec(&mut snapshot, json!({"shards": 1}));
    snapshot.shards[1].wanted = false;
    lose_primary(&mut snapshot, 1, stop);
    assert_plan_says(&after(3, &snapshot), TAKEOVER);
    lose_primary(&mut snapshot, 0, hide);
    let target = primary(&mut snapshot, 0).name.clone();
    assert_plan_says(
        &after(3, &snapshot),
        &format!("Shard 1 has no reachable primary, and is waiting for pod {target}"),
    );
}

#[test]
fn a_new_shard_out_of_sight_may_have_given_a_primary_its_quorum() {
    let mut snapshot = formed(2);
    add_empty_shard(&mut snapshot, hide);
    assert_plan_says(&after(10, &without_primary(snapshot, hide)), MAY_BE_WRITING);
}

#[test]
fn a_takeover_in_an_empty_shard_does_not_hide_its_old_primarys_vote() {
    let mut snapshot = formed(2);
    add_empty_shard(&mut snapshot, |_| ());
    assert_plan_says(&after(10, &without_primary(snapshot.clone(), hide)), TAKEOVER);
    hide(primary(&mut snapshot, 2));
    assert_plan_says(&after(10, &without_primary(snapshot, hide)), MAY_BE_WRITING);
}

#[test]
fn a_primary_does_not_count_a_shard_that_it_never_heard_of() {
    let mut snapshot = without_primary(formed(2), hide);
    let mut job = Migration::default();
    (job.outgoing, job.target) = (true, Some(view(primary(&mut snapshot, 1)).id()));
    (job.state, job.updated) = (MigrationState::Succeeded, 1000);
    view(replica(&mut snapshot, 0)).migrations.push(job);
    assert_plan_says(&after(10, &snapshot), MAY_BE_WRITING);
}

fn with_long_silent_primary(mut snapshot: Snapshot) -> Snapshot {
    lose_primary(&mut snapshot, 0, hide);
    views(&mut snapshot).for_each(|view| view.info.clock_ms += 60_000);
    snapshot
}

#[test]
fn a_shard_that_got_its_vote_after_a_primary_was_last_heard_is_not_counted() {
    let mut snapshot = formed(2);
    leave_second_shard(&mut snapshot, &SlotSet::default());
    snapshot.previous.shards[1].slots = None;
    wait(&mut snapshot, 1);
    leave_second_shard(&mut snapshot, &SlotSet::share(3, 4));
    assert_plan_says(&after(10, &with_long_silent_primary(snapshot.clone())), MAY_BE_WRITING);
    wait(&mut snapshot, 100);
    assert_plan_says(&after(10, &with_long_silent_primary(snapshot)), TAKEOVER);
}

#[test]
fn a_replaced_primary_out_of_reach_still_counts_towards_a_quorum() {
    let mut snapshot = without_primary(formed(2), hide);
    hide(replica(&mut snapshot, 1));
    assert_plan_says(&after(10, &snapshot), TAKEOVER);
    snapshot.previous.shards[1].primary = Some(replica(&mut snapshot, 1).name.clone());
    assert_plan_says(&after(10, &snapshot), MAY_BE_WRITING);
}

#[test]
fn a_new_leader_takes_no_target_of_a_move_for_a_new_shard() {
    let mut snapshot = formed(2);
    leave_second_shard(&mut snapshot, &SlotSet::share(3, 4));
    snapshot.history = Default::default();
    assert_plan_says(&after(10, &with_long_silent_primary(snapshot)), TAKEOVER);
}

#[test]
fn no_replica_in_sync_is_rebuilt_without_a_budget() {
    let mut snapshot = formed(2);
    let name = replica(&mut snapshot, 0).name.clone();
    snapshot.requests.insert(Request::Rebuild, name);
    assert_plan_says(&snapshot, "a rebuild was requested");
    edit_spec(&mut snapshot, json!({"replicas": 0}));
    assert_plan_lacks(&snapshot, "a rebuild was requested");
}

#[test]
fn a_rebuild_and_a_smaller_shard_do_not_switch_over_in_turn() {
    let mut snapshot = formed(2);
    let name = primary(&mut snapshot, 0).name.clone();
    snapshot.requests.insert(Request::Rebuild, name);
    assert_plan_says(&snapshot, "is to be rebuilt");
    edit_spec(&mut snapshot, json!({"replicas": 0}));
    assert_plan_says(&snapshot, "spec.replicas is 0, and its shard still has another pod");
}

#[test]
fn a_wait_for_a_fence_names_the_node_of_a_vanished_pod() {
    let mut snapshot = fenced(hide);
    let node = pod(replica(&mut snapshot, 0)).node.clone().unwrap();
    snapshot.nodes.get_mut(&node).unwrap().ready = false;
    let vanished = json!({"name": "db-0-2", "node": node, "time": "1970-01-01T00:00:00Z"});
    snapshot.previous.shards[0].vanished_pods.push(serde_json::from_value(vanished).unwrap());
    assert_plan_says(&after(10, &snapshot), &format!("certain that node {node} is powered off"));
    snapshot.nodes.get_mut(&node).unwrap().ready = true;
    snapshot.unix_seconds += 61;
    assert_plan_says(&after(10, &snapshot), NAMES_CANDIDATE);
}

/// In Replication mode, once the write lease has been revoked and the replica detached.
fn fenced(how: fn(&mut Member)) -> Snapshot {
    let mut snapshot = without_primary(formed_in_replication_mode(), how);
    revoke_write_lease(&mut snapshot);
    detach(view(replica(&mut snapshot, 0)));
    snapshot
}

fn detach(view: &mut NodeView) {
    view.info.source = Some(Endpoint::nowhere());
    view.info.upstream.get_or_insert_default();
    *view = NodeView::standalone(view.ip, view.info.clone());
}

/// Its server has started again, from files that are worth this much.
fn restart(member: &mut Member, files: DataState) {
    give_volume(member);
    detach(view(member));
    agent(member).files = Some(files);
}

#[test]
fn a_switchover_under_way_is_no_failure() {
    let mut snapshot = fenced(|member| detach(view(member)));
    view(primary(&mut snapshot, 0)).info.switching_over = true;
    assert_plan_says(&snapshot, "a switchover to end, for up to 6s");
}

#[test]
fn a_primary_that_only_the_operator_cannot_reach_stays() {
    let mut snapshot = formed_in_replication_mode();
    hide(primary(&mut snapshot, 0));
    assert_plan_says(&after(60, &snapshot), MAY_BE_WRITING);
}

#[test]
fn two_silent_members_cannot_be_fenced() {
    let mut snapshot = without_primary(formed_in_replication_mode(), hide);
    assert_plan_says(&snapshot, "revoke the write lease");
    add_member(&mut snapshot, hide);
    assert_plan_says(&snapshot, MAY_BE_WRITING);
}

#[test]
fn in_replication_mode_a_write_lease_runs_out_before_a_promotion() {
    let mut snapshot = fenced(hide);
    snapshot.history = Default::default();
    assert_plan_says(&after(5, &snapshot), "which takes 5.5s");
    assert_plan_says(&after(6, &snapshot), NAMES_CANDIDATE);
}

#[test]
fn in_replication_mode_the_fence_closes_before_a_promotion() {
    let mut snapshot = fenced(hide);
    snapshot.now += std::time::Duration::from_secs(60);
    assert_plan_says(&after(3, &snapshot), "which takes 4s");
    assert_plan_says(&after(4, &snapshot), NAMES_CANDIDATE);
}

#[test]
fn a_restarted_primary_with_the_best_files_is_promoted_again() {
    let mut snapshot = fenced(|member| restart(member, DataState::CleanShutdown));
    let old = primary(&mut snapshot, 0).id;
    assert_plan_says(&snapshot, &format!("name {old} as the next"));
    view(primary(&mut snapshot, 0)).info.loading = Some(5);
    assert_plan_says(&snapshot, "until it has loaded it");
}

#[test]
fn a_restarted_primarys_agent_is_heard_first() {
    let mut snapshot = fenced(|member| restart(member, DataState::CleanShutdown));
    primary(&mut snapshot, 0).agent = None;
    assert_plan_says(&snapshot, "until it says what its files hold");
}

#[test]
fn a_replica_that_had_fallen_behind_waits_for_the_volume() {
    let mut snapshot = fenced(stop_with_volume);
    assert_plan_says(&snapshot, NAMES_CANDIDATE);
    pod(replica(&mut snapshot, 0)).routing.reads = false;
    assert_plan_says(&snapshot, MAY_HAVE_BEST_COPY);
}

#[test]
fn a_replica_that_never_followed_the_last_primary_waits_for_the_volume() {
    let mut snapshot = fenced(stop_with_volume);
    snapshot.previous.shards[0].replication_id = Some("a later history".into());
    assert_plan_says(&snapshot, MAY_HAVE_BEST_COPY);
}

#[test]
fn a_fence_that_was_never_seen_is_not_waited_out() {
    let mut snapshot = fenced(hide);
    assert_plan_says(&after(60, &snapshot), NAMES_CANDIDATE);
    snapshot.previous.shards[0].unfenced = true;
    assert_plan_says(&after(60, &snapshot), MAY_BE_WRITING);
}

#[test]
fn no_empty_server_is_promoted_beside_a_stopping_one_with_data() {
    let mut snapshot = fenced(|member| detach(view(member)));
    let leaving = replica(&mut snapshot, 0);
    (view(leaving).info.keys, pod(leaving).terminating) = (9, true);
    assert_plan_says(&snapshot, MAY_HAVE_BEST_COPY);
}

#[test]
fn a_primary_that_would_restart_by_itself_gets_no_replica() {
    let mut snapshot = formed_in_replication_mode();
    detach(view(replica(&mut snapshot, 0)));
    assert_plan_says(&snapshot, "run REPLICAOF");
    agent(primary(&mut snapshot, 0)).single_pod = true;
    assert_plan_lacks(&snapshot, "run REPLICAOF");
}

/// The replica says that it owns the slots too, in an earlier epoch.
fn claim_slots(member: &mut Member) {
    let view = view(member);
    let id = view.id();
    edit_entries(view, |entry| {
        if entry.id == id {
            (entry.role, entry.epoch, entry.slots) = (Role::Primary, 0, SlotSet::all())
        }
    });
    (view.info.upstream, view.info.good_replicas) = (None, None);
}

#[test]
fn a_primary_is_confirmed_only_when_every_copy_is_seen() {
    let mut snapshot = formed(1);
    agent(primary(&mut snapshot, 0)).role_unconfirmed = true;
    assert_plan_says(&snapshot, "as primary (no other member has taken over)");
    hide(replica(&mut snapshot, 0));
    assert_plan_says(&snapshot, "PrimaryUnconfirmed");
}

#[test]
fn a_primary_is_not_confirmed_beside_another() {
    let mut snapshot = formed(1);
    agent(primary(&mut snapshot, 0)).role_unconfirmed = true;
    claim_slots(replica(&mut snapshot, 0));
    assert_plan_says(&snapshot, "PrimaryUnconfirmed");
}

/// A single shard whose replica is away, and whose primary is due a write lease.
fn alone() -> Snapshot {
    let mut snapshot = formed(1);
    agent(primary(&mut snapshot, 0)).write_lease_left_ms = 0;
    hide(replica(&mut snapshot, 0));
    assert_plan_says(&snapshot, WRITE_LEASE);
    snapshot
}

#[test]
fn no_write_lease_is_given_beside_another_writer() {
    let mut snapshot = alone();
    *replica(&mut snapshot, 0) = replica(&mut formed(1), 0).clone();
    claim_slots(replica(&mut snapshot, 0));
    assert_plan_lacks(&snapshot, WRITE_LEASE);
}

#[test]
fn no_write_lease_is_given_while_two_members_are_silent() {
    let mut snapshot = alone();
    add_member(&mut snapshot, hide);
    assert_plan_lacks(&snapshot, WRITE_LEASE);
}

#[test]
fn a_primary_that_is_being_replaced_gets_no_write_lease() {
    let mut snapshot = alone();
    revoke_write_lease(&mut snapshot);
    pod(primary(&mut snapshot, 0)).terminating = true;
    assert_plan_lacks(&snapshot, WRITE_LEASE);
}

#[test]
fn a_kept_volume_gets_a_pod_when_it_may_have_the_best_copy() {
    let mut snapshot = without_primary(formed(2), stop);
    add_member(&mut snapshot, stop_with_volume);
    edit_spec(&mut snapshot, json!({"replicas": 1}));
    snapshot.shards[0].members[2].pod = None;
    snapshot.shards[0].stateful_set.as_mut().unwrap().as_mut().unwrap().size = 2;
    assert_plan_says(&snapshot, "the volume of db-0-2 may hold the newest data");
}

#[test]
fn a_hibernating_node_is_not_forgotten() {
    let mut snapshot = formed(1);
    let sleeper = replica(&mut snapshot, 0);
    stop_with_volume(sleeper);
    sleeper.pod = None;
    snapshot.shards[0].stateful_set.as_mut().unwrap().as_mut().unwrap().size = 0;
    assert_plan_lacks(&snapshot, "FORGET");
}

#[test]
fn the_orphaned_pods_of_a_removed_shard_are_deleted() {
    let mut snapshot = formed(1);
    add_empty_shard(&mut snapshot, |_| ());
    (snapshot.shards[1].wanted, snapshot.shards[1].stateful_set) = (false, Ok(None));
    assert_plan_says(&snapshot, "its shard has been removed");
}

#[test]
fn a_pod_that_does_not_answer_is_not_dead() {
    // The other shard still hears that primary, so it has its quorum.
    let mut snapshot = without_primary(formed(2), hide);
    edit_entries(view(primary(&mut snapshot, 1)), |entry| entry.liveness = Liveness::Alive);
    assert_plan_says(&after(60, &snapshot), MAY_BE_WRITING);
    stop(primary(&mut snapshot, 0));
    assert_plan_says(&snapshot, TAKEOVER);
}

#[test]
fn a_replica_is_not_removed_just_as_its_primary_is_evicted() {
    let mut snapshot = formed_in_replication_mode();
    edit_spec(&mut snapshot, json!({"replicas": 0}));
    assert_plan_says(&snapshot, "from 2 to 1 pods");
    // The watch has yet to show the eviction.
    agent(primary(&mut snapshot, 0)).phase = Phase::Stopping;
    assert_plan_lacks(&snapshot, "from 2 to 1 pods");
}

#[test]
fn the_plan_of_a_frozen_operator_is_dropped() {
    let snapshot = without_primary(formed(2), stop);
    let pass = Reconciler::default().plan(&pipeline(), snapshot, []).unwrap();
    let step = |words| pass.due.iter().map(|it| &it.step).find(|it| it.to_string().contains(words));
    let (takeover, other) = (step(TAKEOVER).unwrap(), Step::WriteSecrets(Vec::new()));
    let is_taken =
        |step, seconds| pass.check_age(step, pass.facts.now + Duration::from_secs(seconds)).is_ok();
    assert_eq!([2, 3].map(|seconds| is_taken(takeover, seconds)), [true, false]);
    assert_eq!([4, 5].map(|seconds| is_taken(&other, seconds)), [true, false]);
}

#[test]
fn the_operator_detaches_every_replica_before_it_promotes_one() {
    let mut snapshot = formed_in_replication_mode();
    stop(primary(&mut snapshot, 0));
    view(replica(&mut snapshot, 0)).info.upstream.as_mut().unwrap().linked = false;
    assert_plan_says(&snapshot, "REPLICAOF 127.0.0.1 1");
    assert_plan_lacks(&snapshot, NAMES_CANDIDATE);
}

/// Its primary's container has ended, and its replica has been detached.
fn ready_to_promote() -> Snapshot {
    let mut snapshot = formed_in_replication_mode();
    stop(primary(&mut snapshot, 0));
    let view = view(replica(&mut snapshot, 0));
    (view.info.source, view.info.upstream.as_mut().unwrap().linked) =
        (Some(Endpoint::nowhere()), false);
    *view = NodeView::standalone(view.ip, view.info.clone());
    assert_plan_says(&snapshot, NAMES_CANDIDATE);
    snapshot
}

#[test]
fn a_member_out_of_reach_may_have_been_handed_the_role() {
    let mut snapshot = ready_to_promote();
    add_member(&mut snapshot, hide);
    assert_plan_says(&snapshot, "revoke the write lease");
    assert_plan_lacks(&snapshot, NAMES_CANDIDATE);
}

#[test]
fn the_operator_waits_for_an_agent_that_is_handing_over() {
    let mut snapshot = formed_in_replication_mode();
    primary(&mut snapshot, 0).server = Server::Refused;
    agent(primary(&mut snapshot, 0)).phase = Phase::Deciding;
    view(replica(&mut snapshot, 0)).info.upstream.as_mut().unwrap().linked = false;
    assert_plan_says(&snapshot, "until it has promoted a replica");
    assert_plan_lacks(&snapshot, "revoke the write lease");
}

#[test]
fn the_operator_takes_up_what_the_agents_did() {
    let mut snapshot = formed_in_replication_mode();
    stop(primary(&mut snapshot, 0));
    let successor = replica(&mut snapshot, 0);
    let (ordinal, known) = (successor.id.ordinal, agent(successor).known_primary.unwrap());
    agent(successor).known_primary = Some(known.handing_over_to(ordinal).handed_over());
    let view = view(successor);
    (view.info.source, view.info.upstream) = (None, None);
    *view = NodeView::standalone(view.ip, view.info.clone());
    assert_plan_says(
        &snapshot,
        &format!("record member 0-{ordinal} as primary in term {}", known.term),
    );
}

#[test]
fn the_service_has_its_new_pod_before_it_loses_the_old() {
    let mut snapshot = formed_in_replication_mode();
    let of_primary = pod(primary(&mut snapshot, 0)).routing;
    let of_replica = std::mem::replace(&mut pod(replica(&mut snapshot, 0)).routing, of_primary);
    pod(primary(&mut snapshot, 0)).routing = of_replica;
    agent(replica(&mut snapshot, 0)).forwards_clients = true;
    let (new, old) = (primary(&mut snapshot, 0).id, replica(&mut snapshot, 0).id);
    let relabels = |snapshot: &Snapshot| {
        [new, old].map(|id| {
            has(&plan(snapshot), |step| matches!(step, Step::Route { member, .. } if *member == id))
        })
    };
    assert_eq!(relabels(&snapshot), [true, false]);
    pod(primary(&mut snapshot, 0)).routing = of_primary;
    assert!(relabels(&snapshot)[1]);
}

#[test]
fn no_rolling_update_starts_beside_a_full_volume() {
    let mut snapshot = formed(1);
    let full = replica(&mut snapshot, 0);
    pod(full).marked_for_restart = true;
    assert_plan_says(&snapshot, "evict the pod");
    let full = replica(&mut snapshot, 0);
    give_volume(full);
    agent(full).disk =
        Some(valkey_operator_contract::DiskUsage { used_bytes: 100, total_bytes: 100 });
    assert_plan_says(&snapshot, "every member to have a working disk");
}

#[test]
fn a_primary_that_lives_by_its_agents_word_is_not_replaced() {
    let mut snapshot = formed_in_replication_mode();
    primary(&mut snapshot, 0).server = Server::Silent("no answer".into());
    view(replica(&mut snapshot, 0)).info.upstream.as_mut().unwrap().silent_seconds = 9;
    assert_plan_lacks(&snapshot, "revoke the write lease");
    // One of the first release would never kill it.
    agent(primary(&mut snapshot, 0)).version = 0;
    assert_plan_says(&snapshot, "revoke the write lease");
}
