use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use valkey_topology::Endpoint;

use crate::MemberId;
use crate::timing::stall_timeout;

/// Rises only when an old agent could not safely ignore a change.
pub const FORMAT: u32 = 1;

/// What every agent of one cluster is told. It changes without a restart.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct NodeConfig {
    pub format: u32,
    /// Changes with any of the mounted files. The agent reports it once they are in force.
    pub revision: String,
    pub cluster: String,
    /// A name in every node's certificate: see [`server_name`].
    pub server_name: String,
    /// A member's DNS name is its pod's name under this domain.
    pub peer_domain: String,
    /// How many members each shard is to have. It falls only once the others have left.
    pub members: u8,
    /// Whether they are to have volumes. While those are added, some pods have one and some do not.
    #[serde(default)]
    pub persistent: bool,
    /// Whether cluster mode is off, so that the operator alone changes roles.
    #[serde(default, rename = "standalone")]
    pub replication_mode: bool,
    /// Whether member 0 is the only one, and so may restart as primary in Replication mode.
    #[serde(default, rename = "solo")]
    pub single_pod: bool,
    /// Whether a primary goes on taking writes when it loses its replicas.
    #[serde(default)]
    pub unfenced: bool,

    /// How long a server may answer nothing before its agent kills it, if not for the usual time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stall_timeout_seconds: Option<u16>,
    #[serde(default)]
    pub source: Option<Source>,
    /// The ACL rules that give a shard's replication user its passwords.
    #[serde(default)]
    pub replication_login: String,
    /// ACL lines whose rules no server has accepted yet. If one is refused, that user stays as the ACL file has it.
    #[serde(default, rename = "usersOnTrial")]
    pub unverified_users: Vec<String>,
    /// The default user's last accepted line, if that has limits. The ACL file never has those: see
    /// `users.rs` in the agent. Agents of the first release find them among the unverified users.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub limited_default_user: Option<String>,
    #[serde(default)]
    pub tls: Tls,
    /// By pod name: what it announces in place of its DNS name.
    #[serde(default)]
    pub external: BTreeMap<String, External>,
    /// By pod name: the `maxmemory` of a pod whose memory limit is not the spec's.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub max_memory: BTreeMap<String, u64>,
    /// By pod name: the zone of its node.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub zones: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sentinel: Option<Sentinel>,
}

/// What the Sentinel endpoint tells its clients.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Sentinel {
    pub group: String,
    /// The full names of the client and read Services, and their TLS port.
    pub host: String,
    pub read_host: String,
    pub tls_service_port: u16,
    /// Whether TLS clients verify one fixed name, and so can be given a pod's address.
    pub has_fixed_server_name: bool,
}

/// How clients connect. Certificates and keys are in PEM.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Tls {
    /// Whether redirects give what each node announces, and not its pod's address.
    pub announces_names: bool,
    /// Whether the agent reports what the server presents.
    pub shows_certificate: bool,
    pub closes_plaintext: bool,
    /// The user's certificate and its key, to serve instead of the node's.
    pub identity: Option<(String, String)>,
    /// The issuers and fingerprints of the user's certificates that any node may be serving.
    pub server_ca: String,
    pub pins: Vec<String>,
    /// Present if clients need a certificate.
    pub client_ca: Option<String>,
}

/// Where a Service that leads to a pod is reached, from outside Kubernetes or inside.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct External {
    pub host: String,
    /// Absent when plaintext is closed.
    pub port: Option<u16>,
    pub tls_port: u16,
    /// In seconds since 1970. Until then not every kube-proxy may know it, and the pod announces its DNS name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub announced_from: Option<i64>,
}

/// An outside primary, and how to sign in to it. It has no `Debug`, so that it cannot reach a log.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Source {
    pub endpoint: Endpoint,
    pub user: Option<String>,
    pub password: Option<String>,
    /// In PEM, like the next. Present if the source speaks TLS.
    pub ca: Option<String>,
    /// A certificate and its key.
    pub identity: Option<(String, String)>,
    /// Present if the endpoint is that of a Sentinel, which names the primary.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sentinel: Option<SourceSentinel>,
}

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct SourceSentinel {
    pub group: String,
    /// Without one of its own, the source's login is tried.
    pub password: Option<String>,
}

impl Source {
    pub fn name(&self) -> String {
        source_name(&self.endpoint, self.sentinel.as_ref().map(|sentinel| sentinel.group.as_str()))
    }

    /// A server that does not know a command repeats its arguments.
    pub fn hide_passwords(&self, text: &str) -> String {
        let of_sentinel = self.sentinel.iter().flat_map(|sentinel| &sentinel.password);
        let passwords = self.password.iter().chain(of_sentinel);
        passwords.fold(text.to_owned(), |text, password| text.replace(password, "(the password)"))
    }
}

/// Another name may be another server.
pub fn source_name(endpoint: &Endpoint, sentinel_group: Option<&str>) -> String {
    match sentinel_group {
        Some(group) => format!("group {group} of Sentinel {endpoint}"),
        None => endpoint.to_string(),
    }
}

/// It has the namespace, which shows whether mounted files were copied from another one.
pub fn server_name(cluster: &str, namespace: &str) -> String {
    format!("{cluster}.{namespace}.svc")
}

impl NodeConfig {
    pub fn stall_timeout(&self) -> Duration {
        stall_timeout(self.stall_timeout_seconds)
    }

    /// The other members of `me`'s shard.
    pub fn siblings(&self, me: MemberId) -> impl Iterator<Item = MemberId> + use<> {
        (0..self.members)
            .map(move |ordinal| MemberId { ordinal, ..me })
            .filter(move |other| *other != me)
    }

    /// Places in `me`'s shard that a spare, or a member that is leaving, may hold.
    pub fn possible_siblings(&self, me: MemberId) -> impl Iterator<Item = MemberId> + use<> {
        (self.members..MemberId::ORDINALS)
            .map(move |ordinal| MemberId { ordinal, ..me })
            .filter(move |other| *other != me)
    }
}
