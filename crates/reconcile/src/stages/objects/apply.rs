//! Secrets, Services and budgets.

use super::{extra_services, rotation};
use valkey_operator_api::reason;
use valkey_operator_plan::Finding;

use crate::facts::Facts;
use crate::snapshot::{ObjectId, ObjectState, Server};
use crate::stages::verdicts::conflict_verdict;
use crate::step::{Step, Verdict};

pub fn plan(facts: &Facts) -> Vec<Verdict> {
    let mut verdicts = Vec::new();
    if facts.blueprint.spec.paused {
        let paused = Finding::new(
            reason::PAUSED,
            "While spec.paused is set, the operator only replaces primaries that fail",
        );
        verdicts.push(Verdict::warn(paused.fix("Remove spec.paused to resume.")));
    }
    if let Err(invalid) = &facts.desired {
        verdicts.push(Verdict::blocked(
            Finding::new(reason::INVALID_SPEC, invalid.to_string()).fix("Correct that field."),
        ));
    }
    verdicts.extend(secrets(facts));
    verdicts.extend(facts.objects.iter().filter_map(|&(id, state)| match state {
        ObjectState::Current if is_budget_of_waiting_shard(facts, id) => Some(Verdict::act(
            Step::Remove(id),
            "its shard has no slots until the maintenance window",
        )),
        ObjectState::Outdated if is_budget_of_waiting_shard(facts, id) => None,
        ObjectState::Current => None,
        // The servers may not ask for their password yet.
        ObjectState::Outdated
            if matches!(id, ObjectId::ExternalService(_))
                && !rotation::is_loaded_in_reach(facts) =>
        {
            None
        }
        ObjectState::Unwanted if is_still_announced(facts, id) => None,
        ObjectState::Outdated => {
            Some(Verdict::act(Step::Apply(id), "it is missing or differs from the spec"))
        }
        ObjectState::Unwanted => {
            Some(Verdict::act(Step::Remove(id), "the spec no longer asks for it"))
        }
        ObjectState::Conflict(_) if extra_services::is_taken(id, state) => None,
        ObjectState::Conflict(name_conflict) => {
            Some(conflict_verdict(&id.describe(&facts.blueprint), name_conflict))
        }
    }));
    verdicts.extend(deliver_files(facts));
    verdicts
}

/// Its primary is not Ready without slots, so the budget would block drains for all that time.
fn is_budget_of_waiting_shard(facts: &Facts, object: ObjectId) -> bool {
    let ObjectId::Budget(shard) = object else { return false };
    facts.is_reshard_held() && facts.shard(shard).is_some_and(|shard| facts.holds_nothing(shard))
}

/// An agent of the first release keeps its node's last host name, which some clients prefer to any address.
fn is_still_announced(facts: &Facts, object: ObjectId) -> bool {
    let ObjectId::PodService(member) = object else { return false };
    let host = facts.blueprint.pod_service_host(&facts.blueprint.pod_name(member));
    let mut entries = facts.views().flat_map(|view| view.nodes.all());
    host.is_some() && entries.any(|entry| entry.address.hostname == host)
}

fn secrets(facts: &Facts) -> Vec<Verdict> {
    let secrets = &facts.secrets;
    let mut verdicts: Vec<_> = secrets
        .conflicts
        .iter()
        .map(|(name, why)| conflict_verdict(&format!("Secret {name}"), *why))
        .collect();
    let changes = rotation::changes(facts);
    let why = match secrets.outdated {
        true => Some("they are missing or differ from the spec"),
        false => {
            (!changes.is_empty()).then_some("a rotation of credentials can take its next step")
        }
    };
    verdicts.extend(why.map(|why| Verdict::act(Step::WriteSecrets(changes), why)));
    verdicts
}

/// Left alone, the kubelet takes up to a minute to bring a changed Secret into a pod.
fn deliver_files(facts: &Facts) -> Vec<Verdict> {
    let Some(revision) = &facts.secrets.revision else { return Vec::new() };
    let mut verdicts = Vec::new();
    for member in facts.members().filter(|member| member.is_running() && !member.is_terminating()) {
        // An agent that we cannot sign in to may be one that lacks the new files.
        let is_behind = match &member.agent {
            Some(agent) => member.view().is_some() && agent.revision != *revision,
            None => matches!(member.server, Server::Unusable(_)),
        };
        let may_have_originals = facts.secrets.were_copied && member.agent.is_none();
        if (is_behind || may_have_originals)
            && member
                .pod
                .as_ref()
                .is_some_and(|pod| pod.refreshed_revision.as_ref() != Some(revision))
        {
            let step = Step::RefreshMounts { member: member.id, revision: revision.clone() };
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
