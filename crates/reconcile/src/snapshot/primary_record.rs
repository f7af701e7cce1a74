//! In Replication mode: the operator's own record of who is primary.

use serde::{Deserialize, Serialize};
use valkey_topology::Endpoint;

/// Stored in an annotation, so fields are only ever added.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct PrimaryRecord {
    /// Rises with every promotion.
    pub term: u64,
    /// An ordinal, like the next.
    pub primary: u8,
    /// The member that is being promoted.
    #[serde(rename = "heir", skip_serializing_if = "Option::is_none")]
    pub candidate: Option<u8>,
    /// The outside primary that the data is a copy of.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<Endpoint>,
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
        let record = PrimaryRecord { term: 3, primary: 0, candidate: Some(1), source: None };
        assert_eq!(serde_json::to_string(&record).unwrap(), r#"{"term":3,"primary":0,"heir":1}"#);
    }
}
