use super::{Cluster, await_sync, require_readable, run};
use crate::planner::replicate;
use crate::{NodeEntry, NodeId, NodeView, Plan, Refusal, SlotSet, Wait};

impl<'a> Cluster<'a> {
    /// Makes a blank node a replica of `primary`. It is done once the node is in sync.
    ///
    /// With no `primary`, it picks a shard with the fewest replicas, and of those one with the fewest
    /// copies in the node's zone, and then on its host.
    ///
    /// ```
    /// # mod model { include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/model/mod.rs")); }
    /// # use valkey_topology::{Cluster, Plan};
    /// # let mut servers = model::Model::formed(3, 0);
    /// let new = servers.start();
    /// loop {
    ///     match Cluster::new(&servers.views()).add_replica(new, None)? {
    ///         Plan::Done => break,
    ///         plan => servers.run(&plan),
    ///     }
    /// }
    /// assert!(servers.views()[3].info.is_linked_replica());
    /// # Ok::<(), valkey_topology::Refusal>(())
    /// ```
    pub fn add_replica(&self, node: NodeId, primary: Option<NodeId>) -> Result<Plan, Refusal> {
        let node = self.node(node)?;
        if primary == Some(node.id()) {
            return Err(Refusal::OwnReplica(node.id()));
        }
        let primary = match primary.or(node.follows()) {
            Some(id) => self.primary(id)?,
            None => self.neediest(node).ok_or(Refusal::Uncovered(SlotSet::all()))?,
        };
        if node.follows() == Some(primary.id()) {
            return await_sync([node]).map_or_else(|| self.settle(), Ok);
        }
        if node.info.loading.is_some() {
            return Ok(Plan::Wait(Wait::Loading(node.id())));
        }
        if !node.is_blank() || self.replicas_of(node.id()).next().is_some() {
            return Err(Refusal::InUse(node.id()));
        }
        require_readable(primary, node)?;
        // A replica that has its primary marked as failed calls an election as soon as it has a copy.
        let is_marked = node.nodes.get(primary.id()).is_some_and(NodeEntry::is_failing);
        Ok(match replicate(node, primary).filter(|_| !is_marked) {
            Some(operation) => Plan::Run(vec![run(node, operation)]),
            None => self
                .acquaint([(node, primary), (primary, node)])?
                .unwrap_or(Plan::Wait(Wait::Sync(node.id()))),
        })
    }

    fn neediest(&self, newcomer: &NodeView) -> Option<&'a NodeView> {
        let place = self.place(newcomer);
        self.owners().min_by_key(|primary| {
            let places = || self.shard(primary).map(|copy| self.place(copy));
            (
                places().count(),
                places().filter(|other| other.0 == place.0).count(),
                places().filter(|other| *other == place).count(),
            )
        })
    }
}
