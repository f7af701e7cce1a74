//! A cluster's Secrets: what a snapshot may know of them, and what is to be written.

use crate::kubernetes::object_state;
use anyhow::Context;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::SystemTime;

use anyhow::Result;
use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use valkey_operator_contract::user;
use valkey_operator_pki::Supplied;
use valkey_operator_reconcile::snapshot::{
    Credential, KeyringState, NameConflict, ObjectState, Secrets,
};
use valkey_operator_reconcile::{KeyringChange, inventory};
use valkey_operator_resources::Blueprint;
use valkey_operator_resources::keyring::Keyring;
use valkey_operator_resources::secrets::{self, Extent};

use super::adopt::adopt;
use super::{Inputs, evolve, generate};

/// Everything that the Secrets are made from, besides the spec. A snapshot must not hold it.
pub struct Material {
    /// Those that exist under our names, someone else's too.
    pub secrets: BTreeMap<String, Arc<Secret>>,
    pub keyring: Option<Keyring>,
    pub inputs: Inputs,
    pub extent: Extent,
    /// The names of our Secrets for users that the spec no longer has.
    pub obsolete: Vec<String>,
    /// Whether a new keyring is to keep clients out until a restore is done.
    pub begins_restore: bool,
    /// Whether there are pods or PVCs.
    pub may_have_data: bool,
}

impl Material {
    pub fn describe(&self, blueprint: &Blueprint, now: SystemTime) -> Result<Secrets> {
        let inputs = &self.inputs;
        let problems = [inputs.certificate.as_ref().err(), inputs.client_ca.as_ref().err()];
        let mut state = Secrets {
            conflicts: self.conflicts(blueprint).collect(),
            password_problems: inputs
                .passwords
                .values()
                .filter_map(|password| password.clone().err())
                .collect(),
            certificate_problems: problems.into_iter().flatten().cloned().collect(),
            source_problem: inputs.source.clone().err(),
            ..Secrets::default()
        };
        let Some(stored) = self.own_keyring(blueprint, now)? else { return Ok(state) };
        let node = self.secrets.get(&blueprint.node_secret_name()).map(Arc::as_ref);
        let (as_stored, revision) = secrets::node(blueprint, &stored, self.extent);
        state.mountable = node.is_some_and(|node| {
            inventory::name_conflict(&node.metadata, blueprint).is_none()
                && inventory::is_owned(&node.metadata, blueprint)
        });
        state.revision =
            (object_state(blueprint, node, &as_stored) == ObjectState::Current).then_some(revision);

        let wanted = evolve(blueprint, &stored, inputs, &[], now)?;
        // Building and comparing it again would be the dearest part of a quiet reconcile.
        let is_node_current = state.revision.is_some() && wanted == stored;
        state.outdated = !self.outdated(blueprint, &wanted, is_node_current).is_empty();
        state.authority_lost = wanted.pki.all().all(|pki| pki.ca_key.is_none());
        state.certificate_problems.extend(unnamed_hosts(blueprint, &wanted));
        state.keyring = Some(keyring_state(blueprint, &stored, inputs));
        let Keyring { was_copied, restore, in_place_restores, copy, serial, .. } = stored;
        Ok(Secrets { were_copied: was_copied, restore, in_place_restores, copy, serial, ..state })
    }

    /// In order: nothing may be stored before the keyring that it comes from.
    pub fn writes(
        &self,
        blueprint: &Blueprint,
        changes: &[KeyringChange],
        now: SystemTime,
    ) -> Result<Vec<Secret>> {
        let stored = self.own_keyring(blueprint, now)?.context("there is no keyring")?;
        Ok(self.outdated(
            blueprint,
            &evolve(blueprint, &stored, &self.inputs, changes, now)?,
            false,
        ))
    }

    fn conflicts(&self, blueprint: &Blueprint) -> impl Iterator<Item = (String, NameConflict)> {
        self.secrets.iter().filter_map(|(name, secret)| {
            Some((name.clone(), inventory::name_conflict(&secret.metadata, blueprint)?))
        })
    }

    fn own_keyring(&self, blueprint: &Blueprint, now: SystemTime) -> Result<Option<Keyring>> {
        let may_generate = || {
            self.conflicts(blueprint).next().is_none()
                && self.inputs.passwords[user::DEFAULT].is_ok()
        };
        match &self.keyring {
            Some(keyring) => adopt(blueprint, keyring.clone(), self.may_have_data, now).map(Some),
            None => {
                may_generate().then(|| generate(blueprint, self.begins_restore, now)).transpose()
            }
        }
    }

    fn outdated(
        &self,
        blueprint: &Blueprint,
        keyring: &Keyring,
        is_node_current: bool,
    ) -> Vec<Secret> {
        let connections =
            keyring.accounts.keys().map(|user| secrets::connection(blueprint, keyring, user));
        let node = (!is_node_current).then(|| secrets::node(blueprint, keyring, self.extent).0);
        let wanted = [secrets::authority(blueprint, keyring), node].into_iter().chain(connections);
        let if_outdated = |mut wanted: Secret| {
            let live = self.secrets.get(&wanted.name_any()).map(Arc::as_ref);
            let is_outdated = object_state(blueprint, live, &wanted) == ObjectState::Outdated;
            wanted.metadata.resource_version = live.and_then(ResourceExt::resource_version);
            is_outdated.then_some(wanted)
        };
        wanted.flatten().filter_map(if_outdated).collect()
    }
}

fn keyring_state(blueprint: &Blueprint, keyring: &Keyring, inputs: &Inputs) -> KeyringState {
    let passwords = keyring
        .accounts
        .iter()
        .map(|(user, account)| (Credential::Password(user.clone()), account.password.schedule()));
    let others = [
        (Credential::Authority, keyring.pki.schedule()),
        (Credential::Certificate, keyring.serving.schedule()),
        (Credential::Internal, keyring.internal.schedule()),
    ];
    let unverified = blueprint.acl_rules().into_iter().filter(|(user, rules)| {
        keyring.accounts.get(user).is_some_and(|account| account.rules.as_ref() != Some(rules))
    });
    let serving = &keyring.serving;
    let ca = |served: &Option<Supplied>| served.as_ref().map(|supplied| supplied.ca.clone());
    let summary = serving.current.as_ref().and_then(Supplied::summary);
    KeyringState {
        rotations: others
            .into_iter()
            .chain(passwords)
            .filter(|(_, schedule)| schedule.is_changing())
            .collect(),
        begun_request: keyring.request.clone(),
        unverified_users: unverified.map(|(user, _)| user).collect(),
        is_published: keyring.is_published,
        serves_wanted_certificate: inputs.certificate.as_ref() == Ok(&serving.current),
        certificate_validity: summary.map(|served| (served.begins, served.expires)),
        changes_issuer: serving.next().is_some_and(|next| ca(next) != ca(&serving.current)),
    }
}

fn unnamed_hosts(blueprint: &Blueprint, keyring: &Keyring) -> Option<String> {
    let hosts = blueprint.external.values().map(|external| external.host.as_str());
    let unnamed: BTreeSet<_> =
        hosts.filter(|host| !keyring.may_announce(blueprint, host)).collect();
    (!unnamed.is_empty() && !keyring.serving.is_changing()).then(|| {
        let hosts = Vec::from_iter(unnamed).join(", ");
        format!("The certificate lacks {hosts:.300}, so no node announces that to external clients")
    })
}
