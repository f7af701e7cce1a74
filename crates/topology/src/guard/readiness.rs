use std::fmt;
use std::time::Duration;

use crate::{Liveness, NodeView};

/// Longer than a failover takes, so that a replica does not flap while its primary's death is noticed.
const LINK_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum NotReady {
    Loading(u8),
    NotJoined,
    NotAdmitted,
    Syncing,
    CutOff,
}

/// Whether a node has joined and holds a full copy.
///
/// The answer is local on purpose. A replica stays ready when its primary dies, or the best copy would
/// look disposable; and the cluster's state is ignored, or one lost shard would empty every Service.
///
/// `unlinked_for` is how long a replica's link has been down while its primary was alive.
pub fn readiness(
    node: &NodeView,
    serves_replicas: bool,
    unlinked_for: Duration,
) -> Result<(), NotReady> {
    if let Some(percent) = node.info.loading {
        return Err(NotReady::Loading(percent));
    }
    match node.info.upstream {
        None if !node.owns_slots() => Err(NotReady::NotJoined),
        None if !serves_replicas => Err(NotReady::NotAdmitted),
        Some(_) if !node.info.is_synced_replica() => Err(NotReady::Syncing),
        Some(_) if node.is_cut_off() && unlinked_for > LINK_TIMEOUT => Err(NotReady::CutOff),
        None | Some(_) => Ok(()),
    }
}

impl NodeView {
    /// A replica whose link is down though the bus says that its primary is alive.
    pub fn is_cut_off(&self) -> bool {
        self.info.upstream.is_some_and(|upstream| !upstream.linked)
            && self.primary().is_some_and(|primary| primary.liveness == Liveness::Alive)
    }
}

impl fmt::Display for NotReady {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Loading(percent) => write!(f, "loading its data, {percent}% done"),
            Self::NotJoined => f.write_str("has not joined the cluster"),
            Self::NotAdmitted => f.write_str("may have been replaced as primary"),
            Self::Syncing => f.write_str("copying from its primary"),
            Self::CutOff => f.write_str("cannot replicate from its primary, which is alive"),
        }
    }
}
