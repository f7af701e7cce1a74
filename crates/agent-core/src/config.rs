//! What the agent is told, and the time.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use valkey_operator_contract::timing::DEFAULT_NODE_TIMEOUT;
use valkey_operator_contract::{MemberId, NodeConfig, Settings, server_name};
use valkey_topology::{NodeEntry, NodeView};

#[derive(Clone, Copy, Debug)]
pub struct Now {
    /// Since the agent started, by a monotonic clock.
    pub elapsed: Duration,
    /// To compare with the times of files.
    pub wall: SystemTime,
}

impl Now {
    pub fn unix_seconds(self) -> i64 {
        self.wall.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs().cast_signed()
    }
}

#[derive(Clone)]
pub struct Config {
    /// From the mounted files.
    pub node: Arc<NodeConfig>,
    /// Those in force.
    pub settings: Arc<Settings>,
    pub me: MemberId,
    pub ip: IpAddr,
    pub namespace: Option<String>,
    /// Whether the data folder outlives the pod.
    pub has_volume: bool,
    /// The pod's termination grace period.
    pub grace: Duration,
    pub memory_bytes: u64,
}

/// Some of Valkey's settings, by name.
pub type Values = BTreeMap<&'static str, String>;

pub fn yes_or_no(is_on: bool) -> String {
    if is_on { "yes" } else { "no" }.to_owned()
}

impl Config {
    /// Whether the server is to keep no data in files.
    pub(crate) fn is_memory_only(&self) -> bool {
        !(self.has_volume || self.settings.uses_aof() || self.settings.has_save_points())
    }

    /// Whether agents pass the primary's role on among themselves. A copy of an outside primary is left to the operator.
    pub(crate) fn hands_over(&self) -> bool {
        self.node.replication_mode && self.node.source.is_none()
    }

    pub(crate) fn node_timeout(&self) -> Duration {
        self.settings.node_timeout().unwrap_or(DEFAULT_NODE_TIMEOUT)
    }

    /// Whether a node has answered the last ping on the bus. Those go out every half of a node timeout.
    pub(crate) fn has_just_heard(&self, view: &NodeView, node: &NodeEntry) -> bool {
        Duration::from_millis(view.info.clock_ms.saturating_sub(node.answered_ms))
            < self.node_timeout() * 3 / 4
    }

    pub(crate) fn hears_quorum(&self, view: &NodeView) -> bool {
        let heard = view
            .nodes
            .owners()
            .filter(|owner| owner.id == view.id() || self.has_just_heard(view, owner));
        2 * heard.count() > view.nodes.owners().count()
    }

    pub(crate) fn is_single_pod(&self) -> bool {
        self.node.single_pod && self.me.ordinal == 0
    }

    /// Whether a backup tool has brought the mounted files from another namespace. With them, and the
    /// original's node ID and peers on its volume, the server would join the original's cluster.
    pub(crate) fn is_of_another_namespace(&self) -> bool {
        let own_name = |namespace: &String| server_name(&self.node.cluster, namespace);
        self.namespace.as_ref().is_some_and(|own| own_name(own) != self.node.server_name)
    }

    /// Whether the operator has pointed the server at the outside primary.
    pub(crate) fn follows_source(&self, view: &NodeView) -> bool {
        let source = self.node.source.as_ref();
        source.is_some_and(|source| view.info.source.as_ref() == Some(&source.endpoint))
    }
}
