//! Which resource a backup belongs to, when a cluster is deleted and created again.

#![cfg(test)]

use serde_json::{Value, from_value, json};
use valkey_operator_api::{ValkeyBackup, ValkeyCluster, condition};
use valkey_operator_contract::job::Report;
use valkey_operator_reconcile::backup::{Action, Facts, decide};
use valkey_operator_reconcile::inventory::{self, Job, JobState};
use valkey_operator_resources::{Blueprint, Site};

/// Everything here happens within one second.
const NOW: &str = "1970-01-01T00:00:00Z";

fn site() -> Site {
    Site {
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

fn pass(
    backup: &mut ValkeyBackup,
    cluster: Option<&ValkeyCluster>,
    job: Option<JobState>,
) -> Option<Action> {
    let (site, job) = (site(), job.map(|state| Job { uid: "job".into(), state, spared: None }));
    let decision = decide(&Facts {
        backup,
        cluster,
        site: &site,
        job: job.as_ref(),
        percent: None,
        others: &[],
        being_restored: &[],
        allowed_endpoint: None,
        unix_seconds: 0,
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
    !inventory::backups([backup], &Blueprint::new(cluster, site())).is_empty()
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
