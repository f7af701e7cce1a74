//! Which nodes are behind on each other, and the meetings that they need.

use std::cmp::Reverse;

use crate::{Address, GossipMismatch, Liveness, NodeEntry, NodeView, Operation};

/// In a larger cluster each node meets only a hub, and gossip does the rest.
const FULL_MESH: usize = 12;

/// The client and bus ports that nodes use to reach each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ports {
    pub client: u16,
    pub bus: u16,
}

/// Corrects every stale address, and introduces strangers.
///
/// Introducing all of them takes one round, where gossip takes a few. But a meeting costs a
/// connection more than gossip does, and with TLS that swamps a large cluster. So there, only the
/// pairs that `cannot_wait` picks meet without the hub.
///
/// Give `ports` if each node has an IP of its own and the same ports. Otherwise each is met at the ports that it announces.
pub fn meet<'a>(
    nodes: &[&'a NodeView],
    ports: impl Into<Option<Ports>>,
    cannot_wait: impl Fn(&NodeView, &NodeView) -> bool,
) -> Vec<(&'a NodeView, Operation)> {
    let ports = ports.into();
    let mut awake: Vec<_> =
        nodes.iter().copied().filter(|node| node.info.loading.is_none()).collect();
    awake.sort_by_cached_key(|node| node.id());
    // A hub that changed with each newcomer would have to meet everyone again.
    let hub = awake
        .iter()
        .min_by_key(|node| (!node.owns_slots(), Reverse(node.nodes.peers().count())))
        .map(|hub| hub.id());
    let directly = |ours: &NodeView, theirs: &NodeView| {
        nodes.len() <= FULL_MESH
            || [Some(ours.id()), Some(theirs.id())].contains(&hub)
            || cannot_wait(ours, theirs)
    };
    let behind = awake.iter().flat_map(|ours| mismatches(ours, &awake, ports));
    let due = behind.filter(|&(ours, theirs, mismatch)| {
        (mismatch == GossipMismatch::StaleAddress
            || (mismatch == GossipMismatch::Unknown && directly(ours, theirs)))
            && is_our_turn(ours, theirs, ports)
    });
    let meeting = |(ours, theirs, _): (&'a NodeView, &NodeView, _)| {
        let own = &theirs.myself().address;
        let Ports { client, bus } = ports.unwrap_or(Ports { client: own.port, bus: own.bus_port });
        (ours, Operation::Meet { ip: theirs.ip, port: client, bus_port: bus })
    };
    due.map(meeting).collect()
}

/// An address is corrected only by its holder. Strangers need one introduction between them.
fn is_our_turn(ours: &NodeView, theirs: &NodeView, ports: Option<Ports>) -> bool {
    let is_meeting =
        |node: &NodeView, other| node.nodes.meetings().any(|address| is_at(address, other, ports));
    let are_strangers =
        ours.nodes.get(theirs.id()).is_none() && theirs.nodes.get(ours.id()).is_none();
    let is_their_turn = are_strangers && (ours.id() > theirs.id() || is_meeting(theirs, ours));
    !is_meeting(ours, theirs) && !is_their_turn
}

/// The bus port, since the client port in an entry depends on how the observer was asked.
fn is_at(address: &Address, node: &NodeView, ports: Option<Ports>) -> bool {
    address.ip == Some(node.ip)
        && (ports.is_some() || address.bus_port == node.myself().address.bus_port)
}

/// `nodes` are sorted by ID, as the observer's entries are, so one walk replaces a search for each.
pub(crate) fn mismatches<'a>(
    observer: &'a NodeView,
    nodes: &[&'a NodeView],
    ports: Option<Ports>,
) -> impl Iterator<Item = (&'a NodeView, &'a NodeView, GossipMismatch)> {
    let mut entries = observer.nodes.peers().peekable();
    let others = nodes.iter().copied().filter(move |node| !std::ptr::eq(*node, observer));
    others.filter_map(move |node| {
        let id = &node.myself().id;
        while entries.next_if(|entry| entry.id != *id && entry.id < *id).is_some() {}
        let entry = entries.next_if(|entry| entry.id == *id);
        Some((observer, node, mismatch(entry, node, ports)?))
    })
}

pub(crate) fn mismatch(
    entry: Option<&NodeEntry>,
    node: &NodeView,
    ports: Option<Ports>,
) -> Option<GossipMismatch> {
    let Some(entry) = entry else { return Some(GossipMismatch::Unknown) };
    if !is_at(&entry.address, node, ports) {
        Some(GossipMismatch::StaleAddress)
    } else if !entry.connected || entry.liveness != Liveness::Alive {
        Some(GossipMismatch::Unheard)
    } else {
        let claimed = node.myself();
        (entry.role != claimed.role || entry.slots != claimed.slots)
            .then_some(GossipMismatch::Disagreement)
    }
}
