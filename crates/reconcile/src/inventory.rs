//! Reads Kubernetes objects into the plain values of a snapshot.

mod address;
mod job;
mod pod;
mod shards;

use std::collections::BTreeMap;

use k8s_openapi::api::apps::v1 as apps;
use k8s_openapi::api::core::v1 as core;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::Value;
use valkey_operator_api::{ValkeyBackup, condition, label, reason};
use valkey_operator_resources::job::is_scheduled;
use valkey_operator_resources::workload::Storage;
use valkey_operator_resources::{Blueprint, MANAGER, annotation, bytes, user_metadata};

use crate::snapshot::{Backup, ClientService, NameConflict, Node, PrimaryRecord, Pvc, StatefulSet};

pub use address::{external, pod_service};
pub use job::job;
pub use pod::{has_ended, pod};
pub use shards::{Objects, nodes, shard_count, shards};

pub use crate::snapshot::{Job, JobState};

pub fn annotated(metadata: &ObjectMeta, key: &str) -> Option<String> {
    metadata.annotations.as_ref()?.get(key).cloned()
}

/// Whether the object has our labels, and so may be ours.
pub fn is_labelled(metadata: &ObjectMeta, cluster: &str) -> bool {
    let has = |key, value: &str| {
        metadata
            .labels
            .as_ref()
            .and_then(|labels| labels.get(key))
            .is_some_and(|found| found == value)
    };
    has(label::CLUSTER, cluster) && has(label::MANAGED_BY, MANAGER)
}

/// Why we may not use an object. One with our labels and no owner is ours: backup tools drop owners.
pub fn name_conflict(metadata: &ObjectMeta, blueprint: &Blueprint) -> Option<NameConflict> {
    let ours = blueprint.owner();
    match metadata.owner_references.iter().flatten().find(|owner| owner.controller == Some(true)) {
        Some(owner)
            if owner.kind != ours.kind
                || owner.name != ours.name
                || owner.api_version != ours.api_version =>
        {
            Some(NameConflict::Foreign)
        }
        Some(owner) if owner.uid != ours.uid => Some(NameConflict::BeingDeleted),
        None if !is_labelled(metadata, &blueprint.name) => Some(NameConflict::Foreign),
        _ => metadata.deletion_timestamp.as_ref().map(|_| NameConflict::BeingDeleted),
    }
}

/// Whether `live` has everything in `wanted`. The API server and other tools add fields of their own.
pub fn covers(live: &Value, wanted: &Value) -> bool {
    match (live, wanted) {
        (Value::Object(live), Value::Object(wanted)) => wanted
            .iter()
            .all(|(key, wanted)| live.get(key).is_some_and(|live| covers(live, wanted))),
        (Value::Array(live), Value::Array(wanted)) => {
            wanted.iter().all(|wanted| live.iter().any(|live| covers(live, wanted)))
        }
        _ => live == wanted,
    }
}

pub fn stateful_set(
    set: &apps::StatefulSet,
    blueprint: &Blueprint,
) -> Result<StatefulSet, NameConflict> {
    name_conflict(&set.metadata, blueprint).map_or(Ok(()), Err)?;
    let spec = set.spec.as_ref().ok_or(NameConflict::Foreign)?;
    let noted = |key| annotated(&set.metadata, key).filter(|value| !value.is_empty());
    Ok(StatefulSet {
        uid: set.metadata.uid.clone().unwrap_or_default(),
        owned: is_owned(&set.metadata, blueprint),
        size: spec.replicas.unwrap_or(1).try_into().unwrap_or(u8::MAX),
        template: spec.template.metadata.as_ref().map(pod::revision).unwrap_or_default(),
        is_canary: noted(annotation::FALLBACK).is_some(),
        storage: spec.volume_claim_templates.iter().flatten().map(request).next(),
        has_old_pvc_metadata: spec.volume_claim_templates.iter().flatten().any(|claim| {
            user_metadata::recorded(&claim.metadata)
                != user_metadata::record_of(&user_metadata::of_pvcs(blueprint)).as_ref()
        }),
        spare: noted(annotation::SPARE).and_then(|ordinal| ordinal.parse().ok()),
        revoked_epoch: noted(annotation::DEPOSED).and_then(|epoch| epoch.parse().ok()),
        event: None,
    })
}

pub fn is_owned(metadata: &ObjectMeta, blueprint: &Blueprint) -> bool {
    metadata.owner_references.iter().flatten().any(|owner| owner.uid == blueprint.uid)
}

pub fn pvc(pvc: &core::PersistentVolumeClaim, blueprint: &Blueprint) -> Pvc {
    Pvc {
        uid: pvc.metadata.uid.clone().unwrap_or_default(),
        // A PVC that names a volume may have data, whatever its phase.
        bound: pvc
            .spec
            .as_ref()
            .is_some_and(|spec| spec.volume_name.as_ref().is_some_and(|name| !name.is_empty())),
        terminating: name_conflict(&pvc.metadata, blueprint) == Some(NameConflict::BeingDeleted),
        retired: annotated(&pvc.metadata, annotation::RETIRED).is_some(),
        owned: is_owned(&pvc.metadata, blueprint),
        record: record(&pvc.metadata).filter(|_| blueprint.is_replication_mode()),
        request: request(pvc),
        capacity: storage_in(pvc.status.as_ref().and_then(|status| status.capacity.as_ref())),
        event: None,
    }
}

/// Those of this resource, oldest first. An earlier resource with its name may have left others.
pub fn backups<'a>(
    all: impl IntoIterator<Item = &'a ValkeyBackup>,
    blueprint: &Blueprint,
) -> Vec<Backup> {
    let is_ours = |backup: &&ValkeyBackup| {
        let owner = backup.status.as_ref().and_then(|status| status.cluster_uid.as_ref());
        backup.spec.cluster == blueprint.name
            && owner.map_or(!backup.is_finished(), |uid| *uid == blueprint.uid)
    };
    let mut ours: Vec<_> =
        all.into_iter().filter(is_ours).map(|one| backup(one, blueprint)).collect();
    ours.sort_by(|one, other| (one.created, &one.name).cmp(&(other.created, &other.name)));
    ours
}

fn backup(backup: &ValkeyBackup, blueprint: &Blueprint) -> Backup {
    let stuck =
        || backup.condition(condition::READY).filter(|ready| ready.reason == reason::JOB_STUCK);
    Backup {
        name: backup.metadata.name.clone().unwrap_or_default(),
        is_scheduled: is_scheduled(blueprint, backup),
        destination: backup.spec.destination.clone(),
        location: backup.status.as_ref().and_then(|status| status.location.clone()),
        created: backup.metadata.creation_timestamp.as_ref().map_or(0, |time| time.0.as_second()),
        completed: backup
            .condition(condition::COMPLETE)
            .map(|complete| complete.last_transition_time.0.as_second()),
        is_finished: backup.is_finished(),
        error: backup
            .condition(condition::FAILED)
            .or(backup
                .condition(condition::WARNING)
                .filter(|it| it.reason == reason::BACKUP_FAILED))
            .or_else(stuck)
            .map(|found| found.message.clone()),
    }
}

pub fn client_service(service: &core::Service) -> ClientService {
    ClientService {
        resource_version: service.metadata.resource_version.clone().unwrap_or_default(),
        record: record(&service.metadata),
    }
}

fn record(metadata: &ObjectMeta) -> Option<PrimaryRecord> {
    serde_json::from_str(&annotated(metadata, annotation::PRIMARY_RECORD)?).ok()
}

fn request(pvc: &core::PersistentVolumeClaim) -> Storage {
    let requests = pvc.spec.as_ref().and_then(|spec| spec.resources.as_ref()?.requests.as_ref());
    Storage {
        bytes: storage_in(requests).unwrap_or_default(),
        class: annotated(&pvc.metadata, annotation::CLASS),
    }
}

fn storage_in(amounts: Option<&BTreeMap<String, Quantity>>) -> Option<u64> {
    bytes(&amounts?.get("storage")?.0)
}

/// A budget whose status is out of date refuses too.
pub fn is_spent(budget: &PodDisruptionBudget) -> bool {
    budget.status.as_ref().is_none_or(|status| {
        status.observed_generation != budget.metadata.generation || status.disruptions_allowed == 0
    })
}

pub fn node(node: &core::Node) -> Node {
    let mut conditions = node.status.iter().flat_map(|status| status.conditions.iter().flatten());
    let mut taints = node.spec.iter().flat_map(|spec| spec.taints.iter().flatten());
    Node {
        zone: node
            .metadata
            .labels
            .as_ref()
            .and_then(|labels| labels.get("topology.kubernetes.io/zone").cloned()),
        ready: conditions.any(|condition| condition.type_ == "Ready" && condition.status == "True"),
        cordoned: node.spec.as_ref().is_some_and(|spec| spec.unschedulable == Some(true)),
        out_of_service: taints.any(|taint| taint.key == "node.kubernetes.io/out-of-service"),
    }
}
