//! Which switchover would spread the primaries better.

use std::time::Duration;

use super::{Purpose, switchover_candidate};
use crate::facts::Facts;
use crate::snapshot::{Member, Timer};

/// The cluster must have been fully replicated, and have had no switchover, for this long.
const INTERVAL: Duration = Duration::from_secs(30);

/// A primary, and the replica that would be better placed.
pub fn balancing_switchover(facts: &Facts) -> Option<(&Member, &Member)> {
    let wanted = facts
        .blueprint
        .spec
        .scheduling
        .as_ref()
        .and_then(|scheduling| scheduling.balance_primaries)
        .unwrap_or(true);
    if !wanted
        || facts.blueprint.spec.paused
        || facts.is_restoring()
        || !facts.has_lasted(Timer::FullyReplicated, INTERVAL)
        || facts.switched_within(INTERVAL)
    {
        return None;
    }
    // Every move lowers the cluster's total, so this ends.
    let moves = facts.voting_shards().filter_map(|shard| {
        let (primary, _) = facts.primary(shard)?;
        let candidate = switchover_candidate(facts, shard, Purpose::Balance).ok()?;
        (facts.crowding(candidate) < facts.crowding(primary)).then_some((primary, candidate))
    });
    moves.max_by_key(|(primary, _)| facts.crowding(primary))
}
