//! Spreads primaries that failovers have piled onto one node or zone, so that losing it costs less.

use std::time::Duration;

use super::switchover::switch_to;
use crate::facts::Facts;
use crate::snapshot::{Member, Timer};
use crate::step::Verdict;

/// The cluster must have been whole, and have had no switchover, for this long.
const INTERVAL: Duration = Duration::from_secs(30);

pub fn plan(facts: &Facts) -> Vec<Verdict> {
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
        return Vec::new();
    }
    let primaries: Vec<_> =
        facts.voting_shards().filter_map(|shard| Some(facts.primary(shard)?.0)).collect();
    let zone = |member: &Member| facts.zone_of(member);
    // How many other primaries a member would share its zone and its node with. Every move lowers
    // the cluster's total, so this ends.
    let crowding = |member: &Member| {
        let others = || primaries.iter().filter(|other| other.id.shard != member.id.shard);
        let in_zone = others().filter(|other| zone(other) == zone(member)).count();
        (in_zone, others().filter(|other| other.node_name() == member.node_name()).count())
    };
    let moves = facts.voting_shards().filter_map(|shard| {
        let (primary, _) = facts.primary(shard)?;
        let is_welcome = |member: &&Member| {
            member.is_fit_for_primary() && facts.node_of(member).is_some_and(|node| !node.cordoned)
        };
        let candidate =
            facts.in_sync(shard).filter(is_welcome).min_by_key(|member| crowding(member))?;
        (crowding(candidate) < crowding(primary)).then_some((primary, candidate))
    });
    let worst = moves.max_by_key(|(primary, _)| crowding(primary));
    let why = |primary: &Member| {
        format!(
            "too many primaries are on or near node {}",
            primary.node_name().unwrap_or_default()
        )
    };
    worst
        .map(|(primary, candidate)| switch_to(facts, candidate, why(primary)))
        .into_iter()
        .collect()
}
