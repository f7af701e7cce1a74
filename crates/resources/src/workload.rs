//! Each shard's StatefulSet and disruption budget.

use k8s_openapi::api::apps::v1::{StatefulSet, StatefulSetSpec, StatefulSetUpdateStrategy};
use k8s_openapi::api::core::v1::{
    PersistentVolumeClaim, PersistentVolumeClaimSpec, VolumeResourceRequirements,
};
use k8s_openapi::api::policy::v1::{PodDisruptionBudget, PodDisruptionBudgetSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, ObjectMeta};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use valkey_operator_api::Persistence;

use crate::{Blueprint, InvalidSpec, annotation, pod, quantity};

/// Pods start together and are never restarted by Kubernetes' own rollout: the operator alone
/// knows which one is safe to stop.
pub fn stateful_set(blueprint: &Blueprint, shard: u16) -> Result<StatefulSet, InvalidSpec> {
    let mut metadata = blueprint.metadata(blueprint.shard_name(shard), Some(shard));
    metadata.annotations =
        Some([(annotation::DEFAULT_IMAGE.to_owned(), blueprint.site.default_image.clone())].into());
    let spec = StatefulSetSpec {
        replicas: Some(blueprint.members_per_shard().into()),
        service_name: Some(blueprint.headless_service_name()),
        pod_management_policy: Some("Parallel".into()),
        update_strategy: Some(StatefulSetUpdateStrategy {
            type_: Some("OnDelete".into()),
            rolling_update: None,
        }),
        selector: selector(blueprint, Some(shard)),
        template: pod::template(blueprint, shard)?,
        volume_claim_templates: blueprint
            .spec
            .persistence
            .as_ref()
            .map(|wanted| vec![claim(blueprint, shard, wanted)]),
        ..StatefulSetSpec::default()
    };
    Ok(StatefulSet { metadata, spec: Some(spec), status: None })
}

fn claim(blueprint: &Blueprint, shard: u16, persistence: &Persistence) -> PersistentVolumeClaim {
    PersistentVolumeClaim {
        metadata: ObjectMeta {
            name: Some(pod::DATA_VOLUME.into()),
            labels: Some(blueprint.labels(Some(shard))),
            annotations: storage(blueprint)
                .map(|storage| [(annotation::STORAGE.to_owned(), storage)].into()),
            ..ObjectMeta::default()
        },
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

/// What the spec asks of a claim, in words that are the same however the size was spelled.
///
/// Claims carry it as an annotation, because Kubernetes fills in a class that was left out.
pub fn storage(blueprint: &Blueprint) -> Option<String> {
    let wanted = blueprint.spec.persistence.as_ref()?;
    let class = wanted
        .storage_class_name
        .as_ref()
        .map_or("the default class".to_owned(), |name| format!("class {name:?}"));
    Some(format!("{} bytes of {class}", quantity::bytes(&wanted.size.0)?))
}

/// A lone pod gets none, because it would block every drain.
pub fn disruption_budget(blueprint: &Blueprint, shard: u16) -> Option<PodDisruptionBudget> {
    let wanted = blueprint
        .spec
        .scheduling
        .as_ref()
        .and_then(|scheduling| scheduling.disruption_budget)
        .unwrap_or(true);
    (wanted && blueprint.spec.replicas > 0).then(|| PodDisruptionBudget {
        metadata: blueprint.metadata(blueprint.shard_name(shard), Some(shard)),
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
