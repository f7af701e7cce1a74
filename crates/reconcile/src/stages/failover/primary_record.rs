//! In Replication mode: keeps the record true, and the replicas with the recorded primary.

use std::net::SocketAddr;
use std::time::Duration;

use valkey_operator_api::reason;
use valkey_operator_contract::timing::{ROLE_CHANGE_EXPIRY, SWITCHOVER_EXPIRY};
use valkey_operator_contract::{Command, port};
use valkey_operator_plan::Finding;
use valkey_topology::{Endpoint, NodeView, RoleChange};

use crate::facts::Facts;
use crate::snapshot::{Member, PrimaryRecord, Shard, Timer};
use crate::step::{Step, Verdict};

pub fn record(facts: &Facts) -> Vec<Verdict> {
    let each = |shard: &Shard| match shard.recorded_primary() {
        Some((primary, view)) => settle(facts, shard, primary, view),
        None => abort_switch_over(facts, shard),
    };
    let leftovers = facts.leftover_volume().map(|member| {
        let evidence = format!(
            "PVC {} is from a cluster with several shards",
            facts.blueprint.pvc_name(member.id)
        );
        Verdict::blocked(Finding::new(reason::LAYOUT_MISMATCH, evidence).fix(
            "Create this resource in mode Cluster or under another name, or delete the old PVCs.",
        ))
    });
    leftovers.into_iter().chain(facts.shard(0).and_then(each)).collect()
}

fn settle(facts: &Facts, shard: &Shard, primary: &Member, view: &NodeView) -> Option<Verdict> {
    let record = shard.record()?;
    let (known, ordinal) = (record.for_agents(), primary.id.ordinal);
    let is_by_agent = record.candidate != Some(ordinal)
        && (known.primary == ordinal || known.successor == Some(ordinal))
        && known.revision > 0;
    let is_stored = shard.stored_record().is_some_and(|stored| stored.for_agents() == known);
    // Servers and agents are read at different moments, so this may be a hand-over that is only half seen.
    let is_newly_unnamed = facts.has_lasted(Timer::UnnamedPrimary, Duration::ZERO)
        && !facts.has_lasted(Timer::UnnamedPrimary, ROLE_CHANGE_EXPIRY);
    let has_candidate_failed = record.candidate.is_some_and(|candidate| {
        shard.is_lease_revoked(primary, view)
            || facts.has_lasted(Timer::CandidateNamed(candidate), SWITCHOVER_EXPIRY)
    });

    let (settled, why) = if is_by_agent && known.successor == Some(ordinal) {
        // The term stays, because the agents may be handing over again within it.
        (record.with(known.handed_over()), "the old primary's agent has promoted it")
    } else if is_by_agent && !is_stored {
        (record, "the agents have changed the primary")
    } else if is_newly_unnamed {
        return None;
    } else if !shard.is_recorded(primary) {
        let new_term = PrimaryRecord {
            term: record.term.max(shard.revoked_epoch().unwrap_or_default()) + 1,
            began: facts.unix_seconds,
            primary: ordinal,
            source: record.source,
            ..PrimaryRecord::default()
        };
        (new_term, "it has taken over")
    } else if has_candidate_failed {
        (record, "the candidate has not taken over")
    } else {
        return None;
    };
    let settled = PrimaryRecord { candidate: None, ..settled };
    Some(Verdict::act(record_primary(shard, settled)?, why))
}

fn abort_switch_over(facts: &Facts, shard: &Shard) -> Option<Verdict> {
    let (member, view) = shard
        .live()
        .find(|(member, _)| facts.has_lasted(Timer::SwitchingOver(member.id), SWITCHOVER_EXPIRY))?;
    // The replica may yet wake up and take over. It must not count as primary then.
    let step = match shard.record()? {
        record @ PrimaryRecord { candidate: Some(_), .. } => {
            record_primary(shard, PrimaryRecord { candidate: None, ..record })?
        }
        _ => Step::change_role(member, view, RoleChange::AbortSwitchover),
    };
    Some(Verdict::act(step, "its replica does not take over"))
}

/// An agent hands over only once it has the record.
pub fn inform(facts: &Facts) -> Vec<Verdict> {
    let Some(shard) = facts.shard(0).filter(|shard| {
        shard.recorded_primary().is_some_and(|(primary, _)| shard.is_recorded(primary))
    }) else {
        return Vec::new();
    };
    let Some(known) = shard.stored_record().map(PrimaryRecord::for_agents) else {
        return Vec::new();
    };
    let each = |member: &Member| {
        let agent = member
            .agent
            .as_ref()
            .filter(|_| member.has_current_agent() && !member.is_terminating())?;
        let command = Command::NotePrimary { boot: agent.boot, clock_ms: agent.clock_ms, known };
        known.supersedes(agent.known_primary).then(|| {
            Verdict::act(
                Step::CommandAgent { member: member.id, command },
                "the record has changed",
            )
        })
    };
    shard.members.iter().filter_map(each).collect()
}

pub fn repoint(facts: &Facts) -> Vec<Verdict> {
    let Some((shard, (primary, source))) =
        facts.shard(0).and_then(|shard| Some((shard, shard.recorded_primary()?)))
    else {
        return Vec::new();
    };
    // One that would restart as primary would then wipe its replica.
    let may_feed =
        primary.agent.as_ref().is_some_and(|agent| agent.serves_replicas && !agent.single_pod);
    if !may_feed || !shard.is_recorded(primary) || shard.is_being_replaced(primary, source) {
        return Vec::new();
    }
    let address = SocketAddr::new(source.ip, port::TLS);
    let is_misdirected = |(member, view): &(&Member, &NodeView)| {
        let is_free = view.info.loading.is_none() && !view.info.switching_over;
        member.id != primary.id
            && view.follows() != Some(source.id())
            && is_free
            && (!member.is_terminating() || view.owns_slots())
    };
    let each = |(member, view)| {
        Verdict::act(
            Step::change_role(member, view, RoleChange::Follow(address.into())),
            format!("pod {} is primary", primary.name),
        )
    };
    shard.live().filter(is_misdirected).map(each).collect()
}

/// The next step of a switchover.
pub fn switchover_step(
    facts: &Facts,
    shard: &Shard,
    candidate: &Member,
    view: &NodeView,
) -> Option<Step> {
    let (primary, old) = shard.recorded_primary()?;
    // Only its own agent can keep errors from the primary's clients.
    let record = shard.record()?;
    if primary.can_hand_over_to(candidate)
        && old.owns_slots()
        && record.candidate.is_none()
        && facts.blueprint.source().is_none()
    {
        let agent = primary.agent.as_ref().filter(|_| shard.is_record_vouched_for(&record))?;
        let command = Command::SwitchOver {
            boot: agent.boot,
            clock_ms: agent.clock_ms,
            candidate: candidate.id.ordinal,
        };
        return Some(Step::CommandAgent { member: primary.id, command });
    }
    // An agent that has missed a pass may be handing over by itself.
    primary.agent.as_ref().zip(candidate.agent.as_ref())?;
    match old.owns_slots() && shard.name_candidate(candidate).is_none() {
        true => Some(Step::change_role(
            primary,
            old,
            RoleChange::Switchover(SocketAddr::new(view.ip, port::TLS)),
        )),
        // A copy of an outside primary takes no writes, so it has nothing to switch over.
        false => promote(shard, candidate, view),
    }
}

/// The next step that makes a member primary without asking the old one.
pub fn promote(shard: &Shard, candidate: &Member, view: &NodeView) -> Option<Step> {
    match shard.name_candidate(candidate) {
        Some(record) => record_primary(shard, record),
        None => Some(Step::change_role(
            candidate,
            view,
            shard.record()?.source.map_or(RoleChange::Promote, RoleChange::Follow),
        )),
    }
}

pub fn detach(shard: &Shard) -> Vec<Verdict> {
    let each = |(member, view)| {
        Verdict::act(
            Step::change_role(member, view, RoleChange::Follow(Endpoint::nowhere())),
            "its primary is gone, and must take no more writes",
        )
    };
    shard.live().filter(|(_, view)| !view.is_detached()).map(each).collect()
}

pub fn record_primary(shard: &Shard, record: PrimaryRecord) -> Option<Step> {
    Some(Step::RecordPrimary { version: shard.service.as_ref()?.resource_version.clone(), record })
}
