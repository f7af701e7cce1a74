use std::collections::{BTreeMap, BTreeSet};

use super::{Cluster, await_service, await_sync, require_readable};
use crate::planner::{self, FailedMove, Move, NoWeight, Share, failed_move, move_slots};
use crate::{Action, FailedMigration, NodeId, NodeView, Plan, Refusal, Slot};

impl<'a> Cluster<'a> {
    /// Moves the fewest slots that give each primary its weight's worth.
    ///
    /// A primary that is not named has weight 1 if it owns slots, and otherwise 0. So to add a shard,
    /// name a blank node. Slots move atomically between Valkey 9 nodes, and otherwise key by key. The
    /// views must have their [`migrations`](NodeView::migrations).
    ///
    /// ```
    /// # mod model { include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/model/mod.rs")); }
    /// # use valkey_topology::{Cluster, Plan};
    /// # let mut servers = model::Model::formed(3, 0);
    /// let weights = [(servers.start(), 3)].into();
    /// loop {
    ///     match Cluster::new(&servers.views()).rebalance(&weights)? {
    ///         Plan::Done => break,
    ///         plan => servers.run(&plan),
    ///     }
    /// }
    /// assert_eq!(servers.views()[3].myself().slots.len(), 8192);
    /// # Ok::<(), valkey_topology::Refusal>(())
    /// ```
    pub fn rebalance(&self, weights: &BTreeMap<NodeId, u32>) -> Result<Plan, Refusal> {
        let mut all: BTreeMap<_, _> = self.owners().map(|node| (node.id(), (node, 1))).collect();
        for (&id, &weight) in weights {
            // A primary that gave its last slot away may have turned into a replica.
            let node = if weight == 0 { self.node(id)? } else { self.primary(id)? };
            if weight > 0 && !node.owns_slots() && node.info.keys > 0 && !node.is_moving_slots() {
                self.require_member(node)?;
            }
            all.insert(id, (node, weight));
        }
        self.reshard(all.into_values())
    }

    /// Moves every slot off these nodes, to the smallest of the other shards. No other slot moves.
    ///
    /// It is done once they own none, which is also true of a replica: if one of them fails over
    /// meanwhile, drain its successor. They stay in the cluster until they are stopped and
    /// [`repair`](Self::repair) forgets them.
    ///
    /// ```
    /// # mod model { include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/model/mod.rs")); }
    /// # use valkey_topology::{Cluster, Plan};
    /// # let (mut servers, leaving) = (model::Model::formed(4, 0), model::id(3));
    /// loop {
    ///     match Cluster::new(&servers.views()).drain(&[leaving])? {
    ///         Plan::Done => break,
    ///         plan => servers.run(&plan),
    ///     }
    /// }
    /// assert_eq!(Cluster::new(&servers.views()).owners().count(), 3);
    /// # Ok::<(), valkey_topology::Refusal>(())
    /// ```
    pub fn drain(&self, nodes: &[NodeId]) -> Result<Plan, Refusal> {
        nodes.iter().try_for_each(|id| self.node(*id).map(drop))?;
        let leaving: BTreeSet<_> = nodes.iter().copied().collect();
        let stays = |node: &NodeView| !leaving.contains(&node.id());
        let size = |node: &NodeView| node.myself().slots.len();
        let mut quotas =
            fill(self.owners().filter(|node| stays(node)).map(size).collect()).into_iter();
        self.reshard(
            self.owners().map(|node| {
                (node, if stays(node) { quotas.next().unwrap_or_default() } else { 0 })
            }),
        )
    }

    /// Keys without slots are left over from a move in a member, and someone's data in a stranger.
    fn require_member(&self, node: &NodeView) -> Result<(), Refusal> {
        let is_known = self.owners().any(|owner| owner.nodes.get(node.id()).is_some());
        if is_known { Ok(()) } else { Err(Refusal::InUse(node.id())) }
    }

    fn reshard(&self, weights: impl Iterator<Item = (&'a NodeView, u32)>) -> Result<Plan, Refusal> {
        if let Some(plan) = self.await_loading().or_else(|| self.await_migrations()) {
            return Ok(plan);
        }
        if let Some(plan) = self.close_open_slots(&[])? {
            return Ok(plan);
        }
        if let Some(plan) = self.await_ownership()? {
            return Ok(plan);
        }
        let shares: Vec<_> = weights
            .map(|(node, weight)| Share { id: node, slots: node.myself().slots.clone(), weight })
            .collect();
        let moves = planner::rebalance(&shares).map_err(|NoWeight| Refusal::NoTaker)?;
        for Move { from, to, .. } in &moves {
            require_readable(from, to)?;
        }
        moves.iter().try_for_each(|planned| self.require_no_failure(planned))?;
        if let Some(plan) = self.await_ends(&moves)? {
            return Ok(plan);
        }
        Plan::of(actions(moves)).map_or_else(|| self.settle(), Ok)
    }

    /// Replicas take part in a move, so they too must be in sync and know the other end.
    fn await_ends(&self, moves: &[Move<&'a NodeView>]) -> Result<Option<Plan>, Refusal> {
        let ends = || moves.iter().flat_map(|Move { from, to, .. }| [(*from, *to), (*to, *from)]);
        let pairs = ends().flat_map(|(end, other)| self.shard(end).map(move |node| (node, other)));
        Ok(self
            .acquaint(pairs)?
            .or_else(|| await_service(ends().map(|(end, _)| end)))
            .or_else(|| await_sync(ends().flat_map(|(end, _)| self.replicas_of(end.id())))))
    }

    /// Without this, a move that cannot succeed would be queued for ever, and nobody told why.
    fn require_no_failure(&self, planned: &Move<&NodeView>) -> Result<(), Refusal> {
        let Move { from, to, slots } = planned;
        let is_news = |FailedMove { job, .. }: &FailedMove<'_>| {
            job.slots.overlaps(slots) && !self.retried.contains(&job.name)
        };
        let Some(FailedMove { job, reason, .. }) = failed_move(from, to).filter(is_news) else {
            return Ok(());
        };
        Err(Refusal::MigrationFailed(Box::new(FailedMigration {
            job: job.name.clone(),
            from: from.id(),
            to: to.id(),
            slots: job.slots.clone(),
            reason,
        })))
    }
}

/// A node in an atomic migration refuses `SETSLOT`, so a round has moves of one kind only.
fn actions(mut moves: Vec<Move<&NodeView>>) -> Vec<Action> {
    let is_atomic = |planned: &Move<&NodeView>| {
        [planned.from, planned.to].iter().all(|end| end.info.migrates_atomically())
    };
    let atomically = moves.iter().any(is_atomic);
    moves.retain(|planned| is_atomic(planned) == atomically);
    let actions = moves.iter().flat_map(|Move { from, to, slots }| move_slots(from, to, slots));
    // One copy is enough for each new shard, and all come before any move.
    let (mut functions, moves): (Vec<_>, Vec<_>) =
        actions.partition(|action| matches!(action, Action::CopyFunctions { .. }));
    let mut newcomers = BTreeSet::new();
    functions.retain(
        |action| matches!(action, Action::CopyFunctions { to, .. } if newcomers.insert(*to)),
    );
    [functions, moves].concat()
}

/// Raises the smallest sizes until they add up to every slot. Sizes from halfway through a drain
/// give the same answer, which weights in proportion to them would not.
fn fill(sizes: Vec<usize>) -> Vec<u32> {
    let total = usize::from(Slot::COUNT);
    let filled_to = |level: usize| sizes.iter().map(|size| level.max(*size)).sum::<usize>();
    let powers = (0..=total.ilog2()).rev().map(|bit| 1 << bit);
    let level = powers
        .fold(0, |level, step| if filled_to(level + step) <= total { level + step } else { level });
    let mut spare = total.saturating_sub(filled_to(level));
    let quota = |&size: &usize| {
        let extra = usize::from(size <= level && spare > 0);
        spare -= extra;
        (size.max(level) + extra) as u32
    };
    sizes.iter().map(quota).collect()
}
