//! Gives each shard of a new cluster its primary and its slots.

use valkey_operator_api::reason;
use valkey_operator_plan::Finding;
use valkey_topology::{SlotSet, planner};

use super::primary_record;
use crate::facts::Facts;
use crate::failover::{self, Decision};
use crate::snapshot::Shard;
use crate::step::{Step, Verdict};

/// It waits for every pod. Until then nothing holds data, so any correction of the spec is free, and
/// afterwards the primaries can be spread.
pub fn plan(facts: &Facts) -> Vec<Verdict> {
    if facts.is_formed() {
        return Vec::new();
    }
    let all_up = facts.active_shards().all(|shard| {
        shard
            .stateful_set()
            .is_some_and(|stateful_set| stateful_set.size == facts.blueprint.members_per_shard())
            && !facts.may_have_hidden_data(shard)
            && shard.kept().all(|member| member.view().is_some() && facts.is_fresh(member))
    });
    if !all_up {
        return vec![Verdict::wait(Finding::new(
            reason::FORMING,
            "The cluster forms once every pod is up",
        ))];
    }

    if facts.is_replication_mode() {
        // Naming the first primary forms it. From there on, it is promoted like any other.
        let each = |shard: &Shard| {
            let Decision::Promote(member, view) = failover::decide(facts, shard) else {
                return None;
            };
            Some(Verdict::act(primary_record::promote(shard, member, view)?, "the cluster is new"))
        };
        let has_leftovers = facts.leftover_volume().is_some();
        return facts.shard(0).filter(|_| !has_leftovers).and_then(each).into_iter().collect();
    }
    let place = |member| (facts.zone_of(member), member.node_name());
    let places: Vec<Vec<_>> =
        facts.active_shards().map(|shard| shard.kept().map(place).collect()).collect();
    let mut verdicts = Vec::new();
    for (shard, choice) in facts.active_shards().zip(planner::spread(&places)) {
        let Some(member) = choice.and_then(|index| shard.kept().nth(index)) else { continue };
        for (other, view) in shard.live() {
            // Replicas start out as primaries too, and each tie of epochs costs every node a disk write.
            let rank = if other.id == member.id { 0 } else { u64::from(other.id.ordinal) + 1 };
            let epoch = rank * facts.shards.len() as u64 + u64::from(shard.index) + 1;
            let slots = if rank == 0 { facts.slots_of(shard).clone() } else { SlotSet::default() };
            let steps = planner::bootstrap(view, epoch, &slots)
                .into_iter()
                .map(|operation| Step::operate(other, view, operation));
            verdicts.extend(steps.map(|step| Verdict::act(step, "the shard is new")));
        }
    }
    verdicts
}
