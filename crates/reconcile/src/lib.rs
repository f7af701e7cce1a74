//! Every decision that valkey-operator makes, as pure functions of a [`Snapshot`].
//!
//! [`pipeline`] turns a snapshot into a plan of [`Step`]s, and `status` turns both into what the
//! user sees. There is no I/O, clock or randomness here, so a simulator runs the same code as the operator.
//!
//! A custom stage reads a [`Snapshot`], answers with [`Verdict`]s, and is inserted into [`pipeline`].
//! [`Step`] and the types in [`snapshot`] grow, so match them with wildcards. They are not marked
//! `non_exhaustive`, because the observer, the executor and the simulator must not overlook an addition.
//!
//! What is hidden from these pages is public only for the other crates of valkey-operator, and may
//! change in any release.

#[doc(hidden)]
pub mod backup;
mod disk;
mod evidence;
mod gate;
#[doc(hidden)]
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
#[doc(hidden)]
pub use layout::{Layout, members_to_announce};
pub use lead::{Lead, Register};
#[doc(hidden)]
pub use memory::Memory;
#[doc(hidden)]
pub use pace::pace;
pub use snapshot::Snapshot;
pub use stages::{pipeline, pipeline_behind};
#[doc(hidden)]
pub use status::{Failure, describe_promotion, status, status_of_failure};
#[doc(hidden)]
pub use step::Order;
pub use step::{Expected, Step};

pub type Pipeline = valkey_operator_plan::Pipeline<Snapshot, Step>;
pub type Plan = valkey_operator_plan::Plan<Step>;
pub type Verdict = valkey_operator_plan::Verdict<Step>;
