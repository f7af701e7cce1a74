//! Every decision that valkey-operator makes, as pure functions of a [`Snapshot`].
//!
//! [`pipeline`] turns a snapshot into a plan of [`Step`]s, and [`status()`] turns both into what the
//! user sees. There is no I/O, clock or randomness here, so a simulator runs the same code as the operator.

pub mod backup;
mod evidence;
mod gate;
pub mod inventory;
mod layout;
mod lead;
mod memory;
mod moves;
mod pace;
mod rollout;
pub mod snapshot;
mod stages;
mod status;
mod step;
mod succession;

pub use gate::SafetyGate;
pub use layout::Layout;
pub use lead::{Lead, Register};
pub use memory::Memory;
pub use pace::pace;
pub use snapshot::Snapshot;
pub use stages::{pipeline, pipeline_behind};
pub use status::{Failure, describe_promotion, status, status_of_failure};
pub use step::{Expected, Order, Step};

pub type Pipeline = valkey_operator_plan::Pipeline<Snapshot, Step>;
pub type Plan = valkey_operator_plan::Plan<Step>;
pub type Verdict = valkey_operator_plan::Verdict<Step>;
