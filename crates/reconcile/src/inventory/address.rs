//! The addresses that Services have got.

use std::net::IpAddr;

use k8s_openapi::api::core::v1 as core;
use valkey_operator_contract::External;
use valkey_operator_contract::timing::POD_SERVICE_LAG;
use valkey_operator_resources::{PodService, network};

/// Services that are made within this time are those of a new cluster.
const TOGETHER_SECONDS: i64 = 5;

/// One that is as old as the client Service is announced at once, because no client can arrive before kube-proxy knows both.
pub fn pod_service(
    service: &core::Service,
    for_clients: Option<&core::Service>,
) -> Option<PodService> {
    let created =
        |service: &core::Service| Some(service.metadata.creation_timestamp.as_ref()?.0.as_second());
    let later = created(service)
        .zip(for_clients.and_then(created))
        .filter(|(own, first)| own - first > TOGETHER_SECONDS);
    Some(PodService {
        ip: service.spec.as_ref()?.cluster_ip.as_ref()?.parse().ok()?,
        announced_from: later.map(|(own, _)| own + POD_SERVICE_LAG.as_secs().cast_signed()),
    })
}

/// Where a Service is reached from outside. `node` is that of its pod, whose failure then takes nothing else along.
///
/// An address that `is_announced` becomes a host name in Valkey, which takes no IPv6 address for one.
pub fn external(
    service: &core::Service,
    node: Option<&core::Node>,
    name: Option<String>,
    is_announced: bool,
) -> Option<External> {
    let spec = service.spec.as_ref()?;
    let is_balanced = spec.type_.as_deref() == Some("LoadBalancer");
    let port = |name: &str| {
        let port = spec.ports.iter().flatten().find(|port| port.name.as_deref() == Some(name))?;
        if is_balanced { port.port } else { port.node_port? }.try_into().ok()
    };
    let usable = |text: &str| text.parse().ok().filter(|ip: &IpAddr| ip.is_ipv4() || !is_announced);
    let host = match is_balanced {
        true => service.status.as_ref()?.load_balancer.as_ref()?.ingress.iter().flatten().find_map(
            |ingress| {
                ingress.hostname.clone().or(ingress.ip.clone().filter(|ip| usable(ip).is_some()))
            },
        ),
        false => node.and_then(|node| {
            let addresses =
                || node.status.iter().flat_map(|status| status.addresses.iter().flatten());
            let of_kind = |kind| {
                addresses().find(|address| {
                    address.type_ == kind
                        && usable(&address.address).is_some_and(|ip| has_family_of(spec, ip))
                })
            };
            Some(of_kind("ExternalIP").or_else(|| of_kind("InternalIP"))?.address.clone())
        }),
    };
    Some(External {
        host: name.or(host)?,
        port: port(network::PLAINTEXT_PORT),
        tls_port: port(network::TLS_PORT)?,
        announced_from: None,
    })
}

/// A node port is open only on those of a node's addresses that are of the Service's families.
fn has_family_of(service: &core::ServiceSpec, ip: IpAddr) -> bool {
    let family = if ip.is_ipv4() { "IPv4" } else { "IPv6" };
    service.ip_families.as_ref().is_none_or(|families| families.iter().any(|it| it == family))
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn a_service_that_is_added_later_waits_for_kube_proxy() {
        let made_at = |second: u8| -> core::Service {
            let metadata = json!({"creationTimestamp": format!("1970-01-01T00:00:{second:02}Z")});
            from_value(json!({"metadata": metadata, "spec": {"clusterIP": "10.96.0.7"}})).unwrap()
        };
        let from =
            |second| pod_service(&made_at(second), Some(&made_at(1))).unwrap().announced_from;
        assert_eq!([from(2), from(30)], [None, Some(40)]);
    }

    #[test]
    fn a_node_port_has_an_address_of_the_services_family() {
        let addresses =
            ["10.0.0.1", "fd00::1"].map(|ip| json!({"type": "InternalIP", "address": ip}));
        let node = from_value(json!({"status": {"addresses": addresses}})).unwrap();
        let host = |family: &str, is_announced| {
            let ports = json!([{"name": network::TLS_PORT, "port": 6380, "nodePort": 30000}]);
            let spec = json!({"type": "NodePort", "ipFamilies": [family], "ports": ports});
            let service = from_value(json!({"spec": spec})).unwrap();
            external(&service, Some(&node), None, is_announced).map(|it| it.host)
        };
        assert_eq!(host("IPv4", true).as_deref(), Some("10.0.0.1"));
        assert_eq!(host("IPv6", false).as_deref(), Some("fd00::1"));
        assert_eq!(host("IPv6", true), None);
    }
}
