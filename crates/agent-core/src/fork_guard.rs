//! Keeps a server and its fork within the container's memory limit.
//!
//! Each page that a write touches during a fork is copied, so scattered writes to small keys soon
//! double the memory in use. The kernel would then kill the server together with the fork. So near
//! the limit writes may add only a little each second, and at the limit nothing. The fork is killed if even that fails,
//! or if writes would wait for longer than they do for a stuck server.

use std::time::Duration;

const MIB: u64 = 1 << 20;
/// Page faults copy no more than this in a millisecond.
const FASTEST_GROWTH: u64 = 2 * MIB;
const SHORTEST_INTERVAL: Duration = Duration::from_millis(10);
const LONGEST_INTERVAL: Duration = Duration::from_millis(500);
/// A pause is renewed at this interval, and ends by itself should the agent stall.
const RENEWAL: Duration = Duration::from_millis(100);
pub const PAUSE: Duration = Duration::from_millis(600);
/// How long writes wait for their turn. Common clients give up after 2 s or more.
const TURN_INTERVAL: Duration = Duration::from_secs(1);
/// Writes that need this many turns to get from the first level to the second are not held back.
const TURNS: u64 = 32;

/// The anonymous memory of the container's processes. Pages that they share count once.
#[derive(Clone, Copy, Debug)]
pub struct MemoryUse {
    pub bytes: u64,
    pub has_fork: bool,
}

/// Writes are paused on the shard's primary, because a replica cannot hold back those that it is sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Relief {
    /// For [`PAUSE`].
    PauseWrites,
    ResumeWrites,
    /// Valkey tries again by itself.
    KillFork,
}

pub struct ForkGuard {
    limit: u64,
    /// Absent while writes flow.
    paused_at: Option<Duration>,
    /// Absent below the first level.
    turn: Option<Turn>,
}

#[derive(Clone, Copy)]
struct Turn {
    began: Duration,
    /// Writes are paused for the rest of the turn once this much is in use.
    allowed_bytes: u64,
    /// Then the writes are heavy, and those that have waited all come at once.
    follows_pause: bool,
}

impl ForkGuard {
    pub fn new(limit: u64) -> Self {
        Self { limit, paused_at: None, turn: None }
    }

    /// What to do now, and how soon to measure again.
    pub fn after(
        &mut self,
        MemoryUse { bytes, has_fork }: MemoryUse,
        now: Duration,
        longest_pause: Duration,
    ) -> (Option<Relief>, Duration) {
        // The kernel's own memory and one turn of writes must fit above each level.
        let step = (self.limit / 10).max(32 * MIB);
        let (slow_at, stop_at) =
            (self.limit.saturating_sub(2 * step), self.limit.saturating_sub(step));
        if !has_fork || bytes < slow_at {
            self.turn = None;
            // A fork at most doubles the memory in use.
            let is_safe = !has_fork && 2 * bytes < stop_at;
            let interval = if is_safe { LONGEST_INTERVAL } else { self.interval_at(bytes) };
            return (self.paused_at.take().map(|_| Relief::ResumeWrites), interval);
        }
        let is_overdue = self.paused_at.is_some_and(|time| now >= time + longest_pause);
        if bytes > self.limit / 100 * 97 || is_overdue {
            return (Some(Relief::KillFork), SHORTEST_INTERVAL);
        }
        let turn_from = |bytes| Turn {
            began: now,
            allowed_bytes: bytes + step / TURNS,
            follows_pause: self.paused_at.is_some(),
        };
        let turn = match self.turn {
            None => turn_from(slow_at),
            Some(turn) if now >= turn.began + TURN_INTERVAL => turn_from(bytes),
            Some(turn) => turn,
        };
        self.turn = Some(turn);
        if bytes < turn.allowed_bytes.min(stop_at) {
            let interval =
                if turn.follows_pause { SHORTEST_INTERVAL } else { self.interval_at(bytes) };
            return (self.paused_at.take().map(|_| Relief::ResumeWrites), interval);
        }
        let is_new = self.paused_at.is_none();
        self.paused_at.get_or_insert(now);
        // A replica goes on growing with what its primary has already sent.
        (
            Some(Relief::PauseWrites),
            if is_new || bytes >= stop_at { 2 * SHORTEST_INTERVAL } else { RENEWAL },
        )
    }

    /// In this time the fastest writes use up half of what is free.
    fn interval_at(&self, bytes: u64) -> Duration {
        Duration::from_millis(self.limit.saturating_sub(bytes) / FASTEST_GROWTH / 2)
            .clamp(SHORTEST_INTERVAL, LONGEST_INTERVAL)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LONGEST_PAUSE: Duration = Duration::from_secs(200);

    struct Outcome {
        peak: u64,
        longest_pause_ms: u64,
        is_killed: bool,
    }

    /// A server that holds 65% of the limit forks after a second. Unpaused writes copy this much each millisecond.
    fn fork(limit: u64, fork_ms: u64, growth: u64, obeys: bool) -> Outcome {
        const DELAY_MS: u64 = 10;
        let (mut guard, base) = (ForkGuard::new(limit), limit / 100 * 65);
        let (mut bytes, mut next, mut pending, mut paused_until, mut waiting) =
            (base, 0, None, 0, 0);
        let mut outcome = Outcome { peak: 0, longest_pause_ms: 0, is_killed: false };
        for now in 0..1000 + fork_ms {
            let has_fork = now >= 1000 && !outcome.is_killed;
            if now >= next {
                let (relief, interval) = guard.after(
                    MemoryUse { bytes, has_fork },
                    Duration::from_millis(now),
                    LONGEST_PAUSE,
                );
                (pending, next) = (
                    relief.map(|relief| (now + DELAY_MS, relief)),
                    now + DELAY_MS + 1 + interval.as_millis() as u64,
                );
            }
            match pending.take_if(|(due, _)| *due <= now).map(|(_, relief)| relief) {
                Some(Relief::PauseWrites) if obeys => paused_until = now + PAUSE.as_millis() as u64,
                Some(Relief::ResumeWrites) => paused_until = 0,
                Some(Relief::KillFork) => (outcome.is_killed, bytes) = (true, base),
                _ => {}
            }
            waiting = if now < paused_until { waiting + 1 } else { 0 };
            if has_fork && waiting == 0 {
                bytes = (bytes + growth).min(2 * base);
            }
            (outcome.peak, outcome.longest_pause_ms) =
                (outcome.peak.max(bytes), outcome.longest_pause_ms.max(waiting));
        }
        outcome
    }

    #[test]
    fn a_fork_ends_within_the_limit_however_fast_the_writes_are() {
        for limit in [128 * MIB, 256 * MIB, 1024 * MIB, 16_384 * MIB] {
            for growth in [MIB / 100, MIB / 4, MIB] {
                let outcome = fork(limit, limit / MIB * 10, growth, true);
                assert!(outcome.peak < limit, "{limit} {growth}: {}", outcome.peak);
                assert!(!outcome.is_killed || limit < 256 * MIB, "{limit} {growth}");
            }
        }
    }

    #[test]
    fn writes_get_their_turns_while_there_is_room() {
        assert_eq!(fork(1024 * MIB, 10_000, MIB / 100, true).longest_pause_ms, 0);
        let longest = fork(1024 * MIB, 10_000, MIB / 4, true).longest_pause_ms;
        assert!((900..1300).contains(&longest), "{longest}");
    }

    #[test]
    fn light_writes_are_not_paused_between_the_levels() {
        let outcome = fork(1024 * MIB, 100_000, MIB / 500, true);
        assert!(outcome.peak > 1024 * MIB / 100 * 84, "{}", outcome.peak);
        assert_eq!(outcome.longest_pause_ms, 0);
    }

    #[test]
    fn a_fork_that_grows_despite_the_pause_is_killed_in_time() {
        let outcome = fork(1024 * MIB, 10_000, MIB / 2, false);
        assert!(outcome.is_killed && outcome.peak < 1024 * MIB);
    }

    #[test]
    fn writes_do_not_wait_for_ever_for_a_slow_fork() {
        let outcome = fork(1024 * MIB, 600_000, MIB, true);
        assert!(outcome.is_killed && (200_000..201_000).contains(&outcome.longest_pause_ms));
    }

    #[test]
    fn a_full_server_without_a_fork_is_left_alone() {
        let full = MemoryUse { bytes: 1023 * MIB, has_fork: false };
        assert_eq!(ForkGuard::new(1024 * MIB).after(full, Duration::ZERO, LONGEST_PAUSE).0, None);
    }
}
