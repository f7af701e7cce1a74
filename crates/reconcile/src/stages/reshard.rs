//! Moves slots until each shard of the spec has its share, and the others have none.

use valkey_operator_api::reason;
use valkey_operator_plan::Finding;
use valkey_topology::planner::Move;
use valkey_topology::{NodeView, Operation, SlotSet};

use super::{POD_RETURN, blocked_after};
use crate::memory::Sign;
use crate::moves::{End, bytes_in};
use crate::status::mebibytes;
use crate::{Snapshot, Step, Verdict};

/// An atomic move starts again from nothing when it fails, and buffers writes while it runs.
const BYTES_PER_JOB: u64 = 1 << 30;
/// The source serves nobody while it deletes the keys that it has sent.
const KEYS_PER_JOB: u64 = 50_000;
const LONGEST_PAUSE_SECONDS: u64 = 30;

pub fn progress(snapshot: &Snapshot) -> Vec<Verdict> {
    let moves = snapshot.pending_moves();
    let left: usize = moves.iter().map(|planned| planned.slots.len()).sum();
    let evidence = format!(
        "Going to {} shards, with {left} slots yet to move",
        snapshot.blueprint.spec.shards
    );
    let failures = moves.iter().filter_map(|planned| {
        let end = |index| snapshot.primary(snapshot.shard(index)?);
        Some(Verdict::blocked(setback(end(planned.from)?, end(planned.to)?)?.0))
    });
    (left > 0)
        .then(|| Verdict::wait(Finding::new(reason::RESHARDING, evidence)))
        .into_iter()
        .chain(failures)
        .collect()
}

/// Keeps later stages from disturbing a move.
pub fn await_moves(snapshot: &Snapshot) -> Vec<Verdict> {
    Vec::from_iter(
        snapshot
            .is_moving_slots()
            .then(|| Verdict::wait(Finding::new(reason::RESHARDING, "Slots are moving"))),
    )
}

pub fn plan(snapshot: &Snapshot) -> Vec<Verdict> {
    let moves = snapshot.pending_moves();
    if moves.is_empty() || snapshot.blueprint.spec.hibernated {
        return Vec::new();
    }
    if let Some(short) = snapshot.shortage(&moves) {
        let (needed, limit) = (mebibytes(short.needed), mebibytes(short.limit));
        let evidence = format!(
            "The data does not fit in {} shards: pod {} would need {needed} of {}, and has {limit}",
            snapshot.blueprint.spec.shards, short.member.name, short.of
        );
        let fix = "Raise spec.shards again, give the pods more room, or delete keys. Nothing has been deleted.";
        return vec![Verdict::blocked(Finding::new(reason::NO_ROOM, evidence).fix(fix))];
    }
    let each = |planned| match ends(snapshot, planned) {
        Ok((source, target)) => begin(snapshot, planned, source, target),
        Err((index, why)) => vec![hindered(snapshot, planned, index, why)],
    };
    moves.iter().flat_map(each).collect()
}

/// The two primaries if the move can begin. Otherwise, the shard that holds it up and why.
fn ends<'a>(
    snapshot: &'a Snapshot,
    planned: &Move<u16>,
) -> Result<(End<'a>, End<'a>), (u16, &'static str)> {
    let end = |index| {
        snapshot.end_of_move(&snapshot.shards[usize::from(index)]).map_err(|why| (index, why))
    };
    let (source @ (_, from), target @ (_, to)) = (end(planned.from)?, end(planned.to)?);
    if !snapshot.is_layout_certain() || !from.hears(to) || !to.hears(from) {
        return Err((planned.to, "waits for every primary to be in touch"));
    }
    if setback(source, target).is_some_and(|(_, retry_at)| from.info.clock_ms / 1000 < retry_at) {
        return Err((planned.from, "waits to try again"));
    }
    Ok((source, target))
}

fn hindered(snapshot: &Snapshot, planned: &Move<u16>, index: u16, why: &str) -> Verdict {
    let evidence = format!(
        "Slots cannot move from shard {} to shard {}: shard {index} {why}",
        planned.from, planned.to
    );
    let finding = Finding::new(reason::RESHARDING, evidence)
        .fix("They move once it is whole. Nothing is deleted meanwhile.");
    blocked_after(snapshot, Sign::Leaderless(index), POD_RETURN, finding)
}

fn begin(
    snapshot: &Snapshot,
    planned: &Move<u16>,
    (giver, from): End<'_>,
    (taker, to): End<'_>,
) -> Vec<Verdict> {
    let step = move_step((giver, from), (taker, to), &planned.slots);
    let functions =
        (!to.owns_slots()).then_some(Step::CopyFunctions { from: giver.id, to: taker.id });
    let why = format!("the spec has {} shards", snapshot.blueprint.spec.shards);
    functions.into_iter().chain([step]).map(|step| Verdict::act(step, &why)).collect()
}

pub fn move_step((giver, from): End<'_>, (taker, to): End<'_>, slots: &SlotSet) -> Step {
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
fn setback((giver, source): End<'_>, (taker, target): End<'_>) -> Option<(Finding, u64)> {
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
