//! Moves slots until each shard of the spec has its share, and the others have none.

use valkey_operator_api::reason;
use valkey_operator_contract::timing::POD_RETURN;
use valkey_operator_plan::Finding;
use valkey_topology::planner::Move;
use valkey_topology::{NodeView, Operation, SlotSet};

use crate::facts::{Facts, MoveBlocker, bytes_in};
use crate::snapshot::{LiveMember, Timer};
use crate::stages::verdicts::blocked_after;
use crate::step::{Step, Verdict};
use crate::text::mebibytes;

/// An atomic move starts again from nothing when it fails, and buffers writes while it runs.
const BYTES_PER_JOB: u64 = 1 << 30;
/// The source serves nobody while it deletes the keys that it has sent.
const KEYS_PER_JOB: u64 = 50_000;
const LONGEST_PAUSE_SECONDS: u64 = 30;

pub fn progress(facts: &Facts) -> Vec<Verdict> {
    let moves = facts.pending_moves();
    let left: usize = moves.iter().map(|planned| planned.slots.len()).sum();
    let evidence =
        format!("Going to {} shards, with {left} slots yet to move", facts.blueprint.spec.shards);
    let failures = moves.iter().filter_map(|planned| {
        let end = |index| facts.primary(facts.shard(index)?);
        Some(Verdict::blocked(setback(end(planned.from)?, end(planned.to)?)?.0))
    });
    (left > 0)
        .then(|| Verdict::wait(Finding::new(reason::RESHARDING, evidence)))
        .into_iter()
        .chain(failures)
        .collect()
}

/// Keeps later stages from disturbing a move.
pub fn await_moves(facts: &Facts) -> Vec<Verdict> {
    Vec::from_iter(
        facts
            .is_moving_slots()
            .then(|| Verdict::wait(Finding::new(reason::RESHARDING, "Slots are moving"))),
    )
}

pub fn plan(facts: &Facts) -> Vec<Verdict> {
    let moves = facts.pending_moves();
    if moves.is_empty() || facts.blueprint.spec.hibernated {
        return Vec::new();
    }
    if let Some(short) = facts.lack_of_capacity(moves) {
        let (needed, limit) = (mebibytes(short.needed), mebibytes(short.limit));
        let evidence = format!(
            "The data does not fit in {} shards: pod {} would need {needed} of {}, and has {limit}",
            facts.blueprint.spec.shards, short.member.name, short.of
        );
        let fix = "Raise spec.shards again, give the pods more room, or delete keys. Nothing has been deleted.";
        return vec![Verdict::blocked(Finding::new(reason::NO_ROOM, evidence).fix(fix))];
    }
    let each = |planned| match ends(facts, planned) {
        Ok((source, target)) => begin(facts, planned, source, target),
        Err((index, why)) => vec![hindered(facts, planned, index, why)],
    };
    moves.iter().flat_map(each).collect()
}

/// The two primaries if the move can begin. Otherwise, the shard that holds it up and why.
fn ends<'a>(
    facts: &'a Facts,
    planned: &Move<u16>,
) -> Result<(LiveMember<'a>, LiveMember<'a>), (u16, MoveBlocker)> {
    let end =
        |index| facts.end_of_move(&facts.shards[usize::from(index)]).map_err(|why| (index, why));
    let (source @ (_, from), target @ (_, to)) = (end(planned.from)?, end(planned.to)?);
    if !facts.is_layout_certain() || !from.hears(to) || !to.hears(from) {
        return Err((planned.to, MoveBlocker::PrimariesOutOfTouch));
    }
    if setback(source, target).is_some_and(|(_, retry_at)| from.info.clock_ms / 1000 < retry_at) {
        return Err((planned.from, MoveBlocker::BackingOff));
    }
    Ok((source, target))
}

fn hindered(facts: &Facts, planned: &Move<u16>, index: u16, why: MoveBlocker) -> Verdict {
    let evidence = format!(
        "Slots cannot move from shard {} to shard {}: shard {index} {why}",
        planned.from, planned.to
    );
    let finding = Finding::new(reason::RESHARDING, evidence)
        .fix("They move once it is whole. Nothing is deleted meanwhile.");
    blocked_after(facts, Timer::NoPrimary(index), POD_RETURN, finding)
}

fn begin(
    facts: &Facts,
    planned: &Move<u16>,
    (giver, from): LiveMember<'_>,
    (taker, to): LiveMember<'_>,
) -> Vec<Verdict> {
    let step = move_step((giver, from), (taker, to), &planned.slots);
    let functions =
        (!to.owns_slots()).then_some(Step::CopyFunctions { from: giver.id, to: taker.id });
    let why = format!("the spec has {} shards", facts.blueprint.spec.shards);
    functions.into_iter().chain([step]).map(|step| Verdict::act(step, &why)).collect()
}

pub fn move_step(
    (giver, from): LiveMember<'_>,
    (taker, to): LiveMember<'_>,
    slots: &SlotSet,
) -> Step {
    match from.info.version.migrates_atomically() && to.info.version.migrates_atomically() {
        true => Step::operate(
            giver,
            from,
            Operation::Migrate { slots: one_job(from, slots), to: to.id() },
        ),
        false => Step::move_keys((giver, from), (taker, to), slots.clone()),
    }
}

fn one_job(source: &NodeView, slots: &SlotSet) -> SlotSet {
    let keys = source.info.keys.saturating_mul(slots.len() as u64)
        / source.myself().slots.len().max(1) as u64;
    let jobs =
        bytes_in(source, slots).div_ceil(BYTES_PER_JOB).max(keys.div_ceil(KEYS_PER_JOB)).max(1);
    slots.iter().take(slots.len().div_ceil(jobs as usize)).collect()
}

/// The last move between these two if it failed, and when to try again. The source's log counts the failures.
fn setback(
    (giver, source): LiveMember<'_>,
    (taker, target): LiveMember<'_>,
) -> Option<(Finding, u64)> {
    let ended = source
        .migrations
        .iter()
        .filter(|job| job.outgoing && job.target == Some(target.id()) && !job.is_running());
    let failed: Vec<_> = ended.take_while(|job| job.failure().is_some()).collect();
    let last = failed.first()?;
    // The source often knows only that the link was closed.
    let at_target =
        target.migrations.iter().find(|job| job.name == last.name).and_then(|job| job.failure());
    let evidence = format!(
        "Moving slots from pod {} to pod {} failed: {}",
        giver.name,
        taker.name,
        at_target.or(last.failure())?
    );
    let pause = 2u64.saturating_pow(failed.len() as u32).min(LONGEST_PAUSE_SECONDS);
    Some((
        Finding::new(reason::MIGRATION_FAILED, evidence)
            .fix("It is tried again. The slots stay where they are meanwhile."),
        last.updated + pause,
    ))
}
