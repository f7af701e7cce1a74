//! The rules for records and roles in Replication mode.

use valkey_topology::{Endpoint, RoleChange};

use super::{NOT_THE_CANDIDATE, may_copy, may_switch_to};
use crate::facts::{Facts, Review, require};
use crate::failover::is_to_be_promoted;
use crate::snapshot::{Member, PrimaryRecord, Shard};

const WOULD_REPLACE_KEYS: &str = "that source would replace keys";

/// Whether the member may be the next primary: by a switchover, or as the best copy that is left.
fn may_be_next_primary(facts: &Facts, shard: &Shard, member: &Member) -> bool {
    match shard.recorded_primary() {
        Some((primary, _)) => {
            member.id == primary.id || may_switch_to(facts, shard, member).is_ok()
        }
        None => is_to_be_promoted(facts, shard, member),
    }
}

pub fn may_record(facts: &Facts, shard: &Shard, record: &PrimaryRecord) -> Review {
    require(facts.is_replication_mode(), "cluster mode is on")?;
    let old = shard.record().unwrap_or(PrimaryRecord {
        primary: record.candidate.unwrap_or(u8::MAX),
        ..PrimaryRecord::default()
    });
    let is_primary =
        shard.recorded_primary().is_some_and(|(primary, _)| primary.id.ordinal == record.primary);
    require(
        record.term >= old.term && (record.primary == old.primary || is_primary),
        "that member is not primary",
    )?;
    let is_candidate_fit = |ordinal| {
        record.candidate == old.candidate
            || shard
                .member_at(ordinal)
                .is_some_and(|candidate| may_be_next_primary(facts, shard, candidate))
    };
    require(record.candidate.is_none_or(is_candidate_fit), NOT_THE_CANDIDATE)?;
    let may_overwrite =
        record.source == facts.blueprint.source() && facts.keys_blocking_follow(shard).is_none();
    require(
        record.source.is_none() || record.source == old.source || may_overwrite,
        WOULD_REPLACE_KEYS,
    )
}

pub fn may_change_role(
    facts: &Facts,
    shard: &Shard,
    member: &Member,
    change: &RoleChange,
) -> Review {
    let view = member
        .view()
        .filter(|view| view.info.standalone)
        .ok_or("it does not answer in Replication mode")?;
    let recorded_primary = shard.recorded_primary();
    let is_primary = recorded_primary.is_some_and(|(primary, _)| primary.id == member.id);
    if *change == RoleChange::Follow(Endpoint::nowhere()) {
        return require(!is_primary, "it is primary");
    }
    let record = shard.stored_record().ok_or("nothing is recorded yet")?;
    let is_candidate = |candidate: &Member| {
        record.candidate == Some(candidate.id.ordinal)
            && may_be_next_primary(facts, shard, candidate)
    };
    match change {
        RoleChange::Promote => require(
            is_primary || (recorded_primary.is_none() && is_candidate(member)),
            NOT_THE_CANDIDATE,
        ),
        RoleChange::Switchover(address) => {
            let is_target =
                |candidate: &Member| candidate.view().is_some_and(|view| view.ip == address.ip());
            require(
                is_primary
                    && shard
                        .members
                        .iter()
                        .any(|candidate| is_target(candidate) && is_candidate(candidate)),
                "that is not a named replica in sync",
            )
        }
        RoleChange::AbortSwitchover => require(
            record.candidate.is_none() && recorded_primary.is_none(),
            "its replica may have taken over",
        ),
        RoleChange::Follow(source) if Some(source) == record.source.as_ref() => {
            let is_next = if recorded_primary.is_some() {
                shard.is_recorded(member) || is_candidate(member)
            } else {
                is_candidate(member) || facts.keys_blocking_follow(shard).is_none()
            };
            require(
                is_next && !(view.owns_slots() && facts.keys_blocking_follow(shard).is_some()),
                WOULD_REPLACE_KEYS,
            )
        }
        RoleChange::Follow(source) => {
            let (_, primary) = recorded_primary
                .filter(|(primary, view)| {
                    !is_primary && shard.is_recorded(primary) && source.ip() == Some(view.ip)
                })
                .ok_or("that is not the recorded primary")?;
            may_copy(facts, shard, view, primary)
        }
    }
}
