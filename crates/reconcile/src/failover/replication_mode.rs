//! Failover in Replication mode, where the operator acts if the primary's agent cannot.

use std::cmp::Reverse;

use valkey_operator_contract::DataState;
use valkey_operator_contract::timing::{FENCE_DELAY, ROLE_CHANGE_EXPIRY, WRITE_LEASE_EXPIRY};
use valkey_operator_contract::{MemberId, Phase};
use valkey_topology::NodeView;

use super::{Decision, Wait, promote_or_allow_start};
use crate::facts::Facts;
use crate::snapshot::{LiveMember, Member, PodRole, Shard, Timer};

pub fn decide<'a>(facts: &'a Facts, shard: &'a Shard) -> Result<Decision<'a>, Wait<'a>> {
    if shard.live().any(|(_, view)| view.info.switching_over)
        || is_hand_over_half_seen(facts, shard)
    {
        return Err(Wait::Switchover);
    }
    if let Some(old) = shard.members.iter().find(|member| is_handing_over(member)) {
        return Err(Wait::AgentHandingOver(old));
    }
    let decision = choose(facts, shard);
    if facts.accepts_loss(shard) {
        return decision;
    }
    match (unreachable_primary(facts, shard), decision) {
        // Fencing a primary is worth it only if another can take its place.
        (Some(old), Ok(promote @ Decision::Promote(..))) => {
            Ok(fence(facts, shard, old)?.unwrap_or(promote))
        }
        (Some(old), _) => Err(Wait::MayBeWriting(old)),
        // Kubernetes' word that a container is down can be old. A primary that is heard is not dead.
        (None, _) if shard.hears_unreachable_primary() => Err(Wait::ReplicasHearPrimary),
        // The old primary's agent may be back at any moment, and would promote a replica that still follows it.
        (None, Ok(Decision::Promote(..))) if may_be_promoted_by_agent(shard) => {
            Ok(Decision::DetachReplicas)
        }
        (None, decision) => decision,
    }
}

/// Servers are read at different moments, so the old primary may already follow one that we still saw as a replica.
fn is_hand_over_half_seen(facts: &Facts, shard: &Shard) -> bool {
    let old = shard.record().and_then(|record| shard.member_at(record.primary)?.view());
    old.is_some_and(|old| shard.live().any(|(_, view)| old.follows() == Some(view.id())))
        && !facts.has_lasted(Timer::NoPrimary(shard.index), ROLE_CHANGE_EXPIRY)
}

fn is_handing_over(member: &Member) -> bool {
    member.agent.as_ref().is_some_and(|agent| agent.phase == Phase::Deciding)
        && member.known_primary().is_some_and(|known| known.primary == member.id.ordinal)
}

fn may_be_promoted_by_agent(shard: &Shard) -> bool {
    shard.record().is_some_and(|record| record.source.is_none())
        && shard.live().any(|(_, view)| view.follows().is_some() && view.info.is_synced_replica())
}

/// A member that may be primary where we cannot see it. Each starts as a replica, so the record names it, unless its agent's last changes are hidden too.
fn unreachable_primary<'a>(facts: &Facts, shard: &'a Shard) -> Option<&'a Member> {
    let record = shard.record();
    let may_be_primary = |ordinal| record.as_ref().is_none_or(|record| record.names(ordinal));
    let may_have_been_handed_over = record
        .as_ref()
        .is_some_and(|record| record.source.is_none() && !shard.is_record_vouched_for(record));
    let unreachable = || facts.unreachable_members(shard);
    unreachable()
        .find(|member| may_be_primary(member.id.ordinal))
        .or_else(|| unreachable().find(|_| may_have_been_handed_over))
}

/// What remains to be done before `old` is sure to take no more writes.
fn fence<'a>(
    facts: &Facts,
    shard: &Shard,
    old: &'a Member,
) -> Result<Option<Decision<'a>>, Wait<'a>> {
    let term = shard.record().map_or(0, |record| record.term);
    // Two unreachable members could be a primary and the replica that keeps its fence open.
    let can_fence = match facts.is_fenced() {
        true => facts.unreachable_servers(shard) <= 1 && !facts.may_lack_fence(shard),
        false => facts.blueprint.spec.replicas > 0,
    };
    if !can_fence || shard.hears_unreachable_primary() {
        return Err(Wait::MayBeWriting(old));
    }
    if shard.revoked_epoch() < Some(term) {
        return Ok(Some(Decision::RevokeWriteLease(term)));
    }
    if !facts.is_detached(shard) {
        return Ok(Some(Decision::DetachReplicas));
    }
    // An earlier operator may have sent a write lease, so a new one counts from its own start.
    let has_no_write_lease = facts.has_lasted(Timer::NoWriteLeaseSent, WRITE_LEASE_EXPIRY)
        || facts.has_lasted(Timer::NoPrimary(shard.index), WRITE_LEASE_EXPIRY);
    let is_fence_closed = facts.has_lasted(Timer::OldPrimaryIsolated(shard.index), FENCE_DELAY);
    match (has_no_write_lease, is_fence_closed) {
        _ if !facts.is_fenced() => Ok(None),
        (false, _) => Err(Wait::OldPrimaryStopping(WRITE_LEASE_EXPIRY)),
        (true, false) => Err(Wait::OldPrimaryStopping(FENCE_DELAY)),
        (true, true) => Ok(None),
    }
}

/// The member with the best copy, once no better one is worth waiting for.
fn choose<'a>(facts: &Facts, shard: &'a Shard) -> Result<Decision<'a>, Wait<'a>> {
    let recorded = shard.record().and_then(|record| shard.member_at(record.primary));
    let best = promotable(shard).max_by_key(|candidate| Rank::of(*candidate, recorded));
    let is_synced = best.is_some_and(|(_, view)| view.info.is_synced_replica());
    let is_loss_accepted = facts.accepts_loss(shard);

    if let Some(old) =
        recorded.filter(|old| !old.view().is_some_and(|view| view.info.is_synced_replica()))
    {
        let restarted = promotable(shard).find(|(member, _)| member.id == old.id);
        let files = old.agent.as_ref().and_then(|agent| agent.files.as_ref());
        match files.filter(|_| !old.is_terminating()) {
            Some(files @ (DataState::CleanShutdown | DataState::CrashedAof(_)))
                if !best.is_some_and(|(_, view)| files.is_matched_by(view)) =>
            {
                let (member, view) = restarted.ok_or(Wait::PrimaryRestarting(old))?;
                return Ok(Decision::Promote(member, view));
            }
            // Its files hold no more than the best replica does.
            Some(_) => {}
            None if old.has_volume() && !is_loss_accepted => {
                if old.view().is_some() && old.agent.is_none() {
                    return Err(Wait::AgentSilent(old));
                }
                let has_fresh_replica = is_synced
                    && best.is_some_and(|(member, view)| {
                        has_kept_up(member) && has_followed_last_primary(facts, shard, view)
                    });
                if !has_fresh_replica && restarted.is_none() {
                    return Err(Wait::MayHaveBetterCopy(old));
                }
            }
            // It has no files, or they are given up.
            None => {}
        }
    }
    // One with no volume may be staying after all, if its eviction was refused.
    let is_leaving_with_data = |member: &Member| {
        member.is_terminating()
            && member.view().is_some_and(|view| member.has_volume() || view.info.keys > 0)
    };
    let hidden = shard
        .members
        .iter()
        .find(|member| facts.may_hide_data(member) || is_leaving_with_data(member));
    if let Some(member) = hidden.filter(|_| !is_synced && !is_loss_accepted) {
        return Err(Wait::MayHaveBetterCopy(member));
    }
    let has_data = is_synced || best.is_some_and(|(_, view)| view.info.keys > 0);
    let decision = promote_or_allow_start(facts, shard, best, has_data)?;
    // A replica syncs only once its primary knows that it is not alone.
    match recorded.filter(|old| !is_synced && !is_loss_accepted && may_resume_alone(facts, old)) {
        Some(old) if matches!(decision, Decision::Promote(..)) => Err(Wait::MayBeWriting(old)),
        _ => Ok(decision),
    }
}

/// The single server of a cluster restarts as primary by itself, and its pod may not have heard yet that there are more.
/// Nor need its kubelet have heard that the pod is being deleted.
fn may_resume_alone(facts: &Facts, old: &Member) -> bool {
    old.id.ordinal == 0
        && old.view().is_none()
        && old.agent.as_ref().is_none_or(|agent| agent.single_pod)
        && facts.ran_in_this_pod(old)
        && old.node_name().is_some_and(|node| !facts.is_off(node))
}

fn promotable(shard: &Shard) -> impl Iterator<Item = LiveMember<'_>> {
    shard.live().filter(|(member, view)| view.info.loading.is_none() && !member.is_terminating())
}

/// How good a member's copy is. Earlier fields count first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    has_synced: bool,
    has_kept_up: bool,
    /// That of a server that was loaded from disk means nothing.
    offset: Option<u64>,
    keys: u64,
    was_primary: bool,
    lowest_id: Reverse<MemberId>,
}

impl Rank {
    fn of((member, view): LiveMember<'_>, recorded: Option<&Member>) -> Self {
        let has_synced = view.info.is_synced_replica();
        Self {
            has_synced,
            has_kept_up: has_synced && has_kept_up(member),
            offset: has_synced.then_some(view.info.position.offset),
            keys: view.info.keys,
            was_primary: recorded.is_some_and(|recorded| recorded.id == member.id),
            lowest_id: Reverse(member.id),
        }
    }
}

/// A primary that has just been promoted or restarted writes under a lease until its replicas have found it.
fn has_followed_last_primary(facts: &Facts, shard: &Shard, replica: &NodeView) -> bool {
    let past = facts.previous_status(shard).filter(|past| past.tenure.is_some());
    past.and_then(|past| past.replication_id.as_ref())
        .is_none_or(|id| replica.info.shares_history(id))
}

/// A replica leaves the read Service once it has been out of sync for a while, so the label outlasts an operator.
fn has_kept_up(member: &Member) -> bool {
    member.routing().reads || member.routing().role == Some(PodRole::Demoted)
}
