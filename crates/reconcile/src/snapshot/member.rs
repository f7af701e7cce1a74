//! One place in a shard: its pod, its claim, and what its server and agent say.

use std::net::IpAddr;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use valkey_operator_contract::{AgentStatus, MemberId};
use valkey_operator_resources::workload::Storage;
use valkey_topology::NodeView;

use super::Event;
use crate::Lead;

#[derive(Clone, Debug, Serialize)]
pub struct Member {
    pub id: MemberId,
    pub name: String,
    pub pod: Option<Pod>,
    pub claim: Option<Claim>,
    pub server: Server,
    pub agent: Option<AgentStatus>,
}

impl Member {
    pub fn view(&self) -> Option<&NodeView> {
        if let Server::Up(view) = &self.server { Some(view) } else { None }
    }

    pub fn node_name(&self) -> Option<&str> {
        self.pod.as_ref()?.node.as_deref()
    }

    pub fn is_terminating(&self) -> bool {
        self.pod.as_ref().is_some_and(|pod| pod.terminating)
    }

    /// In Kubernetes' sense: the Service leads to it.
    pub fn is_ready(&self) -> bool {
        self.pod.as_ref().is_some_and(|pod| pod.ready)
    }

    pub fn is_running(&self) -> bool {
        self.view().is_some()
            || self.agent.is_some()
            || self.pod.as_ref().is_some_and(|pod| pod.container == Container::Running)
    }

    pub(crate) fn has_volume(&self) -> bool {
        let is_in_use =
            |claim: &Claim| self.pod.as_ref().map_or(!claim.retired, |pod| pod.mounts_claim);
        self.claim.as_ref().is_some_and(|claim| claim.bound && is_in_use(claim))
    }
}

#[derive(Clone, Debug, Serialize)]
pub enum Server {
    /// The pod has no address.
    NotAsked,
    Up(Box<NodeView>),
    Refused,
    /// No answer, for this reason. It may be dead, or the path may be blocked.
    Silent(String),
    /// Something answered, and it cannot be used for this reason.
    Unusable(String),
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Pod {
    pub uid: String,
    pub ip: Option<IpAddr>,
    pub node: Option<String>,
    pub make: Make,
    pub mounts_claim: bool,
    pub routing: Routing,
    /// Whether a restart was requested.
    pub condemned: bool,
    /// The revision of the mounted files that the kubelet was last prompted to fetch.
    pub nudged: Option<String>,
    pub terminating: bool,
    pub ready: bool,
    /// Another container that keeps the pod from being Ready.
    pub unready_sidecar: Option<String>,
    /// The `cluster-node-timeout` that it runs with.
    pub node_timeout: Duration,
    /// That of the server's container, in bytes, whoever has set it.
    pub memory_limit: Option<u64>,
    pub container: Container,
    pub trouble: Option<Trouble>,
    pub event: Option<Event>,
}

/// What a pod or a pod template was made from.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Make {
    /// [`Edition::revision`].
    pub revision: String,
    /// The digest of the settings that it starts with.
    pub settings: String,
    pub image: String,
    pub agent_image: String,
}

/// With cluster mode off: the labels that the Services select by.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Routing {
    pub role: Option<PodRole>,
    pub reads: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum PodRole {
    Primary,
    /// In neither Service, while its clients are sent away.
    Demoted,
    Replica,
}

impl Routing {
    pub fn is_primary(self) -> bool {
        self.role == Some(PodRole::Primary)
    }
}

/// The server's container, as the kubelet last reported it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub enum Container {
    #[default]
    NotStarted,
    Running,
    Ended,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub enum Trouble {
    Unschedulable(String),
    ImagePull { container: String, image: String, message: String },
    NotWritable(String),
    Failing { container: String, message: String },
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Claim {
    pub uid: String,
    pub bound: bool,
    pub terminating: bool,
    /// Its member has left, and it must never be used again.
    pub retired: bool,
    /// Whether it is deleted with the resource.
    pub owned: bool,
    /// With cluster mode off: the last term in which its member was primary.
    pub lead: Option<Lead>,
    pub request: Storage,
    /// In bytes, once it is bound.
    pub capacity: Option<u64>,
    pub event: Option<Event>,
}

impl Claim {
    pub(crate) fn is_growing(&self) -> bool {
        self.capacity.is_some_and(|capacity| capacity < self.request.bytes)
    }
}
