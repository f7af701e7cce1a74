//! Planners: from what nodes say now to the next operations. Call them again after each round.
//!
//! These are the single steps. [`Cluster`](crate::Cluster) puts them together, and so does valkey-operator.

mod candidate;
mod meet;
mod moves;
mod open_slots;
mod rebalance;
mod spread;

use std::cmp::Reverse;
use std::collections::BTreeSet;

pub use candidate::{DiskState, NoCandidate, choose_candidate};
pub use meet::{Ports, meet};
pub(crate) use meet::{mismatch, mismatches};
pub use moves::{FailedMove, bytes_in, failed_move, move_slots};
pub use open_slots::{Closing, close_open_slots};
pub use rebalance::{Move, NoWeight, Share, rebalance};
pub use spread::spread;

use crate::{NodeEntry, NodeId, NodeView, Operation, Role, SlotSet};

/// Gives a node that has met nobody its first slots and a distinct epoch.
///
/// Doing so before it meets anyone spares the cluster a round of epoch collisions.
pub fn bootstrap(node: &NodeView, epoch: u64, slots: &SlotSet) -> Vec<Operation> {
    let is_alone = node.nodes.peers().next().is_none();
    let epoch = (is_alone && node.myself().epoch == 0).then_some(Operation::SetEpoch(epoch));
    let missing = slots.difference(&node.myself().slots);
    epoch.into_iter().chain((!missing.is_empty()).then_some(Operation::AddSlots(missing))).collect()
}

/// Gives a primary slots whose owner is gone for good, with an epoch that outranks it.
///
/// The node must have heard of that owner's epoch. The other nodes then drop the old claim by themselves.
pub fn reclaim(node: &NodeView, slots: &SlotSet) -> Vec<Operation> {
    let owners = node.nodes.peers().filter(|entry| entry.slots.overlaps(slots)).map(|entry| {
        match entry.is_failing() {
            true => Operation::Forget(entry.id),
            // A node that has moved slots away is listed as their owner until another claims them.
            false => Operation::DropSlots(entry.slots.intersection(slots)),
        }
    });
    let missing = slots.difference(&node.myself().slots);
    owners
        .chain([Operation::BumpEpoch])
        .chain((!missing.is_empty()).then_some(Operation::AddSlots(missing)))
        .collect()
}

/// Points `replica` at `primary`, once each knows the other.
///
/// Any sooner, and the primary never learns its replica's ID, which breaks later switchovers.
pub fn replicate(replica: &NodeView, primary: &NodeView) -> Option<Operation> {
    let knows_role = replica
        .nodes
        .get(primary.id())
        .is_some_and(|entry| entry.role == Role::Primary && entry.epoch >= primary.myself().epoch);
    let acquainted = replica.locates(primary) && primary.locates(replica) && knows_role;
    let is_due = replica.follows() != Some(primary.id()) && replica.info.loading.is_none();
    (acquainted && is_due).then(|| Operation::Replicate(primary.id()))
}

/// Removes `dead` from every node that lists it, once nobody follows it and its slots have passed on.
///
/// Until then an election may still need it.
pub fn forget<'a>(nodes: &[&'a NodeView], dead: NodeId) -> Vec<(&'a NodeView, Operation)> {
    let matters = |node: &&NodeView| {
        node.follows() == Some(dead)
            || node.nodes.get(dead).is_some_and(|entry| !is_replaced(entry, nodes))
    };
    if nodes.iter().any(matters) {
        return Vec::new();
    }
    let listing =
        nodes.iter().filter(|node| node.info.loading.is_none() && node.nodes.get(dead).is_some());
    listing.map(|node| (*node, Operation::Forget(dead))).collect()
}

/// Whether other nodes now hold all of an entry's slots, in no lower epoch.
///
/// Gossip never settles a tie with a dead node, nor makes a node yield to one that it has forgotten.
/// Such an entry has to be forgotten as it is.
pub fn is_replaced(entry: &NodeEntry, nodes: &[&NodeView]) -> bool {
    let successors = nodes
        .iter()
        .filter(|node| node.myself().epoch >= entry.epoch || node.nodes.get(entry.id).is_none())
        .map(|node| node.myself())
        .filter(|other| other.id != entry.id);
    entry.slots.is_empty()
        || entry.slots.difference(&successors.map(|other| &other.slots).collect()).is_empty()
}

/// IDs that some node lists and none of them has.
pub fn absent_ids(nodes: &[&NodeView]) -> BTreeSet<NodeId> {
    let present: BTreeSet<_> = nodes.iter().map(|node| node.id()).collect();
    nodes
        .iter()
        .flat_map(|node| node.nodes.peers())
        .map(|entry| entry.id)
        .filter(|id| !present.contains(id))
        .collect()
}

/// The best of some members of one shard.
///
/// Any data beats none, and a later primary's beats an earlier one's. Then one that has synced since
/// it started beats one that was loaded from disk, whose offset means nothing; among those, keys are
/// the only measure left.
pub fn best_copy<'a>(members: impl IntoIterator<Item = &'a NodeView>) -> Option<&'a NodeView> {
    members.into_iter().max_by_key(|node| {
        let synced = node.info.upstream.is_some_and(|upstream| upstream.has_synced);
        let epoch =
            node.primary().or(node.owns_slots().then(|| node.myself())).map(|source| source.epoch);
        let offset = (synced || node.owns_slots()).then_some(node.info.position.offset);
        (
            synced || node.info.keys > 0,
            epoch,
            offset,
            node.owns_slots(),
            node.info.keys,
            Reverse(node.id()),
        )
    })
}
