//! Growth within bounds. The spec keeps the least of each amount, so that no autoscaler writes to it.

use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use kube::{CustomResource, KubeSchema};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::limit;

#[derive(JsonSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Autoscaling {
    /// Creates a ValkeyReplicas with this resource's name, for a HorizontalPodAutoscaler or KEDA to scale.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replicas: Option<ReplicaAutoscaling>,

    /// Adds shards when one is short of memory. It never removes any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shards: Option<ShardAutoscaling>,

    /// Expands every volume by half when one fills. Their StorageClass must allow that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub volumes: Option<VolumeAutoscaling>,
}

#[derive(JsonSchema, Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ReplicaAutoscaling {
    /// The maximum number of replicas for each shard: 1 to 5. The minimum is `spec.replicas`.
    #[schemars(range(min = 1, max = limit::REPLICAS))]
    pub max: u8,
}

#[derive(JsonSchema, Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ShardAutoscaling {
    /// The maximum number of shards: 1 to 100. The minimum is `spec.shards`. Lowering it removes
    /// those beyond it.
    #[schemars(range(min = 1, max = limit::SHARDS))]
    pub max: u16,

    /// How much of its `maxmemory` the fullest shard may use: 10 to 95. The default is 80.
    #[serde(default = "threshold::<80>")]
    #[schemars(range(min = 10, max = 95))]
    pub threshold_percent: u8,
}

#[derive(KubeSchema, Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct VolumeAutoscaling {
    /// The maximum size of a volume, such as `64Gi`. The minimum is `spec.persistence.size`.
    #[schemars(extend("maxLength" = 32))]
    #[x_kube(validation = Rule::new("isQuantity(string(self))").message("max must be a quantity, such as 64Gi"))]
    pub max: Quantity,

    /// How full the fullest volume may be: 10 to 95. The default is 60, which leaves room for a rewrite.
    #[serde(default = "threshold::<60>")]
    #[schemars(range(min = 10, max = 95))]
    pub threshold_percent: u8,
}

fn threshold<const PERCENT: u8>() -> u8 {
    PERCENT
}

#[derive(JsonSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AutoscalingStatus {
    /// How many replicas each shard is to have.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replicas: Option<u8>,

    /// How many shards there are to be.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shards: Option<u16>,

    /// How large each volume is to be.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub volume_size: Option<Quantity>,
}

/// What the autoscaler asks for.
#[derive(CustomResource, JsonSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[kube(
    group = "valkey-operator.rs",
    version = "v1alpha1",
    kind = "ValkeyReplicas",
    plural = "valkeyreplicas",
    singular = "valkeyreplicas",
    doc = "The target of a HorizontalPodAutoscaler or KEDA. The operator creates it for the ValkeyCluster of the same name that has spec.autoscaling.replicas.",
    namespaced,
    shortname = "vkr",
    status = "ValkeyReplicasStatus",
    derive = "PartialEq",
    scale(
        spec_replicas_path = ".spec.replicas",
        status_replicas_path = ".status.replicas",
        label_selector_path = ".status.selector"
    ),
    printcolumn = r#"{"name": "Requested", "type": "integer", "jsonPath": ".spec.replicas"}"#,
    printcolumn = r#"{"name": "Granted", "type": "integer", "jsonPath": ".status.replicas"}"#,
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
pub struct ValkeyReplicasSpec {
    /// How many replica pods all shards together are to have. It is rounded up to the same number for
    /// each shard, and kept within the cluster's bounds.
    #[schemars(range(min = 0))]
    pub replicas: i32,
}

/// What the operator has made of that.
#[derive(JsonSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ValkeyReplicasStatus {
    /// How many replica pods the cluster keeps.
    pub replicas: i32,

    /// Selects them, for their metrics.
    pub selector: String,
}
