//! The Jobs that a cluster has at most one of.

use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{Container, PodSpec};
use serde::{Deserialize, Serialize};
use valkey_operator_api::Location;
use valkey_operator_contract::job::{CopyTask, PROGRAM, SCRATCH, ScratchServer, Target, Work};
use valkey_operator_contract::path;

use super::build::build;
use crate::keyring::{Files, LiveCopy};
use crate::pod::{AGENT_CONTAINER, AGENT_VOLUME};
use crate::{Blueprint, DesiredRevision, InvalidSpec, modules, parts, settings};

/// Valkey's own default, like the next.
const DEFAULT_BULK_LIMIT: u64 = 512 << 20;
const DEFAULT_QUERY_LIMIT: u64 = 1 << 30;
const SCRATCH_VOLUME: &str = "scratch";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum JobKind {
    Restore,
    Check,
    Drill,
    Copy,
    Compare,
}

impl JobKind {
    pub fn word(self) -> &'static str {
        match self {
            Self::Restore => "restore",
            Self::Check => "check",
            Self::Drill => "drill",
            Self::Copy => "copy",
            Self::Compare => "compare",
        }
    }

    pub fn name(self, blueprint: &Blueprint) -> String {
        format!("{}-{}", blueprint.name, self.word())
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub enum ClusterJob {
    /// Replaces whatever the servers hold.
    Restore(Files),
    /// Finds out on a scratch server whether that would succeed.
    Check(Files),
    Drill {
        backup: String,
        location: Location,
    },
    Copy {
        copy: LiveCopy,
        keyring_serial: u64,
        generation: i64,
    },
    /// With no `copy`, the primary is a replica of the source.
    Compare {
        request: String,
        copy: Option<String>,
    },
}

impl ClusterJob {
    pub fn kind(&self) -> JobKind {
        match self {
            Self::Restore(_) => JobKind::Restore,
            Self::Check(_) => JobKind::Check,
            Self::Drill { .. } => JobKind::Drill,
            Self::Copy { .. } => JobKind::Copy,
            Self::Compare { .. } => JobKind::Compare,
        }
    }

    pub fn build(&self, blueprint: &Blueprint) -> Result<Job, InvalidSpec> {
        let (desired, spec) = (blueprint.desired_revision()?, &blueprint.spec);
        let largest_value = largest_value(&desired);
        let scratch = |room| ScratchServer {
            settings: desired.settings.clone(),
            is_cluster: !blueprint.is_replication_mode(),
            largest_value,
            room,
        };
        let (location, work) = match self.clone() {
            Self::Restore(Files { id, location, names }) => {
                let target = Target { shards: spec.shards, replicas: spec.replicas, largest_value };
                (Some(location), Work::Restore { id, files: names, target })
            }
            Self::Check(Files { id, location, names }) => {
                let server = scratch(desired.capacity.map(|bytes| (spec.shards, bytes)));
                (
                    Some(location),
                    Work::Check { subject: id.unwrap_or_default(), files: names, server },
                )
            }
            Self::Drill { backup, location } => (
                Some(location),
                Work::Check { subject: backup, files: Vec::new(), server: scratch(None) },
            ),
            Self::Copy { copy: LiveCopy { id, source, .. }, keyring_serial, generation } => (
                None,
                Work::Copy(CopyTask { id, source, largest_value, keyring_serial, generation }),
            ),
            Self::Compare { request, copy } => {
                (None, Work::Compare { compares_keys: !request.starts_with("lag"), request, copy })
            }
        };
        // Other servers may take a backup that these refused.
        let mut job =
            build(blueprint, self.kind().name(blueprint), location.as_ref(), work, Some(&desired))?;
        let spec = job.spec.get_or_insert_default();
        match self.kind() {
            JobKind::Check | JobKind::Drill => {
                add_server(blueprint, spec.template.spec.get_or_insert_default())
            }
            // It runs for months, and stays stopped until its cause has been dealt with.
            JobKind::Copy => {
                (spec.backoff_limit, spec.ttl_seconds_after_finished) = (Some(i32::MAX), None)
            }
            JobKind::Restore | JobKind::Compare => {}
        }
        Ok(job)
    }
}

fn largest_value(desired: &DesiredRevision) -> u64 {
    let limit =
        |name, default| desired.settings.get(&[name]).and_then(settings::size).unwrap_or(default);
    limit("proto-max-bulk-len", DEFAULT_BULK_LIMIT)
        .min(limit("client-query-buffer-limit", DEFAULT_QUERY_LIMIT))
}

/// Runs the Job in the servers' image, with their modules. Our programs are static, so they are copied in.
fn add_server(blueprint: &Blueprint, pod: &mut PodSpec) {
    let Some(job) = pod.containers.first_mut() else { return };
    let (agent, program) =
        (format!("/{}", path::AGENT_PROGRAM), format!("{}/{PROGRAM}", path::AGENT));
    let programs = parts::mount(AGENT_VOLUME, path::AGENT);
    let install = |name: &str, arguments: &[&str]| Container {
        name: name.into(),
        command: Some([&*agent].iter().chain(arguments).map(ToString::to_string).collect()),
        volume_mounts: Some(vec![programs.clone()]),
        env: None,
        ..job.clone()
    };
    let ours = [
        install(AGENT_CONTAINER, &["install", path::AGENT]),
        install("install-backup", &["copy", &format!("/{PROGRAM}"), &program]),
    ];
    let modules = modules::init_containers(blueprint).map(|it| Container {
        resources: job.resources.clone(),
        security_context: job.security_context.clone(),
        ..it
    });
    pod.init_containers = Some(ours.into_iter().chain(modules).collect());
    (job.image, job.command) = (Some(blueprint.container_image()), Some(vec![program]));
    job.volume_mounts
        .get_or_insert_default()
        .extend([programs, parts::mount(SCRATCH_VOLUME, SCRATCH)]);
    let has_a_module =
        |name: &String| blueprint.spec.modules.iter().any(|it| it.volume.as_ref() == Some(name));
    let of_modules =
        blueprint.spec.pod.iter().flat_map(|pod| &pod.volumes).filter(|it| has_a_module(&it.name));
    let scratch = [AGENT_VOLUME, SCRATCH_VOLUME].map(|name| parts::scratch(name, None));
    pod.volumes.get_or_insert_default().extend(scratch.into_iter().chain(of_modules.cloned()));
}
