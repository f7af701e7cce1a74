//! Reads the credentials of an outside primary from the user's Secrets.

use anyhow::Result;
use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use valkey_operator_contract::{self as contract, NodeConfig, file};
use valkey_operator_pki::{Identity, client_config, pem};

use super::Source;
use super::secrets::{named, password};
use crate::credentials::{bytes, text};

/// The certificates travel in the Secret that pods mount.
const LARGEST_PEM: usize = 256 << 10;

/// The inner error says why they cannot be used.
pub async fn read(objects: &Source<'_>) -> Result<Result<Option<contract::Source>, String>> {
    let (Some(follow), Some(endpoint)) =
        (&objects.blueprint.spec.follow, objects.blueprint.source())
    else {
        return Ok(Ok(None));
    };
    let password =
        password(objects, follow.password_secret.as_ref(), "spec.follow.passwordSecret").await?;
    let tls = match &follow.tls_secret {
        Some(name) => Some(named(objects, name, "spec.follow.tlsSecret").await?),
        None => None,
    };
    let source = || {
        let password = password?
            .map(String::from_utf8)
            .transpose()
            .map_err(|_| "The password in spec.follow.passwordSecret is not UTF-8")?;
        let (ca, identity) =
            tls.transpose()?.map(|secret| certificates(&secret)).transpose()?.unzip();
        let identity = identity.flatten().map(|identity| (identity.certificate, identity.key));
        Ok(Some(contract::Source {
            endpoint,
            user: follow.username.clone(),
            password,
            ca,
            identity,
        }))
    };
    Ok(source())
}

fn certificates(secret: &Secret) -> Result<(String, Option<Identity>), String> {
    let unusable = |why: &dyn std::fmt::Display| {
        format!("Secret {} cannot be used for TLS: {why}", secret.name_any())
    };
    let [ca, certificate, key] =
        [file::CA, file::CERTIFICATE, file::KEY].map(|key| text(Some(secret), key));
    if [&ca, &certificate, &key].into_iter().flatten().any(|pem| pem.len() > LARGEST_PEM) {
        return Err(unusable(&"one of its files is over 256 KiB"));
    }
    let ca = ca.ok_or_else(|| unusable(&"it has no ca.crt"))?;
    let identity = certificate.zip(key).map(|(certificate, key)| Identity { certificate, key });
    let check = identity.as_ref().map_or_else(
        || pem::roots(&ca).map(drop),
        |identity| client_config(&ca, identity).map(drop),
    );
    check.map(|()| (ca, identity)).map_err(|error| unusable(&error))
}

/// What pods have now. It stays in force while the user's Secrets are unusable.
pub fn stored(node: Option<&Secret>) -> Option<contract::Source> {
    serde_json::from_slice::<NodeConfig>(bytes(node, file::NODE_CONFIG)?).ok()?.source
}
