//! In Cluster mode: whether a new primary could have a second one beside it that takes writes.

use std::time::Duration;

use valkey_operator_contract::timing::{
    ELECTION, KUBELET_CONTACT, WRITE_LEASE_EXPIRY, gossip_timeout, quorum_delay,
    quorum_delay_after_death,
};
use valkey_topology::{Failover, NodeEntry};

use super::Wait;
use crate::facts::Facts;
use crate::snapshot::{Member, Shard, Timer};

/// Succeeds once the old primary is dead, or has been isolated for long enough to have stopped.
pub fn await_old_primary<'a>(
    facts: &'a Facts,
    shard: &'a Shard,
    owner: Option<&NodeEntry>,
) -> Result<(), Wait<'a>> {
    if let Some(member) = elected_out_of_sight(facts).or_else(|| may_have_its_slots(facts, shard)) {
        return Err(Wait::MayBeWriting(member));
    }
    await_former_majority(facts)?;
    let isolated_for = |time| facts.has_lasted(Timer::OldPrimaryIsolated(shard.index), time);
    let time_to_stop = time_to_stop(facts);
    if isolated_for(time_to_stop) {
        return Ok(());
    }
    if let Some(member) = facts.unreachable_members(shard).next() {
        return Err(match isolated_for(Duration::ZERO) {
            true => Wait::OldPrimaryStopping(time_to_stop),
            false => Wait::MayBeWriting(member),
        });
    }
    // Every member answers or is down, yet the owner may be in a pod that status has no record of.
    let is_recorded = |owner: &NodeEntry| {
        facts.shard_of_node(owner.id).is_some_and(|home| home.index == shard.index)
    };
    if !owner.is_none_or(is_recorded)
        && !facts.has_lasted(Timer::NoPrimary(shard.index), KUBELET_CONTACT)
    {
        return Err(Wait::UnknownOwner);
    }
    // A primary that returns from its volume in time has writes that its replica lacks. One that
    // returns beyond a partition may find a quorum there.
    let is_given_up = || match facts.is_single_shard() {
        true => facts.replicas_agree_it_is_down(shard),
        false => facts.is_old_primary_isolated(shard),
    };
    if facts.may_have_hidden_data(shard) && !is_given_up() {
        return Err(Wait::PrimaryMayReturn);
    }
    // Kubernetes' word that a container is down can be old. A primary that is heard is not dead.
    if shard.hears_unreachable_primary() { Err(Wait::ReplicasHearPrimary) } else { Ok(()) }
}

/// How to promote a replica of a primary that is gone.
///
/// While Valkey may elect another replica, this one must win the votes too. A takeover that is cut off
/// before anyone hears of it would not stop that election.
pub fn failover_kind(facts: &Facts, shard: &Shard) -> Failover {
    let has_rival = shard.replicas_of_unreachable_primary().count() > 1;
    let election_time = gossip_timeout(facts.node_timeout());
    let is_election_due = facts.is_quorum_in_reach()
        && !facts.has_lasted(Timer::NoPrimary(shard.index), election_time);
    if has_rival && is_election_due { Failover::Force } else { Failover::Takeover }
}

/// Primaries out of reach may have had their quorum from one that has just died, and take a node timeout to miss it.
///
/// Until then a takeover could give our side a quorum too, and Valkey would elect replicas in their place.
fn await_former_majority<'a>(facts: &Facts) -> Result<(), Wait<'a>> {
    let time = quorum_delay_after_death(facts.node_timeout());
    let without_primary = || facts.voting_shards().filter(|shard| facts.primary(shard).is_none());
    let is_stopping = |shard: &Shard| {
        let timer = Timer::OldPrimaryIsolated(shard.index);
        facts.unreachable(shard) > 0
            && facts.has_lasted(timer, Duration::ZERO)
            && !facts.has_lasted(timer, time)
    };
    let has_death = without_primary().any(|shard| facts.unreachable(shard) == 0);
    match has_death && !facts.is_quorum_in_reach() && without_primary().any(is_stopping) {
        true => Err(Wait::OldPrimaryStopping(time)),
        false => Ok(()),
    }
}

/// How long an isolated primary may go on taking writes, and Valkey then needs for an election.
fn time_to_stop(facts: &Facts) -> Duration {
    let writing = if facts.is_single_shard() {
        WRITE_LEASE_EXPIRY
    } else {
        quorum_delay(facts.node_timeout())
    };
    if facts.is_quorum_in_reach() { writing + ELECTION } else { writing }
}

/// A member that a majority beyond a partition may have elected in place of a primary that we see.
///
/// That primary has stopped for lack of a majority. Any promotion on our side could give it one back.
fn elected_out_of_sight(facts: &Facts) -> Option<&Member> {
    let is_beyond = |shard: &&Shard| {
        let old = facts.previous_status(shard).and_then(|past| past.primary.as_ref());
        let is_here = |member: &Member| {
            let is_demoted = member.view().is_some_and(|view| view.follows().is_some());
            Some(&member.name) == old
                && !is_demoted
                && member.agent.is_some()
                && facts.ran_in_this_pod(member)
        };
        facts.primary(shard).is_none() && !shard.members.iter().any(is_here)
    };
    if !facts.are_most(is_beyond) {
        return None;
    }
    // A primary whose server is stalled or restarting is on our side too.
    let mut here = facts.voting_shards().filter(|shard| !is_beyond(shard));
    // One that is down may resume from its volume, beside a primary that is still there.
    let is_one_left =
        facts.voting_shards().any(|shard| is_beyond(&shard) && facts.unreachable(shard) > 0);
    let may_resume = |member: &&Member| {
        is_one_left && member.has_volume() && member.agent.is_none() && member.view().is_none()
    };
    here.find_map(|ours| {
        facts.unreachable_members(ours).next().or_else(|| ours.members.iter().find(may_resume))
    })
}

/// A member out of reach that a shard which is being drained may have finished moving its slots to.
///
/// The shard has then lost its vote, and the others beyond the partition may be a quorum without it.
fn may_have_its_slots<'a>(facts: &'a Facts, shard: &Shard) -> Option<&'a Member> {
    let is_target =
        |other: &&Shard| !shard.wanted && other.wanted && facts.primary(other).is_none();
    let mut targets = facts.shards.iter().filter(is_target);
    targets.find_map(|other| facts.unreachable_members(other).next())
}
