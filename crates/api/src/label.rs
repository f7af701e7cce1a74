//! Labels on the objects that the operator makes.

/// The name of the `ValkeyCluster`. Selectors use this label, which no other product sets.
pub const CLUSTER: &str = "valkey-operator.rs/cluster";
/// The shard's number, from 0.
pub const SHARD: &str = "valkey-operator.rs/shard";
/// In mode Replication: `primary`, `replica`, or `demoted` while a former primary's clients are sent away.
/// In mode Cluster: `replica`, and only with `spec.autoscaling.replicas`.
pub const ROLE: &str = "valkey-operator.rs/role";
/// In mode Replication: `true` on the pods that the read Service leads to.
pub const READS: &str = "valkey-operator.rs/reads";

/// On a backup or restore Job and its pods: the cluster's name. They lack [`CLUSTER`], so that no Service leads to them.
pub const JOB_OF: &str = "valkey-operator.rs/job-of";
/// On a backup's Job and its pods: the name of the `ValkeyBackup`.
pub const BACKUP: &str = "valkey-operator.rs/backup";

pub const NAME: &str = "app.kubernetes.io/name";
pub const INSTANCE: &str = "app.kubernetes.io/instance";
pub const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
