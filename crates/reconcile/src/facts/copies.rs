//! Which members hold a copy of their shard's data, and which of those copies the shard can spare.

use valkey_operator_api::Request;
use valkey_operator_contract::timing::MAX_REPLICA_LAG;
use valkey_topology::NodeView;

use super::Facts;
use crate::snapshot::{LiveMember, Member, Shard};

impl Facts {
    /// The primary, and the replicas that follow it with a full copy.
    pub fn in_sync<'a>(&'a self, shard: &'a Shard) -> impl Iterator<Item = &'a Member> {
        self.in_sync[usize::from(shard.index)]
            .iter()
            .filter_map(|ordinal| shard.member_at(*ordinal))
    }

    pub(super) fn find_in_sync(&self, shard: &Shard) -> Vec<u8> {
        let Some((_, primary)) =
            self.primary(shard).filter(|(_, view)| view.info.loading.is_none())
        else {
            return Vec::new();
        };
        let holds_copy = |(_, view): &LiveMember<'_>| {
            view.id() == primary.id()
                || (view.follows() == Some(primary.id()) && view.info.is_linked_replica())
        };
        shard.live().filter(holds_copy).map(|(member, _)| member.id.ordinal).collect()
    }

    /// Whether the member is the primary, or is following it with a full copy.
    pub fn is_in_sync(&self, shard: &Shard, member: &Member) -> bool {
        self.in_sync(shard).any(|other| other.id == member.id)
    }

    /// Whether the member is in sync and staying.
    pub(crate) fn is_in_sync_and_staying(&self, shard: &Shard, member: &Member) -> bool {
        self.is_in_sync(shard, member) && !member.is_terminating()
    }

    /// Whether it is in sync, and gets its primary's writes. A link that has been cut looks up for a minute.
    pub(crate) fn is_up_to_date(&self, shard: &Shard, member: &Member) -> bool {
        let is_silent = member
            .view()
            .and_then(|view| view.info.upstream)
            .is_some_and(|link| link.silent_seconds > MAX_REPLICA_LAG.as_secs());
        self.is_in_sync(shard, member) && !(is_silent && self.lag(shard, member) > Some(0))
    }

    /// How many bytes a replica is behind its primary. They are asked at slightly different moments.
    pub fn lag(&self, shard: &Shard, member: &Member) -> Option<u64> {
        let (_, primary) = self.primary(shard)?;
        let replica = member
            .view()
            .filter(|view| view.follows() == Some(primary.id()) && view.info.is_synced_replica())?;
        Some(primary.info.position.offset.saturating_sub(replica.info.position.offset))
    }

    /// Whether every member that the spec asks for is in sync and staying.
    pub fn is_fully_replicated(&self, shard: &Shard) -> bool {
        let wanted = self.blueprint.members_per_shard();
        self.in_sync(shard)
            .filter(|member| member.id.ordinal < wanted && !member.is_terminating())
            .count()
            == usize::from(wanted)
    }

    /// Whether the member may hold data that we cannot see.
    pub(crate) fn may_hide_data(&self, member: &Member) -> bool {
        // An agent that blocks the start has found that its own files are not worth starting from.
        let unread_volume =
            member.has_volume() && member.view().is_none() && !member.is_start_blocked();
        unread_volume
            || member.has_unloaded_files()
            || member.view().is_some_and(|view| view.info.loading.is_some())
            || !self.is_reachable_or_down(member)
    }

    pub(crate) fn may_have_hidden_data(&self, shard: &Shard) -> bool {
        shard.members.iter().any(|member| self.may_hide_data(member))
    }

    /// Whether a person has given up the members of this shard that do not answer.
    pub(crate) fn accepts_loss(&self, shard: &Shard) -> bool {
        // During a pause the request is never closed, and would apply to every later failure.
        let request =
            self.requests.get(&Request::AcceptLoss).filter(|_| !self.blueprint.spec.paused);
        request.and_then(|value| value.trim().parse().ok()) == Some(shard.index)
    }

    /// Whether the budget may count on the member by the time that it is removed. Only an eviction settles a race with a drain.
    pub(crate) fn needs_eviction(&self, member: &Member) -> bool {
        let others_are_ready = self.shard(member.id.shard).is_some_and(|shard| {
            shard.kept().all(|other| other.id == member.id || other.is_ready())
        });
        member.is_ready()
            || (others_are_ready && member.view().and_then(NodeView::follows).is_some())
    }

    /// Whether the shard can do without this member's copy.
    pub(crate) fn may_discard(&self, shard: &Shard, member: &Member) -> Review {
        let (primary, view) = self
            .primary(shard)
            .ok_or("the shard has no primary, so this pod may have its newest data")?;
        require(
            member.id != primary.id && !member.view().is_some_and(NodeView::owns_slots),
            "it owns slots",
        )?;
        require(
            view.info.loading.is_none() && !primary.is_terminating(),
            "the primary is starting or stopping",
        )?;
        require(
            primary.serves_replicas() && !shard.is_role_unconfirmed(primary, view),
            "the primary may have been replaced",
        )?;
        require(
            view.info.cluster_ok || self.is_reachable_or_down(member),
            "the primary has no quorum, so this member may have been elected in its place",
        )?;
        let mut working_disks =
            self.in_sync(shard).filter(|one| one.has_working_disk()).map(|one| one.id);
        let has_the_only_one =
            working_disks.next() == Some(member.id) && working_disks.next().is_none();
        require(
            !(has_the_only_one && member.has_volume()),
            "it has the shard's only working disk",
        )?;
        let others_are_in_sync = shard
            .kept()
            .all(|other| other.id == member.id || self.is_in_sync_and_staying(shard, other));
        require(
            others_are_in_sync || !self.is_in_sync(shard, member),
            "another pod of the shard is down",
        )
    }
}

/// Whether something is safe, and why not.
pub type Review = Result<(), &'static str>;

pub fn require(holds: bool, otherwise: &'static str) -> Review {
    if holds { Ok(()) } else { Err(otherwise) }
}
