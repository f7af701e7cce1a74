use std::collections::{BTreeMap, BTreeSet};

use super::{Cluster, Host};
use crate::planner::absent_ids;
use crate::{Liveness, NodeView, Problem, Role, SlotSet};

impl<'a> Cluster<'a> {
    /// Everything that is wrong: with slots, then between nodes, in each node, and in each shard.
    ///
    /// ```
    /// # mod model { include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/model/mod.rs")); }
    /// # use valkey_topology::{Cluster, Problem};
    /// # let mut views = model::Model::formed(3, 1).views();
    /// assert_eq!(Cluster::new(&views).check(), []);
    ///
    /// let replica = views.remove(5);
    /// assert!(Cluster::new(&views).check().contains(&Problem::Absent(replica.id())));
    /// ```
    pub fn check(&self) -> Vec<Problem> {
        let mut problems = self.slot_problems();
        problems.extend(self.gossip_problems());
        problems.extend(self.nodes().flat_map(node_problems));
        problems.extend(self.owners().flat_map(|primary| self.shard_problems(primary)));
        problems
    }

    fn slot_problems(&self) -> Vec<Problem> {
        let uncovered = Some(self.unclaimed()).filter(|slots| !slots.is_empty());
        let contested =
            self.contested().into_iter().map(|(by, slots)| Problem::ClaimedTwice { slots, by });
        // Replicas only copy their primary's markers.
        let primaries = self.nodes().filter(|node| node.myself().role == Role::Primary);
        let open = primaries.filter_map(|node| {
            let slots: SlotSet = node.myself().open_slots.iter().map(|open| open.slot()).collect();
            (!slots.is_empty()).then(|| Problem::OpenSlots { node: node.id(), slots })
        });
        uncovered.map(Problem::Uncovered).into_iter().chain(contested).chain(open).collect()
    }

    fn gossip_problems(&self) -> impl Iterator<Item = Problem> {
        let entries = self.nodes().flat_map(|node| node.nodes.peers());
        let failed: BTreeSet<_> = entries
            .filter(|entry| entry.liveness == Liveness::Failed)
            .map(|entry| entry.id)
            .collect();
        let mut mismatches = BTreeMap::<_, Vec<_>>::new();
        for (observer, node, mismatch) in self.mismatches() {
            mismatches.entry((node.id(), mismatch)).or_default().push(observer.id());
        }
        let mismatches = mismatches.into_iter().map(|((node, mismatch), observers)| {
            Problem::GossipMismatch { node, mismatch, observers }
        });
        let absent = absent_ids(&self.nodes).into_iter().map(Problem::Absent);
        absent.chain(failed.into_iter().map(Problem::Failed)).chain(mismatches)
    }

    fn shard_problems(&self, primary: &'a NodeView) -> impl Iterator<Item = Problem> {
        let (id, (zone, host)) = (primary.id(), self.place(primary));
        let is_backed = self.replicas_of(id).any(|node| node.info.is_linked_replica());
        let places: Vec<_> = self.replicas_of(id).map(|node| self.place(node)).collect();
        let shared = if places.is_empty() {
            None
        } else if places.iter().all(|place| *place == (zone, host)) {
            let host = match host {
                Host::Named(name) => name.to_owned(),
                Host::At(ip) => ip.to_string(),
            };
            Some(Problem::SharedHost { primary: id, host })
        } else {
            zone.filter(|_| places.iter().all(|place| place.0 == zone))
                .map(|zone| Problem::SharedZone { primary: id, zone: zone.to_owned() })
        };
        (!is_backed).then_some(Problem::NoReplicaInSync(id)).into_iter().chain(shared)
    }
}

fn node_problems(node: &NodeView) -> impl Iterator<Item = Problem> {
    let (id, info) = (node.id(), &node.info);
    let is_replica = matches!(node.myself().role, Role::Replica(_));
    [
        info.loading.map(|_| Problem::Loading(id)),
        (!info.cluster_ok).then_some(Problem::Down(id)),
        info.out_of_memory.then_some(Problem::OutOfMemory(id)),
        info.persistence.failing.then_some(Problem::PersistenceFailing(id)),
        (is_replica && !info.is_linked_replica()).then_some(Problem::OutOfSync(id)),
    ]
    .into_iter()
    .flatten()
}
