//! Gives each shard of a new cluster its primary and its slots.

use valkey_operator_api::reason;
use valkey_operator_plan::Finding;
use valkey_topology::{SlotSet, planner};

use super::lead;
use crate::snapshot::Shard;
use crate::succession::Succession;
use crate::{Snapshot, Step, Verdict};

/// It waits for every pod. Until then nothing holds data, so any correction of the spec is free, and
/// afterwards the primaries can be spread.
pub fn plan(snapshot: &Snapshot) -> Vec<Verdict> {
    if snapshot.is_formed() {
        return Vec::new();
    }
    let all_up = snapshot.standing().all(|shard| {
        shard
            .workload()
            .is_some_and(|workload| workload.size == snapshot.blueprint.members_per_shard())
            && !snapshot.may_have_hidden_data(shard)
            && shard.kept().all(|member| member.view().is_some() && snapshot.is_fresh(member))
    });
    if !all_up {
        return vec![Verdict::wait(Finding::new(
            reason::FORMING,
            "The cluster forms once every pod is up",
        ))];
    }

    if snapshot.is_standalone() {
        // Naming the first primary forms it. From there on, it is promoted like any other.
        let each = |shard: &Shard| {
            let Succession::Crown(member, view) = snapshot.succession(shard) else { return None };
            Some(Verdict::act(lead::promote(shard, member, view)?, "the cluster is new"))
        };
        let has_strays = snapshot.stray().is_some();
        return snapshot.shard(0).filter(|_| !has_strays).and_then(each).into_iter().collect();
    }
    let place = |member| (snapshot.zone_of(member), member.node_name());
    let places: Vec<Vec<_>> =
        snapshot.standing().map(|shard| shard.kept().map(place).collect()).collect();
    let mut verdicts = Vec::new();
    for (shard, choice) in snapshot.standing().zip(planner::spread(&places)) {
        let Some(member) = choice.and_then(|index| shard.kept().nth(index)) else { continue };
        for (other, view) in shard.live() {
            // Replicas start out as primaries too, and each tie of epochs costs every node a disk write.
            let rank = if other.id == member.id { 0 } else { u64::from(other.id.ordinal) + 1 };
            let epoch = rank * snapshot.shards.len() as u64 + u64::from(shard.index) + 1;
            let slots =
                if rank == 0 { snapshot.slots_of(shard).clone() } else { SlotSet::default() };
            let steps = planner::found(view, epoch, &slots)
                .into_iter()
                .map(|operation| Step::operate(other, view, operation));
            verdicts.extend(steps.map(|step| Verdict::act(step, "the shard is new")));
        }
    }
    verdicts
}
