//! The conditions that are timed, and which of them hold in a snapshot.

use serde::Serialize;
use valkey_operator_contract::{MemberId, Phase};
use valkey_topology::NodeView;

use crate::Snapshot;
use crate::snapshot::{Claim, Member, ObjectId, PodRole, Shard};

/// A condition whose duration matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(crate) enum Sign {
    /// Some member is not in sync.
    Degraded,
    Whole,
    /// The client Service leads somewhere.
    Routable,
    NotRunning(MemberId),
    /// Its server does not answer. Unlike the last, this lasts through a crash loop.
    Down(MemberId),
    /// Its volume is smaller than its claim asks.
    Growing(MemberId),
    Terminating(MemberId),
    /// It runs, and the operator gets no answer.
    Unanswered(MemberId),
    /// It does not hear from another member that is up.
    Deaf(MemberId),
    /// Its link to a primary that is up is down, and no sync is under way.
    Unlinked(MemberId),
    /// The pod that last ran its node ID is gone, and was not seen to end.
    Vanished(MemberId),
    Leaderless(u16),
    /// Whichever member may be acting as primary out of our sight is on its way to being fenced.
    Deserted(u16),
    ShortOfCopies(u16),
    /// No primary claims some slots, and none are moving.
    Uncovered,
    /// Some external Service has no address.
    Unaddressed,
    /// This operator has sent no grant.
    Ungranted,
    /// With cluster mode off, like the next three: a successor is named, and has not taken over.
    Named(u8),
    HandingOver(MemberId),
    /// It is labelled as a former primary, and its clients can be sent away.
    Demoted(MemberId),
    /// There is a primary, and this member is not in sync with it.
    Behind(MemberId),
}

impl Snapshot {
    pub(super) fn signs(&self) -> Vec<Sign> {
        let mut signs = Vec::new();
        if self.is_hibernating() {
            return signs;
        }
        let mut note = |sign, holds: bool| signs.extend(holds.then_some(sign));
        let mut degraded = false;
        for shard in self.shards.iter().filter(|shard| shard.exists()) {
            let primary = self.primary(shard);
            let short = !self.is_whole(shard) && (shard.wanted || !self.is_vacant(shard));
            degraded |= short;
            note(Sign::ShortOfCopies(shard.index), short);
            note(Sign::Leaderless(shard.index), primary.is_none());
            if let Some(heir) = shard.stored_lead().and_then(|lead| lead.heir) {
                note(Sign::Named(heir), true);
            }
            note(Sign::Deserted(shard.index), primary.is_none() && self.is_deserted(shard));
            for member in &shard.members {
                // An agent's word that its server is down or has just crashed explains the silence.
                let answers = member.agent.as_ref().is_some_and(|agent| {
                    member.view().is_some()
                        || agent.phase != Phase::Running
                        || (agent.detail.is_some() && !agent.hung)
                });
                let deaf = self.unheard_by(member).next().is_some();
                let stalled = member
                    .view()
                    .and_then(|view| view.info.upstream)
                    .is_some_and(|link| !link.linked && !link.syncing);
                degraded |= deaf;
                note(Sign::Terminating(member.id), member.is_terminating());
                note(Sign::NotRunning(member.id), !member.is_running());
                note(Sign::Unanswered(member.id), member.is_running() && !answers);
                note(Sign::Down(member.id), member.view().is_none());
                note(
                    Sign::Growing(member.id),
                    member.claim.as_ref().is_some_and(Claim::is_growing),
                );
                note(Sign::Deaf(member.id), deaf);
                if self.is_standalone() {
                    let view = member.view();
                    note(
                        Sign::HandingOver(member.id),
                        view.is_some_and(|view| view.info.handing_over),
                    );
                    note(
                        Sign::Demoted(member.id),
                        member.routing().role == Some(PodRole::Demoted)
                            && view.is_some_and(|view| !view.owns_slots()),
                    );
                    note(
                        Sign::Behind(member.id),
                        primary.is_some() && !self.is_in_sync(shard, member),
                    );
                }
                note(
                    Sign::Unlinked(member.id),
                    stalled
                        && primary.is_some_and(|(_, view)| {
                            view.info.loading.is_none()
                                && (!self.is_standalone()
                                    || member.view().and_then(NodeView::follows) == Some(view.id()))
                        }),
                );
                note(Sign::Vanished(member.id), self.former_pod(member).is_some());
            }
        }
        note(Sign::Uncovered, self.unowned_slots().is_some_and(|slots| !slots.is_empty()));
        note(if degraded { Sign::Degraded } else { Sign::Whole }, true);
        note(Sign::Ungranted, true);
        let services = self
            .objects
            .iter()
            .filter(|(object, _)| matches!(object, ObjectId::ExternalService(_)));
        note(Sign::Unaddressed, services.count() > self.blueprint.external.len());
        let is_routed =
            |shard: &Shard| shard.leader().is_some_and(|(primary, _)| shard.is_routed_to(primary));
        note(
            Sign::Routable,
            if self.is_standalone() {
                self.shards.iter().any(is_routed)
            } else {
                self.members().any(Member::is_ready)
            },
        );
        signs
    }
}
