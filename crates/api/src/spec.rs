use std::borrow::Cow;
use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{
    Affinity, Container, LocalObjectReference, PodSecurityContext, ResourceRequirements,
    Toleration, TopologySpreadConstraint, Volume,
};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use kube::{CustomResource, KubeSchema};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

use crate::access::OBJECT_NAME;
use crate::{
    Auth, BackupPolicy, Bootstrap, ExternalAccess, Metrics, NetworkPolicy, SecretKeyRef, Tls, User,
    ValkeyClusterStatus, limit,
};

/// The Valkey cluster that you want.
#[derive(CustomResource, KubeSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[kube(
    group = "valkey-operator.rs",
    version = "v1alpha1",
    kind = "ValkeyCluster",
    doc = "A Valkey, sharded or not. Applications connect through the Service and the Secret that have this resource's name.",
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
    validation = Rule::new("self.spec.mode == 'Replication' || !(has(self.spec.follow) || has(self.spec.fence))")
        .message("spec.follow and spec.fence need mode Replication"),
    validation = Rule::new("!(has(self.spec.follow) && has(self.spec.bootstrap))")
        .message("spec.follow would replace what spec.bootstrap restores: set only one"),
    validation = Rule::new("!has(self.spec.hibernated) || !self.spec.hibernated || has(self.spec.persistence)")
        .message("spec.hibernated needs spec.persistence: without volumes, stopping the pods would lose the data"),
)]
#[serde(rename_all = "camelCase")]
pub struct ValkeyClusterSpec {
    /// `Cluster`, the default, splits the keys over shards and needs cluster-aware clients. `Replication`
    /// runs with cluster mode off: the Service with this resource's name leads to the primary, and the one
    /// that ends in `-read` to its replicas. It cannot be changed.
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

    /// The server image: Valkey 8.0 or later, with `valkey-server` on its PATH. The default is chosen
    /// when the resource is created, and upgrading the operator does not change it. A change restarts
    /// the pods in turn. Going back to an earlier major version is refused.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 512))]
    #[x_kube(validation = Rule::new("!self.matches('[[:space:]]')").message("an image reference holds no white space"))]
    pub image: Option<String>,

    /// CPU and memory of each server. A memory limit (at least 32Mi) sets `maxmemory` to 60% of it,
    /// which leaves room for forks and replication buffers. Write half a CPU as `500m` or `"0.5"`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resources: Option<ResourceRequirements>,

    /// Valkey settings by name, such as `maxmemory-policy: allkeys-lru`: at most 128. Settings that
    /// the operator owns (ports, TLS, passwords, file names, cluster membership) are refused. A change is
    /// tried on a scratch server first, and applies without a restart wherever Valkey allows that.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(extend("maxProperties" = limit::SETTINGS))]
    pub config: BTreeMap<String, Setting>,

    /// Modules to load from the image, in order: at most 16. Their settings go in `config`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16))]
    pub modules: Vec<Module>,

    /// Gives each pod a volume with an append-only file. Without it, data lives in memory alone.
    /// It can be added to a running cluster.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub persistence: Option<Persistence>,

    /// How clients sign in. By default the operator generates a password.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub auth: Option<Auth>,

    /// More users, each with its own rights, password and connection Secret: at most 64.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    #[x_kube(merge_strategy = ListMerge::Map(vec!["name".into()]))]
    pub users: Vec<User>,

    /// Has nodes redirect clients by the names in their certificate, so that TLS clients can verify them.
    /// `{}` is enough. The TLS port is 6380, and is open without this too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tls: Option<Tls>,

    /// Creates a NetworkPolicy that allows only what the pods, the operator and clients need. `{}` is enough.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub network_policy: Option<NetworkPolicy>,

    /// Opens the client ports to the outside: a Service for each pod in mode `Cluster`, and one for the
    /// primary in mode `Replication`. Redirects then name those addresses, to inside clients too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub external_access: Option<ExternalAccess>,

    /// Where pods run. By default each shard is spread over nodes and zones, where there are any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub scheduling: Option<Scheduling>,

    /// Additions to each pod.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pod: Option<PodOptions>,

    /// Runs `redis_exporter` in each pod on port 9121, and creates a PodMonitor if that kind exists. `{}` is enough.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub metrics: Option<Metrics>,
    /// Where backups go, and when they are taken.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub backup: Option<BackupPolicy>,
    /// Starts a new cluster from a backup. Nobody can sign in until all of it is there. A cluster that has
    /// data, or finds its old volumes, is never overwritten.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bootstrap: Option<Bootstrap>,
    /// In mode `Replication`: makes this a read-only copy of an outside primary. Removing it makes the
    /// copy writable. Keys that are already here are overwritten only on the request `accept-loss`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub follow: Option<Follow>,

    /// In mode `Replication`: whether a primary that is cut off from its replicas and the operator stops
    /// taking writes. The default is true. With false, which suits a cache, a partition loses whatever
    /// the old primary takes until it ends.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fence: Option<bool>,

    /// Stops the operator from changing anything. Status is still kept, and each pod's agent still
    /// guards its data.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub paused: bool,

    /// Stops every pod and keeps the volumes. Unsetting it brings the cluster back with its data.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub hibernated: bool,
}

#[derive(JsonSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Module {
    /// The module's file in the image, such as `/usr/lib/valkey/libjson.so`.
    #[schemars(length(min = 2, max = 512), regex(pattern = "^/"))]
    pub path: String,

    /// Its arguments: at most 32.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32))]
    pub args: Vec<String>,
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

#[derive(KubeSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[x_kube(validation = Rule::new("!has(self.username) || has(self.passwordSecret)").message("username needs passwordSecret"))]
pub struct Follow {
    /// The source's DNS name or IP address. It must run Valkey no later than this cluster's, or Redis up
    /// to 7.2, with cluster mode off.
    #[schemars(length(min = 1, max = 253), regex(pattern = "^[A-Za-z0-9:][-A-Za-z0-9_.:]*$"))]
    pub host: String,

    /// Its port. The default is 6379.
    #[serde(default = "client_port")]
    #[schemars(range(min = 1))]
    pub port: u16,

    /// The user to sign in as, if not the default one. It needs `+psync +replconf +ping`, and `+info` for
    /// the lag to be shown.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 128))]
    pub username: Option<String>,

    /// Takes the source's password from a Secret in this namespace.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub password_secret: Option<SecretKeyRef>,

    /// Connects with TLS, and trusts the `ca.crt` of this Secret in this namespace. If it also has
    /// `tls.crt` and `tls.key`, they are the client certificate.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 253), regex(pattern = OBJECT_NAME))]
    pub tls_secret: Option<String>,
}

fn client_port() -> u16 {
    6379
}

/// A setting's value as people type it: a string, a number or a boolean.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Setting(pub serde_json::Value);

impl JsonSchema for Setting {
    fn schema_name() -> Cow<'static, str> {
        "Setting".into()
    }

    // A structural schema has no union of these three types, and YAML reads `yes` as a boolean.
    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "x-kubernetes-preserve-unknown-fields": true })
    }
}

#[derive(KubeSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Persistence {
    /// The size of each pod's volume, such as `8Gi`. Allow three times the data, for file rewrites.
    /// Raising it expands the volumes, if their class allows that.
    #[schemars(extend("maxLength" = 32))]
    #[x_kube(validation = Rule::new("isQuantity(string(self)) && quantity(string(self)).compareTo(quantity('1Mi')) >= 0")
        .message("size must be a quantity of at least 1Mi, such as 8Gi"))]
    pub size: Quantity,

    /// The StorageClass of the volumes. The default is the cluster's default class. A change applies to
    /// new volumes; rebuild a member to replace its own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253))]
    pub storage_class_name: Option<String>,

    /// Hands the volume to the pod's user before each start, for storage that ignores `fsGroup`, as
    /// on minikube. This adds a root init container, which the `restricted` Pod Security level forbids.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub fix_permissions: bool,

    /// What becomes of volumes that are no longer needed. By default they are kept.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retention: Option<Retention>,
}

#[derive(JsonSchema, Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Retention {
    /// When this resource is deleted: `Retain`, the default, or `Delete`. Creating the resource again
    /// adopts retained volumes and their data.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub when_deleted: Option<Fate>,

    /// When `shards` or `replicas` is lowered: `Retain`, the default, or `Delete`. A retained volume is
    /// never used again, and is deleted when a new pod needs its name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub when_scaled: Option<Fate>,
}

#[derive(JsonSchema, Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Fate {
    Retain,
    Delete,
}

#[derive(KubeSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Scheduling {
    /// How firmly a shard's pods are kept apart. `Preferred`, the default, spreads them over nodes
    /// and zones and still fits one node. `RequireNodes` and `RequireZones` leave a pod Pending
    /// rather than share one. `None` adds no rule.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub spread: Option<Spread>,

    /// Whether primaries that failovers have piled onto one node are spread out again, by one
    /// lossless switchover every 30 seconds. The default is true.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub balance_primaries: Option<bool>,

    /// Whether each shard with a replica gets a PodDisruptionBudget, so that a drain never takes two
    /// of its pods at once. The default is true.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub disruption_budget: Option<bool>,

    /// Labels that a node must have, as in a Pod.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub node_selector: Option<BTreeMap<String, String>>,

    /// Taints that the pods tolerate, as in a Pod.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tolerations: Option<Vec<Toleration>>,

    /// Affinity rules, as in a Pod. They are added to those of `spread`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub affinity: Option<Affinity>,

    /// Spread constraints, as in a Pod. They replace the default one, which evens out the cluster's
    /// pods over nodes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub topology_spread_constraints: Option<Vec<TopologySpreadConstraint>>,

    /// The pods' PriorityClass.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub priority_class_name: Option<String>,
}

#[derive(JsonSchema, Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Spread {
    #[default]
    Preferred,
    RequireNodes,
    RequireZones,
    None,
}

#[derive(KubeSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PodOptions {
    /// Labels for the pods: at most 64. The operator's own cannot be replaced.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(extend("maxProperties" = 64))]
    #[x_kube(validation = Rule::new(
        "self.all(k, !k.startsWith('valkey-operator.rs/') && !(k in ['app.kubernetes.io/name', 'app.kubernetes.io/instance', 'app.kubernetes.io/managed-by']))"
    ).message("the operator sets valkey-operator.rs/* and app.kubernetes.io/name, instance and managed-by"))]
    pub labels: BTreeMap<String, String>,

    /// Annotations for the pods: at most 64.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(extend("maxProperties" = 64))]
    #[x_kube(validation = Rule::new("self.all(k, !k.startsWith('valkey-operator.rs/'))")
        .message("the operator sets valkey-operator.rs/*"))]
    pub annotations: BTreeMap<String, String>,

    /// Laid over the default, which passes the `restricted` Pod Security level with user, group and
    /// `fsGroup` 999. Any user ID works.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub security_context: Option<PodSecurityContext>,

    /// Leaves user, group and `fsGroup` unset, for platforms that assign them, such as OpenShift.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub platform_assigns_user: bool,

    /// The pods' ServiceAccount. Valkey needs none, so a token is mounted only when this is set.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub service_account_name: Option<String>,

    /// Secrets in this namespace for pulling the server and agent images.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub image_pull_secrets: Option<Vec<LocalObjectReference>>,

    /// Where the pods get the agent from. The default is the operator's own image.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 512))]
    pub agent_image: Option<String>,

    /// How long a pod has to hand over and stop: 10 to 3600. The default is 60.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 10, max = 3600))]
    pub termination_grace_period_seconds: Option<u16>,

    /// Containers to run beside `valkey`, as in a Pod: at most 8.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 8))]
    #[x_kube(validation = Rule::new("self.all(c, !(c.name in ['valkey', 'install-agent', 'fix-permissions', 'valkey-exporter']))")
        .message("the container names valkey, install-agent, fix-permissions and valkey-exporter are taken"))]
    pub containers: Vec<Container>,

    /// Volumes for those containers, as in a Pod: at most 16.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16))]
    #[x_kube(validation = Rule::new("self.all(v, !(v.name in ['data', 'valkey-agent', 'valkey-config', 'valkey-run', 'valkey-socket', 'valkey-exporter']))")
        .message("the volume names data, valkey-agent, valkey-config, valkey-run, valkey-socket and valkey-exporter are taken"))]
    pub volumes: Vec<Volume>,
}
