#![doc = include_str!("../README.md")]

mod cluster;

mod id;
mod info;
mod migration;
mod nodes;
mod operation;
mod plan;
pub mod planner;
mod problem;
mod refusal;
mod slot;
mod standalone;
mod view;

pub use cluster::{Cluster, OldPrimary, Place};
pub use id::NodeId;
pub use info::{Clients, Info, Persistence, Position, Replica, Upstream, Version};
pub use migration::{Migration, MigrationState};
pub use nodes::{Address, ClusterNodes, Liveness, NodeEntry, OpenSlot, Role};
pub use operation::{Failover, Operation};
pub use plan::{Action, Plan, Wait};
pub use problem::{GossipMismatch, Problem};
pub use refusal::{FailedMigration, Refusal};
pub use slot::{Slot, SlotSet};
pub use standalone::{Endpoint, RoleChange, SWITCHOVER_TIMEOUT};
pub use view::NodeView;

/// A reply that is not what Valkey writes.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("expected {expected}, found {found:?}")]
pub struct ParseError {
    expected: &'static str,
    found: String,
}

impl ParseError {
    fn new(expected: &'static str, found: &str) -> Self {
        Self { expected, found: found.chars().take(80).collect() }
    }
}
