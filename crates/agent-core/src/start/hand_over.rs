//! In Replication mode: what the agent of a primary that has died does before its server starts again.
//!
//! It is the server's parent, so it knows of the death for certain, and needs no vote. The operator detaches
//! every replica before it promotes one, so a replica that still follows shows that it has not.

use std::net::IpAddr;

use valkey_operator_contract::{DataState, KnownPrimary};
use valkey_topology::planner::best_copy;
use valkey_topology::{NodeId, NodeView};

use crate::context::Context;
use crate::siblings::{Sibling, SiblingSurvey};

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
            || sibling.view.is_some_and(|view| {
                view.owns_slots() || (view.is_detached() && view.info.is_synced_replica())
            })
    };
    let answers = |member| {
        survey.siblings().any(|sibling| sibling.member == member && sibling.view.is_some())
    };
    if survey.siblings().any(shows_replacement)
        || !(saw_death || config.node.siblings(config.me).all(answers))
    {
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
