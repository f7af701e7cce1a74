//! The record of who became primary and at what price.
//!
//! It rests on what each new primary's agent witnessed, so it holds whatever the operator missed.

use valkey_operator_api::{Promotion, PromotionCause, reason};
use valkey_operator_contract::Tenure;
use valkey_operator_plan::Finding;
use valkey_topology::guard::Accession;
use valkey_topology::{NodeView, Operation};

use crate::snapshot::{Member, Shard};
use crate::{Plan, Snapshot, Step};

const KEPT: usize = 10;
const UNKNOWN: &str = "unknown";
/// How long a total loss stays in the `Warning` condition.
const LOSS_SHOWN_SECONDS: i64 = 24 * 3600;

pub struct Reign<'a> {
    pub member: &'a Member,
    pub view: &'a NodeView,
    pub tenure: &'a Tenure,
}

pub fn reign<'a>(snapshot: &Snapshot, shard: &'a Shard) -> Option<Reign<'a>> {
    let (member, view) = snapshot.primary(shard)?;
    // The agent and the server are asked separately, and may speak of different runs.
    let is_of_this_run = |tenure: &&Tenure| {
        tenure.id.split('-').next().is_some_and(|run| view.info.run_id.starts_with(run))
    };
    Some(Reign {
        member,
        view,
        tenure: member.agent.as_ref()?.tenure.as_ref().filter(is_of_this_run)?,
    })
}

pub fn history(snapshot: &Snapshot, plan: &Plan) -> Vec<Promotion> {
    let new = snapshot.shards.iter().filter_map(|shard| promotion(snapshot, shard));
    let mut history: Vec<_> = new
        .chain(abandoned_slots(snapshot, plan))
        .chain(snapshot.shards.iter().filter_map(|shard| split(snapshot, shard)))
        .chain(snapshot.previous.promotions.iter().cloned())
        .collect();
    // A burst of harmless switchovers must not push out the record of a recent loss.
    let kept_loss = history
        .iter()
        .position(|entry| is_recent_loss(snapshot, entry))
        .filter(|&position| position >= KEPT);
    if let Some(position) = kept_loss {
        history.swap(KEPT - 1, position);
    }
    history.truncate(KEPT);
    history
}

fn promotion(snapshot: &Snapshot, shard: &Shard) -> Option<Promotion> {
    let (past, Reign { member, view, tenure }) =
        (snapshot.past_of(shard)?, reign(snapshot, shard)?);
    let is_first = past.tenure.as_deref().is_none_or(|past| past == view.id().as_str());
    let is_harmless =
        matches!(tenure.accession, Accession::Founded | Accession::Switchover | Accession::Resumed);
    if past.tenure.as_ref() == Some(&tenure.id)
        || (is_first && (is_harmless || snapshot.is_standalone()))
    {
        return None;
    }
    let is_continuous = tenure.continues.is_some() && tenure.continues == past.replication_id;
    let (cause, writes_may_be_lost) = match tenure.accession {
        Accession::Switchover if is_continuous => (PromotionCause::Switchover, false),
        Accession::Resumed if is_continuous => (PromotionCause::Restart, false),
        Accession::Switchover
        | Accession::Resumed
        | Accession::Interrupted
        | Accession::Unknown => (PromotionCause::Unobserved, true),
        Accession::Recovered => (PromotionCause::Restart, true),
        Accession::Election => (PromotionCause::Election, true),
        Accession::Takeover => (PromotionCause::Takeover, true),
        Accession::Founded | Accession::Emptied => (PromotionCause::DataLost, true),
    };
    let (time, primary) = (super::time(snapshot.unix_seconds), member.name.clone());
    Some(Promotion {
        time,
        shard: shard.index,
        primary,
        previous: past.primary.clone().unwrap_or_else(|| UNKNOWN.to_owned()),
        cause,
        writes_may_be_lost,
    })
}

/// A primary that is given the slots of a vanished shard has not changed, so no agent tells of that loss.
fn abandoned_slots(snapshot: &Snapshot, plan: &Plan) -> Option<Promotion> {
    let heir = plan.steps.iter().find_map(|planned| match &planned.step {
        Step::Operate { member, expected, operation: Operation::AddSlots(_) }
            if expected.owns_slots =>
        {
            snapshot.member(*member)
        }
        _ => None,
    })?;
    let shard = heir.id.shard;
    let is_recorded = snapshot.previous.promotions.first().is_some_and(|last| {
        last.shard == shard && last.previous == UNKNOWN && is_recent_loss(snapshot, last)
    });
    (snapshot.accepts_loss(snapshot.shard(shard)?) && !is_recorded).then(|| Promotion {
        time: super::time(snapshot.unix_seconds),
        shard,
        primary: heir.name.clone(),
        previous: UNKNOWN.to_owned(),
        cause: PromotionCause::DataLost,
        writes_may_be_lost: true,
    })
}

/// One of a shard's two slot owners was elected in place of the other, which may never have stepped down.
fn split(snapshot: &Snapshot, shard: &Shard) -> Option<Promotion> {
    let (((second, _), _), (primary, _)) =
        (snapshot.second_owner(shard)?, snapshot.primary(shard)?);
    let promotion = Promotion {
        time: super::time(snapshot.unix_seconds),
        shard: shard.index,
        primary: primary.name.clone(),
        previous: second.name.clone(),
        cause: PromotionCause::Unobserved,
        writes_may_be_lost: true,
    };
    let last = snapshot.previous.promotions.iter().find(|last| last.shard == shard.index);
    last.is_none_or(|last| *last != Promotion { time: last.time.clone(), ..promotion.clone() })
        .then_some(promotion)
}

fn is_recent_loss(snapshot: &Snapshot, entry: &Promotion) -> bool {
    entry.cause == PromotionCause::DataLost
        && snapshot.unix_seconds - entry.time.0.as_second() < LOSS_SHOWN_SECONDS
}

pub fn data_loss(snapshot: &Snapshot, history: &[Promotion]) -> Option<Finding> {
    let losses: Vec<_> = history.iter().filter(|entry| is_recent_loss(snapshot, entry)).collect();
    let shards: std::collections::BTreeSet<_> = losses.iter().map(|entry| entry.shard).collect();
    let shards = shards.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ");
    let evidence = format!(
        "Data was lost in shard {shards}, last at {}: no copy was left",
        losses.first()?.time.0
    );
    Some(
        Finding::new(reason::DATA_LOST, evidence)
            .fix("Load it again. More replicas or spec.persistence guard against this."),
    )
}

/// One sentence, for an event.
pub fn describe_promotion(promotion: &Promotion) -> String {
    let Promotion { shard, primary, previous, cause, .. } = promotion;
    let price = match (cause, promotion.writes_may_be_lost) {
        (PromotionCause::DataLost, _) => "The shard's data was lost: no copy was left",
        (_, true) => "The last writes before it may have been lost",
        (_, false) => "No write was lost",
    };
    format!("Pod {primary} is primary of shard {shard}, after pod {previous} ({cause:?}). {price}.")
}
