//! Whether a member's disk would keep its data.

use valkey_operator_contract::{DataState, DiskUsage};
use valkey_topology::Persistence;
use valkey_topology::planner::DiskState;

use super::Member;

pub const FULL_PERCENT: u64 = 99;

impl Member {
    /// Only its agent knows that a volume is full.
    pub(crate) fn disk_state(&self) -> DiskState {
        match self.has_working_disk() {
            false => DiskState::Failing,
            true if self.persistence().rewriting || self.has_unloaded_files() => {
                DiskState::Rewriting
            }
            true => DiskState::Current,
        }
    }

    /// Whether its volume has data that its server was started without. Its agent loads that unless a full sync comes.
    pub(crate) fn has_unloaded_files(&self) -> bool {
        let looks_unloaded = self.view().is_some_and(DataState::may_be_unloaded_by);
        match &self.agent {
            Some(agent) => {
                agent.has_unloaded_files || (agent.has_skipped_load_in_vain && looks_unloaded)
            }
            None => self.has_volume() && looks_unloaded,
        }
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
