//! Who owns which slots. A node is the authority on its own.

use std::collections::BTreeMap;

use super::Cluster;
use crate::{NodeEntry, NodeId, NodeView, Plan, Refusal, SlotSet, Wait};

impl<'a> Cluster<'a> {
    pub(super) fn unclaimed(&self) -> SlotSet {
        self.owners().map(|node| &node.myself().slots).collect::<SlotSet>().complement()
    }

    /// Every slot that several nodes claim, under at least one pair of them.
    pub(super) fn contested(&self) -> BTreeMap<[NodeId; 2], SlotSet> {
        let rivals = overlapping(self.owners().map(|node| (node, &node.myself().slots)));
        let pairs: BTreeMap<_, _> = rivals
            .into_iter()
            .map(|(one, other)| {
                ([one.id().min(other.id()), one.id().max(other.id())], (one, other))
            })
            .collect();
        let shared = |(ids, (one, other)): (_, (&NodeView, &NodeView))| {
            (ids, one.myself().slots.intersection(&other.myself().slots))
        };
        pairs.into_iter().map(shared).collect()
    }

    /// Every entry, in any view, that has some of these slots.
    pub(super) fn supposed_owners(&self, slots: &SlotSet) -> Vec<&'a NodeEntry> {
        let entries = self.nodes().flat_map(|node| node.nodes.owners());
        entries.filter(|entry| entry.slots.overlaps(slots)).collect()
    }

    /// `None` once no slot has two owners.
    pub(super) fn await_uncontested(&self) -> Result<Option<Plan>, Refusal> {
        let contested: SlotSet = self.contested().values().collect();
        if contested.is_empty() {
            return Ok(None);
        }
        self.require_one_cluster()?;
        Ok(Some(self.meet()?.unwrap_or(Plan::Wait(Wait::OwnerChange(contested)))))
    }

    /// `None` once every slot has one owner. Views are not of one instant, so a slot that has just
    /// moved can seem to have two, or none.
    pub(super) fn await_ownership(&self) -> Result<Option<Plan>, Refusal> {
        let unclaimed = self.unclaimed();
        if unclaimed.is_empty() {
            return self.await_uncontested();
        }
        let supposed = self.supposed_owners(&unclaimed);
        if let Some(absent) = supposed.iter().find(|entry| !self.is_observed(entry.id)) {
            return Err(Refusal::Unobserved(absent.id));
        }
        let ownerless = unclaimed.difference(&supposed.iter().map(|entry| &entry.slots).collect());
        if ownerless.is_empty() {
            Ok(Some(Plan::Wait(Wait::OwnerChange(unclaimed))))
        } else {
            Err(Refusal::Uncovered(ownerless))
        }
    }
}

/// Pairs whose slots overlap: not all, but enough to link every two holders of a slot.
pub(super) fn overlapping<'s, Holder: Copy>(
    holdings: impl Iterator<Item = (Holder, &'s SlotSet)>,
) -> Vec<(Holder, Holder)> {
    let mut runs: Vec<_> =
        holdings.flat_map(|(holder, slots)| slots.ranges().map(move |run| (run, holder))).collect();
    runs.sort_by_key(|(run, _)| *run);
    let (mut pairs, mut furthest) = (Vec::new(), None);
    for ((first, last), holder) in runs {
        if let Some((_, earlier)) = furthest.filter(|(end, _)| first <= *end) {
            pairs.push((earlier, holder));
        }
        if furthest.is_none_or(|(end, _)| last > end) {
            furthest = Some((last, holder));
        }
    }
    pairs
}
