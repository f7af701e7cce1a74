//! What the pods of servers and of Jobs have in common.

use k8s_openapi::DeepMerge;
use k8s_openapi::api::core::v1::{
    Capabilities, Container, ContainerPort, EmptyDirVolumeSource, EnvVar, KeyToPath,
    PodSecurityContext, ResourceRequirements, SeccompProfile, SecretVolumeSource, SecurityContext,
    Volume, VolumeMount,
};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use valkey_operator_api::PodSettings;

use crate::Blueprint;

/// The `valkey` user of the stock images.
pub const VALKEY_USER: i64 = 999;

/// What a server takes when it is idle. With no request, its pod would be the first to be evicted.
const DEFAULT_REQUESTS: [(&str, &str); 2] = [("cpu", "25m"), ("memory", "64Mi")];

/// A container of a server's pod.
pub fn restricted(blueprint: &Blueprint) -> Container {
    let settings = blueprint.spec.pod.as_ref().map(|pod| &pod.settings);
    Container {
        resources: Some(server_resources(blueprint)),
        termination_message_policy: Some("FallbackToLogsOnError".into()),
        security_context: Some(container_security(settings)),
        ..Container::default()
    }
}

/// By default it gets the server's resources: that costs nothing, keeps the pod's QoS class, and
/// satisfies quotas that demand them of every container.
pub fn restricted_init(blueprint: &Blueprint) -> Container {
    let container = restricted(blueprint);
    let given = blueprint.spec.pod.as_ref().and_then(|pod| pod.init_resources.clone());
    Container { resources: given.or(container.resources), ..container }
}

pub fn container_security(settings: Option<&PodSettings>) -> SecurityContext {
    let mut security = SecurityContext {
        allow_privilege_escalation: Some(false),
        read_only_root_filesystem: Some(true),
        capabilities: Some(Capabilities { add: None, drop: Some(vec!["ALL".into()]) }),
        ..SecurityContext::default()
    };
    security.merge_from(
        settings.and_then(|it| it.container_security_context.clone()).unwrap_or_default(),
    );
    security
}

pub fn server_resources(blueprint: &Blueprint) -> ResourceRequirements {
    let mut resources = blueprint.spec.resources.clone().unwrap_or_default();
    if resources.requests.iter().chain(&resources.limits).all(|amounts| amounts.is_empty()) {
        // A LimitRange may refuse ours, and never refuses its own.
        let ours = DEFAULT_REQUESTS
            .into_iter()
            .filter(|(name, _)| !blueprint.namespace_requests.contains(*name));
        resources.requests =
            Some(ours.map(|(name, amount)| (name.into(), Quantity(amount.into()))).collect());
    }
    resources
}

pub fn security(blueprint: &Blueprint, settings: &PodSettings) -> PodSecurityContext {
    let is_assigned = blueprint.namespace_assigns_user
        || blueprint.spec.pod.as_ref().is_some_and(|pod| pod.platform_assigns_user);
    let user = (!is_assigned).then_some(VALKEY_USER);
    let mut security = PodSecurityContext {
        run_as_non_root: Some(true),
        run_as_user: user,
        run_as_group: user,
        fs_group: user,
        fs_group_change_policy: Some("OnRootMismatch".into()),
        seccomp_profile: Some(SeccompProfile {
            type_: "RuntimeDefault".into(),
            localhost_profile: None,
        }),
        ..PodSecurityContext::default()
    };
    security.merge_from(settings.security_context.clone().unwrap_or_default());
    security
}

pub fn scratch(name: &str, medium: Option<&str>) -> Volume {
    Volume {
        name: name.into(),
        empty_dir: Some(EmptyDirVolumeSource { medium: medium.map(Into::into), size_limit: None }),
        ..Volume::default()
    }
}

pub fn mount(name: &str, path: &str) -> VolumeMount {
    VolumeMount { name: name.into(), mount_path: path.into(), ..VolumeMount::default() }
}

/// With no `items`, every key becomes a file.
pub fn secret_volume(name: &str, secret: String, items: Option<Vec<KeyToPath>>) -> Volume {
    let source =
        SecretVolumeSource { secret_name: Some(secret), items, ..SecretVolumeSource::default() };
    Volume { name: name.into(), secret: Some(source), ..Volume::default() }
}

pub fn secret_file(key: &str) -> KeyToPath {
    KeyToPath { key: key.into(), path: key.into(), mode: None }
}

pub fn variable(name: &str, value: String) -> EnvVar {
    EnvVar { name: name.into(), value: Some(value), value_from: None }
}

pub fn named_port(name: &str, port: u16) -> ContainerPort {
    ContainerPort {
        name: Some(name.into()),
        container_port: port.into(),
        ..ContainerPort::default()
    }
}
