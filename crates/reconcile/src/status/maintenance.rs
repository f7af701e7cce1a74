//! What waits for the maintenance window, and until when.

use valkey_operator_api::MaintenanceStatus;

use crate::facts::{Facts, Window};
use crate::failover::balancing_switchover;
use crate::text::time;

pub fn describe(facts: &Facts) -> Option<MaintenanceStatus> {
    facts.blueprint.spec.maintenance_window.as_ref()?;
    let held = facts.holds_planned_work().then(|| balancing_switchover(facts)).flatten();
    let switchover = held.map(|(_, candidate)| {
        format!("a switchover to pod {}, to spread the primaries", candidate.name)
    });
    let next_window = match facts.window() {
        Window::ClosedUntil(opening) => Some(time(*opening)),
        Window::Open | Window::Invalid(_) => None,
    };
    let waiting = facts.held_changes().into_iter().chain(switchover).collect();
    Some(MaintenanceStatus { next_window, waiting })
}
