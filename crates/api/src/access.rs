//! How clients reach the servers.

use k8s_openapi::api::networking::v1::NetworkPolicyPeer;
use kube::KubeSchema;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{ServiceOptions, TrafficPolicy};

const HOST_NAME: &str = r"^(\*\.)?[a-z0-9]([-.a-z0-9]*[a-z0-9])?$";
pub(crate) const OBJECT_NAME: &str = r"^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$";

#[derive(JsonSchema, Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Announce {
    #[serde(rename = "ServiceIP")]
    ServiceIp,
    Hostname,
    #[serde(rename = "PodIP")]
    PodIp,
}

#[derive(JsonSchema, Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Sentinel {
    /// The name that clients ask for, which many call the master's name. The default is `mymaster`.
    #[serde(default = "default_group")]
    #[schemars(length(min = 1, max = 128), regex(pattern = "^[-A-Za-z0-9_.:]+$"))]
    pub group: String,
}

impl Default for Sentinel {
    fn default() -> Self {
        Self { group: default_group() }
    }
}

fn default_group() -> String {
    "mymaster".to_owned()
}

#[derive(KubeSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[x_kube(
    validation = Rule::new("!has(self.servicePort) || self.servicePort != 6379 || (has(self.required) && self.required)")
        .message("servicePort 6379 needs required: true, because plaintext has that port"),
    validation = Rule::new("!has(self.clientCaSecretName) || (has(self.required) && self.required)")
        .message("clientCaSecretName needs required: true, or clients could do without TLS"),
    validation = Rule::new("has(self.issuerRef) || !(has(self.commonName) || has(self.dnsNames))")
        .message("commonName and dnsNames are for the Certificate of issuerRef"),
    validation = Rule::new("!has(self.caSecretName) || has(self.issuerRef) || has(self.secretName)")
        .message("caSecretName needs issuerRef or secretName"),
)]
#[non_exhaustive]
pub struct Tls {
    /// Closes the plaintext port and its connections.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub required: bool,

    /// Serves the `tls.crt` and `tls.key` of this Secret in this namespace, which also needs the issuer's
    /// root in `ca.crt` or in `caSecretName`. By default the certificate is from the cluster's own CA.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 253), regex(pattern = OBJECT_NAME))]
    pub secret_name: Option<String>,

    /// Has cert-manager issue the certificate, through a Certificate that the operator creates. It goes into
    /// `secretName`, by default `<resource>.tls`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub issuer_ref: Option<IssuerRef>,

    /// A common name for that Certificate, which Vault demands by default. It is added to its names.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 64), regex(pattern = HOST_NAME))]
    pub common_name: Option<String>,

    /// The names to ask for in that Certificate, for an issuer that refuses names inside the
    /// Kubernetes cluster, as ACME does: at most 32. They must cover what clients verify, so set
    /// `serverName` to one of them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32), inner(length(max = 253), regex(pattern = HOST_NAME)))]
    pub dns_names: Vec<String>,

    /// Takes the issuer's root from the `ca.crt` of this Secret in this namespace, for an issuer that
    /// supplies none, as ACME does.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 253), regex(pattern = OBJECT_NAME))]
    pub ca_secret_name: Option<String>,

    /// The one name that clients verify, whichever node they reach. Nodes then redirect by address, and the
    /// certificate needs no other name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 253), regex(pattern = OBJECT_NAME))]
    pub server_name: Option<String>,
    /// The TLS port of the client and read Services. The default is 6380, which is also that of the pods.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub service_port: Option<u16>,
    /// Requires of every client a certificate from the `ca.crt` of this Secret in this namespace. Such
    /// a certificate also opens the cluster bus, so set `networkPolicy` too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 253), regex(pattern = OBJECT_NAME))]
    pub client_ca_secret_name: Option<String>,
}

#[derive(JsonSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct IssuerRef {
    /// The issuer's name.
    #[schemars(length(min = 1, max = 253))]
    pub name: String,

    /// `Issuer`, the default, `ClusterIssuer`, or an external issuer's kind.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kind: Option<String>,

    /// The API group of an external issuer.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub group: Option<String>,
}

#[derive(JsonSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct NetworkPolicy {
    /// Who may reach the client ports, as in a NetworkPolicy's `from`: at most 32. The default is every
    /// pod in this namespace, and with `externalAccess` every address. An empty list allows nobody.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 32))]
    pub clients: Option<Vec<NetworkPolicyPeer>>,
    /// Who may reach the port of `metrics`, in the same form. The default is every pod in any
    /// namespace.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 32))]
    pub scrapers: Option<Vec<NetworkPolicyPeer>>,
}

#[derive(KubeSchema, Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[x_kube(validation = Rule::new("self.type == 'LoadBalancer' || !(has(self.loadBalancerSourceRanges) || has(self.loadBalancerClass))")
    .message("loadBalancerSourceRanges and loadBalancerClass need type LoadBalancer"))]
pub struct ExternalAccess {
    /// `NodePort` or `LoadBalancer`. In mode `Cluster`, `NodePort` needs Valkey 9.
    #[serde(rename = "type")]
    pub kind: ServiceKind,

    /// Has each pod announce `<pod>.<domain>` instead of its Service's address. You supply the DNS records.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 190), regex(pattern = OBJECT_NAME))]
    pub domain: Option<String>,

    #[serde(flatten)]
    pub options: ServiceOptions,

    /// As in a Service. With `Local`, the servers and a NetworkPolicy see each client's own address.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub external_traffic_policy: Option<TrafficPolicy>,

    /// The networks that a `LoadBalancer` lets in, such as `203.0.113.0/24`: at most 64. In mode
    /// `Cluster`, they must include the clients inside Kubernetes, which are redirected there too.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(
        length(max = 64),
        inner(length(max = 43), regex(pattern = "^[0-9A-Fa-f:.]+/[0-9]{1,3}$"))
    )]
    pub load_balancer_source_ranges: Vec<String>,

    /// Which controller provides the `LoadBalancer`, as in a Service. Kubernetes refuses to change it later.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 317))]
    pub load_balancer_class: Option<String>,

    /// With `tls`, exposes the plaintext port too, unless `tls.required` closes it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub allow_plaintext: bool,

    /// Exposes a cluster that asks its clients for neither a password nor a certificate.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub allow_anonymous: bool,
}

#[derive(JsonSchema, Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum ServiceKind {
    NodePort,
    LoadBalancer,
}
