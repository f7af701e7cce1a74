use serde::{Deserialize, Serialize};

use valkey_topology::Endpoint;

use crate::MemberId;

/// Rises only when an old agent could not safely ignore a change.
pub const FORMAT: u32 = 1;

/// What every agent of one cluster is told. It changes without a restart.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct NodeConfig {
    pub format: u32,
    /// Changes with any of the mounted files. The agent reports it once they are in force.
    pub revision: String,
    pub cluster: String,
    /// A name in every node's certificate.
    pub server_name: String,
    /// A member's DNS name is its pod's name under this domain.
    pub peer_domain: String,
    /// How many members each shard is to have.
    pub members: u8,
    /// Whether they are to have volumes. While those are added, some pods have one and some do not.
    #[serde(default)]
    pub persistent: bool,
    /// Whether cluster mode is off, so that the operator alone changes roles.
    #[serde(default)]
    pub standalone: bool,
    /// Whether member 0 is the only one, and so may restart as primary with cluster mode off.
    #[serde(default)]
    pub solo: bool,
    /// Whether a primary goes on taking writes when it loses its replicas.
    #[serde(default)]
    pub unfenced: bool,
    #[serde(default)]
    pub source: Option<Source>,
}

/// An outside primary, and how to sign in to it. It has no `Debug`, so that it cannot reach a log.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Source {
    pub endpoint: Endpoint,
    pub user: Option<String>,
    pub password: Option<String>,
    /// In PEM, like the next. Present if the source speaks TLS.
    pub ca: Option<String>,
    /// A certificate and its key.
    pub identity: Option<(String, String)>,
}

impl NodeConfig {
    /// The other members of `me`'s shard.
    pub fn siblings(&self, me: MemberId) -> impl Iterator<Item = MemberId> + use<> {
        (0..self.members)
            .map(move |ordinal| MemberId { ordinal, ..me })
            .filter(move |other| *other != me)
    }

    /// Places in `me`'s shard that a spare, or a member that is leaving, may hold.
    pub fn possible_siblings(&self, me: MemberId) -> impl Iterator<Item = MemberId> + use<> {
        (self.members..MemberId::ORDINALS)
            .map(move |ordinal| MemberId { ordinal, ..me })
            .filter(move |other| *other != me)
    }
}
