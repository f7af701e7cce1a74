//! The labels and annotations that a spec adds to objects.
//!
//! Each object records which ones it was given, so that one which leaves the spec is removed, and
//! those of other tools are left alone.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use valkey_operator_api::Metadata;
use valkey_operator_contract::digest;

use crate::{Blueprint, annotation, autoscalers, mesh};

#[derive(Default, Serialize, Deserialize)]
struct Record {
    digest: String,
    labels: Vec<String>,
    annotations: Vec<String>,
}

/// The value of [`annotation::ADDED_METADATA`] on an object that was given `added`.
pub fn record_of(added: &Metadata) -> Option<String> {
    let record = || Record {
        digest: digest([json!(added).to_string()]),
        labels: added.labels.keys().cloned().collect(),
        annotations: added.annotations.keys().cloned().collect(),
    };
    (!added.is_empty()).then(|| json!(record()).to_string())
}

pub fn recorded(metadata: &ObjectMeta) -> Option<&String> {
    metadata.annotations.as_ref()?.get(annotation::ADDED_METADATA)
}

/// What `metadata` has already stays as it is.
pub fn add(mut metadata: ObjectMeta, added: &Metadata) -> ObjectMeta {
    let record = record_of(added).map(|record| (annotation::ADDED_METADATA.to_owned(), record));
    for (key, value) in added.labels.clone() {
        metadata.labels.get_or_insert_default().entry(key).or_insert(value);
    }
    for (key, value) in added.annotations.clone().into_iter().chain(record) {
        metadata.annotations.get_or_insert_default().entry(key).or_insert(value);
    }
    metadata
}

/// What is to be added to objects that are not applied whole.
pub struct InPlace {
    added: Metadata,
    record: Option<String>,
    /// What they have from elsewhere in the spec, which is never removed.
    kept: Metadata,
}

impl From<Metadata> for InPlace {
    fn from(added: Metadata) -> Self {
        Self { record: record_of(&added), added, kept: Metadata::default() }
    }
}

impl From<OfPods> for InPlace {
    fn from(pods: OfPods) -> Self {
        Self { kept: pods.at_creation, ..pods.in_place.into() }
    }
}

impl InPlace {
    /// A merge patch for that metadata. Only the record is compared, so that we never fight a webhook.
    pub fn patch(&self, live: &ObjectMeta) -> Option<Value> {
        if recorded(live) == self.record.as_ref() {
            return None;
        }
        let before: Record =
            recorded(live).and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default();
        let changes = |before: Vec<String>, added: &Entries, kept: &Entries| -> BTreeMap<_, _> {
            let removed = before.into_iter().filter(|key| !kept.contains_key(key));
            let set = added.iter().map(|(key, value)| (key.clone(), Some(value.clone())));
            removed.map(|key| (key, None)).chain(set).collect()
        };
        let Self { added, kept, record } = self;
        let labels = changes(before.labels, &added.labels, &kept.labels);
        let mut annotations = changes(before.annotations, &added.annotations, &kept.annotations);
        annotations.insert(annotation::ADDED_METADATA.to_owned(), record.clone());
        Some(json!({"labels": labels, "annotations": annotations}))
    }
}

type Entries = BTreeMap<String, String>;

impl Blueprint {
    /// `spec.commonMetadata`, with what the spec gives for one kind of object laid over it.
    pub(crate) fn common_metadata_with(&self, specific: Option<&Metadata>) -> Metadata {
        let common = self.spec.common_metadata.clone().unwrap_or_default();
        specific.into_iter().fold(common, Metadata::overlaid_with)
    }

    pub(crate) fn with_user_metadata(
        &self,
        metadata: ObjectMeta,
        specific: Option<&Metadata>,
    ) -> ObjectMeta {
        add(metadata, &self.common_metadata_with(specific))
    }
}

pub fn of_stateful_sets(blueprint: &Blueprint) -> Metadata {
    blueprint.common_metadata_with(blueprint.spec.stateful_sets.as_ref())
}

pub fn of_pvcs(blueprint: &Blueprint) -> Metadata {
    let specific = blueprint.spec.persistence.as_ref().map(|persistence| &persistence.metadata);
    let mut added = blueprint.common_metadata_with(specific);
    // They keep Argo CD from deleting the data.
    for (key, _) in annotation::NOT_ARGO_CDS {
        added.annotations.remove(key);
    }
    added
}

pub fn of_secret(blueprint: &Blueprint, name: &str) -> Metadata {
    // A tool that copies Secrets to other namespaces must never be told to copy the keys.
    let has_keys =
        name == blueprint.node_secret_name() || name == blueprint.authority_secret_name();
    blueprint.common_metadata_with(blueprint.spec.connection_secrets.as_ref().filter(|_| !has_keys))
}

/// The metadata of the servers' pods.
pub struct OfPods {
    /// What is read when a pod is created, and so changes only with a new one.
    pub at_creation: Metadata,
    /// What is changed on running pods too.
    pub in_place: Metadata,
}

pub fn of_pods(blueprint: &Blueprint) -> OfPods {
    let own = blueprint.spec.pod.as_ref().map(|pod| &pod.settings.metadata);
    let for_meshes = mesh::of_servers(blueprint, &blueprint.common_metadata_with(own));
    let at_creation = own.cloned().unwrap_or_default().overlaid_with(&for_meshes);
    let mut in_place =
        autoscalers::of_servers(blueprint).overlaid_with(&blueprint.common_metadata_with(None));
    in_place.labels.retain(|key, _| !at_creation.labels.contains_key(key));
    in_place.annotations.retain(|key, _| !at_creation.annotations.contains_key(key));
    OfPods { at_creation, in_place }
}
