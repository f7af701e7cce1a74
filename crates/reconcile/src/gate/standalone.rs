//! The rules for records and roles with cluster mode off.

use valkey_topology::{Endpoint, RoleChange};

use super::{NOT_THE_SUCCESSOR, Ruling, may_copy, require};
use crate::snapshot::{Member, Shard};
use crate::succession::Succession;
use crate::{Lead, Snapshot};

const WOULD_REPLACE_KEYS: &str = "that source would replace keys";

/// Whether the member may be the next primary: by a switchover, or as the best copy that is left.
fn may_succeed(snapshot: &Snapshot, shard: &Shard, member: &Member) -> bool {
    match shard.leader() {
        Some((primary, _)) => member.id == primary.id || snapshot.is_well(shard, member),
        None => {
            matches!(snapshot.succession(shard), Succession::Crown(heir, _) if heir.id == member.id)
        }
    }
}

pub fn may_record(snapshot: &Snapshot, shard: &Shard, lead: &Lead) -> Ruling {
    require(snapshot.is_standalone(), "cluster mode is on")?;
    let old =
        shard.lead().unwrap_or(Lead { primary: lead.heir.unwrap_or(u8::MAX), ..Lead::default() });
    let leads = shard.leader().is_some_and(|(primary, _)| primary.id.ordinal == lead.primary);
    require(
        lead.term >= old.term && (lead.primary == old.primary || leads),
        "that member is not primary",
    )?;
    let is_heir_fit = |ordinal| {
        lead.heir == old.heir
            || shard.member_at(ordinal).is_some_and(|heir| may_succeed(snapshot, shard, heir))
    };
    require(lead.heir.is_none_or(is_heir_fit), NOT_THE_SUCCESSOR)?;
    let may_overwrite =
        lead.source == snapshot.blueprint.source() && snapshot.keeps_from_source(shard).is_none();
    require(lead.source.is_none() || lead.source == old.source || may_overwrite, WOULD_REPLACE_KEYS)
}

pub fn may_change_role(
    snapshot: &Snapshot,
    shard: &Shard,
    member: &Member,
    change: &RoleChange,
) -> Ruling {
    let view = member
        .view()
        .filter(|view| view.info.standalone)
        .ok_or("it does not answer with cluster mode off")?;
    let (lead, leader) = (shard.stored_lead().ok_or("nothing is recorded yet")?, shard.leader());
    let leads = leader.is_some_and(|(primary, _)| primary.id == member.id);
    let is_heir =
        |heir: &Member| lead.heir == Some(heir.id.ordinal) && may_succeed(snapshot, shard, heir);
    match change {
        RoleChange::Promote => {
            require(leads || (leader.is_none() && is_heir(member)), NOT_THE_SUCCESSOR)
        }
        RoleChange::HandOver(address) => {
            let is_target = |heir: &Member| heir.view().is_some_and(|view| view.ip == address.ip());
            require(
                leads && shard.members.iter().any(|heir| is_target(heir) && is_heir(heir)),
                "that is not a named replica in sync",
            )
        }
        RoleChange::AbortHandOver => {
            require(lead.heir.is_none() && leader.is_none(), "its replica may have taken over")
        }
        RoleChange::Follow(source) if *source == Endpoint::nowhere() => {
            require(!leads, "it is primary")
        }
        RoleChange::Follow(source) if Some(source) == lead.source.as_ref() => {
            let is_next = if leader.is_some() {
                shard.is_recorded(member) || is_heir(member)
            } else {
                is_heir(member) || snapshot.keeps_from_source(shard).is_none()
            };
            require(
                is_next && !(view.owns_slots() && snapshot.keeps_from_source(shard).is_some()),
                WOULD_REPLACE_KEYS,
            )
        }
        RoleChange::Follow(source) => {
            let (_, primary) = leader
                .filter(|(primary, view)| {
                    !leads && shard.is_recorded(primary) && source.ip() == Some(view.ip)
                })
                .ok_or("that is not the recorded primary")?;
            may_copy(snapshot, shard, view, primary)
        }
    }
}
