//! Creates each shard's StatefulSet, and removes that of a shard that has been drained.

use valkey_operator_api::reason;
use valkey_operator_plan::Finding;

use super::{claims, obstructed};
use crate::snapshot::{Member, Shard};
use crate::{Snapshot, Step, Verdict};

pub fn adopt(snapshot: &Snapshot) -> Vec<Verdict> {
    let each = |shard: &Shard| {
        let uid = shard.workload().filter(|workload| !workload.owned)?.uid.clone();
        Some(Verdict::act(
            Step::AdoptWorkload { shard: shard.index, uid },
            "it has our labels and no owner",
        ))
    };
    snapshot.shards.iter().filter_map(each).collect()
}

pub fn plan(snapshot: &Snapshot) -> Vec<Verdict> {
    let each = |shard: &Shard| match &shard.workload {
        _ if !shard.wanted && snapshot.is_vacant(shard) => Vec::from_iter(dismiss(snapshot, shard)),
        Err(obstacle) => vec![obstructed(
            &format!("StatefulSet {}", snapshot.blueprint.shard_name(shard.index)),
            *obstacle,
        )],
        Ok(None) => create(snapshot, shard),
        Ok(Some(_)) => Vec::new(),
    };
    snapshot.shards.iter().flat_map(each).collect()
}

fn create(snapshot: &Snapshot, shard: &Shard) -> Vec<Verdict> {
    let Some(rollout) =
        snapshot.rollout().filter(|_| snapshot.secrets.mountable && snapshot.downgrade().is_none())
    else {
        return Vec::new();
    };
    let staying =
        shard.members.iter().rfind(|member| member.pod.is_some() && !member.is_terminating());
    let size = staying
        .map_or(0, |member| member.id.ordinal + 1)
        .max(snapshot.blueprint.members_per_shard());
    let is_new = snapshot.is_formed() && snapshot.is_vacant(shard) && staying.is_none();
    if is_new {
        // More shards are one way out of a cut in memory, so that objection alone does not count.
        let is_cut =
            snapshot.edition.as_ref().is_ok_and(|edition| snapshot.memory_cut(edition).is_some());
        if rollout.objection.is_some() && !is_cut {
            return Vec::new();
        }
        if shard.members.iter().any(|member| member.pod.is_some()) {
            let evidence =
                format!("Shard {} is made anew once its old pods have gone", shard.index);
            return vec![Verdict::wait(Finding::new(reason::RESHARDING, evidence))];
        }
    }
    let is_old = |member: &Member| is_new && member.has_volume();
    let obstacles = claims::clear(snapshot, shard, size, is_old);
    match obstacles.is_empty() {
        true => {
            vec![Verdict::act(Step::CreateWorkload { shard: shard.index, size }, "it is missing")]
        }
        false => obstacles,
    }
}

fn dismiss(snapshot: &Snapshot, shard: &Shard) -> Option<Verdict> {
    // A node that still sends clients here must first hear where the slots went.
    let is_still_listed = || {
        shard.live().any(|(_, ours)| {
            snapshot
                .views()
                .any(|view| view.nodes.get(ours.id()).is_some_and(|entry| entry.owns_slots()))
        })
    };
    // Left by a StatefulSet that was being replaced when the shard left the spec.
    let mut orphans = shard
        .members
        .iter()
        .filter_map(|member| Some((member, member.pod.as_ref().filter(|pod| !pod.terminating)?)));
    match shard.workload() {
        Some(workload) if snapshot.holds_nothing(shard) && !is_still_listed() => {
            let step = Step::DeleteWorkload { shard: shard.index, uid: workload.uid.clone() };
            Some(Verdict::act(step, "it has no slots, and the spec has fewer shards"))
        }
        None if snapshot.holds_nothing(shard)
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
