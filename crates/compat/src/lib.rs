//! Translates other operators' resources into a `ValkeyCluster`, and its status back. It does no I/O.
//!
//! ```
//! use serde_json::json;
//! use valkey_operator_compat::Kind;
//!
//! let theirs = json!({"apiVersion": "hyperspike.io/v1", "kind": "Valkey", "metadata": {"name": "db"}, "spec": {"nodes": 5}});
//! let translation = Kind::of(&theirs).expect("a known kind").translate(&theirs, "cluster.local");
//! assert_eq!(translation.cluster["spec"]["shards"], 5);
//! assert!(translation.notes.is_empty());
//! ```

mod amadeus;
mod common;
#[doc(hidden)]
pub mod directives;
#[doc(hidden)]
pub mod draft;
mod hyperspike;
mod kind;
#[doc(hidden)]
pub mod security;
mod status;
mod valkey_io;
mod weight;

use std::fmt;

use serde_json::Value;

pub use crate::kind::Kind;
pub use crate::status::Outcome;

/// What stands for one foreign resource.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Translation {
    /// A `ValkeyCluster` of the same name, with only the fields that are set.
    pub cluster: Value,
    /// The Services that applications know by other names.
    pub services: Vec<Value>,
    /// A PVC in which the other operator would have kept data.
    pub old_claim: Option<String>,
    pub notes: Vec<Note>,
}

/// A field that is not honoured.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Note {
    pub field: String,
    pub why: String,
    /// Whether it concerns security, data, redundancy, memory or placement, so that the translation must not be applied.
    pub blocks: bool,
}

impl fmt::Display for Note {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}.", self.field, self.why)
    }
}
