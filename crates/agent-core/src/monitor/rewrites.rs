//! Puts off rewrites of the append-only file while keys come or go in bulk, as in a restore or a move of slots.
//!
//! Valkey would begin each rewrite as the last one ends, and those would take as much processor time as the keys do.

use std::time::Duration;

use valkey_operator_contract::DiskUsage;
use valkey_topology::Info;

use crate::config::Values;
use crate::context::Context;

/// 0 turns automatic rewrites off.
const GROWTH: &str = "auto-aof-rewrite-percentage";
const USUAL_GROWTH: &str = "100";
/// The number of keys is compared at this interval, and is changing in bulk if it differs by so many.
const INTERVAL: Duration = Duration::from_secs(2);
const BULK_KEYS: u64 = 50_000;

pub struct Rewrites {
    /// When the keys were last counted, and how many there were.
    counted: Option<(Duration, u64)>,
    is_bulk: bool,
    /// Absent while that is unknown.
    are_put_off: Option<bool>,
}

impl Rewrites {
    pub fn new() -> Self {
        Self { counted: None, is_bulk: false, are_put_off: Some(false) }
    }

    /// Whether to put them off from now on, if the server has to be told.
    pub fn observe(&mut self, context: &Context, info: &Info) -> Option<bool> {
        if self.counted.is_none_or(|(time, _)| context.since(time) >= INTERVAL) {
            let before = self.counted.replace((context.now.elapsed, info.keys));
            self.is_bulk = before.is_some_and(|(_, keys)| keys.abs_diff(info.keys) >= BULK_KEYS);
        }
        // The rewrite that follows needs room too.
        let has_room = |DiskUsage { used_bytes, total_bytes }| {
            info.persistence.aof_bytes <= total_bytes.saturating_sub(used_bytes) / 3
        };
        let wanted = self.is_bulk
            && info.persistence.aof
            && context.status.disk.is_some_and(has_room)
            && context.config.settings.get(&[GROWTH]).is_none();
        self.are_put_off.take_if(|applied| *applied != wanted);
        self.are_put_off.is_none().then_some(wanted)
    }

    pub fn values(context: &Context, are_put_off: bool) -> Values {
        let usual = context.config.settings.get(&[GROWTH]).unwrap_or(USUAL_GROWTH);
        Values::from([(GROWTH, if are_put_off { "0" } else { usual }.to_owned())])
    }

    pub fn note_applied(&mut self, are_put_off: bool) {
        self.are_put_off = Some(are_put_off);
    }
}
