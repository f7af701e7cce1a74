//! Says what keeps users and certificates from being as the spec has them.

use valkey_operator_api::{Request, reason};
use valkey_operator_plan::Finding;
use valkey_operator_resources::keyring::Staged;

use super::rotation;
use crate::facts::Facts;
use crate::snapshot::Credential;
use crate::stages::requests::close;
use crate::step::Verdict;
use crate::text::time;

const EXPIRY_NOTICE_SECONDS: i64 = 30 * 24 * 3600;

pub fn plan(facts: &Facts) -> Vec<Verdict> {
    let secrets = &facts.secrets;
    let blocked = |reason, evidence: &String, fix: &str| {
        Verdict::blocked(Finding::new(reason, evidence).fix(fix))
    };
    let fix =
        "Create or correct that Secret, or change the spec. Any earlier password stays in use.";
    let passwords = secrets
        .password_problems
        .iter()
        .map(|problem| blocked(reason::PASSWORD_UNUSABLE, problem, fix));
    let certificates = secrets.certificate_problems.iter().map(|problem| {
        blocked(
            reason::CERTIFICATE_UNUSABLE,
            problem,
            "Correct that, or change spec.tls. Any earlier certificate stays in use.",
        )
    });
    let refusals = facts
        .members()
        .filter_map(|member| member.agent.as_ref())
        .filter(|agent| secrets.are_loaded_by(agent))
        .flat_map(|agent| &agent.refused_users);
    let refusals = refusals.map(|(name, why)| {
        blocked(
            reason::RULE_REFUSED,
            &format!("Valkey refuses the rules of user {name}: {why}"),
            "Correct them in spec.users or spec.auth.defaultUser. Until then the user has its earlier rules, if it had any.",
        )
    });
    let request = secrets.keyring.as_ref().zip(rotation::requested(facts)).and_then(
        |(keyring, (value, credential))| {
            let is_begun = keyring.begun_request.as_deref() == Some(value);
            (is_begun || credential.is_err())
                .then(|| close(facts, Request::Rotate, credential.err()))
        },
    );
    let rotations = secrets.keyring.iter().flat_map(|keyring| &keyring.rotations);
    passwords
        .chain(certificates)
        .chain(refusals)
        .chain(rotations.filter_map(in_progress))
        .chain(warnings(facts))
        .chain(request)
        .collect()
}

fn in_progress((of, schedule): &(Credential, Staged<()>)) -> Option<Verdict> {
    // A password's overlap is no work in progress.
    if matches!(of, Credential::Password(_)) && schedule.next().is_none() {
        return None;
    }
    let evidence = match schedule.switches_at() {
        Some(due) => format!(
            "Clients have until {} to read the new ca.crt in their Secret, and {of} is then replaced",
            time(due).0
        ),
        None => format!("Replacing {of} continues once every running pod has loaded its files"),
    };
    Some(Verdict::wait(Finding::new(reason::ROTATING, evidence)))
}

fn warnings(facts: &Facts) -> impl Iterator<Item = Verdict> {
    let (secrets, blueprint) = (&facts.secrets, &facts.blueprint);
    let lost = secrets.authority_lost.then(|| {
        let evidence = format!(
            "Secret {} is gone, so the nodes' certificates cannot be renewed",
            blueprint.authority_secret_name()
        );
        Finding::new(reason::AUTHORITY_LOST, evidence).fix(format!(
            "Restore it from a backup, or request {}=_authority.",
            Request::Rotate.annotation()
        ))
    });
    let validity = secrets.keyring.as_ref().and_then(|keyring| keyring.certificate_validity);
    // The last quarter of its life is after cert-manager would have renewed it.
    let is_near_its_end = |&(begins, expires): &(i64, i64)| {
        expires - facts.unix_seconds < ((expires - begins) / 4).min(EXPIRY_NOTICE_SECONDS)
    };
    let expiring = validity.filter(is_near_its_end).map(|(_, expires)| {
    let evidence = format!(
        "The servers' certificate expires at {}, and nodes cannot connect to each other after that",
        time(expires).0
    );
    Finding::new(reason::CERTIFICATE_EXPIRING, evidence).fix("Renew it in its Secret.")
});
    lost.into_iter().chain(expiring).map(Verdict::warn)
}
