//! Who may connect, and how.

use std::collections::BTreeMap;

use k8s_openapi::api::networking::v1::NetworkPolicyPeer;
use kube::KubeSchema;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub(crate) const OBJECT_NAME: &str = r"^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$";
/// White space would end the pattern and begin another rule.
const PATTERN: &str = r"^[^\x00-\x20\x7f]+$";

#[derive(KubeSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[x_kube(validation = Rule::new("[has(self.passwordSecret), has(self.anonymous) && self.anonymous, has(self.disableDefaultUser) && self.disableDefaultUser].filter(set, set).size() <= 1")
    .message("set only one of passwordSecret, anonymous and disableDefaultUser"))]
#[non_exhaustive]
pub struct Auth {
    /// Takes the default user's password from your own Secret in this namespace.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub password_secret: Option<SecretKeyRef>,

    /// Lets any client that can reach the pods do anything, with no password.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub anonymous: bool,

    /// Turns the default user off and closes its connections, so that only `users` can sign in.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub disable_default_user: bool,

    /// How long clients have to read a changed Secret: 5 seconds to 30 days. The default is 300. An old
    /// password works for this long, and a new CA is published this long before it is used.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 5, max = 2_592_000))]
    pub overlap_seconds: Option<u32>,
}

#[derive(KubeSchema, Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SecretKeyRef {
    /// The Secret's name.
    #[schemars(length(min = 1, max = 253), regex(pattern = OBJECT_NAME))]
    pub name: String,

    /// The key that holds the password: 1 to 512 bytes, used exactly. The default is `password`.
    #[serde(default = "password")]
    #[schemars(length(min = 1, max = 253))]
    pub key: String,
}

impl Default for SecretKeyRef {
    fn default() -> Self {
        Self { name: String::new(), key: password() }
    }
}

fn password() -> String {
    "password".to_owned()
}

#[derive(KubeSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct User {
    /// Lower-case letters and digits, with `-` or `_` between them. Its connection Secret is
    /// `<resource>.user.<name>`, with a dot for each `_`.
    #[schemars(length(max = 63), regex(pattern = "^[a-z0-9]+([-_][a-z0-9]+)*$"))]
    #[x_kube(validation = Rule::new("self != 'default'").message("the default user is set up in spec.auth"))]
    pub name: String,

    /// Commands and categories in order, such as `@read`, `set` or `-@dangerous`: at most 64. Every user
    /// starts with what a client needs to connect and find the shards, and none can change ACLs. A category
    /// leaves out the commands that show passwords or reach beyond `keys`, such as `flushall`: name those.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(
        length(max = 64),
        inner(length(max = 128), regex(pattern = "^[+-]?@?[A-Za-z0-9_][-A-Za-z0-9_.|]*$"))
    )]
    pub commands: Vec<String>,

    /// Patterns of the keys that it may use, such as `orders:*`: at most 64. `%R~` or `%W~` in front
    /// allows only reading or writing. The default is none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64), inner(length(max = 128), regex(pattern = PATTERN)))]
    pub keys: Vec<String>,

    /// Patterns of the Pub/Sub channels that it may use: at most 64. The default is none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64), inner(length(max = 128), regex(pattern = PATTERN)))]
    pub channels: Vec<String>,

    /// Takes its password from your own Secret in this namespace. By default one is generated.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub password_secret: Option<SecretKeyRef>,
}

#[derive(KubeSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[x_kube(
    validation = Rule::new("!has(self.servicePort) || self.servicePort != 6379 || (has(self.required) && self.required)")
        .message("servicePort 6379 needs required: true, because plaintext has that port"),
    validation = Rule::new("!has(self.clientCaSecretName) || (has(self.required) && self.required)")
        .message("clientCaSecretName needs required: true, or clients could do without TLS"),
)]
#[non_exhaustive]
pub struct Tls {
    /// Closes the plaintext port and its connections.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub required: bool,

    /// Serves the `tls.crt` and `tls.key` of this Secret in this namespace, which also needs the issuer's
    /// root in `ca.crt`. By default the certificate is from the cluster's own CA.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 253), regex(pattern = OBJECT_NAME))]
    pub secret_name: Option<String>,

    /// Has cert-manager issue the certificate, through a Certificate that the operator creates. It goes into
    /// `secretName`, by default `<resource>.tls`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub issuer_ref: Option<IssuerRef>,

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
    /// Likewise for the port of `metrics`. The default is every pod in any namespace.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 32))]
    pub scrapers: Option<Vec<NetworkPolicyPeer>>,
}

#[derive(JsonSchema, Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ExternalAccess {
    /// `NodePort` or `LoadBalancer`. In mode `Cluster`, `NodePort` needs Valkey 9.
    #[serde(rename = "type")]
    pub kind: ServiceKind,

    /// Has each pod announce `<pod>.<domain>` instead of its Service's address. You supply the DNS records.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 190), regex(pattern = OBJECT_NAME))]
    pub domain: Option<String>,

    /// Annotations for the Services, such as a cloud's choice of load balancer: at most 64.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(extend("maxProperties" = 64))]
    pub annotations: BTreeMap<String, String>,

    /// With `tls`, publishes the plaintext port too, unless `tls.required` closes it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub allow_plaintext: bool,

    /// Publishes a cluster that asks its clients for neither a password nor a certificate.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub allow_anonymous: bool,
}

#[derive(JsonSchema, Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum ServiceKind {
    NodePort,
    LoadBalancer,
}
