//! Slot math, reply parsers, safety rules and planners for Valkey Cluster. Nothing here does I/O.
//!
//! Parse what nodes say into [`NodeView`]s, ask a [`planner`] for [`Operation`]s, run them with any
//! client, and look again. The [`guard`] rules decide what one node may do when it starts or stops.
//!
//! ```
//! use valkey_topology::{ClusterNodes, Slot};
//!
//! let reply = "f6c1101aafc64ef8b5a00bf8f110aba1f76118bc 10.0.0.1:6379@16379 myself,master - 0 0 1 connected 0-16383";
//! let nodes: ClusterNodes = reply.parse()?;
//! assert!(nodes.myself().slots.contains(Slot::of_key(b"{user}:1")));
//! # Ok::<(), valkey_topology::ParseError>(())
//! ```

pub mod guard;
mod id;
mod info;
mod migration;
mod nodes;
mod operation;
pub mod planner;
mod slot;
mod view;

pub use id::NodeId;
pub use info::{Info, Persistence, Position, Upstream, Version};
pub use migration::{Migration, MigrationState};
pub use nodes::{Address, ClusterNodes, Liveness, NodeEntry, OpenSlot, Role};
pub use operation::{Failover, Operation};
pub use slot::{Slot, SlotSet};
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
