//! Asks for the snapshots that Valkey would put off until its next save point, up to an hour away.

use std::time::{Duration, Instant};

use anyhow::Result;
use valkey_operator_client::{Error, Node};
use valkey_topology::Persistence;

const RETRY: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Saving {
    /// The newest file is an append-only file, which may no longer be written.
    has_aof: bool,
    asked_at: Option<Instant>,
}

impl Saving {
    pub fn after_loading_aof() -> Self {
        Self { has_aof: true, asked_at: None }
    }

    pub async fn keep_up(
        &mut self,
        server: &Node,
        disk: Persistence,
        has_volume: bool,
    ) -> Result<()> {
        self.has_aof |= disk.aof;
        let relies_on_snapshots = has_volume && !disk.aof;
        let is_due = (relies_on_snapshots && self.has_aof)
            || (disk.snapshot_failed && (relies_on_snapshots || disk.failing));
        if is_due && self.asked_at.is_none_or(|time| time.elapsed() > RETRY) {
            self.asked_at = Some(Instant::now());
            match server.call("BGSAVE", ["SCHEDULE"]).await {
                Ok(_) => self.has_aof = false,
                // Another fork is at work.
                Err(Error::Server(_)) => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }
}
