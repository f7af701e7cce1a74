use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::{Cluster, await_service, await_sync, require_readable, run};
use crate::planner::{absent_ids, bootstrap, replicate, spread};
use crate::{NodeView, Plan, Refusal, Role, Slot, SlotSet};

struct Shard<'a> {
    primary: &'a NodeView,
    replicas: Vec<&'a NodeView>,
    slots: SlotSet,
}

impl<'a> Cluster<'a> {
    /// Forms `shards` equal shards from blank nodes. The nodes left over become replicas.
    ///
    /// A shard's copies are kept in different zones, or failing that on different hosts, and the
    /// primaries are then spread as far as that allows. The layout follows from the nodes and their
    /// places, so pass the same ones in every round.
    ///
    /// ```
    /// # mod model { include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/model/mod.rs")); }
    /// # use valkey_topology::{Cluster, Plan};
    /// # let mut servers = model::Model::blank(6);
    /// loop {
    ///     match Cluster::new(&servers.views()).create(3)? {
    ///         Plan::Done => break,
    ///         plan => servers.run(&plan),
    ///     }
    /// }
    /// assert_eq!(Cluster::new(&servers.views()).owners().count(), 3);
    /// # Ok::<(), valkey_topology::Refusal>(())
    /// ```
    pub fn create(&self, shards: u16) -> Result<Plan, Refusal> {
        if !(1..=Slot::COUNT).contains(&shards) || self.nodes.len() < usize::from(shards) {
            return Err(Refusal::ShardCount { shards, nodes: self.nodes.len() });
        }
        if let Some(plan) = self.await_loading() {
            return Ok(plan);
        }
        let layout = self.lay_out(shards);
        layout.iter().try_for_each(Shard::require_fit)?;
        let pairs = || {
            layout.iter().flat_map(|shard| shard.replicas.iter().map(|node| (*node, shard.primary)))
        };

        let no_slots = SlotSet::default();
        let primaries = layout.iter().map(|shard| (shard.primary, &shard.slots));
        let nodes = primaries.chain(pairs().map(|(replica, _)| (replica, &no_slots)));
        let bootstrapping = nodes.zip(1..).flat_map(|((node, slots), epoch)| {
            bootstrap(node, epoch, slots).into_iter().map(move |operation| run(node, operation))
        });
        if let Some(plan) = Plan::of(bootstrapping) {
            // A blank node that knows others would bring its cluster along.
            let outsider = absent_ids(&self.nodes).pop_first();
            return outsider.map_or(Ok(plan), |id| Err(Refusal::Unobserved(id)));
        }
        let following =
            pairs().filter_map(|(node, primary)| Some(run(node, replicate(node, primary)?)));
        if let Some(plan) = Plan::of(following) {
            return Ok(plan);
        }
        Ok(match self.settle()? {
            Plan::Done => await_sync(pairs().map(|(replica, _)| replica))
                .or_else(|| await_service(self.nodes()))
                .unwrap_or(Plan::Done),
            plan => plan,
        })
    }

    /// Deals the nodes out like cards, sorted so that those in one place go to different shards.
    fn lay_out(&self, count: u16) -> Vec<Shard<'a>> {
        let mut deck: Vec<_> = self.nodes().map(|node| (self.place(node), node)).collect();
        let (mut per_zone, mut per_host) = (BTreeMap::new(), BTreeMap::new());
        for (place, _) in &deck {
            *per_zone.entry(place.0).or_insert(0) += 1;
            *per_host.entry(*place).or_insert(0) += 1;
        }
        // Rare places come last, where they land in different shards and can each have a primary.
        deck.sort_by_cached_key(|&(place @ (zone, host), node)| {
            let port = node.myself().address.port;
            (Reverse(per_zone[&zone]), zone, Reverse(per_host[&place]), host, port)
        });
        let hand = |index: u16| deck.iter().skip(index.into()).step_by(count.into());
        let places: Vec<_> =
            (0..count).map(|index| hand(index).map(|(place, _)| *place).collect()).collect();
        let shard = |(index, choice): (u16, Option<usize>)| {
            let mut replicas: Vec<_> = hand(index).map(|(_, node)| *node).collect();
            let primary = replicas.remove(choice?);
            Some(Shard { primary, replicas, slots: SlotSet::share(index, count) })
        };
        (0..count).zip(spread(&places)).filter_map(shard).collect()
    }
}

impl Shard<'_> {
    /// Each member must be blank, or in the part that an earlier round gave it.
    fn require_fit(&self) -> Result<(), Refusal> {
        let own = self.primary.myself();
        let has_its_slots = own.role == Role::Primary && own.slots == self.slots;
        if !has_its_slots && !self.primary.is_blank() {
            return Err(Refusal::InUse(own.id));
        }
        self.replicas.iter().try_for_each(|node| {
            if node.is_blank() || node.follows() == Some(own.id) {
                require_readable(self.primary, node)
            } else {
                Err(Refusal::InUse(node.id()))
            }
        })
    }
}
