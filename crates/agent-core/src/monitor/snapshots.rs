//! Asks for the snapshots that Valkey would put off until its next save point, up to an hour away.

use std::time::Duration;

use valkey_topology::Persistence;

use crate::config::{Values, yes_or_no};
use crate::context::Context;

const RETRY: Duration = Duration::from_secs(10);

pub struct Snapshots {
    /// The newest file is an append-only file, which may no longer be written.
    has_aof: bool,
    not_before: Duration,
}

impl Snapshots {
    pub fn new(after_loading: &Values) -> Self {
        Self {
            has_aof: after_loading.get("appendonly") == Some(&yes_or_no(false)),
            not_before: Duration::ZERO,
        }
    }

    pub fn is_due(&mut self, context: &Context, disk: Persistence) -> bool {
        self.has_aof |= disk.aof;
        let relies_on_snapshots = context.config.has_volume && !disk.aof;
        let is_needed = (relies_on_snapshots && self.has_aof)
            || (disk.snapshot_failed && (relies_on_snapshots || disk.failing));
        let is_due = is_needed && context.has_come(self.not_before);
        if is_due {
            self.not_before = context.now.elapsed + RETRY;
        }
        is_due
    }

    pub fn note_saving(&mut self) {
        self.has_aof = false;
    }
}
