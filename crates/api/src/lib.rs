//! The custom resources of valkey-operator, with their validation rules and conditions.
//!
//! Doc comments on the spec and status types are what `kubectl explain` prints.

mod access;
mod backup;
pub mod condition;
mod crd;
pub mod label;
pub mod limit;
mod metrics;
pub mod reason;
mod request;
mod spec;
mod status;

pub use access::{
    Auth, ExternalAccess, IssuerRef, NetworkPolicy, SecretKeyRef, ServiceKind, Tls, User,
};
pub use backup::{
    Azure, BackupPolicy, BackupSummary, Bootstrap, Gcs, Location, NameRef, S3, ValkeyBackup,
    ValkeyBackupSpec, ValkeyBackupStatus,
};
pub use crd::crds;
pub use metrics::Metrics;
pub use request::Request;
pub use spec::{
    Fate, Follow, Mode, Module, Persistence, PodOptions, Retention, Scheduling, Setting, Spread,
    ValkeyCluster, ValkeyClusterSpec,
};
pub use status::{
    CertificateStatus, FollowState, FollowStatus, MemberRole, MemberState, MemberStatus, Promotion,
    PromotionCause, ShardStatus, Survives, ValkeyClusterStatus,
};

/// The API group, which is also the prefix of every label and annotation.
pub const GROUP: &str = "valkey-operator.rs";
