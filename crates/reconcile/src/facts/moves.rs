//! Which slots have yet to move, and whether they may.

use std::fmt;
use std::time::Duration;

use valkey_topology::planner::{self, Move, Share, bytes_in};
use valkey_topology::{NodeEntry, NodeView, SlotSet};

use super::Facts;
use crate::snapshot::{LiveMember, Member, Shard, Timer};

/// Longer than gossip takes to settle a move.
const UNCOVERED: Duration = Duration::from_secs(10);

/// Why a shard cannot give or take slots now.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MoveBlocker {
    NoPrimary,
    MemberAway,
    PrimaryNotServing,
    OldMemberList,
    UnreportedPromotion,
    PrimariesOutOfTouch,
    BackingOff,
}

impl fmt::Display for MoveBlocker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NoPrimary => "has no reachable primary",
            Self::MemberAway => "has a pod that is down or is to be replaced",
            Self::PrimaryNotServing => {
                "has a primary that is not serving yet, or that the others do not know"
            }
            Self::OldMemberList => "has yet to load its new member list",
            Self::UnreportedPromotion => "has a new primary that status has yet to report",
            Self::PrimariesOutOfTouch => "is waiting for all primaries to reach each other",
            Self::BackingOff => "waits to try again",
        })
    }
}

/// Why a shard cannot hold what is to come to it.
pub struct LackOfCapacity<'a> {
    pub member: &'a Member,
    /// `memory` or `disk`.
    pub of: &'static str,
    pub needed: u64,
    pub limit: u64,
}

impl Facts {
    /// What it takes to give each shard of the spec the same number of slots, and the others none.
    pub(crate) fn pending_moves(&self) -> &[Move<u16>] {
        &self.pending_moves
    }

    /// Those of them that need not wait for the maintenance window.
    pub(crate) fn due_moves(&self) -> &[Move<u16>] {
        if self.is_reshard_held() { &[] } else { &self.pending_moves }
    }

    pub(super) fn find_pending_moves(&self) -> Vec<Move<u16>> {
        let share = |shard: &Shard| Share {
            id: shard.index,
            slots: self.slots_of(shard).clone(),
            weight: shard.wanted.into(),
        };
        let shares: Vec<_> = self.shards.iter().map(share).collect();
        planner::rebalance(&shares).ok().filter(|_| self.is_formed()).unwrap_or_default()
    }

    pub(crate) fn is_moving_slots(&self) -> bool {
        self.shards
            .iter()
            .filter_map(|shard| self.primary(shard))
            .any(|(_, view)| view.is_moving_slots())
    }

    /// The slots that no primary claims, if every shard with slots has a primary and none are moving.
    pub(crate) fn unowned_slots(&self) -> Option<&SlotSet> {
        self.unowned_slots.as_ref()
    }

    pub(super) fn find_unowned_slots(&self) -> Option<SlotSet> {
        if self.is_replication_mode() {
            return Some(SlotSet::default());
        }
        let primaries: Vec<_> =
            self.shards_with_data().map(|shard| self.primary(shard)).collect::<Option<_>>()?;
        let owned: SlotSet = primaries.iter().map(|(_, view)| &view.myself().slots).collect();
        let is_split = self.shards.iter().any(|shard| self.second_owner(shard).is_some());
        // A move whose slot has lost its owner cannot end until the slot has a new one.
        let every_primary = self.shards.iter().filter_map(|shard| self.primary(shard));
        let mut open = every_primary.flat_map(|(_, view)| &view.myself().open_slots);
        let can_end = open.all(|open| owned.contains(open.slot()));
        (!(is_split || (self.is_moving_slots() && can_end))).then(|| owned.complement())
    }

    /// A member beside the primary with slots of its own, and those slots.
    ///
    /// A primary that finishes an import while its replica is elected keeps the imported slots.
    pub(crate) fn second_owner<'a>(
        &'a self,
        shard: &'a Shard,
    ) -> Option<(LiveMember<'a>, &'a SlotSet)> {
        let (ordinal, slots) = self.second_owners[usize::from(shard.index)].as_ref()?;
        let member = shard.member_at(*ordinal)?;
        Some(((member, member.view()?), slots))
    }

    pub(super) fn find_second_owner(&self, shard: &Shard) -> Option<(u8, SlotSet)> {
        let (primary, _) = self.primary(shard).filter(|_| !self.is_replication_mode())?;
        let mut owners =
            shard.live().filter(|(member, view)| member.id != primary.id && view.owns_slots());
        owners.find_map(|(member, view)| {
            let me = view.myself();
            let claims = self.views().flat_map(|other| other.nodes.owners());
            let newer = claims.filter(|claim| claim.id != me.id && claim.epoch >= me.epoch);
            let slots = me.slots.difference(&newer.map(|claim| &claim.slots).collect());
            (!slots.is_empty()).then_some((member.id.ordinal, slots))
        })
    }

    /// Whether every slot is with a primary that answers, so that an empty shard is sure to hold nothing.
    pub(crate) fn is_layout_certain(&self) -> bool {
        self.unowned_slots().is_some_and(|slots| slots.is_empty())
    }

    /// Who is to take slots that have been nobody's for a while. The error is a claim that may still be good.
    pub(crate) fn adoption(&self) -> Result<(&Member, &NodeView, SlotSet), Option<&NodeEntry>> {
        let unowned = self
            .unowned_slots()
            .filter(|_| self.has_lasted(Timer::Uncovered, UNCOVERED))
            .ok_or(None)?;
        let claims = self
            .views()
            .flat_map(|view| view.nodes.owners())
            .filter(|claim| claim.slots.overlaps(unowned));
        let (shard, slots) = match claims.max_by_key(|claim| claim.epoch) {
            None => (self.shards_with_data().next(), unowned.clone()),
            // The others saw a move end that the target's next primary missed. It has the keys.
            Some(claim) => {
                let accepting = || self.shards.iter().find(|shard| self.accepts_loss(shard));
                (
                    Some(self.shard_of_node(claim.id).or_else(accepting).ok_or(Some(claim))?),
                    unowned.intersection(&claim.slots),
                )
            }
        };
        let shard =
            shard.filter(|shard| self.accepts_loss(shard) || !self.may_have_hidden_data(shard));
        let (member, view) = shard.and_then(|shard| self.primary(shard)).ok_or(None)?;
        Ok((member, view, slots))
    }

    pub(crate) fn holds_nothing(&self, shard: &Shard) -> bool {
        !self.is_formed()
            || (self.is_empty_shard(shard)
                && self.is_layout_certain()
                && !self.is_replication_mode())
    }

    /// The shard's primary, if the shard is fit to give or take slots. Otherwise, why not.
    pub(crate) fn end_of_move<'a>(&self, shard: &'a Shard) -> Result<LiveMember<'a>, MoveBlocker> {
        let (primary, view) = self.primary(shard).ok_or(MoveBlocker::NoPrimary)?;
        let is_sized = shard
            .stateful_set()
            .is_some_and(|stateful_set| stateful_set.size == self.blueprint.members_per_shard());
        // A rolling update that is held may be waiting for this very move, as when shards get more and smaller.
        let is_rolling = shard.kept().any(|member| self.is_stale(member))
            && self.rollout().is_some_and(|rollout| rollout.blocker.is_none());
        if !self.is_fully_replicated(shard)
            || !is_sized
            || is_rolling
            || shard.kept().any(Member::is_losing_its_volume)
        {
            return Err(MoveBlocker::MemberAway);
        }
        let has_files =
            primary.agent.as_ref().is_some_and(|agent| self.secrets.are_loaded_by(agent));
        let is_known = self
            .views()
            .filter(|other| other.info.loading.is_none())
            .all(|other| other.agrees_on(view) && other.info.current_epoch >= view.myself().epoch);
        let is_serving = view.info.cluster_ok
            && view.info.good_replicas != Some(0)
            && !view.info.persistence.failing;
        if !(is_known && is_serving && primary.serves_replicas()) || self.is_switching(shard.index)
        {
            return Err(MoveBlocker::PrimaryNotServing);
        } else if !has_files {
            return Err(MoveBlocker::OldMemberList);
        } else if self.has_unreported_promotion(shard) {
            return Err(MoveBlocker::UnreportedPromotion);
        }
        Ok((primary, view))
    }

    /// Once the shard has no slots, nobody remembers at what price it got its primary.
    fn has_unreported_promotion(&self, shard: &Shard) -> bool {
        let reported = self.previous_status(shard).and_then(|past| past.tenure.as_ref());
        !shard.wanted && reported != self.current_tenure(shard).map(|current| &current.tenure.id)
    }

    /// Takes a shard's data to be spread evenly over its slots.
    pub(crate) fn lack_of_capacity(&self, moves: &[Move<u16>]) -> Option<LackOfCapacity<'_>> {
        let bytes = |planned: &Move<u16>| {
            Some(bytes_in(self.primary(self.shard(planned.from)?)?.1, &planned.slots))
        };
        self.shards.iter().find_map(|shard| {
            let incoming: u64 =
                moves.iter().filter(|planned| planned.to == shard.index).filter_map(bytes).sum();
            let (primary, view) = self.primary(shard).filter(|_| incoming > 0)?;
            let memory = (primary, "memory", view.info.used_memory, view.info.max_memory);
            let disks = shard.kept().filter_map(|member| {
                let disk = member.agent.as_ref()?.disk?;
                Some((member, "disk", disk.used_bytes, disk.total_bytes))
            });
            let mut demands = [memory].into_iter().chain(disks).map(|(member, of, used, limit)| {
                LackOfCapacity { member, of, needed: used.saturating_add(incoming), limit }
            });
            demands.find(|demand| demand.limit > 0 && demand.needed > demand.limit)
        })
    }
}
