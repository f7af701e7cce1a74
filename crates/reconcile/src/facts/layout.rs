//! Which slots are each shard's, whether or not its members answer.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use valkey_topology::{NodeEntry, NodeId, NodeView, Role, SlotSet};

use super::Facts;
use crate::snapshot::{Member, Shard};

#[derive(Clone, Debug, Default)]
pub struct Layout {
    /// By shard. They do not overlap.
    slots: Vec<SlotSet>,
    /// While some slots are nobody's for certain: the shards that have none for certain.
    guessed: BTreeSet<u16>,
    /// One of those may have data that we cannot see.
    is_unsure: bool,
}

impl Facts {
    /// The slots that the shard owns, last owned, or is to start with.
    pub(crate) fn slots_of(&self, shard: &Shard) -> &SlotSet {
        &self.layout.slots[usize::from(shard.index)]
    }

    /// A shard that is new or has been drained.
    pub(crate) fn is_empty_shard(&self, shard: &Shard) -> bool {
        self.slots_of(shard).is_empty()
            && !self.layout.is_unsure
            && !shard.live().any(|(_, view)| view.owns_slots())
    }

    /// The shards that have data to serve and to protect.
    pub(crate) fn shards_with_data(&self) -> impl Iterator<Item = &Shard> {
        self.shards.iter().filter(|shard| !self.is_empty_shard(shard))
    }

    /// The shards whose primary votes.
    pub(crate) fn voting_shards(&self) -> impl Iterator<Item = &Shard> {
        self.shards.iter().filter(|shard| !self.slots_of(shard).is_empty())
    }

    pub(crate) fn is_single_shard(&self) -> bool {
        self.voting_shards().count() == 1
    }

    /// The shards that need their pods: all but those that have been drained for good.
    pub(crate) fn active_shards(&self) -> impl Iterator<Item = &Shard> {
        self.shards.iter().filter(|shard| shard.wanted || !self.is_empty_shard(shard))
    }

    /// Members of other shards that could turn out to own the slots that this one is guessed to have.
    pub(crate) fn possible_owners(&self, shard: &Shard) -> impl Iterator<Item = &Member> {
        let (guessed, index) = (&self.layout.guessed, shard.index);
        self.members().filter(move |member| {
            member.id.shard != index
                && guessed.contains(&index)
                && guessed.contains(&member.id.shard)
        })
    }

    /// The shard that has, or last had, a member with this node ID.
    pub(crate) fn shard_of_node(&self, id: NodeId) -> Option<&Shard> {
        match self.member_with(id) {
            Some((member, _)) => self.shard(member.id.shard),
            None => {
                self.shards.iter().find(|shard| self.recorded_ids(shard).any(|past| past == id))
            }
        }
    }

    fn recorded_ids(&self, shard: &Shard) -> impl Iterator<Item = NodeId> {
        let records = self.previous_status(shard).into_iter().flat_map(|past| &past.members);
        records.filter_map(|past| past.node_id.as_ref()?.parse().ok())
    }

    pub(super) fn find_layout(&self) -> Layout {
        if self.is_replication_mode() {
            let slots = self
                .shards
                .iter()
                .map(|shard| if shard.wanted { SlotSet::all() } else { SlotSet::default() });
            return Layout { slots: slots.collect(), ..Layout::default() };
        }
        let live: BTreeSet<_> = self.views().map(NodeView::id).collect();
        let mut slots =
            settle(self.shards.iter().map(|shard| self.evidence(shard, &live)).collect());
        let mut rest = slots.iter().collect::<SlotSet>().complement();
        let claims = || self.views().flat_map(|view| view.nodes.owners());
        if !rest.is_empty() {
            // Nodes are asked one after another, so slots that have just moved can seem to be nobody's.
            rest = rest.difference(
                &claims()
                    .filter(|claim| live.contains(&claim.id))
                    .map(|claim| &claim.slots)
                    .collect(),
            );
        }
        if rest.is_empty() {
            return Layout { slots, ..Layout::default() };
        }

        let blank: Vec<_> = self
            .shards
            .iter()
            .filter(|shard| {
                slots[usize::from(shard.index)].is_empty()
                    && (shard.wanted || self.may_have_hidden_data(shard))
            })
            .collect();
        // With kept volumes and no status, the nodes that are up know the others only by ID.
        let mut unexplained =
            settle(claims().map(|claim| (claim.epoch, claim.slots.intersection(&rest))).collect());
        unexplained.retain(|claim| !claim.is_empty());
        unexplained.sort_by_key(|claim| claim.ranges().next());
        let unclaimed = rest.difference(&unexplained.iter().collect());
        let mut unexplained = unexplained.into_iter();
        for shard in &blank {
            let share =
                || SlotSet::share(shard.index, self.blueprint.spec.shards).intersection(&unclaimed);
            slots[usize::from(shard.index)] = unexplained.next().unwrap_or_else(share);
        }
        Layout {
            slots,
            is_unsure: blank.iter().any(|shard| self.may_have_hidden_data(shard)),
            guessed: blank.iter().map(|shard| shard.index).collect(),
        }
    }

    /// The shard's newest claim and its epoch. A node's own word beats what others remember of it.
    fn evidence(&self, shard: &Shard, live: &BTreeSet<NodeId>) -> (u64, SlotSet) {
        let newest = |claims: &mut dyn Iterator<Item = &NodeEntry>| {
            let owners =
                claims.filter(|entry| entry.role == Role::Primary && !entry.slots.is_empty());
            owners.max_by_key(|entry| entry.epoch).map(|entry| (entry.epoch, entry.slots.clone()))
        };
        let own = newest(&mut shard.live().map(|(_, view)| view.myself()));
        let followed = shard.live().filter_map(|(_, view)| view.follows());
        let absent: BTreeSet<_> =
            followed.chain(self.recorded_ids(shard)).filter(|id| !live.contains(id)).collect();
        let heard = newest(
            &mut absent
                .iter()
                .flat_map(|&id| self.views().filter_map(move |view| view.nodes.get(id))),
        );
        let recorded = || Some((0, self.previous_status(shard)?.slots.as_ref()?.parse().ok()?));
        heard
            .into_iter()
            .chain(own)
            .max_by_key(|(epoch, _)| *epoch)
            .or_else(recorded)
            .unwrap_or_default()
    }
}

/// Gives each slot to the claim with the highest epoch, as Valkey does.
fn settle(claims: Vec<(u64, SlotSet)>) -> Vec<SlotSet> {
    let mut order: Vec<_> = (0..claims.len()).collect();
    order.sort_by_key(|&index| Reverse(claims[index].0));
    let (mut settled, mut taken) = (vec![SlotSet::default(); claims.len()], SlotSet::default());
    for index in order {
        settled[index] = claims[index].1.difference(&taken);
        taken = taken.union(&settled[index]);
    }
    settled
}
