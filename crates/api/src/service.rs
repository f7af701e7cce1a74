//! What a spec says of Services.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Metadata;

#[derive(JsonSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ServiceOptions {
    #[serde(flatten)]
    pub metadata: Metadata,

    /// `SingleStack`, `PreferDualStack` or `RequireDualStack`, as in a Service.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ip_family_policy: Option<IpFamilyPolicy>,

    /// `IPv4`, `IPv6` or both, as in a Service. Kubernetes refuses to change the first one later.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 2))]
    pub ip_families: Vec<IpFamily>,

    /// As in a Service. With `Local`, only clients on a server's own node can connect.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub internal_traffic_policy: Option<TrafficPolicy>,
}

#[derive(JsonSchema, Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum IpFamilyPolicy {
    SingleStack,
    PreferDualStack,
    RequireDualStack,
}

#[derive(JsonSchema, Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum IpFamily {
    IPv4,
    IPv6,
}

#[derive(JsonSchema, Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum TrafficPolicy {
    Cluster,
    Local,
}

#[derive(JsonSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ExtraService {
    /// The Service's name. While another Service has it, that one is left alone and the warning `NameTaken` says so.
    #[schemars(length(min = 1, max = 63), regex(pattern = "^[a-z]([-a-z0-9]*[a-z0-9])?$"))]
    pub name: String,

    /// In mode `Replication`, where it routes: to the `Primary`, which is the default, to the
    /// `Replicas` as the read Service does, or to `AnyPod` that is ready, which suits Sentinel
    /// clients.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub to: Option<ServiceTarget>,

    /// Its plaintext port or, with `tls.required`, its TLS port. The default is that of the client Service.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub port: Option<u16>,

    /// With `sentinel`: also answers Sentinel clients, on this port. They usually use 26379.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub sentinel_port: Option<u16>,

    #[serde(flatten)]
    pub options: ServiceOptions,
}

#[derive(JsonSchema, Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum ServiceTarget {
    #[default]
    Primary,
    Replicas,
    AnyPod,
}
