//! In Replication mode: whom the Sentinel endpoint may name.
//!
//! A primary is named only while its write lease lasts, because nobody replaces it before that has ended.
//! A switchover or a death ends the naming sooner.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::time::Duration;

use valkey_operator_contract::{KnownPrimary, Phase, Roles};
use valkey_topology::NodeView;

use crate::context::Context;
use crate::siblings::SiblingSurvey;

/// Well within a lease.
const INTERVAL: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Discovery {
    surveyed_at: Duration,
    /// A sibling that is primary, what its agent knows, and the end of its lease.
    primary: Option<(IpAddr, KnownPrimary, Duration)>,
    /// The siblings that serve reads, and whom each follows.
    replicas: BTreeMap<IpAddr, IpAddr>,
}

impl Discovery {
    pub fn wants_survey(&self, context: &Context) -> bool {
        context.config.node.sentinel.is_some()
            && context.config.hands_over()
            && context.since(self.surveyed_at) >= INTERVAL
    }

    pub fn note_survey(&mut self, context: &Context, survey: &SiblingSurvey) {
        self.surveyed_at = survey.began;
        self.primary =
            context.primary_in(survey).map(|found| (found.ip, found.known, found.lease_ends));
        let replicas = survey.siblings().filter_map(|sibling| {
            let agent = sibling.agent?;
            let serves = agent.phase == Phase::Running && !agent.forwards_clients;
            Some((sibling.ip, linked_to(sibling.view.filter(|_| serves)?)?))
        });
        self.replicas = replicas.collect();
    }

    /// `view` is that of this pod's own server.
    pub fn roles(&self, context: &Context, view: &NodeView) -> Roles {
        let primary = match view.owns_slots() {
            true => (context.known_as_primary())
                .filter(|_| !context.has_come(context.write_lease_ends()))
                .map(|_| context.config.ip),
            false => self.primary.and_then(|(ip, known, lease_ends)| {
                let is_outdated =
                    context.known_primary().is_some_and(|ours| ours.is_newer_than(known));
                let is_leaving = known.successor.is_some() || is_outdated;
                (linked_to(view) == Some(ip) && !is_leaving && !context.has_come(lease_ends))
                    .then_some(ip)
            }),
        };
        let serves =
            context.status.phase == Phase::Running && !context.forwarding.awaits_operator();
        let own = linked_to(view).filter(|_| serves).map(|followed| (context.config.ip, followed));
        let replicas = self.replicas.clone().into_iter().chain(own);
        let replicas = replicas.filter(|(_, followed)| Some(*followed) == primary);
        Roles { primary, replicas: replicas.map(|(ip, _)| ip).collect() }
    }
}

fn linked_to(view: &NodeView) -> Option<IpAddr> {
    view.info.source.as_ref().filter(|_| view.info.is_linked_replica())?.ip()
}
