//! In Replication mode: the operator's own record of who is primary.

use serde::{Deserialize, Serialize};
use valkey_operator_contract::KnownPrimary;
use valkey_topology::Endpoint;

/// Stored in an annotation, so fields are only ever added.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct PrimaryRecord {
    /// Rises with every promotion by the operator.
    pub term: u64,
    /// Like `revision` and `successor`, this is as in [`KnownPrimary`].
    #[serde(skip_serializing_if = "is_zero")]
    pub began: i64,
    #[serde(skip_serializing_if = "is_zero")]
    pub revision: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub successor: Option<u8>,
    /// An ordinal, like the next.
    pub primary: u8,
    /// The member that the operator is promoting.
    #[serde(rename = "heir", skip_serializing_if = "Option::is_none")]
    pub candidate: Option<u8>,
    /// The outside primary that the data is a copy of.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<Endpoint>,
}

impl PrimaryRecord {
    /// Whether this member is primary, or may have become so.
    pub(crate) fn names(&self, ordinal: u8) -> bool {
        [Some(self.primary), self.candidate, self.successor].contains(&Some(ordinal))
    }

    pub fn for_agents(&self) -> KnownPrimary {
        let Self { term, began, revision, primary, successor, .. } = *self;
        KnownPrimary { term, began, revision, primary, successor }
    }

    #[must_use]
    pub fn with(
        self,
        KnownPrimary { term, began, revision, primary, successor }: KnownPrimary,
    ) -> Self {
        Self { term, began, revision, primary, successor, ..self }
    }
}

fn is_zero<T: Default + PartialEq>(number: &T) -> bool {
    *number == T::default()
}

/// The object that the [`PrimaryRecord`] is stored on.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ClientService {
    pub resource_version: String,
    pub record: Option<PrimaryRecord>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_annotation_keeps_its_form() {
        let record =
            PrimaryRecord { term: 3, primary: 0, candidate: Some(1), ..PrimaryRecord::default() };
        assert_eq!(serde_json::to_string(&record).unwrap(), r#"{"term":3,"primary":0,"heir":1}"#);
    }
}
