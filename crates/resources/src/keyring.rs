//! All of a cluster's secret material, and how far each change to it has come.
//!
//! It is stored in the cluster's Secrets, so fields are only ever added. No secret here has `Debug`, so
//! that it cannot reach a log.

use std::collections::BTreeMap;

use k8s_openapi::ByteString;
use serde::{Deserialize, Serialize};
use valkey_operator_api::{Location, RestorePhase, RestoreStatus};
use valkey_operator_contract::Source;
use valkey_operator_pki::{Identity, Supplied};

use crate::Blueprint;
pub use crate::staged::{Staged, Waits};

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Keyring {
    /// Rises with every change, and so tells which of two copies is newer.
    pub serial: u64,
    pub pki: Staged<Pki>,
    pub internal: Staged<Internal>,
    /// By user, the default one too.
    pub accounts: BTreeMap<String, Account>,
    /// The user's certificate, where it is served instead of the node's.
    pub serving: Staged<Option<Supplied>>,
    pub client_ca: Option<String>,
    pub source: Option<Source>,
    /// Whether clients may have been given a CA to trust.
    pub is_published: bool,
    /// The request to rotate that has been begun, until it is closed.
    pub request: Option<String>,
    /// The exporter's password. It opens only what the exporter shows to anyone, so it is never replaced.
    pub exporter: String,
    /// Present once a backup has been loaded, or is to be. It is kept here because it decides who may sign in, like the next two.
    pub restore: Option<Restore>,
    #[serde(skip_serializing_if = "InPlaceRestores::is_empty")]
    pub in_place_restores: InPlaceRestores,
    /// Present while the copier follows [`source`](Self::source).
    #[serde(skip_serializing_if = "Option::is_none")]
    pub copy: Option<LiveCopy>,
    /// The UID of the resource that last used it. It stays with the volumes when that is deleted.
    pub resource_uid: String,
    /// Whether it was copied from another namespace, so that pods may have started with the original's files.
    pub was_copied: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Restore {
    /// No client can sign in, and whatever the servers hold can be replaced.
    Pending,
    Done {
        keys: u64,
        skipped: Vec<String>,
    },
}

/// What has come of `spec.restore`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct InPlaceRestores {
    /// Those that have got past their check, or never will. None of them runs again.
    pub ids: Vec<String>,
    pub last: Option<RestoreStatus>,
    /// What the last check that passed was of. The spec may name something else by now.
    pub checked: Option<Files>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Files {
    /// That of `spec.restore`. Absent for `spec.bootstrap`.
    pub id: Option<String>,
    pub location: Location,
    /// With none, the manifest there lists them.
    pub names: Vec<String>,
}

impl InPlaceRestores {
    const REMEMBERED: usize = 256;

    fn is_empty(&self) -> bool {
        self.ids.is_empty()
    }

    pub fn phase(&self) -> Option<RestorePhase> {
        self.last.as_ref().map(|last| last.phase)
    }

    pub fn record(&mut self, status: RestoreStatus) {
        if !self.ids.contains(&status.id) {
            self.ids.push(status.id.clone());
            self.ids.drain(..self.ids.len().saturating_sub(Self::REMEMBERED));
        }
        self.last = Some(status);
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LiveCopy {
    /// A copy with another one begins by emptying the servers.
    pub id: String,
    /// Its [name](Source::name).
    pub source: String,
    pub phase: CopyPhase,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum CopyPhase {
    /// Clients lose the right to write, so that the servers can be seen to have no keys.
    Announced,
    /// Nobody can sign in until all of the data is there.
    FirstCopy,
    /// Clients can read.
    Following,
    /// Clients can write, and the copier cannot. Its Job and its checkpoints are being removed.
    Ending,
}

/// A CA of the cluster's own, and what it has issued.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Pki {
    pub ca: String,
    /// Only the authority Secret has it.
    pub ca_key: Option<String>,
    pub node: Identity,
    pub operator: Identity,
}

/// The internal users' passwords.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Internal {
    pub operator: String,
    pub agent: String,
    pub replication: String,
    pub job: String,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Account {
    pub password: Staged<ByteString>,
    /// The last rules that a server accepted.
    pub rules: Option<String>,
    /// The password that its connection Secret was last seen with.
    pub shown: Option<ByteString>,
}

impl Keyring {
    /// Whether clients that are redirected to this outside host could verify it.
    pub fn may_announce(&self, blueprint: &Blueprint, host: &str) -> bool {
        blueprint.pinned_name().is_some()
            || self.serving.current.as_ref().is_none_or(|served| served.has_name(host))
    }

    pub fn is_restoring(&self) -> bool {
        self.restore == Some(Restore::Pending)
    }

    /// Whether no client may sign in.
    pub fn is_closed(&self) -> bool {
        self.is_restoring()
            || self.in_place_restores.phase() == Some(RestorePhase::BackingUp)
            || self.copy_phase() == Some(CopyPhase::FirstCopy)
    }

    pub fn copy_phase(&self) -> Option<CopyPhase> {
        self.copy.as_ref().map(|copy| copy.phase)
    }

    /// Whether the copier is the only one who may write.
    pub fn has_copier(&self) -> bool {
        self.copy_phase().is_some_and(|phase| phase != CopyPhase::Ending)
    }

    /// The CAs that nodes, agents and the operator trust each other by.
    pub fn own_ca(&self) -> String {
        bundle(self.pki.all().map(|pki| &pki.ca))
    }

    /// The issuers of the user's certificates.
    pub(crate) fn supplied_ca(&self) -> String {
        bundle(self.serving.all().flatten().map(|supplied| &supplied.ca))
    }

    /// The fingerprints of those certificates.
    pub fn pins(&self) -> Vec<String> {
        self.serving
            .all()
            .flatten()
            .filter_map(|supplied| Some(supplied.summary()?.fingerprint))
            .collect()
    }

    /// What clients must trust.
    pub(crate) fn published_ca(&self) -> String {
        let own = self.serving.all().any(Option::is_none).then(|| self.own_ca());
        own.unwrap_or_default() + &self.supplied_ca()
    }

    pub(crate) fn without_ca_keys(mut self) -> Self {
        self.pki.all_mut().for_each(|pki| pki.ca_key = None);
        self
    }
}

/// In an order that a switch does not change.
fn bundle<'a>(certificates: impl Iterator<Item = &'a String>) -> String {
    certificates
        .collect::<std::collections::BTreeSet<_>>()
        .into_iter()
        .map(String::as_str)
        .collect()
}
