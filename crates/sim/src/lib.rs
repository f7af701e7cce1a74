//! Runs the real stages, safety gate and agent rules against a model of servers, pods, addresses
//! and links.
//!
//! A seed fixes the cluster's shape and a storm of faults, which is followed by a calm. The
//! invariants are checked on the model's true state after every step. See [`Violation`].

mod agent;
mod changes;
mod faults;
mod invariants;
mod keys;
mod kubernetes;
mod operator;
mod recipe;
mod rules;
mod run;
mod steps;
pub mod valkey;
mod world;

pub use invariants::Violation;
pub use keys::Keys;
pub use rules::Rule;
pub use run::{Outcome, Setup, first_failure, settled_snapshot};

/// Time in the model, in milliseconds.
pub type Millis = u64;

/// How far the model moves at a time.
pub const TICK: Millis = 250;
