//! Everything that a plan is made from. It holds no secret, so it is safe to print.

mod backup;
mod member;
mod object;
mod secrets;
mod shard;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use valkey_operator_api::{Request, ValkeyClusterStatus};
use valkey_operator_contract::MemberId;
use valkey_operator_resources::{Blueprint, Edition, InvalidSpec};
use valkey_topology::{NodeId, NodeView};

pub use backup::{Backup, Job, JobState, Restoration};
pub use member::{Claim, Container, Make, Member, Pod, PodRole, Routing, Server, Trouble};
pub use object::{ObjectId, ObjectState, Obstacle};
pub use secrets::{Rotation, Secrets};
pub use shard::{Shard, Workload};

use crate::{Layout, Memory};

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
    #[doc(hidden)]
    pub memory: Memory,
    /// Worked out by [`Snapshot::remember`].
    #[doc(hidden)]
    pub layout: Layout,
}

/// The latest Kubernetes event about an object. Fetched only while there is trouble.
#[derive(Clone, Debug, Serialize)]
pub struct Event {
    pub warning: bool,
    pub message: String,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Node {
    pub zone: Option<String>,
    pub ready: bool,
    pub cordoned: bool,
    /// A person has vouched that it is off.
    pub out_of_service: bool,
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
    pub(crate) fn member_with(&self, id: NodeId) -> Option<(&Member, &NodeView)> {
        self.shards.iter().flat_map(Shard::live).find(|(_, view)| view.id() == id)
    }

    pub fn node_of(&self, member: &Member) -> Option<&Node> {
        self.nodes.get(member.node_name()?)
    }

    pub fn zone_of(&self, member: &Member) -> Option<&str> {
        self.node_of(member)?.zone.as_deref()
    }
}
