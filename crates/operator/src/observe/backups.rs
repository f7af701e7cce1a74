//! A cluster's backups, and the one that it is being restored from.

use anyhow::Result;
use kube::ResourceExt;
use valkey_operator_api::{Location, condition};
use valkey_operator_reconcile::inventory;
use valkey_operator_reconcile::snapshot::{Backup, NoSource, Restoration};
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
            inventory::name_conflict(&live.metadata, blueprint)
                .map_or_else(|| Ok(caches.job(live)), Err)
        });
        Ok(Restoration {
            source,
            job: job.transpose(),
            is_outdated: wanted.is_some() && revisions[0] != revisions[1],
        })
    }

    fn origin(&self) -> Result<Location, NoSource> {
        let bootstrap = self.blueprint.spec.bootstrap.as_ref().ok_or(NoSource::Removed)?;
        let Some(name) = bootstrap.backup.as_ref().map(|backup| &backup.name) else {
            return Ok(bootstrap.location.clone().unwrap_or_default());
        };
        let found =
            self.context.caches.backups.get(
                &kube::runtime::reflector::ObjectRef::new(name).within(&self.blueprint.namespace),
            );
        let backup = found
            .as_ref()
            .and_then(|found| found.0.as_ref().ok())
            .ok_or_else(|| NoSource::Missing(name.clone()))?;
        match backup
            .condition(condition::COMPLETE)
            .and_then(|_| backup.status.as_ref()?.location.clone())
        {
            Some(location) => Ok(location),
            None if backup.is_finished() => Err(NoSource::Failed(name.clone())),
            None => Err(NoSource::Incomplete(name.clone())),
        }
    }
}
