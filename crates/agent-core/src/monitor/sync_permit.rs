use valkey_topology::NodeView;

use crate::start::Start;

/// Whether replicas may copy from a server.
///
/// A replica syncs from whatever answers at its primary's address, and drops its own data to do so.
/// So a server refuses until it is known to hold its shard's data.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SyncPermit {
    /// Granted on getting slots or a full copy.
    Pending,
    /// Its claim to its slots is out of date. Granted on getting a full copy.
    Replaced,
    /// A primary that has restarted, with its clock when first seen. It may have been replaced, and have
    /// got the address of its replacement. Granted once a node that follows it by ID has answered.
    AwaitingReplica(Option<u64>),
    Granted,
}

impl SyncPermit {
    pub fn at(start: Start, is_replication_mode: bool) -> Self {
        match start {
            Start::AsPrimary | Start::Empty if is_replication_mode => Self::Granted,
            Start::AsPrimary | Start::Empty => Self::AwaitingReplica(None),
            Start::AsFormerPrimary { .. } => Self::Replaced,
            Start::NoSlots | Start::ResetIdentity => Self::Pending,
        }
    }

    #[must_use]
    pub fn after(self, node: &NodeView) -> Self {
        match self {
            _ if node.info.is_synced_replica() => Self::Granted,
            Self::Pending if node.owns_slots() => Self::Granted,
            // Demoted: from now on, it gets slots only by being promoted.
            Self::Replaced if node.follows().is_some() => Self::Pending,
            Self::AwaitingReplica(since) => {
                let since = since.unwrap_or(node.info.clock_ms);
                let mut replicas =
                    node.nodes.peers().filter(|peer| peer.follows() == Some(node.id()));
                match replicas.any(|replica| replica.answered_ms > since) {
                    true => Self::Granted,
                    false => Self::AwaitingReplica(Some(since)),
                }
            }
            unchanged => unchanged,
        }
    }
}
