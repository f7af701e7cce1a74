//! Replaces outdated pods that serve: replicas first, then the primary after a switchover.

use valkey_operator_api::{Request, reason};
use valkey_operator_contract::timing::ELECTION_STAGGER;
use valkey_operator_plan::Finding;

use crate::facts::{Facts, Rollout};
use crate::snapshot::{Member, Shard};
use crate::stages::failover::switchover::{await_files, switch_to};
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
            Some(Turn::Replace(member)) => replace(member),
            Some(Turn::SwitchTo(candidate)) if may_switch => {
                may_switch = !staggers;
                switch_to(facts, candidate, "the primary's pod is to be replaced".to_owned())
            }
            Some(Turn::AwaitFiles) => await_files(reason::ROLLING, shard),
            _ => Verdict::wait(Finding::new(
                reason::ROLLING,
                format!("Shard {} waits for its turn", shard.index),
            )),
        });
    }
    verdicts
}

enum Turn<'a> {
    Replace(&'a Member),
    SwitchTo(&'a Member),
    AwaitFiles,
}

/// A spare is removed instead.
fn outdated<'a>(facts: &Facts, shard: &'a Shard) -> impl Iterator<Item = &'a Member> {
    shard.kept().filter(|member| {
        member.id.ordinal < facts.blueprint.members_per_shard() && facts.is_stale(member)
    })
}

fn next<'a>(facts: &Facts, rollout: &Rollout, shard: &'a Shard) -> Option<Turn<'a>> {
    let (primary, view) = facts
        .primary(shard)
        .filter(|_| rollout.reaches(shard) && !facts.is_switching(shard.index))?;
    if facts.awaits_source(shard) && view.info.keys > 0 {
        return None;
    }
    let others = || shard.kept().filter(|member| member.id != primary.id);
    let all_in_sync = shard.kept().all(|member| facts.is_in_sync_and_staying(shard, member));
    if facts.changes_persistence(shard) {
        let last = shard.kept().last().filter(|last| last.id != primary.id);
        let candidate = last.filter(|_| all_in_sync && facts.lacks_pvcs(shard))?;
        return Some(if candidate.is_fit_for_primary() {
            Turn::SwitchTo(candidate)
        } else {
            Turn::AwaitFiles
        });
    }
    if !facts.has_current_template(shard) || shard.kept().any(Member::is_terminating) {
        return None;
    }
    // The change may be the cure for a replica that cannot catch up.
    if let Some(member) = outdated(facts, shard).find(|member| !facts.is_in_sync(shard, member)) {
        return Some(Turn::Replace(member));
    }
    let member = match facts.lacks_pvcs(shard) {
        true => outdated(facts, shard).next(),
        false => {
            outdated(facts, shard).min_by_key(|member| (member.id == primary.id, member.is_ready()))
        }
    };
    // Clients must have another way in, and a pod that never gets Ready must stop the roll.
    let is_covered = |member: &&Member| {
        shard.kept().all(|other| {
            other.id == member.id
                || other.is_ready()
                || (facts.is_stale(other) && !member.is_ready())
        })
    };
    let member = member.filter(|_| all_in_sync).filter(is_covered)?;
    if member.id != primary.id {
        return (!member.is_ready() || !shard.budget_spent).then_some(Turn::Replace(member));
    }
    let is_spare = |member: &Member| member.id.ordinal >= facts.blueprint.members_per_shard();
    let candidates = others().filter(|candidate| candidate.is_fit_for_primary());
    let candidate = candidates
        .max_by_key(|candidate| (!facts.is_stale(candidate), !is_spare(candidate), candidate.id));
    candidate.map(Turn::SwitchTo).or(others().next().map(|_| Turn::AwaitFiles))
}

fn replace(member: &Member) -> Verdict {
    let (id, uid) = (member.id, member.pod.as_ref().map(|pod| pod.uid.clone()).unwrap_or_default());
    let step = if member.is_ready() {
        Step::EvictPod { member: id, uid }
    } else {
        Step::DeletePod { member: id, uid }
    };
    Verdict::act(step, "it is out of date, or its restart was requested")
}
