//! Single decisions about a formed cluster, which only rare schedules come upon.

#![cfg(test)]

use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use valkey_operator_api::{Request, condition, reason};
use valkey_operator_contract::Phase;
use valkey_operator_plan::{Gate, Severity};
use valkey_operator_reconcile::snapshot::{Container, Member, PodError, Pvc, Server};
use valkey_operator_reconcile::{
    Plan, SafetyGate, Snapshot, Step, members_to_announce, pace, pipeline, status,
};
use valkey_operator_sim::settled_snapshot;
use valkey_topology::{ClusterNodes, Liveness, NodeView, Operation, Persistence, SlotSet};

fn formed(shards: u16) -> Snapshot {
    settled_snapshot(shards).unwrap()
}

fn member(snapshot: &mut Snapshot, shard: usize, is_primary: bool) -> &mut Member {
    let mut members = snapshot.shards[shard].members.iter_mut();
    members
        .find(|member| member.view().is_some_and(|view| view.owns_slots() == is_primary))
        .unwrap()
}

fn view(member: &mut Member) -> &mut NodeView {
    let Server::Up(view) = &mut member.server else { panic!("it does not answer") };
    view
}

fn stop(member: &mut Member) {
    (member.server, member.agent) = (Server::Refused, None);
    member.pod.as_mut().unwrap().container = Container::Ended;
}

fn plan(snapshot: &mut Snapshot) -> Plan {
    snapshot.remember();
    pipeline().plan(snapshot)
}

fn has(plan: &Plan, is_it: impl Fn(&Step) -> bool) -> bool {
    plan.steps.iter().any(|planned| is_it(&planned.step))
}

#[test]
fn agents_count_on_a_replica_until_its_pod_has_gone_for_good() {
    let mut snapshot = formed(1);
    Arc::make_mut(&mut snapshot.blueprint).spec.replicas = 0;
    let announced = |snapshot: &Snapshot, told| {
        members_to_announce(&snapshot.blueprint, &snapshot.shards, told)
    };
    assert_eq!((announced(&snapshot, 2), announced(&snapshot, 1)), (2, 1));
    snapshot.shards[0].members[1].pod = None;
    assert_eq!(announced(&snapshot, 2), 2, "the StatefulSet brings it back");
    snapshot.shards[0]
        .stateful_set
        .iter_mut()
        .flatten()
        .for_each(|stateful_set| stateful_set.size = 1);
    assert_eq!(announced(&snapshot, 2), 1);
}

#[test]
fn a_fence_that_outlasts_the_replicas_gets_its_grants_in_time() {
    let mut snapshot = formed(1);
    let settled = plan(&mut snapshot);
    Arc::make_mut(&mut snapshot.blueprint).spec.replicas = 0;
    for (good_replicas, write_lease_left_ms, seconds) in
        [(Some(1), 0, 2), (None, 500, 2), (None, 0, 20)]
    {
        let primary = member(&mut snapshot, 0, true);
        primary.agent.as_mut().unwrap().write_lease_left_ms = write_lease_left_ms;
        view(primary).info.good_replicas = good_replicas;
        assert_eq!(pace(&snapshot, &settled), Duration::from_secs(seconds), "{good_replicas:?}");
    }
}

#[test]
fn a_replica_out_of_sight_stays_while_its_primary_has_no_majority() {
    let mut snapshot = formed(3);
    let replica = member(&mut snapshot, 0, false);
    (replica.server, replica.agent) = (Server::Silent("no answer".into()), None);
    let step = Step::DeletePod { member: replica.id, uid: String::new() };
    assert!(SafetyGate.review(&snapshot, &[], &step).is_ok());
    view(member(&mut snapshot, 0, true)).info.cluster_ok = false;
    assert!(SafetyGate.review(&snapshot, &[], &step).unwrap_err().evidence.contains("elected"));
}

#[test]
fn a_template_that_cannot_run_is_mended_before_volumes_are_added() {
    let mut snapshot = formed(1);
    let blueprint = Arc::make_mut(&mut snapshot.blueprint);
    blueprint.spec.persistence = serde_json::from_str(r#"{"size": "1Gi"}"#).unwrap();
    snapshot.desired = blueprint.desired_revision();
    let settings = snapshot.desired.as_ref().unwrap().settings_digest.clone();
    let stateful_set = snapshot.shards[0].stateful_set.as_mut().unwrap().as_mut().unwrap();
    (stateful_set.storage, stateful_set.template.spec_digest) = (None, "bad".into());
    let template = stateful_set.template.clone();
    for member in &mut snapshot.shards[0].members {
        (member.pvc, member.pod.as_mut().unwrap().mounts_pvc) = (None, false);
        member.pod.as_mut().unwrap().revision.spec_digest = "old".into();
        member.agent.as_mut().unwrap().settings = settings.clone();
    }
    let is_mended = |snapshot: &mut Snapshot| {
        has(&plan(snapshot), |step| matches!(step, Step::WriteTemplate { .. }))
    };
    assert!(!is_mended(&mut snapshot));
    let replica = member(&mut snapshot, 0, false);
    stop(replica);
    let pod = replica.pod.as_mut().unwrap();
    (pod.revision, pod.error) =
        (template, Some(PodError::Failing { container: "valkey".into(), message: String::new() }));
    assert!(is_mended(&mut snapshot));
}

#[test]
fn a_shard_is_not_founded_again_while_a_stopped_container_may_know_its_old_owner() {
    let mut snapshot = formed(2);
    let lost = snapshot.shards[1].members.iter_mut();
    for (member, digit) in lost.zip(["1", "2"]) {
        let nodes = format!("{} :0@0 myself,master - 0 0 0 connected", digit.repeat(40));
        let view = view(member);
        (view.nodes, view.info.upstream, view.info.keys) = (nodes.parse().unwrap(), None, 0);
    }
    for member in &mut snapshot.shards[0].members {
        stop(member);
        member.pvc = None;
    }
    let founds = |snapshot: &mut Snapshot| {
        has(&plan(snapshot), |step| {
            matches!(step, Step::Operate { operation: Operation::AddSlots(_), .. })
        })
    };
    assert!(!founds(&mut snapshot));
    snapshot.shards[0]
        .members
        .iter_mut()
        .for_each(|member| member.pod.as_mut().unwrap().terminating = true);
    assert!(founds(&mut snapshot));
}

#[test]
fn a_new_shard_out_of_sight_may_have_given_a_primary_its_majority() {
    let mut snapshot = formed(2);
    let hide = |member: &mut Member| {
        (member.server, member.agent) = (Server::Silent("no answer".into()), None)
    };
    let mut newcomer = snapshot.shards[1].clone();
    newcomer.index = 2;
    for member in &mut newcomer.members {
        (member.id.shard, member.pvc) = (2, None);
        hide(member);
    }
    let lost = view(member(&mut snapshot, 0, true)).id();
    hide(member(&mut snapshot, 0, true));
    for member in snapshot
        .shards
        .iter_mut()
        .flat_map(|shard| &mut shard.members)
        .filter(|member| member.view().is_some())
    {
        let view = view(member);
        let mut peers: Vec<_> = view.nodes.peers().cloned().collect();
        peers
            .iter_mut()
            .filter(|peer| peer.id == lost)
            .for_each(|peer| peer.liveness = Liveness::Suspected);
        view.nodes = ClusterNodes::new(view.myself().clone(), peers);
        view.info.upstream.iter_mut().for_each(|link| link.silent_seconds = 5);
    }
    let takes_over = |mut snapshot: Snapshot| {
        snapshot.remember();
        snapshot.now += Duration::from_secs(10);
        has(&plan(&mut snapshot), |step| {
            matches!(step, Step::Operate { operation: Operation::Failover(_), .. })
        })
    };
    assert!(takes_over(snapshot.clone()));
    snapshot.shards.push(newcomer);
    assert!(!takes_over(snapshot));
}

#[test]
fn a_sync_that_repeats_between_the_agents_looks_is_named() {
    let mut snapshot = formed(1);
    let mut is_named = |is_copying: bool, requests| {
        let link = view(member(&mut snapshot, 0, false)).info.upstream.as_mut().unwrap();
        (link.linked, link.syncing) = (!is_copying, is_copying);
        view(member(&mut snapshot, 0, true)).info.sync_requests = requests;
        let plan = plan(&mut snapshot);
        plan.findings_of(Severity::Blocked).any(|found| found.reason == reason::SYNC_REPEATING)
    };
    assert!(!is_named(true, 40), "earlier syncs do not count");
    assert!(!is_named(true, 42));
    assert!(is_named(true, 43));
    assert!(!is_named(false, 44));
    assert!(!is_named(true, 45), "the count begins anew");
}

#[test]
fn starting_a_scheduled_backup_leaves_the_cluster_ready() {
    let mut snapshot = formed(1);
    let policy = json!({"destination": {"claim": {"name": "backups"}}, "schedule": "* * * * *"});
    Arc::make_mut(&mut snapshot.blueprint).spec.backup = serde_json::from_value(policy).unwrap();
    let plan = plan(&mut snapshot);
    assert!(has(&plan, |step| matches!(step, Step::StartBackup { .. })), "{plan}");
    let conditions = status(&snapshot, &plan, &[]).conditions;
    let ready = conditions.iter().find(|found| found.type_ == condition::READY).unwrap();
    assert_eq!(ready.status, "True", "{}", ready.message);
}

#[test]
fn status_never_gives_one_slot_to_two_shards() {
    let mut snapshot = formed(2);
    snapshot.previous.shards[0].slots = Some(SlotSet::all().to_string());
    snapshot.shards[0].members.iter_mut().for_each(stop);
    let plan = plan(&mut snapshot);
    assert_eq!(status(&snapshot, &plan, &[]).shards[0].slots.as_deref(), Some("0-8191"));
}

#[test]
fn a_rebuild_outlasts_the_moment_in_which_both_members_own_the_slots() {
    let mut snapshot = formed(2);
    let old = member(&mut snapshot, 0, true);
    let (name, slots) = (old.name.clone(), view(old).myself().slots.clone());
    snapshot.requests.insert(Request::Rebuild, name);
    for planned in plan(&mut snapshot).steps {
        snapshot.attempted(&planned.step);
    }

    let candidate = view(member(&mut snapshot, 0, false));
    let promoted = format!("{} :0@0 myself,master - 0 0 99 connected {slots}", candidate.id());
    let promoted = promoted.parse::<ClusterNodes>().unwrap().myself().clone();
    candidate.nodes = ClusterNodes::new(promoted, candidate.nodes.peers().cloned().collect());
    candidate.info.upstream = None;
    let is_closed = |snapshot: &mut Snapshot| {
        has(&plan(snapshot), |step| matches!(step, Step::CloseRequest { .. }))
    };
    assert!(!is_closed(&mut snapshot));
    snapshot.now += Duration::from_secs(10);
    assert!(is_closed(&mut snapshot), "a request must not stay armed");
}

#[test]
fn a_member_that_stays_held_beside_a_primary_is_named_and_can_be_rebuilt() {
    let mut snapshot = formed(2);
    let held = member(&mut snapshot, 0, false);
    let (name, agent) = (held.name.clone(), held.agent.as_mut().unwrap());
    (agent.phase, agent.detail) = (Phase::StartBlocked, Some("its files are damaged".into()));
    (held.server, held.pod.as_mut().unwrap().ready) = (Server::Refused, false);
    let advises_rebuild = |snapshot: &mut Snapshot| {
        let plan = plan(snapshot);
        let mut fixes = plan.findings_of(Severity::Blocked).flat_map(|finding| &finding.fix);
        fixes.any(|fix| fix.ends_with(&format!("rebuild={name}")))
    };
    assert!(!advises_rebuild(&mut snapshot));
    snapshot.now += Duration::from_secs(90);
    assert!(advises_rebuild(&mut snapshot));
    snapshot.requests.insert(Request::Rebuild, name);
    assert!(has(&plan(&mut snapshot), |step| matches!(step, Step::DeletePod { .. })));
}

#[test]
fn no_planned_switchover_goes_to_a_replica_whose_data_is_not_on_disk() {
    let changes: [fn(&mut Snapshot); 4] = [
        |snapshot| member(snapshot, 0, true).pod.as_mut().unwrap().marked_for_restart = true,
        |snapshot| {
            let name = member(snapshot, 0, true).name.clone();
            snapshot.requests.insert(Request::Rebuild, name);
        },
        |snapshot| {
            let name = member(snapshot, 0, false).name.clone();
            snapshot.requests.insert(Request::Switchover, name);
        },
        |snapshot| {
            Arc::make_mut(&mut snapshot.blueprint).spec.replicas = 0;
            let members = &mut snapshot.shards[0].members;
            members.sort_by_key(|member| member.view().unwrap().owns_slots());
            (members[0].id.ordinal, members[1].id.ordinal) = (0, 1);
        },
    ];
    let files = |words: &str| {
        let mut files = Persistence::default();
        [files.aof, files.rewriting, files.failing, files.snapshot_failed] =
            ["aof", "rewriting", "failing", "snapshot_failed"].map(|word| words.contains(word));
        files
    };
    let disks = [
        (files("aof"), true),
        (files("aof snapshot_failed"), true),
        (files("aof rewriting"), false),
        (files("aof failing"), false),
        (files("snapshot_failed"), false),
    ];
    let mut formed = formed(1);
    for member in &mut formed.shards[0].members {
        member.pod.as_mut().unwrap().mounts_pvc = true;
        member.pvc = Some(Pvc { bound: true, ..Pvc::default() });
    }
    for (index, change) in changes.iter().enumerate() {
        for (disk, is_promoted) in disks {
            let mut snapshot = formed.clone();
            view(member(&mut snapshot, 0, false)).info.persistence = disk;
            change(&mut snapshot);
            let plan = plan(&mut snapshot);
            let promotes = |step: &Step| {
                matches!(step, Step::Operate { operation: Operation::Failover(_), .. })
            };
            assert_eq!(has(&plan, promotes), is_promoted, "change {index}, {disk:?}: {plan}");
        }
    }

    view(member(&mut formed, 0, true)).info.persistence.failing = true;
    let step = Step::DeletePvc { member: member(&mut formed, 0, false).id, uid: String::new() };
    let refusal = SafetyGate.review(&formed, &[], &step).unwrap_err().evidence;
    assert!(refusal.contains("only working disk"), "{refusal}");
}

#[test]
fn a_loss_stays_in_the_backup_status_and_the_next_backup_is_due_by_the_last() {
    let mut snapshot = formed(1);
    let policy = json!({"destination": {"claim": {"name": "backups"}}, "schedule": "@hourly"});
    Arc::make_mut(&mut snapshot.blueprint).spec.backup = serde_json::from_value(policy).unwrap();
    assert_eq!(snapshot.next_backup_due(), Some(0));
    let time = "1970-01-01T00:00:01Z";
    let loss = json!({"time": time, "shard": 0, "primary": "", "previous": "", "cause": "DataLost", "writesMayBeLost": true});
    snapshot.previous.backup = serde_json::from_value(json!({"lastSuccessTime": time})).unwrap();
    snapshot.previous.promotions = vec![serde_json::from_value(loss).unwrap()];
    for _ in 0..2 {
        let plan = plan(&mut snapshot);
        snapshot.previous = status(&snapshot, &plan, &[]);
        snapshot.previous.promotions.clear();
        assert_eq!(json!(snapshot.previous.backup)["losses"], json!([time]));
    }
    assert_eq!(snapshot.next_backup_due(), Some(3600));
}

#[test]
fn a_roll_that_would_bring_a_maxmemory_below_the_data_is_held() {
    let mut snapshot = formed(1);
    let primary = member(&mut snapshot, 0, true);
    let name = primary.name.clone();
    (view(primary).info.used_memory, view(primary).info.max_memory) = (100, 0);
    Arc::make_mut(&mut snapshot.blueprint).max_memory = [(name, 60)].into();
    let is_start_blocked = |snapshot: &mut Snapshot| {
        plan(snapshot).findings_of(Severity::Blocked).any(|it| it.reason == reason::CHANGE_HELD)
    };
    assert!(!is_start_blocked(&mut snapshot), "its agent may be one that never sets it");
    member(&mut snapshot, 0, true).pod.as_mut().unwrap().marked_for_restart = true;
    assert!(is_start_blocked(&mut snapshot));
}
