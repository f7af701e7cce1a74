//! Single decisions about a formed cluster, which only rare schedules come upon. Those of failover have their own file.

#![cfg(test)]

mod common;

use std::sync::Arc;
use std::time::Duration;

use common::*;
use serde_json::json;
use valkey_operator_api::{PromotionCause, Request, condition, reason};
use valkey_operator_contract::Phase;
use valkey_operator_plan::{Gate, Severity};
use valkey_operator_reconcile::pass::{Reconciler, StepError};
use valkey_operator_reconcile::snapshot::{NameConflict, ObjectId, ObjectState, PodError, Server};
use valkey_operator_reconcile::{SafetyGate, Snapshot, Step, extent, pipeline, status};
use valkey_operator_resources::PodService;
use valkey_topology::{
    ClusterNodes, Failover, OpenSlot, Operation, Persistence, Role, SlotSet, Upstream, planner,
};

#[test]
fn agents_count_on_a_replica_until_its_pod_has_gone_for_good() {
    let mut snapshot = formed(1);
    Arc::make_mut(&mut snapshot.blueprint).spec.replicas = 0;
    let announced =
        |snapshot: &Snapshot, told| extent(&snapshot.blueprint, &snapshot.shards, told).members;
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
fn a_replica_out_of_sight_stays_while_its_primary_has_no_quorum() {
    let mut snapshot = formed(3);
    let copy = replica(&mut snapshot, 0);
    (copy.server, copy.agent) = (Server::Silent("no answer".into()), None);
    let step = Step::DeletePod { member: copy.id, uid: String::new() };
    assert!(SafetyGate.review(&facts(&snapshot), &[], &step).is_ok());
    view(primary(&mut snapshot, 0)).info.cluster_ok = false;
    assert!(
        SafetyGate.review(&facts(&snapshot), &[], &step).unwrap_err().evidence.contains("elected")
    );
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
    let copy = replica(&mut snapshot, 0);
    stop(copy);
    let pod = copy.pod.as_mut().unwrap();
    (pod.revision, pod.error) =
        (template, Some(PodError::Failing { container: "valkey".into(), message: String::new() }));
    assert!(is_mended(&mut snapshot));
}

#[test]
fn starting_a_scheduled_backup_leaves_the_cluster_ready() {
    let mut snapshot = formed(1);
    let policy = json!({"destination": {"claim": {"name": "backups"}}, "schedule": "* * * * *"});
    Arc::make_mut(&mut snapshot.blueprint).spec.backup = serde_json::from_value(policy).unwrap();
    let plan = plan(&snapshot);
    assert!(has(&plan, |step| matches!(step, Step::StartBackup { .. })), "{plan}");
    let conditions = status(&facts(&snapshot), &plan, &[]).conditions;
    let ready = conditions.iter().find(|found| found.type_ == condition::READY).unwrap();
    assert_eq!(ready.status, "True", "{}", ready.message);
}

#[test]
fn status_never_gives_one_slot_to_two_shards() {
    let mut snapshot = formed(2);
    snapshot.previous.shards[0].slots = Some(SlotSet::all().to_string());
    snapshot.shards[0].members.iter_mut().for_each(stop);
    let plan = plan(&snapshot);
    assert_eq!(status(&facts(&snapshot), &plan, &[]).shards[0].slots.as_deref(), Some("0-8191"));
}

#[test]
fn a_member_that_stays_blocked_beside_a_primary_is_named_and_can_be_rebuilt() {
    let mut snapshot = formed(2);
    let blocked = replica(&mut snapshot, 0);
    let (name, agent) = (blocked.name.clone(), blocked.agent.as_mut().unwrap());
    (agent.phase, agent.detail) = (Phase::StartBlocked, Some("its files are damaged".into()));
    (blocked.server, blocked.pod.as_mut().unwrap().ready) = (Server::Refused, false);
    let advises_rebuild = |snapshot: &mut Snapshot| {
        let plan = plan(snapshot);
        let mut fixes = plan.findings_of(Severity::Blocked).flat_map(|finding| &finding.fix);
        fixes.any(|fix| fix.ends_with(&format!("rebuild={name}")))
    };
    assert!(!advises_rebuild(&mut snapshot));
    wait(&mut snapshot, 90);
    assert!(advises_rebuild(&mut snapshot));
    snapshot.requests.insert(Request::Rebuild, name);
    assert!(has(&plan(&snapshot), |step| matches!(step, Step::DeletePod { .. })));
}

#[test]
fn no_planned_switchover_goes_to_a_replica_whose_data_is_not_on_disk() {
    let changes: [fn(&mut Snapshot); 4] = [
        |snapshot| primary(snapshot, 0).pod.as_mut().unwrap().marked_for_restart = true,
        |snapshot| {
            let name = primary(snapshot, 0).name.clone();
            snapshot.requests.insert(Request::Rebuild, name);
        },
        |snapshot| {
            let name = replica(snapshot, 0).name.clone();
            snapshot.requests.insert(Request::Switchover, name);
        },
        |snapshot| {
            Arc::make_mut(&mut snapshot.blueprint).spec.replicas = 0;
            let members = &mut snapshot.shards[0].members;
            members.reverse();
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
    formed.shards[0].members.iter_mut().for_each(give_volume);
    for (index, change) in changes.iter().enumerate() {
        for (disk, is_promoted) in disks {
            let mut snapshot = formed.clone();
            view(replica(&mut snapshot, 0)).info.persistence = disk;
            change(&mut snapshot);
            let plan = plan(&snapshot);
            let promotes = |step: &Step| {
                matches!(step, Step::Operate { operation: Operation::Failover(_), .. })
            };
            assert_eq!(has(&plan, promotes), is_promoted, "change {index}, {disk:?}: {plan}");
        }
    }
}

#[test]
fn the_only_working_disk_is_kept() {
    let mut formed = formed(1);
    formed.shards[0].members.iter_mut().for_each(give_volume);
    view(primary(&mut formed, 0)).info.persistence.failing = true;
    let step = Step::DeletePvc { member: replica(&mut formed, 0).id, uid: String::new() };
    let refusal = SafetyGate.review(&facts(&formed), &[], &step).unwrap_err().evidence;
    assert!(refusal.contains("only working disk"), "{refusal}");
}

#[test]
fn a_loss_stays_in_the_backup_status_and_the_next_backup_is_due_by_the_last() {
    let mut snapshot = formed(1);
    let policy = json!({"destination": {"claim": {"name": "backups"}}, "schedule": "@hourly"});
    Arc::make_mut(&mut snapshot.blueprint).spec.backup = serde_json::from_value(policy).unwrap();
    assert_eq!(facts(&snapshot).next_backup_due(), Some(0));
    let time = "1970-01-01T00:00:01Z";
    let loss = json!({"time": time, "shard": 0, "primary": "", "previous": "", "cause": "DataLost", "writesMayBeLost": true});
    snapshot.previous.backup = serde_json::from_value(json!({"lastSuccessTime": time})).unwrap();
    snapshot.previous.promotions = vec![serde_json::from_value(loss).unwrap()];
    for _ in 0..2 {
        let plan = plan(&snapshot);
        snapshot.previous = status(&facts(&snapshot), &plan, &[]);
        snapshot.previous.promotions.clear();
        assert_eq!(json!(snapshot.previous.backup)["losses"], json!([time]));
    }
    assert_eq!(facts(&snapshot).next_backup_due(), Some(3600));
}

#[test]
fn a_rolling_update_that_would_bring_a_maxmemory_below_the_data_is_held() {
    let mut snapshot = formed(1);
    let old = primary(&mut snapshot, 0);
    let name = old.name.clone();
    (view(old).info.used_memory, view(old).info.max_memory) = (100, 0);
    Arc::make_mut(&mut snapshot.blueprint).max_memory = [(name, 60)].into();
    let is_start_blocked = |snapshot: &mut Snapshot| {
        plan(snapshot).findings_of(Severity::Blocked).any(|it| it.reason == reason::CHANGE_HELD)
    };
    assert!(!is_start_blocked(&mut snapshot), "its agent may be one that never sets it");
    primary(&mut snapshot, 0).pod.as_mut().unwrap().marked_for_restart = true;
    assert!(is_start_blocked(&mut snapshot));
}

#[test]
fn a_rolling_update_promotes_no_pod_whose_address_clients_may_not_know() {
    for (announce, seconds) in [("ServiceIP", 10), ("Hostname", 30)] {
        let mut snapshot = formed(1);
        edit_spec(&mut snapshot, json!({"announce": announce}));
        pod(primary(&mut snapshot, 0)).marked_for_restart = true;
        let ip = pod(replica(&mut snapshot, 0)).ip.take();
        wait(&mut snapshot, 0);
        pod(replica(&mut snapshot, 0)).ip = ip;
        wait(&mut snapshot, seconds - 1);
        assert_plan_says(&snapshot, "waits for clients to learn the address");
        wait(&mut snapshot, 1);
        assert_plan_says(&snapshot, "the primary's pod is to be replaced");
    }
}

#[test]
fn the_rolling_update_of_one_shard_says_that_it_waits_for_its_own_replica() {
    let mut snapshot = formed_in_replication_mode();
    pod(primary(&mut snapshot, 0)).marked_for_restart = true;
    view(replica(&mut snapshot, 0)).info.upstream.as_mut().unwrap().linked = false;
    assert_plan_says(&snapshot, "waits for the first updated pod to be in sync");

    edit_spec(&mut snapshot, json!({"pod": {"labels": {"a": "b"}}}));
    replica(&mut snapshot, 0).pod = None;
    assert_plan_says(&snapshot, "waits for every member to be in sync");
}

#[test]
fn a_pods_service_stays_while_a_node_still_gives_its_address() {
    let mut snapshot = formed(1);
    let member = replica(&mut snapshot, 0).clone();
    let service = PodService { ip: [10, 96, 0, 7].into(), announced_from: None };
    Arc::make_mut(&mut snapshot.blueprint).pod_services.insert(member.name, service);
    snapshot.objects.push((ObjectId::PodService(member.id), ObjectState::Unwanted));
    assert_plan_says(&snapshot, "the spec no longer asks for it");
    edit_entries(view(primary(&mut snapshot, 0)), |entry| {
        entry.address.hostname = Some("10.96.0.7".into())
    });
    assert_plan_lacks(&snapshot, "the spec no longer asks for it");
}

#[test]
fn an_extra_service_waits_for_its_name_and_holds_nothing_up() {
    let mut snapshot = formed(1);
    edit_spec(&mut snapshot, json!({"extraServices": [{"name": "old"}, {"name": "older"}]}));
    let taken = ObjectState::Conflict(NameConflict::Foreign);
    snapshot.objects.extend([0, 1].map(|index| (ObjectId::ExtraService(index), taken)));
    assert_plan_says(&snapshot, "Warning NameTaken: Services old, older of");
    assert_plan_lacks(&snapshot, "Blocked");
    assert_plan_lacks(&snapshot, "extraServices[");

    snapshot.objects.last_mut().unwrap().1 = ObjectState::Outdated;
    assert_plan_says(&snapshot, "Warning NameTaken: Service old of");
    assert_plan_says(&snapshot, "the Service of spec.extraServices[1]");
}

#[test]
fn a_fence_that_outlasts_the_replicas_gets_its_write_leases_in_time() {
    let mut snapshot = formed(1);
    edit_spec(&mut snapshot, json!({"replicas": 0}));
    for (good_replicas, write_lease_left_ms, seconds) in
        [(Some(1), 0, 2), (None, 500, 2), (None, 0, 20)]
    {
        agent(primary(&mut snapshot, 0)).write_lease_left_ms = write_lease_left_ms;
        agent(primary(&mut snapshot, 0)).is_fenced = false;
        view(primary(&mut snapshot, 0)).info.good_replicas = good_replicas;
        let (mut reconciler, no_stages) =
            (Reconciler::default(), valkey_operator_reconcile::Pipeline::new(SafetyGate));
        let pass = reconciler.plan(&no_stages, snapshot.clone(), []).unwrap();
        assert_eq!(
            reconciler.conclude(&pass, [], snapshot.now).requeue_after,
            Duration::from_secs(seconds),
            "{good_replicas:?}"
        );
    }
}

#[test]
fn a_step_that_fails_backs_off_and_is_named_once_that_lasts() {
    let (mut snapshot, mut reconciler) = (formed(1), Reconciler::default());
    snapshot.secrets.outdated = true;
    let mut attempt = |after_ms| {
        snapshot.now += Duration::from_millis(after_ms);
        let pass = reconciler.plan(&pipeline(), snapshot.clone(), []).unwrap();
        let outcomes =
            pass.due.iter().map(|planned| (&planned.step, Err(StepError::Failed("no".into()))));
        let status = reconciler.conclude(&pass, outcomes, snapshot.now).status;
        (pass.due.len(), status.conditions[0].reason == reason::STEP_FAILED)
    };
    assert_eq!(
        [0, 99, 1, 199, 1].map(&mut attempt),
        [(1, false), (0, false), (1, false), (0, false), (1, true)]
    );
}

#[test]
fn a_sync_that_repeats_between_the_agents_looks_is_named() {
    let mut snapshot = formed(1);
    let mut is_named = |is_copying: bool, requests| {
        let link = view(replica(&mut snapshot, 0)).info.upstream.as_mut().unwrap();
        (link.linked, link.syncing) = (!is_copying, is_copying);
        view(primary(&mut snapshot, 0)).info.sync_requests = requests;
        wait(&mut snapshot, 0);
        plan(&snapshot)
            .findings_of(Severity::Blocked)
            .any(|found| found.reason == reason::SYNC_REPEATING)
    };
    assert!(!is_named(true, 40), "earlier syncs do not count");
    assert!(!is_named(true, 42));
    assert!(is_named(true, 43));
    assert!(!is_named(false, 44));
    assert!(!is_named(true, 45), "the count begins anew");
}

#[test]
fn a_rebuild_outlasts_the_moment_in_which_both_members_own_the_slots() {
    let (mut snapshot, mut reconciler) = (formed(2), Reconciler::default());
    let old = primary(&mut snapshot, 0);
    let (name, slots) = (old.name.clone(), view(old).myself().slots.clone());
    snapshot.requests.insert(Request::Rebuild, name);
    let mut is_closed = |snapshot: &Snapshot| {
        let pass = reconciler.plan(&pipeline(), snapshot.clone(), []).unwrap();
        has(&pass.plan, |step| matches!(step, Step::CloseRequest { .. }))
    };
    assert!(!is_closed(&snapshot));

    let candidate = view(replica(&mut snapshot, 0));
    let promoted = format!("{} :0@0 myself,master - 0 0 99 connected {slots}", candidate.id());
    let promoted = promoted.parse::<ClusterNodes>().unwrap().myself().clone();
    candidate.nodes = ClusterNodes::new(promoted, candidate.nodes.peers().cloned().collect());
    candidate.info.upstream = None;
    assert!(!is_closed(&snapshot));
    snapshot.now += Duration::from_secs(10);
    assert!(is_closed(&snapshot), "a request must not stay armed");
}

#[test]
fn a_saved_snapshot_is_planned_as_the_live_one_was() {
    for mut snapshot in [formed(3), formed_in_replication_mode()] {
        hide(primary(&mut snapshot, 0));
        snapshot.requests.insert(Request::Restart, "all".into());
        wait(&mut snapshot, 30);
        let loaded: Snapshot =
            serde_json::from_str(&serde_json::to_string(&snapshot).unwrap()).unwrap();
        assert!(plan(&snapshot).findings_of(Severity::Blocked).count() > 1, "its timers count");
        assert_eq!(plan(&loaded), plan(&snapshot));
    }
}

#[track_caller]
fn assert_refused(snapshot: &Snapshot, step: &Step, why: &str) {
    let refusal = SafetyGate.review(&facts(snapshot), &[], step).unwrap_err().evidence;
    assert!(refusal.contains(why), "{refusal}");
}

#[test]
fn no_copy_is_dropped_beside_an_unconfirmed_primary() {
    let mut snapshot = formed(1);
    agent(primary(&mut snapshot, 0)).role_unconfirmed = true;
    let step = Step::DeletePod { member: replica(&mut snapshot, 0).id, uid: String::new() };
    assert_refused(&snapshot, &step, "may have been replaced");
}

#[test]
fn one_copy_of_a_shard_is_disrupted_at_a_time() {
    let mut snapshot = formed(1);
    add_member(&mut snapshot, stop);
    let step = Step::DeletePod { member: replica(&mut snapshot, 0).id, uid: String::new() };
    assert_refused(&snapshot, &step, "another pod of the shard is down");
}

#[test]
fn the_gate_keeps_a_replicas_keys_from_an_empty_primary() {
    let mut snapshot = formed(1);
    let source = view(primary(&mut snapshot, 0)).id();
    let member = replica(&mut snapshot, 0);
    (view(member).info.keys, view(member).info.position.replication_id) = (9, "another".into());
    let step = Step::operate(member, member.view().unwrap(), Operation::Replicate(source));
    assert_refused(&snapshot, &step, "it has keys and the primary has none");
}

#[test]
fn the_gate_refuses_a_switchover_to_a_failing_disk() {
    let mut snapshot = formed(1);
    let member = replica(&mut snapshot, 0);
    view(member).info.persistence.failing = true;
    let step =
        Step::operate(member, member.view().unwrap(), Operation::Failover(Failover::Coordinated));
    assert_refused(&snapshot, &step, "cannot write its data to disk");
    pod(primary(&mut snapshot, 0)).terminating = true;
    assert!(SafetyGate.review(&facts(&snapshot), &[], &step).is_ok(), "any disk beats none");
}

#[test]
fn a_shard_with_two_slot_owners_is_reported_and_its_slots_are_not_given_away() {
    let mut snapshot = formed(1);
    let (old, elected) =
        (view(primary(&mut snapshot, 0)).id(), view(replica(&mut snapshot, 0)).id());
    for view in views(&mut snapshot) {
        view.info.upstream = None;
        edit_entries(view, |entry| {
            let is_old = entry.id == old;
            (entry.role, entry.epoch, entry.slots) =
                (Role::Primary, 8 + u64::from(is_old), SlotSet::share(is_old.into(), 2));
        });
    }
    wait(&mut snapshot, 60);
    assert_plan_says(&snapshot, &format!("MIGRATESLOTS SLOTSRANGE 0 8191 NODE {old}"));
    assert!(!plan(&snapshot).to_string().contains("ADDSLOTS"), "{elected} has them");
    for _ in 0..2 {
        snapshot.previous = status(&facts(&snapshot), &plan(&snapshot), &[]);
        assert_eq!(
            Vec::from_iter(snapshot.previous.promotions.iter().map(|it| it.writes_may_be_lost)),
            [true]
        );
    }
}

#[test]
fn slots_that_are_served_empty_are_reported_as_lost() {
    let mut snapshot = formed(1);
    for view in views(&mut snapshot) {
        edit_entries(view, |entry| entry.slots = entry.slots.intersection(&SlotSet::share(0, 2)));
    }
    snapshot.requests.insert(Request::AcceptLoss, "0".into());
    wait(&mut snapshot, 60);
    assert_plan_says(&snapshot, "ADDSLOTSRANGE 8192 16383");
    let promotions = status(&facts(&snapshot), &plan(&snapshot), &[]).promotions;
    assert_eq!(Vec::from_iter(promotions.iter().map(|it| it.cause)), [PromotionCause::DataLost]);
}

#[test]
fn no_cluster_hibernates_on_a_pvc_that_is_being_deleted() {
    let mut snapshot = formed(1);
    edit_spec(&mut snapshot, json!({"hibernated": true, "persistence": {"size": "1Gi"}}));
    snapshot.shards[0].members.iter_mut().for_each(give_volume);
    replica(&mut snapshot, 0).pvc.as_mut().unwrap().terminating = true;
    assert_plan_says(&snapshot, "once the pods whose PVCs are being deleted have been replaced");
}

#[test]
fn the_gate_promotes_no_member_that_the_same_plan_evicts() {
    let mut snapshot = formed(1);
    let member = replica(&mut snapshot, 0);
    let evict = Step::EvictPod { member: member.id, uid: pod(member).uid.clone() };
    let promote =
        Step::operate(member, member.view().unwrap(), Operation::Failover(Failover::Coordinated));
    assert!(SafetyGate.review(&facts(&snapshot), &[], &promote).is_ok());
    assert!(SafetyGate.review(&facts(&snapshot), &[&evict], &promote).is_err());
}

#[test]
fn hibernation_waits_for_a_removed_replica_that_still_runs() {
    let mut snapshot = formed(1);
    edit_spec(&mut snapshot, json!({"hibernated": true, "persistence": {"size": "1Gi"}}));
    snapshot.shards[0].members.iter_mut().for_each(give_volume);
    add_member(&mut snapshot, |_| {});
    snapshot.shards[0].stateful_set.as_mut().unwrap().as_mut().unwrap().size = 2;
    assert_plan_says(&snapshot, "those that are being removed have gone");
}

#[test]
fn in_replication_mode_an_empty_primary_waits_for_a_hidden_replica() {
    let mut snapshot = formed_in_replication_mode();
    let mut restarted = view(replica(&mut snapshot, 0)).clone();
    (restarted.info.keys, restarted.info.upstream) = (0, Some(Upstream::default()));
    *view(primary(&mut snapshot, 0)) = restarted;
    hide(snapshot.shards[0].members.last_mut().unwrap());
    assert_plan_says(&snapshot, "which may have the newest data");
}

#[test]
fn new_nodes_give_a_replaced_primary_no_new_epoch() {
    let mut snapshot = formed(2);
    snapshot.shards[1].members.iter_mut().for_each(blank);
    let meets_each_other = |snapshot: &Snapshot| {
        let is_new = |ip| snapshot.shards[1].members.iter().any(|it| it.view().unwrap().ip == ip);
        has(
            &plan(snapshot),
            |step| matches!(step, Step::Operate { member, operation: Operation::Meet { ip, .. }, .. } if member.shard == 1 && is_new(*ip)),
        )
    };
    assert!(meets_each_other(&snapshot), "{}", plan(&snapshot));
    snapshot.shards[1].members.iter_mut().for_each(|member| view(member).info.current_epoch = 0);
    assert!(!meets_each_other(&snapshot));
}

#[test]
fn an_open_slot_whose_owner_was_lost_gets_a_new_one() {
    let mut snapshot = formed(1);
    let (target, lost) = (view(primary(&mut snapshot, 0)).id(), "f".repeat(40).parse().unwrap());
    let slot = SlotSet::share(1, 2).iter().next().unwrap();
    for view in views(&mut snapshot) {
        edit_entries(view, |entry| {
            if entry.id == target {
                entry.slots = SlotSet::share(0, 2);
                entry.open_slots = vec![OpenSlot::Importing { slot, from: lost }];
            }
        });
    }
    snapshot.requests.insert(Request::AcceptLoss, "0".into());
    wait(&mut snapshot, 60);
    assert_plan_says(&snapshot, "ADDSLOTSRANGE 8192 16383");
}

#[test]
fn a_dead_claim_that_only_one_node_remembers_is_forgotten() {
    let mut snapshot = formed(2);
    let (owner, dead) = (view(primary(&mut snapshot, 0)).id(), "f".repeat(40).parse().unwrap());
    edit_entries(view(replica(&mut snapshot, 1)), |entry| {
        if entry.id == owner {
            (entry.id, entry.epoch) = (dead, 99);
        }
    });
    let nodes: Vec<_> = views(&mut snapshot).map(|view| &*view).collect();
    let [(node, Operation::Forget(_))] = planner::forget(&nodes, dead)[..] else { panic!() };
    assert!(node.nodes.get(dead).is_some());
}

#[test]
fn a_replica_is_not_removed_while_it_is_being_rebuilt() {
    let mut snapshot = formed(1);
    edit_spec(&mut snapshot, json!({"replicas": 0}));
    assert_plan_says(&snapshot, "from 2 to 1 pods");
    let rebuilt = replica(&mut snapshot, 0);
    give_volume(rebuilt);
    pod(rebuilt).terminating = true;
    assert_plan_says(&snapshot, "is removed once it has stopped");
}

#[test]
fn an_empty_shard_does_not_bring_its_removed_primary_back() {
    let mut snapshot = formed(2);
    remove_replica(&mut snapshot, 1);
    agent(primary(&mut snapshot, 1)).role_unconfirmed = true;
    assert_plan_says(&snapshot, "may hold the newest data");
    leave_second_shard(&mut snapshot, &SlotSet::default());
    snapshot.previous.shards[1].slots = None;
    view(primary(&mut snapshot, 1)).info.keys = 0;
    assert_plan_lacks(&snapshot, "may hold the newest data");
}

#[test]
fn a_stateful_set_that_is_replaced_keeps_its_primary() {
    let mut snapshot = formed(1);
    edit_spec(&mut snapshot, json!({"replicas": 0}));
    snapshot.shards[0].stateful_set = Ok(None);
    snapshot.shards[0].members.iter_mut().for_each(|member| pod(member).terminating = true);
    let plan = plan(&snapshot);
    assert!(has(&plan, |step| matches!(step, Step::CreateStatefulSet { size: 2, .. })), "{plan}");
}

#[test]
fn no_cluster_hibernates_in_the_instant_after_a_rebuild() {
    let mut snapshot = formed(1);
    edit_spec(&mut snapshot, json!({"hibernated": true, "persistence": {"size": "1Gi"}}));
    snapshot.shards[0].members.iter_mut().for_each(give_volume);
    let waits = "those that are being removed have gone";
    assert_plan_lacks(&snapshot, waits);
    let mut history = json!(snapshot.history);
    history["deleted"] = json!({pod(replica(&mut snapshot, 0)).uid.clone(): snapshot.now});
    snapshot.history = serde_json::from_value(history).unwrap();
    assert_plan_says(&snapshot, waits);
}

#[test]
fn a_restore_waits_for_the_pods_that_a_corrected_spec_asks_for() {
    let mut snapshot = formed(1);
    snapshot.restore = Some(Ok(serde_json::from_value(
        json!({"location": {"claim": {"name": "backups"}}, "names": []}),
    )
    .unwrap()));
    assert_plan_says(&snapshot, "create the restore Job");
    for correction in [json!({"config": {"cluster-databases": 4}}), json!({"image": "valkey:9.2"})]
    {
        let mut snapshot = snapshot.clone();
        edit_spec(&mut snapshot, correction);
        assert_plan_lacks(&snapshot, "create the restore Job");
        assert_plan_says(&snapshot, "once every pod has the present spec");
    }
}
