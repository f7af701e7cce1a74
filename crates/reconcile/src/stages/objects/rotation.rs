//! When a password or a CA takes the next step of its rotation. The values never come here.

use valkey_operator_api::Request;
use valkey_operator_contract::{AgentStatus, user};
use valkey_operator_resources::keyring::{Staged, Waits};

use crate::facts::Facts;
use crate::snapshot::{Credential, KeyringState, Member};
use crate::step::KeyringChange;

const DEFAULT_OVERLAP_SECONDS: u32 = 300;

pub fn changes(facts: &Facts) -> Vec<KeyringChange> {
    let Some(keyring) = &facts.secrets.keyring else { return Vec::new() };
    let is_loaded_in_reach = is_loaded_in_reach(facts);
    let is_loaded_everywhere = is_loaded_everywhere(facts);
    let advance = |(credential, schedule): &(Credential, Staged<()>)| {
        let may_advance = match credential {
            // A node that is down must not keep a leaked password alive. It gets the new files when it returns.
            Credential::Password(_) => is_loaded_in_reach,
            // One that missed a step of these would be locked out by the next.
            Credential::Authority | Credential::Certificate | Credential::Internal => {
                is_loaded_everywhere
            }
        };
        let (waits, mut advanced) = (waits(facts, keyring, credential), schedule.clone());
        advanced.advance(facts.unix_seconds, waits);
        (may_advance && advanced != *schedule)
            .then(|| KeyringChange::Advance(credential.clone(), waits))
    };
    let is_accepted = |user: &&String| {
        is_loaded_in_reach
            && serving_agents(facts).next().is_some()
            && serving_agents(facts).all(|agent| !agent.refused_users.contains_key(*user))
    };
    let accepted = keyring.unverified_users.iter().filter(is_accepted).cloned();
    let is_published = is_loaded_everywhere && keyring.serves_wanted_certificate;
    let advances = keyring.rotations.iter().filter_map(advance);
    advances
        .chain(accepted.map(KeyringChange::AcceptRules))
        .chain((is_published && !keyring.is_published).then_some(KeyringChange::MarkPublished))
        .chain(follow_request(facts, keyring))
        .chain(finish_restore(facts))
        .collect()
}

/// What the request to rotate names, or why that cannot be rotated.
pub fn requested(facts: &Facts) -> Option<(&str, Result<Credential, &'static str>)> {
    let value = facts.requests.get(&Request::Rotate)?.trim();
    let auth = facts.blueprint.auth();
    let credential = match (value, facts.blueprint.password_secrets().remove(value)) {
        ("_internal", _) => Ok(Credential::Internal),
        ("_authority", _) => Ok(Credential::Authority),
        (_, None) => Err("its value must be a user's name, _internal or _authority"),
        (_, Some(Some(_))) => {
            Err("that user's password is from your own Secret, so change it there")
        }
        (user::DEFAULT, _) if auth.anonymous || auth.disable_default_user => {
            Err("the default user has no password")
        }
        (name, Some(None)) => Ok(Credential::Password(name.to_owned())),
    };
    Some((value, credential))
}

fn follow_request(facts: &Facts, keyring: &KeyringState) -> Option<KeyringChange> {
    match requested(facts) {
        Some((value, Ok(credential))) => (keyring.begun_request.as_deref() != Some(value))
            .then(|| KeyringChange::BeginRotation { credential, request: value.to_owned() }),
        Some((_, Err(_))) | None => {
            keyring.begun_request.as_ref().map(|_| KeyringChange::ForgetRequest)
        }
    }
}

fn finish_restore(facts: &Facts) -> Option<KeyringChange> {
    let report = facts.finished_restore()?;
    Some(KeyringChange::FinishRestore { keys: report.keys, skipped: report.skipped.clone() })
}

fn waits(facts: &Facts, keyring: &KeyringState, credential: &Credential) -> Waits {
    let overlap = facts.blueprint.auth().overlap_seconds.unwrap_or(DEFAULT_OVERLAP_SECONDS).into();
    let has_expired =
        keyring.certificate_validity.is_some_and(|(_, expires)| expires < facts.unix_seconds);
    let changes_clients_ca = match credential {
        Credential::Password(_) => return Waits { before: 0, after: overlap },
        Credential::Internal => false,
        Credential::Authority => keyring.certificate_validity.is_none(),
        Credential::Certificate => keyring.changes_issuer && !has_expired,
    };
    Waits { before: if changes_clients_ca && keyring.is_published { overlap } else { 0 }, after: 0 }
}

/// An agent with no server reads its files before it starts one.
fn serving_agents(facts: &Facts) -> impl Iterator<Item = &AgentStatus> {
    let serving =
        facts.members().filter(|member| member.view().is_some() && !member.is_terminating());
    serving.filter_map(|member| member.agent.as_ref())
}

/// Whether the Secrets are stored as they should be, and every server that answers has loaded them.
pub fn is_loaded_in_reach(facts: &Facts) -> bool {
    facts.secrets.revision.is_some()
        && serving_agents(facts).all(|agent| facts.secrets.are_loaded_by(agent))
}

pub fn is_loaded_everywhere(facts: &Facts) -> bool {
    is_loaded_in_reach(facts) && !facts.members().any(may_lack_secrets)
}

fn may_lack_secrets(member: &Member) -> bool {
    member.is_running()
        && !member.is_terminating()
        && (member.agent.is_none() || member.view().is_none() && !member.is_start_blocked())
}
