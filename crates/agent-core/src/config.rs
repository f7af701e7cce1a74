//! What the agent is told, and the time.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use valkey_operator_contract::{MemberId, NodeConfig, Settings, server_name};
use valkey_topology::NodeView;

#[derive(Clone, Copy, Debug)]
pub struct Now {
    /// Since the agent started, by a monotonic clock.
    pub elapsed: Duration,
    /// To compare with the times of files.
    pub wall: SystemTime,
}

#[derive(Clone)]
pub struct Config {
    /// From the mounted files.
    pub node: Arc<NodeConfig>,
    /// Those in force.
    pub settings: Arc<Settings>,
    pub me: MemberId,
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
