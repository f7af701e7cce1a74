//! The ValkeyReplicas, which an autoscaler scales in the place of the ValkeyCluster.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use valkey_operator_api::{ValkeyReplicas, ValkeyReplicasSpec, ValkeyReplicasStatus, label};

use crate::Blueprint;

/// Its spec is the autoscaler's, so that stays as `live` has it.
pub fn valkey_replicas(
    blueprint: &Blueprint,
    live: Option<&ValkeyReplicas>,
) -> Option<ValkeyReplicas> {
    let spec = &blueprint.spec;
    spec.autoscaling.as_ref()?.replicas?;
    let replicas = i32::from(spec.shards) * i32::from(spec.replicas);
    let selector = format!("{}={},{}=replica", label::CLUSTER, blueprint.name, label::ROLE);
    let metadata = ObjectMeta {
        resource_version: live.and_then(|live| live.metadata.resource_version.clone()),
        ..blueprint.metadata(blueprint.name.clone(), None)
    };
    Some(ValkeyReplicas {
        metadata: blueprint.with_user_metadata(metadata, None),
        spec: live.map_or(ValkeyReplicasSpec { replicas }, |live| live.spec.clone()),
        status: Some(ValkeyReplicasStatus { replicas, selector }),
    })
}
