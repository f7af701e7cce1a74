//! What the copier is doing, and what following a source with it would cost.

use valkey_operator_api::{Comparison, Request};
use valkey_operator_contract::job::{CopyProgress, CopyState, Work};
use valkey_operator_resources::job::JobKind;
use valkey_operator_resources::keyring::CopyPhase;

use super::Facts;
use crate::snapshot::{Job, JobState, Member, Shard};

/// What a new copy would replace.
pub(crate) enum Loss<'a> {
    KeysOf(&'a Member),
    /// The copy of a source that has lost data, for this reason.
    Copy(&'a str),
}

impl Facts {
    pub(crate) fn copy_phase(&self) -> Option<CopyPhase> {
        self.secrets.copy.as_ref().map(|copy| copy.phase)
    }

    /// Whether the servers hold nothing but what it has written.
    pub(crate) fn is_copier_allowed(&self) -> bool {
        matches!(self.copy_phase(), Some(CopyPhase::FirstCopy | CopyPhase::Following))
    }

    /// Whether the primary's agent has found a source that replication cannot follow. A copy that it has made goes on.
    pub(crate) fn is_beyond_replication(&self, shard: &Shard) -> bool {
        let source = self.blueprint.source();
        shard.recorded_primary().is_some_and(|(primary, view)| {
            let asked = primary.agent.as_ref().and_then(|agent| agent.source.as_ref());
            let has_copy = view.info.source == source && view.info.is_synced_replica();
            !has_copy && asked.is_some_and(|asked| asked.endpoint == source && asked.needs_copier)
        })
    }

    /// The name of the source, if it is for the copier to follow and the servers follow none themselves.
    pub(crate) fn source_for_copier(&self) -> Option<String> {
        let shard = self.shard(0)?;
        let is_free = shard.record().is_none_or(|record| record.source.is_none());
        let is_needed = self.blueprint.needs_copier() || self.is_beyond_replication(shard);
        self.blueprint.source_name().filter(|_| is_free && is_needed)
    }

    /// The Job, unless it is that of an earlier copy.
    pub(crate) fn copy_job(&self) -> Option<&Job> {
        let id = &self.secrets.copy.as_ref()?.id;
        self.job(JobKind::Copy)
            .filter(|job| matches!(&job.work, Some(Work::Copy(task)) if task.id == *id))
    }

    /// Whether it has met something that it cannot copy.
    pub(crate) fn has_copier_stopped(&self) -> bool {
        self.is_copier_allowed()
            && self.copy_job().is_some_and(|job| matches!(job.state, JobState::Failed(_)))
    }

    pub(crate) fn copy_progress(&self) -> Option<&CopyProgress> {
        self.copy_job()?.copy_progress.as_ref()
    }

    /// What someone must give up before the copier can follow the spec's source.
    pub(crate) fn loss_by_copier(&self) -> Option<Loss<'_>> {
        let source = self.source_for_copier()?;
        let is_its_copy = self.is_copier_allowed()
            && self.secrets.copy.as_ref().is_some_and(|copy| copy.source == source);
        let may_have_keys = |member: &&Member| member.view().is_some_and(|view| view.info.keys > 0);
        match self.copy_progress().map(|progress| &progress.state) {
            // No client has seen any of it.
            _ if self.copy_phase() == Some(CopyPhase::FirstCopy) && !is_its_copy => None,
            _ if !is_its_copy => self.members().find(may_have_keys).map(Loss::KeysOf),
            Some(CopyState::Held(why)) => Some(Loss::Copy(why)),
            _ => None,
        }
    }

    /// Whether the request `accept-loss` is still needed to begin or end a copy.
    pub(crate) fn does_copier_need_consent(&self) -> bool {
        self.loss_by_copier().is_some()
            || self.has_copier_stopped()
            || (self.is_copier_allowed() && self.blueprint.spec.follow.is_none())
    }

    /// Status is its only record, so the request stays until that has the result.
    pub(crate) fn comparison(&self) -> Option<Comparison> {
        let last = self.previous.follow.as_ref().and_then(|follow| follow.comparison.clone());
        let Some(request) = self.requests.get(&Request::Compare).cloned() else { return last };
        let job = self.job(JobKind::Compare);
        let job = job.filter(|job| matches!(&job.work, Some(Work::Compare { request: theirs, .. }) if *theirs == request));
        let activity = job.and_then(|job| job.activity.clone()).unwrap_or_default();
        let (message, passed) = match job.map(|job| &job.state) {
            Some(JobState::Succeeded(report)) => (
                format!("the source takes no writes, and the copy has all {} keys", report.keys),
                Some(true),
            ),
            Some(JobState::Failed(why)) => (why.clone(), Some(false)),
            Some(JobState::Stuck(stuck)) => (stuck.finding().to_string(), None),
            // Its pod answers nothing while it starts, nor just after it has ended.
            _ if activity.text.is_empty() => match last {
                Some(last) if last.request == request && last.passed.is_none() => {
                    return Some(last);
                }
                _ => ("starting".to_owned(), None),
            },
            _ => (format!("{:.400}", activity.text), None),
        };
        let percent = activity.keys.map(|(done, all)| (done * 100 / all.max(1)) as u8);
        Some(Comparison { request, message, percent, passed })
    }
}
