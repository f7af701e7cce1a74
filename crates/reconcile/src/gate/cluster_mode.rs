//! The rules for `CLUSTER` commands and for moving slots.

use valkey_operator_contract::MemberId;
use valkey_topology::planner::{Move, is_replaced};
use valkey_topology::{Failover, NodeEntry, NodeView, Operation, SlotSet};

use super::{NOT_THE_CANDIDATE, may_copy, may_switch_to};
use crate::facts::{Facts, Review, require};
use crate::failover::is_to_be_promoted;
use crate::snapshot::{Member, Shard};

const MAY_HOLD_DATA: &str = "another member may hold those slots' data";

/// Finishing open slots is a repair, and asks less than opening more.
pub fn may_move(facts: &Facts, from: MemberId, to: MemberId, slots: &SlotSet) -> Review {
    if from.shard == to.shard {
        let shard = facts.shard(to.shard).ok_or("there is no such shard")?;
        let is_owner = |member: &Member| member.view().is_some_and(NodeView::owns_slots);
        return require(
            facts.primary(shard).is_some_and(|(primary, _)| primary.id == to)
                && facts.member(from).is_some_and(is_owner),
            "within a shard, slots move only to the primary",
        );
    }
    let end = |id: MemberId| {
        let shard = facts.shard(id.shard).ok_or("there is no such shard")?;
        let (_, view) = facts
            .primary(shard)
            .filter(|(primary, _)| primary.id == id)
            .ok_or("slots move only between primaries")?;
        Ok::<_, &str>((shard, view))
    };
    let ((giver, source), (taker, target)) = (end(from)?, end(to)?);
    let open = source.myself().open_slots.iter().chain(&target.myself().open_slots);
    if slots.difference(&open.map(|open| open.slot()).collect()).is_empty() {
        return Ok(());
    }
    require(facts.is_layout_certain(), "other slots are moving, or have no primary")?;
    require(
        facts.end_of_move(giver).and(facts.end_of_move(taker)).is_ok(),
        "one of the shards is not fully replicated",
    )?;
    require(target.info.version.reads(source.info.version), "the target's version is too old")?;
    let planned = Move { from: from.shard, to: to.shard, slots: slots.clone() };
    require(facts.lack_of_capacity(&[planned]).is_none(), "the data would not fit")
}

pub fn may_operate(
    facts: &Facts,
    shard: &Shard,
    member: &Member,
    view: &NodeView,
    operation: &Operation,
) -> Review {
    let primary = facts.primary(shard);
    let is_chosen = || is_to_be_promoted(facts, shard, member);
    match operation {
        Operation::Meet { ip, .. } => {
            require(facts.views().any(|other| other.ip == *ip), "that address is not a member's")
        }
        Operation::AddSlots(slots) | Operation::DropSlots(slots)
            if primary.is_some() && facts.is_formed() =>
        {
            require(
                facts.adoption().is_ok_and(|(candidate, _, unowned)| {
                    candidate.id == member.id && slots.difference(&unowned).is_empty()
                }),
                MAY_HOLD_DATA,
            )
        }
        Operation::SetEpoch(_)
        | Operation::BumpEpoch
        | Operation::AddSlots(_)
        | Operation::DropSlots(_) => require(
            !facts.is_formed()
                || is_chosen()
                || facts.adoption().is_ok_and(|(candidate, ..)| candidate.id == member.id),
            MAY_HOLD_DATA,
        ),
        Operation::Failover(Failover::Coordinated) => may_switch_to(facts, shard, member),
        Operation::Failover(Failover::Force | Failover::Takeover) => {
            require(is_chosen(), NOT_THE_CANDIDATE)
        }
        Operation::Replicate(id) => {
            let (_, source) = primary
                .filter(|(_, source)| source.id() == *id)
                .ok_or("that is not the shard's primary")?;
            require(!view.owns_slots(), "it owns slots")?;
            may_copy(facts, shard, view, source)
        }
        Operation::Migrate { slots, to } => may_move(
            facts,
            member.id,
            facts.member_with(*to).ok_or("the target does not answer")?.0.id,
            slots,
        ),
        Operation::CancelMigrations => Ok(()),
        Operation::Stabilize(_) => require(
            facts.active_shards().all(|shard| {
                facts.primary(shard).is_some()
                    || shard
                        .members
                        .iter()
                        .all(|member| member.view().is_none() && !facts.may_hide_data(member))
            }),
            "a shard with no primary may have some of the slot's keys",
        ),
        Operation::Forget(id) => {
            require(facts.views().all(|other| other.id() != *id), "that node is alive")?;
            let has_passed_on = |entry: &NodeEntry| {
                !entry.owns_slots() || is_replaced(entry, &facts.views().collect::<Vec<_>>())
            };
            require(
                view.nodes.get(*id).is_none_or(has_passed_on) || is_chosen(),
                "that node owns slots",
            )
        }
    }
}
