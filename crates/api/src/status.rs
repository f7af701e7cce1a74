use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use kube::KubeSchema;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What the operator last saw.
#[derive(KubeSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ValkeyClusterStatus {
    /// The generation of the spec that this status is about.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,

    /// `Ready`: every shard takes writes, every replica is in sync and the spec is fully applied.
    /// `Available`: every shard takes writes. `Reconciling`: work is in progress. `Stalled`:
    /// something needs your action. `Warning`: something to know that blocks nothing.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[x_kube(merge_strategy = ListMerge::Map(vec!["type".into()]))]
    pub conditions: Vec<Condition>,

    /// Pods that hold a full copy of their shard, out of those wanted, such as `5/6`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pods: Option<String>,

    /// How many shards own slots.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shard_count: Option<u16>,

    /// While `shards` is changing: how many hash slots have yet to move.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub slots_to_move: Option<u16>,

    /// While a change is rolled out: how many pods have yet to be replaced.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pods_to_replace: Option<u16>,

    /// The Valkey versions that are running.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,

    /// The images that the pods have their agents from.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub agent_images: Vec<String>,

    /// How many pods would get another agent if they were restarted. Pods keep theirs when the operator is upgraded.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub outdated_agents: Option<u16>,

    /// With `spec.maintenanceWindow`: what waits for it, and until when.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub maintenance: Option<crate::MaintenanceStatus>,

    /// With `spec.autoscaling`: the amounts that take the place of the spec's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub autoscaling: Option<crate::AutoscalingStatus>,

    /// The cluster's present fault tolerance. `Node` means that any one node can fail, and every
    /// shard recovers with no action from you.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub survives: Option<Survives>,

    /// While `spec.follow` is set: the progress of the copy.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub follow: Option<crate::FollowStatus>,

    /// With `spec.externalAccess`: the addresses that external clients start from.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub external_addresses: Vec<String>,

    /// The latest backups.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub backup: Option<crate::BackupSummary>,
    /// How many keys the last restore brought, once it is done.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub restored_keys: Option<i64>,
    /// The last `spec.restore`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub restore: Option<crate::RestoreStatus>,
    /// The last restore drill.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub drill: Option<crate::DrillStatus>,
    /// Each shard and its members.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub shards: Vec<ShardStatus>,

    /// The last ten times that a shard got a new or restarted primary, newest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub promotions: Vec<Promotion>,
}

impl ValkeyClusterStatus {
    /// The promotions that an earlier status lacks, newest first. Two within one second can be equal.
    pub fn promotions_since(&self, earlier: &Self) -> impl DoubleEndedIterator<Item = &Promotion> {
        let count = |all: &[Promotion], one| all.iter().filter(|it| *it == one).count();
        let is_new = move |&(place, one): &(usize, _)| {
            count(&self.promotions[place..], one) > count(&earlier.promotions, one)
        };
        self.promotions.iter().enumerate().filter(is_new).map(|(_, promotion)| promotion)
    }
}

#[derive(
    JsonSchema, Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize,
)]
#[non_exhaustive]
pub enum Survives {
    Nothing,
    Pod,
    Node,
    Zone,
}

#[derive(JsonSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ShardStatus {
    /// The shard's number, from 0.
    pub index: u16,

    /// The hash slots that the shard was last seen to own, such as `0-5460`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub slots: Option<String>,

    /// The pod last seen as the shard's primary.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub primary: Option<String>,

    /// Changes whenever the primary is replaced or restarted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tenure: Option<String>,

    /// The primary's replication ID, which shows whether the next one continues its history.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replication_id: Option<String>,

    /// Whether the primary of a single shard may take writes with no replica. It is then not replaced without proof that it is dead,
    /// unless `spec.fence` is false.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unfenced: bool,

    /// The shard's pods.
    #[serde(default)]
    pub members: Vec<MemberStatus>,

    /// Earlier pods that were not seen to end, as after a deletion by force, and may still be running.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub vanished_pods: Vec<VanishedPod>,
}

#[derive(JsonSchema, Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct VanishedPod {
    /// The pod's name.
    pub name: String,

    /// The Kubernetes node that ran it.
    pub node: String,

    /// When it was put on this list.
    pub time: Time,
}

#[derive(JsonSchema, Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct MemberStatus {
    /// The pod's name.
    pub name: String,

    /// `Primary` or `Replica`. Absent while the server has not joined or does not answer.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub role: Option<MemberRole>,

    /// The member's state. `Ready` means that it holds a full copy of its shard.
    pub state: MemberState,

    /// The Kubernetes node of the pod.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub node: Option<String>,

    /// The Valkey node ID that the member last had in the cluster.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub node_id: Option<String>,

    /// The UID of the pod that last ran that ID.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_pod_uid: Option<String>,

    /// The Kubernetes node that last ran that ID.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_node: Option<String>,

    /// Identifies the member's last period as a primary that took writes, once `promotions`
    /// includes it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_tenure: Option<String>,

    /// With `spec.tls`: the certificate that the server presented when it was last asked.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub certificate: Option<CertificateStatus>,

    /// The last time that the member's server, or a fork of it, was killed for a stall or for lack of memory.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_kill: Option<KillStatus>,
}

#[derive(JsonSchema, Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct KillStatus {
    /// When it was killed.
    pub time: Time,

    /// `Script` and `Stall` mean that its agent killed it after `spec.stallTimeoutSeconds`, and `OutOfMemory` that the kernel did.
    pub cause: KillCause,
}

#[derive(JsonSchema, Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum KillCause {
    Script,
    Stall,
    OutOfMemory,
}

#[derive(JsonSchema, Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CertificateStatus {
    /// Its SHA-256 digest in hexadecimal.
    pub fingerprint: String,

    /// When it stops being valid.
    pub expires: Time,
}

#[derive(JsonSchema, Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum MemberRole {
    Primary,
    Replica,
}

#[derive(JsonSchema, Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum MemberState {
    Pending,
    Starting,
    Held,
    Loading,
    Joining,
    Syncing,
    Ready,
    Unreachable,
    Terminating,
}

#[derive(JsonSchema, Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Promotion {
    /// When the operator saw it.
    pub time: Time,

    /// The shard's number.
    pub shard: u16,

    /// The pod that became primary.
    pub primary: String,

    /// The pod that was primary before.
    pub previous: String,

    /// `Switchover`: the old primary switched over. `Election`: the other shards voted it out.
    /// `Takeover`: an agent or the operator replaced it. `Restart`: a pod that had restarted
    /// became primary with the data on its disk.
    /// `DataLost`: no copy was left. `Unobserved`: more happened than the operator saw.
    pub cause: PromotionCause,

    /// Whether acknowledged writes may be missing since.
    pub writes_may_be_lost: bool,
}

#[derive(JsonSchema, Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum PromotionCause {
    Switchover,
    Election,
    Takeover,
    Restart,
    DataLost,
    Unobserved,
}
