//! Everything that a plan is made from, as it was observed. What follows from it is in `facts`.
//!
//! It holds no secret, so it is safe to print. A saved one can be loaded and planned again.

mod backup;
mod disk;
mod history;
mod member;
mod object;
mod primary_record;
mod secrets;
mod shard;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use valkey_operator_api::{MemberStatus, Request, ShardStatus, ValkeyClusterStatus};
use valkey_operator_contract::MemberId;
use valkey_operator_resources::job::JobKind;
use valkey_operator_resources::{Blueprint, DesiredRevision, InvalidSpec};
use valkey_topology::{NodeId, NodeView};

pub use backup::{Backup, Job, JobState, NoSource, RestoreSource, StuckJob};
pub(crate) use disk::FULL_PERCENT;
pub use history::History;
pub(crate) use history::{FullSync, Timer};
pub use member::{
    Container, LiveMember, Member, Pod, PodError, PodRevision, PodRole, Pvc, Routing, Server,
};
pub use object::{NameConflict, ObjectId, ObjectState, PatchedObject};
pub use primary_record::{ClientService, PrimaryRecord};
pub use secrets::{Credential, KeyringState, Secrets};
pub use shard::{Shard, StatefulSet};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Snapshot {
    pub blueprint: Arc<Blueprint>,
    /// [`Blueprint::desired_revision`].
    pub desired: Result<DesiredRevision, InvalidSpec>,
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
    /// While the servers are being filled from a backup: which.
    pub restore: Option<RestoreSource>,
    /// That of `spec.restore`.
    #[serde(default)]
    pub requested_restore: Option<RestoreSource>,
    #[serde(default)]
    pub jobs: BTreeMap<JobKind, Result<Job, NameConflict>>,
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
    pub history: History,
}

/// The latest Kubernetes event about an object. Fetched only while there is trouble.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Event {
    pub warning: bool,
    pub message: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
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

    /// Whether cluster mode is off.
    pub fn is_replication_mode(&self) -> bool {
        self.blueprint.is_replication_mode()
    }

    pub(crate) fn is_restoring(&self) -> bool {
        self.restore.is_some()
    }

    /// Unless someone else's has its name.
    pub fn job(&self, kind: JobKind) -> Option<&Job> {
        self.jobs.get(&kind)?.as_ref().ok()
    }

    pub(crate) fn previous_status(&self, shard: &Shard) -> Option<&ShardStatus> {
        self.previous.shards.iter().find(|past| past.index == shard.index)
    }

    pub(crate) fn previous_member_status(&self, member: &Member) -> Option<&MemberStatus> {
        self.previous_status(self.shard(member.id.shard)?)?
            .members
            .iter()
            .find(|past| past.name == member.name)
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
