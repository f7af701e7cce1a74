//! A cluster's backups, and the one that it is being restored from.

use anyhow::Result;
use kube::ResourceExt;
use valkey_operator_api::{Location, condition, reason};
use valkey_operator_plan::{Finding, Severity};
use valkey_operator_reconcile::inventory;
use valkey_operator_reconcile::snapshot::{Backup, Restoration};
use valkey_operator_resources::{annotation, job};

use super::Source;

impl Source<'_> {
    pub(super) fn backups(&self) -> Vec<Backup> {
        let all = self.context.caches.backups_in(&self.blueprint.namespace);
        inventory::backups(all.iter().flat_map(|backup| &backup.0), self.blueprint)
    }

    pub(super) async fn restoration(&self) -> Result<Restoration> {
        let (blueprint, caches) = (self.blueprint, &self.context.caches);
        let (source, live) =
            (self.origin(), self.find(&caches.jobs, job::restore_name(blueprint)).await?);
        let wanted =
            source.as_ref().ok().and_then(|location| job::restore(blueprint, location).ok());
        let revisions = [live.as_deref(), wanted.as_ref()]
            .map(|job| job?.annotations().get(annotation::REVISION));
        let job = live.as_deref().map(|live| {
            inventory::obstacle(&live.metadata, blueprint).map_or_else(|| Ok(caches.job(live)), Err)
        });
        Ok(Restoration {
            source,
            job: job.transpose(),
            is_outdated: wanted.is_some() && revisions[0] != revisions[1],
        })
    }

    fn origin(&self) -> Result<Location, (Severity, Finding)> {
        let blocked = |evidence: String| {
            let fix =
                "Name a complete backup in spec.bootstrap, or delete this resource to start empty.";
            (Severity::Blocked, Finding::new(reason::RESTORE_FAILED, evidence).fix(fix))
        };
        let bootstrap = self.blueprint.spec.bootstrap.as_ref().ok_or_else(|| {
            blocked("spec.bootstrap was removed before the restore was complete".to_owned())
        })?;
        let Some(name) = bootstrap.backup.as_ref().map(|backup| &backup.name) else {
            return Ok(bootstrap.location.clone().unwrap_or_default());
        };
        let found =
            self.context.caches.backups.get(
                &kube::runtime::reflector::ObjectRef::new(name).within(&self.blueprint.namespace),
            );
        let backup = found.as_ref().and_then(|found| found.0.as_ref().ok()).ok_or_else(|| {
            blocked(format!("ValkeyBackup {name} does not exist in this namespace"))
        })?;
        match backup
            .condition(condition::COMPLETE)
            .and_then(|_| backup.status.as_ref()?.location.clone())
        {
            Some(location) => Ok(location),
            None if backup.is_finished() => Err(blocked(format!("ValkeyBackup {name} has failed"))),
            None => Err((
                Severity::Waiting,
                Finding::new(reason::RESTORING, format!("ValkeyBackup {name} is not complete yet")),
            )),
        }
    }
}
