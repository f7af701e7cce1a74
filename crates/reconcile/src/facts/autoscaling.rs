//! Whether shards or volumes are to grow.

use std::time::Duration;

use valkey_operator_api::AutoscalingStatus;
use valkey_operator_resources::bytes;
use valkey_operator_resources::workload::storage;

use super::Facts;
use crate::autoscaling::quantity;
use crate::snapshot::{Member, Timer};

/// Longer than a spike, and than a server takes to free the keys that it has given away.
const MEMORY_PRESSURE: Duration = Duration::from_secs(30);
/// A volume fills faster than it can be expanded, so this only skips a stale report.
const DISK_PRESSURE: Duration = Duration::from_secs(5);
const MEBIBYTE: u64 = 1 << 20;

impl Facts {
    /// How much of its `maxmemory` the fullest primary uses, if that is over the threshold while no reshard is due.
    pub(crate) fn memory_percent_over_threshold(&self) -> Option<u64> {
        let bounds = self.blueprint.spec.autoscaling.as_ref()?.shards?;
        let primaries = self.shards.iter().filter_map(|shard| self.primary(shard));
        let percents = primaries
            .filter_map(|(_, it)| (100 * it.info.used_memory).checked_div(it.info.max_memory));
        let is_settled =
            self.is_layout_certain() && self.pending_moves().is_empty() && self.may_grow();
        percents.max().filter(|&percent| is_settled && percent >= bounds.threshold_percent.into())
    }

    /// A member whose volume is over the threshold, though it has the size that was last asked for.
    pub(crate) fn volume_over_threshold(&self) -> Option<&Member> {
        let bounds = self.blueprint.spec.autoscaling.as_ref()?.volumes.as_ref()?;
        let wanted = storage(&self.blueprint).filter(|_| self.may_grow())?.bytes;
        self.members().find(|member| {
            let capacity = member.pvc.as_ref().and_then(|pvc| pvc.capacity).unwrap_or_default();
            let disk = member.agent.as_ref().and_then(|agent| agent.disk);
            // A much larger file system is shared with others, and would be no emptier afterwards.
            let is_its_own = disk.is_some_and(|disk| disk.total_bytes / 2 <= capacity);
            member.has_volume()
                && capacity >= wanted
                && is_its_own
                && member.is_disk_above(bounds.threshold_percent.into())
        })
    }

    fn may_grow(&self) -> bool {
        self.is_formed() && !self.blueprint.spec.paused && !self.is_hibernating()
    }

    pub(crate) fn autoscaling_status(&self) -> Option<AutoscalingStatus> {
        let spec = &self.blueprint.spec;
        let bounds = spec.autoscaling.as_ref()?;
        let shards = bounds.shards.map(|bounds| {
            let percent = self
                .memory_percent_over_threshold()
                .filter(|_| self.has_lasted(Timer::MemoryOverThreshold, MEMORY_PRESSURE));
            // Enough to get under the threshold in one reshard, if the keys are spread evenly.
            let needed = u64::from(spec.shards) * percent.unwrap_or_default()
                / u64::from(bounds.threshold_percent.max(1))
                + 1;
            needed.try_into().unwrap_or(u16::MAX).min(bounds.max).max(spec.shards)
        });
        let volume_size =
            bounds.volumes.as_ref().zip(spec.persistence.as_ref()).map(|(bounds, it)| {
                let (size, max) =
                    (bytes(&it.size.0).unwrap_or(0), bytes(&bounds.max.0).unwrap_or(0));
                match size < max && self.has_lasted(Timer::VolumeOverThreshold, DISK_PRESSURE) {
                    true => quantity((size + size / 2).next_multiple_of(MEBIBYTE).min(max)),
                    false => it.size.clone(),
                }
            });
        Some(AutoscalingStatus {
            replicas: bounds.replicas.map(|_| spec.replicas),
            shards,
            volume_size,
        })
    }
}
