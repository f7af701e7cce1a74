//! Finds out whether a primary's agent reaches those of its replicas, before anything depends on that.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::time::Duration;

use valkey_topology::NodeView;

use crate::context::Context;
use crate::siblings::SiblingSurvey;

const RETRY: Duration = Duration::from_secs(3);

#[derive(Default)]
pub struct PeerAgents {
    reached: BTreeSet<IpAddr>,
    /// The ordinals whose server answered the last survey, and whose agent did not.
    silent: BTreeSet<u8>,
    not_before: Duration,
}

impl PeerAgents {
    pub fn is_check_due(&self, context: &Context, view: &NodeView) -> bool {
        context.has_come(self.not_before)
            && view
                .info
                .replicas
                .iter()
                .any(|replica| replica.online && !self.reached.contains(&replica.ip))
    }

    pub fn note_survey(&mut self, context: &mut Context, survey: &SiblingSurvey) {
        let (reached, silent): (Vec<_>, Vec<_>) =
            survey.siblings().partition(|sibling| sibling.agent.is_some());
        let silent: BTreeSet<_> = silent
            .iter()
            .filter(|one| reached.iter().all(|other| other.ip != one.ip))
            .map(|one| one.member.ordinal)
            .collect();
        // Once can be a busy machine.
        context.status.unreachable_agents = silent.intersection(&self.silent).copied().collect();
        *self = Self {
            reached: reached.iter().map(|sibling| sibling.ip).collect(),
            silent,
            not_before: context.now.elapsed + RETRY,
        };
    }
}
