//! The objects that are applied whole: Services, budgets, policies and the like.

use std::fmt;

use serde::{Deserialize, Serialize};
use valkey_operator_contract::MemberId;
use valkey_operator_resources::{Blueprint, policy};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum ObjectId {
    ClientService,
    HeadlessService,
    ReadService,
    SentinelService,
    /// By its place in `spec.extraServices`.
    ExtraService(u8),
    /// All that were made for entries which that list no longer has.
    FormerServices,
    PodService(MemberId),
    Budget(u16),
    /// To one member or, in Replication mode, to the primary.
    ExternalService(Option<MemberId>),
    NetworkPolicy,
    JobPolicy,
    Certificate,
    Monitor,
    ValkeyReplicas,
    /// The labels and annotations that the spec adds. It is listed only while they are outdated.
    MetadataOf(PatchedObject),
}

/// The objects that are changed a field at a time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum PatchedObject {
    StatefulSet(u16),
    Pod(MemberId),
    Pvc(MemberId),
    Secrets,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ObjectState {
    Current,
    /// Missing, or not as the spec has it.
    Outdated,
    Unwanted,
    Conflict(NameConflict),
}

/// Why an object with the name that we need cannot be used.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum NameConflict {
    /// Someone else's.
    Foreign,
    /// Being deleted, or left by an earlier resource of this name.
    BeingDeleted,
}

impl ObjectId {
    pub fn name(self, blueprint: &Blueprint) -> String {
        match self {
            Self::ClientService
            | Self::NetworkPolicy
            | Self::Certificate
            | Self::Monitor
            | Self::ValkeyReplicas => blueprint.name.clone(),
            Self::FormerServices | Self::MetadataOf(_) => self.to_string(),
            Self::JobPolicy => policy::job_policy_name(blueprint),
            Self::ExternalService(member) => blueprint.external_service_name(member),
            Self::HeadlessService => blueprint.headless_service_name(),
            Self::ReadService => blueprint.read_service_name(),
            Self::SentinelService => blueprint.sentinel_service_name(),
            Self::ExtraService(index) => {
                let wanted = blueprint.spec.extra_services.get(usize::from(index));
                wanted.map(|wanted| wanted.name.clone()).unwrap_or_default()
            }
            Self::PodService(member) => blueprint.pod_service_name(member),
            Self::Budget(shard) => blueprint.shard_name(shard),
        }
    }

    pub fn describe(self, blueprint: &Blueprint) -> String {
        let kind = match self {
            Self::Budget(_) => "PodDisruptionBudget",
            Self::NetworkPolicy | Self::JobPolicy => "NetworkPolicy",
            Self::FormerServices | Self::MetadataOf(_) => return self.to_string(),
            Self::Monitor => "PodMonitor",
            Self::ValkeyReplicas => "ValkeyReplicas",
            Self::Certificate => "Certificate",
            Self::ClientService
            | Self::HeadlessService
            | Self::ReadService
            | Self::SentinelService
            | Self::ExtraService(_)
            | Self::PodService(_)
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
            Self::SentinelService => f.write_str("the Sentinel Service"),
            Self::ExtraService(index) => write!(f, "the Service of spec.extraServices[{index}]"),
            Self::FormerServices => f.write_str("the former extra Services"),
            Self::PodService(member) => write!(f, "the Service of {member}"),
            Self::NetworkPolicy => f.write_str("the NetworkPolicy"),
            Self::JobPolicy => f.write_str("the NetworkPolicy for Jobs"),
            Self::Certificate => f.write_str("the Certificate"),
            Self::ValkeyReplicas => f.write_str("the ValkeyReplicas"),
            Self::Monitor => f.write_str("the PodMonitor"),
            Self::Budget(shard) => write!(f, "shard {shard}'s PodDisruptionBudget"),
            Self::MetadataOf(object) => write!(f, "the labels and annotations of {object}"),
        }
    }
}

impl fmt::Display for PatchedObject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::StatefulSet(shard) => write!(f, "shard {shard}'s StatefulSet"),
            Self::Pod(member) => write!(f, "the pod of {member}"),
            Self::Pvc(member) => write!(f, "the PVC of {member}"),
            Self::Secrets => f.write_str("the Secrets"),
        }
    }
}
