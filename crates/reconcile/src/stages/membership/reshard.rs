//! Moves slots until each shard of the spec has its share, and the others have none.

use valkey_operator_api::reason;
use valkey_operator_contract::timing::POD_RETURN;
use valkey_operator_plan::Finding;
use valkey_topology::planner::{FailedMove, Move, failed_move, move_slots};
use valkey_topology::{Action, SlotSet};

use crate::facts::{Facts, MoveBlocker};
use crate::snapshot::{LiveMember, Timer};
use crate::stages::verdicts::blocked_after;
use crate::step::{Step, Verdict};
use crate::text::mebibytes;

const LONGEST_PAUSE_SECONDS: u64 = 30;

pub fn progress(facts: &Facts) -> Vec<Verdict> {
    let moves = facts.due_moves();
    let left: usize = moves.iter().map(|planned| planned.slots.len()).sum();
    let evidence = format!(
        "Resharding to {} shards, with {left} slots left to move",
        facts.blueprint.spec.shards
    );
    let failures = moves.iter().filter_map(|planned| {
        let end = |index| facts.primary(facts.shard(index)?);
        Some(Verdict::blocked(last_failure(end(planned.from)?, end(planned.to)?)?.0))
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
    let moves = facts.due_moves();
    if moves.is_empty() || facts.blueprint.spec.hibernated {
        return Vec::new();
    }
    if let Some(short) = facts.lack_of_capacity(moves) {
        let (needed, limit) = (mebibytes(short.needed), mebibytes(short.limit));
        let evidence = format!(
            "The data does not fit in {} shards: pod {} would need {needed} of {}, and has {limit}",
            facts.blueprint.spec.shards, short.member.name, short.of
        );
        let fix = "Raise spec.shards again, give the pods more memory or disk, or delete keys. Nothing has been deleted.";
        return vec![Verdict::blocked(Finding::new(reason::NO_ROOM, evidence).fix(fix))];
    }
    let first_slots = first_slots(facts);
    let moves = if first_slots.is_empty() { moves } else { &first_slots };
    let each = |planned| match ends(facts, planned) {
        Ok((source, target)) => begin_move(
            source,
            target,
            &planned.slots,
            &format!("the spec has {} shards", facts.blueprint.spec.shards),
        ),
        Err((index, why)) => vec![hindered(facts, planned, index, why)],
    };
    moves.iter().flat_map(each).collect()
}

/// A shard's first slot gives it a vote. If many got theirs at once, a partition could leave one side with a quorum of
/// the old primaries, and the other with a quorum of all. So they first get a single slot each, a few at a time.
fn first_slots(facts: &Facts) -> Vec<Move<u16>> {
    let most_at_once = 2 - facts.voting_shards().count() % 2;
    let newcomers: Vec<_> = facts
        .shards
        .iter()
        .filter(|shard| facts.slots_of(shard).is_empty())
        .filter_map(|shard| facts.pending_moves().iter().find(|planned| planned.to == shard.index))
        .collect();
    // From the lowest, the planner goes on upwards and leaves one range.
    let single_slot = |planned: &Move<u16>| Move {
        slots: planned.slots.iter().take(1).collect(),
        ..planned.clone()
    };
    match newcomers.len() > most_at_once {
        true => newcomers.into_iter().take(most_at_once).map(single_slot).collect(),
        false => Vec::new(),
    }
}

/// Whether every node counts the shards that have got their votes so far.
fn are_voters_known(facts: &Facts) -> bool {
    let voters = facts.voting_shards().count();
    facts.views().all(|view| view.info.loading.is_some() || view.nodes.owners().count() >= voters)
}

/// The two primaries if the move can begin. Otherwise, the shard that holds it up and why.
fn ends<'a>(
    facts: &'a Facts,
    planned: &Move<u16>,
) -> Result<(LiveMember<'a>, LiveMember<'a>), (u16, MoveBlocker)> {
    let end =
        |index| facts.end_of_move(&facts.shards[usize::from(index)]).map_err(|why| (index, why));
    let (source @ (_, from), target @ (_, to)) = (end(planned.from)?, end(planned.to)?);
    if !facts.is_layout_certain()
        || !(to.owns_slots() || are_voters_known(facts))
        || !from.hears(to)
        || !to.hears(from)
    {
        return Err((planned.to, MoveBlocker::PrimariesOutOfTouch));
    }
    if last_failure(source, target)
        .is_some_and(|(_, retry_at)| from.info.clock_ms / 1000 < retry_at)
    {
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
        .fix("They move once it is fully replicated. Nothing is deleted meanwhile.");
    blocked_after(facts, Timer::NoPrimary(index), POD_RETURN, finding)
}

pub fn begin_move(
    source @ (giver, from): LiveMember<'_>,
    target @ (taker, to): LiveMember<'_>,
    slots: &SlotSet,
    why: &str,
) -> Vec<Verdict> {
    let step = |action| match action {
        Action::Run { operation, .. } => Step::operate(giver, from, operation),
        Action::MoveKeys(planned) => Step::move_keys(source, target, planned.slots),
        Action::CopyFunctions { .. } => Step::CopyFunctions { from: giver.id, to: taker.id },
    };
    move_slots(from, to, slots).into_iter().map(|action| Verdict::act(step(action), why)).collect()
}

/// The last move between these two if it failed, and when to try again.
fn last_failure(
    (giver, source): LiveMember<'_>,
    (taker, target): LiveMember<'_>,
) -> Option<(Finding, u64)> {
    let FailedMove { job, reason, count } = failed_move(source, target)?;
    let evidence =
        format!("Moving slots from pod {} to pod {} failed: {reason}", giver.name, taker.name);
    let finding = Finding::new(reason::MIGRATION_FAILED, evidence)
        .fix("It is being retried. The slots stay where they are meanwhile.");
    Some((finding, job.updated + 2u64.saturating_pow(count as u32).min(LONGEST_PAUSE_SECONDS)))
}
