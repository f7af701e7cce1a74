//! A cluster's backups, those that it is to be restored from, and its Jobs.

use std::collections::BTreeMap;

use anyhow::Result;
use kube::runtime::reflector::ObjectRef;
use valkey_operator_api::{Bootstrap, Location, condition};
use valkey_operator_reconcile::inventory;
use valkey_operator_reconcile::snapshot::{Backup, Job, NameConflict, NoSource, RestoreSource};
use valkey_operator_resources::job::JobKind;
use valkey_operator_resources::keyring::{Files, Keyring};

use super::Source;
use crate::job_progress;
use crate::links::Tunnel;

impl Source<'_> {
    pub(super) fn backups(&self) -> Vec<Backup> {
        let all = self.context.caches.backups_in(&self.blueprint.namespace);
        inventory::backups(all.iter().flat_map(|backup| &backup.0), self.blueprint)
    }

    /// Those that may be needed are looked for beyond the cache, where someone else's could have their name.
    pub(super) async fn jobs(
        &self,
        keyring: Option<&Keyring>,
        tunnel: Option<&Tunnel>,
    ) -> Result<BTreeMap<JobKind, Result<Job, NameConflict>>> {
        let (blueprint, caches, mut jobs) = (self.blueprint, &self.context.caches, BTreeMap::new());
        let is_new = |keyring: &Keyring| {
            blueprint
                .spec
                .restore
                .as_ref()
                .is_some_and(|it| !keyring.in_place_restores.ids.contains(&it.id))
        };
        let kinds = [
            (JobKind::Restore, keyring.is_some_and(Keyring::is_restoring)),
            (JobKind::Check, keyring.is_some_and(is_new)),
            (JobKind::Copy, keyring.is_some_and(|keyring| keyring.copy.is_some())),
            (JobKind::Drill, false),
            (JobKind::Compare, false),
        ];
        for (kind, is_needed) in kinds {
            let live = match is_needed {
                true => self.find(&caches.jobs, kind.name(blueprint)).await?,
                false => self.cached(&caches.jobs, &kind.name(blueprint)),
            };
            let Some(live) = live else { continue };
            let mut job = caches.job(&live);
            match kind {
                JobKind::Copy => job.copy_progress = job_progress::json(&job, tunnel).await,
                JobKind::Compare | JobKind::Restore => {
                    job.activity = job_progress::json(&job, tunnel).await
                }
                JobKind::Check | JobKind::Drill => {}
            }
            jobs.insert(
                kind,
                inventory::name_conflict(&live.metadata, blueprint).map_or(Ok(job), Err),
            );
        }
        Ok(jobs)
    }

    /// What the servers are being filled from, if they are.
    pub(super) fn restore(&self, keyring: Option<&Keyring>) -> Option<RestoreSource> {
        let checked =
            keyring.filter(|keyring| keyring.is_restoring())?.in_place_restores.checked.clone();
        let bootstrap =
            || self.files(None, self.blueprint.spec.bootstrap.clone().ok_or(NoSource::Removed)?);
        Some(checked.map_or_else(bootstrap, Ok))
    }

    pub(super) fn requested_restore(&self) -> Option<RestoreSource> {
        let restore = self.blueprint.spec.restore.as_ref()?;
        Some(self.files(Some(restore.id.clone()), restore.source()))
    }

    fn files(&self, id: Option<String>, source: Bootstrap) -> RestoreSource {
        let location = match &source.backup {
            Some(backup) => self.location_of(&backup.name)?,
            None => source.location.unwrap_or_default(),
        };
        Ok(Files { id, location, names: source.files })
    }

    fn location_of(&self, name: &str) -> Result<Location, NoSource> {
        let found = self
            .context
            .caches
            .backups
            .get(&ObjectRef::new(name).within(&self.blueprint.namespace));
        let backup = found
            .as_ref()
            .and_then(|found| found.0.as_ref().ok())
            .ok_or_else(|| NoSource::Missing(name.to_owned()))?;
        match backup
            .condition(condition::COMPLETE)
            .and_then(|_| backup.status.as_ref()?.location.clone())
        {
            Some(location) => Ok(location),
            None if backup.is_finished() => Err(NoSource::Failed(name.to_owned())),
            None => Err(NoSource::Incomplete(name.to_owned())),
        }
    }
}
