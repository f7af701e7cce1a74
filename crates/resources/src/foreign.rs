//! Kinds of other projects, which a Kubernetes cluster may lack.

use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::{Deserialize, Serialize};
use serde_json::Value;

macro_rules! foreign_kind {
    ($kind:ident, $group:literal, $plural:literal) => {
        #[derive(Clone, Debug, Default, Serialize, Deserialize)]
        #[serde(rename_all = "camelCase", default)]
        pub struct $kind {
            api_version: String,
            kind: String,
            metadata: ObjectMeta,
            spec: Value,
            #[serde(skip_serializing)]
            pub status: Value,
        }

        impl $kind {
            pub(crate) fn new(metadata: ObjectMeta, spec: Value) -> Self {
                Self {
                    api_version: concat!($group, "/v1").into(),
                    kind: stringify!($kind).into(),
                    metadata,
                    spec,
                    status: Value::Null,
                }
            }
        }

        impl k8s_openapi::Resource for $kind {
            const API_VERSION: &str = concat!($group, "/v1");
            const GROUP: &str = $group;
            const KIND: &str = stringify!($kind);
            const VERSION: &str = "v1";
            const URL_PATH_SEGMENT: &str = $plural;
            type Scope = NamespaceResourceScope;
        }

        impl k8s_openapi::Metadata for $kind {
            type Ty = ObjectMeta;

            fn metadata(&self) -> &ObjectMeta {
                &self.metadata
            }

            fn metadata_mut(&mut self) -> &mut ObjectMeta {
                &mut self.metadata
            }
        }
    };
}

foreign_kind!(Certificate, "cert-manager.io", "certificates");
foreign_kind!(PodMonitor, "monitoring.coreos.com", "podmonitors");
