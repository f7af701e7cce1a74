use serde::{Deserialize, Serialize};

use crate::{NodeId, SlotSet};

/// Why a request cannot be planned. Asking again helps only once something has changed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[non_exhaustive]
pub enum Refusal {
    #[error(
        "cannot make {shards} shards of {nodes} nodes: there can be 1 to 16384, each with a node"
    )]
    ShardCount { shards: u16, nodes: usize },
    #[error("{0:.8} is needed, and is not among the nodes that were observed")]
    Unobserved(NodeId),
    #[error("{0:.8} already has keys, slots, replicas or a primary")]
    InUse(NodeId),
    #[error("{0:.8} is not a primary")]
    NotPrimary(NodeId),
    #[error("{0:.8} cannot be its own replica")]
    OwnReplica(NodeId),
    #[error("{0:.8} owns no slots, so there is nothing to fail over")]
    NoSlots(NodeId),
    #[error("{0:.8} and {1:.8} are in different clusters, and a meeting would delete keys")]
    TwoClusters(NodeId, NodeId),
    #[error("no shard is left to take the slots")]
    NoTaker,
    #[error("no node owns slots {0}: create or repair the cluster first")]
    Uncovered(SlotSet),
    #[error("{0:.8} has open slots: repair the cluster first")]
    OpenSlots(NodeId),
    #[error("{to:.8} runs an older Valkey than {from:.8}, and cannot read its data")]
    OlderVersion { from: NodeId, to: NodeId },
    #[error(transparent)]
    MigrationFailed(Box<FailedMigration>),
    #[error("{0:.8} has no replica that holds its data")]
    NoCopy(NodeId),
    #[error("{0:.8} was declared dead, but it answers")]
    StillAnswers(NodeId),
    #[error("{replica:.8} still follows {gone:.8}: fail over to it, or reset it")]
    StillFollowed { gone: NodeId, replica: NodeId },
}

/// An atomic migration that a plan would repeat. The slots stayed with the source.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("moving slots {slots} from {from:.8} to {to:.8} failed: {reason}")]
#[non_exhaustive]
pub struct FailedMigration {
    /// To try again, give this to [`Cluster::retrying`](crate::Cluster::retrying).
    pub job: String,
    pub from: NodeId,
    pub to: NodeId,
    pub slots: SlotSet,
    /// What both ends say.
    pub reason: String,
}
