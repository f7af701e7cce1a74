//! Where a backup may send credentials.
//!
//! The right to create a `ValkeyBackup` includes none to read Secrets, and a store sees access keys,
//! session tokens and signatures. So whoever may edit the cluster or the Secret chooses the endpoint.

use valkey_operator_api::{Location, ValkeyBackup, ValkeyCluster, reason};
use valkey_operator_plan::Finding;
use valkey_operator_resources::annotation;

use super::Inputs;

/// The Secret whose annotation can allow the backup's own endpoint.
pub fn secret_to_ask(backup: &ValkeyBackup) -> Option<&str> {
    let destination = backup.spec.destination.as_ref()?;
    endpoint(destination).and(destination.credentials_secret.as_deref())
}

pub fn refusal(
    inputs: &Inputs<'_>,
    cluster: &ValkeyCluster,
    location: &Location,
) -> Option<Finding> {
    let wanted = inputs.backup.spec.destination.as_ref().and(endpoint(location))?;
    let is_the_clusters = cluster.spec.backup.as_ref().is_some_and(|policy| {
        let own = &policy.destination;
        endpoint(own) == Some(wanted)
            && own.credentials_secret == location.credentials_secret
            && own.service_account_name == location.service_account_name
    });
    let allowed = inputs.allowed_endpoint.map(|allowed| allowed.trim().trim_end_matches('/'));
    if is_the_clusters || allowed == Some(wanted) {
        return None;
    }
    let namespace = cluster.metadata.namespace.as_deref().unwrap_or_default();
    let fix = match &location.credentials_secret {
        Some(secret) => format!(
            "Allow it with: kubectl -n {namespace} annotate secret {secret} {}={wanted}",
            annotation::ENDPOINT
        ),
        None => "Make it the cluster's spec.backup.destination.".to_owned(),
    };
    let evidence = format!("Its credentials may not be sent to the endpoint {wanted}");
    Some(Finding::new(reason::BACKUP_PENDING, evidence).fix(fix))
}

fn endpoint(location: &Location) -> Option<&str> {
    let of_azure = || location.azure.as_ref()?.endpoint.as_ref();
    let of_gcs = || location.gcs.as_ref()?.endpoint.as_ref();
    let of_s3 = location.s3.as_ref().and_then(|s3| s3.endpoint.as_ref());
    let url = of_s3.or_else(of_azure).or_else(of_gcs)?;
    Some(url.trim_end_matches('/'))
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn the_endpoint_of_every_store_counts() {
        let fields = json!({"bucket": "b", "account": "a", "container": "c", "endpoint": "https://corp.test/"});
        for store in ["s3", "gcs", "azure"] {
            let location = from_value(json!({store: fields})).unwrap();
            assert_eq!(endpoint(&location), Some("https://corp.test"), "{store}");
        }
    }
}
