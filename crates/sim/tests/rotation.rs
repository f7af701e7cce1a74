//! When a credential takes the next step of its rotation.

#![cfg(test)]

mod common;

use common::*;
use serde_json::json;
use valkey_operator_api::Request;
use valkey_operator_reconcile::snapshot::{Credential, KeyringState};
use valkey_operator_reconcile::{KeyringChange, Snapshot, Step};
use valkey_operator_resources::keyring::{Staged, Waits};

fn settled() -> Snapshot {
    let mut snapshot = formed(1);
    edit_spec(
        &mut snapshot,
        json!({"users": [{"name": "app"}, {"name": "own", "passwordSecret": {"name": "s"}}]}),
    );
    snapshot.secrets.keyring = Some(KeyringState {
        is_published: true,
        serves_wanted_certificate: true,
        ..KeyringState::default()
    });
    snapshot
}

/// It has a new value, which is not in use yet.
fn rotating(credential: &Credential) -> Snapshot {
    let (mut snapshot, mut staged) = (settled(), Staged::new("old"));
    staged.aim("new");
    keyring(&mut snapshot).rotations.push((credential.clone(), staged.schedule()));
    snapshot
}

fn keyring(snapshot: &mut Snapshot) -> &mut KeyringState {
    snapshot.secrets.keyring.as_mut().unwrap()
}

fn changes(snapshot: &Snapshot) -> Vec<KeyringChange> {
    let steps = plan(snapshot).steps.into_iter().map(|planned| planned.step);
    steps
        .flat_map(|step| if let Step::WriteSecrets(changes) = step { changes } else { Vec::new() })
        .collect()
}

fn password() -> Credential {
    Credential::Password("app".into())
}

#[test]
fn a_settled_keyring_is_not_written() {
    assert!(plan(&settled()).is_settled());
}

#[test]
fn a_request_begins_one_rotation_and_is_closed_once_that_is_stored() {
    for (value, credential) in [
        ("app", password()),
        ("_internal", Credential::Internal),
        ("_authority", Credential::Authority),
    ] {
        let mut snapshot = settled();
        let is_closed = |snapshot: &Snapshot| {
            has(&plan(snapshot), |step| matches!(step, Step::CloseRequest { refusal: None, .. }))
        };
        snapshot.requests.insert(Request::Rotate, format!(" {value}\n"));
        assert_eq!(
            changes(&snapshot),
            [KeyringChange::BeginRotation { credential, request: value.into() }]
        );
        assert!(!is_closed(&snapshot));
        keyring(&mut snapshot).begun_request = Some(value.into());
        assert!(changes(&snapshot).is_empty() && is_closed(&snapshot));
        snapshot.requests.clear();
        assert_eq!(changes(&snapshot), [KeyringChange::ForgetRequest]);
    }
}

#[test]
fn a_request_that_cannot_be_met_is_refused_with_its_cause() {
    for (value, cause) in [
        ("nobody", "must be a user's name"),
        ("own", "from your own Secret"),
        ("default", "has no password"),
    ] {
        let mut snapshot = settled();
        edit_spec(&mut snapshot, json!({"auth": {"disableDefaultUser": true}}));
        snapshot.requests.insert(Request::Rotate, value.into());
        assert_plan_says(&snapshot, cause);
        assert_eq!(changes(&snapshot), []);
    }
}

#[test]
fn no_rotation_goes_on_before_every_server_that_answers_has_the_files() {
    for credential in
        [password(), Credential::Internal, Credential::Authority, Credential::Certificate]
    {
        let mut snapshot = rotating(&credential);
        assert_eq!(changes(&snapshot).len(), 1, "{credential}");
        agent(replica(&mut snapshot, 0)).revision = "older".into();
        assert_eq!(changes(&snapshot), [], "{credential}");
    }
}

#[test]
fn a_pod_out_of_reach_holds_up_every_rotation_but_a_passwords() {
    for credential in
        [password(), Credential::Internal, Credential::Authority, Credential::Certificate]
    {
        let mut snapshot = rotating(&credential);
        hide(replica(&mut snapshot, 0));
        assert_eq!(changes(&snapshot).len(), usize::from(credential == password()), "{credential}");
    }
}

#[test]
fn clients_get_notice_of_a_new_ca_and_time_to_drop_an_old_password() {
    let waits = |credential, edit: fn(&mut KeyringState)| {
        let mut snapshot = rotating(&credential);
        edit(keyring(&mut snapshot));
        let KeyringChange::Advance(_, Waits { before, after }) = changes(&snapshot)[0] else {
            panic!("it does not advance")
        };
        (before, after)
    };
    assert_eq!(waits(password(), |_| ()), (0, 300));
    assert_eq!(waits(Credential::Internal, |_| ()), (0, 0));
    assert_eq!(waits(Credential::Authority, |_| ()), (300, 0));
    assert_eq!(waits(Credential::Authority, |it| it.is_published = false), (0, 0));
    assert_eq!(
        waits(Credential::Authority, |it| it.certificate_validity = Some((0, 1 << 40))),
        (0, 0)
    );
    assert_eq!(waits(Credential::Certificate, |_| ()), (0, 0));
    assert_eq!(waits(Credential::Certificate, |it| it.changes_issuer = true), (300, 0));
    let expired =
        |it: &mut KeyringState| (it.changes_issuer, it.certificate_validity) = (true, Some((0, 1)));
    assert_eq!(waits(Credential::Certificate, expired), (0, 0));
}

#[test]
fn nothing_is_written_during_a_wait() {
    let mut snapshot = rotating(&Credential::Authority);
    let now = snapshot.unix_seconds;
    keyring(&mut snapshot).rotations[0].1.advance(now, Waits { before: 300, after: 0 });
    snapshot.unix_seconds += 299;
    assert_eq!(changes(&snapshot), []);
    snapshot.unix_seconds += 1;
    assert_eq!(changes(&snapshot).len(), 1);
}

#[test]
fn a_users_rules_are_accepted_unless_a_server_refuses_them() {
    let mut snapshot = settled();
    keyring(&mut snapshot).unverified_users = vec!["app".into(), "own".into()];
    agent(replica(&mut snapshot, 0)).refused_users.insert("own".into(), "unknown command".into());
    assert_eq!(changes(&snapshot), [KeyringChange::AcceptRules("app".into())]);
    snapshot.shards[0].members.iter_mut().for_each(stop);
    assert_eq!(changes(&snapshot), [], "no server has tried them");
}
