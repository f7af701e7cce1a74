use crate::NodeView;
use crate::guard::Start;

/// Whether replicas may copy from a server.
///
/// A replica syncs from whatever answers at its primary's address, and drops its own data to do so.
/// So a server refuses until it is known to hold its shard's data.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Admission {
    /// Admitted on getting slots or a full copy.
    Newcomer,
    /// Its claim to its slots is out of date. Admitted on getting a full copy.
    Superseded,
    Admitted,
}

impl Admission {
    pub fn at(start: &Start) -> Self {
        match start {
            Start::AsPrimary | Start::Empty => Self::Admitted,
            Start::Rejoin { .. } => Self::Superseded,
            Start::Plain | Start::Anew | Start::Promote { .. } | Start::Hold(_) => Self::Newcomer,
        }
    }

    #[must_use]
    pub fn after(self, node: &NodeView) -> Self {
        match self {
            _ if node.info.is_synced_replica() => Self::Admitted,
            Self::Newcomer if node.owns_slots() => Self::Admitted,
            // Demoted: from now on, it gets slots only by being promoted.
            Self::Superseded if node.follows().is_some() => Self::Newcomer,
            unchanged => unchanged,
        }
    }
}
