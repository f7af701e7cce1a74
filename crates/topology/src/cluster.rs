//! Checks and planners that look at a whole cluster.

mod add_replica;
mod create;
mod fail_over;
mod gossip;
mod health;
mod ownership;
mod repair;
mod reshard;

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

pub use fail_over::OldPrimary;
use serde::{Deserialize, Serialize};

use crate::{Action, NodeId, NodeView, Operation, Plan, Refusal, Role, Wait};

/// Where a node runs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Place {
    pub zone: String,
    pub host: String,
}

/// What the nodes of one cluster said at about the same time, to check and to plan from.
///
/// Pass every node that answers and no other: planners introduce the nodes to each other. Nodes may
/// share an IP, but each must have been observed at the IP that its peers list it under.
///
/// Planners keep nothing between rounds, so work that was interrupted resumes with the same call.
/// The [crate's front page](crate) shows the loop.
#[derive(Clone, Debug)]
pub struct Cluster<'a> {
    /// Sorted by ID, as each node's own list is.
    nodes: Vec<&'a NodeView>,
    /// By the primary that they follow, which may not have been observed.
    replicas: BTreeMap<NodeId, Vec<&'a NodeView>>,
    places: Option<&'a BTreeMap<NodeId, Place>>,
    retried: BTreeSet<String>,
}

/// `None` is the zone of every node that has no [`Place`].
type Zone<'a> = Option<&'a str>;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Host<'a> {
    Named(&'a str),
    At(IpAddr),
}

impl<'a> Cluster<'a> {
    /// Of two views of one node, the first counts.
    pub fn new(views: impl IntoIterator<Item = &'a NodeView>) -> Self {
        let mut nodes: Vec<_> = views.into_iter().collect();
        nodes.sort_by_cached_key(|node| node.id());
        nodes.dedup_by_key(|node| node.id());
        let mut replicas = BTreeMap::<_, Vec<_>>::new();
        for (primary, node) in nodes.iter().filter_map(|node| Some((node.follows()?, *node))) {
            replicas.entry(primary).or_default().push(node);
        }
        Self { nodes, replicas, places: None, retried: BTreeSet::new() }
    }

    /// Says where nodes run. A node that is left out has no zone, and its IP stands for its host.
    #[must_use]
    pub fn placed(self, places: &'a BTreeMap<NodeId, Place>) -> Self {
        Self { places: Some(places), ..self }
    }

    /// Lets moves be tried again after these jobs, which [`Refusal::MigrationFailed`] named.
    #[must_use]
    pub fn retrying(mut self, jobs: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.retried.extend(jobs.into_iter().map(Into::into));
        self
    }

    /// The primaries that own slots, by ID.
    pub fn owners(&self) -> impl Iterator<Item = &'a NodeView> {
        self.nodes().filter(|node| node.owns_slots())
    }

    /// The nodes that say they follow `primary`.
    pub fn replicas_of(&self, primary: NodeId) -> impl Iterator<Item = &'a NodeView> {
        self.replicas.get(&primary).into_iter().flatten().copied()
    }

    fn nodes(&self) -> impl Iterator<Item = &'a NodeView> {
        self.nodes.iter().copied()
    }

    fn shard(&self, primary: &'a NodeView) -> impl Iterator<Item = &'a NodeView> {
        [primary].into_iter().chain(self.replicas_of(primary.id()))
    }

    fn node(&self, id: NodeId) -> Result<&'a NodeView, Refusal> {
        let index = self.nodes.binary_search_by_key(&id, |node| node.id());
        index.map(|index| self.nodes[index]).map_err(|_| Refusal::Unobserved(id))
    }

    fn primary(&self, id: NodeId) -> Result<&'a NodeView, Refusal> {
        let node = self.node(id)?;
        if node.myself().role == Role::Primary { Ok(node) } else { Err(Refusal::NotPrimary(id)) }
    }

    fn is_observed(&self, id: NodeId) -> bool {
        self.node(id).is_ok()
    }

    fn place(&self, node: &NodeView) -> (Zone<'a>, Host<'a>) {
        match self.places.and_then(|places| places.get(&node.id())) {
            Some(place) => (Some(&place.zone), Host::Named(&place.host)),
            None => (None, Host::At(node.ip)),
        }
    }

    fn await_loading(&self) -> Option<Plan> {
        let loading = self.nodes().find(|node| node.info.loading.is_some())?;
        Some(Plan::Wait(Wait::Loading(loading.id())))
    }
}

fn await_sync<'a>(replicas: impl IntoIterator<Item = &'a NodeView>) -> Option<Plan> {
    let behind = replicas.into_iter().find(|node| !node.info.is_linked_replica())?;
    Some(Plan::Wait(Wait::Sync(behind.id())))
}

fn await_service<'a>(nodes: impl IntoIterator<Item = &'a NodeView>) -> Option<Plan> {
    let down = nodes.into_iter().find(|node| !node.info.cluster_ok)?;
    Some(Plan::Wait(Wait::Down(down.id())))
}

fn require_readable(from: &NodeView, to: &NodeView) -> Result<(), Refusal> {
    if to.info.version.reads(from.info.version) {
        Ok(())
    } else {
        Err(Refusal::OlderVersion { from: from.id(), to: to.id() })
    }
}

fn run(node: &NodeView, operation: Operation) -> Action {
    Action::Run { node: node.id(), operation }
}
