//! Whether the pods may stop, as `spec.hibernated` asks.

use super::Facts;
use crate::snapshot::{Member, Shard};

impl Facts {
    /// Whether the pods are to stop, or have.
    pub fn is_hibernating(&self) -> bool {
        self.is_hibernating
    }

    /// What must be true before they may.
    pub(crate) fn keeps_awake(&self) -> Option<&'static str> {
        let has_begun = self
            .shards
            .iter()
            .filter_map(Shard::stateful_set)
            .any(|stateful_set| stateful_set.size == 0);
        let is_unsaved = self.views().any(|view| {
            view.info.persistence.rewriting
                || (view.owns_slots() && !view.info.persistence.is_working())
        });
        if self.blueprint.spec.persistence.is_none()
            || self.shards.iter().any(|shard| self.lacks_pvcs(shard))
        {
            Some("every pod has a volume")
        } else if has_begun {
            None
        } else if self.members().any(Member::is_losing_its_volume) {
            Some("the pods whose PVCs are being deleted have been replaced")
        } else if self.shards.iter().any(is_removing_replica) || self.has_just_deleted_a_pod() {
            Some("those that are being removed have gone")
        } else if self.is_moving_slots() {
            Some("the slots that are moving have arrived")
        } else {
            is_unsaved.then_some("every server has its data on disk")
        }
    }

    /// If that was for a rebuild, the watch has yet to show that its PVC goes too.
    fn has_just_deleted_a_pod(&self) -> bool {
        !self.history.deleted.is_empty()
    }
}

/// A stopping primary would switch over to it.
fn is_removing_replica(shard: &Shard) -> bool {
    shard.live().any(|(member, _)| shard.kept().all(|kept| kept.id != member.id))
}
