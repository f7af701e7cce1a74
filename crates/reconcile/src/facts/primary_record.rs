//! In Replication mode: who is primary, by the operator's own record.
//!
//! Clients reach only the recorded primary, so no other member has taken their writes. A candidate is named
//! first, then promoted, then recorded as primary, and only then routed to. The primary's agent hands over in
//! the same order, and its changes to the record count as soon as any agent tells of them.

use valkey_topology::NodeView;

use super::Facts;
use crate::snapshot::{Member, PrimaryRecord, Shard};

impl Shard {
    /// Should the Service be lost, PVCs and labels still tell who was primary last.
    pub fn record(&self) -> Option<PrimaryRecord> {
        let on_pvcs = || {
            self.members
                .iter()
                .filter(|member| member.has_volume())
                .filter_map(|member| member.pvc.as_ref()?.record.as_ref())
                .max_by_key(|record| (record.term, record.revision))
        };
        let by_label = || {
            let labelled = self.members.iter().find(|member| member.routing().is_primary())?;
            let record = PrimaryRecord { primary: labelled.id.ordinal, ..PrimaryRecord::default() };
            Some(labelled.known_primary().map_or(record.clone(), |known| record.with(known)))
        };
        let record = self.stored_record().or_else(on_pvcs).cloned().or_else(by_label)?;
        let ours = record.for_agents();
        let theirs = self
            .members
            .iter()
            .filter_map(Member::known_primary)
            .filter(|known| known.is_of_same_term(ours));
        Some(record.with(
            theirs.fold(
                ours,
                |newest, known| if known.is_newer_than(newest) { known } else { newest },
            ),
        ))
    }

    /// Whether the primary's own agent vouches that it has not handed over unseen.
    pub(crate) fn is_record_vouched_for(&self, record: &PrimaryRecord) -> bool {
        let agent = self.member_at(record.primary).and_then(|primary| primary.agent.as_ref());
        agent.is_some_and(|agent| {
            agent.is_of_first_release() || agent.known_primary == Some(record.for_agents())
        })
    }

    /// The recorded primary, or the candidate as soon as that has taken over.
    pub(crate) fn recorded_primary(&self) -> Option<(&Member, &NodeView)> {
        let record = self.record()?;
        let live = |ordinal| self.live().find(|(member, _)| member.id.ordinal == ordinal);
        let is_primary = |(_, view): &(&Member, &NodeView)| {
            view.owns_slots() || (record.source.is_some() && view.info.source == record.source)
        };
        let recorded = live(record.primary);
        // A switchover can end after it was given up.
        let taken_over = || {
            let (_, old) = recorded.filter(|(_, view)| view.info.is_linked_replica())?;
            self.live().find(|(_, view)| old.follows() == Some(view.id())).filter(is_primary)
        };
        record
            .candidate
            .and_then(live)
            .filter(is_primary)
            .or_else(|| record.successor.and_then(live).filter(is_primary))
            .or_else(|| recorded.filter(is_primary))
            .or_else(taken_over)
    }

    /// Whether this primary itself, or the operator, has set out to replace it.
    pub(crate) fn is_role_unconfirmed(&self, primary: &Member, view: &NodeView) -> bool {
        self.is_lease_revoked(primary, view)
            || primary.agent.as_ref().is_some_and(|agent| agent.role_unconfirmed)
    }

    pub(crate) fn is_lease_revoked(&self, primary: &Member, view: &NodeView) -> bool {
        let term = || self.record().filter(|_| self.is_recorded(primary)).map(|record| record.term);
        let epoch = if view.info.standalone { term() } else { Some(view.myself().epoch) };
        epoch.is_some() && self.revoked_epoch() >= epoch
    }

    /// Whether a candidate to replace this fenced primary is still named, and so could be promoted at any moment.
    pub(crate) fn is_being_replaced(&self, primary: &Member, view: &NodeView) -> bool {
        self.is_lease_revoked(primary, view)
            && self.record().is_some_and(|record| record.candidate.is_some())
    }

    /// Whether this member is the stored primary.
    pub(crate) fn is_recorded(&self, member: &Member) -> bool {
        self.stored_record().is_some_and(|record| {
            record.primary == member.id.ordinal && record.candidate != Some(record.primary)
        }) && self.record().is_some_and(|record| record.primary == member.id.ordinal)
    }

    /// Whether this member is the stored primary, and the Service leads to it.
    pub(crate) fn is_routed_to(&self, member: &Member) -> bool {
        self.is_recorded(member) && member.routing().is_primary()
    }

    /// Whether the Service leads to the primary, if only by way of a former one.
    pub(crate) fn has_route_to(&self, primary: &Member) -> bool {
        self.is_routed_to(primary)
            || self.members.iter().any(|member| {
                member.routing().is_primary()
                    && (member.id == primary.id || member.forwards_clients())
            })
    }

    /// The record that names the candidate, unless it is named already.
    pub(crate) fn name_candidate(&self, candidate: &Member) -> Option<PrimaryRecord> {
        let ordinal = candidate.id.ordinal;
        let record = PrimaryRecord {
            candidate: Some(ordinal),
            ..self
                .record()
                .unwrap_or(PrimaryRecord { primary: ordinal, ..PrimaryRecord::default() })
        };
        (self.stored_record() != Some(&record)).then_some(record)
    }
}

impl Facts {
    /// A member beyond the first shard that has a volume, which cluster mode must have left behind.
    pub(crate) fn leftover_volume(&self) -> Option<&Member> {
        self.shards
            .iter()
            .skip(1)
            .flat_map(|shard| &shard.members)
            .find(|member| member.has_volume())
    }

    /// Whether the primary has lost the outside one that it follows. No replica may sync from it meanwhile.
    pub(crate) fn awaits_source(&self, shard: &Shard) -> bool {
        shard
            .recorded_primary()
            .is_some_and(|(_, view)| !view.owns_slots() && !view.info.is_linked_replica())
    }

    /// Why the spec's source may not replace what the shard holds, if it may not.
    pub(crate) fn keys_blocking_follow<'a>(&self, shard: &'a Shard) -> Option<&'a Member> {
        let is_its_copy =
            shard.record().and_then(|record| record.source) == self.blueprint.source();
        let has_own_keys = |member: &&Member| match member.view() {
            Some(view) => {
                (view.info.keys > 0 || view.info.loading.is_some())
                    && (!is_its_copy || view.owns_slots())
            }
            None => !is_its_copy && self.may_hide_data(member),
        };
        shard
            .members
            .iter()
            .find(has_own_keys)
            .filter(|_| self.blueprint.source().is_some() && !self.accepts_loss(shard))
    }
}
