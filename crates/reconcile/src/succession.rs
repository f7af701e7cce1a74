//! Who may lead a shard that has no primary, and when.

mod standalone;

use std::time::Duration;

use valkey_topology::guard::GRANT;
use valkey_topology::planner::best_copy;
use valkey_topology::{NodeEntry, NodeView, Role, SlotSet};

use crate::Snapshot;
use crate::evidence::KUBELET_CONTACT;
use crate::memory::Sign;
use crate::snapshot::{Member, Shard};

const MARGIN: Duration = Duration::from_millis(500);
/// Valkey's own election, where one is possible, takes under a second from the suspicion.
const ELECTION: Duration = Duration::from_secs(2);
/// A replica further behind than this does not replace a primary whose volume may return.
const STALE_SECONDS: u64 = 30;

#[derive(Clone, Copy, Debug)]
pub enum Succession<'a> {
    /// This member has the best copy that is left, which may be none.
    Crown(&'a Member, &'a NodeView),
    /// Nothing is left, and this member's agent is waiting to be told so.
    Release(&'a Member),
    /// The old primary's grants must be ended first.
    Depose(u64),
    /// With cluster mode off: the replicas must leave the old primary first.
    Detach,
    /// This member may still be taking writes.
    MayBeAlive(&'a Member),
    /// This member may have a better copy than any that answers.
    MayHaveMore(&'a Member),
    /// Valkey, an agent or a pod's start will settle it.
    Pending,
}

impl Snapshot {
    /// For a shard with no [`primary`](Self::primary).
    pub(crate) fn succession<'a>(&'a self, shard: &'a Shard) -> Succession<'a> {
        if self.is_standalone() {
            return self.standalone_succession(shard);
        }
        let accepted = self.accepts_loss(shard);
        let claimant = self.claimant(shard);
        let fit = |view: &&NodeView| {
            view.info.loading.is_none() && view.myself().role != Role::Replica(None)
        };
        let best = best_copy(shard.live().map(|(_, view)| view).filter(fit));
        if self.is_vacant(shard) {
            return self.vacant_succession(shard, best);
        }
        // A takeover from a primary that has lost its slots to an old claim would win none.
        let source = best.filter(|view| view.info.is_linked_replica()).and_then(|replica| {
            let mut views = shard.live().map(|(_, view)| view).filter(fit);
            views.find(|view| {
                replica.follows() == Some(view.id())
                    && view.follows().is_none()
                    && !view.owns_slots()
            })
        });
        let best = source.or(best);
        let is_synced =
            best.is_some_and(|view| view.info.upstream.is_some_and(|link| link.has_synced));

        // The claim is a member's that answers, so gossip is merely late.
        let is_stale = |claim: &NodeEntry| shard.live().any(|(_, view)| view.id() == claim.id);
        if claimant.is_some_and(is_stale) && !self.is_election_overdue(shard) {
            return Succession::Pending;
        }
        if !accepted {
            // One that is about to stop would serve nobody, and still cost the writes that it lacks.
            let is_leaving = |view: &NodeView| {
                self.member_with(view.id()).is_some_and(|(member, _)| member.is_terminating())
            };
            let worth_waiting_for = |member: &&Member| match best {
                Some(best) if is_synced => {
                    member.has_volume()
                        && self.may_hide_data(member)
                        && (is_leaving(best) || self.is_far_behind(best, claimant))
                }
                _ => self.may_hide_data(member),
            };
            let elsewhere =
                || self.other_claimants(shard).find(|member| self.may_hide_data(member));
            if let Some(member) = shard.members.iter().find(worth_waiting_for).or_else(elsewhere) {
                return Succession::MayHaveMore(member);
            }
        }
        // Promoted now, a replica that has missed a move would take the slots back, and their keys would go.
        let has_left = |slots: &SlotSet| {
            self.shards
                .iter()
                .any(|other| other.index != shard.index && self.slots_of(other).overlaps(slots))
        };
        if !accepted
            && best.and_then(NodeView::primary).is_some_and(|primary| has_left(&primary.slots))
        {
            return Succession::Pending;
        }
        if let Some(claim) =
            claimant.filter(|claim| self.is_lone() && shard.deposed() < Some(claim.epoch))
            && best.is_some_and(|best| {
                is_synced || best.info.keys > 0 || !shard.members.iter().any(Member::is_held)
            })
        {
            return if accepted || self.is_abandoned(shard) {
                Succession::Depose(claim.epoch)
            } else {
                Succession::Pending
            };
        }
        if let Some(obstacle) = self.rival(shard, claimant).filter(|_| !accepted) {
            return obstacle;
        }

        let has_data = is_synced || best.is_some_and(|view| view.info.keys > 0);
        match (shard.members.iter().find(|member| member.is_held()), best) {
            (Some(held), _) if !has_data => Succession::Release(held),
            (_, Some(best)) => match shard.live().find(|(_, view)| view.id() == best.id()) {
                Some((member, _)) => Succession::Crown(member, best),
                None => Succession::Pending,
            },
            (_, None) => Succession::Pending,
        }
    }

    /// With no slots there is nothing for two primaries to dispute, and at most the first keys of a move to keep.
    fn vacant_succession<'a>(&self, shard: &'a Shard, best: Option<&NodeView>) -> Succession<'a> {
        let may_have_keys = self.is_moving_slots() && !self.accepts_loss(shard);
        if let Some(member) =
            shard.members.iter().find(|member| may_have_keys && self.may_hide_data(member))
        {
            return Succession::MayHaveMore(member);
        }
        let is_due = self.is_election_overdue(shard);
        let heir = shard.live().find(|(_, view)| {
            is_due && view.follows().is_some() && Some(view.id()) == best.map(NodeView::id)
        });
        heir.map_or(Succession::Pending, |(member, view)| Succession::Crown(member, view))
    }

    /// Why a new primary could still have a rival that takes writes.
    fn rival<'a>(
        &'a self,
        shard: &'a Shard,
        claimant: Option<&NodeEntry>,
    ) -> Option<Succession<'a>> {
        if let Some(member) = self.elected_out_of_sight() {
            return Some(Succession::MayBeAlive(member));
        }
        let deserted_for = |time| self.has_lasted(Sign::Deserted(shard.index), time);
        let fence = if self.is_lone() { GRANT } else { self.node_timeout() / 2 };
        let election = if self.can_elect() { ELECTION } else { Duration::ZERO };
        if deserted_for(fence + MARGIN + election) {
            return None;
        }
        if let Some(member) = shard.members.iter().find(|member| !self.is_accounted_for(member)) {
            return Some(if deserted_for(Duration::ZERO) {
                Succession::Pending
            } else {
                Succession::MayBeAlive(member)
            });
        }
        // Every member is accounted for, yet the claim may be from a pod that status has no record of.
        let is_recorded = |claim: &NodeEntry| {
            self.home_of(claim.id).is_some_and(|home| home.index == shard.index)
        };
        let unexplained = !claimant.is_none_or(is_recorded)
            && !self.has_lasted(Sign::Leaderless(shard.index), KUBELET_CONTACT);
        // A primary that returns from its volume in time has writes that its replica lacks. One that
        // returns beyond a partition may find a majority there.
        let is_given_up =
            || if self.is_lone() { self.is_abandoned(shard) } else { self.is_deserted(shard) };
        let may_return = self.may_have_hidden_data(shard) && !is_given_up();
        // Kubernetes' word that a container is down can be old. A primary that is heard is not dead.
        let is_heard = shard.followers_of_the_absent().any(NodeView::is_fed);
        (unexplained || may_return || is_heard).then_some(Succession::Pending)
    }

    /// A member that a majority beyond a partition may have elected in place of a primary that we see.
    ///
    /// That primary has stopped for lack of a majority. Any promotion on our side could give it one back.
    fn elected_out_of_sight(&self) -> Option<&Member> {
        let is_beyond = |shard: &&Shard| {
            let old = self.past_of(shard).and_then(|past| past.primary.as_ref());
            let is_here = |member: &Member| {
                Some(&member.name) == old && member.agent.is_some() && self.ran_in_this_pod(member)
            };
            self.primary(shard).is_none() && !shard.members.iter().any(is_here)
        };
        if !self.are_most(is_beyond) {
            return None;
        }
        let led = self.voters().filter(|shard| self.primary(shard).is_some());
        led.flat_map(|shard| &shard.members).find(|member| !self.is_accounted_for(member))
    }

    /// Whether the shard's replicas themselves say that their primary is gone. If only the operator
    /// is cut off from it, they do not.
    fn is_abandoned(&self, shard: &Shard) -> bool {
        let is_held = |primary: &NodeEntry| {
            let holder = |member: &&Member| {
                self.record_of(member)
                    .is_some_and(|past| past.node_id.as_deref() == Some(primary.id.as_str()))
            };
            shard.members.iter().find(holder).is_some_and(Member::is_held)
        };
        shard.followers_of_the_absent().all(|view| {
            view.primary()
                .is_none_or(|primary| is_held(primary) || (primary.is_doubted() && !view.is_fed()))
        })
    }

    /// Whether no member out of our sight can go on taking writes for long.
    pub(crate) fn is_deserted(&self, shard: &Shard) -> bool {
        if self.is_standalone() {
            return self.is_detached(shard);
        }
        if !self.is_abandoned(shard) {
            return false;
        }
        let Some(claim) = self.claimant(shard) else { return false };

        // A move that ended out of our sight would have given a new shard a vote.
        let may_have_joined = |other: &&Shard| {
            self.is_vacant(other)
                && other.members.iter().any(|member| {
                    !self.is_accounted_for(member) && !self.is_known_replica(other, member)
                })
        };
        let newcomers = self.shards.iter().filter(may_have_joined).count();
        if self.is_lone() {
            // Two unseen members could be a primary and the replica that keeps its fence open.
            return newcomers == 0
                && self.is_fenced()
                && shard.deposed() >= Some(claim.epoch)
                && self.unseen(shard) <= 1;
        }
        // A primary needs a majority of primaries in touch. Any that we cannot see may be on its side.
        let may_support = |other: &&Shard| match self.primary(other) {
            Some((_, view)) => view.nodes.get(claim.id).is_some_and(|entry| !entry.is_doubted()),
            None => other.index == shard.index || self.unseen(other) > 0,
        };
        let known = self
            .voters()
            .filter(|other| may_support(other) || !self.may_be_unknown_to(claim, other));
        2 * (self.voters().filter(may_support).count() + newcomers) <= known.count() + newcomers
    }

    /// Whether the shard's primary has this member as its replica.
    fn is_known_replica(&self, shard: &Shard, member: &Member) -> bool {
        let id = self.record_of(member).and_then(|past| past.node_id.as_ref()?.parse().ok());
        self.primary(shard).zip(id).is_some_and(|((_, primary), id)| {
            primary.nodes.get(id).is_some_and(|entry| entry.follows() == Some(primary.id()))
        })
    }

    /// Whether the shard got slots, and so perhaps its vote, after that node was last heard.
    fn may_be_unknown_to(&self, absent: &NodeEntry, shard: &Shard) -> bool {
        let target = self.primary(shard).map(|(_, view)| view.id());
        self.views().any(|source| {
            let heard = source.nodes.get(absent.id).map_or(0, |entry| entry.answered_ms / 1000);
            source
                .migrations
                .iter()
                .any(|job| job.outgoing && job.target == target && job.updated >= heard)
        })
    }

    /// Whether Valkey has had its time to notice the loss of the primary, and to elect another.
    fn is_election_overdue(&self, shard: &Shard) -> bool {
        self.has_lasted(Sign::Leaderless(shard.index), 2 * self.node_timeout() + ELECTION)
    }

    fn can_elect(&self) -> bool {
        self.are_most(|shard| self.primary(shard).is_some())
    }

    fn are_most(&self, holds: impl Fn(&&Shard) -> bool) -> bool {
        2 * self.voters().filter(holds).count() > self.voters().count()
    }

    /// Whether the replica's link broke long before anyone last heard from its primary.
    fn is_far_behind(&self, replica: &NodeView, claimant: Option<&NodeEntry>) -> bool {
        let unlinked = replica.info.upstream.map_or(0, |link| link.silent_seconds);
        let silent_for = |view: &NodeView| {
            Some(
                view.info.clock_ms.saturating_sub(view.nodes.get(claimant?.id)?.answered_ms) / 1000,
            )
        };
        // A node that starts takes every peer to have answered just then.
        let witnesses = self.views().filter(|view| view.info.uptime_seconds >= unlinked);
        witnesses
            .filter_map(silent_for)
            .min()
            .is_some_and(|silent| unlinked > silent + STALE_SECONDS)
    }

    /// Whether no other member can have been promoted in place of this one, or a person accepts that.
    pub(crate) fn is_undisputed(&self, shard: &Shard, primary: &Member) -> bool {
        let others = || shard.members.iter().filter(|member| member.id != primary.id);
        let all_seen = self.accepts_loss(shard)
            || self.holds_nothing(shard)
            || !others().any(|member| self.may_hide_data(member));
        all_seen && !others().filter_map(Member::view).any(NodeView::owns_slots)
    }

    /// Whether this primary may write with no replica: nobody else can be writing.
    pub(crate) fn may_grant(&self, shard: &Shard, primary: &Member, view: &NodeView) -> bool {
        let others = || shard.members.iter().filter(|member| member.id != primary.id);
        let unseen = others().filter(|member| !self.is_accounted_for(member)).count();
        let has_rival = others()
            .filter_map(Member::view)
            .any(|other| other.owns_slots() && other.info.good_replicas != Some(0));
        let is_sure = primary.is_admitted()
            && !shard.questions(primary, view)
            && (!self.is_standalone() || shard.is_recorded(primary));
        is_sure && !has_rival && (unseen <= 1 || self.accepts_loss(shard))
    }
}

impl Shard {
    /// Replicas of a node that does not answer us.
    pub(crate) fn followers_of_the_absent(&self) -> impl Iterator<Item = &NodeView> {
        let views = || self.live().map(|(_, view)| view);
        views().filter(move |view| {
            view.follows().is_some_and(|id| views().all(|other| other.id() != id))
        })
    }

    /// Whether this primary itself, or the operator, has set out to replace it.
    pub(crate) fn questions(&self, primary: &Member, view: &NodeView) -> bool {
        self.is_deposed(primary, view) || primary.agent.as_ref().is_some_and(|agent| agent.in_doubt)
    }

    pub(crate) fn is_deposed(&self, primary: &Member, view: &NodeView) -> bool {
        let term = || self.lead().filter(|_| self.is_recorded(primary)).map(|lead| lead.term);
        let epoch = if view.info.standalone { term() } else { Some(view.myself().epoch) };
        epoch.is_some() && self.deposed() >= epoch
    }

    /// Whether a successor to this deposed primary is still named, and so could be promoted at any moment.
    pub(crate) fn is_contested(&self, primary: &Member, view: &NodeView) -> bool {
        self.is_deposed(primary, view) && self.lead().is_some_and(|lead| lead.heir.is_some())
    }

    pub(crate) fn deposed(&self) -> Option<u64> {
        self.workload()?.deposed
    }
}
