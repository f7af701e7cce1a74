//! The state of a cluster's Secrets, without their content.

use serde::Serialize;
use valkey_operator_contract::AgentStatus;
use valkey_operator_resources::keyring::Restore;

use super::Obstacle;

#[derive(Clone, Debug, Default, Serialize)]
pub struct Secrets {
    /// The revision of the files that pods mount, once they are stored as they should be.
    pub revision: Option<String>,
    /// Whether pods could start: this resource has written their Secret, if perhaps for an earlier spec.
    pub mountable: bool,
    /// Whether writing the Secrets would change them.
    pub outdated: bool,
    /// Secrets that bear one of our names and are not ours.
    pub obstacles: Vec<(String, Obstacle)>,
    /// Why passwords in the user's Secrets cannot be used.
    pub password_problems: Vec<String>,
    /// Likewise the certificate to serve, and the clients' CA.
    pub certificate_problems: Vec<String>,
    /// Likewise the Secrets of `spec.follow`.
    pub source_problem: Option<String>,
    pub authority_lost: bool,
    /// Whether they began as a copy of another namespace's.
    pub were_copied: bool,
    /// As it is stored.
    pub restore: Option<Restore>,
    /// What is being replaced.
    pub rotating: Vec<Rotation>,
    /// The request to rotate, once it has been begun or refused.
    pub request: Option<Result<(), &'static str>>,
    /// When the user's certificate expires, once that is near. In seconds since 1970.
    pub expiring: Option<i64>,
}

impl Secrets {
    /// Whether they are stored as they should be, and this agent has loaded them.
    pub(crate) fn are_loaded_by(&self, agent: &AgentStatus) -> bool {
        self.revision.as_ref() == Some(&agent.revision)
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Rotation {
    pub of: String,
    /// Known once the nodes are ready for it, and only clients are waited for.
    pub switches_at: Option<i64>,
}
