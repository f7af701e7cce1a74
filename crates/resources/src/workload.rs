//! Each shard's StatefulSet and disruption budget.

use k8s_openapi::api::apps::v1::{StatefulSet, StatefulSetSpec, StatefulSetUpdateStrategy};
use k8s_openapi::api::core::v1::{
    PersistentVolumeClaim, PersistentVolumeClaimSpec, PersistentVolumeClaimVolumeSource,
    PodTemplateSpec, Volume, VolumeResourceRequirements,
};
use k8s_openapi::api::policy::v1::{PodDisruptionBudget, PodDisruptionBudgetSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, ObjectMeta};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use serde::{Deserialize, Serialize};
use valkey_operator_api::Persistence;
use valkey_operator_contract::MemberId;

use crate::{Blueprint, InvalidSpec, annotation, pod, quantity, user_metadata};

pub use crate::pod::template;

/// Pods start together and are never restarted by Kubernetes' own rollout: the operator alone
/// knows which one is safe to stop.
pub fn stateful_set(
    blueprint: &Blueprint,
    shard: u16,
    size: u8,
) -> Result<StatefulSet, InvalidSpec> {
    let mut metadata = blueprint.metadata(blueprint.shard_name(shard), Some(shard));
    let spare =
        if size > blueprint.members_per_shard() { (size - 1).to_string() } else { String::new() };
    metadata.annotations = Some([(annotation::SPARE.to_owned(), spare)].into());
    let spec = StatefulSetSpec {
        replicas: Some(size.into()),
        service_name: Some(blueprint.headless_service_name()),
        pod_management_policy: Some("Parallel".into()),
        update_strategy: Some(StatefulSetUpdateStrategy {
            type_: Some("OnDelete".into()),
            rolling_update: None,
        }),
        selector: selector(blueprint, Some(shard)),
        template: template(blueprint, shard)?,
        volume_claim_templates: blueprint
            .spec
            .persistence
            .as_ref()
            .map(|wanted| vec![claim(blueprint, shard, wanted)]),
        ..StatefulSetSpec::default()
    };
    let metadata = user_metadata::add(metadata, &user_metadata::of_stateful_sets(blueprint));
    Ok(StatefulSet { metadata, spec: Some(spec), status: None })
}

/// As the StatefulSet controller would make it from the template.
pub fn first_pod(blueprint: &Blueprint) -> Result<PodTemplateSpec, InvalidSpec> {
    let mut pod = template(blueprint, 0)?;
    let claim_name = blueprint.pvc_name(MemberId { shard: 0, ordinal: 0 });
    let source = PersistentVolumeClaimVolumeSource { claim_name, read_only: None };
    let data = blueprint.spec.persistence.as_ref().map(|_| Volume {
        name: pod::DATA_VOLUME.into(),
        persistent_volume_claim: Some(source),
        ..Volume::default()
    });
    pod.spec.get_or_insert_default().volumes.get_or_insert_default().extend(data);
    Ok(pod)
}

fn claim(blueprint: &Blueprint, shard: u16, persistence: &Persistence) -> PersistentVolumeClaim {
    let class = persistence.storage_class_name.as_deref().map(|class| (annotation::CLASS, class));
    let annotations = annotation::NOT_ARGO_CDS
        .into_iter()
        .chain(class)
        .map(|(key, value)| (key.to_owned(), value.to_owned()));
    let metadata = ObjectMeta {
        name: Some(pod::DATA_VOLUME.into()),
        labels: Some(blueprint.labels(Some(shard))),
        annotations: Some(annotations.collect()),
        ..ObjectMeta::default()
    };
    PersistentVolumeClaim {
        metadata: user_metadata::add(metadata, &user_metadata::of_pvcs(blueprint)),
        spec: Some(PersistentVolumeClaimSpec {
            access_modes: Some(vec!["ReadWriteOnce".into()]),
            storage_class_name: persistence.storage_class_name.clone(),
            resources: Some(VolumeResourceRequirements {
                requests: Some([("storage".to_owned(), persistence.size.clone())].into()),
                limits: None,
            }),
            ..PersistentVolumeClaimSpec::default()
        }),
        status: None,
    }
}

/// What is asked of a PVC, however its size was spelled.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Storage {
    pub bytes: u64,
    pub class: Option<String>,
}

pub fn storage(blueprint: &Blueprint) -> Option<Storage> {
    let wanted = blueprint.spec.persistence.as_ref()?;
    Some(Storage {
        bytes: quantity::bytes(&wanted.size.0)?,
        class: wanted.storage_class_name.clone(),
    })
}

/// A single pod gets none, because it would block every drain.
pub(crate) fn wants_disruption_budgets(blueprint: &Blueprint) -> bool {
    let wanted = blueprint.spec.scheduling.as_ref().and_then(|it| it.disruption_budget);
    wanted.unwrap_or(true) && blueprint.spec.replicas > 0
}

pub fn disruption_budget(blueprint: &Blueprint, shard: u16) -> Option<PodDisruptionBudget> {
    let metadata = blueprint.metadata(blueprint.shard_name(shard), Some(shard));
    wants_disruption_budgets(blueprint).then(|| PodDisruptionBudget {
        metadata: blueprint.with_user_metadata(metadata, None),
        spec: Some(PodDisruptionBudgetSpec {
            max_unavailable: Some(IntOrString::Int(1)),
            min_available: None,
            selector: Some(selector(blueprint, Some(shard))),
            // `AlwaysAllow` would let a drain evict the last copy when every pod is unready.
            unhealthy_pod_eviction_policy: Some("IfHealthyBudget".into()),
        }),
        status: None,
    })
}

pub(crate) fn selector(blueprint: &Blueprint, shard: Option<u16>) -> LabelSelector {
    LabelSelector { match_labels: Some(blueprint.selector(shard)), match_expressions: None }
}
