//! What the agents are told of the other members.

use valkey_operator_resources::Blueprint;
use valkey_operator_resources::secrets::Extent;

use crate::snapshot::Shard;

/// `told_members` is how many members of each shard the agents were last told of.
pub fn extent(blueprint: &Blueprint, shards: &[Shard], told_members: u8) -> Extent {
    let has_stateful_set = |shard: &&Shard| !matches!(shard.stateful_set, Ok(None));
    let in_use = shards.iter().rfind(has_stateful_set).map_or(0, |last| last.index + 1);
    Extent {
        shards: in_use.max(blueprint.spec.shards),
        single_pod: matches!(shards, [shard] if is_single_pod(blueprint, shard)),
        members: members_to_announce(blueprint, shards, told_members),
    }
}

/// Whether member 0 may start as primary by itself: nothing else has, or could be, a better copy.
fn is_single_pod(blueprint: &Blueprint, shard: &Shard) -> bool {
    blueprint.is_replication_mode()
        && blueprint.spec.replicas == 0
        && blueprint.source().is_none()
        && shard.record().is_none_or(|record| record.source.is_none())
        && shard.stateful_set().is_none_or(|stateful_set| stateful_set.size <= 1)
        && shard
            .members
            .iter()
            .all(|member| member.id.ordinal == 0 || (member.pod.is_none() && !member.has_volume()))
}

/// How many members the agents are to count on in each shard, after they were last `told` so many.
///
/// One that has yet to leave may have the best copy, or have replaced a primary whose fence must stay.
fn members_to_announce(blueprint: &Blueprint, shards: &[Shard], told: u8) -> u8 {
    let members = shards.iter().flat_map(|shard| &shard.members);
    let present = members
        .filter(|member| member.pod.is_some() || member.has_volume())
        .map(|member| member.id.ordinal + 1);
    // A StatefulSet brings a deleted pod back, as the operator does one whose PVC it has not retired.
    let sizes = shards.iter().filter_map(Shard::stateful_set).map(|stateful_set| stateful_set.size);
    present.chain(sizes).max().unwrap_or_default().min(told).max(blueprint.members_per_shard())
}
