//! How far a copy is behind, from samples of the source's offset.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

/// Writes that are younger are only on their way.
const IN_FLIGHT: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct Lag {
    applied: u64,
    /// The copy has every write from before then.
    current_at: Instant,
    /// The samples that it has not reached.
    ahead: VecDeque<(Instant, u64)>,
}

impl Lag {
    pub fn new(applied: u64, current_at: Instant) -> Self {
        Self { applied, current_at, ahead: VecDeque::new() }
    }

    pub fn sampled(&mut self, asked_at: Instant, offset: u64) {
        self.ahead.push_back((asked_at, offset));
        self.applied(self.applied);
    }

    pub fn applied(&mut self, offset: u64) {
        self.applied = offset;
        while let Some(&(time, _)) = self.ahead.front().filter(|(_, sample)| *sample <= offset) {
            self.current_at = time;
            self.ahead.pop_front();
        }
    }

    pub fn time(&self, now: Instant) -> Duration {
        now.saturating_duration_since(self.current_at)
    }

    pub fn bytes(&self, now: Instant) -> u64 {
        let late = self.ahead.iter().rfind(|(time, _)| *time + IN_FLIGHT <= now);
        late.map_or(0, |(_, offset)| offset.saturating_sub(self.applied))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lag_grows_while_nothing_is_applied_and_leaves_out_what_is_in_flight() {
        let start = Instant::now();
        let at = |seconds| start + Duration::from_secs(seconds);
        let mut lag = Lag::new(0, start);
        (1..=3).for_each(|second| lag.sampled(at(second), second * 100));
        lag.applied(150);
        assert_eq!((lag.time(at(3)).as_secs(), lag.bytes(at(3))), (2, 50));
        lag.applied(300);
        assert_eq!((lag.time(at(3)).as_secs(), lag.bytes(at(3))), (0, 0));
        assert_eq!(lag.time(at(9)).as_secs(), 6);
    }
}
