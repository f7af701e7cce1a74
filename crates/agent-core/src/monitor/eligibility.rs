use valkey_topology::{Liveness, NodeView};

/// Whether a server may call an election by itself, once it is a replica.
///
/// A primary that is back stays marked as failed for up to two node timeouts. A replica that gets a
/// copy in that time would vote it out while it takes writes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum FailoverEligibility {
    /// It has no copy, or has just got one from a primary that is still marked. Every server starts so.
    #[default]
    Ineligible,
    Eligible,
}

impl FailoverEligibility {
    #[must_use]
    pub fn after(self, node: &NodeView) -> Self {
        let is_fit = match node.owns_slots() {
            // One that is out of touch may be demoted, and get its copy, before it is seen again.
            true => node.info.cluster_ok,
            false => node.info.is_synced_replica(),
        };
        let is_marked = node.primary().is_some_and(|primary| primary.liveness == Liveness::Failed);
        if !is_fit {
            Self::Ineligible
        } else if is_marked && node.info.is_linked_replica() {
            self
        } else {
            Self::Eligible
        }
    }
}
