//! Reads a cluster's Secrets, and the user's that its spec names.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::SystemTime;

use anyhow::{Context, Result};
use futures::future::try_join_all;
use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use valkey_operator_api::{ValkeyClusterStatus, condition, limit, reason};
use valkey_operator_client::Access;
use valkey_operator_contract::{NodeConfig, file};
use valkey_operator_reconcile::inventory;
use valkey_operator_reconcile::snapshot::Member;
use valkey_operator_resources::Blueprint;
use valkey_operator_resources::keyring::Keyring;
use valkey_operator_resources::secrets::{Extent, key};

use super::Source;
use super::given::{self, UserSecrets, bytes};
use super::referenced::Referenced;
use crate::credentials::{self, Inputs, Material};

/// Our Secrets that exist by name, those that are someone else's too.
pub struct Stored {
    secrets: BTreeMap<String, Arc<Secret>>,
    keyring: Option<Keyring>,
}

#[derive(Default)]
pub struct Reader {
    /// Kept because making a TLS configuration costs more than the rest of a quiet pass.
    access: Option<(Keyring, Access)>,
    referenced: Referenced,
}

impl Stored {
    pub(super) async fn read(source: &Source<'_>) -> Result<Self> {
        let blueprint = source.blueprint;
        let (authority, node) = (blueprint.authority_secret_name(), blueprint.node_secret_name());
        let connections = blueprint
            .password_secrets()
            .into_keys()
            .map(|user| blueprint.connection_secret_name(&user));
        let names = [authority.clone(), node.clone()].into_iter().chain(connections);
        let found =
            try_join_all(names.map(|name| source.find(&source.context.caches.secrets, name)))
                .await?;
        let mut stored = Self {
            secrets: found
                .into_iter()
                .flatten()
                .map(|secret| (secret.name_any(), secret))
                .collect(),
            keyring: None,
        };
        let parse = |name: &str| {
            let text = stored.ours(blueprint, name).and_then(|secret| bytes(secret, key::KEYRING));
            // The parser's own error would quote the text.
            text.map(|text| {
                serde_json::from_slice::<Keyring>(text).ok().with_context(|| {
                    format!("Secret {name} is damaged; delete it to have it restored")
                })
            })
            .transpose()
        };
        stored.keyring = newer(parse(&authority)?, parse(&node)?);
        Ok(stored)
    }

    pub(super) fn keyring(&self) -> Option<&Keyring> {
        self.keyring.as_ref()
    }

    fn ours(&self, blueprint: &Blueprint, name: &str) -> Option<&Secret> {
        self.secrets
            .get(name)
            .map(Arc::as_ref)
            .filter(|secret| inventory::name_conflict(&secret.metadata, blueprint).is_none())
    }

    /// What pods were last told, unless those were another namespace's.
    pub(super) fn node_config(&self, blueprint: &Blueprint) -> NodeConfig {
        let text = self
            .ours(blueprint, &blueprint.node_secret_name())
            .and_then(|secret| bytes(secret, file::NODE_CONFIG));
        let told = text.and_then(|text| serde_json::from_slice::<NodeConfig>(text).ok());
        told.filter(|told| told.server_name == blueprint.server_name()).unwrap_or_default()
    }
}

/// The authority's may have been restored from a backup, and then has only its keys to give.
fn newer(authority: Option<Keyring>, node: Option<Keyring>) -> Option<Keyring> {
    match (authority, node) {
        (Some(authority), Some(mut node)) if node.serial > authority.serial => {
            for pki in node.pki.all_mut() {
                pki.ca_key = authority
                    .pki
                    .all()
                    .find(|kept| kept.ca == pki.ca)
                    .and_then(|kept| kept.ca_key.clone());
            }
            Some(node)
        }
        (authority, node) => authority.or(node),
    }
}

impl Reader {
    pub(super) async fn material(
        &mut self,
        source: &Source<'_>,
        stored: Stored,
        extent: Extent,
        members: &[&Member],
        previous: &ValkeyClusterStatus,
    ) -> Result<Material> {
        let (blueprint, now) = (source.blueprint, SystemTime::now());
        let found = self.referenced.read(source, given::names(blueprint).collect()).await?;
        let given = UserSecrets { blueprint, found };
        let inputs = Inputs {
            passwords: given.passwords(),
            published: published(blueprint, &stored),
            certificate: given.certificate(now),
            client_ca: given.client_ca(now),
            source: given.source(),
        };
        let users = stored.keyring.iter().flat_map(|keyring| keyring.accounts.keys());
        let gone = users.filter(|user| !inputs.passwords.contains_key(*user));
        let is_ours = |name: &String| {
            let secret = source.cached(&source.context.caches.secrets, name);
            secret.is_some_and(|secret| {
                inventory::name_conflict(&secret.metadata, blueprint).is_none()
            })
        };
        let has_pod =
            members.iter().any(|member| member.pod.as_ref().is_some_and(|pod| !pod.terminating));
        let pvcs = || {
            members
                .iter()
                .flat_map(|member| &member.pvc)
                .filter(|pvc| !pvc.terminating && !pvc.retired)
        };
        // Status remembers an unfinished restore if the keyring is lost.
        let was_restoring = previous
            .conditions
            .iter()
            .any(|found| found.type_ == condition::AVAILABLE && found.reason == reason::RESTORING);
        Ok(Material {
            obsolete: gone
                .map(|user| blueprint.connection_secret_name(user))
                .filter(is_ours)
                .collect(),
            begins_restore: was_restoring
                || (blueprint.spec.bootstrap.is_some() && !has_pod && !pvcs().any(|pvc| pvc.bound)),
            // A PVC that a backup tool restores may be bound only once it has a pod.
            may_have_data: has_pod || pvcs().next().is_some(),
            secrets: stored.secrets,
            keyring: stored.keyring,
            inputs,
            extent,
        })
    }

    pub(super) fn access(
        &mut self,
        blueprint: &Blueprint,
        stored: &Stored,
    ) -> Result<Option<Access>> {
        let Some(keyring) = &stored.keyring else { return Ok(None) };
        if self.access.as_ref().is_none_or(|(known, _)| known != keyring) {
            self.access = Some((keyring.clone(), credentials::access(blueprint, keyring)?));
        }
        Ok(self.access.as_ref().map(|(_, access)| access.clone()))
    }
}

fn published(blueprint: &Blueprint, stored: &Stored) -> BTreeMap<String, Vec<u8>> {
    let each = |user: String| {
        let password = bytes(
            stored.ours(blueprint, &blueprint.connection_secret_name(&user))?,
            key::PASSWORD,
        )?;
        (password.len() <= limit::PASSWORD_LENGTH).then(|| (user, password.to_vec()))
    };
    blueprint.password_secrets().into_keys().filter_map(each).collect()
}
