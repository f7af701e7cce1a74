//! Whether a primary that we cannot reach can go on taking writes.
//!
//! Among several shards it needs a quorum of the primaries. In a single shard it needs a replica or a write lease.

use std::time::Duration;

use valkey_operator_contract::timing::MAX_REPLICA_LAG;
use valkey_topology::{NodeEntry, NodeView};

use super::Facts;
use crate::snapshot::{Member, Shard, Timer};

impl Member {
    /// The server shows only a fence that is closed.
    fn is_seen_fenced(&self) -> bool {
        self.view().is_some_and(|view| view.info.good_replicas.is_some())
            || self.agent.as_ref().is_some_and(|agent| agent.is_fenced)
    }
}

impl Shard {
    /// Replicas of a node that does not answer us.
    pub(crate) fn replicas_of_unreachable_primary(&self) -> impl Iterator<Item = &NodeView> {
        let views = || self.live().map(|(_, view)| view);
        views().filter(move |view| {
            view.follows().is_some_and(|id| views().all(|other| other.id() != id))
        })
    }

    pub(crate) fn hears_unreachable_primary(&self) -> bool {
        self.replicas_of_unreachable_primary().any(|view| self.hears_its_primary(view))
    }

    /// Whether this replica has heard from its primary so lately that it would keep the fence open.
    fn hears_its_primary(&self, replica: &NodeView) -> bool {
        // Its primary's address may have gone to a member that has another primary's data.
        let is_its_source = |other: &NodeView| {
            other.owns_slots()
                && other.info.position.replication_id == replica.info.position.replication_id
        };
        let is_linked = replica
            .info
            .upstream
            .is_some_and(|link| link.linked && link.silent_seconds < MAX_REPLICA_LAG.as_secs());
        is_linked && !self.live().any(|(_, other)| is_its_source(other))
    }
}

impl Facts {
    /// A single shard with replicas, whose primary writes only with a replica or a write lease.
    pub(crate) fn is_fenced(&self) -> bool {
        let spec = &self.blueprint.spec;
        self.is_single_shard() && spec.replicas > 0 && spec.fence != Some(false)
    }

    /// Whether the spec asks for no fence, or did so lately, and no primary has been seen with one since.
    pub(crate) fn may_lack_fence(&self, shard: &Shard) -> bool {
        let is_seen = self.primary(shard).is_some_and(|(primary, _)| primary.is_seen_fenced());
        let was_unfenced = self.previous_status(shard).is_some_and(|past| past.unfenced);
        self.is_single_shard() && (!self.is_fenced() || (was_unfenced && !is_seen))
    }

    /// Whatever the spec says, a fence stays until the last replica has left. A write lease hides it from the server.
    pub(crate) fn has_fence(&self, shard: &Shard, primary: &Member) -> bool {
        let has_write_lease =
            primary.agent.as_ref().is_some_and(|agent| agent.write_lease_left_ms > 0);
        let has_others = shard.members.iter().any(|one| one.id.ordinal > 0 && one.pod.is_some());
        self.is_fenced() || (has_write_lease && has_others) || primary.is_seen_fenced()
    }

    /// Whether no member out of our sight can go on taking writes for long.
    pub(crate) fn is_old_primary_isolated(&self, shard: &Shard) -> bool {
        if self.is_replication_mode() {
            return self.is_detached(shard);
        }
        if !self.replicas_agree_it_is_down(shard) {
            return false;
        }
        let Some(claim) = self.slot_owner(shard) else { return false };

        // A move that ended out of our sight would have given a new shard a vote.
        let may_have_joined = |other: &&Shard| {
            self.is_empty_shard(other)
                && other.members.iter().any(|member| {
                    !self.is_reachable_or_down(member) && !self.is_known_replica(other, member)
                })
        };
        let newcomers = self.shards.iter().filter(may_have_joined).count();
        if self.is_single_shard() {
            // Two unreachable members could be a primary and the replica that keeps its fence open.
            return newcomers == 0
                && !self.may_lack_fence(shard)
                && shard.revoked_epoch() >= Some(claim.epoch)
                && self.unreachable_servers(shard) <= 1;
        }
        let node_timeout_ms = self.node_timeout().as_millis();
        // A primary needs a majority of primaries in touch. Any that we cannot see may be on its side.
        let may_support = |other: &&Shard| match self.primary(other) {
            Some((_, view)) => view.nodes.get(claim.id).is_some_and(|entry| {
                // One that is back stays marked as failed for two node timeouts.
                let silence = view.info.clock_ms.saturating_sub(entry.answered_ms);
                !entry.is_failing()
                    || u128::from(silence) < node_timeout_ms
                    || self.may_count_on_replaced_primary(entry, other)
            }),
            None => other.index == shard.index || self.unreachable(other) > 0,
        };
        let known = self
            .voting_shards()
            .filter(|other| may_support(other) || !self.may_be_unknown_to(claim, other));
        2 * (self.voting_shards().filter(may_support).count() + newcomers)
            <= known.count() + newcomers
    }

    /// Whether a node was last heard before the shard failed over, and may be in touch with its old primary.
    fn may_count_on_replaced_primary(&self, absent: &NodeEntry, shard: &Shard) -> bool {
        let mut failovers = self
            .previous
            .promotions
            .iter()
            .filter(|promotion| promotion.shard == shard.index && promotion.writes_may_be_lost);
        let is_unreachable =
            |name: &String| self.unreachable_members(shard).any(|member| member.name == *name);
        // Status still names the old primary until it has recorded the failover.
        let recorded = self.previous_status(shard).and_then(|past| past.primary.as_ref());
        recorded.is_some_and(is_unreachable)
            || failovers.any(|failover| {
                absent.answered_ms / 1000 <= failover.time.0.as_second().unsigned_abs()
                    && is_unreachable(&failover.previous)
            })
    }

    /// Whether the shard's replicas themselves say that their primary is gone. If only the operator
    /// is cut off from it, they do not.
    pub(crate) fn replicas_agree_it_is_down(&self, shard: &Shard) -> bool {
        let is_start_blocked = |primary: &NodeEntry| {
            let holder = |member: &&Member| {
                self.previous_member_status(member)
                    .is_some_and(|past| past.node_id.as_deref() == Some(primary.id.as_str()))
            };
            shard.members.iter().find(holder).is_some_and(Member::is_start_blocked)
        };
        shard.replicas_of_unreachable_primary().all(|view| {
            view.primary().is_none_or(|primary| {
                is_start_blocked(primary)
                    || (primary.is_failing() && !shard.hears_its_primary(view))
            })
        })
    }

    /// Whether the shard's primary has this member as its replica.
    fn is_known_replica(&self, shard: &Shard, member: &Member) -> bool {
        let id = self
            .previous_member_status(member)
            .and_then(|past| past.node_id.as_ref()?.parse().ok());
        self.primary(shard).zip(id).is_some_and(|((_, primary), id)| {
            primary.nodes.get(id).is_some_and(|entry| entry.follows() == Some(primary.id()))
        })
    }

    /// Whether the shard got slots, and so perhaps its vote, after that node was last heard.
    fn may_be_unknown_to(&self, absent: &NodeEntry, shard: &Shard) -> bool {
        let target = self.primary(shard).map(|(_, view)| view.id());
        // A source forgets its moves when it restarts, and Valkey 8 lists none.
        let is_newcomer = self.pending_moves().iter().any(|planned| planned.to == shard.index)
            && self.was_seen_without_vote(shard)
            && !self.has_lasted(Timer::Voting(shard.index), self.silence_of(absent));
        is_newcomer
            || self.views().any(|source| {
                let heard = source.nodes.get(absent.id).map_or(0, |entry| entry.answered_ms / 1000);
                source
                    .migrations
                    .iter()
                    .any(|job| job.outgoing && job.target == target && job.updated >= heard)
            })
    }

    /// To a new leader, every shard's vote is as old as any other's.
    fn was_seen_without_vote(&self, shard: &Shard) -> bool {
        let since = |shard: &Shard| self.history.timers.get(&Timer::Voting(shard.index));
        since(shard) > self.voting_shards().filter_map(since).min()
    }

    /// The longest that any node has not heard from it.
    fn silence_of(&self, absent: &NodeEntry) -> Duration {
        let silence = |view: &NodeView| {
            Some(
                view.info.clock_ms.saturating_sub(
                    view.nodes
                        .get(absent.id)
                        .map(|entry| entry.answered_ms)
                        .filter(|&when| when > 0)?,
                ),
            )
        };
        Duration::from_millis(self.views().filter_map(silence).max().unwrap_or(u64::MAX))
    }

    pub(crate) fn is_quorum_in_reach(&self) -> bool {
        self.are_most(|shard| self.primary(shard).is_some())
    }

    pub(crate) fn are_most(&self, holds: impl Fn(&&Shard) -> bool) -> bool {
        2 * self.voting_shards().filter(holds).count() > self.voting_shards().count()
    }

    /// Whether no replica that we see would keep the old primary's fence open, should it return.
    pub(crate) fn is_detached(&self, shard: &Shard) -> bool {
        let unreachable = self.unreachable(shard);
        (unreachable <= 1 || !self.is_fenced())
            && shard.revoked_epoch() >= Some(shard.record().map_or(0, |record| record.term))
            && shard.live().all(|(_, view)| view.is_detached())
    }
}
