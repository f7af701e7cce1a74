//! Replaces outdated pods that serve: replicas first, then the primary after a switchover.

use valkey_operator_api::{Request, reason};
use valkey_operator_contract::timing::ELECTION_STAGGER;
use valkey_operator_plan::Finding;
use valkey_topology::planner::NoCandidate;

use crate::facts::{Facts, Rollout};
use crate::failover::{Purpose, switchover_candidate};
use crate::snapshot::{Member, Pvc, Shard};
use crate::stages::failover::switchover::{await_candidate, switch_to};
use crate::step::{Step, Verdict};

pub fn plan(facts: &Facts) -> Vec<Verdict> {
    let is_marking = facts.requests.contains_key(&Request::Restart);
    let Some(rollout) = facts
        .rollout()
        .filter(|rollout| rollout.blocker.is_none() && facts.is_formed() && !is_marking)
    else {
        return Vec::new();
    };
    let staggers = facts.views().any(|view| view.info.version.0 < 9);
    let mut may_switch = !(staggers && facts.switched_within(ELECTION_STAGGER));
    let mut verdicts = Vec::new();
    for shard in facts.shards_with_data().filter(|shard| outdated(facts, shard).next().is_some()) {
        verdicts.push(match next(facts, rollout, shard) {
            Ok(Turn::Replace(member)) => replace(facts, member),
            Ok(Turn::SwitchTo(candidate)) if may_switch => {
                may_switch = !staggers;
                switch_to(facts, candidate, "the primary's pod is to be replaced".to_owned())
            }
            Ok(Turn::SwitchTo(_)) => wait(shard, UpdateWait::TurnToSwitch),
            Err(why) => wait(shard, why),
        });
    }
    verdicts
}

enum Turn<'a> {
    Replace(&'a Member),
    SwitchTo(&'a Member),
}

/// What a shard's rolling update waits for.
enum UpdateWait {
    Canary,
    OtherShard,
    TurnToSwitch,
    Primary,
    Switchover,
    Source,
    StatefulSet,
    PodToStop,
    MembersInSync,
    MembersReady,
    Budget,
    Disk,
    Spare,
    Address,
    Candidate(NoCandidate),
}

fn wait(shard: &Shard, why: UpdateWait) -> Verdict {
    let awaited = match why {
        UpdateWait::Canary => "the first updated pod to be in sync",
        UpdateWait::OtherShard => "another shard, which goes first",
        UpdateWait::TurnToSwitch => "its turn to switch over",
        UpdateWait::Primary => "a primary",
        UpdateWait::Switchover => "its switchover to end",
        UpdateWait::Source => "the connection to the source in spec.follow",
        UpdateWait::StatefulSet => "its StatefulSet to be changed",
        UpdateWait::PodToStop => "a pod to stop",
        UpdateWait::MembersInSync => "every member to be in sync",
        UpdateWait::MembersReady => "the other pods to be Ready",
        UpdateWait::Budget => "its PodDisruptionBudget to allow an eviction",
        UpdateWait::Disk => "every member to have a working disk",
        UpdateWait::Spare => "a spare pod",
        UpdateWait::Address => "clients to learn the address of the pod that is to be promoted",
        UpdateWait::Candidate(lack) => return await_candidate(reason::ROLLING, shard, lack),
    };
    Verdict::wait(Finding::new(
        reason::ROLLING,
        format!("The rolling update of shard {} waits for {awaited}", shard.index),
    ))
}

fn unless(is_waiting: bool, why: UpdateWait) -> Result<(), UpdateWait> {
    if is_waiting { Err(why) } else { Ok(()) }
}

/// A spare is removed instead.
fn outdated<'a>(facts: &Facts, shard: &'a Shard) -> impl Iterator<Item = &'a Member> {
    shard.kept().filter(|member| {
        member.id.ordinal < facts.blueprint.members_per_shard() && facts.is_stale(member)
    })
}

fn next<'a>(facts: &Facts, rollout: &Rollout, shard: &'a Shard) -> Result<Turn<'a>, UpdateWait> {
    let (primary, view) = facts.primary(shard).ok_or(UpdateWait::Primary)?;
    if !rollout.reaches(shard) {
        return Err(match rollout.canary {
            Some(_) => UpdateWait::Canary,
            None if rollout.reaches_none() => UpdateWait::MembersInSync,
            None => UpdateWait::OtherShard,
        });
    }
    unless(facts.is_switching(shard.index), UpdateWait::Switchover)?;
    unless(facts.awaits_source(shard) && view.info.keys > 0, UpdateWait::Source)?;
    // A member could not save its next full sync, which would leave one copy. A new pod or a new volume may be the cure.
    let is_being_cured = |member: &Member| {
        member.is_losing_its_volume() || member.pvc.as_ref().is_some_and(Pvc::is_growing)
    };
    unless(
        shard.kept().any(|member| {
            member.has_volume() && !member.has_working_disk() && !is_being_cured(member)
        }),
        UpdateWait::Disk,
    )?;
    let all_in_sync = shard.kept().all(|member| facts.is_in_sync_and_staying(shard, member));
    let switch_over = |purpose| {
        let candidate =
            switchover_candidate(facts, shard, purpose).map_err(UpdateWait::Candidate)?;
        unless(!facts.is_reachable_for_clients(candidate), UpdateWait::Address)?;
        Ok(Turn::SwitchTo(candidate))
    };
    if facts.changes_persistence(shard) {
        let last =
            shard.kept().last().filter(|last| last.id != primary.id && facts.lacks_pvcs(shard));
        let last = last.ok_or(UpdateWait::StatefulSet)?;
        unless(!all_in_sync, UpdateWait::MembersInSync)?;
        return switch_over(Purpose::Promote(last.id));
    }
    unless(!facts.has_current_template(shard), UpdateWait::StatefulSet)?;
    unless(shard.kept().any(Member::is_terminating), UpdateWait::PodToStop)?;
    // The change may be the cure for a replica that cannot catch up.
    if let Some(member) = outdated(facts, shard).find(|member| !facts.is_in_sync(shard, member)) {
        return Ok(Turn::Replace(member));
    }
    let member = match facts.lacks_pvcs(shard) {
        true => outdated(facts, shard).next(),
        false => {
            outdated(facts, shard).min_by_key(|member| (member.id == primary.id, member.is_ready()))
        }
    };
    let member = member.filter(|_| all_in_sync).ok_or(UpdateWait::MembersInSync)?;
    // Clients must have another way in, and a pod that never gets Ready must stop the rolling update.
    let is_covered = shard.kept().all(|other| {
        other.id == member.id || other.is_ready() || (facts.is_stale(other) && !member.is_ready())
    });
    unless(!is_covered, UpdateWait::MembersReady)?;
    if member.id != primary.id {
        unless(member.is_ready() && shard.budget_spent, UpdateWait::Budget)?;
        return Ok(Turn::Replace(member));
    }
    unless(shard.kept().count() == 1, UpdateWait::Spare)?;
    switch_over(Purpose::RemovePrimary)
}

fn replace(facts: &Facts, member: &Member) -> Verdict {
    let (id, uid) = (member.id, member.pod.as_ref().map(|pod| pod.uid.clone()).unwrap_or_default());
    let step = if facts.needs_eviction(member) {
        Step::EvictPod { member: id, uid }
    } else {
        Step::DeletePod { member: id, uid }
    };
    Verdict::act(step, "it is out of date, or its restart was requested")
}
