//! Starts scheduled backups, and says when they go wrong.

use valkey_operator_api::reason;
use valkey_operator_plan::Finding;
use valkey_operator_resources::job;

use crate::facts::{Facts, last_due};
use crate::snapshot::Backup;
use crate::step::{Step, Verdict};

pub fn plan(facts: &Facts) -> Vec<Verdict> {
    let spec = &facts.blueprint.spec;
    let Some(schedule) = spec.backup.as_ref().and_then(|policy| policy.schedule.as_ref()) else {
        return Vec::new();
    };
    let (due, stamp) = match due(facts, "schedule", schedule) {
        Ok(due) => due,
        Err(finding) => return vec![Verdict::blocked(finding)],
    };
    let latest = facts.scheduled().rfind(|backup| backup.is_finished || backup.error.is_some());
    let warning = latest.and_then(|backup| {
        Some(Finding::new(
            reason::BACKUP_FAILED,
            format!("ValkeyBackup {}: {}", backup.name, backup.error.as_ref()?),
        ))
    });
    let name = job::scheduled_name(&facts.blueprint, &stamp);
    // One that is stuck on a destination that has since been corrected must not hold up the next.
    let is_over = |backup: &Backup| {
        backup.is_finished
            || backup.destination.as_ref() != spec.backup.as_ref().map(|policy| &policy.destination)
    };
    let is_due = facts.last_scheduled().is_none_or(|last| last < due)
        && facts.scheduled().all(|backup| is_over(backup) && backup.name != name);
    let start =
        (is_due && facts.is_formed() && facts.closure().is_none() && !spec.paused).then(|| {
            Verdict::act(
                Step::StartBackup { name, is_scheduled: true },
                "spec.backup.schedule asks for it",
            )
        });
    warning.map(Verdict::warn).into_iter().chain(start).collect()
}

/// The latest time that this field of `spec.backup` names.
pub fn due(facts: &Facts, field: &str, schedule: &str) -> Result<(i64, String), Finding> {
    last_due(schedule, facts.unix_seconds).map_err(|why| {
        Finding::new(
            reason::INVALID_SPEC,
            format!("spec.backup.{field} {schedule:?} is unusable: {why}"),
        )
        .fix("Give five cron fields, such as \"0 3 * * *\".")
    })
}
