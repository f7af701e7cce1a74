//! Says what waits for the maintenance window. The stages of that work hold it themselves.

use valkey_operator_api::reason;
use valkey_operator_plan::Finding;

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
        Window::ClosedUntil(opening) => awaited(&facts.held_changes(), *opening),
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
    let fix = "To apply it now, remove spec.maintenanceWindow. To run only the rolling update now, request a restart.";
    let finding = Finding::new(reason::AWAITING_MAINTENANCE_WINDOW, evidence).fix(fix);
    (!changes.is_empty()).then(|| Verdict::warn(finding))
}
