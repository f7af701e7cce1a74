use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use crate::{ClusterNodes, Info, Liveness, Migration, NodeEntry, NodeId, Role};

/// Everything that one node said at one moment.
///
/// ```
/// use valkey_topology::NodeView;
///
/// // The replies to `INFO` and `CLUSTER INFO`, and to `CLUSTER NODES`.
/// let info = "valkey_version:9.1.0\nrun_id:5c1f\nmaster_replid:9e07\ncluster_state:fail";
/// let nodes = "86eb8b09097507b3c27372eed766af6a89f6af4b :6379@16379 myself,master - 0 0 0 connected";
/// let view = NodeView::new([10, 0, 0, 1].into(), info.parse()?, nodes.parse()?);
/// assert!(view.is_blank());
/// # Ok::<(), valkey_topology::ParseError>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct NodeView {
    /// Where it answered.
    pub ip: IpAddr,
    pub info: Info,
    pub nodes: ClusterNodes,
    /// Newest first. Needed only for planning moves.
    pub migrations: Vec<Migration>,
}

impl NodeView {
    pub fn new(ip: IpAddr, info: Info, nodes: ClusterNodes) -> Self {
        Self { ip, info, nodes, migrations: Vec::new() }
    }

    pub fn myself(&self) -> &NodeEntry {
        self.nodes.myself()
    }

    pub fn id(&self) -> NodeId {
        self.myself().id
    }

    pub fn owns_slots(&self) -> bool {
        self.myself().owns_slots()
    }

    pub fn follows(&self) -> Option<NodeId> {
        self.myself().follows()
    }

    /// What this replica knows of its primary.
    pub fn primary(&self) -> Option<&NodeEntry> {
        self.nodes.get(self.follows()?)
    }

    /// A primary with no slots and no keys, which can take any role without losing anything.
    pub fn is_blank(&self) -> bool {
        self.myself().role == Role::Primary
            && !self.owns_slots()
            && self.info.keys == 0
            && self.info.loading.is_none()
    }

    /// Whether slots are on their way to or from this primary.
    pub fn is_moving_slots(&self) -> bool {
        self.myself().role == Role::Primary
            && (!self.myself().open_slots.is_empty()
                || self.migrations.iter().any(Migration::is_running))
    }

    /// Whether this node has `other` at its present address.
    pub fn locates(&self, other: &Self) -> bool {
        self.nodes.get(other.id()).is_some_and(|entry| entry.address.ip == Some(other.ip))
    }

    /// Whether this node hears from `other` on the cluster bus, if there is one.
    pub fn hears(&self, other: &Self) -> bool {
        let is_up = |entry: &NodeEntry| entry.connected && entry.liveness == Liveness::Alive;
        self.info.standalone
            || self.id() == other.id()
            || (self.locates(other) && self.nodes.get(other.id()).is_some_and(is_up))
    }

    /// Whether this replica would need as many votes as `primary` knows it should. One that joined
    /// beyond a partition counts only the primaries on its side.
    pub fn knows_voters_of(&self, primary: &Self) -> bool {
        self.nodes.owners().count() >= primary.nodes.owners().count()
    }

    /// Whether this node knows the role and slots that `other` claims.
    pub fn agrees_on(&self, other: &Self) -> bool {
        let claimed = other.myself();
        self.info.standalone
            || self
                .nodes
                .get(claimed.id)
                .is_some_and(|entry| entry.role == claimed.role && entry.slots == claimed.slots)
    }
}
