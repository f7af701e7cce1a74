//! One place in a shard: its pod, its PVC, and what its server and agent say.

use std::net::IpAddr;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use valkey_operator_contract::{AgentStatus, KnownPrimary, MemberId, Phase};
use valkey_operator_resources::workload::Storage;
use valkey_topology::NodeView;

use super::{Event, PrimaryRecord};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Member {
    pub id: MemberId,
    pub name: String,
    pub pod: Option<Pod>,
    pub pvc: Option<Pvc>,
    pub server: Server,
    pub agent: Option<AgentStatus>,
    /// Whether an answer is missing only because it was late: nothing shows that the path is blocked.
    #[serde(default)]
    pub is_slow: bool,
    /// Whether its view lists only its own shard, as in a sample of a settled cluster.
    #[serde(default)]
    pub is_abridged: bool,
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

    pub(crate) fn serves_replicas(&self) -> bool {
        self.agent.as_ref().is_some_and(|agent| agent.serves_replicas)
    }

    pub fn is_start_blocked(&self) -> bool {
        self.agent.as_ref().is_some_and(|agent| agent.phase == Phase::StartBlocked)
    }

    pub(crate) fn known_primary(&self) -> Option<KnownPrimary> {
        self.agent.as_ref()?.known_primary
    }

    /// Whether its agent answers, and is of a release that kills a stuck server and hands over in Replication mode.
    pub fn has_current_agent(&self) -> bool {
        self.agent.as_ref().is_some_and(|agent| !agent.is_of_first_release())
    }

    /// Whether both agents are current, and this one has not failed to reach the other.
    pub(crate) fn can_hand_over_to(&self, other: &Self) -> bool {
        self.has_current_agent()
            && other.has_current_agent()
            && self
                .agent
                .as_ref()
                .is_some_and(|agent| !agent.unreachable_agents.contains(&other.id.ordinal))
    }

    pub(crate) fn forwards_clients(&self) -> bool {
        self.agent.as_ref().is_some_and(|agent| agent.forwards_clients)
    }

    /// Whether its agent reports a stall or a used-up `maxclients`. Each has a finding of its own.
    pub(crate) fn is_silence_explained(&self) -> bool {
        self.agent
            .as_ref()
            .is_some_and(|agent| agent.stall.is_some() || agent.exhausted_client_limit.is_some())
    }

    /// Its `maxclients`, if that is used up.
    pub(crate) fn exhausted_client_limit(&self) -> Option<u64> {
        let seen = || {
            self.view()
                .map(|view| view.info.clients)
                .filter(|clients| clients.is_at_limit() && !self.has_current_agent())
        };
        self.agent
            .as_ref()
            .and_then(|agent| agent.exhausted_client_limit)
            .or_else(|| Some(seen()?.limit))
    }

    pub(crate) fn routing(&self) -> Routing {
        self.pod.as_ref().map(|pod| pod.routing).unwrap_or_default()
    }

    /// The volume goes when the pod does, which had better be while there is another copy.
    pub(crate) fn is_losing_its_volume(&self) -> bool {
        self.pod.as_ref().is_some_and(|pod| pod.mounts_pvc)
            && self.pvc.as_ref().is_some_and(|pvc| pvc.terminating)
    }

    pub(crate) fn cannot_start(&self) -> bool {
        self.view().is_none() && self.pod.as_ref().is_some_and(|pod| pod.error.is_some())
    }

    pub(crate) fn can_try_settings(&self) -> bool {
        self.agent.is_some()
            && !self.is_terminating()
            && !self.has_unloaded_files()
            && self.view().is_some_and(|view| view.info.loading.is_none())
    }

    pub(crate) fn keeps_copy(&self) -> Option<&str> {
        self.agent.as_ref()?.source.as_ref()?.keeps_copy.as_deref()
    }

    pub(crate) fn has_volume(&self) -> bool {
        let is_in_use = |pvc: &Pvc| self.pod.as_ref().map_or(!pvc.retired, |pod| pod.mounts_pvc);
        self.pvc.as_ref().is_some_and(|pvc| pvc.bound && is_in_use(pvc))
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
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

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Pod {
    pub uid: String,
    /// The UID of the StatefulSet that controls it.
    pub owner: Option<String>,
    pub ip: Option<IpAddr>,
    pub node: Option<String>,
    pub revision: PodRevision,
    pub mounts_pvc: bool,
    pub routing: Routing,
    /// Whether a restart was requested.
    pub marked_for_restart: bool,
    /// The revision of the mounted files that the kubelet was last prompted to fetch.
    pub refreshed_revision: Option<String>,
    pub terminating: bool,
    /// Its phase is `Succeeded` or `Failed`, after which no kubelet starts it again.
    pub is_finished: bool,
    pub ready: bool,
    /// Another container that keeps the pod from being Ready.
    pub unready_sidecar: Option<String>,
    /// The `cluster-node-timeout` that it runs with.
    pub node_timeout: Duration,
    /// That of the server's container, in bytes, whoever has set it.
    pub memory_limit: Option<u64>,
    pub container: Container,
    /// When the kernel last killed that container for lack of memory, in seconds since 1970.
    pub oom_killed: Option<i64>,
    pub error: Option<PodError>,
    pub event: Option<Event>,
}

/// What a pod or a pod template was made from.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PodRevision {
    /// [`DesiredRevision::revision`].
    pub spec_digest: String,
    /// The digest of the settings that it starts with.
    pub settings: String,
    pub image: String,
    pub agent_image: String,
}

/// In Replication mode: the labels that the Services select by.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Routing {
    pub role: Option<PodRole>,
    pub reads: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum PodRole {
    Primary,
    /// In neither Service, while some nodes may still send clients to it.
    Demoted,
    Replica,
}

impl Routing {
    pub fn is_primary(self) -> bool {
        self.role == Some(PodRole::Primary)
    }
}

/// The server's container, as the kubelet last reported it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Container {
    #[default]
    NotStarted,
    Running,
    Ended,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum PodError {
    Unschedulable(String),
    ImagePull { container: String, image: String, message: String },
    NotWritable(String),
    DiskFull(String),
    OutOfMemory,
    Failing { container: String, message: String },
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Pvc {
    pub uid: String,
    pub bound: bool,
    pub terminating: bool,
    /// Its member has left, and it must never be used again.
    pub retired: bool,
    /// Whether it is deleted with the resource.
    pub owned: bool,
    /// In Replication mode: the last term in which its member was primary.
    pub record: Option<PrimaryRecord>,
    pub request: Storage,
    /// In bytes, once it is bound.
    pub capacity: Option<u64>,
    pub event: Option<Event>,
}

impl Pvc {
    pub(crate) fn is_growing(&self) -> bool {
        self.capacity.is_some_and(|capacity| capacity < self.request.bytes)
    }
}

/// A member whose server answers, with what it says.
pub type LiveMember<'a> = (&'a Member, &'a NodeView);
