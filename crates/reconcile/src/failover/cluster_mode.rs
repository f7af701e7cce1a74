//! Failover in Cluster mode, where the operator acts only if neither Valkey nor an agent can.

use valkey_operator_contract::timing::{STALE_REPLICA, gossip_timeout};
use valkey_topology::planner::best_copy;
use valkey_topology::{NodeEntry, NodeView, Role, SlotSet};

use super::split_brain::await_old_primary;
use super::{Decision, Wait, promote_or_allow_start};
use crate::facts::Facts;
use crate::snapshot::{LiveMember, Member, Shard, Timer};

/// The first reason to wait wins. A person who accepts the loss overrules most of them.
pub fn decide<'a>(facts: &'a Facts, shard: &'a Shard) -> Result<Decision<'a>, Wait<'a>> {
    if facts.is_empty_shard(shard) {
        return decide_without_slots(facts, shard);
    }
    let (owner, best) = (facts.slot_owner(shard), candidate(shard));
    let is_synced = best.is_some_and(|(_, view)| has_synced(view));
    let has_data = is_synced || best.is_some_and(|(_, view)| view.info.keys > 0);
    let is_loss_accepted = facts.accepts_loss(shard);

    // Gossip is merely late, or the owner was read just before its promotion.
    if facts.owner_answers(shard) {
        await_election(facts, Timer::OwnerAnswers(shard.index))?;
    }
    if !is_loss_accepted {
        await_better_copy(facts, shard, best, owner)?;
        await_news_of_moves(facts, shard, best)?;
    }
    let will_promote =
        best.is_some() && (has_data || !shard.members.iter().any(Member::is_start_blocked));
    if let Some(owner) = owner
        && will_promote
        && facts.is_single_shard()
        && shard.revoked_epoch() < Some(owner.epoch)
    {
        return match is_loss_accepted || facts.replicas_agree_it_is_down(shard) {
            true => Ok(Decision::RevokeWriteLease(owner.epoch)),
            false => Err(Wait::ReplicasHearPrimary),
        };
    }
    if !is_loss_accepted {
        await_old_primary(facts, shard, owner)?;
    }
    let decision = promote_or_allow_start(facts, shard, best, has_data)?;
    if let Decision::Promote(member, view) = decision
        && view.follows().is_none()
    {
        await_older_claims(facts, shard, (member, view), owner)?;
    }
    Ok(decision)
}

/// With no slots there is nothing for two primaries to dispute, and at most the first keys of a move to keep.
fn decide_without_slots<'a>(facts: &Facts, shard: &'a Shard) -> Result<Decision<'a>, Wait<'a>> {
    let may_have_keys = facts.is_moving_slots() && !facts.accepts_loss(shard);
    if let Some(member) =
        shard.members.iter().find(|member| may_have_keys && facts.may_hide_data(member))
    {
        return Err(Wait::MayHaveBetterCopy(member));
    }
    await_election(facts, Timer::NoPrimary(shard.index))?;
    let replica = with_best_copy(shard).filter(|(_, view)| view.follows().is_some());
    promote_or_allow_start(facts, shard, replica, replica.is_some())
}

fn promotable(shard: &Shard) -> impl Iterator<Item = LiveMember<'_>> {
    shard.live().filter(|(_, view)| {
        view.info.loading.is_none() && view.myself().role != Role::Replica(None)
    })
}

fn with_best_copy(shard: &Shard) -> Option<LiveMember<'_>> {
    let best = best_copy(promotable(shard).map(|(_, view)| view))?;
    shard.live().find(|(_, view)| view.id() == best.id())
}

fn candidate(shard: &Shard) -> Option<LiveMember<'_>> {
    let best @ (_, replica) = with_best_copy(shard)?;
    // A takeover from a primary that has lost its slots to an old claim would win none.
    let is_its_primary_without_slots = |(_, view): &LiveMember<'_>| {
        replica.info.is_linked_replica()
            && replica.follows() == Some(view.id())
            && view.follows().is_none()
            && !view.owns_slots()
    };
    promotable(shard).find(is_its_primary_without_slots).or(Some(best))
}

fn has_synced(view: &NodeView) -> bool {
    view.info.upstream.is_some_and(|link| link.has_synced)
}

/// Gives Valkey its time to notice the loss of the primary, and to elect another.
fn await_election<'a>(facts: &Facts, timer: Timer) -> Result<(), Wait<'a>> {
    let time = gossip_timeout(facts.node_timeout());
    if facts.has_lasted(timer, time) { Ok(()) } else { Err(Wait::Election(time)) }
}

fn await_better_copy<'a>(
    facts: &'a Facts,
    shard: &'a Shard,
    best: Option<LiveMember<'a>>,
    owner: Option<&NodeEntry>,
) -> Result<(), Wait<'a>> {
    let is_worth_waiting_for = |member: &&Member| {
        facts.may_hide_data(member)
            && match best.filter(|(_, view)| has_synced(view)) {
                // One that is about to stop would serve nobody, and still cost the writes that it lacks.
                Some((candidate, view)) => {
                    member.has_volume()
                        && (candidate.is_terminating() || is_far_behind(facts, view, owner))
                }
                None => true,
            }
    };
    let elsewhere = || facts.possible_owners(shard).find(|member| facts.may_hide_data(member));
    let hidden = shard.members.iter().find(is_worth_waiting_for).or_else(elsewhere);
    hidden.map(Wait::MayHaveBetterCopy).map_or(Ok(()), Err)
}

/// Whether the replica's link broke long before anyone last heard from its primary.
fn is_far_behind(facts: &Facts, replica: &NodeView, owner: Option<&NodeEntry>) -> bool {
    let unlinked = replica.info.upstream.map_or(0, |link| link.silent_seconds);
    let silent_for = |view: &NodeView| {
        Some(view.info.clock_ms.saturating_sub(view.nodes.get(owner?.id)?.answered_ms) / 1000)
    };
    // A node that starts takes every peer to have answered just then.
    let observers = facts.views().filter(|view| view.info.uptime_seconds >= unlinked);
    observers
        .filter_map(silent_for)
        .min()
        .is_some_and(|silent| unlinked > silent + STALE_REPLICA.as_secs())
}

/// Promoted now, a replica that has missed a move would take the slots back, and their keys would go.
fn await_news_of_moves<'a>(
    facts: &Facts,
    shard: &Shard,
    best: Option<LiveMember<'a>>,
) -> Result<(), Wait<'a>> {
    let have_left = |slots: &SlotSet| {
        facts
            .shards
            .iter()
            .any(|other| other.index != shard.index && facts.slots_of(other).overlaps(slots))
    };
    let out_of_date =
        best.filter(|(_, view)| view.primary().is_some_and(|primary| have_left(&primary.slots)));
    out_of_date.map_or(Ok(()), |(member, _)| Err(Wait::CandidateOutOfDate(member)))
}

/// A candidate that follows nobody makes a new claim to the slots, which must outrank every old one.
fn await_older_claims<'a>(
    facts: &'a Facts,
    shard: &Shard,
    (candidate, view): LiveMember<'a>,
    owner: Option<&NodeEntry>,
) -> Result<(), Wait<'a>> {
    if let Some(owner) = owner {
        let has_heard = view.info.current_epoch >= owner.epoch;
        return if has_heard { Ok(()) } else { Err(Wait::CandidateOutOfDate(candidate)) };
    }
    // A server that starts again finds its `nodes.conf`, even where its data is gone.
    let may_return = |member: &Member| {
        member.view().is_none()
            && !member.is_terminating()
            && (member.is_start_blocked() || facts.ran_in_this_pod(member))
    };
    // The volumes of a shard that was drained and removed never get a pod again.
    let shards = facts.shards.iter().filter(|other| other.exists() || !facts.is_empty_shard(other));
    let unheard = shards
        .flat_map(|other| &other.members)
        .find(|member| facts.may_hide_data(member) || may_return(member));
    unheard.filter(|_| !facts.accepts_loss(shard)).map(Wait::MayKnowSlotOwner).map_or(Ok(()), Err)
}
