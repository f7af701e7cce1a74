//! An outside Redis or Valkey to copy.

use kube::KubeSchema;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::SecretKeyRef;
use crate::access::OBJECT_NAME;

#[derive(KubeSchema, Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[x_kube(validation = Rule::new("!has(self.username) || has(self.passwordSecret)").message("username needs passwordSecret"))]
#[non_exhaustive]
pub struct Follow {
    /// The DNS name or IP address of the source's primary, of any node of a cluster, or of a Sentinel.
    #[schemars(length(min = 1, max = 253), regex(pattern = "^[A-Za-z0-9:][-A-Za-z0-9_.:]*$"))]
    pub host: String,

    /// Its port. The default is 6379. Sentinels usually have 26379.
    #[serde(default = "client_port")]
    #[schemars(range(min = 1))]
    pub port: u16,

    /// The user to authenticate as, if not the default one. It needs `+psync +replconf +ping
    /// +info`, for a cluster `+cluster|slots +cluster|nodes`, and for a cut-over that compares the
    /// keys `+@read +select ~*`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 128))]
    pub username: Option<String>,

    /// Takes the source's password from a Secret in this namespace.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub password_secret: Option<SecretKeyRef>,

    /// Connects with TLS, and trusts the `ca.crt` of this Secret in this namespace. If it also has
    /// `tls.crt` and `tls.key`, they are the client certificate.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 253), regex(pattern = OBJECT_NAME))]
    pub tls_secret: Option<String>,

    /// Says that `host` and `port` are those of a Sentinel, which is asked for the primary.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sentinel: Option<FollowSentinel>,
}

#[derive(KubeSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct FollowSentinel {
    /// The name under which Sentinel monitors the primary, such as `mymaster`.
    #[schemars(length(min = 1, max = 128), regex(pattern = "^[!-~]+$"))]
    pub group: String,

    /// Takes Sentinel's password from a Secret in this namespace, if it is not the source's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub password_secret: Option<SecretKeyRef>,
}

impl Default for Follow {
    fn default() -> Self {
        Self {
            host: String::new(),
            port: client_port(),
            username: None,
            password_secret: None,
            tls_secret: None,
            sentinel: None,
        }
    }
}

fn client_port() -> u16 {
    6379
}

#[derive(JsonSchema, Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct FollowStatus {
    /// `Held` because following would discard keys that this cluster has, `Connecting`, `Copying`
    /// all of the data, `Streaming` changes, or `Stopped` by something that cannot be copied.
    pub state: FollowState,

    /// While the copier is `Copying`: what percentage of the keys has arrived.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub percent: Option<u8>,

    /// How many bytes of the source's writes took over a second to arrive. Absent unless streaming
    /// from a source that answers `INFO`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lag_bytes: Option<i64>,

    /// While the copier is `Streaming`: the age of the oldest write that may not have arrived.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lag_seconds: Option<i64>,

    /// The last request to compare the two sides.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub comparison: Option<Comparison>,
}

#[derive(JsonSchema, Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum FollowState {
    Held,
    Connecting,
    Copying,
    Streaming,
    Stopped,
}

#[derive(JsonSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Comparison {
    /// The value of the request.
    pub request: String,
    /// What it is doing, or what it has found.
    pub message: String,
    /// What percentage of the keys has been compared.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub percent: Option<u8>,
    /// Absent until it has ended. True if the source took no more writes, and the copy had them all.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub passed: Option<bool>,
}
