//! A cluster's Secrets.
//!
//! The authority and node Secrets both hold the keyring, so losing one changes no password.

use std::collections::BTreeMap;

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use valkey_operator_contract::{digest, file, job, port, user};

use crate::keyring::Keyring;
pub use crate::node_config::{Extent, node_config};
use crate::{Blueprint, acl, exporter};

/// Keys beyond the files that pods mount.
pub mod key {
    pub const KEYRING: &str = "keyring.json";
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

type Data = BTreeMap<String, ByteString>;

/// What a user's applications read. There is none before the first restore is complete, and for a declared user until the nodes know it.
pub fn connection(blueprint: &Blueprint, keyring: &Keyring, name: &str) -> Option<Secret> {
    let (auth, is_default) = (blueprint.auth(), name == user::DEFAULT);
    let is_awaited = keyring.is_restoring() && keyring.in_place_restores.checked.is_none();
    let account = keyring
        .accounts
        .get(name)
        .filter(|account| (is_default || account.rules.is_some()) && !is_awaited)?;
    let password = Some(account.password.current.0.as_slice())
        .filter(|_| !(is_default && (auth.anonymous || auth.disable_default_user)));
    let login =
        password.map(|password| format!("{name}:{}@", percent_encode(password, URI_RESERVED)));
    let (scheme, uri_port) = match blueprint.spec.tls {
        Some(_) => ("rediss", blueprint.tls_service_port()),
        None => ("redis", port::CLIENT),
    };
    let uri = format!("{scheme}://{}{}:{uri_port}", login.unwrap_or_default(), blueprint.host());
    let port = if blueprint.requires_tls() { uri_port } else { port::CLIENT };
    let mut data = data([
        ("host", blueprint.host().as_bytes()),
        ("port", port.to_string().as_bytes()),
        ("tls-port", blueprint.tls_service_port().to_string().as_bytes()),
        ("username", name.as_bytes()),
        (key::PASSWORD, password.unwrap_or_default()),
        ("uri", uri.as_bytes()),
        (file::CA, keyring.published_ca().as_bytes()),
    ]);
    let of_mode = [
        ("read-host", blueprint.read_host()),
        ("sentinel-host", blueprint.sentinel_host()),
        ("sentinel-group", blueprint.spec.sentinel.as_ref().map(|sentinel| sentinel.group.clone())),
    ];
    data.extend(
        of_mode
            .into_iter()
            .filter_map(|(key, text)| Some((key.to_owned(), ByteString(text?.into())))),
    );
    Some(secret(blueprint, blueprint.connection_secret_name(name), data))
}

/// What only the operator reads. There is none without a CA's key.
pub fn authority(blueprint: &Blueprint, keyring: &Keyring) -> Option<Secret> {
    let has_key = keyring.pki.all().any(|pki| pki.ca_key.is_some());
    has_key.then(|| {
        secret(blueprint, blueprint.authority_secret_name(), data([(key::KEYRING, &json(keyring))]))
    })
}

/// What pods mount, and the revision that their agents report once it is in force.
pub fn node(blueprint: &Blueprint, keyring: &Keyring, extent: Extent) -> (Secret, String) {
    let (pki, internal) = (&keyring.pki.current, &keyring.internal.current);
    let mut entries = data([
        (file::USERS, acl::render(blueprint, keyring).as_bytes()),
        (file::USERS_9, acl::render_9(blueprint, keyring, extent.shards).as_bytes()),
        (file::CA, keyring.own_ca().as_bytes()),
        (file::CERTIFICATE, pki.node.certificate.as_bytes()),
        (file::KEY, pki.node.key.as_bytes()),
        (file::AGENT_PASSWORD, internal.agent.as_bytes()),
        (file::REPLICATION_PASSWORD, internal.replication.as_bytes()),
    ]);
    let mut config = node_config(blueprint, keyring, extent);
    // The random keys salt the digest, so it tells nothing about a weak password.
    config.revision = digest(entries.values().map(|value| &value.0).chain([&json(&config)]));
    entries.extend(data([
        (file::NODE_CONFIG, &json(&config)),
        (job::LOGIN.1, &json(&job_login(blueprint, keyring))),
        (exporter::PASSWORDS, &json(&exporter::passwords(&keyring.exporter))),
        (key::KEYRING, &json(&keyring.clone().without_ca_keys())),
    ]));
    (secret(blueprint, blueprint.node_secret_name(), entries), config.revision)
}

fn job_login(blueprint: &Blueprint, keyring: &Keyring) -> job::Login {
    let identity = keyring.pki.current.node.clone();
    job::Login {
        password: keyring.internal.current.job.clone(),
        server_name: blueprint.server_name(),
        ca: keyring.own_ca(),
        certificate: identity.certificate,
        key: identity.key,
        pins: keyring.pins(),
        source: keyring.source.clone(),
    }
}

fn json(value: &impl serde::Serialize) -> Vec<u8> {
    serde_json::json!(value).to_string().into_bytes()
}

fn data<const N: usize>(entries: [(&str, &[u8]); N]) -> Data {
    entries.into_iter().map(|(key, value)| (key.to_owned(), ByteString(value.to_vec()))).collect()
}

/// Kubernetes keeps an object for as long as any of its owners, so it lasts as long as the data.
fn secret(blueprint: &Blueprint, name: String, data: Data) -> Secret {
    let claims = blueprint.retained_pvcs.clone().into_iter().map(|(name, uid)| OwnerReference {
        api_version: "v1".into(),
        kind: "PersistentVolumeClaim".into(),
        name,
        uid,
        ..OwnerReference::default()
    });
    let mut metadata = blueprint.metadata(name, None);
    metadata.owner_references.get_or_insert_default().extend(claims);
    Secret { metadata, data: Some(data), ..Secret::default() }
}
