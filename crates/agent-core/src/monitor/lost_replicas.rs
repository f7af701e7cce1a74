//! Notices that a replica may have been elected beyond a partition, although its old primary never steps down.

use std::collections::BTreeMap;

use valkey_topology::{NodeEntry, NodeId, NodeView};

/// The replicas that a primary lost touch with while it had no quorum.
#[derive(Clone, Debug, Default)]
pub struct LostReplicas {
    has_served: bool,
    /// With the server's clock at each one's last answer.
    replicas: BTreeMap<NodeId, u64>,
    /// The primary's epoch, and the server's clock when that was first seen.
    epoch: Option<(u64, u64)>,
}

impl LostReplicas {
    pub fn clear(&mut self) {
        self.replicas.clear();
    }

    /// True once, when it turns out that such a replica could not have made the primary step down.
    ///
    /// Either it is gone: forgotten, or still silent when the quorum is back. Or the primary has
    /// taken a new epoch meanwhile, as it does for slots that it imports, and may outrank it.
    pub fn may_have_been_primary(&mut self, node: &NodeView) -> bool {
        let epoch_since = self.note_epoch(node);
        if node.info.cluster_ok {
            self.has_served = true;
            return std::mem::take(&mut self.replicas).into_iter().any(|(id, answered)| {
                node.nodes.get(id).is_none_or(NodeEntry::is_failing) || answered < epoch_since
            });
        }
        // With fewer primaries, the others are no quorum.
        if !self.has_served || node.nodes.owners().count() < 3 {
            return false;
        }
        for mate in node.nodes.shard_mates().filter(|mate| mate.is_failing()) {
            self.replicas.entry(mate.id).or_insert(mate.answered_ms);
        }
        self.replicas.extract_if(.., |id, _| node.nodes.get(*id).is_none()).count() > 0
    }

    /// Returns since when the primary has had its epoch.
    fn note_epoch(&mut self, node: &NodeView) -> u64 {
        let epoch = node.primary().unwrap_or(node.myself()).epoch;
        self.epoch.take_if(|(last, _)| *last != epoch);
        self.epoch.get_or_insert((epoch, node.info.clock_ms)).1
    }
}
