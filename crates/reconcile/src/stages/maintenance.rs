//! Says what waits for the maintenance window. The stages of that work hold it themselves.

use valkey_operator_api::{MaintenanceStatus, reason};
use valkey_operator_plan::Finding;

use super::failover::balance;
use crate::facts::{Facts, Window};
use crate::step::Verdict;
use crate::text::time;

pub fn plan(facts: &Facts) -> Vec<Verdict> {
    let verdict = match facts.window() {
        Window::Open => None,
        Window::Invalid(invalid) => Some(Verdict::blocked(
            Finding::new(reason::INVALID_SPEC, invalid.to_string())
                .fix("Correct that field. Until then the window counts as closed."),
        )),
        Window::ClosedUntil(opening) => awaited(&held_changes(facts), *opening),
    };
    Vec::from_iter(verdict)
}

/// Only a warning, so that a GitOps sync does not time out over the days that it may take.
fn awaited(changes: &[String], opening: i64) -> Option<Verdict> {
    let evidence = format!(
        "This waits for the maintenance window at {}: {}",
        time(opening).0,
        changes.join("; ")
    );
    let fix =
        "To have it now, remove spec.maintenanceWindow. For the pods alone, request a restart.";
    let finding = Finding::new(reason::AWAITING_MAINTENANCE_WINDOW, evidence).fix(fix);
    (!changes.is_empty()).then(|| Verdict::warn(finding))
}

pub fn describe(facts: &Facts) -> Option<MaintenanceStatus> {
    facts.blueprint.spec.maintenance_window.as_ref()?;
    let switchover = balance::next_switchover(facts).filter(|_| facts.holds_planned_work()).map(
        |(_, candidate)| format!("a switchover to pod {}, to spread the primaries", candidate.name),
    );
    let next_window = match facts.window() {
        Window::ClosedUntil(opening) => Some(time(*opening)),
        Window::Open | Window::Invalid(_) => None,
    };
    let waiting = held_changes(facts).into_iter().chain(switchover).collect();
    Some(MaintenanceStatus { next_window, waiting })
}

/// What the spec asks for, and has not got yet.
fn held_changes(facts: &Facts) -> Vec<String> {
    let pods = facts.members().filter(|member| facts.is_replacement_held(member)).count();
    let slots: usize = facts.pending_moves().iter().map(|planned| planned.slots.len()).sum();
    let shrinking = facts.active_shards().filter(|shard| facts.is_shrinking_held(shard));
    let shards = facts.blueprint.spec.shards;
    let has_old_settings = facts.members().flat_map(|member| &member.pod).any(|pod| {
        facts.desired.as_ref().is_ok_and(|desired| desired.settings_digest != pod.revision.settings)
    });
    let settings = if has_old_settings { ", which brings the new settings" } else { "" };
    let update = (pods > 0).then(|| format!("a rolling update of {pods} of the pods{settings}"));
    let reshard = (slots > 0 && facts.is_reshard_held())
        .then(|| format!("moving {slots} slots, for a shard count of {shards}"));
    let removals =
        shrinking.map(|shard| format!("a switchover in shard {}, to remove a pod", shard.index));
    update.into_iter().chain(reshard).chain(removals).collect()
}
