//! Keeps a cluster a copy of any Redis or Valkey, however either is sharded, and compares the two.
//!
//! To each of the source's primaries the copier is a replica, and to each of the target's it is a client.
//! All that it must remember is in [checkpoints](checkpoint) beside the data, so it can be restarted anywhere.

mod batch;
mod checkpoint;
mod commands;
mod compare;
mod digest;
mod full_copy;
mod history;
mod lag;
mod outside;
mod progress;
mod rewrite;
mod stream;
mod supervisor;
mod target;

use anyhow::Result;
use valkey_operator_wire::Connection;
use valkey_topology::{Endpoint, SlotSet};

pub use self::compare::compare;
pub use self::outside::Outside;
pub use self::supervisor::Copier;

/// One side of a copy.
pub trait Servers: Sync {
    /// Between them they have each slot once. With cluster mode off, one has them all.
    fn primaries(&self) -> Result<Vec<Primary>>;
    /// Signed in.
    fn connect(&self, endpoint: &Endpoint) -> Result<Connection>;
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Primary {
    pub endpoint: Endpoint,
    pub slots: SlotSet,
}

/// An error that is no fault of the source. A [`Refusal`](valkey_operator_contract::job::Refusal) ends the copy instead.
#[derive(Debug, thiserror::Error)]
enum Pause {
    #[error("{0}")]
    Waiting(String),
    #[error("{0}")]
    Held(String),
}

fn wait<T>(why: impl Into<String>) -> Result<T> {
    Err(Pause::Waiting(why.into()).into())
}
