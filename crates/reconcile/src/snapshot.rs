//! Everything that a plan is made from. It holds no secret, so it is safe to print.

use std::collections::BTreeMap;
use std::fmt;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use valkey_operator_api::{Request, ValkeyClusterStatus};
use valkey_operator_contract::{AgentStatus, MemberId};
use valkey_operator_resources::{Blueprint, InvalidSpec};
use valkey_topology::NodeView;

use crate::Memory;

#[derive(Clone, Debug, Serialize)]
pub struct Snapshot {
    pub blueprint: Arc<Blueprint>,
    /// [`Blueprint::revision`].
    pub revision: Result<String, InvalidSpec>,
    pub generation: i64,
    pub requests: BTreeMap<Request, String>,
    /// Annotations in our group that are no request, and so probably a misspelt one.
    pub unknown_requests: Vec<String>,
    /// The last status, which remembers members that do not answer now.
    pub previous: ValkeyClusterStatus,
    pub secrets: Secrets,
    pub objects: Vec<(ObjectId, ObjectState)>,
    pub shards: Vec<Shard>,
    /// The Kubernetes nodes that members run or ran on. One that is missing here has been deleted.
    pub nodes: BTreeMap<String, Node>,
    /// The NetworkPolicies that select the pods. Listed only while there is trouble.
    pub network_policies: Vec<String>,
    /// A monotonic clock.
    pub now: Duration,
    pub unix_seconds: i64,
    pub memory: Memory,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Secrets {
    /// The revision of the files that pods mount, once they are stored as they should be.
    pub revision: Option<String>,
    /// Whether pods could start: their Secret exists, if perhaps out of date.
    pub mountable: bool,
    /// Whether writing the Secrets would change them.
    pub outdated: bool,
    /// Secrets that bear one of our names and are not ours.
    pub obstacles: Vec<(String, Obstacle)>,
    /// Why the user's password cannot be used.
    pub password_problem: Option<String>,
    pub authority_lost: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum ObjectId {
    ClientService,
    HeadlessService,
    Budget(u16),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum ObjectState {
    Current,
    /// Missing, or not as the spec has it.
    Outdated,
    Unwanted,
    Obstructed(Obstacle),
}

/// Why an object with the name that we need cannot be used.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Obstacle {
    /// Someone else's.
    Foreign,
    /// Being deleted, or left by an earlier resource of this name.
    Departing,
}

#[derive(Clone, Debug, Serialize)]
pub struct Shard {
    pub index: u16,
    pub workload: Result<Option<Workload>, Obstacle>,
    /// By ordinal: every member that is wanted or has a pod or a claim.
    pub members: Vec<Member>,
}

/// A shard's StatefulSet.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Workload {
    pub uid: String,
    /// False for one that was restored or orphaned.
    pub owned: bool,
    pub size: u8,
    pub revision: String,
    pub image: String,
    pub agent_image: String,
    pub storage: Option<String>,
    /// Primaries up to this epoch are being replaced.
    pub deposed: Option<u64>,
    pub event: Option<Event>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Member {
    pub id: MemberId,
    pub name: String,
    pub pod: Option<Pod>,
    pub claim: Option<Claim>,
    pub server: Server,
    pub agent: Option<AgentStatus>,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Pod {
    pub uid: String,
    pub ip: Option<IpAddr>,
    pub node: Option<String>,
    pub revision: String,
    pub agent_image: String,
    /// The revision of the mounted files that the kubelet was last prompted to fetch.
    pub nudged: Option<String>,
    pub terminating: bool,
    pub ready: bool,
    /// Another container that keeps the pod from being Ready.
    pub unready_sidecar: Option<String>,
    /// The `cluster-node-timeout` that it was started with.
    pub node_timeout: Duration,
    pub container: Container,
    pub trouble: Option<Trouble>,
    pub event: Option<Event>,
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
    /// What the spec asked for when it was made. Absent on a claim that the user made.
    pub storage: Option<String>,
    pub event: Option<Event>,
}

/// The latest Kubernetes event about an object. Fetched only while there is trouble.
#[derive(Clone, Debug, Serialize)]
pub struct Event {
    pub warning: bool,
    pub message: String,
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
pub struct Node {
    pub zone: Option<String>,
    pub ready: bool,
    pub cordoned: bool,
    /// A person has vouched that it is off.
    pub out_of_service: bool,
}

impl ObjectId {
    pub fn describe(self, blueprint: &Blueprint) -> String {
        match self {
            Self::ClientService => format!("Service {}", blueprint.name),
            Self::HeadlessService => format!("Service {}", blueprint.headless_service_name()),
            Self::Budget(shard) => format!("PodDisruptionBudget {}", blueprint.shard_name(shard)),
        }
    }
}

impl fmt::Display for ObjectId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::ClientService => f.write_str("the client Service"),
            Self::HeadlessService => f.write_str("the headless Service"),
            Self::Budget(shard) => write!(f, "shard {shard}'s PodDisruptionBudget"),
        }
    }
}

impl Snapshot {
    pub fn members(&self) -> impl Iterator<Item = &Member> {
        self.shards.iter().flat_map(|shard| &shard.members)
    }

    pub fn views(&self) -> impl Iterator<Item = &NodeView> {
        self.members().filter_map(Member::view)
    }

    pub fn shard(&self, index: u16) -> Option<&Shard> {
        self.shards.get(usize::from(index))
    }

    pub fn member(&self, id: MemberId) -> Option<&Member> {
        self.shard(id.shard)?.members.iter().find(|member| member.id == id)
    }

    pub fn node_of(&self, member: &Member) -> Option<&Node> {
        self.nodes.get(member.node_name()?)
    }

    pub fn zone_of(&self, member: &Member) -> Option<&str> {
        self.node_of(member)?.zone.as_deref()
    }
}

impl Shard {
    pub fn workload(&self) -> Option<&Workload> {
        self.workload.as_ref().ok()?.as_ref()
    }

    /// The members that the StatefulSet keeps a pod for.
    pub fn kept(&self) -> impl Iterator<Item = &Member> {
        let size = self.workload().map_or(u8::MAX, |workload| workload.size);
        self.members.iter().filter(move |member| member.id.ordinal < size)
    }

    /// The members whose server answers, with what it says.
    pub fn live(&self) -> impl Iterator<Item = (&Member, &NodeView)> {
        self.members.iter().filter_map(|member| Some((member, member.view()?)))
    }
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

    pub fn is_running(&self) -> bool {
        self.view().is_some()
            || self.agent.is_some()
            || self.pod.as_ref().is_some_and(|pod| pod.container == Container::Running)
    }

    pub fn has_volume(&self) -> bool {
        self.claim.as_ref().is_some_and(|claim| claim.bound)
    }
}
