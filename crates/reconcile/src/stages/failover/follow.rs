//! Makes the primary a copy of an outside one, and writable again.

use valkey_operator_api::reason;
use valkey_operator_contract::Command;
use valkey_operator_plan::Finding;
use valkey_topology::{Endpoint, NodeView, RoleChange};

use super::primary_record::record_primary;
use crate::facts::Facts;
use crate::failover::pause;
use crate::snapshot::{Member, PrimaryRecord, Shard};
use crate::stages::verdicts::accept_loss_command;
use crate::step::{Step, Verdict};

pub fn plan(facts: &Facts) -> Vec<Verdict> {
    let next = || {
        let shard = facts.shard(0)?;
        let (primary, view) =
            shard.recorded_primary().filter(|(primary, _)| shard.is_recorded(primary))?;
        let record = shard.stored_record().filter(|record| record.candidate.is_none())?.clone();
        match facts.blueprint.source() {
            source if facts.blueprint.spec.paused && source != record.source => {
                Some(Verdict::wait(pause::refusal()))
            }
            Some(source) => follow(facts, shard, primary, view, record, source),
            None => leave(facts, shard, primary, view, record),
        }
    };
    facts.secrets.source_problem.is_none().then(next).flatten().into_iter().collect()
}

fn follow(
    facts: &Facts,
    shard: &Shard,
    primary: &Member,
    view: &NodeView,
    record: PrimaryRecord,
    source: Endpoint,
) -> Option<Verdict> {
    let asked = primary
        .agent
        .as_ref()
        .and_then(|agent| agent.source.as_ref())
        .filter(|asked| asked.endpoint.as_ref() == Some(&source));
    let is_for_copier = facts.is_beyond_replication(shard);
    let incompatibility = asked.and_then(|asked| asked.incompatibility.as_deref());
    if let Some(incompatibility) =
        incompatibility.or(is_for_copier.then_some("only the copier can"))
    {
        // The copy may be wrong by now. Ending its history makes the next sync a full one, which waits for accept-loss.
        let why = format!("it cannot follow {source}: {incompatibility}");
        return Some(match record.source {
            None if is_for_copier => return None,
            None => unusable(primary, &source, incompatibility),
            Some(_) if view.owns_slots() => {
                Verdict::act(record_primary(shard, PrimaryRecord { source: None, ..record })?, why)
            }
            Some(_) => Verdict::act(Step::change_role(primary, view, RoleChange::Promote), why),
        });
    }
    if view.info.source.as_ref() == Some(&source) {
        let unlinked =
            || keep_copy(facts, shard, primary).unwrap_or_else(|| unlinked(primary, view, &source));
        return (!view.info.is_linked_replica()).then(unlinked);
    }
    if let Some(member) = facts.keys_blocking_follow(shard) {
        let evidence =
            format!("Following {source} would replace the keys that pod {} may have", member.name);
        let fix = format!(
            "Revert spec.follow, or accept the loss of those keys with: {}",
            accept_loss_command(facts, shard.index)
        );
        return Some(Verdict::blocked(Finding::new(reason::CHANGE_HELD, evidence).fix(fix)));
    }
    if asked.is_none() {
        return Some(Verdict::wait(Finding::new(
            reason::SYNCING,
            format!("Pod {} is asking {source} what it holds", primary.name),
        )));
    }
    // A copy of another source stops counting as primary with this record, and is then chosen again.
    let step = match record.source.as_ref() == Some(&source) {
        true => Step::change_role(primary, view, RoleChange::Follow(source)),
        false => record_primary(shard, PrimaryRecord { source: Some(source), ..record })?,
    };
    Some(Verdict::act(step, "spec.follow asks for it"))
}

/// The agent keeps its server from a full sync that would lose keys. The copy may be all that is left of them.
fn keep_copy(facts: &Facts, shard: &Shard, primary: &Member) -> Option<Verdict> {
    let (agent, why) = (primary.agent.as_ref()?, primary.keeps_copy()?);
    if facts.accepts_loss(shard) {
        let command = Command::Resync { boot: agent.boot, clock_ms: agent.clock_ms };
        return Some(Verdict::act(
            Step::CommandAgent { member: primary.id, command },
            "the loss is accepted",
        ));
    }
    let evidence =
        format!("Pod {} keeps its keys and has stopped following the source: {why}", primary.name);
    let fix = format!(
        "Remove spec.follow to make this copy writable, or replace it with what the source has now: {}",
        accept_loss_command(facts, shard.index)
    );
    Some(Verdict::blocked(Finding::new(reason::CHANGE_HELD, evidence).fix(fix)))
}

fn unlinked(primary: &Member, view: &NodeView, source: &Endpoint) -> Verdict {
    let agent = primary.agent.as_ref();
    let is_first_copy = view.is_copying() && agent.is_none_or(|agent| agent.sync_attempts < 2);
    match agent.and_then(|agent| agent.source.as_ref()?.problem.as_ref()).filter(|_| !is_first_copy)
    {
        Some(problem) => unusable(primary, source, problem),
        None => Verdict::wait(Finding::new(
            reason::SYNCING,
            format!("Pod {} is catching up with {source}", primary.name),
        )),
    }
}

fn unusable(primary: &Member, source: &Endpoint, why: &str) -> Verdict {
    let finding = Finding::new(
        reason::SOURCE_UNUSABLE,
        format!("Pod {} cannot follow {source}: {why}", primary.name),
    );
    Verdict::blocked(finding.fix("Correct the spec, or the source. It is retried every second."))
}

fn leave(
    facts: &Facts,
    shard: &Shard,
    primary: &Member,
    view: &NodeView,
    record: PrimaryRecord,
) -> Option<Verdict> {
    let source = record.source.as_ref()?;
    let step = if view.owns_slots() {
        record_primary(shard, PrimaryRecord { source: None, ..record })?
    } else if view.info.loading.is_some() {
        return Some(Verdict::wait(Finding::new(
            reason::SYNCING,
            format!(
                "Pod {} becomes writable once it has loaded its copy of {source}",
                primary.name
            ),
        )));
    } else if !view.info.is_synced_replica()
        && view.info.keys == 0
        && !facts.accepts_loss(shard)
        && facts.blueprint.spec.follow.is_none()
    {
        let finding = Finding::new(
            reason::CHANGE_HELD,
            format!("spec.follow was removed before pod {} had a copy of {source}", primary.name),
        );
        return Some(Verdict::blocked(finding.fix(format!(
            "Set it again, or start empty with: {}",
            accept_loss_command(facts, shard.index)
        ))));
    } else {
        Step::change_role(primary, view, RoleChange::Promote)
    };
    Some(Verdict::act(step, "spec.follow has been removed"))
}
