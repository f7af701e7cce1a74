//! The request to cert-manager.

use std::net::IpAddr;

use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::Blueprint;

pub const GROUP: &str = "cert-manager.io";
pub const CRD: &str = "certificates.cert-manager.io";

/// As much of cert-manager's type as is needed.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Certificate {
    api_version: String,
    kind: String,
    metadata: ObjectMeta,
    spec: Value,
    #[serde(skip_serializing)]
    status: Value,
}

pub fn certificate(blueprint: &Blueprint) -> Option<Certificate> {
    let issuer = blueprint.spec.tls.as_ref()?.issuer_ref.as_ref()?;
    let (addresses, names): (Vec<_>, Vec<_>) =
        blueprint.certificate_names().into_iter().partition(|name| name.parse::<IpAddr>().is_ok());
    let mut spec = json!({"secretName": blueprint.certificate_secret_name(), "issuerRef": issuer, "dnsNames": names, "usages": ["digital signature", "key encipherment", "server auth"]});
    if !addresses.is_empty() {
        spec["ipAddresses"] = json!(addresses);
    }
    Some(Certificate {
        api_version: <Certificate as k8s_openapi::Resource>::API_VERSION.to_owned(),
        kind: <Certificate as k8s_openapi::Resource>::KIND.to_owned(),
        metadata: blueprint.versioned_metadata(blueprint.name.clone(), &spec),
        spec,
        status: Value::Null,
    })
}

impl Certificate {
    /// What cert-manager says while it has not issued the certificate.
    pub fn complaint(&self) -> Option<&str> {
        let mut conditions = self.status["conditions"].as_array()?.iter();
        conditions.find(|condition| condition["type"] == "Ready" && condition["status"] != "True")?["message"].as_str()
    }
}

impl k8s_openapi::Resource for Certificate {
    const API_VERSION: &str = "cert-manager.io/v1";
    const GROUP: &str = GROUP;
    const KIND: &str = "Certificate";
    const VERSION: &str = "v1";
    const URL_PATH_SEGMENT: &str = "certificates";
    type Scope = NamespaceResourceScope;
}

impl k8s_openapi::Metadata for Certificate {
    type Ty = ObjectMeta;

    fn metadata(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn metadata_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}
