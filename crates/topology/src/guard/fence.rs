use std::time::Duration;

use crate::NodeView;

/// A fenced primary stops taking writes once no replica has answered for this long. Valkey counts in
/// whole seconds, so it can take up to two seconds more.
pub const FENCE_LAG: Duration = Duration::from_secs(2);

/// How long a grant lets a fenced primary take writes with no replica.
pub const WRITE_LEASE: Duration = Duration::from_secs(5);

impl NodeView {
    /// A lone shard has no majority to lose, so its primary must stop when it loses its replicas.
    pub fn sees_single_shard(&self) -> bool {
        self.nodes.owners().count() <= 1
    }

    /// Whether this replica has heard from its primary so lately that it would keep a fence open.
    pub fn is_fed(&self) -> bool {
        self.info
            .upstream
            .is_some_and(|link| link.linked && link.silent_seconds < FENCE_LAG.as_secs())
    }
}

/// How much a primary may buffer for a replica during a full sync.
///
/// A sync takes longer the more data there is, and starts again when the buffer overflows. Half of the
/// spare memory is left to the fork.
pub fn replica_buffer(data_bytes: u64, memory_bytes: u64) -> u64 {
    const MIB: u64 = 1 << 20;
    let room = memory_bytes.saturating_sub(data_bytes) / 2;
    room.min(data_bytes.saturating_mul(2).max(1024 * MIB)).max(4 * MIB)
}
