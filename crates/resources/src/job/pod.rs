//! What a Job's pod takes from the servers', so that a namespace which admits them admits it too.

use k8s_openapi::DeepMerge;
use k8s_openapi::api::core::v1::{Affinity, PodReadinessGate, PodSpec};
use valkey_operator_api::{Location, Metadata, PodSettings};

use crate::{Blueprint, autoscalers, mesh, parts};

/// Nothing sets this condition. The pod has the servers' labels, and a Service that selects those must skip it.
const NEVER_READY: &str = "valkey-operator.rs/serves-clients";
/// These name a container, and Kubernetes refuses a pod that lacks it.
const APPARMOR_PREFIX: &str = "container.apparmor.security.beta.kubernetes.io/";

/// Those of `spec.pod`, with `spec.jobs` laid over them.
pub fn settings(blueprint: &Blueprint) -> PodSettings {
    let mut settings = blueprint.spec.pod.clone().unwrap_or_default().settings;
    settings.metadata.annotations.retain(|key, _| !key.starts_with(APPARMOR_PREFIX));
    let own = blueprint.spec.jobs.clone().unwrap_or_default().settings;
    settings.metadata = settings.metadata.overlaid_with(&own.metadata);
    settings.security_context.merge_from(own.security_context);
    settings.container_security_context.merge_from(own.container_security_context);
    settings.runtime_class_name.merge_from(own.runtime_class_name);
    settings
}

pub fn metadata(blueprint: &Blueprint, settings: &PodSettings) -> Metadata {
    let mut given = blueprint.common_metadata_with(Some(&settings.metadata));
    let is_own = |key: &String| {
        blueprint
            .spec
            .jobs
            .as_ref()
            .is_some_and(|jobs| jobs.settings.metadata.labels.contains_key(key))
    };
    given.labels.retain(|key, _| is_own(key) || !keeps_servers_apart(blueprint, key));
    let for_meshes = mesh::of_jobs(blueprint, &given);
    autoscalers::against_consolidation().overlaid_with(&given).overlaid_with(&for_meshes)
}

/// With such a label, a Job could run on no node that has a server.
fn keeps_servers_apart(blueprint: &Blueprint, label: &str) -> bool {
    let rules = blueprint
        .spec
        .scheduling
        .iter()
        .flat_map(|it| it.affinity.as_ref()?.pod_anti_affinity.as_ref());
    let terms =
        rules.flat_map(|it| &it.required_during_scheduling_ignored_during_execution).flatten();
    terms.flat_map(|term| &term.label_selector).any(|selector| {
        selector.match_labels.iter().any(|labels| labels.contains_key(label))
            || selector.match_expressions.iter().flatten().any(|it| it.key == label)
    })
}

/// With no containers or volumes yet.
pub fn spec(blueprint: &Blueprint, settings: &PodSettings, location: &Location) -> PodSpec {
    let options = blueprint.spec.pod.clone().unwrap_or_default();
    let scheduling = blueprint.spec.scheduling.clone().unwrap_or_default();
    // There, the ServiceAccount decides who signs in to the cloud, so only the store may name one.
    let uses_cloud_identity = location.credentials_secret.is_none()
        && (location.s3.is_some() || location.gcs.is_some() || location.azure.is_some());
    let servers_account = options.service_account_name.filter(|_| !uses_cloud_identity);
    // Affinity between pods is about the servers' own copies.
    let node_affinity = scheduling.affinity.and_then(|affinity| affinity.node_affinity);
    PodSpec {
        restart_policy: Some("Never".into()),
        readiness_gates: Some(vec![PodReadinessGate { condition_type: NEVER_READY.into() }]),
        security_context: Some(parts::security(blueprint, settings)),
        runtime_class_name: settings.runtime_class_name.clone(),
        service_account_name: location.service_account_name.clone().or(servers_account),
        // Clouds mount a token of their own.
        automount_service_account_token: Some(false),
        enable_service_links: Some(false),
        image_pull_secrets: options.image_pull_secrets,
        node_selector: scheduling.node_selector,
        tolerations: scheduling.tolerations,
        priority_class_name: scheduling.priority_class_name,
        affinity: node_affinity
            .map(|it| Affinity { node_affinity: Some(it), ..Affinity::default() }),
        ..PodSpec::default()
    }
}
