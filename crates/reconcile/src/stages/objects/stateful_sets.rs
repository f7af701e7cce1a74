//! Creates each shard's StatefulSet, and removes that of a shard that has been drained.

use valkey_operator_api::reason;
use valkey_operator_plan::Finding;

use crate::facts::Facts;
use crate::snapshot::{Member, Shard};
use crate::stages::storage::pvcs;
use crate::stages::verdicts::conflict_verdict;
use crate::step::{Step, Verdict};

pub fn adopt(facts: &Facts) -> Vec<Verdict> {
    let each = |shard: &Shard| {
        let uid = shard.stateful_set().filter(|stateful_set| !stateful_set.owned)?.uid.clone();
        Some(Verdict::act(
            Step::AdoptStatefulSet { shard: shard.index, uid },
            "it has the operator's labels and no owner",
        ))
    };
    facts.shards.iter().filter_map(each).collect()
}

pub fn plan(facts: &Facts) -> Vec<Verdict> {
    let each = |shard: &Shard| match &shard.stateful_set {
        _ if !shard.wanted && facts.is_empty_shard(shard) => Vec::from_iter(dismiss(facts, shard)),
        Err(name_conflict) => vec![conflict_verdict(
            &format!("StatefulSet {}", facts.blueprint.shard_name(shard.index)),
            *name_conflict,
        )],
        Ok(None) => create(facts, shard),
        Ok(Some(_)) => Vec::new(),
    };
    facts.shards.iter().flat_map(each).collect()
}

fn create(facts: &Facts, shard: &Shard) -> Vec<Verdict> {
    let Some(rollout) =
        facts.rollout().filter(|_| facts.secrets.mountable && facts.downgrade().is_none())
    else {
        return Vec::new();
    };
    let staying =
        shard.members.iter().rfind(|member| member.pod.is_some() && !member.is_terminating());
    // An orphan can seem to be terminating until the watch shows that it has no owner.
    let serving = shard.live().filter(|(_, view)| view.owns_slots() || view.follows().is_some());
    let unseen = facts.unreachable_members(shard).filter(|unseen| unseen.pod.is_some());
    let size = staying
        .into_iter()
        .chain(unseen)
        .chain(serving.map(|(member, _)| member))
        .map(|member| member.id.ordinal + 1)
        .fold(facts.blueprint.members_per_shard(), u8::max);
    let is_new = facts.is_formed() && facts.is_empty_shard(shard) && staying.is_none();
    if is_new {
        // More shards are one way out of a cut in memory, so that objection alone does not count.
        let is_cut =
            facts.desired.as_ref().is_ok_and(|desired| facts.memory_cut(desired).is_some());
        if rollout.blocker.is_some() && !is_cut {
            return Vec::new();
        }
        if shard.members.iter().any(|member| member.pod.is_some()) {
            let evidence =
                format!("Shard {} is created again once its old pods have terminated", shard.index);
            return vec![Verdict::wait(Finding::new(reason::RESHARDING, evidence))];
        }
    }
    let is_old = |member: &Member| is_new && member.has_volume() && !facts.has_unknown_slot_owner();
    let conflicts = pvcs::clear(facts, shard, size, is_old);
    match conflicts.is_empty() {
        true => {
            vec![Verdict::act(
                Step::CreateStatefulSet { shard: shard.index, size },
                "it is missing",
            )]
        }
        false => conflicts,
    }
}

fn dismiss(facts: &Facts, shard: &Shard) -> Option<Verdict> {
    // A node that still sends clients here must first hear where the slots went.
    let is_still_listed = || {
        shard.live().any(|(_, ours)| {
            facts
                .views()
                .any(|view| view.nodes.get(ours.id()).is_some_and(|entry| entry.owns_slots()))
        })
    };
    // Left by a StatefulSet that was being replaced when the shard left the spec.
    let mut orphans = shard
        .members
        .iter()
        .filter_map(|member| Some((member, member.pod.as_ref().filter(|pod| !pod.terminating)?)));
    match shard.stateful_set() {
        Some(stateful_set) if facts.holds_nothing(shard) && !is_still_listed() => {
            let step =
                Step::DeleteStatefulSet { shard: shard.index, uid: stateful_set.uid.clone() };
            Some(Verdict::act(step, "it has no slots, and the spec has fewer shards"))
        }
        None if facts.holds_nothing(shard)
            && let Some((member, pod)) = orphans.next() =>
        {
            Some(Verdict::act(
                Step::DeletePod { member: member.id, uid: pod.uid.clone() },
                "its shard has been removed",
            ))
        }
        _ => shard.exists().then(|| {
            Verdict::wait(Finding::new(
                reason::RESHARDING,
                format!("Shard {} has no slots, and is being removed", shard.index),
            ))
        }),
    }
}
