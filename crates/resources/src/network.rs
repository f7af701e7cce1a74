//! Services.

use k8s_openapi::api::core::v1::{Service, ServicePort, ServiceSpec};
use valkey_operator_api::label;
use valkey_operator_contract::port;

use crate::Blueprint;

/// Where clients start. It leads to any member that holds a full copy or, with cluster mode off, to the primary.
pub fn client_service(blueprint: &Blueprint) -> Service {
    let spec = match blueprint.is_standalone() {
        // Readiness is reported a second or two late, so the label alone decides.
        true => ServiceSpec {
            publish_not_ready_addresses: Some(true),
            ..labelled(blueprint, label::ROLE, "primary")
        },
        false => spec(blueprint),
    };
    Service {
        metadata: blueprint.metadata(blueprint.name.clone(), None),
        spec: Some(spec),
        status: None,
    }
}

/// With cluster mode off: it leads to the replicas that are in sync, or else to the primary.
pub fn read_service(blueprint: &Blueprint) -> Service {
    Service {
        metadata: blueprint.metadata(blueprint.read_service_name(), None),
        spec: Some(labelled(blueprint, label::READS, "true")),
        status: None,
    }
}

fn labelled(blueprint: &Blueprint, key: &str, value: &str) -> ServiceSpec {
    let mut spec = spec(blueprint);
    spec.selector.get_or_insert_default().insert(key.to_owned(), value.to_owned());
    spec
}

/// Names each pod, ready or not, so that agents can find their siblings while they start.
pub fn headless_service(blueprint: &Blueprint) -> Service {
    let spec = ServiceSpec {
        cluster_ip: Some("None".into()),
        publish_not_ready_addresses: Some(true),
        ..spec(blueprint)
    };
    Service {
        metadata: blueprint.metadata(blueprint.headless_service_name(), None),
        spec: Some(spec),
        status: None,
    }
}

fn spec(blueprint: &Blueprint) -> ServiceSpec {
    let port = |name: &str, port: u16| ServicePort {
        name: Some(name.into()),
        port: port.into(),
        ..Default::default()
    };
    ServiceSpec {
        selector: Some(blueprint.selector(None)),
        ports: Some(vec![port("valkey", port::CLIENT), port("valkey-tls", port::TLS)]),
        ..ServiceSpec::default()
    }
}
