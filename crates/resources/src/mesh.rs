//! What the sidecar injectors of Istio and Linkerd are told about a pod. Without a mesh, nothing reads it.
//!
//! The ports between members, Jobs and the operator have TLS of their own, and bypass the proxy. It would
//! refuse the operator, which is outside the mesh, and would accept connections for a server that is dead.

use valkey_operator_api::Metadata;
use valkey_operator_contract::port;

use crate::Blueprint;

const SKIPPED_INBOUND: [&str; 2] =
    ["traffic.sidecar.istio.io/excludeInboundPorts", "config.linkerd.io/skip-inbound-ports"];
const SKIPPED_OUTBOUND: [&str; 2] =
    ["traffic.sidecar.istio.io/excludeOutboundPorts", "config.linkerd.io/skip-outbound-ports"];
/// Any other proxy stops before a primary has handed over, and keeps a Job from ending.
const NATIVE_SIDECAR: [&str; 2] =
    ["sidecar.istio.io/nativeSidecar", "config.alpha.linkerd.io/proxy-enable-native-sidecar"];
/// Where it is not `istio`, the proxies of clients add no mTLS.
const ISTIO_TLS_MODE: &str = "security.istio.io/tlsMode";

/// To be laid over `given`, the user's metadata, whose own values it includes.
pub fn of_servers(blueprint: &Blueprint, given: &Metadata) -> Metadata {
    let internal = [port::TLS, port::AGENT, port::BUS];
    let sentinel = blueprint.requires_tls().then_some(port::SENTINEL);
    let inbound = Vec::from_iter(internal.into_iter().chain(sentinel));
    let mut metadata = skipping(given, &inbound, &internal);
    // No client port is left behind the proxy, so nothing would unwrap that mTLS.
    if blueprint.requires_tls() && !given.labels.contains_key(ISTIO_TLS_MODE) {
        metadata.labels.insert(ISTIO_TLS_MODE.into(), "disabled".into());
    }
    metadata
}

/// Likewise.
pub fn of_jobs(blueprint: &Blueprint, given: &Metadata) -> Metadata {
    skipping(given, &[port::PROGRESS], &[port::TLS, blueprint.tls_service_port()])
}

fn skipping(given: &Metadata, inbound: &[u16], outbound: &[u16]) -> Metadata {
    let with_ports = |key: &str, ports: &[u16]| {
        let theirs = given.annotations.get(key).into_iter().flat_map(|list| list.split(','));
        let theirs = theirs.map(str::trim).filter(|port| !port.is_empty());
        let mut all = Vec::from_iter(theirs.map(str::to_owned));
        for port in ports.iter().map(u16::to_string) {
            all.extend((!all.contains(&port)).then_some(port));
        }
        (key.to_owned(), all.join(","))
    };
    let native = |key: &str| {
        (key.to_owned(), given.annotations.get(key).cloned().unwrap_or_else(|| "true".into()))
    };
    let annotations = [
        SKIPPED_INBOUND.map(|key| with_ports(key, inbound)),
        SKIPPED_OUTBOUND.map(|key| with_ports(key, outbound)),
        NATIVE_SIDECAR.map(native),
    ];
    Metadata { annotations: annotations.into_iter().flatten().collect(), ..Metadata::default() }
}
