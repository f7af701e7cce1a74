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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::*;

    #[test]
    fn a_restarted_primary_lets_replicas_in_once_one_of_its_own_has_answered() {
        let primary = |answered_ms: u64| {
            let replica = line(2, &format!("slave {}", id(1)), "5 connected")
                .replace(" 0 0 ", &format!(" 0 {answered_ms} "));
            let nodes = line(1, "myself,master -", "5 connected 0-16383") + &replica;
            view(1, nodes, "server_time_usec:5000")
        };
        let waiting = SyncPermit::at(Start::AsPrimary, false).after(&primary(4));
        assert_eq!(waiting, SyncPermit::AwaitingReplica(Some(5)));
        assert_eq!(waiting.after(&primary(6)), SyncPermit::Granted);
    }
}
