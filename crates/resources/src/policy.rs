//! The NetworkPolicy, which also works beside one that denies everything.

use k8s_openapi::api::networking::v1::{
    NetworkPolicy, NetworkPolicyEgressRule, NetworkPolicyIngressRule, NetworkPolicyPeer,
    NetworkPolicyPort, NetworkPolicySpec,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use valkey_operator_api::label;
use valkey_operator_contract::port;

use crate::workload::selector;
use crate::{Blueprint, install, network};

/// A policy sees the port of a Service's pods, and those of OpenShift's DNS listen on the second.
const DNS: [u16; 2] = [53, 5353];
/// Where Istio's proxies get their configuration and certificates.
const ISTIOD: u16 = 15012;

pub fn network_policy(blueprint: &Blueprint) -> Option<NetworkPolicy> {
    let wanted = blueprint.spec.network_policy.as_ref()?;
    let nodes = || Some(vec![pods(selector(blueprint, None))]);
    let between_nodes = || tcp(port::between_members(blueprint.is_replication_mode()));

    // To Kubernetes, a rule with no peers allows everyone.
    let clients = match &wanted.clients {
        Some(nobody) if nobody.is_empty() => None,
        Some(clients) => Some(Some(clients.clone())),
        None => Some(
            blueprint.external_access().is_none().then(|| vec![pods(LabelSelector::default())]),
        ),
    };
    let sentinel = blueprint.spec.sentinel.as_ref().map(|_| port::SENTINEL);
    let client_ports = network::client_ports(blueprint).map(|(_, port)| port).chain(sentinel);
    let clients = clients.map(|from| (from, tcp(client_ports)));
    let any_pod = || {
        vec![NetworkPolicyPeer {
            namespace_selector: Some(LabelSelector::default()),
            ..NetworkPolicyPeer::default()
        }]
    };
    let scrapers = blueprint
        .spec
        .metrics
        .as_ref()
        .map(|_| wanted.scrapers.clone().unwrap_or_else(any_pod))
        .filter(|peers| !peers.is_empty());
    let scrapers = scrapers.map(|from| (Some(from), tcp([port::EXPORTER])));
    let ingress = [
        (nodes(), between_nodes()),
        (Some(vec![operator(blueprint)]), tcp([port::TLS, port::AGENT])),
        (Some(vec![pods(jobs(blueprint))]), tcp([port::TLS])),
    ]
    .into_iter()
    .chain(clients)
    .chain(scrapers);

    // Neither the cluster's DNS servers nor an outside primary can be selected in a way that holds everywhere.
    let source = blueprint.source().map(|source| (None, tcp([source.port])));
    let dns = DNS.into_iter().flat_map(|number| [port("UDP", number), port("TCP", number)]);
    let istiod = NetworkPolicyPeer {
        namespace_selector: Some(LabelSelector::default()),
        ..pods(labelled("app", "istiod"))
    };
    let egress =
        [(nodes(), between_nodes()), (None, dns.collect()), (Some(vec![istiod]), tcp([ISTIOD]))]
            .into_iter()
            .chain(source);
    let spec = NetworkPolicySpec {
        pod_selector: Some(selector(blueprint, None)),
        policy_types: Some(vec!["Ingress".into(), "Egress".into()]),
        ingress: Some(
            ingress
                .map(|(from, ports)| NetworkPolicyIngressRule { from, ports: Some(ports) })
                .collect(),
        ),
        egress: Some(
            egress.map(|(to, ports)| NetworkPolicyEgressRule { to, ports: Some(ports) }).collect(),
        ),
    };
    Some(policy(blueprint, blueprint.name.clone(), spec))
}

/// For backup and restore Jobs. A store or a cloud's token service can be anywhere, so they may dial anything.
pub fn job_policy(blueprint: &Blueprint) -> Option<NetworkPolicy> {
    blueprint.spec.network_policy.as_ref()?;
    let spec = NetworkPolicySpec {
        pod_selector: Some(jobs(blueprint)),
        policy_types: Some(vec!["Ingress".into(), "Egress".into()]),
        ingress: Some(vec![NetworkPolicyIngressRule {
            from: Some(vec![operator(blueprint)]),
            ports: Some(tcp([port::PROGRESS])),
        }]),
        egress: Some(vec![NetworkPolicyEgressRule::default()]),
    };
    Some(policy(blueprint, job_policy_name(blueprint), spec))
}

fn policy(blueprint: &Blueprint, name: String, spec: NetworkPolicySpec) -> NetworkPolicy {
    let metadata = blueprint.with_user_metadata(blueprint.versioned_metadata(name, &spec), None);
    NetworkPolicy { metadata, spec: Some(spec) }
}

pub fn job_policy_name(blueprint: &Blueprint) -> String {
    format!("{}.jobs", blueprint.name)
}

fn jobs(blueprint: &Blueprint) -> LabelSelector {
    labelled(label::JOB_OF, &blueprint.name)
}

fn operator(blueprint: &Blueprint) -> NetworkPolicyPeer {
    NetworkPolicyPeer {
        namespace_selector: Some(labelled(
            "kubernetes.io/metadata.name",
            &blueprint.operator.operator_namespace,
        )),
        ..pods(labelled(label::NAME, install::NAME))
    }
}

fn pods(selector: LabelSelector) -> NetworkPolicyPeer {
    NetworkPolicyPeer { pod_selector: Some(selector), ..NetworkPolicyPeer::default() }
}

fn labelled(key: &str, value: &str) -> LabelSelector {
    LabelSelector {
        match_labels: Some([(key.to_owned(), value.to_owned())].into()),
        match_expressions: None,
    }
}

fn tcp(numbers: impl IntoIterator<Item = u16>) -> Vec<NetworkPolicyPort> {
    numbers.into_iter().map(|number| port("TCP", number)).collect()
}

fn port(protocol: &str, number: u16) -> NetworkPolicyPort {
    NetworkPolicyPort {
        protocol: Some(protocol.into()),
        port: Some(IntOrString::Int(number.into())),
        end_port: None,
    }
}
