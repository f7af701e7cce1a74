//! Which resource a backup belongs to, and what its Job is told.

#![cfg(test)]

use serde_json::{Value, from_value, json};
use valkey_operator_api::{ValkeyBackup, ValkeyCluster, condition};
use valkey_operator_contract::job::{Existing, Report, Spared, Task, Work};
use valkey_operator_reconcile::backup::{Action, Inputs, being_restored, decide};
use valkey_operator_reconcile::inventory::{self, Job, JobState};
use valkey_operator_resources::{Blueprint, OperatorConfig, job};

/// Everything here happens within one second.
const NOW: &str = "1970-01-01T00:00:00Z";

fn operator() -> OperatorConfig {
    OperatorConfig {
        cluster_domain: "corp.test".into(),
        agent_image: "agent:1".into(),
        default_image: "valkey:9".into(),
        operator_namespace: "operators".into(),
    }
}

fn cluster(uid: &str, status: Value) -> ValkeyCluster {
    let metadata = json!({"name": "db", "uid": uid, "creationTimestamp": NOW});
    let spec = json!({"shards": 1, "backup": {"destination": {"claim": {"name": "backups"}}}});
    from_value(json!({"metadata": metadata, "spec": spec, "status": status})).unwrap()
}

fn serving(uid: &str) -> ValkeyCluster {
    let available = json!({"type": "Available", "status": "True", "reason": "Serving", "message": "", "lastTransitionTime": NOW});
    cluster(uid, json!({"shardCount": 1, "conditions": [available]}))
}

fn new_backup() -> ValkeyBackup {
    let metadata = json!({"name": "nightly", "creationTimestamp": NOW});
    from_value(json!({"metadata": metadata, "spec": {"cluster": "db", "keep": 1}})).unwrap()
}

fn inputs<'a>(
    backup: &'a ValkeyBackup,
    cluster: Option<&'a ValkeyCluster>,
    operator: &'a OperatorConfig,
) -> Inputs<'a> {
    Inputs {
        backup,
        cluster,
        operator,
        job: None,
        percent: None,
        others: &[],
        being_restored: &[],
        allowed_endpoint: None,
        unix_seconds: 0,
    }
}

fn pass(
    backup: &mut ValkeyBackup,
    cluster: Option<&ValkeyCluster>,
    job: Option<JobState>,
) -> Option<Action> {
    let job = job.map(|state| Job { uid: "job".into(), state, ..Job::default() });
    pass_with(backup, cluster, job, &[], None)
}

fn pass_with(
    backup: &mut ValkeyBackup,
    cluster: Option<&ValkeyCluster>,
    job: Option<Job>,
    being_restored: &[String],
    allowed_endpoint: Option<&str>,
) -> Option<Action> {
    let operator = operator();
    let decision = decide(&Inputs {
        job: job.as_ref(),
        being_restored,
        allowed_endpoint,
        ..inputs(backup, cluster, &operator)
    });
    let action = decision.action;
    backup.status = Some(decision.status);
    action
}

fn begun_on(cluster: &ValkeyCluster) -> ValkeyBackup {
    let mut backup = new_backup();
    assert!(pass(&mut backup, Some(cluster), None).is_none(), "status comes before the Job");
    assert!(matches!(pass(&mut backup, Some(cluster), None), Some(Action::CreateJob(_))));
    backup
}

fn is_of(cluster: &ValkeyCluster, backup: &ValkeyBackup) -> bool {
    !inventory::backups([backup], &Blueprint::new(cluster, operator())).is_empty()
}

#[test]
fn a_complete_backup_stays_with_the_resource_that_it_copied() {
    let (old, new) = (serving("old"), serving("new"));
    for present in [Some(&old), None, Some(&new)] {
        let mut backup = begun_on(&old);
        pass(&mut backup, present, Some(JobState::Succeeded(Report::default())));
        assert!(backup.condition(condition::COMPLETE).is_some());
        assert!(is_of(&old, &backup) && !is_of(&new, &backup));
    }
}

#[test]
fn an_unfinished_one_fails_instead_of_copying_a_new_resource() {
    let (old, new, mut waiting) = (serving("old"), serving("new"), new_backup());
    pass(&mut waiting, Some(&cluster("old", Value::Null)), None);
    let working = JobState::Working { ip: None, setback: None };
    for (mut backup, job) in
        [(waiting, None), (begun_on(&old), None), (begun_on(&old), Some(working))]
    {
        let action = pass(&mut backup, Some(&new), job);
        assert!(matches!(action, Some(Action::DeleteJob { uid: None })));
        let failed = backup.condition(condition::FAILED).unwrap();
        assert!(failed.message.contains("deleted and created again"), "{}", failed.message);
        assert!(!is_of(&new, &backup));
    }
}

#[test]
fn one_that_precedes_its_cluster_is_of_the_first_to_come() {
    let (first, second, mut backup) = (serving("first"), serving("second"), new_backup());
    pass(&mut backup, None, None);
    assert!(is_of(&first, &backup) && is_of(&second, &backup));
    pass(&mut backup, Some(&first), None);
    assert!(is_of(&first, &backup) && !is_of(&second, &backup));
}

/// What the backup's Job is told, if it gets one.
fn work(mut backup: ValkeyBackup, cluster: &ValkeyCluster, endpoint: Option<&str>) -> Option<Work> {
    pass_with(&mut backup, Some(cluster), None, &[], endpoint);
    work_of(pass_with(&mut backup, Some(cluster), None, &[], endpoint), cluster)
}

fn work_of(action: Option<Action>, cluster: &ValkeyCluster) -> Option<Work> {
    let Action::CreateJob(job) = action? else { return None };
    let job = job.build(&Blueprint::new(cluster, operator())).ok()?;
    let task = job.spec?.template.spec?.containers.remove(0).env?.remove(0).value?;
    Some(serde_json::from_str::<Task>(&task).ok()?.work)
}

#[test]
fn only_the_clusters_own_keep_removes_scheduled_backups() {
    let mut cluster = serving("own");
    cluster.spec.backup.as_mut().unwrap().schedule = Some("@daily".into());
    let scheduled = |uid| {
        let blueprint =
            Blueprint { uid: String::from(uid), ..Blueprint::new(&cluster, operator()) };
        let name = job::scheduled_name(&blueprint, "202612250300");
        let mut backup = job::own_backup(&blueprint, &name, true).unwrap();
        backup.spec.keep = Some(1);
        backup
    };
    let told = |backup| match work(backup, &cluster, None) {
        Some(Work::Backup { keep, manual_keep, must_exist, .. }) => (keep, manual_keep, must_exist),
        other => panic!("{other:?}"),
    };
    assert_eq!(told(new_backup()), (None, Some(1), false));
    assert_eq!(told(scheduled("own")), (Some(7), None, false));
    assert!(told(scheduled("other")).2, "a restored one is not taken again");
}

#[test]
fn a_job_is_told_the_folders_that_its_series_names_in_its_store() {
    let cluster = serving("own");
    let complete = |on: &ValkeyCluster, place: Value| {
        let mut backup = begun_on(on);
        pass(&mut backup, Some(on), Some(JobState::Succeeded(Report::default())));
        backup.status.as_mut().unwrap().location = from_value(place).unwrap();
        backup
    };
    let backup = begun_on(&cluster);
    let own = backup.status.as_ref().unwrap().location.clone().unwrap();
    let parent = own.path.rsplit_once('/').unwrap().0;
    let place = |pvc, folder| json!({"claim": {"name": pvc}, "path": format!("{parent}/{folder}")});
    let mut others = [
        complete(&cluster, place("backups", "older")),
        complete(&cluster, place("backups", "with-no-keep")),
        complete(&cluster, place("other", "in-another-store")),
        complete(&serving("earlier"), place("backups", "of-an-earlier-resource")),
        begun_on(&cluster),
    ];
    others[1].spec.keep = None;
    let (operator, others) = (operator(), others.each_ref());
    let decision =
        decide(&Inputs { others: &others, ..inputs(&backup, Some(&cluster), &operator) });
    let Some(Work::Backup { recorded, .. }) = work_of(decision.action, &cluster) else {
        panic!("no Job")
    };
    assert_eq!(Vec::from_iter(recorded), ["older"]);
}

#[test]
fn a_job_that_does_not_know_of_a_restore_is_replaced() {
    let (source, mut copy) = (serving("source"), serving("copy"));
    copy.spec.bootstrap = from_value(json!({"location": {"path": "/shop/db/old.1/"}})).unwrap();
    let restored = being_restored(&copy, |_| None);
    let is_replaced = |folders: &[&str]| {
        let spared = Spared {
            folders: folders.iter().map(|it| it.to_string()).collect(),
            ..Spared::default()
        };
        let state = JobState::Working { ip: None, setback: None };
        let work = json!({"Backup": {"origin": {"namespace": "", "name": "", "uid": ""}, "keep": 1, "folders": spared.folders}});
        let job = Job { state, work: from_value(work).unwrap(), ..Job::default() };
        pass_with(&mut begun_on(&source), Some(&source), Some(job), &restored, None).is_some()
    };
    assert!(is_replaced(&[]) && !is_replaced(&["old.1"]));
    copy.status.as_mut().unwrap().restored_keys = Some(1);
    assert!(being_restored(&copy, |_| None).is_empty());
    copy.spec.restore = from_value(json!({"id": "second", "location": {"path": "p"}})).unwrap();
    for (id, phase, count) in
        [("first", "Complete", 1), ("second", "Loading", 1), ("second", "Complete", 0)]
    {
        copy.status.as_mut().unwrap().restore =
            from_value(json!({"id": id, "phase": phase})).unwrap();
        assert_eq!(being_restored(&copy, |_| None).len(), count, "{id} {phase}");
    }
}

#[test]
fn a_backup_that_runs_when_a_restore_begins_to_load_starts_again() {
    let mut cluster = serving("db");
    let working = || Some(JobState::Working { ip: None, setback: None });
    assert!(pass(&mut begun_on(&cluster), Some(&cluster), working()).is_none());
    let mut backup = begun_on(&cluster);
    cluster.status.as_mut().unwrap().restore =
        from_value(json!({"id": "a", "phase": "Loading"})).unwrap();
    assert!(matches!(pass(&mut backup, Some(&cluster), working()), Some(Action::DeleteJob { .. })));
}

#[test]
fn credentials_go_only_to_an_endpoint_that_their_owner_has_named() {
    const URL: &str = "https://store.corp.test";
    let destination =
        |secret| json!({"s3": {"bucket": "b", "endpoint": URL}, "credentialsSecret": secret});
    let mut cluster = serving("own");
    cluster.spec.backup = from_value(json!({"destination": destination("store")})).unwrap();
    let starts = |secret, allowed| {
        let mut backup = new_backup();
        backup.spec.destination = from_value(destination(secret)).unwrap();
        work(backup, &cluster, allowed).is_some()
    };
    assert!(starts("store", None) && starts("payroll", Some(URL)));
    assert!(!starts("payroll", None) && !starts("payroll", Some("https://other.corp.test")));
}

#[test]
fn one_that_finds_its_files_has_their_place_time_and_cluster() {
    let cluster = serving("new");
    let mut backup = begun_on(&cluster);
    let existing =
        Existing { folder: "nightly.1".into(), cluster_uid: "old".into(), taken_at: 9000 };
    let report = Report { existing: Some(existing), ..Report::default() };
    pass(&mut backup, Some(&cluster), Some(JobState::Succeeded(report)));
    assert_eq!(
        backup.condition(condition::COMPLETE).unwrap().last_transition_time.0.as_second(),
        9
    );
    assert!(is_of(&serving("old"), &backup) && !is_of(&cluster, &backup));
    assert_eq!(backup.status.unwrap().location.unwrap().path, "db/nightly.1");
}
