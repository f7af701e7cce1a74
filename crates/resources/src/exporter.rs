//! The `redis_exporter` sidecar, and the PodMonitor that finds it.
//!
//! It reaches the server through a Unix socket, so no change to TLS concerns it.

use k8s_openapi::api::core::v1::{Container, PodSpec, ResourceRequirements};
use serde_json::json;
use valkey_operator_api::label;
use valkey_operator_contract::{env, port, user};

use crate::foreign::PodMonitor;
use crate::{Blueprint, Sizing, parts, sizing};

pub const IMAGE: &str = "docker.io/oliver006/redis_exporter:v1.80.0";
pub const CONTAINER: &str = "valkey-exporter";
/// Its key in the node Secret.
pub(crate) const PASSWORDS: &str = "exporter.json";
pub(crate) const SOCKET: &str = "/run/valkey-socket/valkey.sock";
const SOCKET_FOLDER: &str = "/run/valkey-socket";
pub(crate) const SOCKET_VOLUME: &str = "valkey-socket";
const PASSWORD_FOLDER: &str = "/etc/exporter";
const PORT_NAME: &str = "metrics";

/// Later exporters look a password up by an address that has the user in it.
pub(crate) fn passwords(password: &str) -> serde_json::Value {
    json!({format!("unix://{SOCKET}"): password, format!("unix://{}@{SOCKET}", user::EXPORTER): password})
}

/// Adds it to a pod whose first container is the server, if the spec asks for it.
pub(crate) fn attach(blueprint: &Blueprint, spec: &mut PodSpec) {
    let Some(metrics) = &blueprint.spec.metrics else { return };
    let mut environment = vec![
        ("REDIS_ADDR", format!("unix://{SOCKET}")),
        ("REDIS_USER", user::EXPORTER.to_owned()),
        ("REDIS_PASSWORD_FILE", format!("{PASSWORD_FOLDER}/{PASSWORDS}")),
        // CONFIG GET would show it the replication password.
        ("REDIS_EXPORTER_CONFIG_COMMAND", "-".to_owned()),
        // That path dials any address that it is given.
        ("REDIS_EXPORTER_DISABLE_SCRAPE_ENDPOINT", "true".to_owned()),
    ];
    // Exporters before 1.83 cannot turn it off, so the agent stands in front. One that the spec names may be too old for that.
    if blueprint.spec.pod.as_ref().is_none_or(|pod| pod.agent_image.is_none()) {
        let loopback = format!("127.0.0.1:{}", port::EXPORTER);
        environment.push(("REDIS_EXPORTER_WEB_LISTEN_ADDRESS", loopback));
        let serves = parts::variable(env::SERVES_METRICS, "true".into());
        spec.containers[0].env.get_or_insert_default().push(serves);
    }
    let socket = parts::mount(SOCKET_VOLUME, SOCKET_FOLDER);
    spec.containers[0].volume_mounts.get_or_insert_default().push(socket.clone());
    spec.containers.push(Container {
        name: CONTAINER.into(),
        image: Some(metrics.image.as_deref().unwrap_or(IMAGE).into()),
        env: Some(
            environment.into_iter().map(|(name, value)| parts::variable(name, value)).collect(),
        ),
        ports: Some(vec![parts::named_port(PORT_NAME, port::EXPORTER)]),
        volume_mounts: Some(vec![socket, parts::mount(CONTAINER, PASSWORD_FOLDER)]),
        resources: Some(metrics.resources.clone().unwrap_or_else(|| default_resources(blueprint))),
        ..parts::restricted(blueprint)
    });
    let files = vec![parts::secret_file(PASSWORDS)];
    let passwords = parts::secret_volume(CONTAINER, blueprint.node_secret_name(), Some(files));
    spec.volumes
        .get_or_insert_default()
        .extend([parts::scratch(SOCKET_VOLUME, Some("Memory")), passwords]);
}

/// With no requests, it would get those of a LimitRange, which are meant for a main container.
fn default_resources(blueprint: &Blueprint) -> ResourceRequirements {
    let requests = Some(sizing::amounts("10m", "32Mi"));
    let sizing = match blueprint.sizing {
        // One container without limits would cost the whole pod its QoS class.
        Sizing::Needed if sizing::are_servers_guaranteed(blueprint) => Sizing::RequestsAtLimits,
        Sizing::Needed => return ResourceRequirements { requests, limits: None, claims: None },
        other => other,
    };
    let limits = Some(sizing::amounts("100m", "128Mi"));
    sizing.resources(blueprint, ResourceRequirements { requests, limits, claims: None })
}

pub fn monitor(blueprint: &Blueprint) -> Option<PodMonitor> {
    let labels = &blueprint.spec.metrics.as_ref()?.monitor_labels;
    let spec = json!({
        "selector": {"matchLabels": blueprint.selector(None)},
        "podMetricsEndpoints": [{"port": PORT_NAME}],
        "podTargetLabels": [label::CLUSTER, label::SHARD],
    });
    let mut metadata = blueprint.versioned_metadata(blueprint.name.clone(), &(&spec, labels));
    metadata.labels = Some(labels.clone().into_iter().chain(blueprint.labels(None)).collect());
    Some(PodMonitor::new(blueprint.with_user_metadata(metadata, None), spec))
}
