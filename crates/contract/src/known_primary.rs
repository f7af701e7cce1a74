use std::collections::BTreeSet;
use std::net::IpAddr;

use serde::{Deserialize, Serialize};

/// In Replication mode: the pods that an agent would send clients to.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Roles {
    /// Absent unless the agent is sure.
    pub primary: Option<IpAddr>,
    /// Those that are in sync with it.
    pub replicas: BTreeSet<IpAddr>,
}

/// In Replication mode: who is primary, as an agent knows it.
///
/// The operator begins each term. Within it only the primary's own agent changes this, so the highest
/// revision is the true one. It is stored in `agent.json`, so fields are only ever added.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct KnownPrimary {
    pub term: u64,
    /// In seconds since 1970. It tells two terms apart whose numbers were counted from a record that has been lost.
    pub began: i64,
    pub revision: u64,
    /// An ordinal, like the next.
    pub primary: u8,
    /// The member that the primary's agent is handing over to.
    pub successor: Option<u8>,
}

impl KnownPrimary {
    pub fn is_of_same_term(self, other: Self) -> bool {
        (self.term, self.began) == (other.term, other.began)
    }

    pub fn is_newer_than(self, other: Self) -> bool {
        (self.term, self.revision) > (other.term, other.revision)
    }

    /// Whether an agent that knows `theirs` is to take this record of the operator's instead.
    pub fn supersedes(self, theirs: Option<Self>) -> bool {
        theirs.is_none_or(|theirs| !theirs.is_of_same_term(self) || self.is_newer_than(theirs))
    }

    #[must_use]
    pub fn handing_over_to(self, successor: u8) -> Self {
        Self { revision: self.revision + 1, successor: Some(successor), ..self }
    }

    /// Whoever first sees the successor as primary works this out, and all get the same.
    #[must_use]
    pub fn handed_over(self) -> Self {
        let primary = self.successor.unwrap_or(self.primary);
        Self { revision: self.revision + 1, primary, successor: None, ..self }
    }

    /// The primary stays. This outranks a successor that takes over too late.
    #[must_use]
    pub fn kept(self) -> Self {
        Self { revision: self.revision + 2, successor: None, ..self }
    }
}
