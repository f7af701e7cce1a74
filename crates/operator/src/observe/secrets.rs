//! Reads a cluster's Secrets, and works out what they should hold.

use std::time::SystemTime;

use anyhow::Result;
use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use valkey_operator_api::{SecretKeyRef, limit};
use valkey_operator_client::Access;
use valkey_operator_reconcile::inventory;
use valkey_operator_reconcile::snapshot::{ObjectState, Secrets};
use valkey_operator_resources::secrets::{self, Credentials, Extent};

use super::Source;
use crate::credentials::{self, Stored};
use crate::kubernetes::call;

pub struct Reading {
    pub state: Secrets,
    /// In the order to write them: a node certificate must never be stored before its CA.
    pub due: Vec<Secret>,
    pub access: Option<Access>,
}

#[derive(Default)]
pub struct Reader {
    /// Kept because making a TLS configuration costs more than the rest of a quiet pass.
    access: Option<(Credentials, Access)>,
}

impl Reader {
    pub(super) async fn read(&mut self, source: &Source<'_>, extent: Extent) -> Result<Reading> {
        let (blueprint, store) = (source.blueprint, &source.context.caches.secrets);
        let (authority, node, connection, supplied) = tokio::try_join!(
            source.find(store, blueprint.authority_secret_name()),
            source.find(store, blueprint.node_secret_name()),
            source.find(store, blueprint.name.clone()),
            supplied_password(source),
        )?;
        let found = [authority.as_deref(), node.as_deref(), connection.as_deref()];
        let obstacle = |secret: &Secret| inventory::obstacle(&secret.metadata, blueprint);
        let mut state = Secrets {
            obstacles: found
                .iter()
                .flatten()
                .filter_map(|secret| Some((secret.name_any(), obstacle(secret)?)))
                .collect(),
            password_problem: supplied.as_ref().err().cloned(),
            ..Secrets::default()
        };
        let [authority, node, connection] =
            found.map(|secret| secret.filter(|secret| obstacle(secret).is_none()));
        if node.is_none() && (!state.obstacles.is_empty() || supplied.is_err()) {
            return Ok(Reading { state, due: Vec::new(), access: None });
        }

        let supplied = supplied.unwrap_or_default();
        let mut credentials = credentials::complete(
            blueprint,
            Stored { authority, node, connection },
            supplied.as_deref(),
            SystemTime::now(),
        )?;
        credentials.source = match super::source::read(source).await? {
            Ok(outside) => outside,
            Err(problem) => {
                state.source_problem = Some(problem);
                super::source::stored(node)
            }
        };
        let (node_secret, revision) = secrets::node(blueprint, &credentials, extent);
        state.mountable = node.is_some();
        state.revision =
            (source.state(node, &node_secret) == ObjectState::Current).then_some(revision);
        state.authority_lost = credentials.ca_key.is_none();

        let wanted = [
            secrets::authority(blueprint, &credentials),
            Some(node_secret),
            Some(secrets::connection(blueprint, &credentials)),
        ];
        let if_outdated = |(live, wanted): (Option<&Secret>, Option<Secret>)| {
            let mut wanted =
                wanted.filter(|wanted| source.state(live, wanted) == ObjectState::Outdated)?;
            wanted.metadata.resource_version = live.and_then(ResourceExt::resource_version);
            Some(wanted)
        };
        let due: Vec<_> = found.into_iter().zip(wanted).filter_map(if_outdated).collect();
        state.outdated = !due.is_empty();

        if self.access.as_ref().is_none_or(|(known, _)| *known != credentials) {
            let access = credentials::access(blueprint, &credentials)?;
            self.access = Some((credentials, access));
        }
        Ok(Reading { state, due, access: self.access.as_ref().map(|(_, access)| access.clone()) })
    }
}

/// The password in the user's Secret if the spec names one, or why it cannot be used.
async fn supplied_password(source: &Source<'_>) -> Result<Result<Option<Vec<u8>>, String>> {
    let auth = source.blueprint.spec.auth.as_ref();
    password(
        source,
        auth.and_then(|auth| auth.password_secret.as_ref()),
        "spec.auth.passwordSecret",
    )
    .await
}

pub(super) async fn password(
    source: &Source<'_>,
    reference: Option<&SecretKeyRef>,
    field: &str,
) -> Result<Result<Option<Vec<u8>>, String>> {
    let Some(SecretKeyRef { name, key }) = reference else { return Ok(Ok(None)) };
    Ok(named(source, name, field).await?.and_then(|secret| {
        match credentials::bytes(Some(&secret), key) {
            None => Err(format!("Secret {name} has no key {key:?}, or it is empty")),
            Some(password) if password.len() > limit::PASSWORD_LENGTH => Err(format!(
                "The password in Secret {name} is longer than {} bytes",
                limit::PASSWORD_LENGTH
            )),
            Some(password) => Ok(Some(password.to_vec())),
        }
    }))
}

/// A Secret of the user's, or why it cannot be had.
pub(super) async fn named(
    source: &Source<'_>,
    name: &str,
    field: &str,
) -> Result<Result<Secret, String>> {
    let secret = call(source.api::<Secret>().get_opt(name)).await?;
    Ok(secret.ok_or_else(|| format!("Secret {name}, named in {field}, does not exist")))
}
