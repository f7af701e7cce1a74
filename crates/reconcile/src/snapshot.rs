//! Everything that a plan is made from. It holds no secret, so it is safe to print.

use std::collections::BTreeMap;
use std::fmt;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use valkey_operator_api::{Location, Request, ValkeyClusterStatus};
use valkey_operator_contract::{AgentStatus, MemberId};
use valkey_operator_plan::{Finding, Severity};
use valkey_operator_resources::keyring::Restore;
use valkey_operator_resources::policy;
use valkey_operator_resources::workload::Storage;
use valkey_operator_resources::{Blueprint, Edition, InvalidSpec};
use valkey_topology::{NodeId, NodeView};

use crate::inventory::Job;
use crate::{Layout, Lead, Memory, Register};

#[derive(Clone, Debug, Serialize)]
pub struct Snapshot {
    pub blueprint: Arc<Blueprint>,
    /// [`Blueprint::edition`].
    pub edition: Result<Edition, InvalidSpec>,
    pub generation: i64,
    pub requests: BTreeMap<Request, String>,
    /// Annotations in our group that are no request, and so probably a misspelt one.
    pub unknown_requests: Vec<String>,
    /// The last status, which remembers members that do not answer now.
    pub previous: ValkeyClusterStatus,
    pub secrets: Secrets,
    pub objects: Vec<(ObjectId, ObjectState)>,
    /// By index: those of the spec, and any beyond that still have an object.
    pub shards: Vec<Shard>,
    /// While the cluster is being restored.
    pub restore: Option<Restoration>,
    /// The cluster's `ValkeyBackup`s, oldest first.
    pub backups: Vec<Backup>,
    /// The Kubernetes nodes that members run or ran on. One that is missing here has been deleted.
    pub nodes: BTreeMap<String, Node>,
    /// The NetworkPolicies that select the pods. Listed only while there is trouble.
    pub network_policies: Vec<String>,
    /// A monotonic clock.
    pub now: Duration,
    pub unix_seconds: i64,
    pub memory: Memory,
    /// Worked out by [`Snapshot::remember`].
    pub layout: Layout,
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
    /// Why passwords in the user's Secrets cannot be used.
    pub password_problems: Vec<String>,
    /// Likewise the certificate to serve, and the clients' CA.
    pub certificate_problems: Vec<String>,
    /// Likewise the Secrets of `spec.follow`.
    pub source_problem: Option<String>,
    pub authority_lost: bool,
    /// As it is stored.
    pub restore: Option<Restore>,
    /// What is being replaced.
    pub rotating: Vec<Rotation>,
    /// The request to rotate, once it has been begun or refused.
    pub request: Option<Result<(), &'static str>>,
    /// When the user's certificate expires, once that is near. In seconds since 1970, like the next.
    pub expiring: Option<i64>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Restoration {
    /// Where the files are, or what is to be said instead.
    pub source: Result<Location, (Severity, Finding)>,
    pub job: Result<Option<Job>, Obstacle>,
    /// Whether the Job is for another spec.
    pub is_outdated: bool,
}

#[derive(Clone, Debug, Serialize)]
pub struct Backup {
    pub name: String,
    pub is_scheduled: bool,
    pub destination: Option<Location>,
    /// In seconds since 1970, like the next.
    pub created: i64,
    pub completed: Option<i64>,
    pub is_finished: bool,
    /// Why it failed, is stuck, or left old backups behind.
    pub trouble: Option<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Rotation {
    pub of: String,
    /// Known once the nodes are ready for it, and only clients are waited for.
    pub switches_at: Option<i64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum ObjectId {
    ClientService,
    HeadlessService,
    ReadService,
    Budget(u16),
    /// To one member or, with cluster mode off, to the primary.
    ExternalService(Option<MemberId>),
    NetworkPolicy,
    JobPolicy,
    Certificate,
    Monitor,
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
    /// Whether the spec has it.
    pub wanted: bool,
    pub workload: Result<Option<Workload>, Obstacle>,
    /// Whether its disruption budget would refuse an eviction.
    pub budget_spent: bool,
    /// With cluster mode off, once the client Service exists.
    pub register: Option<Register>,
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
    pub template: Make,
    /// Whether it keeps an earlier template to go back to.
    pub on_trial: bool,
    pub storage: Option<Storage>,
    /// The ordinal that was last added as a spare.
    pub spare: Option<u8>,
    /// Primaries up to this epoch are being replaced.
    pub deposed: Option<u64>,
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
    pub container: Container,
    pub trouble: Option<Trouble>,
    pub event: Option<Event>,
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
    pub fn name(self, blueprint: &Blueprint) -> String {
        match self {
            Self::ClientService | Self::NetworkPolicy | Self::Certificate | Self::Monitor => {
                blueprint.name.clone()
            }
            Self::JobPolicy => policy::job_policy_name(blueprint),
            Self::ExternalService(member) => blueprint.external_service_name(member),
            Self::HeadlessService => blueprint.headless_service_name(),
            Self::ReadService => blueprint.read_service_name(),
            Self::Budget(shard) => blueprint.shard_name(shard),
        }
    }

    pub fn describe(self, blueprint: &Blueprint) -> String {
        let kind = match self {
            Self::Budget(_) => "PodDisruptionBudget",
            Self::NetworkPolicy | Self::JobPolicy => "NetworkPolicy",
            Self::Monitor => "PodMonitor",
            Self::Certificate => "Certificate",
            Self::ClientService
            | Self::HeadlessService
            | Self::ReadService
            | Self::ExternalService(_) => "Service",
        };
        format!("{kind} {}", self.name(blueprint))
    }
}

impl fmt::Display for ObjectId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::ClientService => f.write_str("the client Service"),
            Self::HeadlessService => f.write_str("the headless Service"),
            Self::ReadService => f.write_str("the read Service"),
            Self::ExternalService(Some(member)) => write!(f, "the external Service of {member}"),
            Self::ExternalService(None) => f.write_str("the external Service"),
            Self::NetworkPolicy => f.write_str("the NetworkPolicy"),
            Self::JobPolicy => f.write_str("the NetworkPolicy for Jobs"),
            Self::Certificate => f.write_str("the Certificate"),
            Self::Monitor => f.write_str("the PodMonitor"),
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

    /// The member whose server answers with this node ID.
    pub fn member_with(&self, id: NodeId) -> Option<(&Member, &NodeView)> {
        self.shards.iter().flat_map(Shard::live).find(|(_, view)| view.id() == id)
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
        self.members.iter().filter(|member| match self.workload() {
            Some(workload) => member.id.ordinal < workload.size,
            None if member.pod.is_some() => self.wanted || !member.is_terminating(),
            None => self.wanted && member.claim.as_ref().is_none_or(|claim| !claim.retired),
        })
    }

    /// Whether it has or is to have pods.
    pub fn exists(&self) -> bool {
        self.wanted
            || !matches!(self.workload, Ok(None))
            || self.members.iter().any(|member| member.pod.is_some())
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

    /// In Kubernetes' sense: the Service leads to it.
    pub fn is_ready(&self) -> bool {
        self.pod.as_ref().is_some_and(|pod| pod.ready)
    }

    pub fn is_running(&self) -> bool {
        self.view().is_some()
            || self.agent.is_some()
            || self.pod.as_ref().is_some_and(|pod| pod.container == Container::Running)
    }

    pub fn has_volume(&self) -> bool {
        let is_in_use =
            |claim: &Claim| self.pod.as_ref().map_or(!claim.retired, |pod| pod.mounts_claim);
        self.claim.as_ref().is_some_and(|claim| claim.bound && is_in_use(claim))
    }
}

impl Claim {
    pub fn is_growing(&self) -> bool {
        self.capacity.is_some_and(|capacity| capacity < self.request.bytes)
    }
}
