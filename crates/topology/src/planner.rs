//! Planners: from what nodes say now to the next operations. Call them again after each round.
//!
//! These are the single steps. [`Cluster`](crate::Cluster) puts them together.

mod candidate;
mod open_slots;
mod rebalance;
mod spread;

use std::cmp::Reverse;
use std::collections::BTreeSet;

pub use candidate::{DiskState, NoCandidate, choose_candidate};
pub use open_slots::{Closing, close_open_slots};
pub use rebalance::{Move, NoWeight, Share, rebalance};
pub use spread::spread;

use crate::{Address, NodeEntry, NodeId, NodeView, Operation, Role, SlotSet};

/// The client and bus ports that nodes use to reach each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ports {
    pub client: u16,
    pub bus: u16,
}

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
    let owners = node
        .nodes
        .peers()
        .filter(|entry| entry.slots.overlaps(slots))
        .map(|entry| Operation::Forget(entry.id));
    let missing = slots.difference(&node.myself().slots);
    owners
        .chain([Operation::BumpEpoch])
        .chain((!missing.is_empty()).then_some(Operation::AddSlots(missing)))
        .collect()
}

/// Corrects every stale address, and introduces the strangers that `directly` picks.
///
/// Introducing all of them takes one round, where gossip takes a few. But a meeting costs a
/// connection more than gossip does, and with TLS that swamps a large cluster.
///
/// Each node must have an IP of its own. [`Cluster`](crate::Cluster) also tells nodes apart by port.
pub fn meet<'a>(
    nodes: &[&'a NodeView],
    ports: Ports,
    directly: impl Fn(&NodeView, &NodeView) -> bool,
) -> Vec<(&'a NodeView, Operation)> {
    let is_due = |(ours, theirs): &(&NodeView, &NodeView)| {
        let is_at = |address: &Address, node: &NodeView| address.ip == Some(node.ip);
        is_meeting_due(ours, theirs, is_at, &directly)
    };
    let awake = || nodes.iter().copied().filter(|node| node.info.loading.is_none());
    let pairs = awake().flat_map(|ours| awake().map(move |theirs| (ours, theirs)));
    let meeting = |theirs: &NodeView| Operation::Meet {
        ip: theirs.ip,
        port: ports.client,
        bus_port: ports.bus,
    };
    pairs.filter(is_due).map(|(ours, theirs)| (ours, meeting(theirs))).collect()
}

/// Whether `ours` should meet `theirs` now. `is_at` tells whether an address is a node's.
pub(crate) fn is_meeting_due(
    ours: &NodeView,
    theirs: &NodeView,
    is_at: impl Fn(&Address, &NodeView) -> bool,
    directly: impl Fn(&NodeView, &NodeView) -> bool,
) -> bool {
    let is_meeting = |node: &NodeView, other: &NodeView| {
        node.nodes.meetings().any(|address| is_at(address, other))
    };
    let entry = ours.nodes.get(theirs.id());
    let is_located = entry.is_some_and(|entry| is_at(&entry.address, theirs));
    if ours.id() == theirs.id() || is_located || is_meeting(ours, theirs) {
        return false;
    }
    // An address is corrected only by its holder. Strangers need one introduction between them.
    let is_their_turn = theirs.nodes.get(ours.id()).is_none()
        && (ours.id() > theirs.id() || is_meeting(theirs, ours));
    entry.is_some() || (!is_their_turn && directly(ours, theirs))
}

/// Points `replica` at `primary`, once each knows the other.
///
/// Any sooner, and the primary never learns its replica's ID, which breaks later hand-overs.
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
/// Gossip never settles a tie with a dead node, so such an entry has to be forgotten as it is.
pub fn is_replaced(entry: &NodeEntry, nodes: &[&NodeView]) -> bool {
    let successors = nodes
        .iter()
        .map(|node| node.myself())
        .filter(|other| other.id != entry.id && other.epoch >= entry.epoch);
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
