//! Whether a member's disk would keep its data.

use valkey_operator_contract::DiskUsage;
use valkey_topology::Persistence;

use super::Member;

pub const FULL_PERCENT: u64 = 99;

impl Member {
    /// Whether the member, if in sync, would be a good choice of primary.
    pub(crate) fn is_fit_for_primary(&self) -> bool {
        !self.is_terminating() && self.has_current_files()
    }

    /// After a full sync, the append-only file holds the data only once it has been rewritten.
    pub(crate) fn has_current_files(&self) -> bool {
        self.has_working_disk() && !self.persistence().rewriting
    }

    pub(crate) fn has_working_disk(&self) -> bool {
        !(self.persistence().failing
            || self.lacks_its_snapshot()
            || self.is_disk_above(FULL_PERCENT))
    }

    /// Whether it keeps its data in snapshots, and the last one failed.
    pub(crate) fn lacks_its_snapshot(&self) -> bool {
        let files = self.persistence();
        self.has_volume() && !files.aof && files.snapshot_failed
    }

    pub(crate) fn is_disk_above(&self, percent: u64) -> bool {
        let disk = self.agent.as_ref().and_then(|agent| agent.disk);
        disk.is_some_and(|DiskUsage { used_bytes, total_bytes }| {
            total_bytes > 0 && used_bytes >= total_bytes / 100 * percent
        })
    }

    pub(crate) fn persistence(&self) -> Persistence {
        self.view().map(|view| view.info.persistence).unwrap_or_default()
    }
}
