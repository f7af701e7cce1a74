//! The labels, selectors and owner of a cluster's objects.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};
use serde::Serialize;
use valkey_operator_api::{GROUP, label};
use valkey_operator_contract::digest;

use crate::{Blueprint, annotation};

/// The field manager, and the value of the `managed-by` label.
pub const MANAGER: &str = "valkey-operator";

impl Blueprint {
    /// Selects the pods of one shard, or of all. Selectors are immutable, so this never changes.
    pub(crate) fn selector(&self, shard: Option<u16>) -> BTreeMap<String, String> {
        let shard = shard.map(|shard| (label::SHARD.to_owned(), shard.to_string()));
        [(label::CLUSTER.to_owned(), self.name.clone())].into_iter().chain(shard).collect()
    }

    pub(crate) fn labels(&self, shard: Option<u16>) -> BTreeMap<String, String> {
        let common = [
            (label::NAME, "valkey"),
            (label::INSTANCE, self.name.as_str()),
            (label::MANAGED_BY, MANAGER),
        ];
        common
            .into_iter()
            .map(|(key, value)| (key.to_owned(), value.to_owned()))
            .chain(self.selector(shard))
            .collect()
    }

    pub fn owner(&self) -> OwnerReference {
        OwnerReference {
            api_version: format!("{GROUP}/v1alpha1"),
            kind: "ValkeyCluster".to_owned(),
            name: self.name.clone(),
            uid: self.uid.clone(),
            controller: Some(true),
            block_owner_deletion: None,
        }
    }

    /// A live object may have more than was asked for, so only a digest shows that something was taken out.
    pub(crate) fn versioned_metadata(&self, name: String, content: &impl Serialize) -> ObjectMeta {
        let revision =
            (annotation::REVISION.to_owned(), digest([serde_json::json!(content).to_string()]));
        ObjectMeta { annotations: Some([revision].into()), ..self.metadata(name, None) }
    }

    pub(crate) fn metadata(&self, name: String, shard: Option<u16>) -> ObjectMeta {
        ObjectMeta {
            name: Some(name),
            namespace: Some(self.namespace.clone()),
            labels: Some(self.labels(shard)),
            owner_references: Some(vec![self.owner()]),
            ..ObjectMeta::default()
        }
    }
}
