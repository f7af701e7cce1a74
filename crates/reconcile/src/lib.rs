//! Every decision that valkey-operator makes, as pure functions of a [`Snapshot`].
//!
//! A reconcile reads one way, and no module imports from a later one:
//!
//! 1. [`snapshot`] is what was observed, and [`Step`] is what can be done.
//! 2. [`Facts`] is what follows from a snapshot.
//! 3. `failover` decides who may become primary.
//! 4. The stages plan steps, the [`SafetyGate`] reviews them, and `status` tells the user.
//! 5. [`pipeline`] puts the stages in order, and `pass` runs it.
//!
//! There is no I/O, clock or randomness here, so a simulator runs the same code as the operator.
//!
//! A custom stage reads the [`Snapshot`] or the [`Facts`], answers with [`Verdict`]s, and is inserted into [`pipeline`].
//! [`Step`] and the types in [`snapshot`] grow, so match them with wildcards. They are not marked
//! `non_exhaustive`, because the observer, the executor and the simulator must not overlook an addition.
//!
//! What is hidden from these pages is public only for the other crates of valkey-operator, and may
//! change in any release.

#[doc(hidden)]
pub mod autoscaling;
mod availability;
#[doc(hidden)]
pub mod backup;
mod facts;
mod failover;
mod gate;
#[doc(hidden)]
pub mod inventory;
#[doc(hidden)]
pub mod pass;
mod pipeline;
mod schedule;
pub mod snapshot;
mod stages;
mod status;
mod step;
mod text;

pub use facts::Facts;
#[doc(hidden)]
pub use facts::extent;
pub use gate::SafetyGate;
pub use pipeline::{Pipeline, pipeline, pipeline_behind};
pub use snapshot::{PrimaryRecord, Snapshot};
#[doc(hidden)]
pub use stages::diagnosis::servers::describe_kill;
#[doc(hidden)]
pub use status::{Failure, ReconcileFailure, describe_promotion, status, status_of_failure};
#[doc(hidden)]
pub use step::Order;
pub use step::{Expected, KeyringChange, Plan, Step, Verdict};
