//! Secrets, Services and budgets.

use valkey_operator_api::reason;
use valkey_operator_plan::Finding;

use super::obstructed;
use crate::snapshot::{ObjectId, ObjectState, Server};
use crate::{Snapshot, Step, Verdict};

pub fn plan(snapshot: &Snapshot) -> Vec<Verdict> {
    let mut verdicts = Vec::new();
    if snapshot.blueprint.spec.paused {
        let paused =
            Finding::new(reason::PAUSED, "The operator changes nothing while spec.paused is set");
        verdicts.push(Verdict::warn(paused.fix("Remove spec.paused to resume.")));
    }
    if let Err(invalid) = &snapshot.edition {
        verdicts.push(Verdict::blocked(
            Finding::new(reason::INVALID_SPEC, invalid.to_string()).fix("Correct that field."),
        ));
    }
    verdicts.extend(secrets(snapshot));
    verdicts.extend(snapshot.objects.iter().filter_map(|&(id, state)| match state {
        ObjectState::Current => None,
        // The servers may not ask for their password yet.
        ObjectState::Outdated
            if matches!(id, ObjectId::ExternalService(_))
                && !servers_have_loaded_secrets(snapshot) =>
        {
            None
        }
        ObjectState::Outdated => {
            Some(Verdict::act(Step::Apply(id), "it is missing or differs from the spec"))
        }
        ObjectState::Unwanted => {
            Some(Verdict::act(Step::Remove(id), "the spec no longer asks for it"))
        }
        ObjectState::Obstructed(obstacle) => {
            Some(obstructed(&id.describe(&snapshot.blueprint), obstacle))
        }
    }));
    verdicts.extend(deliver_files(snapshot));
    verdicts
}

fn servers_have_loaded_secrets(snapshot: &Snapshot) -> bool {
    let serving = snapshot.members().filter(|one| one.view().is_some() && !one.is_terminating());
    let mut agents = serving.filter_map(|member| member.agent.as_ref());
    snapshot.secrets.revision.is_some() && agents.all(|agent| snapshot.secrets.are_loaded_by(agent))
}

fn secrets(snapshot: &Snapshot) -> Vec<Verdict> {
    let secrets = &snapshot.secrets;
    let mut verdicts: Vec<_> = secrets
        .obstacles
        .iter()
        .map(|(name, why)| obstructed(&format!("Secret {name}"), *why))
        .collect();
    verdicts.extend(
        secrets
            .outdated
            .then(|| Verdict::act(Step::WriteSecrets, "they are missing or differ from the spec")),
    );
    verdicts
}

/// Left alone, the kubelet takes up to a minute to bring a changed Secret into a pod.
fn deliver_files(snapshot: &Snapshot) -> Vec<Verdict> {
    let Some(revision) = &snapshot.secrets.revision else { return Vec::new() };
    let mut verdicts = Vec::new();
    for member in
        snapshot.members().filter(|member| member.is_running() && !member.is_terminating())
    {
        // An agent that we cannot sign in to may be one that lacks the new files.
        let is_behind = match &member.agent {
            Some(agent) => member.view().is_some() && agent.revision != *revision,
            None => matches!(member.server, Server::Unusable(_)),
        };
        let may_have_originals = snapshot.secrets.were_copied && member.agent.is_none();
        if (is_behind || may_have_originals)
            && member.pod.as_ref().is_some_and(|pod| pod.nudged.as_ref() != Some(revision))
        {
            let step = Step::Nudge { member: member.id, revision: revision.clone() };
            verdicts.push(Verdict::act(step, "its credentials or member list are out of date"));
        } else if is_behind {
            let evidence = format!(
                "Pod {} has not loaded its new credentials or member list yet",
                member.name
            );
            verdicts.push(Verdict::wait(Finding::new(reason::APPLYING, evidence)));
        }
    }
    verdicts
}
