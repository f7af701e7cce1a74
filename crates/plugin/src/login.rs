//! What it takes to sign in to a cluster's servers, from its Secrets.

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::Secret;
use valkey_operator_api::ValkeyCluster;
use valkey_operator_contract::{DIRECT_ALPN, job};
use valkey_operator_pki::{Identity, pinning_client_config};
use valkey_operator_resources::secrets::key;
use valkey_operator_resources::{Blueprint, OperatorConfig, connection_secret_name};
use valkey_operator_wire::Tls;

use crate::session::Session;

/// Empty for a user who needs none, or is turned off.
pub async fn password(session: &Session, cluster: &str, user: &str) -> Result<Vec<u8>> {
    let name = connection_secret_name(cluster, user);
    let password = entry(session, &name, key::PASSWORD).await?;
    password.with_context(|| format!("user {user} has no Secret {name}"))
}

/// With the nodes' certificate, which works whatever `spec.tls` says.
pub async fn tls(session: &Session, cluster: &ValkeyCluster) -> Result<Tls> {
    let name = Blueprint::new(cluster, OperatorConfig::default()).node_secret_name();
    let text = entry(session, &name, job::LOGIN.1).await?.unwrap_or_default();
    // The parser's own error would quote the text.
    let job::Login { certificate, key, ca, pins, server_name, .. } = serde_json::from_slice(&text)
        .ok()
        .with_context(|| format!("Secret {name} is missing or damaged"))?;
    let mut config = pinning_client_config(&ca, &Identity { certificate, key }, &pins)?;
    config.alpn_protocols = vec![DIRECT_ALPN.to_vec()];
    Ok((config.into(), server_name))
}

/// Absent if the Secret is.
async fn entry(session: &Session, secret: &str, key: &str) -> Result<Option<Vec<u8>>> {
    let secret = session.api::<Secret>().get_opt(secret).await?;
    Ok(secret.map(|secret| secret.data.unwrap_or_default().remove(key).unwrap_or_default().0))
}
