//! The rules for `CLUSTER` commands and for moving slots.

use valkey_operator_contract::MemberId;
use valkey_topology::planner::{Move, is_succeeded};
use valkey_topology::{Failover, NodeEntry, NodeView, Operation, SlotSet};

use super::{NOT_THE_SUCCESSOR, Ruling, may_copy, require};
use crate::Snapshot;
use crate::snapshot::{Member, Shard};
use crate::succession::Succession;

const MAY_HOLD_DATA: &str = "another member may hold those slots' data";

/// Finishing open slots is a repair, and asks less than opening more.
pub fn may_move(snapshot: &Snapshot, from: MemberId, to: MemberId, slots: &SlotSet) -> Ruling {
    if from.shard == to.shard {
        let shard = snapshot.shard(to.shard).ok_or("there is no such shard")?;
        let is_owner = |member: &Member| member.view().is_some_and(NodeView::owns_slots);
        return require(
            snapshot.primary(shard).is_some_and(|(primary, _)| primary.id == to)
                && snapshot.member(from).is_some_and(is_owner),
            "within a shard, slots move only to the primary",
        );
    }
    let end = |id: MemberId| {
        let shard = snapshot.shard(id.shard).ok_or("there is no such shard")?;
        let (_, view) = snapshot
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
    require(snapshot.is_layout_certain(), "other slots are moving, or have no primary")?;
    require(
        snapshot.end_of_move(giver).and(snapshot.end_of_move(taker)).is_ok(),
        "one of the shards is not whole",
    )?;
    require(target.info.version.reads(source.info.version), "the target's version is too old")?;
    let planned = Move { from: from.shard, to: to.shard, slots: slots.clone() };
    require(snapshot.shortage(&[planned]).is_none(), "the data would not fit")
}

pub fn may_operate(
    snapshot: &Snapshot,
    shard: &Shard,
    member: &Member,
    view: &NodeView,
    operation: &Operation,
) -> Ruling {
    let primary = snapshot.primary(shard);
    let is_successor = || {
        primary.is_none()
            && matches!(snapshot.succession(shard), Succession::Crown(heir, _) if heir.id == member.id)
    };
    match operation {
        Operation::Meet { ip, .. } => {
            require(snapshot.views().any(|other| other.ip == *ip), "that address is not a member's")
        }
        Operation::AddSlots(slots) | Operation::DropSlots(slots)
            if primary.is_some() && snapshot.is_formed() =>
        {
            require(
                snapshot.adoption().is_ok_and(|(heir, _, unowned)| {
                    heir.id == member.id && slots.difference(&unowned).is_empty()
                }),
                MAY_HOLD_DATA,
            )
        }
        Operation::SetEpoch(_)
        | Operation::BumpEpoch
        | Operation::AddSlots(_)
        | Operation::DropSlots(_) => require(
            !snapshot.is_formed()
                || is_successor()
                || snapshot.adoption().is_ok_and(|(heir, ..)| heir.id == member.id),
            MAY_HOLD_DATA,
        ),
        Operation::Failover(Failover::Coordinated) => {
            require(
                !view.owns_slots() && snapshot.is_well(shard, member),
                "it is not a replica in sync",
            )?;
            require(
                primary.is_some_and(|(_, primary)| view.knows_voters_of(primary)),
                "it has not met every primary",
            )
        }
        Operation::Failover(Failover::Force | Failover::Takeover) => {
            require(is_successor(), NOT_THE_SUCCESSOR)
        }
        Operation::Replicate(id) => {
            let (_, source) = primary
                .filter(|(_, source)| source.id() == *id)
                .ok_or("that is not the shard's primary")?;
            require(!view.owns_slots(), "it owns slots")?;
            may_copy(snapshot, shard, view, source)
        }
        Operation::Migrate { slots, to } => may_move(
            snapshot,
            member.id,
            snapshot.member_with(*to).ok_or("the target does not answer")?.0.id,
            slots,
        ),
        Operation::CancelMigrations => Ok(()),
        Operation::Stabilize(_) => require(
            snapshot.standing().all(|shard| {
                snapshot.primary(shard).is_some()
                    || shard
                        .members
                        .iter()
                        .all(|member| member.view().is_none() && !snapshot.may_hide_data(member))
            }),
            "a shard with no primary may have some of the slot's keys",
        ),
        Operation::Forget(id) => {
            require(snapshot.views().all(|other| other.id() != *id), "that node is alive")?;
            let has_passed_on = |entry: &NodeEntry| {
                !entry.owns_slots() || is_succeeded(entry, &snapshot.views().collect::<Vec<_>>())
            };
            require(
                view.nodes.get(*id).is_none_or(has_passed_on) || is_successor(),
                "that node owns slots",
            )
        }
    }
}
