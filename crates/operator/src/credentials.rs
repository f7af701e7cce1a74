//! Completes a cluster's credentials: what is stored is kept, and only what is missing is made.

use std::time::SystemTime;

use anyhow::Result;
use k8s_openapi::api::core::v1::Secret;
use rand::distr::{Alphanumeric, SampleString};
use valkey_operator_client::Access;
use valkey_operator_contract::{OPERATOR_NAME, file, user};
use valkey_operator_pki::{Authority, Identity, Usage, client_config};
use valkey_operator_resources::Blueprint;
use valkey_operator_resources::secrets::{Credentials, key};

#[derive(Clone, Copy, Default)]
pub struct Stored<'a> {
    pub authority: Option<&'a Secret>,
    pub node: Option<&'a Secret>,
    pub connection: Option<&'a Secret>,
}

pub fn bytes<'a>(secret: Option<&'a Secret>, key: &str) -> Option<&'a [u8]> {
    Some(secret?.data.as_ref()?.get(key)?.0.as_slice()).filter(|value| !value.is_empty())
}

pub fn text(secret: Option<&Secret>, key: &str) -> Option<String> {
    String::from_utf8(bytes(secret, key)?.to_vec()).ok()
}

fn identity(secret: Option<&Secret>, certificate: &str, key: &str) -> Option<Identity> {
    Some(Identity { certificate: text(secret, certificate)?, key: text(secret, key)? })
}

/// Letters and digits only, so that it needs no quoting anywhere: 190 bits.
fn new_password() -> String {
    Alphanumeric.sample_string(&mut rand::rng(), 32)
}

/// `supplied` is the password from the user's Secret, if there is a usable one.
pub fn complete(
    blueprint: &Blueprint,
    stored: Stored<'_>,
    supplied: Option<&[u8]>,
    now: SystemTime,
) -> Result<Credentials> {
    let held = |certificate, key| identity(stored.node, certificate, key);
    let (node, operator) =
        (held(file::CERTIFICATE, file::KEY), held(key::OPERATOR_CERTIFICATE, key::OPERATOR_KEY));
    let trusted = text(stored.node, file::CA);

    let (ca_certificate, ca_key, node, operator) =
        match (identity(stored.authority, file::CA, key::CA_KEY), trusted, node, operator) {
            // A new CA would cut running nodes off from each other, so they keep what they have.
            (None, Some(ca), Some(node), Some(operator)) => (ca, None, node, operator),
            (authority, trusted, node, operator) => {
                let generate = || Authority::generate(&format!("valkey {}", blueprint.name), now);
                let authority = authority.map(Authority).map_or_else(generate, Ok)?;
                let is_same_ca = trusted.as_ref() == Some(&authority.0.certificate);
                let current = |held: Option<Identity>, names: &[String], usage| {
                    held.filter(|held| is_same_ca && !held.needs_renewal(names, now))
                        .map_or_else(|| authority.issue(names, usage, now), Ok)
                };
                let node = current(node, &blueprint.certificate_names(), Usage::Node)?;
                let operator = current(operator, &[OPERATOR_NAME.to_owned()], Usage::Client)?;
                (authority.0.certificate, Some(authority.0.key), node, operator)
            }
        };

    let internal = |key| {
        text(stored.node, key).or_else(|| text(stored.authority, key)).unwrap_or_else(new_password)
    };
    let kept = || {
        [stored.connection, stored.node, stored.authority]
            .into_iter()
            .find_map(|secret| bytes(secret, key::PASSWORD))
    };
    let is_anonymous = blueprint.spec.auth.as_ref().is_some_and(|auth| auth.anonymous);
    Ok(Credentials {
        ca_certificate,
        ca_key,
        node_certificate: node.certificate,
        node_key: node.key,
        operator_certificate: operator.certificate,
        operator_key: operator.key,
        operator_password: internal(key::OPERATOR_PASSWORD),
        agent_password: internal(file::AGENT_PASSWORD),
        replication_password: internal(file::REPLICATION_PASSWORD),
        source: None,
        default_password: (!is_anonymous).then(|| {
            supplied.or_else(kept).map_or_else(|| new_password().into_bytes(), <[u8]>::to_vec)
        }),
    })
}

pub fn access(blueprint: &Blueprint, credentials: &Credentials) -> Result<Access> {
    let identity = Identity {
        certificate: credentials.operator_certificate.clone(),
        key: credentials.operator_key.clone(),
    };
    Ok(Access {
        login: Some((user::OPERATOR.to_owned(), credentials.operator_password.clone())),
        tls: Some((
            client_config(&credentials.ca_certificate, &identity)?.into(),
            blueprint.server_name(),
        )),
    })
}
