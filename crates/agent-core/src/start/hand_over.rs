//! In Replication mode: what the agent of a primary that has died does before its server starts again.
//!
//! It is the server's parent, so it knows of the death for certain, and needs no vote. The operator detaches
//! every replica before it promotes one, so a replica that still follows shows that it has not.

use std::net::IpAddr;
use std::time::Duration;

use valkey_operator_contract::{DataState, KnownPrimary};
use valkey_topology::planner::best_copy;
use valkey_topology::{NodeId, NodeView};

use crate::context::Context;
use crate::siblings::{Sibling, SiblingSurvey};

/// The operator could have the server resume from its own files, so those wait less long for a replica.
const WAIT_WITH_FILES: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Succession {
    Promote {
        replica: IpAddr,
        ordinal: u8,
    },
    /// Its own files are the best copy.
    Resume,
    LeaveToOperator,
}

/// `saw_death` is false in a new container. The operator may then have taken the pod for dead, and promoted a member that does not answer.
pub fn decide(
    context: &Context,
    known: KnownPrimary,
    data: &DataState,
    survey: &SiblingSurvey,
    saw_death: bool,
) -> Succession {
    let config = &context.config;
    let shows_replacement = |sibling: Sibling<'_>| {
        let theirs = sibling.agent.and_then(|agent| agent.known_primary);
        theirs.is_some_and(|theirs| theirs.is_newer_than(known))
            || sibling.is_primary_or_candidate()
    };
    if survey.siblings().any(shows_replacement) || !(saw_death || survey.has_every_server(config)) {
        return Succession::LeaveToOperator;
    }

    let is_follower = |view: &&NodeView| view.follows() == Some(NodeId::of_address(config.ip));
    let followers = || survey.siblings().filter_map(|sibling| sibling.view).filter(is_follower);
    match best_copy(followers().filter(|view| data.is_matched_by(view))) {
        Some(best) => {
            let sibling =
                survey.siblings().find(|sibling| sibling.ip == best.ip && sibling.can_take_over());
            sibling.map_or(Succession::LeaveToOperator, |Sibling { member, ip, .. }| {
                Succession::Promote { replica: ip, ordinal: member.ordinal }
            })
        }
        None if matches!(data, DataState::CleanShutdown | DataState::CrashedAof(_))
            && followers().next().is_some() =>
        {
            Succession::Resume
        }
        None => Succession::LeaveToOperator,
    }
}

/// Whether to ask again, because a replica's server is stalled and may answer soon.
pub fn awaits_replica(
    context: &Context,
    data: &DataState,
    survey: &SiblingSurvey,
    waited: Duration,
) -> bool {
    let limit = match data {
        DataState::CleanShutdown | DataState::CrashedAof(_) => WAIT_WITH_FILES,
        DataState::NoData | DataState::Damaged => context.config.node.stall_timeout(),
    };
    let is_stalled = |sibling: Sibling<'_>| sibling.view.is_none() && sibling.can_take_over();
    waited < limit && survey.siblings().any(is_stalled)
}
