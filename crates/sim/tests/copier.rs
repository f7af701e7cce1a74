//! When the copier may begin, what keeps it running, and when its copy becomes writable.

#![cfg(test)]

mod common;

use common::*;
use serde_json::json;
use valkey_operator_api::Request;
use valkey_operator_contract::SourceStatus;
use valkey_operator_contract::job::{CopyProgress, CopyState, Report};
use valkey_operator_reconcile::snapshot::{Job, JobState};
use valkey_operator_reconcile::{KeyringChange, Snapshot, status};
use valkey_operator_resources::job::{ClusterJob, JobKind};
use valkey_operator_resources::keyring::CopyPhase::{
    self, Announced, Ending, FirstCopy, Following,
};
use valkey_operator_resources::keyring::LiveCopy;
use valkey_topology::Version;

const WORKING: JobState = JobState::Working { ip: None, setback: None };

fn following(mut snapshot: Snapshot, keys: u64, phase: Option<CopyPhase>) -> Snapshot {
    edit_spec(&mut snapshot, json!({"follow": {"host": "old"}}));
    views(&mut snapshot)
        .for_each(|view| (view.info.keys, view.info.version) = (keys, Version(9, 1, 0)));
    snapshot.secrets.copy =
        phase.map(|phase| LiveCopy { id: "first".into(), source: "old:6379".into(), phase });
    snapshot
}

fn running(phase: CopyPhase, state: CopyState, is_whole: bool, lag: u64) -> Snapshot {
    let mut snapshot = following(formed(2), 5, Some(phase));
    let copy = snapshot.secrets.copy.clone().unwrap();
    let wanted = ClusterJob::Copy { copy, keyring_serial: 0, generation: snapshot.generation };
    let progress = CopyProgress {
        state,
        is_whole: Some(is_whole),
        lag_seconds: Some(lag),
        ..CopyProgress::default()
    };
    add_job(&mut snapshot, &wanted, WORKING).copy_progress = Some(progress);
    snapshot
}

fn job(snapshot: &mut Snapshot) -> &mut Job {
    snapshot.jobs.get_mut(&JobKind::Copy).unwrap().as_mut().unwrap()
}

/// Absent if the copy stays as it is.
fn next(snapshot: &Snapshot) -> Option<Option<CopyPhase>> {
    keyring_changes(snapshot).into_iter().find_map(|change| match change {
        KeyringChange::SetCopy(copy) => Some(copy.map(|copy| copy.phase)),
        _ => None,
    })
}

fn accepting_loss(mut snapshot: Snapshot) -> Snapshot {
    snapshot.requests.insert(Request::AcceptLoss, "0".into());
    snapshot
}

#[test]
fn the_copier_replaces_no_key_that_a_client_has_written_unless_that_is_accepted() {
    assert_eq!(next(&following(formed(2), 0, None)), Some(Some(Announced)));
    assert_eq!(next(&following(formed(2), 0, Some(Announced))), Some(Some(FirstCopy)));
    assert_eq!(next(&following(formed(2), 1, Some(Announced))), Some(None));
    let with_keys = following(formed(2), 1, None);
    assert_eq!(next(&with_keys), None);
    assert_plan_says(&with_keys, "would replace the keys");

    for (phase, expected) in [(None, Announced), (Some(Announced), FirstCopy)] {
        let accepted = accepting_loss(following(formed(2), 1, phase));
        assert_eq!(next(&accepted), Some(Some(expected)));
        assert_plan_lacks(&accepted, "close the request");
    }
    assert_plan_says(
        &accepting_loss(following(formed(2), 1, Some(FirstCopy))),
        "close the request",
    );
}

#[test]
fn the_copier_waits_for_every_server_to_be_seen_read_only_and_new_enough() {
    let harms: [fn(&mut Snapshot); 4] = [
        |it| hide(replica(it, 1)),
        |it| agent(replica(it, 1)).revision = "earlier".into(),
        |it| view(replica(it, 1)).info.version = Version(8, 0, 1),
        |it| pod(replica(it, 1)).revision.agent_image = "earlier".into(),
    ];
    for harm in harms {
        let mut snapshot = following(formed(2), 0, Some(Announced));
        harm(&mut snapshot);
        assert_eq!(next(&snapshot), None);
        assert_plan_lacks(&snapshot, "create the copy Job");
    }
    assert_plan_says(&following(formed(2), 0, Some(FirstCopy)), "create the copy Job");
}

#[test]
fn replication_mode_turns_to_the_copier_only_where_replication_cannot_follow() {
    for needs_copier in [false, true] {
        let mut snapshot = following(formed_in_replication_mode(), 0, None);
        let endpoint = snapshot.blueprint.source();
        agent(primary(&mut snapshot, 0)).source =
            Some(SourceStatus { endpoint, needs_copier, ..SourceStatus::default() });
        assert_eq!(next(&snapshot).is_some(), needs_copier);
        assert_eq!(plan(&snapshot).to_string().contains("record member"), !needs_copier);
    }
    let mut snapshot = following(formed_in_replication_mode(), 0, None);
    edit_spec(&mut snapshot, json!({"follow": {"host": "old", "sentinel": {"group": "mymaster"}}}));
    assert_eq!(next(&snapshot), Some(Some(Announced)));
}

#[test]
fn clients_get_in_once_every_slot_has_a_copy() {
    assert_eq!(next(&running(FirstCopy, CopyState::Copying, false, 0)), None);
    assert_eq!(next(&running(FirstCopy, CopyState::Streaming, true, 0)), Some(Some(Following)));
    assert!(plan(&running(Following, CopyState::Streaming, true, 0)).is_settled());
}

#[test]
fn another_source_or_one_that_has_lost_its_data_needs_consent_and_a_new_copy() {
    let mut moved = running(Following, CopyState::Streaming, true, 0);
    edit_spec(&mut moved, json!({"follow": {"host": "other"}}));
    for snapshot in [moved, running(Following, CopyState::Held("it is empty".into()), true, 0)] {
        assert_eq!(next(&snapshot), None);
        assert_plan_says(&snapshot, "accept-loss=0");
        let changes = keyring_changes(&accepting_loss(snapshot));
        assert!(
            matches!(&changes[..], [KeyringChange::SetCopy(Some(copy))] if copy.phase == FirstCopy && copy.id != "first")
        );
    }
}

#[test]
fn the_job_is_replaced_only_where_that_can_help() {
    const REPLACED: &str = "delete the copy Job";
    let mut sound = running(Following, CopyState::Streaming, true, 0);
    (sound.secrets.serial, sound.generation) = (9, 9);
    assert_plan_lacks(&sound, REPLACED);
    job(&mut sound).has_lost_its_pod = true;
    assert_plan_says(&sound, REPLACED);

    let mut refused = running(Following, CopyState::Failing("WRONGPASS".into()), true, 0);
    assert_plan_says(&refused, "WRONGPASS");
    refused.secrets.serial = 9;
    assert_plan_says(&refused, REPLACED);

    let mut stopped = running(Following, CopyState::Connecting, true, 0);
    job(&mut stopped).state = JobState::Failed("MSET crosses slots".into());
    assert_plan_says(&stopped, "has stopped: MSET crosses slots");
    let accepted = accepting_loss(stopped.clone());
    assert_eq!(next(&accepted), Some(Some(FirstCopy)));
    assert_plan_lacks(&accepted, "close the request");
    stopped.generation = 9;
    assert_plan_says(&stopped, REPLACED);
}

#[test]
fn the_copy_becomes_writable_when_it_has_all_that_can_be_had() {
    let failing = |phase, is_gone| {
        let mut snapshot =
            running(phase, CopyState::Failing("no answer".into()), phase == Following, 0);
        job(&mut snapshot).copy_progress.as_mut().unwrap().is_source_gone = is_gone;
        snapshot
    };
    let mut stopped = running(Following, CopyState::Connecting, true, 0);
    job(&mut stopped).state = JobState::Failed("MSET crosses slots".into());
    let cases = [
        (running(Following, CopyState::Streaming, true, 0), true),
        (running(Following, CopyState::Streaming, true, 4), false),
        (running(Following, CopyState::Copying, true, 0), false),
        (running(Following, CopyState::Waiting("slots move".into()), true, 0), false),
        (failing(Following, true), true),
        (failing(Following, false), false),
        (failing(FirstCopy, true), false),
        (stopped, false),
    ];
    for (index, (mut snapshot, ends)) in cases.into_iter().enumerate() {
        edit_spec(&mut snapshot, json!({"follow": null}));
        assert_eq!(next(&snapshot), ends.then_some(Some(Ending)), "case {index}");
        assert_eq!(next(&accepting_loss(snapshot)), Some(Some(Ending)), "case {index}");
    }
}

#[test]
fn a_copy_is_forgotten_after_its_job_and_its_checkpoints() {
    let mut snapshot = running(Ending, CopyState::Streaming, true, 0);
    edit_spec(&mut snapshot, json!({"follow": null}));
    assert_plan_says(&snapshot, "delete the copy Job");
    assert_eq!(next(&snapshot), None);
    snapshot.jobs.clear();
    let steps = Vec::from_iter(
        plan(&snapshot).steps.into_iter().map(|it| (it.step.order(), it.step.to_string())),
    );
    assert!(
        matches!(&steps[..], [a, b, c] if a.0 == c.0 && b.1.contains("checkpoints") && c.1.contains("Secrets")),
        "{steps:?}"
    );
}

#[test]
fn a_comparison_is_closed_only_once_status_has_its_result() {
    let mut snapshot = running(Following, CopyState::Streaming, true, 0);
    snapshot.requests.insert(Request::Compare, "keys-1".into());
    assert_plan_says(&snapshot, "create the compare Job");
    let of =
        |request: &str| ClusterJob::Compare { request: request.into(), copy: Some("first".into()) };
    add_job(&mut snapshot, &of("keys-0"), JobState::Succeeded(Report::default()));
    let passed = |it: &Snapshot| {
        status(&facts(it), &plan(it), &[]).follow.unwrap().comparison.unwrap().passed
    };
    assert_eq!(passed(&snapshot), None);
    assert_plan_says(&snapshot, "delete the compare Job");

    add_job(&mut snapshot, &of("keys-1"), JobState::Failed("3 of the keys differ".into()));
    assert_eq!(passed(&snapshot), Some(false));
    assert_plan_lacks(&snapshot, "close the request");
    snapshot.previous = status(&facts(&snapshot), &plan(&snapshot), &[]);
    assert_plan_says(&snapshot, "close the request");
}
