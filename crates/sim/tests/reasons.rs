//! Every reason that a condition can carry, each from a state that causes it.

#![cfg(test)]

mod common;

use std::collections::BTreeSet;

use common::*;
use serde_json::{Value, from_value, json};
use valkey_operator_api::{Request, ValkeyBackup, ValkeyCluster, condition, crds, reason};
use valkey_operator_compat::{Kind, Outcome as Translated};
use valkey_operator_contract::job::{Existing, Report};
use valkey_operator_contract::{
    DiskUsage, DryRun, MemoryPressure, Outcome, Phase, PromotionKind, Stall,
};
use valkey_operator_reconcile::backup::{Inputs, decide};
use valkey_operator_reconcile::pass::Reconciler;
use valkey_operator_reconcile::snapshot::{
    Credential, Event, Job, JobState, KeyringState, NameConflict, NoSource, ObjectId, ObjectState,
    PodError, Pvc, Server, StuckJob,
};
use valkey_operator_reconcile::{
    Failure, ReconcileFailure, Snapshot, Step, pipeline, status, status_of_failure,
};
use valkey_operator_resources::job::backup_revision;
use valkey_operator_resources::keyring::{Restore, Staged};
use valkey_topology::{Liveness, Migration, MigrationState, Operation, SlotSet};

use condition::{AVAILABLE, COMPLETE, FAILED, READY, RECONCILING, STALLED, WARNING};

/// A reason, the condition that carries it, some words of its message, and the conditions of a state that should have all that.
type Case = (&'static str, &'static str, &'static str, Value);

/// Of a cluster of two shards, this long after the change.
fn after(seconds: u64, change: impl FnOnce(&mut Snapshot)) -> Value {
    conditions_after(formed(2), seconds, change)
}

fn conditions_after(
    mut snapshot: Snapshot,
    seconds: u64,
    change: impl FnOnce(&mut Snapshot),
) -> Value {
    change(&mut snapshot);
    wait(&mut snapshot, seconds);
    json!(status(&facts(&snapshot), &plan(&snapshot), &[]).conditions)
}

fn with_pod_error(error: PodError) -> Value {
    after(30, |it| {
        stop(replica(it, 0));
        pod(replica(it, 0)).error = Some(error);
    })
}

fn stalled(stall: Stall) -> Value {
    after(20, |it| {
        primary(it, 0).server = Server::Silent("no answer".into());
        agent(primary(it, 0)).stall = Some(stall);
    })
}

fn warning() -> Option<Event> {
    Some(Event { warning: true, message: "as the event says".into() })
}

fn unlink(snapshot: &mut Snapshot, is_syncing: bool) {
    let link = view(replica(snapshot, 0)).info.upstream.as_mut().unwrap();
    (link.linked, link.syncing) = (false, is_syncing);
}

fn restoring(source: NoSource) -> Value {
    after(0, |it| it.restore = Some(Err(source)))
}

/// The first shard's primary has every slot but a hundred.
fn unbalance(snapshot: &mut Snapshot) {
    let (first, second) = (view(primary(snapshot, 0)).id(), view(primary(snapshot, 1)).id());
    let few: SlotSet = "16284-16383".parse().unwrap();
    for view in views(snapshot) {
        edit_entries(view, |entry| match entry.id {
            id if id == first => entry.slots = few.complement(),
            id if id == second => entry.slots = few.clone(),
            _ => {}
        });
    }
}

fn work_in_progress() -> Vec<Case> {
    let unformed = |it: &mut Snapshot| {
        it.previous = Default::default();
        it.shards.iter_mut().flat_map(|shard| &mut shard.members).for_each(|member| {
            (member.server, member.pod.as_mut().unwrap().ready) = (Server::Refused, false);
            agent(member).phase = Phase::Deciding;
        });
    };
    let rotating = |it: &mut Snapshot| {
        let mut staged = Staged::new(1);
        staged.aim(2);
        it.secrets.keyring = Some(KeyringState {
            rotations: vec![(Credential::Internal, staged.schedule())],
            ..KeyringState::default()
        });
    };
    vec![
        (reason::HEALTHY, READY, "Connect to db", after(0, |_| ())),
        (reason::SERVING, AVAILABLE, "Writes work on every shard", after(0, |_| ())),
        (
            reason::APPLYING,
            RECONCILING,
            "about to write the Secrets",
            after(0, |it| it.secrets.outdated = true),
        ),
        (reason::PODS_STARTING, RECONCILING, "is starting", after(0, |it| stop(replica(it, 0)))),
        (reason::FORMING, RECONCILING, "once every pod is up", after(0, unformed)),
        (
            reason::JOINING,
            RECONCILING,
            "added to the Service",
            after(0, |it| pod(replica(it, 0)).ready = false),
        ),
        (
            reason::SYNCING,
            RECONCILING,
            "receiving its primary's data: 0% of",
            after(0, |it| unlink(it, true)),
        ),
        (
            reason::LOADING,
            RECONCILING,
            "40%",
            after(0, |it| view(replica(it, 0)).info.loading = Some(42)),
        ),
        (
            reason::FAILING_OVER,
            RECONCILING,
            "Switching over",
            after(3, |it| {
                let name = replica(it, 0).name.clone();
                it.requests.insert(Request::Switchover, name);
                let mut reconciler = Reconciler::default();
                reconciler.plan(&pipeline(), it.clone(), []).unwrap();
                *it = reconciler.plan(&pipeline(), it.clone(), []).unwrap().facts.into_snapshot();
            }),
        ),
        (
            reason::RESIZING,
            RECONCILING,
            "once a replica has its data on disk",
            conditions_after(formed(1), 0, |it| {
                edit_spec(it, json!({"replicas": 0}));
                it.shards[0].members.reverse();
                view(&mut it.shards[0].members[0]).info.persistence.rewriting = true;
            }),
        ),
        (reason::RESHARDING, RECONCILING, "slots left to move", after(0, unbalance)),
        (
            reason::ROLLING,
            RECONCILING,
            "with 4 left to replace",
            after(0, |it| edit_spec(it, json!({"pod": {"labels": {"a": "b"}}}))),
        ),
        (
            reason::HIBERNATED,
            RECONCILING,
            "every pod has a volume",
            after(0, |it| edit_spec(it, json!({"hibernated": true}))),
        ),
        (reason::ROTATING, RECONCILING, "the internal passwords", after(0, rotating)),
        (
            reason::REQUEST_PENDING,
            RECONCILING,
            "data on disk",
            after(0, |it| {
                view(replica(it, 0)).info.persistence.rewriting = true;
                let name = replica(it, 0).name.clone();
                it.requests.insert(Request::Switchover, name);
            }),
        ),
        (
            reason::RESTORING,
            RECONCILING,
            "not complete yet",
            restoring(NoSource::Incomplete("nightly".into())),
        ),
    ]
}

fn faults_of_the_spec() -> Vec<Case> {
    let refused = |it: &mut Snapshot| {
        edit_spec(it, json!({"config": {"no-such": 1}}));
        let settings = it.desired.as_ref().unwrap().settings_digest.clone();
        agent(replica(it, 0)).dry_run =
            Some(DryRun { settings, outcome: Outcome::Refused("Bad directive".into()) });
    };
    let too_small = |it: &mut Snapshot| {
        view(primary(it, 0)).info.used_memory = 1 << 30;
        edit_spec(it, json!({"resources": {"limits": {"memory": "256Mi"}}}));
    };
    vec![
        (
            reason::INVALID_SPEC,
            STALLED,
            "port",
            after(0, |it| edit_spec(it, json!({"config": {"port": 1}}))),
        ),
        (reason::SETTING_REFUSED, STALLED, "Bad directive", after(0, refused)),
        (
            reason::DOWNGRADE_REFUSED,
            STALLED,
            "cannot read the data",
            after(0, |it| edit_spec(it, json!({"image": "valkey:8.0.1"}))),
        ),
        (reason::CHANGE_HELD, STALLED, "leaves room for", after(0, too_small)),
        (
            reason::PAUSED,
            WARNING,
            "spec.paused",
            after(0, |it| edit_spec(it, json!({"paused": true}))),
        ),
        (
            reason::AWAITING_MAINTENANCE_WINDOW,
            WARNING,
            "at 1970-06-01T00:00:00Z: a rolling update of 4 of the pods",
            after(0, |it| {
                let window = json!({"schedule": "0 0 1 6 *", "durationMinutes": 60});
                edit_spec(it, json!({"maintenanceWindow": window, "pod": {"labels": {"a": "b"}}}))
            }),
        ),
        (
            reason::AUTOSCALING_LIMITED,
            WARNING,
            "there are 2 shards already",
            after(0, |it| {
                edit_spec(it, json!({"autoscaling": {"shards": {"max": 2}}}));
                views(it).for_each(|it| (it.info.used_memory, it.info.max_memory) = (90, 100));
            }),
        ),
        (
            reason::NAME_TAKEN,
            STALLED,
            "Service db exists",
            after(0, |it| {
                it.objects
                    .push((ObjectId::ClientService, ObjectState::Conflict(NameConflict::Foreign)))
            }),
        ),
        (
            reason::PASSWORD_UNUSABLE,
            STALLED,
            "it is empty",
            after(0, |it| it.secrets.password_problems.push("it is empty".into())),
        ),
        (
            reason::CERTIFICATE_UNUSABLE,
            STALLED,
            "it has no key",
            after(0, |it| it.secrets.certificate_problems.push("it has no key".into())),
        ),
        (
            reason::CERTIFICATE_EXPIRING,
            WARNING,
            "Renew it",
            after(0, |it| {
                it.secrets.keyring = Some(KeyringState {
                    certificate_validity: Some((-1000, it.unix_seconds + 10)),
                    ..KeyringState::default()
                });
            }),
        ),
        (
            reason::AUTHORITY_LOST,
            WARNING,
            "db.authority is gone",
            after(0, |it| it.secrets.authority_lost = true),
        ),
        (
            reason::RULE_REFUSED,
            STALLED,
            "user app",
            after(0, |it| {
                drop(agent(replica(it, 0)).refused_users.insert("app".into(), "no".into()))
            }),
        ),
        (
            reason::SOURCE_UNUSABLE,
            STALLED,
            "no such Secret",
            conditions_after(formed_in_replication_mode(), 0, |it| {
                it.secrets.source_problem = Some("no such Secret".into())
            }),
        ),
        (
            reason::NO_EXTERNAL_ADDRESS,
            STALLED,
            "has no password",
            after(0, |it| {
                edit_spec(
                    it,
                    json!({"auth": {"anonymous": true}, "externalAccess": {"type": "NodePort"}}),
                )
            }),
        ),
        (
            reason::UNKNOWN_REQUEST,
            WARNING,
            "is not a request",
            after(0, |it| it.unknown_requests.push("valkey-operator.rs/swap".into())),
        ),
        (reason::NO_MEMORY_LIMIT, WARNING, "no memory limit", after(0, |_| ())),
        (
            reason::RESTORE_FAILED,
            STALLED,
            "does not exist",
            restoring(NoSource::Missing("nightly".into())),
        ),
        (
            reason::BOOTSTRAP_IGNORED,
            WARNING,
            "Nothing was restored",
            after(0, |it| edit_spec(it, json!({"bootstrap": {"backup": {"name": "b"}}}))),
        ),
        (
            reason::COPYING,
            AVAILABLE,
            "until the first copy is complete",
            after(0, |it| {
                it.secrets.copy =
                    from_value(json!({"id": "a", "source": "old:6379", "phase": "FirstCopy"}))
                        .unwrap()
            }),
        ),
        (
            reason::DRILL_FAILED,
            WARNING,
            "nightly could not be restored in a drill: it is corrupt",
            after(0, |it| {
                it.previous.drill =
                    from_value(json!({"backup": "nightly", "failure": "it is corrupt"})).unwrap()
            }),
        ),
        (
            reason::PARTLY_RESTORED,
            WARNING,
            "but not an index",
            after(0, |it| {
                edit_spec(it, json!({"bootstrap": {"backup": {"name": "b"}}}));
                it.secrets.restore =
                    Some(Restore::Done { keys: 1, skipped: vec!["an index".into()] });
            }),
        ),
    ]
}

fn faults_of_pods() -> Vec<Case> {
    let (container, message) = (|| "valkey".to_owned(), || "as the kubelet says".to_owned());
    let on_its_node = |change: fn(&mut valkey_operator_reconcile::snapshot::Node), is_primary| {
        after(30, |it| {
            hide(replica(it, 0));
            let node = if is_primary { primary(it, 0) } else { replica(it, 0) }
                .node_name()
                .unwrap()
                .to_owned();
            change(it.nodes.get_mut(&node).unwrap());
        })
    };
    vec![
        (
            reason::UNSCHEDULABLE,
            STALLED,
            "cannot be scheduled",
            with_pod_error(PodError::Unschedulable(message())),
        ),
        (
            reason::UNSCHEDULABLE,
            STALLED,
            "Its volume is tied to a node",
            with_pod_error(PodError::Unschedulable(
                "2 node(s) didn't match PersistentVolume's node affinity".into(),
            )),
        ),
        (
            reason::IMAGE_PULL_FAILED,
            STALLED,
            "Correct spec.image",
            with_pod_error(PodError::ImagePull {
                container: container(),
                image: "x".into(),
                message: message(),
            }),
        ),
        (
            reason::VOLUME_NOT_WRITABLE,
            STALLED,
            "fixPermissions",
            with_pod_error(PodError::NotWritable(message())),
        ),
        (
            reason::CONTAINER_FAILING,
            STALLED,
            "as the kubelet says",
            with_pod_error(PodError::Failing { container: container(), message: message() }),
        ),
        (
            reason::POD_REJECTED,
            STALLED,
            "as the event says",
            after(30, |it| {
                stop(replica(it, 0));
                replica(it, 0).pod = None;
                it.shards[0].stateful_set.as_mut().unwrap().as_mut().unwrap().event = warning();
            }),
        ),
        (
            reason::POD_STUCK,
            STALLED,
            "within its grace period",
            after(200, |it| pod(replica(it, 0)).terminating = true),
        ),
        (
            reason::CLAIM_UNBOUND,
            STALLED,
            "is not bound",
            after(30, |it| {
                stop(replica(it, 0));
                replica(it, 0).pvc = Some(Pvc { event: warning(), ..Pvc::default() });
            }),
        ),
        (
            reason::VOLUME_GROWING,
            WARNING,
            "has not grown yet",
            after(30, |it| {
                edit_spec(it, json!({"persistence": {"size": "1Gi"}}));
                give_volume(replica(it, 0));
                let pvc = replica(it, 0).pvc.as_mut().unwrap();
                (pvc.request.bytes, pvc.capacity) = (1 << 30, Some(1 << 20));
            }),
        ),
        (
            reason::NODE_DOWN,
            STALLED,
            "out-of-service",
            on_its_node(|node| node.ready = false, false),
        ),
        (
            reason::DRAIN_BLOCKED,
            WARNING,
            "cannot be drained",
            on_its_node(|node| node.cordoned = true, true),
        ),
        (
            reason::OPERATOR_PATH_BLOCKED,
            STALLED,
            "on port 6380",
            after(30, |it| hide(replica(it, 0))),
        ),
        (
            reason::BUS_BLOCKED,
            STALLED,
            "cluster bus",
            after(30, |it| {
                edit_entries(view(replica(it, 0)), |entry| entry.liveness = Liveness::Suspected)
            }),
        ),
        (
            reason::REPLICATION_BLOCKED,
            STALLED,
            "cannot replicate",
            after(30, |it| unlink(it, false)),
        ),
        (
            reason::SERVER_UNUSABLE,
            STALLED,
            "it is Valkey 7",
            after(30, |it| replica(it, 0).server = Server::Unusable("it is Valkey 7".into())),
        ),
    ]
}

fn faults_of_servers() -> Vec<Case> {
    let failed_move = |it: &mut Snapshot| {
        unbalance(it);
        let mut job = Migration::default();
        (job.outgoing, job.target, job.state) =
            (true, Some(view(primary(it, 1)).id()), MigrationState::Failed("no space".into()));
        view(primary(it, 0)).migrations.push(job);
    };
    let no_room = |it: &mut Snapshot| {
        unbalance(it);
        (view(primary(it, 0)).info.data_memory, view(primary(it, 1)).info.max_memory) =
            (1 << 30, 1 << 20);
    };
    let would_lose_keys = |it: &mut Snapshot| {
        let replica = view(replica(it, 0));
        edit_entries(replica, |entry| {
            entry.role =
                entry.follows().map_or(entry.role, |_| valkey_topology::Role::Replica(None))
        });
        (replica.info.keys, replica.info.position.replication_id) = (9, "another".into());
    };
    let emptied = |it: &mut Snapshot| {
        let tenure = agent(primary(it, 0)).tenure.as_mut().unwrap();
        (tenure.promotion, tenure.id) = (PromotionKind::EmptyRestart, format!("{}0", tenure.id));
    };
    vec![
        (
            reason::SHARD_UNAVAILABLE,
            AVAILABLE,
            "may still be taking writes, until it answers",
            after(0, |it| hide(primary(it, 0))),
        ),
        (
            reason::START_HELD,
            STALLED,
            "its files are damaged",
            after(100, |it| {
                let blocked = replica(it, 0);
                blocked.server = Server::Refused;
                (agent(blocked).phase, agent(blocked).detail) =
                    (Phase::StartBlocked, Some("its files are damaged".into()));
            }),
        ),
        (
            reason::PRIMARY_UNCONFIRMED,
            STALLED,
            "may have been replaced",
            conditions_after(formed(1), 30, |it| {
                agent(primary(it, 0)).role_unconfirmed = true;
                give_volume(replica(it, 0));
                stop(replica(it, 0));
            }),
        ),
        (
            reason::LAYOUT_MISMATCH,
            STALLED,
            "has slots or keys of its own",
            after(0, |it| {
                let replica = view(replica(it, 0));
                let id = replica.id();
                edit_entries(replica, |entry| {
                    entry.role =
                        if entry.id == id { valkey_topology::Role::Primary } else { entry.role }
                });
                (replica.info.upstream, replica.info.keys) = (None, 9);
            }),
        ),
        (
            reason::UNSAFE_STEP,
            STALLED,
            "it has keys and the primary has none",
            after(100, would_lose_keys),
        ),
        (
            reason::SYNC_REPEATING,
            STALLED,
            "full sync again",
            after(0, |it| agent(replica(it, 0)).sync_attempts = 3),
        ),
        (reason::MIGRATION_FAILED, STALLED, "no space", after(0, failed_move)),
        (reason::NO_ROOM, STALLED, "does not fit", after(0, no_room)),
        (
            reason::DISK_FAILING,
            STALLED,
            "cannot write its data",
            after(0, |it| view(replica(it, 0)).info.persistence.failing = true),
        ),
        (
            reason::DISK_FILLING,
            WARNING,
            "over 80%",
            after(0, |it| {
                agent(replica(it, 0)).disk = Some(DiskUsage { used_bytes: 850, total_bytes: 1000 })
            }),
        ),
        (
            reason::MEMORY_FULL,
            STALLED,
            "maxmemory",
            after(0, |it| view(primary(it, 0)).info.out_of_memory = true),
        ),
        (
            reason::TOO_MANY_CLIENTS,
            STALLED,
            "maxclients of 40",
            after(0, |it| agent(primary(it, 0)).exhausted_client_limit = Some(40)),
        ),
        (
            reason::MEMORY_PRESSURE,
            WARNING,
            "paused writes",
            after(0, |it| {
                agent(primary(it, 0)).memory_pressure = Some(MemoryPressure::WritesPaused)
            }),
        ),
        (
            reason::CPU_THROTTLED,
            WARNING,
            "limits.cpu",
            after(0, |it| agent(primary(it, 0)).is_throttled = true),
        ),
        (
            reason::OOM_KILLED,
            WARNING,
            "lack of memory",
            after(0, |it| pod(primary(it, 0)).oom_killed = Some(it.unix_seconds)),
        ),
        (reason::OOM_KILLED, STALLED, "keeps being killed", with_pod_error(PodError::OutOfMemory)),
        (
            reason::DISK_FAILING,
            STALLED,
            "Raise spec.persistence.size",
            with_pod_error(PodError::DiskFull("no space".into())),
        ),
        (
            reason::SERVER_STALLED,
            RECONCILING,
            "is running a script",
            stalled(Stall { is_script: true, ..Stall::default() }),
        ),
        (
            reason::SERVER_STALLED,
            STALLED,
            "the only copy",
            stalled(Stall { is_only_copy: true, ..Stall::default() }),
        ),
        (
            reason::AGENT_PATH_BLOCKED,
            WARNING,
            "on port 6382",
            after(20, |it| {
                agent(primary(it, 0)).unreachable_agents = vec![replica(it, 0).id.ordinal]
            }),
        ),
        (
            reason::FILES_SET_ASIDE,
            WARNING,
            "/data/set-aside",
            after(0, |it| agent(replica(it, 0)).set_aside = Some("/data/set-aside".into())),
        ),
        (reason::DATA_LOST, WARNING, "lost in shard 0", after(0, emptied)),
    ]
}

fn faults_of_the_operator() -> Vec<Case> {
    let failed = |failure: ReconcileFailure| {
        json!(status_of_failure(&Default::default(), 1, 0, &failure.finding()).conditions)
    };
    let mut snapshot = formed(1);
    let member = primary(&mut snapshot, 0).clone();
    let step = Step::operate(&member, member.view().unwrap(), Operation::BumpEpoch);
    let failures = [Failure { step, error: "it is refused".into(), count: 3 }];
    let step_failed = json!(status(&facts(&snapshot), &plan(&snapshot), &failures).conditions);
    let schema = &json!(crds()[0])["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
    vec![
        (reason::STEP_FAILED, STALLED, "it is refused", step_failed),
        (
            reason::UNREADABLE,
            STALLED,
            "a bad value",
            failed(ReconcileFailure::Unreadable("a bad value".into())),
        ),
        (
            reason::OBSERVATION_FAILED,
            STALLED,
            "RBAC",
            failed(ReconcileFailure::ObservationFailed("forbidden".into())),
        ),
        (
            reason::STAGE_PANICKED,
            STALLED,
            "This is a bug",
            failed(ReconcileFailure::Panicked("oh".into())),
        ),
        (
            reason::WAITING_FOR_OPERATOR,
            READY,
            "No operator has seen",
            schema["properties"]["status"]["default"]["conditions"].clone(),
        ),
    ]
}

fn of_backups() -> Vec<Case> {
    let snapshot = formed(1);
    let spec = json!({"backup": {"destination": {"claim": {"name": "backups"}}}});
    let cluster =
        json!({"metadata": {"name": "db", "uid": "u"}, "spec": spec, "status": snapshot.previous});
    let cluster: ValkeyCluster = from_value(cluster).unwrap();
    let backup: ValkeyBackup =
        from_value(json!({"metadata": {"name": "b"}, "spec": {"cluster": "db"}})).unwrap();
    let revision = Some(backup_revision(&cluster.spec));
    let conditions = |cluster, state: Option<JobState>| {
        let revision = revision.clone();
        let job = state.map(|state| Job { uid: "job".into(), state, revision, ..Job::default() });
        let inputs = Inputs {
            backup: &backup,
            cluster,
            operator: &snapshot.blueprint.operator,
            job: job.as_ref(),
            percent: None,
            others: &[],
            being_restored: &[],
            allowed_endpoint: None,
            unix_seconds: 0,
        };
        json!(decide(&inputs).status.conditions)
    };
    let with_job = |state| conditions(Some(&cluster), Some(state));
    let existing = Some(Existing { folder: "b".into(), cluster_uid: "u".into(), taken_at: 0 });
    vec![
        (reason::BACKUP_PENDING, RECONCILING, "does not exist", conditions(None, None)),
        (reason::BACKING_UP, RECONCILING, "Its Job is starting", conditions(Some(&cluster), None)),
        (
            reason::JOB_STUCK,
            RECONCILING,
            "has no pod",
            with_job(JobState::Stuck(StuckJob {
                evidence: "It has no pod".into(),
                fix: String::new(),
            })),
        ),
        (
            reason::BACKUP_COMPLETE,
            COMPLETE,
            "7 keys",
            with_job(JobState::Succeeded(Report { keys: 7, ..Report::default() })),
        ),
        (
            reason::BACKUP_FAILED,
            FAILED,
            "no bucket",
            with_job(JobState::Failed("no bucket".into())),
        ),
        (
            reason::BACKUP_EXISTED,
            WARNING,
            "use another name",
            with_job(JobState::Succeeded(Report { existing, ..Report::default() })),
        ),
    ]
}

fn of_other_operators_resources() -> Vec<Case> {
    let conditions = |spec: Value| {
        let kind = Kind::Hyperspike;
        let resource = json!({"apiVersion": kind.api_version(), "kind": kind.name(), "metadata": {"name": "db"}, "spec": spec});
        let notes = kind.translate(&resource, "cluster.local").notes;
        kind.status(
            &resource,
            &Translated { notes: &notes, name_conflict: None, cluster: None },
            "",
        )["conditions"]
            .clone()
    };
    vec![
        (reason::UNTRANSLATABLE, STALLED, "spec.nodes", conditions(json!({"nodes": "three"}))),
        (
            reason::FIELDS_IGNORED,
            "ConfigurationWarning",
            "spec.colour",
            conditions(json!({"colour": "blue"})),
        ),
    ]
}

#[test]
fn every_reason_reaches_status_with_its_evidence() {
    let groups = [
        work_in_progress,
        faults_of_the_spec,
        faults_of_pods,
        faults_of_servers,
        faults_of_the_operator,
        of_backups,
        of_other_operators_resources,
    ];
    let cases: Vec<_> = groups.into_iter().flat_map(|group| group()).collect();
    let mismatch = |(reason, kind, words, conditions): &Case| {
        let found = conditions.as_array().unwrap().iter().find(|found| found["type"] == *kind);
        let is_right = found.is_some_and(|found| {
            found["reason"] == *reason && found["message"].as_str().unwrap().contains(words)
        });
        (!is_right).then(|| {
            format!("{kind} lacks {reason} and {words:?}: {}", found.unwrap_or(&conditions[0]))
        })
    };
    let mismatches: Vec<_> = cases.iter().filter_map(mismatch).collect();
    assert!(mismatches.is_empty(), "\n{}", mismatches.join("\n"));
    let covered: BTreeSet<_> = cases.iter().map(|(reason, ..)| *reason).collect();
    assert_eq!(covered, reason::ALL.iter().copied().collect());
}
