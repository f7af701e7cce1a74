//! Volumes, and what becomes of them.

use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use kube::KubeSchema;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Metadata;

#[derive(KubeSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Persistence {
    /// The size of each pod's volume, such as `8Gi`. Allow three times the data, for file rewrites.
    /// Raising it expands the volumes, if their class allows that.
    #[schemars(extend("maxLength" = 32))]
    #[x_kube(validation = Rule::new("isQuantity(string(self)) && quantity(string(self)).compareTo(quantity('1Mi')) >= 0")
        .message("size must be a quantity of at least 1Mi, such as 8Gi"))]
    pub size: Quantity,

    /// The StorageClass of the volumes. The default is the cluster's default class. A change
    /// applies to new volumes; rebuild a pod to replace its own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253))]
    pub storage_class_name: Option<String>,

    /// Hands the volume to the pod's user before each start, for storage that ignores `fsGroup`, as
    /// `hostPath` does. This adds a root init container, which the `restricted` Pod Security level forbids.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub fix_permissions: bool,

    /// What happens to PVCs that are no longer needed. By default they are kept.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retention: Option<Retention>,

    #[serde(flatten)]
    pub metadata: Metadata,
}

#[derive(JsonSchema, Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Retention {
    /// When this resource is deleted: `Retain`, the default, or `Delete`. Creating the resource again
    /// adopts retained volumes, with their data, passwords and CA.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub when_deleted: Option<RetentionPolicy>,

    /// When `shards` or `replicas` is lowered: `Retain`, the default, or `Delete`. A retained volume is
    /// never used again, and is deleted when a new pod needs its name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub when_scaled: Option<RetentionPolicy>,
}

#[derive(JsonSchema, Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum RetentionPolicy {
    Retain,
    Delete,
}
