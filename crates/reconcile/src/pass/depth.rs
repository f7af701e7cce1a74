//! How much the next snapshot has to hold.
//!
//! Every node lists every other, so reading them all grows with the square of the cluster. While a
//! large cluster is settled, only a few are read whole, in rotation. The rest are asked whether their
//! layout has changed. Such a sample can only confirm that there is nothing to do.

use valkey_topology::{ClusterNodes, Info, NodeView};

const SAMPLE: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Depth {
    /// The number counts the samples before this one.
    Sample(usize),
    Whole,
    /// Something has been wrong for long enough to look up events and NetworkPolicies too.
    WithDiagnostics,
}

impl Depth {
    /// Whether a cluster of so many members is ever sampled.
    pub fn samples(members: usize) -> bool {
        members > 2 * SAMPLE
    }

    /// Whether the last view of the member at this position may be used again, if it [has the same layout](has_same_layout).
    pub fn may_abridge(self, position: usize, members: usize) -> bool {
        matches!(self, Self::Sample(round) if (position + round * SAMPLE) % members >= SAMPLE)
    }
}

/// Keeps only the node's own shard.
pub fn abridge(view: &NodeView) -> NodeView {
    let nodes =
        ClusterNodes::new(view.myself().clone(), view.nodes.shard_mates().cloned().collect());
    NodeView::new(view.ip, view.info.clone(), nodes)
}

/// A failover or a move raises the epoch, and a failure lowers the served slots.
pub fn has_same_layout(old: &Info, new: &Info) -> bool {
    fn layout(info: &Info) -> impl PartialEq + '_ {
        (&info.run_id, &info.source, info.current_epoch, info.known_nodes, info.served_slots)
    }
    // Only a whole observation finds out whether a failed snapshot stops writes.
    layout(old) == layout(new) && !new.persistence.snapshot_failed
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_member_is_read_whole_in_its_turn() {
        for members in [17, 24, 500] {
            let is_read = |position, round| !Depth::Sample(round).may_abridge(position, members);
            assert_eq!((0..members).filter(|position| is_read(*position, 3)).count(), SAMPLE);
            let rounds = 5..5 + members.div_ceil(SAMPLE);
            assert!(
                (0..members).all(|position| rounds.clone().any(|round| is_read(position, round)))
            );
        }
    }
}
