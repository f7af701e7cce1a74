//! Where pods run, and additions to them.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{
    Affinity, Container, LocalObjectReference, PodSecurityContext, ResourceRequirements,
    SecurityContext, Toleration, TopologySpreadConstraint, Volume, VolumeMount,
};
use kube::KubeSchema;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Metadata;

#[derive(KubeSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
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
#[non_exhaustive]
pub struct PodSettings {
    #[serde(flatten)]
    pub metadata: Metadata,

    /// The pod's security context. It is merged over the default, which meets the `restricted` Pod
    /// Security level with user, group and `fsGroup` 999. Any user ID works.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub security_context: Option<PodSecurityContext>,

    /// The security context of each container that the operator adds. It is merged over the
    /// default, which has a read-only root and no capabilities.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub container_security_context: Option<SecurityContext>,

    /// The RuntimeClass, as in a Pod.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 253))]
    pub runtime_class_name: Option<String>,
}

#[derive(KubeSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct JobOptions {
    #[serde(flatten)]
    pub settings: PodSettings,

    /// CPU and memory of each Job. The default is a modest amount that the namespace's policies admit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resources: Option<ResourceRequirements>,
}

#[derive(KubeSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct PodOptions {
    #[serde(flatten)]
    pub settings: PodSettings,

    /// Leaves user, group and `fsGroup` unset, for platforms that assign them. On OpenShift, that is done
    /// without this wherever user 999 is refused.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub platform_assigns_user: bool,

    /// The pods' ServiceAccount. Valkey needs none, so a token is mounted only when this is set. Jobs use it
    /// too, with no token, unless their store names another.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub service_account_name: Option<String>,

    /// Secrets in this namespace for pulling the server and agent images.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub image_pull_secrets: Option<Vec<LocalObjectReference>>,

    /// Where the pods get the agent from. The default is the operator's own image. An agent of
    /// version 0.1.0 cannot serve `sentinel` or copy `modules`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 512))]
    pub agent_image: Option<String>,

    /// How long a pod has to switch over and stop: 10 to 3600. The default is 60.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 10, max = 3600))]
    pub termination_grace_period_seconds: Option<u16>,

    /// Containers to run beside `valkey`, as in a Pod: at most 8.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 8))]
    #[x_kube(validation = Rule::new("self.all(c, !(c.name in ['valkey', 'install-agent', 'fix-permissions', 'valkey-exporter']))")
        .message("the container names valkey, install-agent, fix-permissions and valkey-exporter are taken"))]
    pub containers: Vec<Container>,

    /// Init containers to run after the operator's own, as in a Pod: at most 8.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 8))]
    #[x_kube(validation = Rule::new("self.all(c, !(c.name in ['valkey', 'install-agent', 'fix-permissions', 'valkey-exporter']) && !c.name.startsWith('install-module-'))")
        .message("the container names valkey, install-agent, install-module-*, fix-permissions and valkey-exporter are taken"))]
    pub init_containers: Vec<Container>,

    /// CPU and memory of the operator's own init containers. The default is `spec.resources`, which adds
    /// nothing to what the pod takes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub init_resources: Option<ResourceRequirements>,

    /// Mounts of `volumes` for the container `valkey`, as in a Container: at most 16.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16))]
    pub volume_mounts: Vec<VolumeMount>,

    /// Volumes for those containers and mounts, and for `modules`, as in a Pod: at most 16.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16))]
    #[x_kube(validation = Rule::new("self.all(v, !(v.name in ['data', 'valkey-agent', 'valkey-config', 'valkey-run', 'valkey-socket', 'valkey-exporter']))")
        .message("the volume names data, valkey-agent, valkey-config, valkey-run, valkey-socket and valkey-exporter are taken"))]
    pub volumes: Vec<Volume>,
}
