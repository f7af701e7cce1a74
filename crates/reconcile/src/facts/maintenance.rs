//! Whether planned work may disturb clients now, and what waits until it may.

use std::time::Duration;

use jiff::tz::TimeZone;
use valkey_operator_api::MaintenanceWindow;
use valkey_operator_resources::InvalidSpec;

use super::Facts;
use crate::schedule::Schedule;
use crate::snapshot::{Member, Shard, Timer};

/// A replica that has been out of sync for this long may need the change to catch up.
const LASTING_SHORTAGE: Duration = Duration::from_secs(60);

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Window {
    /// Also where the spec has none.
    #[default]
    Open,
    /// In seconds since 1970.
    ClosedUntil(i64),
    /// It counts as closed.
    Invalid(InvalidSpec),
}

impl Window {
    pub fn at(wanted: &MaintenanceWindow, now: i64) -> Self {
        let invalid = |field: &str, value: &str, why: String| {
            let field = format!("spec.maintenanceWindow.{field}");
            Self::Invalid(InvalidSpec { field, problem: format!("{value:?} is unusable: {why}") })
        };
        let name = wanted.time_zone.as_deref().unwrap_or("UTC");
        let Ok(zone) = TimeZone::get(name) else {
            return invalid("timeZone", name, "it is not a name such as Europe/Berlin".into());
        };
        // An opening that is less than the duration ago, or else the next one.
        let longest_ago = now - 60 * i64::from(wanted.duration_minutes);
        match Schedule::parse(&wanted.schedule, zone).and_then(|it| it.first_after(longest_ago)) {
            Ok(opening) if opening.timestamp().as_second() <= now => Self::Open,
            Ok(opening) => Self::ClosedUntil(opening.timestamp().as_second()),
            Err(why) => invalid("schedule", &wanted.schedule, why),
        }
    }
}

impl Facts {
    pub(super) fn find_window(&self) -> Window {
        let wanted = self.blueprint.spec.maintenance_window.as_ref();
        wanted.map(|wanted| Window::at(wanted, self.unix_seconds)).unwrap_or_default()
    }

    pub(crate) fn window(&self) -> &Window {
        &self.window
    }

    /// A cluster that is new has no clients to disturb, and a restore needs it to be as the spec says.
    pub(crate) fn holds_planned_work(&self) -> bool {
        self.window != Window::Open
            && self.is_formed()
            && !self.is_restoring()
            && self.new_restore_id().is_none()
    }

    /// What the spec asks for, and has not got yet.
    pub(crate) fn held_changes(&self) -> Vec<String> {
        let pods = self.members().filter(|member| self.is_replacement_held(member)).count();
        let slots: usize = self.pending_moves().iter().map(|planned| planned.slots.len()).sum();
        let shrinking = self.active_shards().filter(|shard| self.is_shrinking_held(shard));
        let shards = self.blueprint.spec.shards;
        let has_old_settings = self.members().flat_map(|member| &member.pod).any(|pod| {
            self.desired
                .as_ref()
                .is_ok_and(|desired| desired.settings_digest != pod.revision.settings)
        });
        let settings = if has_old_settings { ", which brings the new settings" } else { "" };
        let update =
            (pods > 0).then(|| format!("a rolling update of {pods} of the pods{settings}"));
        let reshard = (slots > 0 && self.is_reshard_held())
            .then(|| format!("moving {slots} slots, for a shard count of {shards}"));
        let removals = shrinking
            .map(|shard| format!("a switchover in shard {}, to remove a pod", shard.index));
        update.into_iter().chain(reshard).chain(removals).collect()
    }

    /// Whether its pod is outdated, and stays until the window opens.
    pub(crate) fn is_replacement_held(&self, member: &Member) -> bool {
        self.holds_planned_work()
            && self.is_outdated_pod(member)
            && self.shard(member.id.shard).is_some_and(|shard| !self.is_urgent(shard, member))
    }

    /// Whether replacing the pod was requested, is a repair, or ends what cannot be left half done.
    fn is_urgent(&self, shard: &Shard, member: &Member) -> bool {
        let Some(set) = shard.stateful_set() else { return false };
        let is_requested = member.pod.as_ref().is_some_and(|pod| pod.marked_for_restart);
        let is_primary = self.primary(shard).is_some_and(|(primary, _)| primary.id == member.id);
        let has_begun = self.is_of_spec(&set.template);
        let is_well = self.is_in_sync(shard, member) && member.is_ready();
        let is_failing_replica = !is_primary
            && !is_well
            && (has_begun || self.has_lasted(Timer::ShortOfCopies(shard.index), LASTING_SHORTAGE));
        let has_spare = self.blueprint.spec.replicas == 0 && set.size > 1;
        let is_half_done = has_spare || (set.storage.is_some() && self.lacks_pvcs(shard));
        is_requested
            || member.is_losing_its_volume()
            || self.is_stuck(member)
            || self.holds_nothing(shard)
            || is_failing_replica
            || self.cures_lack_of_memory(shard)
            || (has_begun && is_half_done)
    }

    fn cures_lack_of_memory(&self, shard: &Shard) -> bool {
        self.primary(shard).zip(self.desired.as_ref().ok()).is_some_and(|((_, view), desired)| {
            let is_larger = desired.capacity.is_none_or(|bytes| bytes > view.info.max_memory);
            view.info.out_of_memory && (desired.evicts || is_larger)
        })
    }

    /// Moving slots is a repair where a shard has no memory left for writes.
    pub(crate) fn is_reshard_held(&self) -> bool {
        self.holds_planned_work()
            && !self.is_moving_slots()
            && !self.views().any(|view| view.owns_slots() && view.info.out_of_memory)
    }

    /// Whether the shard is to lose its last pod, which takes a switchover because that is primary.
    pub(crate) fn is_shrinking_held(&self, shard: &Shard) -> bool {
        let is_leaving = |primary: &Member| {
            let ordinal = primary.id.ordinal;
            ordinal >= self.blueprint.members_per_shard()
                && shard
                    .stateful_set()
                    .is_some_and(|set| set.size == ordinal + 1 && set.spare != Some(ordinal))
        };
        self.holds_planned_work()
            && !self.holds_nothing(shard)
            && self.primary(shard).is_some_and(|(primary, _)| is_leaving(primary))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    fn seconds(time: &str) -> i64 {
        time.parse::<jiff::Timestamp>().unwrap().as_second()
    }

    fn window(schedule: &str, zone: &str, now: &str) -> Window {
        let wanted = json!({"schedule": schedule, "durationMinutes": 120, "timeZone": zone});
        Window::at(&from_value(wanted).unwrap(), seconds(now))
    }

    #[test]
    fn it_is_open_from_its_time_for_its_duration() {
        let at = |now| window("0 23 * * sat", "UTC", now);
        assert_eq!(at("2027-01-02T22:59:59Z"), Window::ClosedUntil(seconds("2027-01-02T23:00Z")));
        assert_eq!(at("2027-01-02T23:00:00Z"), Window::Open);
        assert_eq!(at("2027-01-03T00:59:59Z"), Window::Open);
        assert_eq!(at("2027-01-03T01:00:00Z"), Window::ClosedUntil(seconds("2027-01-09T23:00Z")));
    }

    #[test]
    fn it_follows_its_zone_through_summer_time() {
        let next = |now| window("30 2 * * *", "Europe/Berlin", now);
        assert_eq!(next("2027-01-04T12:00Z"), Window::ClosedUntil(seconds("2027-01-05T01:30Z")));
        assert_eq!(next("2027-07-04T12:00Z"), Window::ClosedUntil(seconds("2027-07-05T00:30Z")));
        // That night has no 02:30.
        assert_eq!(next("2027-03-27T12:00Z"), Window::ClosedUntil(seconds("2027-03-28T01:00Z")));
    }

    #[test]
    fn an_unusable_one_names_its_field() {
        for (schedule, zone, field) in [
            ("at night", "UTC", "schedule"),
            ("0 0 30 2 *", "UTC", "schedule"),
            ("0 2 * * *", "Berlin", "timeZone"),
        ] {
            let found = window(schedule, zone, "2027-01-04T12:00Z");
            assert!(
                matches!(&found, Window::Invalid(it) if it.field.ends_with(field)),
                "{found:?}"
            );
        }
    }
}
