//! Reads a cluster's Secrets, and works out what they should hold.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::SystemTime;

use anyhow::{Context, Result};
use futures::future::try_join_all;
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use valkey_operator_api::limit;
use valkey_operator_client::Access;
use valkey_operator_contract::job::Report;
use valkey_operator_contract::{NodeConfig, file, user};
use valkey_operator_pki::Supplied;
use valkey_operator_reconcile::inventory;
use valkey_operator_reconcile::snapshot::{Member, ObjectState, Rotation, Secrets};
use valkey_operator_resources::Blueprint;
use valkey_operator_resources::keyring::{Keyring, Staged};
use valkey_operator_resources::secrets::{self, Extent, key};

use super::Source;
use super::given::{self, UserSecrets, bytes};
use super::referenced::Referenced;
use crate::credentials::{self, Inputs, Spread};

/// What [`Step::WriteSecrets`](valkey_operator_reconcile::Step::WriteSecrets) does. A snapshot must not hold it.
#[derive(Default)]
pub struct Due {
    /// First, while the keyring still names their users.
    pub deletions: Vec<String>,
    /// In order: nothing may be stored before the keyring that it comes from.
    pub writes: Vec<Secret>,
}

/// Our Secrets that exist by name, those that are someone else's too.
pub struct Stored {
    secrets: BTreeMap<String, Arc<Secret>>,
    keyring: Option<Keyring>,
}

/// What the keyring depends on, besides the spec and the Secrets.
pub struct Asked {
    pub request: Option<String>,
    pub restored: Option<Report>,
    /// Whether a new keyring is to keep clients out until a restore is done.
    pub begins_restore: bool,
    /// Whether there are pods or claims.
    pub may_have_data: bool,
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
        let connections = credentials::users(blueprint)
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

    pub(super) fn is_restoring(&self) -> bool {
        self.keyring.as_ref().is_some_and(Keyring::is_restoring)
    }

    fn ours(&self, blueprint: &Blueprint, name: &str) -> Option<&Secret> {
        self.secrets
            .get(name)
            .map(Arc::as_ref)
            .filter(|secret| inventory::obstacle(&secret.metadata, blueprint).is_none())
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

    pub(super) async fn plan(
        &mut self,
        source: &Source<'_>,
        stored: &Stored,
        members: &[&Member],
        extent: Extent,
        Asked { request, restored, begins_restore, may_have_data }: Asked,
    ) -> Result<(Secrets, Due)> {
        let (blueprint, now) = (source.blueprint, SystemTime::now());
        let given = UserSecrets {
            blueprint,
            found: self.referenced.read(source, given::names(blueprint).collect()).await?,
        };
        let inputs = Inputs {
            passwords: given.passwords(),
            published: published(blueprint, stored),
            certificate: given.certificate(now),
            client_ca: given.client_ca(now),
            source: given.source(),
            request,
            restored,
        };
        let mut state = Secrets {
            obstacles: stored
                .secrets
                .iter()
                .filter_map(|(name, secret)| {
                    Some((name.clone(), inventory::obstacle(&secret.metadata, blueprint)?))
                })
                .collect(),
            password_problems: inputs
                .passwords
                .values()
                .filter_map(|given| given.clone().err())
                .collect(),
            certificate_problems: [
                inputs.certificate.clone().err(),
                inputs.client_ca.clone().err(),
            ]
            .into_iter()
            .flatten()
            .collect(),
            source_problem: inputs.source.clone().err(),
            ..Secrets::default()
        };
        let old = match &stored.keyring {
            Some(keyring) => credentials::adopt(blueprint, keyring.clone(), may_have_data, now)?,
            None if !state.obstacles.is_empty() || inputs.passwords[user::DEFAULT].is_err() => {
                return Ok((state, Due::default()));
            }
            None => credentials::generate(blueprint, begins_restore, now)?,
        };
        let node = stored.ours(blueprint, &blueprint.node_secret_name());
        let (as_stored, revision) = secrets::node(blueprint, &old, extent);
        state.mountable = node.is_some_and(|node| inventory::is_owned(&node.metadata, blueprint));
        state.were_copied = old.was_copied;
        state.restore = old.restore.clone();
        state.revision =
            (source.state(node, &as_stored) == ObjectState::Current).then_some(revision);
        let spread =
            state.revision.as_ref().map(|revision| spread(members, revision)).unwrap_or_default();
        let keyring = credentials::evolve(blueprint, &old, &inputs, &spread, now)?;

        let connections =
            keyring.accounts.keys().map(|user| secrets::connection(blueprint, &keyring, user));
        // Building and comparing it again would be the dearest part of a quiet pass.
        let is_current = state.revision.is_some() && keyring == old;
        let node = (!is_current).then(|| secrets::node(blueprint, &keyring, extent).0);
        let wanted = [secrets::authority(blueprint, &keyring), node].into_iter().chain(connections);
        let if_outdated = |mut wanted: Secret| {
            let live = stored.secrets.get(&wanted.name_any()).map(Arc::as_ref);
            let is_outdated = source.state(live, &wanted) == ObjectState::Outdated;
            wanted.metadata.resource_version = live.and_then(ResourceExt::resource_version);
            is_outdated.then_some(wanted)
        };
        let gone = old
            .accounts
            .keys()
            .filter(|user| !keyring.accounts.contains_key(*user))
            .map(|user| blueprint.connection_secret_name(user));
        let is_ours = |name: &String| {
            source
                .cached(&source.context.caches.secrets, name)
                .is_some_and(|secret| inventory::obstacle(&secret.metadata, blueprint).is_none())
        };
        let due = Due {
            deletions: gone.filter(is_ours).collect(),
            writes: wanted.flatten().filter_map(if_outdated).collect(),
        };
        state.outdated = !due.writes.is_empty();
        state.authority_lost = keyring.pki.all().all(|pki| pki.ca_key.is_none());
        let unnamed: BTreeSet<_> = blueprint
            .external
            .values()
            .map(|external| external.host.as_str())
            .filter(|host| !keyring.may_announce(blueprint, host))
            .collect();
        if !unnamed.is_empty() && !keyring.serving.is_changing() {
            state.certificate_problems.push(format!(
                "The certificate lacks {:.300}, so no node announces that to the outside",
                Vec::from_iter(unnamed).join(", ")
            ));
        }
        state.rotating = rotating(&keyring);
        state.expiring = keyring.serving.current.as_ref().and_then(expiring);
        state.request = inputs.request.as_ref().and_then(|value| {
            credentials::refusal(blueprint, value)
                .map(Err)
                .or((old.request == inputs.request).then_some(Ok(())))
        });
        Ok((state, due))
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
    credentials::users(blueprint).into_keys().filter_map(each).collect()
}

fn spread(members: &[&Member], revision: &str) -> Spread {
    // An agent with no server reads its files before it starts one.
    let serving =
        || members.iter().filter(|member| member.view().is_some() && !member.is_terminating());
    let agents = || serving().filter_map(|member| member.agent.as_ref());
    let to_those_in_reach = agents().all(|agent| agent.revision == revision);
    let is_unknown = |member: &&Member| {
        member.is_running()
            && !member.is_terminating()
            && (member.agent.is_none() || member.view().is_none() && !member.is_held())
    };
    Spread {
        to_those_in_reach,
        to_all: to_those_in_reach && !members.iter().any(is_unknown),
        refused: agents()
            .next()
            .map(|_| agents().flat_map(|agent| agent.refused_users.keys().cloned()).collect()),
    }
}

fn rotating(keyring: &Keyring) -> Vec<Rotation> {
    fn of<T: PartialEq>(staged: &Staged<T>, what: &str) -> Option<Rotation> {
        staged
            .is_changing()
            .then(|| Rotation { of: what.to_owned(), switches_at: staged.switches_at() })
    }
    // A password's overlap is no work in progress.
    let passwords = keyring
        .accounts
        .iter()
        .filter(|(_, account)| account.password.next().is_some())
        .map(|(user, account)| of(&account.password, &format!("the password of user {user}")));
    let others = [
        of(&keyring.pki, "the cluster's CA"),
        of(&keyring.serving, "the certificate"),
        of(&keyring.internal, "the internal passwords"),
    ];
    others.into_iter().chain(passwords).flatten().collect()
}

/// In the last quarter of its life, which is after cert-manager would have renewed it, and in its last 30 days.
fn expiring(served: &Supplied) -> Option<i64> {
    let served = served.summary()?;
    let notice = ((served.expires - served.begins) / 4).min(30 * 24 * 3600);
    (served.expires - Timestamp::now().as_second() < notice).then_some(served.expires)
}
