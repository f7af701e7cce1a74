//! The Job through which the plugin reads and writes a store. It may be for a cluster that does not exist.

use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use valkey_operator_api::{Location, label};
use valkey_operator_contract::digest;
use valkey_operator_contract::job::{self, Work, files};

use super::build::build;
use crate::{Blueprint, InvalidSpec, parts};

/// Ends a Job whose pod never starts. The plugin lifts it once the pod runs, because that ends by itself.
pub const START_SECONDS: u16 = 300;
/// Long enough for the plugin to read why it failed.
const KEPT_SECONDS: i32 = 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Read,
    Write,
}

/// It is placed and signs in as a backup's Job is, so what admits the one admits the other.
pub fn job(
    blueprint: &Blueprint,
    location: &Location,
    access: Access,
    token: &str,
) -> Result<Job, InvalidSpec> {
    let mut job = build(blueprint, String::new(), Some(location), Work::Serve, None)?;
    let spec = job.spec.get_or_insert_default();
    spec.backoff_limit = Some(0);
    spec.active_deadline_seconds = Some(START_SECONDS.into());
    spec.ttl_seconds_after_finished = Some(KEPT_SECONDS);

    // The operator is to take no notice of it, and it has no business with the servers.
    for metadata in [spec.template.metadata.get_or_insert_default(), &mut job.metadata] {
        let labels = metadata.labels.get_or_insert_default();
        labels.remove(label::JOB_OF);
        labels.insert(label::MANAGED_BY.into(), "kubectl-valkey".into());
    }
    job.metadata = ObjectMeta {
        generate_name: Some("valkey-files-".into()),
        labels: job.metadata.labels.take(),
        annotations: job.metadata.annotations.take(),
        ..ObjectMeta::default()
    };
    let pod = spec.template.spec.get_or_insert_default();
    for container in &mut pod.containers {
        let token = parts::variable(files::TOKEN_DIGEST, digest([token]));
        container.env.get_or_insert_default().push(token);
        let mounts = container.volume_mounts.get_or_insert_default();
        for login in mounts.extract_if(.., |mount| mount.mount_path == job::LOGIN.0) {
            pod.volumes.get_or_insert_default().retain(|volume| volume.name != login.name);
        }
    }
    for claim in pod.volumes.iter_mut().flatten().flat_map(|it| &mut it.persistent_volume_claim) {
        claim.read_only = (access == Access::Read).then_some(true);
    }
    Ok(job)
}
