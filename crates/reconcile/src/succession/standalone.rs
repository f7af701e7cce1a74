//! The same question with cluster mode off, where the operator is the one authority.

use std::cmp::Reverse;
use std::time::Duration;

use valkey_topology::NodeView;
use valkey_topology::guard::{Disk, FENCE_LAG, GRANT};

use super::{MARGIN, Succession};
use crate::Snapshot;
use crate::memory::Sign;
use crate::snapshot::{Member, PodRole, Shard};

/// Valkey counts a replica's lag in whole seconds, once a second.
const FENCE: Duration = FENCE_LAG.saturating_add(Duration::from_secs(2));

impl Snapshot {
    pub(super) fn standalone_succession<'a>(&'a self, shard: &'a Shard) -> Succession<'a> {
        if shard.live().any(|(_, view)| view.info.handing_over) {
            return Succession::Pending;
        }
        let accepted = self.accepts_loss(shard);
        let best = self.heir_apparent(shard, accepted);
        match (self.unseen_leader(shard).filter(|_| !accepted), best) {
            // Cutting a primary off is worth it only if another can take its place.
            (Some(old), Succession::Crown(..)) => self.fence_off(shard, old).unwrap_or(best),
            (Some(old), _) => Succession::MayBeAlive(old),
            // Kubernetes' word that a container is down can be old. A primary that is heard is not dead.
            (None, _) if !accepted && self.is_fed_from_elsewhere(shard) => Succession::Pending,
            (None, best) => best,
        }
    }

    /// A member that may be primary where we cannot see it. No other can be: each starts as a replica.
    fn unseen_leader<'a>(&self, shard: &'a Shard) -> Option<&'a Member> {
        let lead = shard.lead();
        let may_lead = |ordinal| {
            lead.as_ref().is_none_or(|lead| lead.primary == ordinal || lead.heir == Some(ordinal))
        };
        shard
            .members
            .iter()
            .find(|member| may_lead(member.id.ordinal) && !self.is_accounted_for(member))
    }

    fn is_fed_from_elsewhere(&self, shard: &Shard) -> bool {
        shard.followers_of_the_absent().any(NodeView::is_fed)
    }

    /// What remains to be done before `old` is sure to take no more writes.
    fn fence_off<'a>(&self, shard: &'a Shard, old: &'a Member) -> Option<Succession<'a>> {
        let term = shard.lead().map_or(0, |lead| lead.term);
        let unseen = self.unseen(shard);
        // Two unseen members could be a primary and the replica that keeps its fence open.
        let can_fence = self.blueprint.spec.replicas > 0 && (unseen <= 1 || !self.is_fenced());
        let has_run_out = self.has_lasted(Sign::Deserted(shard.index), FENCE)
            && self.has_lasted(Sign::Leaderless(shard.index), self.grant_left());
        if !can_fence || self.is_fed_from_elsewhere(shard) {
            Some(Succession::MayBeAlive(old))
        } else if shard.deposed() < Some(term) {
            Some(Succession::Depose(term))
        } else if !self.is_detached(shard) {
            Some(Succession::Detach)
        } else {
            (self.is_fenced() && !has_run_out).then_some(Succession::Pending)
        }
    }

    /// How long after it was last seen a primary may still hold a grant. An earlier operator may have given one.
    fn grant_left(&self) -> Duration {
        if self.has_lasted(Sign::Ungranted, GRANT + MARGIN) {
            Duration::ZERO
        } else {
            GRANT + MARGIN
        }
    }

    /// Whether no replica that we see would keep the old primary's fence open, should it return.
    pub(super) fn is_detached(&self, shard: &Shard) -> bool {
        let unseen = self.unseen(shard);
        (unseen <= 1 || !self.is_fenced())
            && shard.deposed() >= Some(shard.lead().map_or(0, |lead| lead.term))
            && shard.live().all(|(_, view)| view.is_detached())
    }

    /// The member with the best copy, once no better one is worth waiting for.
    fn heir_apparent<'a>(&'a self, shard: &'a Shard, accepted: bool) -> Succession<'a> {
        let recorded = shard.lead().and_then(|lead| shard.member_at(lead.primary));
        let is_recorded =
            |member: &Member| recorded.is_some_and(|recorded| recorded.id == member.id);
        let fit = || {
            shard
                .live()
                .filter(|(member, view)| view.info.loading.is_none() && !member.is_terminating())
        };
        let best = fit().max_by_key(|(member, view)| {
            let synced = view.info.is_synced_replica();
            (
                synced,
                synced && member.has_kept_up(),
                synced.then_some(view.info.position.offset),
                view.info.keys,
                is_recorded(member),
                Reverse(member.id),
            )
        });
        let is_synced = best.is_some_and(|(_, view)| view.info.is_synced_replica());
        let crown = |(member, view)| Succession::Crown(member, view);

        if let Some(old) =
            recorded.filter(|old| !old.view().is_some_and(|view| view.info.is_synced_replica()))
        {
            let restarted = fit().find(|(member, _)| member.id == old.id);
            match old
                .agent
                .as_ref()
                .and_then(|agent| agent.files.as_ref())
                .filter(|_| !old.is_terminating())
            {
                Some(files @ (Disk::Complete | Disk::Good(_)))
                    if !best.is_some_and(|(_, view)| files.is_matched_by(view)) =>
                {
                    return restarted.map_or(Succession::Pending, crown);
                }
                Some(_) => {}
                None if accepted || !old.has_volume() => {}
                None if old.view().is_some() && old.agent.is_none() => return Succession::Pending,
                None if is_synced && best.is_some_and(|(member, _)| member.has_kept_up()) => {}
                None if restarted.is_none() => return Succession::MayHaveMore(old),
                None => {}
            }
        }
        // One with no volume may be staying after all, if its eviction was refused.
        let is_leaving_with_data = |member: &Member| {
            member.is_terminating()
                && member.view().is_some_and(|view| member.has_volume() || view.info.keys > 0)
        };
        let hidden = shard
            .members
            .iter()
            .find(|member| self.may_hide_data(member) || is_leaving_with_data(member));
        if let Some(member) = hidden.filter(|_| !is_synced && !accepted) {
            return Succession::MayHaveMore(member);
        }
        let has_data = is_synced || best.is_some_and(|(_, view)| view.info.keys > 0);
        match shard.members.iter().find(|member| member.is_held()).filter(|_| !has_data) {
            Some(held) => Succession::Release(held),
            None => best.map_or(Succession::Pending, crown),
        }
    }
}

impl Member {
    /// A replica leaves the read Service once it has been out of sync for a while, so the label outlasts an operator.
    fn has_kept_up(&self) -> bool {
        self.routing().reads || self.routing().role == Some(PodRole::Demoted)
    }
}
