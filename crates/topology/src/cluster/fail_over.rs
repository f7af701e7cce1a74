use std::cmp::Reverse;

use serde::{Deserialize, Serialize};

use super::{Cluster, await_sync, run};
use crate::planner::{DiskState, NoCandidate, best_copy, choose_candidate, is_replaced};
use crate::{Failover, NodeId, NodeView, Operation, Plan, Refusal, Role, Wait};

/// What the caller knows about the primary that is to be replaced.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum OldPrimary {
    /// It answers, and switches over without losing a write.
    Alive,
    /// It is stopped or fenced, and will stay so. If it is only out of reach, its writes are lost.
    Dead,
}

impl<'a> Cluster<'a> {
    /// Replaces `primary` with its best replica. It is done once another node has its slots.
    ///
    /// A live primary switches over to a replica in sync, in the zone with the fewest other primaries. A
    /// dead one is taken over by the replica with the most data, wherever that is.
    ///
    /// No view shows a switchover that is under way. After asking for one, give the replica up to the
    /// server's five seconds to become primary before planning again.
    ///
    /// ```
    /// # mod model { include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/model/mod.rs")); }
    /// # use valkey_topology::{Cluster, OldPrimary};
    /// # let (views, primary) = (model::Model::formed(3, 1).views(), model::id(0));
    /// let plan = Cluster::new(&views).fail_over(primary, OldPrimary::Alive)?;
    /// assert_eq!(plan.to_string(), "00000003: CLUSTER FAILOVER");
    /// # Ok::<(), valkey_topology::Refusal>(())
    /// ```
    pub fn fail_over(&self, primary: NodeId, state: OldPrimary) -> Result<Plan, Refusal> {
        match state {
            OldPrimary::Alive => self.switch_over(self.node(primary)?),
            OldPrimary::Dead if self.is_observed(primary) => Err(Refusal::StillAnswers(primary)),
            OldPrimary::Dead => self.take_over(primary),
        }
    }

    fn switch_over(&self, old: &'a NodeView) -> Result<Plan, Refusal> {
        if matches!(old.myself().role, Role::Replica(_)) {
            return await_sync([old]).map_or_else(|| self.settle(), Ok);
        }
        if let Some(plan) = self.await_uncontested()? {
            return Ok(plan);
        }
        if !old.myself().open_slots.is_empty() {
            return Err(Refusal::OpenSlots(old.id()));
        }
        if !old.owns_slots() {
            return Err(Refusal::NoSlots(old.id()));
        }
        if old.is_moving_slots() {
            return Ok(Plan::Wait(Wait::Migration(old.id())));
        }
        let crowding = |replica: &NodeView| {
            let zone = self.place(replica).0;
            self.owners().filter(|node| node.id() != old.id() && self.place(node).0 == zone).count()
        };
        let mut replicas: Vec<_> = self.replicas_of(old.id()).collect();
        replicas.sort_by_cached_key(|node| (crowding(node), Reverse(node.info.position.offset)));
        let with_disks = replicas.iter().map(|node| (*node, *node, DiskState::of(node)));
        let candidate = match choose_candidate(old, with_disks, DiskState::Failing) {
            Ok(candidate) => candidate,
            Err(NoCandidate::UnknownPrimaries) => return self.settle(),
            Err(_) => return await_sync(replicas).ok_or(Refusal::NoCopy(old.id())),
        };
        // A primary votes only for a node that it knows as a replica.
        let pairs = self.owners().map(|voter| (voter, candidate)).chain([(candidate, old)]);
        let request = run(candidate, Operation::Failover(Failover::Coordinated));
        Ok(self.acquaint(pairs)?.unwrap_or(Plan::Run(vec![request])))
    }

    fn take_over(&self, dead: NodeId) -> Result<Plan, Refusal> {
        let entries: Vec<_> = self.nodes().filter_map(|node| node.nodes.get(dead)).collect();
        if entries.is_empty() {
            return Err(Refusal::Unobserved(dead));
        }
        // A view that missed the last move would have the shard taken over twice.
        let unclaimed = self.unclaimed();
        let is_vacant = entries
            .iter()
            .any(|entry| entry.slots.overlaps(&unclaimed) && !is_replaced(entry, &self.nodes));
        if !is_vacant {
            return self.settle();
        }
        let mut peers = self.nodes().flat_map(|node| node.nodes.peers());
        // A replica that is up and was not asked may have more, and would be wiped.
        if let Some(unasked) = peers.find(|entry| {
            entry.follows() == Some(dead) && !entry.is_failing() && !self.is_observed(entry.id)
        }) {
            return Err(Refusal::Unobserved(unasked.id));
        }
        if let Some(loading) = self.replicas_of(dead).find(|node| node.info.loading.is_some()) {
            return Ok(Plan::Wait(Wait::Loading(loading.id())));
        }
        let candidate = best_copy(self.replicas_of(dead))
            .filter(|node| node.info.is_synced_replica() || node.info.keys > 0)
            .ok_or(Refusal::NoCopy(dead))?;
        Ok(Plan::Run(vec![run(candidate, Operation::Failover(Failover::Takeover))]))
    }
}
