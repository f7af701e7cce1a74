use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{NodeId, SlotSet};

/// One finding of [`Cluster::check`](crate::Cluster::check).
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Problem {
    /// No node that was observed claims these slots.
    Uncovered(SlotSet),
    ClaimedTwice {
        slots: SlotSet,
        by: [NodeId; 2],
    },
    /// A key-by-key migration is under way, or was abandoned.
    OpenSlots {
        node: NodeId,
        slots: SlotSet,
    },
    /// Some node lists it, and it was not observed.
    Absent(NodeId),
    /// Some node says that most primaries cannot reach it.
    Failed(NodeId),
    /// The observers' entries for the node do not match what it says itself.
    GossipMismatch {
        node: NodeId,
        mismatch: GossipMismatch,
        observers: Vec<NodeId>,
    },
    Loading(NodeId),
    /// The node says that the cluster is down, and so serves nothing.
    Down(NodeId),
    OutOfMemory(NodeId),
    /// The node's last write to disk failed.
    PersistenceFailing(NodeId),
    /// The replica is copying, or has lost its link.
    OutOfSync(NodeId),
    /// This primary has the only current copy of its slots.
    NoReplicaInSync(NodeId),
    /// Losing this host loses every copy of the shard.
    SharedHost {
        primary: NodeId,
        host: String,
    },
    /// Losing this zone loses every copy of the shard.
    SharedZone {
        primary: NodeId,
        zone: String,
    },
}

/// How one node's entry for another falls short. Only the first that applies is reported.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[non_exhaustive]
pub enum GossipMismatch {
    /// There is no entry.
    Unknown,
    /// It has another IP or bus port.
    StaleAddress,
    /// The link is down, or the node is suspected or failed.
    Unheard,
    /// It has another role or other slots.
    Disagreement,
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Uncovered(slots) => write!(f, "no node that answered owns slots {slots}"),
            Self::ClaimedTwice { slots, by: [one, other] } => {
                write!(f, "{one:.8} and {other:.8} both claim slots {slots}")
            }
            Self::OpenSlots { node, slots } => write!(f, "{node:.8} has open slots {slots}"),
            Self::Absent(node) => write!(f, "{node:.8} is listed, and was not observed"),
            Self::Failed(node) => write!(f, "{node:.8} is marked as failed"),
            Self::GossipMismatch { node, mismatch, observers } => {
                let observers: Vec<_> = observers.iter().map(|id| format!("{id:.8}")).collect();
                write!(f, "{node:.8} {mismatch} {}", observers.join(", "))
            }
            Self::Loading(node) => write!(f, "{node:.8} is loading its data"),
            Self::Down(node) => write!(f, "{node:.8} says that the cluster is down"),
            Self::OutOfMemory(node) => write!(f, "{node:.8} refuses writes for lack of memory"),
            Self::PersistenceFailing(node) => write!(f, "{node:.8} cannot write to its disk"),
            Self::OutOfSync(node) => write!(f, "{node:.8} is not in sync with its primary"),
            Self::NoReplicaInSync(node) => write!(f, "{node:.8} has no replica in sync"),
            Self::SharedHost { primary, host } => {
                write!(f, "{primary:.8} and all its replicas are on host {host}")
            }
            Self::SharedZone { primary, zone } => {
                write!(f, "{primary:.8} and all its replicas are in zone {zone}")
            }
        }
    }
}

/// The words between a node and its observer.
impl fmt::Display for GossipMismatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Unknown => "is unknown to",
            Self::StaleAddress => "is listed at another address by",
            Self::Unheard => "is not heard by",
            Self::Disagreement => "is listed with another role or other slots by",
        })
    }
}
