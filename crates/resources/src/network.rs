//! Services.

use k8s_openapi::api::core::v1::{Service, ServicePort, ServiceSpec};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use valkey_operator_api::{ServiceOptions, label};
use valkey_operator_contract::{MemberId, port};

use crate::Blueprint;

pub const PLAINTEXT_PORT: &str = "valkey";
pub const TLS_PORT: &str = "valkey-tls";
pub const SENTINEL_PORT: &str = "sentinel";

/// Where clients start. It leads to any member that holds a full copy or, in Replication mode, to the primary.
pub fn client_service(blueprint: &Blueprint) -> Service {
    for_clients(blueprint, blueprint.name.clone(), to_clients(blueprint))
}

/// In Replication mode: it leads to the replicas that are in sync, or else to the primary.
pub fn read_service(blueprint: &Blueprint) -> Service {
    for_clients(blueprint, blueprint.read_service_name(), to_readers(blueprint))
}

pub fn sentinel_service(blueprint: &Blueprint) -> Option<Service> {
    blueprint.spec.sentinel.as_ref()?;
    let spec = ServiceSpec { ports: Some(vec![sentinel_port(port::SENTINEL)]), ..spec(blueprint) };
    Some(for_clients(blueprint, blueprint.sentinel_service_name(), spec))
}

/// Gives a member an address that outlives its pods.
pub fn pod_service(blueprint: &Blueprint, member: MemberId) -> Service {
    let (name, spec) = (blueprint.pod_service_name(member), to_member(blueprint, member));
    of_shard(service(blueprint, name, spec, None), Some(member))
}

/// Names each pod, ready or not, so that agents can find their siblings while they start.
pub fn headless_service(blueprint: &Blueprint) -> Service {
    let spec = ServiceSpec {
        cluster_ip: Some("None".into()),
        publish_not_ready_addresses: Some(true),
        ..spec(blueprint)
    };
    service(blueprint, blueprint.headless_service_name(), spec, None)
}

/// To one member or, in Replication mode, to the primary.
pub fn external_service(blueprint: &Blueprint, member: Option<MemberId>) -> Option<Service> {
    let wanted = blueprint.external_access()?;
    let mut spec = member.map_or_else(|| entry(blueprint), |member| to_member(blueprint, member));
    if !blueprint.publishes_plaintext() {
        spec.ports.get_or_insert_default().retain(|port| port.name.as_deref() == Some(TLS_PORT));
    }
    let ranges = &wanted.load_balancer_source_ranges;
    let spec = ServiceSpec {
        type_: Some(format!("{:?}", wanted.kind)),
        external_traffic_policy: wanted.external_traffic_policy.map(|it| format!("{it:?}")),
        load_balancer_source_ranges: (!ranges.is_empty()).then(|| ranges.clone()),
        load_balancer_class: wanted.load_balancer_class.clone(),
        ..spec
    };
    let name = blueprint.external_service_name(member);
    Some(of_shard(service(blueprint, name, spec, Some(&wanted.options)), member))
}

fn of_shard(mut service: Service, member: Option<MemberId>) -> Service {
    let shard = member.map(|member| (label::SHARD.to_owned(), member.shard.to_string()));
    service.metadata.labels.get_or_insert_default().extend(shard);
    service
}

pub(crate) fn client_ports(blueprint: &Blueprint) -> impl Iterator<Item = (&'static str, u16)> {
    (!blueprint.requires_tls())
        .then_some((PLAINTEXT_PORT, port::CLIENT))
        .into_iter()
        .chain([(TLS_PORT, port::TLS)])
}

/// The target goes by its name, which leaves out the pods from before the spec asked for it.
pub(crate) fn sentinel_port(number: u16) -> ServicePort {
    ServicePort {
        name: Some(SENTINEL_PORT.into()),
        port: number.into(),
        target_port: Some(IntOrString::String(SENTINEL_PORT.into())),
        ..ServicePort::default()
    }
}

pub(crate) fn to_clients(blueprint: &Blueprint) -> ServiceSpec {
    with_service_port(blueprint, entry(blueprint))
}

pub(crate) fn to_readers(blueprint: &Blueprint) -> ServiceSpec {
    ServiceSpec {
        // In the client's own zone, if there is one.
        traffic_distribution: Some("PreferClose".into()),
        ..with_service_port(blueprint, labelled(blueprint, label::READS, "true"))
    }
}

pub(crate) fn to_any_pod(blueprint: &Blueprint) -> ServiceSpec {
    with_service_port(blueprint, spec(blueprint))
}

fn with_service_port(blueprint: &Blueprint, mut spec: ServiceSpec) -> ServiceSpec {
    for tls in
        spec.ports.iter_mut().flatten().filter(|found| found.name.as_deref() == Some(TLS_PORT))
    {
        (tls.port, tls.target_port) =
            (blueprint.tls_service_port().into(), Some(IntOrString::Int(port::TLS.into())));
    }
    spec
}

fn entry(blueprint: &Blueprint) -> ServiceSpec {
    match blueprint.is_replication_mode() {
        // Readiness is reported a second or two late, so the label alone decides.
        true => ServiceSpec {
            publish_not_ready_addresses: Some(true),
            ..labelled(blueprint, label::ROLE, "primary")
        },
        false => spec(blueprint),
    }
}

fn to_member(blueprint: &Blueprint, member: MemberId) -> ServiceSpec {
    ServiceSpec {
        // Redirects lead to a primary before the kubelet has found it ready.
        publish_not_ready_addresses: Some(true),
        ..labelled(blueprint, "statefulset.kubernetes.io/pod-name", &blueprint.pod_name(member))
    }
}

fn labelled(blueprint: &Blueprint, key: &str, value: &str) -> ServiceSpec {
    let mut spec = spec(blueprint);
    spec.selector.get_or_insert_default().insert(key.to_owned(), value.to_owned());
    spec
}

fn spec(blueprint: &Blueprint) -> ServiceSpec {
    let port = |(name, port): (&str, u16)| ServicePort {
        name: Some(name.into()),
        port: port.into(),
        ..Default::default()
    };
    ServiceSpec {
        selector: Some(blueprint.selector(None)),
        ports: Some(client_ports(blueprint).map(port).collect()),
        ..ServiceSpec::default()
    }
}

fn for_clients(blueprint: &Blueprint, name: String, spec: ServiceSpec) -> Service {
    service(blueprint, name, spec, blueprint.spec.service.as_ref())
}

pub(crate) fn service(
    blueprint: &Blueprint,
    name: String,
    mut spec: ServiceSpec,
    options: Option<&ServiceOptions>,
) -> Service {
    if let Some(options) = options {
        let families = Vec::from_iter(options.ip_families.iter().map(|it| format!("{it:?}")));
        spec.ip_families = (!families.is_empty()).then_some(families);
        spec.ip_family_policy = options.ip_family_policy.map(|it| format!("{it:?}"));
        spec.internal_traffic_policy = options.internal_traffic_policy.map(|it| format!("{it:?}"));
    }
    let metadata = blueprint.versioned_metadata(name, &spec);
    let metadata = blueprint.with_user_metadata(metadata, options.map(|it| &it.metadata));
    Service { metadata, spec: Some(spec), status: None }
}
