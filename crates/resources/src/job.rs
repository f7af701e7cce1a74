//! The Jobs that back up, restore and copy.

mod build;
mod of_cluster;
mod pod;
pub mod serve;
mod store;

use std::collections::BTreeSet;

use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};
use valkey_operator_api::{Location, ValkeyBackup, ValkeyBackupSpec, ValkeyClusterSpec, label};
use valkey_operator_contract::digest;
use valkey_operator_contract::job::{Origin, Spared, Work};

use self::build::build;
pub use self::of_cluster::{ClusterJob, JobKind};
use crate::{Blueprint, InvalidSpec, MANAGER, annotation};

const DEFAULT_KEEP: u16 = 7;

/// It is unique, so that a resource that is created again never finds its predecessor's Job.
pub fn backup_name(backup: &ValkeyBackup) -> String {
    let (name, uid) = identity(backup);
    format!("{}-{uid:.8}", format!("{name:.54}").replace('.', "-"))
}

/// The last part of the backup's path.
pub fn folder_name(backup: &ValkeyBackup) -> String {
    let (name, uid) = identity(backup);
    format!("{name}.{uid:.8}")
}

fn identity(backup: &ValkeyBackup) -> (&str, &str) {
    (
        backup.metadata.name.as_deref().unwrap_or_default(),
        backup.metadata.uid.as_deref().unwrap_or_default(),
    )
}

/// The backup's own folder, if it or its cluster names a destination.
pub fn location(blueprint: &Blueprint, backup: &ValkeyBackup) -> Option<Location> {
    let destination = backup.spec.destination.as_ref().or(blueprint
        .spec
        .backup
        .as_ref()
        .map(|policy| &policy.destination))?;
    let path = format!(
        "{}/{}/{}/{}",
        destination.path.trim_matches('/'),
        blueprint.namespace,
        blueprint.name,
        folder_name(backup)
    );
    Some(Location { path: path.trim_start_matches('/').to_owned(), ..destination.clone() })
}

/// It is unique, because the backups of an earlier resource with this name may still be there.
pub fn scheduled_name(blueprint: &Blueprint, minute: &str) -> String {
    format!("{:.44}-{minute}-{:.5}", blueprint.name, blueprint.uid)
}

/// Whether a schedule made it, perhaps that of an earlier resource.
pub fn is_from_a_schedule(backup: &ValkeyBackup) -> bool {
    let labelled = |key| backup.metadata.labels.as_ref()?.get(key).map(String::as_str);
    let minute = identity(backup).0.rsplit('-').nth(1).unwrap_or_default();
    labelled(label::MANAGED_BY) == Some(MANAGER)
        && labelled(label::CLUSTER) == Some(&backup.spec.cluster)
        && minute.len() == "202612250300".len()
        && minute.bytes().all(|digit| digit.is_ascii_digit())
}

/// Whether this resource's schedule made it.
pub fn is_scheduled(blueprint: &Blueprint, backup: &ValkeyBackup) -> bool {
    is_from_a_schedule(backup) && identity(backup).0.ends_with(&format!("-{:.5}", blueprint.uid))
}

/// For the data that a restore replaces. It is in no series, so retention never removes it.
pub fn safety_backup_name(blueprint: &Blueprint, unix_seconds: i64) -> String {
    format!("{:.37}-before-restore-{unix_seconds}", blueprint.name)
}

/// One at the cluster's destination. It has no owner, so that it outlives the cluster.
pub fn own_backup(blueprint: &Blueprint, name: &str, is_scheduled: bool) -> Option<ValkeyBackup> {
    let policy = blueprint.spec.backup.as_ref()?;
    let spec = ValkeyBackupSpec {
        cluster: blueprint.name.clone(),
        destination: Some(policy.destination.clone()),
        keep: is_scheduled.then(|| scheduled_keep(blueprint)),
        deadline_seconds: None,
    };
    let metadata = ObjectMeta {
        owner_references: None,
        annotations: Some(
            annotation::NOT_ARGO_CDS.map(|(key, value)| (key.into(), value.into())).into(),
        ),
        ..blueprint.metadata(name.to_owned(), None)
    };
    Some(ValkeyBackup {
        metadata: blueprint.with_user_metadata(metadata, None),
        spec,
        status: None,
    })
}

pub fn scheduled_keep(blueprint: &Blueprint) -> u16 {
    let scheduled = blueprint.spec.backup.as_ref().filter(|policy| policy.schedule.is_some());
    scheduled.map_or(u16::MAX, |policy| policy.keep.unwrap_or(DEFAULT_KEEP))
}

/// A digest of the fields that decide whether the pod of a backup's Job is admitted and can start.
pub fn backup_revision(spec: &ValkeyClusterSpec) -> String {
    let fields = (&spec.pod, &spec.jobs, &spec.common_metadata, &spec.scheduling, &spec.resources);
    digest([serde_json::json!(fields).to_string()])
}

#[derive(Clone, Debug)]
pub struct BackupJob {
    pub backup: ValkeyBackup,
    pub location: Location,
    pub spared: Spared,
    pub recorded: BTreeSet<String>,
    pub must_exist: bool,
}

impl BackupJob {
    pub fn build(&self, blueprint: &Blueprint) -> Result<Job, InvalidSpec> {
        let Self { ref backup, ref location, spared, recorded, must_exist } = self.clone();
        let origin = Origin {
            namespace: blueprint.namespace.clone(),
            name: blueprint.name.clone(),
            uid: blueprint.uid.clone(),
        };
        // Anyone who may create a backup can make one that looks scheduled, so its own `keep` does not count.
        let (keep, manual_keep) = match is_scheduled(blueprint, backup) {
            true => (Some(scheduled_keep(blueprint)), None),
            false => (None, backup.spec.keep),
        };
        let work = Work::Backup { origin, keep, manual_keep, spared, recorded, must_exist };
        let mut job = build(blueprint, backup_name(backup), Some(location), work, None)?;
        let annotations = job.metadata.annotations.get_or_insert_default();
        annotations.insert(annotation::REVISION.into(), backup_revision(&blueprint.spec));
        let (name, uid) = identity(backup);
        job.metadata.owner_references = Some(vec![OwnerReference {
            kind: "ValkeyBackup".into(),
            name: name.into(),
            uid: uid.into(),
            ..blueprint.owner()
        }]);
        for metadata in job
            .spec
            .iter_mut()
            .flat_map(|spec| &mut spec.template.metadata)
            .chain([&mut job.metadata])
        {
            metadata.labels.get_or_insert_default().insert(label::BACKUP.into(), name.into());
        }
        Ok(job)
    }
}
