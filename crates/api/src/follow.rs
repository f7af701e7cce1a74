//! An outside primary to copy.

use kube::KubeSchema;
use serde::{Deserialize, Serialize};

use crate::SecretKeyRef;
use crate::access::OBJECT_NAME;

#[derive(KubeSchema, Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[x_kube(validation = Rule::new("!has(self.username) || has(self.passwordSecret)").message("username needs passwordSecret"))]
#[non_exhaustive]
pub struct Follow {
    /// The source's DNS name or IP address. It must run Valkey no later than this cluster's, or Redis up
    /// to 7.2, with cluster mode off.
    #[schemars(length(min = 1, max = 253), regex(pattern = "^[A-Za-z0-9:][-A-Za-z0-9_.:]*$"))]
    pub host: String,

    /// Its port. The default is 6379.
    #[serde(default = "client_port")]
    #[schemars(range(min = 1))]
    pub port: u16,

    /// The user to sign in as, if not the default one. It needs `+psync +replconf +ping`, and `+info` for
    /// the lag to be shown.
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
}

impl Default for Follow {
    fn default() -> Self {
        Self {
            host: String::new(),
            port: client_port(),
            username: None,
            password_secret: None,
            tls_secret: None,
        }
    }
}

fn client_port() -> u16 {
    6379
}
