//! Which pods are out of date, and how far a change may spread.
//!
//! A template reaches any pod that is re-created. So a new one is in place just long enough to make
//! one replica, the canary, and comes back for good once that is in sync.

mod objections;

use std::time::Duration;

use valkey_operator_contract::Outcome;
use valkey_operator_resources::workload::storage;

use crate::memory::Sign;
use crate::snapshot::{Make, Member, Shard};
use crate::{Snapshot, Verdict};

/// A drain leaves a pod unschedulable for a moment too.
const STUCK: Duration = Duration::from_secs(15);

/// The state of the present spec's change, worked out once for a stage.
pub struct Rollout<'a> {
    snapshot: &'a Snapshot,
    /// Why the change goes nowhere for now.
    pub objection: Option<Verdict>,
    /// A pod serves with the change.
    pub is_proven: bool,
    /// A pod has the change and does not serve yet.
    pub canary: Option<&'a Member>,
    /// The shard that is to get the canary.
    first: Option<u16>,
}

impl<'a> Rollout<'a> {
    /// Whether the shard's template is to follow the spec now.
    pub fn reaches(&self, shard: &Shard) -> bool {
        let snapshot = self.snapshot;
        let has_nothing_to_lose = snapshot.is_vacant(shard)
            || (snapshot.primary(shard).is_none()
                && shard.kept().any(|member| snapshot.is_stuck(member)));
        self.objection.is_none()
            && (!snapshot.is_formed()
                || self.is_proven
                || has_nothing_to_lose
                || self.first == Some(shard.index))
    }
}

impl Snapshot {
    pub(crate) fn rollout(&self) -> Option<Rollout<'_>> {
        let edition = self.edition.as_ref().ok()?;
        let is_rolling = self.members().any(|member| self.is_stale(member));
        // A new agent comes along with a roll, and is on trial like the rest of it.
        let has_change = |member: &&Member| {
            self.is_fresh(member)
                && (!is_rolling
                    || member.pod.as_ref().is_some_and(|pod| self.has_our_agent(&pod.make)))
        };
        let is_proven = self
            .holders()
            .flat_map(|shard| self.in_sync(shard))
            .filter(has_change)
            .any(Member::is_ready);
        let canary = self.holders().flat_map(Shard::kept).find(has_change).filter(|_| !is_proven);

        let behind =
            self.holders().filter(|shard| shard.kept().any(|member| self.is_stale(member)));
        let is_stuck = |shard: &Shard| shard.kept().any(|member| self.is_stuck(member));
        let first = behind
            .min_by_key(|shard| (!self.has_current_template(shard), !is_stuck(shard)))
            .filter(|shard| {
                let has_replica_to_replace = self.primary(shard).is_some()
                    && shard
                        .kept()
                        .all(|member| self.is_in_sync(shard, member) || self.is_stale(member));
                canary.is_none()
                    && (self.has_current_template(shard)
                        || is_stuck(shard)
                        || has_replica_to_replace)
            });
        Some(Rollout {
            snapshot: self,
            objection: self.objection(edition),
            is_proven,
            canary,
            first: first.map(|shard| shard.index),
        })
    }

    /// Whether the member's pod must be replaced.
    pub(crate) fn is_stale(&self, member: &Member) -> bool {
        let (Some(pod), Ok(edition)) = (&member.pod, &self.edition) else { return false };
        let is_mute = member.view().is_none()
            && self.has_lasted(Sign::Unanswered(member.id), STUCK)
            && member.agent.is_some();
        let has_old_settings = pod.make.settings != edition.settings_digest;
        pod.make.revision != edition.revision
            || pod.condemned
            || member.is_losing_its_volume()
            || matches!(self.verdict_of(member), Some(Outcome::NeedsRestart(_)))
            || (has_old_settings && (member.cannot_start() || is_mute || !self.is_formed()))
            || (!self.has_our_agent(&pod.make)
                && member.cannot_start()
                && (self.is_stuck(member) || !self.is_formed()))
    }

    /// Between the two is a pod whose agent has yet to try new settings.
    pub(crate) fn is_fresh(&self, member: &Member) -> bool {
        member.pod.as_ref().is_some_and(|pod| self.is_of_spec(&pod.make) && !pod.terminating)
            && !self.is_stale(member)
    }

    pub(crate) fn has_current_template(&self, shard: &Shard) -> bool {
        shard.workload().is_some_and(|workload| {
            self.is_of_spec(&workload.template)
                && (self.has_our_agent(&workload.template)
                    || !shard.kept().any(|member| self.is_stale(member)))
        })
    }

    /// Whether the shard's StatefulSet is to get claims, or to lose them.
    pub(crate) fn changes_persistence(&self, shard: &Shard) -> bool {
        shard.workload().is_some_and(|workload| {
            workload.storage.is_some() != storage(&self.blueprint).is_some()
        })
    }

    /// Kubernetes re-creates a shard's pods from the lowest ordinal up, and stops at one that lacks
    /// its claim. So such pods must be replaced in that order.
    pub(crate) fn lacks_claims(&self, shard: &Shard) -> bool {
        self.blueprint.spec.persistence.is_some()
            && shard.kept().any(|member| member.pod.as_ref().is_some_and(|pod| !pod.mounts_claim))
    }

    /// What the member's agent made of the spec's settings.
    pub(crate) fn verdict_of<'a>(&self, member: &'a Member) -> Option<&'a Outcome> {
        let trial = member.agent.as_ref()?.trial.as_ref()?;
        (trial.settings == self.edition.as_ref().ok()?.settings_digest).then_some(&trial.outcome)
    }

    fn is_of_spec(&self, make: &Make) -> bool {
        self.edition.as_ref().is_ok_and(|edition| {
            make.revision == edition.revision && make.settings == edition.settings_digest
        })
    }

    fn has_our_agent(&self, make: &Make) -> bool {
        make.agent_image == self.blueprint.agent_image()
    }

    fn is_stuck(&self, member: &Member) -> bool {
        member.cannot_start() && self.has_lasted(Sign::Down(member.id), STUCK)
    }
}

impl Member {
    /// The volume goes when the pod does, which had better be while there is another copy.
    pub(crate) fn is_losing_its_volume(&self) -> bool {
        self.pod.as_ref().is_some_and(|pod| pod.mounts_claim)
            && self.claim.as_ref().is_some_and(|claim| claim.terminating)
    }

    pub(crate) fn cannot_start(&self) -> bool {
        self.view().is_none() && self.pod.as_ref().is_some_and(|pod| pod.trouble.is_some())
    }

    pub(crate) fn can_try_settings(&self) -> bool {
        self.agent.is_some()
            && !self.is_terminating()
            && self.view().is_some_and(|view| view.info.loading.is_none())
    }
}
