//! What the threads of a copy tell each other and the operator.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use valkey_operator_contract::job::{CopyProgress, CopyState};
use valkey_topology::SlotSet;

use crate::lag::Lag;

/// What is behind these locks is valid between any two statements.
pub fn lock<T>(shared: &Mutex<T>) -> MutexGuard<'_, T> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}

#[derive(Default)]
pub struct Progress {
    /// Those that run, by the name of their connections.
    pub streams: BTreeMap<String, StreamProgress>,
    /// Why slots have no stream, or last lost theirs.
    pub obstacles: Vec<(SlotSet, CopyState)>,
    pub is_whole: Option<bool>,
    /// Whether every slot has been streaming at once, after which clients may be let in.
    pub was_whole: bool,
    /// Whether the last question about its primaries found nobody to ask.
    pub is_source_unreachable: bool,
    pub skipped_modules: BTreeSet<String>,
}

pub struct StreamProgress {
    pub slots: SlotSet,
    pub phase: Phase,
    /// How many keys the source's primary had when the stream began.
    pub keys: u64,
}

pub enum Phase {
    Connecting,
    Copying { sent: u64 },
    Streaming(Lag),
}

impl Progress {
    pub fn is_streaming(&self) -> bool {
        self.slots_where(|phase| matches!(phase, Phase::Streaming(_))) == SlotSet::all()
    }

    pub fn note_if_whole(&mut self) {
        if self.is_streaming() {
            (self.is_whole, self.was_whole) = (Some(true), true);
        }
    }

    fn slots_where(&self, is_wanted: fn(&Phase) -> bool) -> SlotSet {
        self.streams.values().filter(|it| is_wanted(&it.phase)).map(|it| &it.slots).collect()
    }

    pub fn obstruct(&mut self, slots: SlotSet, state: CopyState) {
        self.obstacles.retain(|(theirs, _)| !theirs.overlaps(&slots));
        self.obstacles.push((slots, state));
    }

    /// Absent unless every slot is streaming.
    pub fn lag(&self, now: Instant) -> Option<(Duration, u64)> {
        let lags = self.streams.values().filter_map(|it| match &it.phase {
            Phase::Streaming(lag) => Some((lag.time(now), lag.bytes(now))),
            Phase::Connecting | Phase::Copying { .. } => None,
        });
        lags.reduce(|a, b| (a.0.max(b.0), a.1 + b.1)).filter(|_| self.is_streaming())
    }

    pub fn summary(&self, now: Instant) -> CopyProgress {
        let unserved =
            SlotSet::all().difference(&self.slots_where(|it| !matches!(it, Phase::Connecting)));
        let obstacles = self.obstacles.iter().filter(|(slots, _)| slots.overlaps(&unserved));
        let state = match () {
            () if self.is_streaming() => CopyState::Streaming,
            () if unserved.is_empty() => CopyState::Copying,
            () => obstacles.map(|(_, state)| state.clone()).max().unwrap_or_default(),
        };
        let sent = |it: &StreamProgress| match it.phase {
            Phase::Connecting => 0,
            Phase::Copying { sent } => sent,
            Phase::Streaming(_) => it.keys,
        };
        let (sent, keys): (u64, u64) =
            (self.streams.values().map(sent).sum(), self.streams.values().map(|it| it.keys).sum());
        let lag = self.lag(now);
        CopyProgress {
            percent: (state == CopyState::Copying)
                .then(|| (sent * 100 / keys.max(1)).min(99) as u8),
            state,
            is_whole: self.is_whole,
            is_source_gone: self.is_source_unreachable && self.streams.is_empty(),
            lag_bytes: lag.map(|(_, bytes)| bytes),
            lag_seconds: lag.map(|(time, _)| time.as_secs()),
            skipped_modules: self.skipped_modules.clone(),
        }
    }
}
