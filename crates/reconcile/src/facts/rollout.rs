//! Which pods are out of date, and how far a change may spread.
//!
//! A template reaches any pod that is re-created. So a new one is in place just long enough to make
//! one replica, the canary, and comes back for good once that is in sync.

mod blockers;

use std::collections::BTreeSet;
use std::time::Duration;

use valkey_operator_contract::Outcome;
use valkey_operator_resources::workload::storage;

use super::Facts;
use crate::snapshot::{Member, PodRevision, Shard, Timer};
use crate::step::Verdict;

/// A drain leaves a pod unschedulable for a moment too.
const STUCK: Duration = Duration::from_secs(15);

/// The state of the present spec's change.
#[derive(Clone, Debug)]
pub struct Rollout {
    /// Why the change goes nowhere for now.
    pub blocker: Option<Verdict>,
    /// A pod serves with the change.
    pub is_proven: bool,
    /// The name of a pod that has the change and does not serve yet.
    pub canary: Option<String>,
    reached: BTreeSet<u16>,
}

impl Rollout {
    /// Whether the shard's template is to follow the spec now.
    pub fn reaches(&self, shard: &Shard) -> bool {
        self.reached.contains(&shard.index)
    }

    pub fn reaches_none(&self) -> bool {
        self.reached.is_empty()
    }
}

impl Facts {
    /// Absent while the spec is invalid.
    pub(crate) fn rollout(&self) -> Option<&Rollout> {
        self.rollout.as_ref()
    }

    pub(super) fn find_rollout(&self) -> Option<Rollout> {
        let desired = self.desired.as_ref().ok()?;
        let is_rolling = self.members().any(|member| self.is_stale(member));
        // A new agent comes along with a rolling update, and is tried on the canary like the rest of it.
        let has_change = |member: &&Member| {
            self.is_fresh(member)
                && (!is_rolling
                    || member.pod.as_ref().is_some_and(|pod| self.has_our_agent(&pod.revision)))
        };
        let is_proven = self
            .shards_with_data()
            .flat_map(|shard| self.in_sync(shard))
            .filter(has_change)
            .any(Member::is_ready);
        let canary =
            self.shards_with_data().flat_map(Shard::kept).find(has_change).filter(|_| !is_proven);

        let behind = self
            .shards_with_data()
            .filter(|shard| shard.kept().any(|member| self.is_stale(member)));
        let is_stuck = |shard: &Shard| shard.kept().any(|member| self.is_stuck(member));
        let first = behind
            .min_by_key(|shard| (!self.has_current_template(shard), !is_stuck(shard)))
            .filter(|shard| {
                let has_replica_to_replace = self.primary(shard).is_some()
                    && shard.kept().all(|member| {
                        self.is_in_sync(shard, member) || self.is_outdated_pod(member)
                    });
                canary.is_none()
                    && (self.has_current_template(shard)
                        || is_stuck(shard)
                        || has_replica_to_replace)
            });
        let blocker = self.blocker(desired);
        let is_reached = |shard: &&Shard| {
            let has_nothing_to_lose =
                self.is_empty_shard(shard) || (self.primary(shard).is_none() && is_stuck(shard));
            let gets_the_canary = first.is_some_and(|first| first.index == shard.index);
            let is_held = shard.kept().any(|member| self.is_replacement_held(member))
                && !shard.kept().any(|member| self.is_stale(member));
            blocker.is_none()
                && !is_held
                && (!self.is_formed() || is_proven || has_nothing_to_lose || gets_the_canary)
        };
        Some(Rollout {
            reached: self.shards.iter().filter(is_reached).map(|shard| shard.index).collect(),
            canary: canary.map(|member| member.name.clone()),
            blocker,
            is_proven,
        })
    }

    /// Whether the member's pod must be replaced, and need not wait for the maintenance window.
    pub(crate) fn is_stale(&self, member: &Member) -> bool {
        self.is_outdated_pod(member) && !self.is_replacement_held(member)
    }

    pub(crate) fn is_outdated_pod(&self, member: &Member) -> bool {
        let (Some(pod), Ok(desired)) = (&member.pod, &self.desired) else { return false };
        let is_unresponsive = member.view().is_none()
            && self.has_lasted(Timer::Unanswered(member.id), STUCK)
            && member.agent.is_some();
        let has_old_settings = pod.revision.settings != desired.settings_digest;
        pod.revision.spec_digest != desired.spec_digest
            || pod.marked_for_restart
            || member.is_losing_its_volume()
            || matches!(self.dry_run_outcome(member), Some(Outcome::NeedsRestart(_)))
            || (has_old_settings && (member.cannot_start() || is_unresponsive || !self.is_formed()))
            || (!self.has_our_agent(&pod.revision)
                && member.cannot_start()
                && (self.is_stuck(member) || !self.is_formed()))
    }

    /// Between the two is a pod whose agent has yet to try new settings.
    pub(crate) fn is_fresh(&self, member: &Member) -> bool {
        member.pod.as_ref().is_some_and(|pod| self.is_of_spec(&pod.revision) && !pod.terminating)
            && !self.is_outdated_pod(member)
    }

    pub(crate) fn has_current_template(&self, shard: &Shard) -> bool {
        shard.stateful_set().is_some_and(|stateful_set| {
            self.is_of_spec(&stateful_set.template)
                && (self.has_our_agent(&stateful_set.template)
                    || !shard.kept().any(|member| self.is_stale(member)))
        })
    }

    /// Whether the shard's StatefulSet is to get PVCs, or to lose them.
    pub(crate) fn changes_persistence(&self, shard: &Shard) -> bool {
        shard.stateful_set().is_some_and(|stateful_set| {
            stateful_set.storage.is_some() != storage(&self.blueprint).is_some()
        })
    }

    /// Kubernetes re-creates a shard's pods from the lowest ordinal up, and stops at one that lacks
    /// its PVC. So such pods must be replaced in that order.
    pub(crate) fn lacks_pvcs(&self, shard: &Shard) -> bool {
        self.blueprint.spec.persistence.is_some()
            && shard.kept().any(|member| member.pod.as_ref().is_some_and(|pod| !pod.mounts_pvc))
    }

    /// What the member's agent made of the spec's settings.
    pub(crate) fn dry_run_outcome<'a>(&self, member: &'a Member) -> Option<&'a Outcome> {
        let dry_run = member.agent.as_ref()?.dry_run.as_ref()?;
        (dry_run.settings == self.desired.as_ref().ok()?.settings_digest)
            .then_some(&dry_run.outcome)
    }

    pub(super) fn is_of_spec(&self, revision: &PodRevision) -> bool {
        self.desired.as_ref().is_ok_and(|desired| {
            revision.spec_digest == desired.spec_digest
                && revision.settings == desired.settings_digest
        })
    }

    pub(crate) fn has_our_agent(&self, revision: &PodRevision) -> bool {
        revision.agent_image == self.blueprint.agent_image()
    }

    pub(super) fn is_stuck(&self, member: &Member) -> bool {
        member.cannot_start() && self.has_lasted(Timer::Down(member.id), STUCK)
    }
}
