use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::ResourceRequirements;
use kube::{CustomResource, KubeSchema};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Announce, Auth, Autoscaling, BackupPolicy, Bootstrap, ExternalAccess, ExtraService, Follow,
    JobOptions, MaintenanceWindow, Metadata, Metrics, Module, NetworkPolicy, Persistence,
    PodOptions, Restore, Scheduling, Sentinel, ServiceOptions, Setting, Tls, User,
    ValkeyClusterStatus, limit,
};

/// The Valkey cluster that you want.
#[derive(CustomResource, KubeSchema, Clone, Debug, PartialEq, Serialize, Deserialize)]
#[kube(
    group = "valkey-operator.rs",
    version = "v1alpha1",
    kind = "ValkeyCluster",
    doc = "A Valkey deployment, sharded or not. Applications connect through the Service and the Secret that have this resource's name.",
    namespaced,
    shortname = "vkc",
    status = "ValkeyClusterStatus",
    derive = "PartialEq",
    // With no selector, so that no autoscaler reshards on CPU.
    scale(spec_replicas_path = ".spec.shards", status_replicas_path = ".status.shardCount"),
    printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].status"),
    printcolumn(name = "Status", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].reason"),
    printcolumn(name = "Mode", type_ = "string", json_path = ".spec.mode"),
    printcolumn(name = "Shards", type_ = "integer", json_path = ".spec.shards"),
    printcolumn(name = "Pods", type_ = "string", json_path = ".status.pods"),
    printcolumn(name = "Survives", type_ = "string", json_path = ".status.survives"),
    printcolumn(name = "Version", type_ = "string", json_path = ".status.version"),
    printcolumn(name = "Warning", type_ = "string", json_path = ".status.conditions[?(@.type==\"Warning\")].reason"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    printcolumn(
        name = "Message",
        type_ = "string",
        json_path = ".status.conditions[?(@.type==\"Ready\")].message",
        priority = 1
    ),
    validation = Rule::new("size(self.metadata.name) <= 48")
        .message("the name must have at most 48 characters, because pod names and labels are made from it"),
    validation = Rule::new("self.metadata.name.matches('^[a-z][-a-z0-9]*$')")
        .message("the name must start with a letter and hold no dot, because it becomes a Service's name"),
    validation = Rule::new("!self.metadata.name.endsWith('-nodes') && !self.metadata.name.endsWith('-read') && !self.metadata.name.endsWith('-ext')")
        .message("the name must not end in -nodes, -read or -ext, which are reserved for a cluster's other Services"),
    validation = Rule::new(
        "!has(self.spec.auth) || !has(self.spec.auth.passwordSecret) || self.spec.auth.passwordSecret.name != self.metadata.name"
    )
    .message("spec.auth.passwordSecret needs another name than this resource: the operator writes that Secret itself"),
    validation = Rule::new("self.spec.mode != 'Cluster' || has(self.spec.shards)")
        .message("spec.shards is required, unless spec.mode is Replication"),
    validation = Rule::new("self.spec.mode == 'Cluster' || !has(self.spec.shards) || self.spec.shards == 1")
        .message("mode Replication has one shard: leave spec.shards out, and scale with spec.replicas"),
    validation = Rule::new("self.spec.mode == 'Replication' || !has(self.spec.fence)")
        .message("spec.fence needs mode Replication"),
    validation = Rule::new("self.spec.mode == 'Replication' || !has(self.spec.sentinel)")
        .message("spec.sentinel needs mode Replication: cluster clients find the primaries by themselves"),
    validation = Rule::new("self.spec.mode == 'Replication' || !has(self.spec.extraServices) || self.spec.extraServices.all(s, !has(s.to))")
        .message("`to` in spec.extraServices needs mode Replication: cluster clients may start from any pod"),
    validation = Rule::new("has(self.spec.sentinel) || !has(self.spec.extraServices) || self.spec.extraServices.all(s, !has(s.sentinelPort))")
        .message("sentinelPort in spec.extraServices needs spec.sentinel"),
    validation = Rule::new("!has(self.spec.announce) || (self.spec.mode == 'Cluster' && !has(self.spec.externalAccess))")
        .message("spec.announce needs mode Cluster, and no spec.externalAccess, which has nodes announce their external addresses"),
    validation = Rule::new("!has(self.spec.announce) || self.spec.announce == 'Hostname' || !has(self.spec.tls) || has(self.spec.tls.serverName)")
        .message("TLS clients cannot verify an IP address: set spec.tls.serverName, or leave spec.announce out"),
    validation = Rule::new("!has(self.spec.modules) || self.spec.modules.all(m, !has(m.image) || !has(m.volume))")
        .message("a module comes from an image or from a volume: set only one"),
    validation = Rule::new("!(has(self.spec.follow) && has(self.spec.bootstrap))")
        .message("spec.follow would replace what spec.bootstrap restores: set only one"),
    validation = Rule::new("!has(self.spec.hibernated) || !self.spec.hibernated || has(self.spec.persistence)")
        .message("spec.hibernated needs spec.persistence: without volumes, stopping the pods would lose the data"),
    validation = Rule::new("!has(self.spec.commonMetadata) || !has(self.spec.commonMetadata.labels) || !('statefulset.kubernetes.io/pod-name' in self.spec.commonMetadata.labels)")
        .message("Kubernetes sets the label statefulset.kubernetes.io/pod-name, and Services rely on it"),
    validation = Rule::new("!has(self.spec.autoscaling) || !has(self.spec.autoscaling.replicas) || (self.spec.replicas >= 1 && self.spec.replicas <= self.spec.autoscaling.replicas.max)")
        .message("with spec.autoscaling.replicas, spec.replicas is the least: it must be from 1 to that max"),
    validation = Rule::new("!has(self.spec.autoscaling) || !has(self.spec.autoscaling.shards) || (self.spec.mode == 'Cluster' && has(self.spec.shards) && self.spec.shards <= self.spec.autoscaling.shards.max)")
        .message("spec.autoscaling.shards needs mode Cluster, and a max of at least spec.shards"),
    validation = Rule::new("!has(self.spec.autoscaling) || !has(self.spec.autoscaling.volumes) || (has(self.spec.persistence) && quantity(string(self.spec.persistence.size)).compareTo(quantity(string(self.spec.autoscaling.volumes.max))) <= 0)")
        .message("spec.autoscaling.volumes needs spec.persistence, and a max of at least its size"),
)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ValkeyClusterSpec {
    /// `Cluster`, the default, splits the keys over shards and needs cluster-aware clients.
    /// `Replication` runs with cluster mode off: the Service with this resource's name routes to
    /// the primary, and the one that ends in `-read` to its replicas. It cannot be changed.
    #[serde(default)]
    #[x_kube(validation = Rule::new("self == oldSelf").message("mode cannot be changed: create another resource"))]
    pub mode: Mode,

    /// How many shards the keys are split over: 1 to 100. Each has one primary. A change, also by
    /// `kubectl scale`, moves slots while the cluster serves. Required in mode `Cluster`.
    #[serde(default = "one::<u16>")]
    #[schemars(range(min = 1, max = limit::SHARDS))]
    pub shards: u16,

    /// How many replicas each shard has besides its primary: 0 to 5. The default is 1. With 0, a
    /// shard is down whenever its pod is, and loses its data then unless `persistence` is set.
    #[serde(default = "one::<u8>")]
    #[schemars(range(max = limit::REPLICAS))]
    pub replicas: u8,

    /// The server image: Valkey 8.0 or later, with `valkey-server` on its PATH. The default is
    /// chosen when the resource is created, and upgrading the operator does not change it. A change
    /// starts a rolling update. Going back to a version that cannot read the data is refused.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 512))]
    #[x_kube(validation = Rule::new("!self.matches('[[:space:]]')").message("an image reference holds no white space"))]
    pub image: Option<String>,

    /// CPU and memory of each server. A memory limit (at least 32Mi) sets `maxmemory` to 60% of it,
    /// which leaves room for forks and replication buffers, and so does one from a LimitRange. The default
    /// is to request 25m and 64Mi, with no limit. Write half a CPU as `500m` or `"0.5"`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resources: Option<ResourceRequirements>,

    /// Valkey settings by name, such as `maxmemory-policy: allkeys-lru`: at most 128. Settings that
    /// the operator owns (ports, TLS, passwords, file names, cluster membership) are refused. A
    /// change is tested on a temporary server first, and applies without a restart wherever Valkey
    /// allows that.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(extend("maxProperties" = limit::SETTINGS))]
    pub config: BTreeMap<String, Setting>,

    /// Modules to load, in order: at most 16. Their settings go in `config`. Those of the image
    /// `valkey/valkey-bundle` are loaded without being listed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16))]
    pub modules: Vec<Module>,

    /// Gives each pod a volume with an append-only file. Without it, the data is in memory only. It
    /// can be added to a running cluster.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub persistence: Option<Persistence>,

    /// How clients authenticate. By default the operator generates a password.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub auth: Option<Auth>,

    /// More users, each with its own permissions, password and connection Secret: at most 64.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    #[x_kube(merge_strategy = ListMerge::Map(vec!["name".into()]))]
    pub users: Vec<User>,

    /// Has nodes redirect clients by the names in their certificate, so that TLS clients can verify them,
    /// and makes the `uri` of the connection Secrets use TLS.
    /// `{}` is enough. The TLS port is 6380, and is open without this too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tls: Option<Tls>,

    /// In mode `Cluster`: the address that each node gives its clients. `ServiceIP` is that of a Service
    /// for each pod, which never changes. `Hostname` is the pod's DNS name, which caches can hold for 30 s
    /// after the pod is replaced. `PodIP` changes with the pod, which many clients do not survive. The
    /// default is `ServiceIP`, or `Hostname` where TLS clients verify each node's name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub announce: Option<Announce>,

    /// In mode `Replication`: answers Sentinel clients on port 26379 of the Service that ends in
    /// `-sentinel`. It serves discovery only. `{}` is enough. Adding or removing it starts a
    /// rolling update.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sentinel: Option<Sentinel>,

    /// Additions to the client, read and Sentinel Services.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub service: Option<ServiceOptions>,

    /// More Services for clients, such as those that applications know from a Helm chart: at most 16.
    /// Their names are added to the certificate, unless that is from your own Secret.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16))]
    #[x_kube(merge_strategy = ListMerge::Map(vec!["name".into()]))]
    pub extra_services: Vec<ExtraService>,

    /// Creates a NetworkPolicy that allows only what the pods, the operator and clients need. `{}` is enough.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub network_policy: Option<NetworkPolicy>,

    /// Exposes the client ports outside Kubernetes, with a Service for each pod in mode `Cluster`,
    /// and one for the primary in mode `Replication`. Redirects then name those addresses, also for
    /// clients inside Kubernetes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub external_access: Option<ExternalAccess>,

    /// Where pods run. By default each shard is spread over nodes and zones, where there are any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub scheduling: Option<Scheduling>,

    /// Additions to each pod. A change starts a rolling update.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pod: Option<PodOptions>,

    /// Options for the Jobs that back up, restore and copy, and their pods. It overrides the same
    /// fields of `pod`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub jobs: Option<JobOptions>,

    /// Labels and annotations for every object that the operator makes for this cluster, pods too.
    /// A change restarts nothing. Those given for one kind of object override these.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub common_metadata: Option<Metadata>,

    /// Labels and annotations for the StatefulSets.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stateful_sets: Option<Metadata>,

    /// Labels and annotations for the connection Secrets, such as those of a tool that copies them. The
    /// Secrets with the cluster's own keys do not get them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub connection_secrets: Option<Metadata>,

    /// Lets replicas, shards or volumes grow beyond what this spec says, within bounds. The spec is never written to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub autoscaling: Option<Autoscaling>,

    /// Outside this window, rolling updates, reshards and the switchovers that spread primaries wait.
    /// Failover, repairs and requests never do.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub maintenance_window: Option<MaintenanceWindow>,

    /// Runs `redis_exporter` in each pod on port 9121, and creates a PodMonitor if that kind exists. `{}` is enough.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub metrics: Option<Metrics>,
    /// Where backups go, and when they are taken.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub backup: Option<BackupPolicy>,
    /// Starts a new cluster from a backup. Clients cannot connect until the restore is complete. A
    /// cluster that has data, or finds its old volumes, is never overwritten.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bootstrap: Option<Bootstrap>,
    /// Replaces the data with that of a backup, once for each `id`. The backup is checked first,
    /// and the present data is backed up if `backup` is set. Clients cannot connect meanwhile. The
    /// address, passwords and CA stay.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub restore: Option<Restore>,
    /// Makes this a read-only copy of another Redis or Valkey, sharded or not. Removing it makes
    /// the copy writable. Keys that are already here are overwritten only on the request
    /// `accept-loss`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub follow: Option<Follow>,

    /// In mode `Replication`: whether a primary that is cut off from its replicas and the operator stops
    /// taking writes. The default is true. With false, which suits a cache, a partition loses whatever
    /// the old primary takes until it ends.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fence: Option<bool>,

    /// How long a server may answer nothing, as in a long script, before it is killed and replaced: 5 to
    /// 3600. The default is 30. Until then there is no failover. A server with the only copy is never killed.
    /// Writes also wait no longer than this for a fork that is near the memory limit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 5, max = 3600))]
    pub stall_timeout_seconds: Option<u16>,

    /// Makes deleting this resource fail until this is unset. Deleting its namespace still removes it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub deletion_protection: bool,

    /// Stops the operator from changing anything, except to replace a primary that has failed or is stopping.
    /// Status is still kept, and each pod's agent still guards its data.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub paused: bool,

    /// Stops every pod and keeps the volumes. Unsetting it brings the cluster back with its data.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub hibernated: bool,
}

/// What `spec: {}` means.
impl Default for ValkeyClusterSpec {
    fn default() -> Self {
        serde_json::from_str("{}").expect("every field has a default")
    }
}

fn one<T: From<u8>>() -> T {
    1.into()
}

#[derive(JsonSchema, Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Mode {
    #[default]
    Cluster,
    Replication,
}
