//! The one shape in which a spec gives labels and annotations.

use std::collections::BTreeMap;

use kube::KubeSchema;
use serde::{Deserialize, Serialize};

const LABEL_VALUE: &str = "^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$";

#[derive(KubeSchema, Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Metadata {
    /// Labels to add: at most 64. The operator's own cannot be replaced.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(extend(
        "maxProperties" = 64,
        "additionalProperties" = {"type": "string", "maxLength": 63, "pattern": LABEL_VALUE}
    ))]
    #[x_kube(validation = Rule::new(
        "self.all(k, !k.startsWith('valkey-operator.rs/') && !(k in ['app.kubernetes.io/name', 'app.kubernetes.io/instance', 'app.kubernetes.io/managed-by']))"
    ).message("the operator sets valkey-operator.rs/* and app.kubernetes.io/name, instance and managed-by"))]
    pub labels: BTreeMap<String, String>,

    /// Annotations to add: at most 64.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(extend("maxProperties" = 64))]
    #[x_kube(validation = Rule::new("self.all(k, !k.startsWith('valkey-operator.rs/'))")
        .message("the operator sets valkey-operator.rs/*"))]
    pub annotations: BTreeMap<String, String>,
}

impl Metadata {
    pub fn is_empty(&self) -> bool {
        self.labels.is_empty() && self.annotations.is_empty()
    }

    /// Where both have a key, the value is that of `other`.
    #[must_use]
    pub fn overlaid_with(mut self, other: &Self) -> Self {
        self.labels.extend(other.labels.clone());
        self.annotations.extend(other.annotations.clone());
        self
    }
}
