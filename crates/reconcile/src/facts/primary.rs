//! Which member is each shard's primary, and whether that is beyond doubt.

use std::cmp::Reverse;

use valkey_operator_contract::Tenure;
use valkey_topology::{NodeEntry, NodeView, Role};

use super::Facts;
use crate::snapshot::{LiveMember, Member, Shard, Snapshot};

/// How many primaries are asked whether they know of a newer claim.
const PRIMARIES_ASKED: usize = 8;

pub(super) fn has_formed(snapshot: &Snapshot) -> bool {
    snapshot.previous.shards.iter().any(|shard| shard.primary.is_some())
        || snapshot.members().any(Member::is_ready)
        || snapshot.shards.iter().any(|shard| shard.record().is_some())
        || snapshot.views().any(|view| view.nodes.owners().next().is_some())
}

impl Facts {
    /// Whether the cluster may ever have taken a write.
    pub fn is_formed(&self) -> bool {
        self.is_formed
    }

    /// The member that claims the shard's slots, unless any node knows of a newer claim. In an empty
    /// shard, the one that is to get them.
    pub fn primary<'a>(&self, shard: &'a Shard) -> Option<LiveMember<'a>> {
        let member = shard.member_at(self.primaries[usize::from(shard.index)]?)?;
        Some((member, member.view()?))
    }

    pub(super) fn find_primary(&self, shard: &Shard) -> Option<u8> {
        self.search_primary(shard).map(|(member, _)| member.id.ordinal)
    }

    fn search_primary<'a>(&self, shard: &'a Shard) -> Option<(&'a Member, &'a NodeView)> {
        if self.is_replication_mode() {
            return shard.recorded_primary();
        }
        let owners = shard.live().filter(|(_, view)| view.owns_slots());
        let Some((member, view)) = owners.max_by_key(|(_, view)| view.myself().epoch) else {
            return self.empty_shard_primary(shard);
        };
        let (me, slots) = (view.myself(), self.slots_of(shard));
        let outranks = |other: &NodeEntry| {
            other.epoch > me.epoch
                && other.id != me.id
                && other.slots.overlaps(slots)
                && !self.is_elsewhere(other, shard)
        };
        // Its own shard and the voters are the first to know, which keeps this linear in the cluster's size.
        let mut observers = shard
            .live()
            .map(|(_, view)| view)
            .chain(self.views().filter(|view| view.owns_slots()).take(PRIMARIES_ASKED));
        (!observers.any(|observer| observer.nodes.owners().any(outranks))).then_some((member, view))
    }

    fn empty_shard_primary<'a>(&self, shard: &'a Shard) -> Option<(&'a Member, &'a NodeView)> {
        // A replica with keys has lost a primary that was importing its first slot.
        if !self.is_empty_shard(shard)
            || shard.replicas_of_unreachable_primary().any(|view| view.info.keys > 0)
        {
            return None;
        }
        let crowding = |member: &Member| {
            let owners =
                || self.members().filter(|other| other.view().is_some_and(NodeView::owns_slots));
            let in_zone =
                owners().filter(|other| self.zone_of(other) == self.zone_of(member)).count();
            (in_zone, owners().filter(|other| other.node_name() == member.node_name()).count())
        };
        let candidates = shard.live().filter(|(_, view)| view.myself().role == Role::Primary);
        candidates.max_by_key(|(member, view)| {
            let is_followed = shard.live().any(|(_, other)| other.follows() == Some(view.id()));
            (
                view.info.keys > 0,
                is_followed,
                member.serves_replicas(),
                Reverse((crowding(member), member.id)),
            )
        })
    }

    /// How many other shards' primaries a member shares its zone and its node with.
    pub(crate) fn crowding(&self, member: &Member) -> (usize, usize) {
        let shards = || self.voting_shards().filter(|shard| shard.index != member.id.shard);
        let others = || shards().filter_map(|shard| Some(self.primary(shard)?.0));
        let in_zone = others().filter(|other| self.zone_of(other) == self.zone_of(member)).count();
        (in_zone, others().filter(|other| other.node_name() == member.node_name()).count())
    }

    /// The newest claim to the shard's slots that any node knows of.
    pub(crate) fn slot_owner(&self, shard: &Shard) -> Option<&NodeEntry> {
        let slots = self.slots_of(shard);
        let claims = self.views().flat_map(|view| view.nodes.owners());
        claims
            .filter(|entry| entry.slots.overlaps(slots) && !self.is_elsewhere(entry, shard))
            .max_by_key(|entry| entry.epoch)
    }

    pub(crate) fn owner_answers(&self, shard: &Shard) -> bool {
        self.slot_owner(shard)
            .is_some_and(|owner| shard.live().any(|(_, view)| view.id() == owner.id))
    }

    /// Then any volume may be all that knows who had those slots, and a failover waits for it.
    pub(crate) fn has_unknown_slot_owner(&self) -> bool {
        !self.is_replication_mode()
            && self
                .voting_shards()
                .any(|shard| self.primary(shard).is_none() && self.slot_owner(shard).is_none())
    }

    /// Gossip about a slot that has moved can still name its old shard's primary.
    fn is_elsewhere(&self, entry: &NodeEntry, shard: &Shard) -> bool {
        self.member_with(entry.id).is_some_and(|(member, _)| member.id.shard != shard.index)
    }

    pub(crate) fn current_tenure<'a>(&self, shard: &'a Shard) -> Option<CurrentTenure<'a>> {
        let (member, view) = self.primary(shard)?;
        // The agent and the server are asked separately, and may speak of different runs.
        let is_of_this_run = |tenure: &&Tenure| {
            tenure.id.split('-').next().is_some_and(|run| view.info.run_id.starts_with(run))
        };
        Some(CurrentTenure {
            member,
            view,
            tenure: member.agent.as_ref()?.tenure.as_ref().filter(is_of_this_run)?,
        })
    }

    /// The member's last tenure with writes, if that is the shard's current one, or has ended and has a successor.
    pub(crate) fn last_tenure<'a>(&self, shard: &Shard, member: &'a Member) -> Option<&'a String> {
        let agent = member.agent.as_ref()?;
        let id = agent.last_writable_tenure.as_ref()?;
        let has_ended = agent.tenure.as_ref().is_none_or(|tenure| tenure.id != *id);
        let is_settled = match self.current_tenure(shard) {
            Some(current) => has_ended || current.tenure.id == *id,
            None => has_ended && self.is_empty_shard(shard) && self.primary(shard).is_some(),
        };
        is_settled.then_some(id)
    }
}

pub struct CurrentTenure<'a> {
    pub member: &'a Member,
    pub view: &'a NodeView,
    pub tenure: &'a Tenure,
}
