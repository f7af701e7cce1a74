use serde_json::{Value, json};
use valkey_operator_api::label;

use crate::draft::Draft;
use crate::{Translation, amadeus, common, hyperspike, valkey_io};

/// Another operator's kind of resource.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Kind {
    Hyperspike,
    ValkeyIo,
    Amadeus,
}

struct Names {
    group: &'static str,
    version: &'static str,
    kind: &'static str,
    plural: &'static str,
}

impl Kind {
    pub const ALL: &[Self] = &[Self::Hyperspike, Self::ValkeyIo, Self::Amadeus];
    /// The `managed-by` label of what the compatibility controller creates.
    #[doc(hidden)]
    pub const MANAGER: &str = "valkey-operator-compat";

    pub fn of(resource: &Value) -> Option<Self> {
        Self::ALL.iter().copied().find(|kind| {
            resource["apiVersion"] == kind.api_version() && resource["kind"] == kind.name()
        })
    }

    fn names(self) -> Names {
        let (group, version, kind, plural) = match self {
            Self::Hyperspike => ("hyperspike.io", "v1", "Valkey", "valkeys"),
            Self::ValkeyIo => ("valkey.io", "v1alpha1", "ValkeyCluster", "valkeyclusters"),
            Self::Amadeus => ("redisoperator.k8s.io", "v1alpha1", "RedisCluster", "redisclusters"),
        };
        Names { group, version, kind, plural }
    }

    pub fn group(self) -> &'static str {
        self.names().group
    }

    pub fn version(self) -> &'static str {
        self.names().version
    }

    pub fn name(self) -> &'static str {
        self.names().kind
    }

    pub fn plural(self) -> &'static str {
        self.names().plural
    }

    pub fn api_version(self) -> String {
        format!("{}/{}", self.group(), self.version())
    }

    pub fn crd_name(self) -> String {
        format!("{}.{}", self.plural(), self.group())
    }

    /// `domain` is the Kubernetes cluster's DNS domain.
    pub fn translate(self, resource: &Value, domain: &str) -> Translation {
        let mut draft = Draft::new(resource, domain);
        match self {
            Self::Hyperspike => hyperspike::translate(&mut draft),
            Self::ValkeyIo => valkey_io::translate(&mut draft),
            Self::Amadeus => amadeus::translate(&mut draft),
        }
        common::translate(&mut draft);
        if self == Self::ValkeyIo {
            valkey_io::keep_labels_of_rules(&mut draft);
        }
        draft.finish()
    }

    /// It keeps every field, so that one from any vintage reaches the translation and none is dropped in silence.
    pub fn crd(self) -> Value {
        let (short_names, state): (&[&str], _) = match self {
            Self::Hyperspike => {
                (&["vk"], json!({"name": "Ready", "type": "boolean", "jsonPath": ".status.ready"}))
            }
            Self::ValkeyIo => {
                (&[], json!({"name": "State", "type": "string", "jsonPath": ".status.state"}))
            }
            Self::Amadeus => (
                &["rdc"],
                json!({"name": "State", "type": "string", "jsonPath": ".status.Cluster.status"}),
            ),
        };
        let reason = json!({"name": "Reason", "type": "string", "jsonPath": ".status.conditions[?(@.type==\"Ready\")].reason"});
        let age = json!({"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"});
        let anything = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
        // Kubernetes demands this of any group under k8s.io.
        let annotations = self.group().ends_with(".k8s.io").then(
            || json!({"api-approved.kubernetes.io": "unapproved, another project's existing API"}),
        );
        json!({
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": self.crd_name(), "labels": {label::MANAGED_BY: Self::MANAGER}, "annotations": annotations},
            "spec": {
                "group": self.group(),
                "scope": "Namespaced",
                "names": {"kind": self.name(), "plural": self.plural(), "shortNames": short_names},
                "versions": [{
                    "name": self.version(), "served": true, "storage": true, "subresources": {"status": {}},
                    "additionalPrinterColumns": [state, reason, age],
                    "schema": {"openAPIV3Schema": {"type": "object", "properties": {"spec": anything, "status": anything}}},
                }],
            },
        })
    }
}
