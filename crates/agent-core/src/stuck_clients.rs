//! When to look for clients that a pause of writes has left stuck.
//!
//! If Valkey 9 has read half of a pipelined command when it pauses a client, it parses the rest only
//! once more bytes arrive. A client that has sent everything then waits for ever, unless it is closed.

use std::time::Duration;

/// Valkey counts idle time in whole seconds, so this is the least that proves a whole one.
pub const IDLE: Duration = Duration::from_secs(2);
const INTERVAL: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct StuckClientChecks {
    /// When the next is due, and the last.
    schedule: Option<(Duration, Duration)>,
}

impl StuckClientChecks {
    /// For a pause that ends within a second.
    pub fn note_pause(&mut self, now: Duration) {
        let next = self.schedule.map_or(now + IDLE, |(next, _)| next);
        self.schedule = Some((next, now + INTERVAL + IDLE));
    }

    pub fn take_due(&mut self, now: Duration) -> bool {
        let Some((_, last)) = self.schedule.filter(|(next, _)| now >= *next) else { return false };
        self.schedule = (now < last).then_some((now + INTERVAL, last));
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn checks_go_on_during_repeated_pauses_and_end_after_the_last() {
        let mut checks = StuckClientChecks::default();
        let is_due = |second: &u64| {
            let now = Duration::from_secs(*second);
            if (1..=3).contains(second) {
                checks.note_pause(now);
            }
            checks.take_due(now)
        };
        assert_eq!((0..20).filter(is_due).collect::<Vec<_>>(), [3, 4, 5, 6]);
    }
}
