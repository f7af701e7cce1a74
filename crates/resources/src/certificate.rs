//! The request to cert-manager.

use std::net::IpAddr;

use serde_json::json;

use crate::Blueprint;
use crate::foreign::Certificate;

pub fn certificate(blueprint: &Blueprint) -> Option<Certificate> {
    let issuer = blueprint.spec.tls.as_ref()?.issuer_ref.as_ref()?;
    let (addresses, names): (Vec<_>, Vec<_>) =
        blueprint.certificate_names().into_iter().partition(|name| name.parse::<IpAddr>().is_ok());
    let mut spec = json!({"secretName": blueprint.certificate_secret_name(), "issuerRef": issuer, "dnsNames": names, "usages": ["digital signature", "key encipherment", "server auth"]});
    if !addresses.is_empty() {
        spec["ipAddresses"] = json!(addresses);
    }
    Some(Certificate::new(blueprint.versioned_metadata(blueprint.name.clone(), &spec), spec))
}

impl Certificate {
    /// What cert-manager says while it has not issued the certificate.
    pub fn complaint(&self) -> Option<&str> {
        let mut conditions = self.status["conditions"].as_array()?.iter();
        conditions.find(|condition| condition["type"] == "Ready" && condition["status"] != "True")?["message"].as_str()
    }
}
