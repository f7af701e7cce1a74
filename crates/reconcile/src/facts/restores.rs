//! How far a restore or a drill is.

use valkey_operator_api::{DrillStatus, RestorePhase, RestoreStatus, reason};
use valkey_operator_contract::job::Report;
use valkey_operator_resources::annotation;
use valkey_operator_resources::job::{ClusterJob, JobKind};
use valkey_operator_resources::keyring::CopyPhase;

use super::Facts;
use crate::snapshot::{Job, JobState};
use crate::text::time;

impl Facts {
    /// Why no client can sign in, and until when.
    pub(crate) fn closure(&self) -> Option<(&'static str, &'static str)> {
        if self.is_restoring() {
            Some((reason::RESTORING, "the restore is complete"))
        } else if self.secrets.in_place_restores.phase() == Some(RestorePhase::BackingUp) {
            Some((reason::BACKING_UP, "the present data is backed up, and the restore is complete"))
        } else {
            (self.copy_phase() == Some(CopyPhase::FirstCopy))
                .then_some((reason::COPYING, "the first copy is complete"))
        }
    }

    /// Whether the Job was made for something else, or for other servers.
    pub(crate) fn is_outdated(&self, job: &Job, wanted: &ClusterJob) -> bool {
        let revision = |built: k8s_openapi::api::batch::v1::Job| {
            built.metadata.annotations?.remove(annotation::REVISION)
        };
        wanted.build(&self.blueprint).is_ok_and(|built| revision(built) != job.revision)
    }

    /// The restore Job's report, once clients may be let in.
    pub(crate) fn finished_restore(&self) -> Option<&Report> {
        let (files, job) = (self.restore.clone()?.ok()?, self.job(JobKind::Restore)?);
        let JobState::Succeeded(report) = &job.state else { return None };
        (!self.is_outdated(job, &ClusterJob::Restore(files))
            && self.holds_what_was_restored(report))
        .then_some(report)
    }

    /// Whether the primaries are those that the Job filled, or their replicas.
    pub(crate) fn holds_what_was_restored(&self, report: &Report) -> bool {
        let primaries = || self.views().filter(|view| view.owns_slots());
        let is_continued = |history: &String| {
            primaries().any(|view| {
                view.info.position.replication_id.starts_with(history)
                    || view.info.previous_replication_id.starts_with(history)
            })
        };
        report.histories.iter().all(is_continued)
    }

    /// The ID of `spec.restore`, unless this cluster has had it before.
    pub(crate) fn new_restore_id(&self) -> Option<&String> {
        let id = &self.blueprint.spec.restore.as_ref()?.id;
        (self.secrets.keyring.is_some() && !self.secrets.in_place_restores.ids.contains(id))
            .then_some(id)
    }

    pub(crate) fn restore_status(&self) -> Option<RestoreStatus> {
        let checking = |id: &String| RestoreStatus {
            id: id.clone(),
            phase: RestorePhase::Checking,
            safety_backup: None,
            message: None,
        };
        let last = &self.secrets.in_place_restores.last;
        let is_running = last.as_ref().is_some_and(|last| !last.phase.is_final());
        self.new_restore_id().filter(|_| !is_running).map(checking).or_else(|| last.clone())
    }

    /// Status is its only record, so a drill's Job stays until that has it.
    pub(crate) fn drill_status(&self) -> Option<DrillStatus> {
        let ended = || {
            let job = self.job(JobKind::Drill)?;
            let (backup, began) = (job.subject()?.to_owned(), Some(time(job.created)));
            let last = DrillStatus {
                backup,
                time: began.clone(),
                failure: None,
                ..self.previous.drill.clone().unwrap_or_default()
            };
            match &job.state {
                JobState::Succeeded(_) => Some(DrillStatus {
                    last_proven: Some(last.backup.clone()),
                    last_proven_time: began,
                    ..last
                }),
                // Retention may have removed it meanwhile, which says nothing about the backups.
                JobState::Failed(why) if self.backups.iter().any(|it| it.name == last.backup) => {
                    Some(DrillStatus { failure: Some(why.clone()), ..last })
                }
                _ => None,
            }
        };
        ended().or_else(|| self.previous.drill.clone())
    }
}
