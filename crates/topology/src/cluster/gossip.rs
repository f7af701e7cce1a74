//! Whether nodes know each other, and the meetings that they need.

use super::ownership::overlapping;
use super::{Cluster, run};
use crate::planner::{meet, mismatch, mismatches};
use crate::{GossipMismatch, NodeView, Plan, Refusal, SlotSet, Wait};

impl<'a> Cluster<'a> {
    /// Each observer, and each other node that it is behind on.
    pub(super) fn mismatches(
        &self,
    ) -> impl Iterator<Item = (&'a NodeView, &'a NodeView, GossipMismatch)> {
        self.nodes().flat_map(|observer| mismatches(observer, &self.nodes, None))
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
            Some(self.mend(observer, node, mismatch(observer.nodes.get(node.id()), node, None)?))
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
        let meetings = meet(&self.nodes, None, |_, _| false);
        let plan = Plan::of(meetings.into_iter().map(|(node, operation)| run(node, operation)));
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
