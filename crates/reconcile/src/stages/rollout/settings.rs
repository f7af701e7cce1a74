//! Has each agent try changed settings, and saves those that are in force.

use valkey_operator_api::reason;
use valkey_operator_contract::Outcome;
use valkey_operator_plan::Finding;
use valkey_topology::NodeView;

use crate::facts::Facts;
use crate::snapshot::Member;
use crate::step::{Step, Verdict};

pub fn plan(facts: &Facts) -> Vec<Verdict> {
    let Some(desired) = facts.desired.as_ref().ok().filter(|_| facts.is_formed()) else {
        return Vec::new();
    };
    let is_start_blocked = facts.memory_cut(desired).is_some();
    // Settings that follow from a new pod's memory are not for an old one.
    let is_fit = |member: &Member| {
        !is_start_blocked
            && member
                .pod
                .as_ref()
                .is_some_and(|pod| pod.revision.spec_digest == desired.spec_digest)
    };
    let has_them = |member: &Member| {
        member.agent.as_ref().is_some_and(|agent| agent.settings == desired.settings_digest)
    };
    let is_primary = |member: &Member| member.view().is_some_and(NodeView::owns_slots);
    let waiting: Vec<_> = facts
        .members()
        .filter(|member| member.can_try_settings() && is_fit(member) && !has_them(member))
        .collect();
    let canary = waiting
        .iter()
        .filter(|member| !facts.is_outdated_pod(member))
        .min_by_key(|member| is_primary(member))
        .filter(|_| !facts.members().any(has_them));
    // A change that a scratch server survives can still crash one with data and clients.
    let is_turn = |member: &Member| match canary {
        Some(canary) => canary.id == member.id,
        None => {
            !is_primary(member)
                || waiting.iter().all(|other| {
                    other.id.shard != member.id.shard
                        || other.id == member.id
                        || facts.is_outdated_pod(other)
                })
        }
    };
    let each = |member: &Member| {
        let pod = member.pod.as_ref()?;
        let apply = is_fit(member) && (has_them(member) || is_turn(member));
        if has_them(member) {
            let step = Step::SavePodSettings { member: member.id, uid: pod.uid.clone() };
            return (apply && pod.revision.settings != desired.settings_digest)
                .then(|| Verdict::act(step, "they have been applied"));
        }
        let is_due = match facts.dry_run_outcome(member) {
            None => true,
            Some(Outcome::Live) => apply,
            Some(Outcome::NeedsRestart(_) | Outcome::Refused(_) | Outcome::Unsupported(_)) => false,
        };
        is_due.then(|| {
            Verdict::act(
                Step::Configure { member: member.id, apply },
                "the spec has other settings",
            )
        })
    };
    let mut verdicts: Vec<_> =
        facts.members().filter(|member| member.can_try_settings()).filter_map(each).collect();
    let mut due = facts.members().filter(|member| !facts.is_replacement_held(member));
    let cause = due.find_map(|member| match facts.dry_run_outcome(member)? {
        Outcome::NeedsRestart(name) => {
            Some(format!("Valkey cannot change {name} while it runs, so it takes a rolling update"))
        }
        _ => None,
    });
    verdicts.extend(cause.map(|cause| Verdict::wait(Finding::new(reason::ROLLING, cause))));
    verdicts
}
