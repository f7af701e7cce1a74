//! Runs the operator's reconcile and the agent's state machine against a model of servers, pods,
//! addresses and links. It holds no decision of its own.
//!
//! A [`Scenario`] is a cluster and a storm of faults, which is followed by a calm. The invariants are
//! checked on the model's true state after every step. See [`Violation`].

mod agent;
mod changes;
mod clients;
mod faults;
mod invariants;
mod keys;
mod kubernetes;
mod operator;
mod recipe;
mod run;
mod scenario;
mod steps;
mod sweep;
pub mod valkey;
mod world;

pub use clients::Harm;
pub use faults::Fault;
pub use invariants::{KnownLimit, Violation};
pub use keys::Keys;
pub use run::{Outcome, settled_snapshot, settled_snapshot_of};
pub use scenario::{Cluster, Place, Scenario, Strike};
pub use sweep::sweep;

/// Time in the model, in milliseconds.
pub type Millis = u64;

/// How far the model moves at a time.
pub const TICK: Millis = 250;
