//! Spreads primaries that failovers have piled onto one node or zone, so that losing it costs less.

use std::time::Duration;

use super::switch_to;
use crate::memory::Sign;
use crate::snapshot::Member;
use crate::{Snapshot, Verdict};

/// The cluster must have been whole, and have had no switchover, for this long.
const INTERVAL: Duration = Duration::from_secs(30);

pub fn plan(snapshot: &Snapshot) -> Vec<Verdict> {
    let wanted = snapshot
        .blueprint
        .spec
        .scheduling
        .as_ref()
        .and_then(|scheduling| scheduling.balance_primaries)
        .unwrap_or(true);
    if !wanted
        || snapshot.blueprint.spec.paused
        || snapshot.is_restoring()
        || !snapshot.has_lasted(Sign::Whole, INTERVAL)
        || snapshot.switched_within(INTERVAL)
    {
        return Vec::new();
    }
    let primaries: Vec<_> =
        snapshot.voters().filter_map(|shard| Some(snapshot.primary(shard)?.0)).collect();
    let zone = |member: &Member| snapshot.zone_of(member);
    // How many other primaries a member would share its zone and its node with. Every move lowers
    // the cluster's total, so this ends.
    let crowding = |member: &Member| {
        let others = || primaries.iter().filter(|other| other.id.shard != member.id.shard);
        let in_zone = others().filter(|other| zone(other) == zone(member)).count();
        (in_zone, others().filter(|other| other.node_name() == member.node_name()).count())
    };
    let moves = snapshot.voters().filter_map(|shard| {
        let (primary, _) = snapshot.primary(shard)?;
        let is_welcome = |member: &&Member| {
            member.can_lead() && snapshot.node_of(member).is_some_and(|node| !node.cordoned)
        };
        let heir =
            snapshot.in_sync(shard).filter(is_welcome).min_by_key(|member| crowding(member))?;
        (crowding(heir) < crowding(primary)).then_some((primary, heir))
    });
    let worst = moves.max_by_key(|(primary, _)| crowding(primary));
    let why = |primary: &Member| {
        format!(
            "too many primaries are on or near node {}",
            primary.node_name().unwrap_or_default()
        )
    };
    worst.map(|(primary, heir)| switch_to(snapshot, heir, why(primary))).into_iter().collect()
}
