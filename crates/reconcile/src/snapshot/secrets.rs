//! The state of a cluster's Secrets, without their content.

use std::fmt;

use serde::{Deserialize, Serialize};
use valkey_operator_contract::AgentStatus;
use valkey_operator_resources::keyring::{InPlaceRestores, LiveCopy, Restore, Staged};

use super::NameConflict;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Secrets {
    /// The revision of the files that pods mount, once they are stored as they should be.
    pub revision: Option<String>,
    /// Whether pods could start: this resource has written their Secret, if perhaps for an earlier spec.
    pub mountable: bool,
    /// Whether writing the Secrets would change them.
    pub outdated: bool,
    /// Secrets that bear one of our names and are not ours.
    pub conflicts: Vec<(String, NameConflict)>,
    /// Why passwords in the user's Secrets cannot be used.
    pub password_problems: Vec<String>,
    /// Likewise the certificate to serve, and the clients' CA.
    pub certificate_problems: Vec<String>,
    /// Likewise the Secrets of `spec.follow`.
    pub source_problem: Option<String>,
    pub authority_lost: bool,
    /// Whether they began as a copy of another namespace's.
    pub were_copied: bool,
    /// As it is stored, like the next three.
    pub restore: Option<Restore>,
    #[serde(default)]
    pub in_place_restores: InPlaceRestores,
    pub copy: Option<LiveCopy>,
    #[serde(default)]
    pub serial: u64,
    /// Absent until there is a keyring, or one can be made.
    pub keyring: Option<KeyringState>,
}

/// What the rotation of a keyring's credentials depends on.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct KeyringState {
    /// Those that are being replaced, with how far that has come.
    pub rotations: Vec<(Credential, Staged<()>)>,
    /// The value of the request to rotate that was last begun, until that is closed.
    pub begun_request: Option<String>,
    /// The users whose rules in the spec no server has accepted yet.
    pub unverified_users: Vec<String>,
    /// Whether clients may have read a `ca.crt` from their Secret.
    pub is_published: bool,
    /// Whether the spec's certificate, or none if it names none, is the one in use.
    pub serves_wanted_certificate: bool,
    /// When the user's certificate that is in use begins and expires, in seconds since 1970.
    pub certificate_validity: Option<(i64, i64)>,
    /// Whether the certificate that replaces it is from another CA.
    pub changes_issuer: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Credential {
    /// The cluster's own CA.
    Authority,
    /// The user's certificate.
    Certificate,
    /// The passwords of the operator's own users.
    Internal,
    /// That of the user with this name.
    Password(String),
}

impl fmt::Display for Credential {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Authority => f.write_str("the cluster's CA"),
            Self::Certificate => f.write_str("the certificate"),
            Self::Internal => f.write_str("the internal passwords"),
            Self::Password(user) => write!(f, "the password of user {user}"),
        }
    }
}

impl Secrets {
    /// Whether they are stored as they should be, and this agent has loaded them.
    pub(crate) fn are_loaded_by(&self, agent: &AgentStatus) -> bool {
        self.revision.as_ref() == Some(&agent.revision)
    }
}
