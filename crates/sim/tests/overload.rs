//! What the operator does with a large cluster, a slow one, and one that is stuck.

#![cfg(test)]

mod common;

use std::collections::BTreeSet;
use std::time::Duration;

use common::*;
use serde_json::json;
use valkey_operator_api::{condition, reason};
use valkey_operator_plan::Severity;
use valkey_operator_reconcile::pass::{Depth, Reconciler, abridge};
use valkey_operator_reconcile::snapshot::{Member, ObjectId, ObjectState};
use valkey_operator_reconcile::{Snapshot, Step, pipeline};
use valkey_operator_sim::Scenario;
use valkey_topology::{ClusterNodes, Liveness, NodeId, Operation};

fn members(snapshot: &mut Snapshot) -> impl Iterator<Item = &mut Member> {
    snapshot.shards.iter_mut().flat_map(|shard| &mut shard.members)
}

/// Its last status says so too.
fn ready(shards: u16) -> Snapshot {
    let mut snapshot = formed(shards);
    snapshot.previous = status_of(&snapshot);
    snapshot
}

fn is(snapshot: &Snapshot, kind: &str) -> bool {
    status_of(snapshot).conditions.iter().any(|it| it.type_ == kind && it.status == "True")
}

/// Every replica is a new server that nobody knows.
fn with_new_replicas(shards: u16) -> Snapshot {
    let mut snapshot = formed(shards);
    for view in views(&mut snapshot) {
        let mut me = view.myself().clone();
        let peers = view.nodes.owners().filter(|entry| entry.id != me.id && me.follows().is_none());
        let peers = peers.cloned().collect();
        if view.info.upstream.take().is_some() {
            (me.role, view.info.current_epoch) = (valkey_topology::Role::Primary, 0);
        }
        view.nodes = ClusterNodes::new(me, peers);
    }
    snapshot
}

/// The replicas that are at either end of a meeting.
fn joining(snapshot: &Snapshot) -> usize {
    let mut ends = BTreeSet::new();
    for planned in plan(snapshot).steps {
        if let Step::Operate { member, operation: Operation::Meet { ip, .. }, .. } = planned.step {
            ends.extend([snapshot.member(member).unwrap().view().unwrap().ip, ip]);
        }
    }
    snapshot.views().filter(|view| !view.owns_slots() && ends.contains(&view.ip)).count()
}

#[test]
fn members_join_a_large_cluster_a_few_at_a_time() {
    assert_eq!(joining(&with_new_replicas(8)), 8);
    let mut snapshot = with_new_replicas(20);
    assert_eq!(joining(&snapshot), 12);
    assert_plan_says(&snapshot, "is waiting for other pods to join first");

    members(&mut snapshot).for_each(|member| pod(member).node_timeout = Duration::from_secs(2));
    assert_eq!(joining(&snapshot), 6, "the node timeout is still that of a small cluster");
}

#[test]
fn nobody_joins_while_the_members_do_not_hear_each_other_unless_their_path_is_blocked() {
    let mut snapshot = with_new_replicas(20);
    members(&mut snapshot).for_each(|member| pod(member).node_timeout = Duration::from_secs(2));
    views(&mut snapshot).for_each(|view| edit_entries(view, |entry| entry.connected = false));
    assert_eq!(joining(&snapshot), 0);
    wait(&mut snapshot, 60);
    assert!(joining(&snapshot) > 0);
}

#[test]
fn one_blocked_member_does_not_lift_the_limit_on_joins() {
    let mut snapshot = with_new_replicas(20);
    let (blocked, known) =
        (view(primary(&mut snapshot, 0)).id(), view(primary(&mut snapshot, 1)).myself().clone());
    views(&mut snapshot)
        .for_each(|view| edit_entries(view, |entry| entry.connected = entry.id != blocked));
    // The replicas come up only once that has lasted.
    (0..20).for_each(|shard| view(replica(&mut snapshot, shard)).info.loading = Some(0));
    wait(&mut snapshot, 60);
    views(&mut snapshot).for_each(|view| view.info.loading = None);
    for shard in 0..13 {
        let joined = view(replica(&mut snapshot, shard));
        joined.nodes = ClusterNodes::new(joined.myself().clone(), vec![known.clone()]);
        joined.info.current_epoch = 1;
    }
    assert_eq!(joining(&snapshot), 13);
    assert_plan_says(&snapshot, "is waiting for other pods to join first");
}

#[test]
fn the_node_timeout_follows_the_pods_that_are_wanted_or_still_there() {
    let mut snapshot = formed(1);
    let mut timeout = |spec, observed_pods| {
        std::sync::Arc::make_mut(&mut snapshot.blueprint).observed_pods = observed_pods;
        edit_spec(&mut snapshot, spec);
        snapshot.desired.as_ref().unwrap().settings.node_timeout().unwrap().as_secs()
    };
    let by_shards = [3, 12, 13, 40, 100].map(|shards| timeout(json!({"shards": shards}), 2));
    assert_eq!(by_shards, [2, 2, 4, 8, 15]);
    assert_eq!(timeout(json!({"shards": 3}), 80), 8);
    assert_eq!(timeout(json!({"config": {"cluster-node-timeout": 3000}}), 80), 3);
}

#[test]
fn the_bus_is_blocked_only_if_one_pair_stays_out_of_touch() {
    let mut snapshot = formed(3);
    let ids: Vec<NodeId> = (1..3).map(|shard| view(replica(&mut snapshot, shard)).id()).collect();
    let mut is_blamed_after_missing = |id| {
        edit_entries(view(replica(&mut snapshot, 0)), |entry| entry.connected = entry.id != id);
        wait(&mut snapshot, 7);
        plan(&snapshot).findings_of(Severity::Blocked).any(|it| it.reason == reason::BUS_BLOCKED)
    };
    let blamed = [0, 1, 0, 1, 1].map(|other| is_blamed_after_missing(ids[other]));
    assert_eq!(blamed, [false, false, false, false, true]);
}

#[test]
fn a_new_leader_leaves_the_status_of_a_sound_cluster_as_it_is() {
    for mut snapshot in [formed(1), formed(3), formed_in_replication_mode()] {
        (snapshot.previous, snapshot.history) = (status_of(&snapshot), Default::default());
        assert!(is(&snapshot, condition::READY));
        assert_eq!(status_of(&snapshot), snapshot.previous);
    }
}

fn make_late(member: &mut Member) {
    hide(member);
    member.is_slow = true;
}

#[test]
fn late_answers_change_no_status_and_blame_no_network() {
    let mut snapshot = ready(3);
    members(&mut snapshot).for_each(make_late);
    wait(&mut snapshot, 20);
    assert_eq!(status_of(&snapshot), snapshot.previous);
    wait(&mut snapshot, 20);
    assert!(!is(&snapshot, condition::READY));
    wait(&mut snapshot, 60);
    assert_plan_says(&snapshot, "accepts connections on port 6380, and does not answer in time");
    assert_plan_lacks(&snapshot, reason::OPERATOR_PATH_BLOCKED);
}

#[test]
fn any_evidence_beside_a_late_answer_is_reported_at_once() {
    let evidence: [fn(&mut Snapshot); 6] = [
        |it| view(primary(it, 1)).info.out_of_memory = true,
        |it| primary(it, 0).is_slow = false,
        |it| pod(primary(it, 0)).ready = false,
        |it| edit_entries(view(primary(it, 1)), |entry| entry.liveness = Liveness::Suspected),
        |it| view(replica(it, 0)).info.upstream.as_mut().unwrap().linked = false,
        |it| it.generation += 1,
    ];
    for (number, add) in evidence.into_iter().enumerate() {
        let mut snapshot = ready(3);
        make_late(primary(&mut snapshot, 0));
        assert!(is(&snapshot, condition::READY));
        add(&mut snapshot);
        assert!(!is(&snapshot, condition::READY), "{number}");
    }
}

fn sampled(mut snapshot: Snapshot, depth: Depth) -> Snapshot {
    let count = snapshot.members().count();
    for (position, member) in members(&mut snapshot).enumerate() {
        if member.view().is_some() && depth.may_abridge(position, count) {
            (*view(member), member.is_abridged) = (abridge(view(member)), true);
        }
    }
    snapshot
}

#[test]
fn a_sample_confirms_a_settled_cluster_and_nothing_else() {
    let (mut snapshot, mut reconciler) = (ready(10), Reconciler::default());
    assert_eq!(reconciler.depth(snapshot.now), Depth::Whole);
    for _ in 0..5 {
        let sample = sampled(snapshot.clone(), reconciler.depth(snapshot.now));
        let pass = reconciler.plan(&pipeline(), sample, []).unwrap();
        snapshot.now += Duration::from_secs(2);
        if pass.plan.is_settled() {
            assert_eq!(reconciler.conclude(&pass, [], snapshot.now).status, snapshot.previous);
        }
    }
    let depth = reconciler.depth(snapshot.now);
    assert!(matches!(depth, Depth::Sample(_)));
    stop(primary(&mut snapshot, 9));
    assert!(reconciler.plan(&pipeline(), sampled(snapshot.clone(), depth), []).is_none());
    assert_eq!(reconciler.depth(snapshot.now), Depth::Whole);
}

#[test]
fn only_steps_that_no_failover_needs_are_postponed() {
    let mut snapshot = formed(1);
    snapshot.objects.push((ObjectId::HeadlessService, ObjectState::Outdated));
    stop(replica(&mut snapshot, 0));
    let pass_of = |it: &Snapshot| Reconciler::default().plan(&pipeline(), it.clone(), []).unwrap();
    let mut pass = pass_of(&snapshot);
    assert!(pass.has_steps_that_can_wait());
    Reconciler::default().postpone(&mut pass);
    let left: Vec<_> = pass.due.iter().map(|planned| planned.step.to_string()).collect();
    assert!(matches!(&left[..], [step] if step.contains("write without a replica")), "{left:?}");

    stop(primary(&mut snapshot, 0));
    assert!(!pass_of(&snapshot).has_steps_that_can_wait());
}

#[test]
fn a_pod_whose_removal_is_postponed_does_not_count_as_terminating() {
    let (mut snapshot, mut reconciler) = (formed(2), Reconciler::default());
    edit_spec(&mut snapshot, json!({"replicas": 0}));
    let mut pass = reconciler.plan(&pipeline(), snapshot.clone(), []).unwrap();
    assert!(
        pass.due.iter().any(|planned| matches!(planned.step, Step::Resize { .. })),
        "{}",
        pass.plan
    );
    reconciler.postpone(&mut pass);
    let next = reconciler.plan(&pipeline(), snapshot, []).unwrap();
    assert!(next.facts.members().all(|member| !member.pod.as_ref().unwrap().terminating));
}

#[test]
fn a_cluster_that_stays_stuck_is_looked_at_less_often_but_can_still_fail_over() {
    let intervals = |mut snapshot: Snapshot| {
        let mut reconciler = Reconciler::default();
        edit_spec(&mut snapshot, json!({"config": {"port": 1}}));
        [0, 100, 60, 600].map(|seconds| {
            snapshot.now += Duration::from_secs(seconds);
            let pass = reconciler.plan(&pipeline(), snapshot.clone(), []).unwrap();
            reconciler.conclude(&pass, [], snapshot.now).requeue_after.as_secs()
        })
    };
    assert_eq!(intervals(formed(2))[2..], [2, 2]);
    assert_eq!(intervals(formed_in_replication_mode())[2..], [1, 1]);

    let mut without_pods = formed(2);
    members(&mut without_pods).for_each(|member| {
        stop(member);
        member.pod = None;
    });
    let [first, .., later, last] = intervals(without_pods);
    assert!(first <= 1 && (6..20).contains(&later) && last == 20, "{first} {later} {last}");
}

#[test]
fn a_former_primary_that_is_loading_leaves_its_shard_available() {
    let mut snapshot = formed(1);
    let claim = view(primary(&mut snapshot, 0)).myself().clone();
    let former = view(replica(&mut snapshot, 0));
    let id = former.id();
    former.nodes = ClusterNodes::new(valkey_topology::NodeEntry { id, epoch: 0, ..claim }, vec![]);
    former.info.upstream = None;
    (former.info.loading, former.info.loading_bytes) = (Some(47), 900 << 20);
    let primary = view(primary(&mut snapshot, 0));
    edit_entries(primary, |entry| entry.epoch += 1);
    primary.info.good_replicas = None;
    assert!(is(&snapshot, condition::AVAILABLE));
    assert_plan_says(&snapshot, "is loading its data: 45% of about 900 MiB");
}

#[test]
fn a_full_sync_shows_its_progress_and_total() {
    let mut snapshot = formed(2);
    let info = &mut view(primary(&mut snapshot, 0)).info;
    (info.keys, info.saved_keys) = (19_999_123, 5_100_000);
    let link = view(replica(&mut snapshot, 0)).info.upstream.as_mut().unwrap();
    (link.linked, link.syncing) = (false, true);
    assert_plan_says(&snapshot, "is receiving its primary's data: 25% of about 20000000 keys");
    let info = &mut view(replica(&mut snapshot, 0)).info;
    (info.loading, info.loaded_keys) = (Some(0), 12_000_000);
    assert_plan_says(&snapshot, "is loading its primary's data: 60% of about 20000000 keys");
}

#[test]
fn no_empty_server_is_promoted_beside_files_that_its_agent_has_yet_to_load() {
    let mut snapshot = formed(3);
    stop(primary(&mut snapshot, 0));
    snapshot.requests.insert(valkey_operator_api::Request::AcceptLoss, "0".to_owned());
    let returning = replica(&mut snapshot, 0);
    give_volume(returning);
    view(returning).info.upstream = Some(Default::default());
    wait(&mut snapshot, 60);
    assert_plan_says(&snapshot, "FAILOVER");
    agent(replica(&mut snapshot, 0)).has_unloaded_files = true;
    assert_plan_lacks(&snapshot, "FAILOVER");
    assert_plan_says(&snapshot, "until it has loaded its files");

    // The server answered just before its agent killed it, and the agent just after.
    let returning = replica(&mut snapshot, 0);
    (view(returning).info.keys, view(returning).info.persistence.aof) = (0, false);
    (agent(returning).has_unloaded_files, agent(returning).has_skipped_load_in_vain) =
        (false, true);
    assert_plan_says(&snapshot, "until it has loaded its files");
}

#[test]
fn a_replica_that_skipped_its_load_still_has_its_data_when_its_primary_loses_the_volume() {
    let mut loaded_after_all = 0;
    for (mode, shards) in [("Cluster", 1), ("Cluster", 3), ("Replication", 1)] {
        for (seed, delay) in (0..4).flat_map(|seed| [250, 500, 750].map(|delay| (seed, delay))) {
            let cluster = json!({"mode": mode, "shards": shards, "replicas": 1, "valkey": 9, "volumes": true});
            let faults = json!([
                {"at": 5000, "fault": "KillServer", "pod": "LastReplica"},
                {"at": 5000 + delay, "fault": "LoseVolume", "pod": "Primary"},
            ]);
            let scenario =
                json!({"cluster": cluster, "seed": seed, "stormEnds": 30_000, "faults": faults});
            let outcome = serde_json::from_value::<Scenario>(scenario).unwrap().run();
            assert_eq!(outcome.violation, None, "{outcome}");
            let mut later = outcome.story.iter().skip_while(|line| !line.contains("LoseVolume"));
            let is_empty =
                |line: &String| line.contains("is primary") && line.contains("with 0 keys");
            assert!(!later.clone().any(is_empty), "{outcome}");
            loaded_after_all += usize::from(
                later.any(|line| line.contains("starts as") && !line.contains(" 0 keys")),
            );
        }
    }
    assert!(loaded_after_all > 0);
}
