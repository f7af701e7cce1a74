//! A cluster's three Secrets.
//!
//! The authority and node Secrets both hold the passwords, so losing one changes none of them.

use std::collections::BTreeMap;

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use valkey_operator_contract::{FORMAT, NodeConfig, Source, digest, file, port};

use crate::{Blueprint, acl};

/// Keys beyond the files that pods mount.
pub mod key {
    pub const CA_KEY: &str = "ca.key";
    pub const OPERATOR_CERTIFICATE: &str = "operator.crt";
    pub const OPERATOR_KEY: &str = "operator.key";
    pub const OPERATOR_PASSWORD: &str = "operator-password";
    /// The default user's.
    pub const PASSWORD: &str = "password";
}

/// The keys of the node Secret that pods see.
pub(crate) const MOUNTED: [&str; 8] = [
    file::NODE_CONFIG,
    file::USERS,
    file::USERS_9,
    file::CA,
    file::CERTIFICATE,
    file::KEY,
    file::AGENT_PASSWORD,
    file::REPLICATION_PASSWORD,
];

const URI_RESERVED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// All of a cluster's secret material. It has no `Debug`, so that it cannot reach a log.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Credentials {
    pub ca_certificate: String,
    /// Absent once the authority Secret is lost.
    pub ca_key: Option<String>,
    pub node_certificate: String,
    pub node_key: String,
    pub operator_certificate: String,
    pub operator_key: String,
    pub operator_password: String,
    pub agent_password: String,
    pub replication_password: String,
    /// Absent when clients need none.
    pub default_password: Option<Vec<u8>>,
    pub source: Option<Source>,
}

/// What the agents are told that the spec alone does not say.
#[derive(Clone, Copy, Debug)]
pub struct Extent {
    /// Those that are leaving too.
    pub shards: u16,
    /// [`NodeConfig::solo`].
    pub solo: bool,
}

type Data = BTreeMap<String, ByteString>;

/// What applications read.
pub fn connection(blueprint: &Blueprint, credentials: &Credentials) -> Secret {
    let password = credentials.default_password.as_deref();
    let login =
        password.map(|password| format!("default:{}@", percent_encode(password, URI_RESERVED)));
    let uri = format!("redis://{}{}:{}", login.unwrap_or_default(), blueprint.host(), port::CLIENT);
    let mut data = data([
        ("host", blueprint.host().as_bytes()),
        ("port", port::CLIENT.to_string().as_bytes()),
        ("tls-port", port::TLS.to_string().as_bytes()),
        ("username", b"default"),
        (key::PASSWORD, password.unwrap_or_default()),
        ("uri", uri.as_bytes()),
        (file::CA, credentials.ca_certificate.as_bytes()),
    ]);
    data.extend(
        blueprint.read_host().map(|host| ("read-host".to_owned(), ByteString(host.into()))),
    );
    secret(blueprint, blueprint.name.clone(), data)
}

/// What only the operator reads. There is none without the CA's key.
pub fn authority(blueprint: &Blueprint, credentials: &Credentials) -> Option<Secret> {
    let mut entries = shared(credentials);
    entries.extend(data([(key::CA_KEY, credentials.ca_key.as_ref()?.as_bytes())]));
    Some(secret(blueprint, blueprint.authority_secret_name(), entries))
}

/// What pods mount, and the revision that their agents report once it is in force.
pub fn node(blueprint: &Blueprint, credentials: &Credentials, extent: Extent) -> (Secret, String) {
    let mut entries = shared(credentials);
    entries.extend(data([
        (file::USERS, acl::render(credentials).as_bytes()),
        (file::USERS_9, acl::render_9(credentials, extent.shards).as_bytes()),
        (file::CERTIFICATE, credentials.node_certificate.as_bytes()),
        (file::KEY, credentials.node_key.as_bytes()),
        (key::OPERATOR_CERTIFICATE, credentials.operator_certificate.as_bytes()),
        (key::OPERATOR_KEY, credentials.operator_key.as_bytes()),
    ]));
    let mut config = NodeConfig {
        format: FORMAT,
        revision: String::new(),
        cluster: blueprint.name.clone(),
        server_name: blueprint.server_name(),
        peer_domain: blueprint.peer_domain(),
        members: blueprint.members_per_shard(),
        persistent: blueprint.spec.persistence.is_some(),
        standalone: blueprint.is_standalone(),
        solo: extent.solo,
        unfenced: blueprint.spec.fence == Some(false),
        source: credentials.source.clone(),
    };
    let encode = |config: &NodeConfig| serde_json::json!(config).to_string().into_bytes();
    // The random keys salt the digest, so it tells nothing about a weak password.
    config.revision = digest(entries.values().map(|value| &value.0).chain([&encode(&config)]));
    entries.insert(file::NODE_CONFIG.to_owned(), ByteString(encode(&config)));
    (secret(blueprint, blueprint.node_secret_name(), entries), config.revision)
}

fn shared(credentials: &Credentials) -> Data {
    data([
        (file::CA, credentials.ca_certificate.as_bytes()),
        (key::OPERATOR_PASSWORD, credentials.operator_password.as_bytes()),
        (file::AGENT_PASSWORD, credentials.agent_password.as_bytes()),
        (file::REPLICATION_PASSWORD, credentials.replication_password.as_bytes()),
        (key::PASSWORD, credentials.default_password.as_deref().unwrap_or_default()),
    ])
}

fn data<const N: usize>(entries: [(&str, &[u8]); N]) -> Data {
    entries.into_iter().map(|(key, value)| (key.to_owned(), ByteString(value.to_vec()))).collect()
}

fn secret(blueprint: &Blueprint, name: String, data: Data) -> Secret {
    Secret { metadata: blueprint.metadata(name, None), data: Some(data), ..Secret::default() }
}
