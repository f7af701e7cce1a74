//! What every Job is made of, whichever work it does.

use k8s_openapi::api::batch::v1::{
    Job, JobSpec, PodFailurePolicy, PodFailurePolicyOnExitCodesRequirement, PodFailurePolicyRule,
};
use k8s_openapi::api::core::v1::{
    Container, PersistentVolumeClaimVolumeSource, PodSpec, PodTemplateSpec, ResourceRequirements,
    Volume,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use valkey_operator_api::{Location, label};
use valkey_operator_contract::job::{self, Task, Work};

use super::pod;
use super::store::store;
use crate::sizing::amounts;
use crate::{Blueprint, DesiredRevision, InvalidSpec, MANAGER, parts, settings, user_metadata};

/// Kubernetes waits 10 s before the first, and twice as long each time.
const RETRIES: i32 = 4;
/// Long enough to read the log. A restore that has failed is tried again then.
const KEPT_SECONDS: i32 = 3600;
const SMALLEST_RESTORE_MEMORY: u64 = 256 << 20;

/// `servers` is given if the Job must begin again when they change.
pub fn build(
    blueprint: &Blueprint,
    name: String,
    location: Option<&Location>,
    work: Work,
    servers: Option<&DesiredRevision>,
) -> Result<Job, InvalidSpec> {
    let (store, nowhere) = (location.map(store), Location::default());
    let location = location.unwrap_or(&nowhere);
    blueprint
        .check_service_account("serviceAccountName", location.service_account_name.as_ref())?;
    blueprint.check_servers_service_account()?;
    let settings = pod::settings(blueprint);
    let is_restore = !matches!(work, Work::Backup { .. } | Work::Serve);
    let (volumes, mounts): (Vec<_>, Vec<_>) = volumes(blueprint, location, is_restore)
        .map(|(volume, path)| (volume.clone(), parts::mount(&volume.name, path)))
        .unzip();
    let task = Task {
        host: blueprint.host(),
        port: blueprint.tls_service_port(),
        store,
        has_credentials: location.credentials_secret.is_some(),
        folder: location.path.trim_matches('/').to_owned(),
        work,
    };
    let container = Container {
        name: job::PROGRAM.into(),
        image: Some(blueprint.agent_image().into()),
        command: Some(vec![format!("/{}", job::PROGRAM)]),
        env: Some(vec![parts::variable(job::TASK, serde_json::json!(task).to_string())]),
        volume_mounts: Some(mounts),
        resources: Some(resources(blueprint, is_restore)),
        security_context: Some(parts::container_security(Some(&settings))),
        ..parts::restricted(blueprint)
    };
    let pod = PodSpec {
        containers: vec![container],
        volumes: Some(volumes),
        ..pod::spec(blueprint, &settings, location)
    };
    let labels = [
        (label::NAME, job::PROGRAM),
        (label::MANAGED_BY, MANAGER),
        (label::JOB_OF, &blueprint.name),
    ]
    .into_iter()
    .chain(
        (location.azure.is_some() && !task.has_credentials)
            .then_some(("azure.workload.identity/use", "true")),
    );
    let labels = Some(labels.map(|(key, value)| (key.to_owned(), value.to_owned())).collect());
    let own = ObjectMeta { labels: Clone::clone(&labels), ..ObjectMeta::default() };
    let template = PodTemplateSpec {
        metadata: Some(user_metadata::add(own, &pod::metadata(blueprint, &settings))),
        spec: Some(pod),
    };
    // A newer operator's image is no reason to begin again.
    let servers = servers.map(|servers| (&servers.spec_digest, &servers.settings_digest));
    let metadata = match (&blueprint.spec.jobs, &blueprint.spec.common_metadata) {
        // These count only where they are used, so that the revision of any other Job stays as it was.
        (None, None) => blueprint.versioned_metadata(name, &(&task, location, servers)),
        given => blueprint.versioned_metadata(name, &(&task, location, servers, given)),
    };
    let specific = blueprint.spec.jobs.as_ref().map(|jobs| &jobs.settings.metadata);
    Ok(Job {
        metadata: blueprint.with_user_metadata(ObjectMeta { labels, ..metadata }, specific),
        spec: Some(with_retries(template)),
        status: None,
    })
}

fn with_retries(template: PodTemplateSpec) -> JobSpec {
    let refused = PodFailurePolicyOnExitCodesRequirement {
        container_name: None,
        operator: "In".into(),
        values: vec![job::REFUSED],
    };
    JobSpec {
        template,
        backoff_limit: Some(RETRIES),
        pod_failure_policy: Some(PodFailurePolicy {
            rules: vec![PodFailurePolicyRule {
                action: "FailJob".into(),
                on_exit_codes: Some(refused),
                on_pod_conditions: None,
            }],
        }),
        ttl_seconds_after_finished: Some(KEPT_SECONDS),
        ..JobSpec::default()
    }
}

/// What restores or copies holds whole values, so it may need as much as a server.
fn resources(blueprint: &Blueprint, is_restore: bool) -> ResourceRequirements {
    if let Some(given) = blueprint.spec.jobs.as_ref().and_then(|jobs| jobs.resources.clone()) {
        return given;
    }
    let servers = || {
        let bytes = settings::memory_limit(blueprint).ok()??;
        Some(bytes.max(SMALLEST_RESTORE_MEMORY).to_string())
    };
    let limit = if is_restore { servers() } else { Some("128Mi".into()) };
    let needed = ResourceRequirements {
        requests: Some(amounts("100m", "64Mi")),
        limits: limit.map(|memory| amounts("2", &memory)),
        claims: None,
    };
    blueprint.sizing.resources(blueprint, needed)
}

fn volumes(
    blueprint: &Blueprint,
    location: &Location,
    read_only: bool,
) -> impl Iterator<Item = (Volume, &'static str)> {
    let (folder, file) = job::LOGIN;
    let login = parts::secret_volume(
        "login",
        blueprint.node_secret_name(),
        Some(vec![parts::secret_file(file)]),
    );
    let credentials = location
        .credentials_secret
        .clone()
        .map(|name| (parts::secret_volume("store", name, None), job::CREDENTIALS));
    let claim = location.claim.clone().map(|claim| {
        let source = PersistentVolumeClaimVolumeSource {
            claim_name: claim.name,
            read_only: read_only.then_some(true),
        };
        (
            Volume {
                name: "backups".into(),
                persistent_volume_claim: Some(source),
                ..Volume::default()
            },
            job::CLAIM,
        )
    });
    [(login, folder)].into_iter().chain(credentials).chain(claim)
}
