//! The custom resources of valkey-operator, with their validation rules and conditions.
//!
//! Doc comments on the spec and status types are what `kubectl explain` prints.
//!
//! Any struct here may gain fields, whether or not it is marked `non_exhaustive`. Deserialize one, as the
//! API server's defaults then apply, or start from its `Default` and set what you need.

mod access;
mod auth;
mod autoscaling;
mod backup;
pub mod condition;
mod crd;
mod follow;
pub mod label;
pub mod limit;
mod maintenance;
mod metadata;
mod metrics;
mod persistence;
mod pod;
pub mod reason;
mod request;
mod restore;
mod service;
mod settings;
mod spec;
mod status;

pub use access::{Announce, ExternalAccess, IssuerRef, NetworkPolicy, Sentinel, ServiceKind, Tls};
pub use auth::{Auth, Preset, Rights, SecretKeyRef, User};
pub use autoscaling::{
    Autoscaling, AutoscalingStatus, ReplicaAutoscaling, ShardAutoscaling, ValkeyReplicas,
    ValkeyReplicasSpec, ValkeyReplicasStatus, VolumeAutoscaling,
};
pub use backup::{
    Azure, BackupPolicy, BackupSummary, Bootstrap, Gcs, Location, NameRef, S3, ValkeyBackup,
    ValkeyBackupSpec, ValkeyBackupStatus,
};
pub use crd::crds;
pub use follow::{Comparison, Follow, FollowSentinel, FollowState, FollowStatus};
pub use maintenance::{MaintenanceStatus, MaintenanceWindow};
pub use metadata::Metadata;
pub use metrics::Metrics;
pub use persistence::{Persistence, Retention, RetentionPolicy};
pub use pod::{JobOptions, PodOptions, PodSettings, Scheduling, Spread};
pub use request::Request;
pub use restore::{DrillStatus, Restore, RestorePhase, RestoreStatus};
pub use service::{
    ExtraService, IpFamily, IpFamilyPolicy, ServiceOptions, ServiceTarget, TrafficPolicy,
};
pub use settings::{Module, Setting};
pub use spec::{Mode, ValkeyCluster, ValkeyClusterSpec};
pub use status::{
    CertificateStatus, KillCause, KillStatus, MemberRole, MemberState, MemberStatus, Promotion,
    PromotionCause, ShardStatus, Survives, ValkeyClusterStatus, VanishedPod,
};

/// The API group, which is also the prefix of every label and annotation.
pub const GROUP: &str = "valkey-operator.rs";
