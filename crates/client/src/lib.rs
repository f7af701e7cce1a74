//! Observes one Valkey node, and runs topology operations on it.
//!
//! A [`Node`] talks to exactly one address, follows no redirect, and never repeats a command.
//! [`run_plan`] runs a whole plan on several, as `examples/reshard.rs` shows.

mod connections;
mod error;
mod moves;
mod node;
mod plan;

pub use error::Error;
pub use moves::{Limits, copy_functions, delete_libraries, move_keys};
pub use node::{Access, Node};
pub use plan::{RunError, run_plan};
