//! When backups were taken, and when the next is due.

use jiff::tz::TimeZone;
use valkey_operator_api::{BackupSummary, Promotion, PromotionCause};

use super::Facts;
use crate::schedule::Schedule;
use crate::snapshot::Backup;
use crate::text::time;

const LOSSES_KEPT: usize = 100;

/// The latest time that the schedule names, in seconds and as it appears in a name.
pub fn last_due(schedule: &str, now: i64) -> Result<(i64, String), String> {
    let due = Schedule::parse(schedule, TimeZone::UTC)?.latest_until(now)?;
    Ok((due.timestamp().as_second(), due.strftime("%Y%m%d%H%M").to_string()))
}

impl Facts {
    pub(crate) fn scheduled(&self) -> impl DoubleEndedIterator<Item = &Backup> {
        self.backups.iter().filter(|backup| backup.is_scheduled)
    }

    /// Status remembers one that has been deleted, so that it is not taken again.
    pub(crate) fn last_scheduled(&self) -> Option<i64> {
        let remembered = self
            .previous
            .backup
            .as_ref()
            .and_then(|summary| Some(summary.last_schedule_time.as_ref()?.0.as_second()));
        self.scheduled().map(|backup| backup.created).chain(remembered).max()
    }

    /// When the schedule first asks for a backup after the last that succeeded, in seconds since 1970.
    #[doc(hidden)]
    pub fn next_backup_due(&self) -> Option<i64> {
        let schedule = self.blueprint.spec.backup.as_ref()?.schedule.as_ref()?;
        let schedule =
            Schedule::parse(schedule, TimeZone::UTC).ok().filter(|_| !self.is_hibernating())?;
        let last = self.backup_summary(&[]).and_then(|summary| summary.last_success_time);
        let Some(last) = last else { return Some(0) };
        Some(schedule.first_after(last.0.as_second()).ok()?.timestamp().as_second())
    }

    pub(crate) fn backup_summary(&self, promotions: &[Promotion]) -> Option<BackupSummary> {
        let mut summary = BackupSummary {
            last_schedule_time: self.last_scheduled().map(time),
            ..self.previous.backup.clone().unwrap_or_default()
        };
        let newest = self
            .backups
            .iter()
            .filter_map(|backup| Some((Some(time(backup.completed?)), &backup.name)))
            .max();
        if let Some((completed, name)) =
            newest.filter(|(completed, _)| *completed >= summary.last_success_time)
        {
            (summary.last_success_time, summary.last_success) = (completed, Some(name.clone()));
        }
        if summary == BackupSummary::default() {
            return None;
        }
        // Promotions leave status as others come.
        let is_loss = |promotion: &&Promotion| promotion.cause == PromotionCause::DataLost;
        summary.losses.extend(promotions.iter().filter(is_loss).map(|loss| loss.time.clone()));
        summary.losses.sort();
        summary.losses.dedup();
        summary.losses.drain(..summary.losses.len().saturating_sub(LOSSES_KEPT));
        Some(summary)
    }
}

#[cfg(test)]
mod tests {
    use super::last_due;

    /// Friday 2026-12-25 12:00:30.
    const NOW: i64 = 1_798_200_030;

    #[test]
    fn the_latest_time_is_found() {
        let cases = [
            ("* * * * *", "202612251200"),
            ("0 3 * * *", "202612250300"),
            (" 0/20  13 * * mon", "202612211340"),
            ("@daily", "202612250000"),
            ("0 0 29 2 *", "202402290000"),
        ];
        for (schedule, stamp) in cases {
            assert_eq!(last_due(schedule, NOW).unwrap().1, stamp, "{schedule}");
        }
    }

    #[test]
    fn nonsense_is_refused() {
        for schedule in [
            "nightly",
            "* * * * * *",
            "61 * * * *",
            "0 0 30 2 *",
            "TZ=Europe/Paris 0 3 * * *",
            "é * * * *",
        ] {
            assert!(last_due(schedule, NOW).is_err(), "{schedule}");
        }
    }
}
