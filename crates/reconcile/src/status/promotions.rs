//! The record of who became primary and at what price.
//!
//! It rests on what each new primary's agent witnessed, so it holds whatever the operator missed.

use valkey_operator_api::{Promotion, PromotionCause, reason};
use valkey_operator_contract::PromotionKind;
use valkey_operator_plan::Finding;
use valkey_topology::{NodeId, Operation};

use crate::facts::{CurrentTenure, Facts};
use crate::failover::{self, Decision};
use crate::snapshot::{Member, Shard};
use crate::step::{Plan, Step};
use crate::text::time;

const KEPT: usize = 10;
const UNKNOWN: &str = "unknown";
/// Ends the provisional tenure of a shard that was added to a running cluster.
const ADDED: &str = "-added";
/// How long a total loss stays in the `Warning` condition.
const LOSS_SHOWN_SECONDS: i64 = 24 * 3600;

pub fn history(facts: &Facts, plan: &Plan) -> Vec<Promotion> {
    let new = facts.shards.iter().flat_map(|shard| {
        let seen = promotion(facts, shard).or_else(|| outlived(facts, shard));
        let admits_loss = seen.as_ref().is_some_and(|seen| seen.writes_may_be_lost);
        missed(facts, shard).filter(|_| !admits_loss).into_iter().chain(seen)
    });
    let mut history: Vec<_> = new
        .chain(abandoned_slots(facts, plan))
        .chain(facts.shards.iter().filter_map(|shard| split(facts, shard)))
        .chain(facts.shards.iter().filter_map(|shard| reinstated(facts, shard)))
        .chain(facts.previous.promotions.iter().cloned())
        .collect();
    // A burst of harmless switchovers must not push out the record of a recent loss.
    let kept_loss = history
        .iter()
        .position(|entry| is_recent_loss(facts, entry))
        .filter(|&position| position >= KEPT);
    if let Some(position) = kept_loss {
        history.swap(KEPT - 1, position);
    }
    history.truncate(KEPT);
    history
}

/// Stands for a first primary's tenure until its agent speaks, so that its loss is not taken for a first start.
pub fn provisional_tenure(facts: &Facts, owner: NodeId) -> String {
    format!("{owner}{}", if has_history(facts) { ADDED } else { "" })
}

/// A cluster that starts from kept volumes has none.
fn has_history(facts: &Facts) -> bool {
    facts.previous.shards.iter().any(|shard| shard.tenure.is_some())
}

fn promotion(facts: &Facts, shard: &Shard) -> Option<Promotion> {
    let (past, CurrentTenure { member, view, tenure }) =
        (facts.previous_status(shard)?, facts.current_tenure(shard)?);
    let is_first = past.tenure.as_deref().is_none_or(|past| past.starts_with(view.id().as_str()));
    // A shard that got its first slots out of our sight may have had any number of primaries since.
    let was_empty =
        past.tenure.as_ref().map_or_else(|| has_history(facts), |past| past.ends_with(ADDED));
    let is_harmless = match tenure.promotion {
        PromotionKind::Bootstrap => true,
        PromotionKind::Switchover | PromotionKind::CleanRestart => !was_empty,
        _ => false,
    };
    if past.tenure.as_ref() == Some(&tenure.id)
        || (is_first && (is_harmless || facts.is_replication_mode()))
    {
        return None;
    }
    let is_continuous = tenure.continues.is_some() && tenure.continues == past.replication_id;
    let (cause, writes_may_be_lost) = match tenure.promotion {
        PromotionKind::Switchover if is_continuous => (PromotionCause::Switchover, false),
        PromotionKind::CleanRestart if is_continuous => (PromotionCause::Restart, false),
        PromotionKind::Switchover
        | PromotionKind::CleanRestart
        | PromotionKind::Partitioned
        | PromotionKind::Unknown => (PromotionCause::Unobserved, true),
        PromotionKind::CrashRestart => (PromotionCause::Restart, true),
        PromotionKind::Election => (PromotionCause::Election, true),
        PromotionKind::Takeover => (PromotionCause::Takeover, true),
        PromotionKind::Bootstrap | PromotionKind::EmptyRestart => (PromotionCause::DataLost, true),
    };
    let (time, primary) = (time(facts.unix_seconds), member.name.clone());
    Some(Promotion {
        time,
        shard: shard.index,
        primary,
        previous: past.primary.clone().unwrap_or_else(|| UNKNOWN.to_owned()),
        cause,
        writes_may_be_lost,
    })
}

/// A member was primary and took writes between two passes, as a replaced one can that restarts while its successor is down.
fn missed(facts: &Facts, shard: &Shard) -> Option<Promotion> {
    let (past, (primary, _)) = (facts.previous_status(shard)?, facts.primary(shard)?);
    let current = facts.current_tenure(shard).map(|current| &current.tenure.id);
    let was_missed = |member: &&Member| {
        let recorded = facts.previous_member_status(member).and_then(|it| it.last_tenure.as_ref());
        let known = [recorded, past.tenure.as_ref(), current];
        facts.last_tenure(shard, member).is_some_and(|id| !known.contains(&Some(id)))
    };
    Some(unobserved(facts, primary, &shard.members.iter().find(was_missed)?.name))
}

/// A primary that is given the slots of a vanished shard has not changed, so no agent tells of that loss.
fn abandoned_slots(facts: &Facts, plan: &Plan) -> Option<Promotion> {
    let (candidate, slots) = plan.steps.iter().find_map(|planned| match &planned.step {
        Step::Operate { member, expected, operation: Operation::AddSlots(slots) }
            if expected.owns_slots =>
        {
            Some((facts.member(*member)?, slots))
        }
        _ => None,
    })?;
    let shard = candidate.id.shard;
    let is_recorded = facts.previous.promotions.first().is_some_and(|last| {
        last.shard == shard && last.previous == UNKNOWN && is_recent_loss(facts, last)
    });
    // They moved to a shard that was lost before anyone had heard of that.
    let mut claims = facts.views().flat_map(|view| view.nodes.owners());
    let has_no_trace = !claims.any(|claim| claim.slots.overlaps(slots));
    ((facts.accepts_loss(facts.shard(shard)?) || has_no_trace) && !is_recorded).then(|| Promotion {
        time: time(facts.unix_seconds),
        shard,
        primary: candidate.name.clone(),
        previous: UNKNOWN.to_owned(),
        cause: PromotionCause::DataLost,
        writes_may_be_lost: true,
    })
}

/// One of a shard's two slot owners was elected in place of the other, which may never have stepped down.
fn split(facts: &Facts, shard: &Shard) -> Option<Promotion> {
    let (((second, _), _), (primary, _)) = (facts.second_owner(shard)?, facts.primary(shard)?);
    unless_repeated(facts, unobserved(facts, primary, &second.name))
}

/// A primary that never stepped down has outlived one that replaced it.
///
/// That one's agent may know. Otherwise a takeover was prepared, and a node that it may have promoted is gone.
fn outlived(facts: &Facts, shard: &Shard) -> Option<Promotion> {
    let (primary, view) = facts.primary(shard)?;
    let gave_up = |member: &Member| member.agent.as_ref().is_some_and(|agent| agent.gave_up_slots);
    let is_gone = |member: &Member| {
        let past = facts.previous_member_status(member).and_then(|past| past.node_id.as_deref());
        past.is_some_and(|id| match member.view() {
            Some(view) => view.id().as_str() != id,
            None => !facts.may_hide_data(member),
        })
    };
    let successor = shard.members.iter().find(|member| {
        gave_up(member) || (shard.is_lease_revoked(primary, view) && is_gone(member))
    })?;
    unless_repeated(facts, unobserved(facts, primary, &successor.name))
}

/// A primary that never stepped down gets its slots back from one that replaced it and has been lost.
fn reinstated(facts: &Facts, shard: &Shard) -> Option<Promotion> {
    if facts.primary(shard).is_some() {
        return None;
    }
    let Decision::Promote(member, view) = failover::decide(facts, shard) else { return None };
    let was_replaced = match facts.is_replication_mode() {
        true => shard.record()?.primary != member.id.ordinal,
        false => facts.slot_owner(shard)?.id != view.id(),
    };
    unless_repeated(facts, unobserved(facts, member, UNKNOWN))
        .filter(|_| view.owns_slots() && was_replaced)
}

fn unobserved(facts: &Facts, primary: &Member, previous: &str) -> Promotion {
    Promotion {
        time: time(facts.unix_seconds),
        shard: primary.id.shard,
        primary: primary.name.clone(),
        previous: previous.to_owned(),
        cause: PromotionCause::Unobserved,
        writes_may_be_lost: true,
    }
}

/// For what lasts over several passes.
fn unless_repeated(facts: &Facts, promotion: Promotion) -> Option<Promotion> {
    let last = facts.previous.promotions.iter().find(|last| last.shard == promotion.shard);
    last.is_none_or(|last| *last != Promotion { time: last.time.clone(), ..promotion.clone() })
        .then_some(promotion)
}

fn is_recent_loss(facts: &Facts, entry: &Promotion) -> bool {
    entry.cause == PromotionCause::DataLost
        && facts.unix_seconds - entry.time.0.as_second() < LOSS_SHOWN_SECONDS
}

pub fn data_loss(facts: &Facts, history: &[Promotion]) -> Option<Finding> {
    let losses: Vec<_> = history.iter().filter(|entry| is_recent_loss(facts, entry)).collect();
    let shards: std::collections::BTreeSet<_> = losses.iter().map(|entry| entry.shard).collect();
    let shards = shards.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ");
    let evidence = format!(
        "Data was lost in shard {shards}, last at {}: no copy was left",
        losses.first()?.time.0
    );
    Some(
        Finding::new(reason::DATA_LOST, evidence)
            .fix("Restore a backup, or load the data again. More replicas or spec.persistence guard against this."),
    )
}

/// One sentence, for an event.
pub fn describe_promotion(promotion: &Promotion) -> String {
    let Promotion { shard, primary, previous, cause, .. } = promotion;
    let price = match (cause, promotion.writes_may_be_lost) {
        (PromotionCause::DataLost, _) => "The shard's data was lost: no copy was left",
        (_, true) => "The last writes may have been lost",
        (_, false) => "No write was lost",
    };
    let change =
        if primary == previous { "again".to_owned() } else { format!("in place of {previous}") };
    format!("Pod {primary} became primary of shard {shard} {change} ({cause:?}). {price}.")
}
