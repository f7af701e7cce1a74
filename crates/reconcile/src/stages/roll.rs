//! Replaces outdated pods that serve: replicas first, then the primary after a switchover.

use std::time::Duration;

use valkey_operator_api::{Request, reason};
use valkey_operator_plan::Finding;

use super::{await_files, switch_to};
use crate::rollout::Rollout;
use crate::snapshot::{Member, Shard};
use crate::{Snapshot, Step, Verdict};

/// Valkey 8 splits the vote when several shards hold an election at once.
const STAGGER: Duration = Duration::from_millis(250);

pub fn plan(snapshot: &Snapshot) -> Vec<Verdict> {
    let is_marking = snapshot.requests.contains_key(&Request::Restart);
    let Some(rollout) = snapshot
        .rollout()
        .filter(|rollout| rollout.objection.is_none() && snapshot.is_formed() && !is_marking)
    else {
        return Vec::new();
    };
    let staggers = snapshot.views().any(|view| view.info.version.0 < 9);
    let mut may_switch = !(staggers && snapshot.switched_within(STAGGER));
    let mut verdicts = Vec::new();
    for shard in snapshot.holders().filter(|shard| outdated(snapshot, shard).next().is_some()) {
        verdicts.push(match next(snapshot, &rollout, shard) {
            Some(Turn::Replace(member)) => replace(member),
            Some(Turn::SwitchTo(heir)) if may_switch => {
                may_switch = !staggers;
                switch_to(snapshot, heir, "the primary's pod is to be replaced".to_owned())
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
fn outdated<'a>(snapshot: &Snapshot, shard: &'a Shard) -> impl Iterator<Item = &'a Member> {
    shard.kept().filter(|member| {
        member.id.ordinal < snapshot.blueprint.members_per_shard() && snapshot.is_stale(member)
    })
}

fn next<'a>(snapshot: &Snapshot, rollout: &Rollout<'_>, shard: &'a Shard) -> Option<Turn<'a>> {
    let (primary, view) = snapshot
        .primary(shard)
        .filter(|_| rollout.reaches(shard) && !snapshot.is_switching(shard.index))?;
    if snapshot.awaits_source(shard) && view.info.keys > 0 {
        return None;
    }
    let others = || shard.kept().filter(|member| member.id != primary.id);
    let all_in_sync = shard.kept().all(|member| snapshot.is_well(shard, member));
    if snapshot.changes_persistence(shard) {
        let last = shard.kept().last().filter(|last| last.id != primary.id);
        let heir = last.filter(|_| all_in_sync && snapshot.lacks_claims(shard))?;
        return Some(if heir.can_lead() { Turn::SwitchTo(heir) } else { Turn::AwaitFiles });
    }
    if !snapshot.has_current_template(shard) || shard.kept().any(Member::is_terminating) {
        return None;
    }
    // The change may be the cure for a replica that cannot catch up.
    if let Some(member) =
        outdated(snapshot, shard).find(|member| !snapshot.is_in_sync(shard, member))
    {
        return Some(Turn::Replace(member));
    }
    let member = match snapshot.lacks_claims(shard) {
        true => outdated(snapshot, shard).next(),
        false => outdated(snapshot, shard)
            .min_by_key(|member| (member.id == primary.id, member.is_ready())),
    };
    // Clients must have another way in, and a pod that never gets Ready must stop the roll.
    let is_covered = |member: &&Member| {
        shard.kept().all(|other| {
            other.id == member.id
                || other.is_ready()
                || (snapshot.is_stale(other) && !member.is_ready())
        })
    };
    let member = member.filter(|_| all_in_sync).filter(is_covered)?;
    if member.id != primary.id {
        return (!member.is_ready() || !shard.budget_spent).then_some(Turn::Replace(member));
    }
    let is_spare = |member: &Member| member.id.ordinal >= snapshot.blueprint.members_per_shard();
    let heirs = others().filter(|heir| heir.can_lead());
    let heir = heirs.max_by_key(|heir| (!snapshot.is_stale(heir), !is_spare(heir), heir.id));
    heir.map(Turn::SwitchTo).or(others().next().map(|_| Turn::AwaitFiles))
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
