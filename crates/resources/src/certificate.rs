//! The request to cert-manager.

use std::net::IpAddr;

use serde_json::json;

use crate::Blueprint;
use crate::foreign::Certificate;

pub fn certificate(blueprint: &Blueprint) -> Option<Certificate> {
    let tls = blueprint.spec.tls.as_ref()?;
    let issuer = tls.issuer_ref.as_ref()?;
    let mut names = if tls.dns_names.is_empty() {
        blueprint.certificate_names()
    } else {
        tls.dns_names.clone()
    };
    // ACME refuses a common name that is not among the names, and Vault would add it.
    names.extend(tls.common_name.clone().filter(|name| !names.contains(name)));
    let (addresses, names): (Vec<_>, Vec<_>) =
        names.into_iter().partition(|name| name.parse::<IpAddr>().is_ok());
    let mut spec = json!({"secretName": blueprint.certificate_secret_name(), "issuerRef": issuer, "dnsNames": names, "usages": ["digital signature", "key encipherment", "server auth"]});
    if !addresses.is_empty() {
        spec["ipAddresses"] = json!(addresses);
    }
    if let Some(name) = &tls.common_name {
        spec["commonName"] = json!(name);
    }
    if let Some(common) = &blueprint.spec.common_metadata {
        spec["secretTemplate"] = json!(common);
    }
    let metadata = blueprint.versioned_metadata(blueprint.name.clone(), &spec);
    Some(Certificate::new(blueprint.with_user_metadata(metadata, None), spec))
}

impl Certificate {
    /// What cert-manager says while it has not issued the certificate, and the remedy if one is known.
    pub fn complaint(&self) -> Option<String> {
        let unmet = |kind: &str| {
            let mut conditions = self.status["conditions"].as_array()?.iter();
            conditions.find(|it| it["type"] == kind && it["status"] != "True")?["message"].as_str()
        };
        // `Ready` says only that there is no Secret yet. The issuer's refusal is in `Issuing`.
        let said = unmet("Ready").map(|ready| unmet("Issuing").unwrap_or(ready))?;
        let lowercase = said.to_lowercase();
        let remedy =
            REMEDIES.iter().find(|(signs, _)| signs.iter().any(|it| lowercase.contains(it)));
        Some(match remedy {
            Some((_, remedy)) => format!("{}. {remedy}", said.trim().trim_end_matches('.')),
            None => said.to_owned(),
        })
    }
}

/// By the words of Vault and of ACME servers.
const REMEDIES: [(&[&str], &str); 2] = [
    (
        &["common_name field is required", "common name"],
        "Set spec.tls.commonName to a name that the issuer allows",
    ),
    (
        &["not allowed by this role", "rejectedidentifier", "cannot issue for"],
        "Set spec.tls.dnsNames to names that the issuer allows, and spec.tls.serverName to one of them",
    ),
];
