//! Restores in place, and drills.

#![cfg(test)]

mod common;

use common::*;
use serde_json::{Value, from_value, json};
use valkey_operator_api::{Request, RestorePhase, RestoreStatus};
use valkey_operator_contract::job::Report;
use valkey_operator_reconcile::snapshot::{Backup, JobState, KeyringState, NoSource};
use valkey_operator_reconcile::{KeyringChange, Snapshot, status};
use valkey_operator_resources::job::ClusterJob;
use valkey_operator_resources::keyring::Files;

fn location() -> Value {
    json!({"claim": {"name": "backups"}})
}

fn files(id: &str) -> Files {
    from_value(json!({"id": id, "location": location(), "names": []})).unwrap()
}

fn succeeded() -> JobState {
    JobState::Succeeded(Report::default())
}

fn requested(has_destination: bool) -> Snapshot {
    let mut snapshot = formed(1);
    let backup = has_destination.then(|| json!({"destination": location()}));
    edit_spec(
        &mut snapshot,
        json!({"restore": {"id": "monday", "location": location()}, "backup": backup}),
    );
    snapshot.secrets.keyring = Some(KeyringState { is_published: true, ..KeyringState::default() });
    snapshot.requested_restore = Some(Ok(files("monday")));
    snapshot
}

fn checked(has_destination: bool, state: JobState) -> Snapshot {
    let mut snapshot = requested(has_destination);
    add_job(&mut snapshot, &ClusterJob::Check(files("monday")), state);
    snapshot
}

fn next(snapshot: &Snapshot) -> Option<RestoreStatus> {
    let recorded = |change| {
        if let KeyringChange::RecordRestore(status) = change { Some(status) } else { None }
    };
    keyring_changes(snapshot).into_iter().find_map(recorded)
}

/// Stores the next phase, and returns it.
fn advance(snapshot: &mut Snapshot) -> RestorePhase {
    snapshot.secrets.in_place_restores.record(next(snapshot).unwrap());
    snapshot.secrets.in_place_restores.phase().unwrap()
}

fn backup(name: &str, completed: Option<i64>, error: Option<&str>) -> Backup {
    Backup {
        name: name.into(),
        is_scheduled: false,
        destination: None,
        location: from_value(location()).unwrap(),
        created: 0,
        completed,
        is_finished: completed.is_some() || error.is_some(),
        error: error.map(Into::into),
    }
}

#[test]
fn nothing_is_touched_before_the_check_has_passed() {
    let snapshot = requested(true);
    assert_plan_says(&snapshot, "create the check Job");
    assert_eq!(next(&checked(true, JobState::Working { ip: None, setback: None })), None);
    let mut of_another = requested(true);
    add_job(&mut of_another, &ClusterJob::Check(files("sunday")), succeeded());
    assert_eq!(next(&of_another), None);
    let mut degraded = checked(true, succeeded());
    stop(replica(&mut degraded, 0));
    assert_eq!(next(&degraded), None);
    assert_eq!(advance(&mut checked(true, succeeded())), RestorePhase::BackingUp);
    assert_eq!(advance(&mut checked(false, succeeded())), RestorePhase::Loading);
}

#[test]
fn an_id_that_has_failed_or_is_complete_never_runs_again() {
    let mut missing = requested(true);
    missing.requested_restore = Some(Err(NoSource::Missing("nightly".into())));
    let mut following = requested(true);
    edit_spec(&mut following, json!({"follow": {"host": "old"}}));
    for mut snapshot in
        [checked(true, JobState::Failed("it is corrupt".into())), missing, following]
    {
        assert_eq!(advance(&mut snapshot), RestorePhase::Failed);
        snapshot.jobs.clear();
        snapshot.requested_restore = Some(Ok(files("monday")));
        assert_plan_lacks(&snapshot, "create the check Job");
        assert_plan_says(&snapshot, "Restore monday changed nothing");
    }
    // As when Git is reverted to an earlier manifest.
    let mut snapshot = requested(true);
    for id in ["monday", "tuesday"] {
        snapshot
            .secrets
            .in_place_restores
            .record(from_value(json!({"id": id, "phase": "Complete"})).unwrap());
    }
    assert!(plan(&snapshot).steps.is_empty());
}

#[test]
fn the_present_data_is_backed_up_after_clients_are_out_and_before_it_is_replaced() {
    let mut snapshot = checked(true, succeeded());
    advance(&mut snapshot);
    let name = snapshot.secrets.in_place_restores.last.clone().unwrap().safety_backup.unwrap();
    assert_plan_says(&snapshot, &format!("create ValkeyBackup {name}"));
    let mut open = snapshot.clone();
    agent(replica(&mut open, 0)).revision = "earlier".into();
    assert_plan_lacks(&open, "create ValkeyBackup");

    let outcomes = [
        (backup(&name, None, None), None),
        (backup(&name, None, Some("the store fails")), Some(RestorePhase::Failed)),
        (backup(&name, Some(1), None), Some(RestorePhase::Loading)),
    ];
    for (backup, expected) in outcomes {
        snapshot.backups = vec![backup];
        assert_eq!(next(&snapshot).map(|status| status.phase), expected);
    }
    edit_spec(&mut snapshot, json!({"restore": null}));
    assert_eq!(advance(&mut snapshot), RestorePhase::Failed);
}

#[test]
fn the_load_waits_for_clients_to_be_out_and_takes_no_earlier_job_for_its_own() {
    let mut snapshot = formed(1);
    snapshot.restore = Some(Ok(files("tuesday")));
    snapshot.secrets.keyring = Some(KeyringState { is_published: true, ..KeyringState::default() });
    assert_plan_says(&snapshot, "create the restore Job");
    let mut open = snapshot.clone();
    agent(replica(&mut open, 0)).revision = "earlier".into();
    assert_plan_lacks(&open, "create the restore Job");
    for (id, changes) in [("monday", 0), ("tuesday", 1)] {
        add_job(&mut snapshot, &ClusterJob::Restore(files(id)), succeeded());
        assert_eq!(keyring_changes(&snapshot).len(), changes, "{id}");
    }
}

#[test]
fn a_drill_tries_the_newest_backup_once_for_each_time_and_keeps_the_last_proof() {
    const DAY: i64 = 86_400;
    let mut snapshot = formed(1);
    edit_spec(
        &mut snapshot,
        json!({"backup": {"destination": location(), "drillSchedule": "@daily"}}),
    );
    snapshot.unix_seconds = 100 * DAY + 60;
    assert!(plan(&snapshot).steps.is_empty());
    snapshot.backups = vec![
        backup("old", Some(1), None),
        backup("new", Some(2), None),
        backup("failed", None, Some("x")),
    ];
    let drill =
        ClusterJob::Drill { backup: "new".into(), location: from_value(location()).unwrap() };
    for (day, state) in [(100, succeeded()), (101, JobState::Failed("it is corrupt".into()))] {
        snapshot.unix_seconds = day * DAY + 60;
        assert!(has(&plan(&snapshot), |step| *step
            == valkey_operator_reconcile::Step::CreateJob(drill.clone().into())));
        add_job(&mut snapshot, &drill, state).created = day * DAY + 60;
        assert_plan_lacks(&snapshot, "delete the drill Job");
        snapshot.previous = status(&facts(&snapshot), &plan(&snapshot), &[]);
        assert_plan_says(&snapshot, "delete the drill Job");
        snapshot.jobs.clear();
        assert!(plan(&snapshot).steps.is_empty());
    }
    let last = snapshot.previous.drill.clone().unwrap();
    assert_eq!(
        (last.failure.unwrap(), last.last_proven_time.unwrap().0.as_second()),
        ("it is corrupt".into(), 100 * DAY + 60)
    );
    snapshot.requests.insert(Request::Drill, "now".into());
    assert_plan_says(&snapshot, "create the drill Job");
    snapshot.backups.clear();
    assert_plan_says(&snapshot, "no complete ValkeyBackup");
}
