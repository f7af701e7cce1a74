//! Observes one Valkey node, and runs topology operations on it.
//!
//! A [`Node`] talks to exactly one address, follows no redirect, and never repeats a command.

mod error;
mod moves;
mod node;

pub use error::Error;
pub use moves::{Limits, copy_functions, move_keys};
pub use node::{Access, Node};
