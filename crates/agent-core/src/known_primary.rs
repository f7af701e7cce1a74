//! In Replication mode: keeps what this agent knows of who is primary, and finds that member.

use std::net::IpAddr;
use std::time::Duration;

use valkey_operator_contract::timing::REJOIN_LEASE;
use valkey_operator_contract::{KnownPrimary, Notice};
use valkey_topology::NodeView;

use crate::context::Context;
use crate::effect::Effect;
use crate::siblings::{Sibling, SiblingSurvey};

/// A sibling that is primary by its agent's word.
pub struct FoundPrimary<'a> {
    pub ip: IpAddr,
    pub known: KnownPrimary,
    /// Absent while its server is stalled.
    pub view: Option<&'a NodeView>,
    /// Until then nobody can be about to replace it.
    pub is_sure_until: Duration,
    pub lease_ends: Duration,
}

impl Context {
    pub fn known_primary(&self) -> Option<KnownPrimary> {
        self.persisted.known_primary.filter(|_| self.config.hands_over())
    }

    /// Only this agent may hand the role over then.
    pub fn known_as_primary(&self) -> Option<KnownPrimary> {
        self.known_primary()
            .filter(|known| known.primary == self.config.me.ordinal && known.successor.is_none())
    }

    pub fn set_known_primary(&mut self, known: KnownPrimary) {
        if self.persisted.known_primary.replace(known) != Some(known) {
            self.emit(Effect::SaveState);
        }
    }

    /// The siblings at these addresses hear of it too.
    pub fn announce_primary(&mut self, known: KnownPrimary, siblings: &[IpAddr]) {
        self.set_known_primary(known);
        for ip in siblings {
            self.emit(Effect::Tell(*ip, Notice::Primary { known }));
        }
    }

    /// Clients are forwarded to it from now on.
    pub fn find_primary<'a>(&mut self, survey: &'a SiblingSurvey) -> Option<FoundPrimary<'a>> {
        let found = self.primary_in(survey)?;
        self.forwarding.note_primary(found.ip, survey.began);
        Some(found)
    }

    /// It is never one that this agent knows to have been replaced.
    pub fn primary_in<'a>(&self, survey: &'a SiblingSurvey) -> Option<FoundPrimary<'a>> {
        let as_primary = |Sibling { member, ip, view, agent }: Sibling<'a>| {
            let agent = agent.filter(|agent| {
                agent.tenure.is_some() && agent.serves_replicas && !agent.single_pod
            })?;
            let known = agent.known_primary.filter(|known| known.primary == member.ordinal)?;
            let lease =
                Duration::from_millis(agent.own_lease_left_ms.max(agent.write_lease_left_ms));
            let lease_ends = survey.began + lease;
            let lease = if self.config.node.unfenced { 2 * REJOIN_LEASE } else { lease };
            let is_serving = view.map_or(agent.stall.is_some(), NodeView::owns_slots);
            let is_outdated = self.known_primary().is_some_and(|ours| ours.is_newer_than(known));
            (is_serving && !is_outdated).then_some(FoundPrimary {
                ip,
                known,
                view,
                is_sure_until: (survey.began + lease).saturating_sub(REJOIN_LEASE),
                lease_ends,
            })
        };
        survey
            .siblings()
            .filter_map(as_primary)
            .max_by_key(|found| (found.known.term, found.known.revision))
    }
}
