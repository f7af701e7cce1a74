//! Which stores a command looks in.

use anyhow::{Result, bail, ensure};
use clap::Args;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use valkey_operator_api::{Location, NameRef, PodOptions, ValkeyBackup, ValkeyCluster, condition};

#[derive(Args, Clone, Default)]
pub struct StoreOptions {
    /// Where the backups are, as in spec.backup.destination: '{s3: {bucket: acme}, path: valkey, credentialsSecret: s3}'
    #[arg(long, value_name = "YAML", value_parser = destination)]
    destination: Option<Location>,
    /// Short for --destination '{claim: {name: NAME}}'
    #[arg(long, value_name = "NAME", conflicts_with = "destination")]
    claim: Option<String>,
    /// The namespace whose folder in the destination to use [default: the one that the Job runs in]
    #[arg(long, value_name = "NAMESPACE")]
    pub of_namespace: Option<String>,
    /// Settings for the Job's pod, as in spec.pod: '{platformAssignsUser: true}' [default: the cluster's]
    #[arg(long, value_name = "YAML", value_parser = strictly::<PodOptions>)]
    pub pod_options: Option<PodOptions>,
}

impl StoreOptions {
    /// The one that the flags name.
    pub fn destination(&self) -> Option<Location> {
        let claim = || self.claim.clone().map(on_claim);
        self.destination.clone().or_else(claim)
    }
}

pub fn on_claim(name: String) -> Location {
    Location { claim: Some(NameRef { name }), ..Location::default() }
}

fn destination(text: &str) -> Result<Location> {
    let location: Location = strictly(text)?;
    let Location { s3, gcs, azure, claim, credentials_secret, service_account_name, .. } =
        &location;
    let kinds = [s3.is_some(), gcs.is_some(), azure.is_some(), claim.is_some()];
    ensure!(
        kinds.into_iter().filter(|&is_set| is_set).count() == 1,
        "set exactly one of s3, gcs, azure and claim"
    );
    ensure!(
        claim.is_some() || credentials_secret.is_some() || service_account_name.is_some(),
        "a bucket needs credentialsSecret, or serviceAccountName for a workload identity"
    );
    Ok(location)
}

/// A misspelt `endpoint` that was ignored would send the credentials to the public cloud.
fn strictly<T: Serialize + DeserializeOwned>(text: &str) -> Result<T> {
    let parsed: T = serde_yaml::from_str(text)?;
    match unknown_field(&serde_yaml::from_str(text)?, &serde_json::to_value(&parsed)?) {
        Some(field) => bail!("there is no field {field}"),
        None => Ok(parsed),
    }
}

fn unknown_field(given: &Value, known: &Value) -> Option<String> {
    given.as_object()?.iter().find_map(|(name, value)| match known.get(name) {
        Some(known) => Some(format!("{name}.{}", unknown_field(value, known)?)),
        // Such defaults are not written back.
        None if value == false || value == "" => None,
        None => Some(name.clone()),
    })
}

pub fn of_cluster(cluster: &ValkeyCluster) -> Option<Location> {
    Some(cluster.spec.backup.as_ref()?.destination.clone())
}

/// Only of a complete one, because the operator has then allowed its endpoint. Anyone who may create a
/// `ValkeyBackup` could otherwise have the plugin's user send credentials anywhere.
pub fn folder_of(backup: &ValkeyBackup) -> Option<Location> {
    backup.condition(condition::COMPLETE)?;
    backup.status.as_ref()?.location.clone()
}

/// The destinations that these have, each once.
pub fn known(clusters: &[ValkeyCluster], backups: &[ValkeyBackup]) -> Vec<Location> {
    // A backup's folder is `<path>/<namespace>/<cluster>/<name>`.
    let above = |folder: Location| Location {
        path: folder.path.rsplitn(4, '/').nth(3).unwrap_or_default().to_owned(),
        ..folder
    };
    let mut known: Vec<Location> = Vec::new();
    let of_backups = backups.iter().filter_map(folder_of).map(above);
    for found in clusters.iter().filter_map(of_cluster).chain(of_backups) {
        if !known.iter().any(|other| address(other) == address(&found)) {
            known.push(found);
        }
    }
    known
}

pub fn below(location: &Location, path: &str) -> Location {
    let path = format!("{}/{path}", location.path.trim_matches('/'));
    Location { path: path.trim_matches('/').to_owned(), ..location.clone() }
}

/// For people to read. It is the same whichever credentials lead there.
pub fn address(location: &Location) -> String {
    let (store, endpoint) = match location {
        Location { s3: Some(it), .. } => (format!("s3://{}", it.bucket), &it.endpoint),
        Location { gcs: Some(it), .. } => (format!("gs://{}", it.bucket), &it.endpoint),
        Location { azure: Some(it), .. } => {
            (format!("azure://{}/{}", it.account, it.container), &it.endpoint)
        }
        Location { claim, .. } => {
            (format!("pvc/{}", claim.clone().unwrap_or_default().name), &None)
        }
    };
    let folder = format!("{store}/{}", location.path.trim_matches('/'));
    let at = endpoint.as_ref().map(|url| format!(" at {url}")).unwrap_or_default();
    format!("{}{at}", folder.trim_end_matches('/'))
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn a_flawed_destination_is_named() {
        let sound = destination("{s3: {bucket: b}, path: /a/, credentialsSecret: s3}").unwrap();
        assert_eq!(address(&below(&sound, "ns/db")), "s3://b/a/ns/db");
        let flaws = [
            ("{s3: {bucket: b, endpont: 'http://a'}, credentialsSecret: s}", "no field s3.endpont"),
            ("{s3: {bucket: b}}", "needs credentialsSecret"),
            ("{path: a}", "exactly one"),
            ("s3://b", "expected struct"),
        ];
        for (text, words) in flaws {
            let error = destination(text).unwrap_err().to_string();
            assert!(error.contains(words), "{error}");
        }
    }

    #[test]
    fn only_complete_backups_make_their_destination_known() {
        let backup = |state: &str, claim: &str, path: &str| -> ValkeyBackup {
            let condition = json!({"type": state, "status": "True", "reason": "", "message": "", "lastTransitionTime": "2026-12-25T03:00:00Z"});
            let status = json!({"conditions": [condition], "location": {"claim": {"name": claim}, "path": path}});
            from_value(json!({"metadata": {}, "spec": {"cluster": "db"}, "status": status}))
                .unwrap()
        };
        let backups = [
            backup("Complete", "a", "ns/db/one.1"),
            backup("Complete", "a", "ns/db/two.2"),
            backup("Complete", "a", "x/y/ns/db/three.3"),
            backup("Ready", "b", "ns/db/four.4"),
        ];
        let found: Vec<_> = known(&[], &backups).iter().map(address).collect();
        assert_eq!(found, ["pvc/a", "pvc/a/x/y"]);
    }
}
