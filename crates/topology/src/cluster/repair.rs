use super::{Cluster, await_service, run};
use crate::planner::{self, Closing, absent_ids, forget, is_replaced, reclaim};
use crate::{Action, NodeId, Operation, Plan, Refusal, SlotSet, Wait};

impl Cluster<'_> {
    /// Introduces nodes, corrects addresses, covers and closes slots, and forgets those in `gone`.
    ///
    /// Name a node in `gone` only if it will never return. If it had slots and no replica is left, they
    /// go to the smallest shard **without their keys**, as do slots that no node has heard of an owner
    /// for. If a replica is left, [`fail_over`](Self::fail_over) first.
    ///
    /// ```
    /// # mod model { include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/model/mod.rs")); }
    /// # use valkey_topology::Cluster;
    /// # let mut views = model::Model::formed(1, 1).views();
    /// let stopped = views.remove(1).id();
    /// let plan = Cluster::new(&views).repair(&[stopped])?;
    /// assert_eq!(plan.to_string(), format!("00000000: CLUSTER FORGET {stopped}"));
    /// # Ok::<(), valkey_topology::Refusal>(())
    /// ```
    pub fn repair(&self, gone: &[NodeId]) -> Result<Plan, Refusal> {
        if let Some(alive) = gone.iter().find(|id| self.is_observed(**id)) {
            return Err(Refusal::StillAnswers(*alive));
        }
        if let Some(plan) = self.meet()?.or_else(|| self.await_loading()) {
            return Ok(plan);
        }
        gone.iter().try_for_each(|id| self.require_unfollowed(*id))?;
        if let Some(plan) = self.await_migrations() {
            return Ok(plan);
        }
        if let Some(plan) = self.cover(gone)? {
            return Ok(plan);
        }
        if let Some(plan) = self.close_open_slots(gone)? {
            return Ok(plan);
        }
        let forgetting = gone.iter().flat_map(|id| forget(&self.nodes, *id));
        if let Some(plan) = Plan::of(forgetting.map(|(node, operation)| run(node, operation))) {
            return Ok(plan);
        }
        if let Some(plan) = self.await_ownership()? {
            return Ok(plan);
        }
        match gone.iter().find(|id| self.nodes().any(|node| node.nodes.get(**id).is_some())) {
            Some(listed) => Ok(Plan::Wait(Wait::Replacement(*listed))),
            None => self.settle(),
        }
    }

    /// A replica leaves its primary by itself only when it hears that the slots have passed on.
    fn require_unfollowed(&self, gone: NodeId) -> Result<(), Refusal> {
        let stuck = self.replicas_of(gone).find(|replica| {
            replica
                .primary()
                .is_none_or(|entry| entry.slots.is_empty() || !is_replaced(entry, &self.nodes))
        });
        stuck.map_or(Ok(()), |replica| Err(Refusal::StillFollowed { gone, replica: replica.id() }))
    }

    fn cover(&self, gone: &[NodeId]) -> Result<Option<Plan>, Refusal> {
        let unclaimed = self.unclaimed();
        if unclaimed.is_empty() {
            return Ok(None);
        }
        // It may own the slots, or have a copy of them.
        if let Some(absent) = absent_ids(&self.nodes).into_iter().find(|id| !gone.contains(id)) {
            return Err(Refusal::Unobserved(absent));
        }
        let (dead, living): (Vec<_>, Vec<_>) = self
            .supposed_owners(&unclaimed)
            .into_iter()
            .partition(|entry| gone.contains(&entry.id));
        let lost: SlotSet =
            unclaimed.difference(&living.iter().map(|entry| &entry.slots).collect());
        if lost.is_empty() {
            return Ok(Some(Plan::Wait(Wait::OwnerChange(unclaimed))));
        }
        let Some(candidate) = self.owners().min_by_key(|node| node.myself().slots.len()) else {
            return Err(Refusal::Uncovered(lost));
        };
        if let Some(newer) = dead.iter().find(|entry| entry.epoch > candidate.info.current_epoch) {
            return Ok(Some(Plan::Wait(Wait::Replacement(newer.id))));
        }
        Ok(Plan::of(
            reclaim(candidate, &lost).into_iter().map(|operation| run(candidate, operation)),
        ))
    }

    pub(super) fn await_migrations(&self) -> Option<Plan> {
        // Open slots do not close by themselves, so they are nothing to wait for.
        let busy = self.nodes().find(|node| {
            node.is_moving_slots() && node.migrations.iter().any(|job| job.is_running())
        })?;
        Some(Plan::Wait(Wait::Migration(busy.id())))
    }

    /// `None` once no slot is open.
    pub(super) fn close_open_slots(&self, gone: &[NodeId]) -> Result<Option<Plan>, Refusal> {
        let Some(open) = self.nodes().find(|node| node.is_moving_slots()) else { return Ok(None) };
        let (mut actions, mut ends) = (Vec::new(), Vec::new());
        for closing in planner::close_open_slots(&self.nodes) {
            actions.push(match closing {
                Closing::Finish(rest) => {
                    ends.extend([self.node(rest.from)?, self.node(rest.to)?]);
                    Action::MoveKeys(rest)
                }
                Closing::Orphaned(_, _, target) if !gone.contains(&target) => {
                    return Err(Refusal::Unobserved(target));
                }
                Closing::Stabilize(node, slot) | Closing::Orphaned(node, slot, _) => {
                    Action::Run { node, operation: Operation::Stabilize(slot) }
                }
            });
        }
        match await_service(ends).or_else(|| Plan::of(actions)) {
            Some(plan) => Ok(Some(plan)),
            // The open slots have no owner.
            None => Ok(self.await_ownership()?.or(Some(Plan::Wait(Wait::Migration(open.id()))))),
        }
    }
}
