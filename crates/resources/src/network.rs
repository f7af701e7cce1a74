//! Services.

use k8s_openapi::api::core::v1::{Service, ServicePort, ServiceSpec};
use valkey_operator_contract::port;

use crate::Blueprint;

/// Where clients start. It leads to any member that holds a full copy.
pub fn client_service(blueprint: &Blueprint) -> Service {
    Service {
        metadata: blueprint.metadata(blueprint.name.clone(), None),
        spec: Some(spec(blueprint)),
        status: None,
    }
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
