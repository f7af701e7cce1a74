//! Whether nodes know each other, and the meetings that they need.

use super::ownership::overlapping;
use super::{Cluster, run};
use crate::planner::is_meeting_due;
use crate::{
    Address, GossipMismatch, Liveness, NodeEntry, NodeView, Operation, Plan, Refusal, SlotSet, Wait,
};

/// In a larger cluster each node meets only a hub, and gossip does the rest.
const FULL_MESH: usize = 12;

impl<'a> Cluster<'a> {
    /// Each observer, and each other node that it is behind on.
    pub(super) fn mismatches(
        &self,
    ) -> impl Iterator<Item = (&'a NodeView, &'a NodeView, GossipMismatch)> {
        self.nodes().flat_map(|observer| mismatches(observer, &self.nodes))
    }

    /// The last step of every planner. It alone has to read every entry of every view.
    pub(super) fn settle(&self) -> Result<Plan, Refusal> {
        match self.mismatches().next() {
            Some((observer, node, mismatch)) => self.mend(observer, node, mismatch),
            None => Ok(self.await_loading().unwrap_or(Plan::Done)),
        }
    }

    /// `None` once the first of each pair is up to date on the second.
    pub(super) fn acquaint(
        &self,
        pairs: impl IntoIterator<Item = (&'a NodeView, &'a NodeView)>,
    ) -> Result<Option<Plan>, Refusal> {
        let mut others = pairs.into_iter().filter(|(observer, node)| observer.id() != node.id());
        let mend = |(observer, node): (&NodeView, &NodeView)| {
            Some(self.mend(observer, node, mismatch(observer.nodes.get(node.id()), node)?))
        };
        others.find_map(mend).transpose()
    }

    fn mend(
        &self,
        observer: &NodeView,
        node: &NodeView,
        mismatch: GossipMismatch,
    ) -> Result<Plan, Refusal> {
        let wait = Wait::Gossip { observer: observer.id(), node: node.id(), mismatch };
        Ok(self.meet()?.or_else(|| self.await_loading()).unwrap_or(Plan::Wait(wait)))
    }

    pub(super) fn meet(&self) -> Result<Option<Plan>, Refusal> {
        let is_awake = |node: &NodeView| node.info.loading.is_none();
        let hub = self.owners().chain(self.nodes()).find(|node| is_awake(node));
        let is_hub = |node: &NodeView| hub.is_some_and(|hub| std::ptr::eq(hub, node));
        let meets_all = |node: &NodeView| self.nodes.len() <= FULL_MESH || is_hub(node);
        let directly = |ours: &NodeView, theirs: &NodeView| meets_all(ours) || is_hub(theirs);
        let behind = self.nodes().flat_map(|ours| {
            // A node that knows nobody has no address to correct.
            let needs_only_hub = !meets_all(ours) && ours.nodes.peers().next().is_none();
            mismatches(ours, if needs_only_hub { hub.as_slice() } else { &self.nodes })
        });
        let due = behind.filter(|&(ours, theirs, mismatch)| {
            (mismatch == GossipMismatch::StaleAddress
                || (mismatch == GossipMismatch::Unknown && directly(ours, theirs)))
                && is_awake(ours)
                && is_awake(theirs)
                && is_meeting_due(ours, theirs, is_at, directly)
        });
        let plan = Plan::of(due.map(|(ours, theirs, _)| {
            let Address { port, bus_port, .. } = theirs.myself().address;
            run(ours, Operation::Meet { ip: theirs.ip, port, bus_port })
        }));
        if plan.is_some() {
            self.require_one_cluster()?;
        }
        Ok(plan)
    }

    /// Nodes that each know an owner of some slot, and no node in common, must never meet.
    pub(super) fn require_one_cluster(&self) -> Result<(), Refusal> {
        let served = |node: &NodeView| node.nodes.owners().map(|owner| &owner.slots).collect();
        let served: Vec<(_, SlotSet)> = self.nodes().map(|node| (node, served(node))).collect();
        let are_strangers = |(one, other): &(&NodeView, &NodeView)| {
            one.nodes.all().all(|entry| other.nodes.get(entry.id).is_none())
        };
        let rivals = overlapping(served.iter().map(|(node, slots)| (*node, slots)));
        match rivals.into_iter().find(are_strangers) {
            Some((one, other)) => Err(Refusal::TwoClusters(one.id(), other.id())),
            None => Ok(()),
        }
    }
}

/// The bus port, since the client port in an entry depends on how the observer was asked.
fn is_at(address: &Address, node: &NodeView) -> bool {
    address.ip == Some(node.ip) && address.bus_port == node.myself().address.bus_port
}

/// `nodes` are sorted by ID, as the observer's entries are, so one walk replaces a search for each.
fn mismatches<'a>(
    observer: &'a NodeView,
    nodes: &[&'a NodeView],
) -> impl Iterator<Item = (&'a NodeView, &'a NodeView, GossipMismatch)> {
    let mut entries = observer.nodes.peers().peekable();
    let others = nodes.iter().copied().filter(move |node| !std::ptr::eq(*node, observer));
    others.filter_map(move |node| {
        let id = &node.myself().id;
        while entries.next_if(|entry| entry.id != *id && entry.id < *id).is_some() {}
        let entry = entries.next_if(|entry| entry.id == *id);
        Some((observer, node, mismatch(entry, node)?))
    })
}

fn mismatch(entry: Option<&NodeEntry>, node: &NodeView) -> Option<GossipMismatch> {
    let Some(entry) = entry else { return Some(GossipMismatch::Unknown) };
    if !is_at(&entry.address, node) {
        Some(GossipMismatch::StaleAddress)
    } else if !entry.connected || entry.liveness != Liveness::Alive {
        Some(GossipMismatch::Unheard)
    } else {
        let claimed = node.myself();
        (entry.role != claimed.role || entry.slots != claimed.slots)
            .then_some(GossipMismatch::Disagreement)
    }
}
