//! One move of slots between two primaries.

use std::ops::RangeInclusive;

use super::Move;
use crate::{Action, Migration, NodeView, Operation, SlotSet};

/// An atomic move starts again from nothing when it fails, and buffers writes while it runs.
const BYTES_PER_JOB: u64 = 1 << 30;
/// The source serves nobody while it deletes the keys that it has sent, for about a microsecond each.
/// But each job also costs a fork and a quarter of a second, so a large source takes larger ones.
const KEYS_PER_JOB: RangeInclusive<u64> = 50_000..=150_000;

/// The last atomic move between two primaries, if it failed.
pub struct FailedMove<'a> {
    pub job: &'a Migration,
    pub reason: String,
    /// How many have failed in a row.
    pub count: usize,
}

/// Begins to move slots: atomically between Valkey 9 nodes whose modules allow it, and otherwise key by key.
/// It may move only some.
pub fn move_slots(from: &NodeView, to: &NodeView, slots: &SlotSet) -> Vec<Action> {
    let functions =
        (!to.owns_slots()).then(|| Action::CopyFunctions { from: from.id(), to: to.id() });
    let action = match from.info.migrates_atomically() && to.info.migrates_atomically() {
        true => Action::Run {
            node: from.id(),
            operation: Operation::Migrate { slots: one_job(from, slots), to: to.id() },
        },
        false => Action::MoveKeys(Move { from: from.id(), to: to.id(), slots: slots.clone() }),
    };
    functions.into_iter().chain([action]).collect()
}

/// The source's log of its jobs counts the failures.
pub fn failed_move<'a>(from: &'a NodeView, to: &NodeView) -> Option<FailedMove<'a>> {
    let jobs = from.migrations.iter();
    let ended = jobs.filter(|job| job.outgoing && job.target == Some(to.id()) && !job.is_running());
    let mut failed = ended.map_while(|job| Some((job, job.failure()?)));
    let (job, ours) = failed.next()?;
    // The source often knows only that the connection closed.
    let theirs = to.migrations.iter().find(|other| other.name == job.name);
    let reason = match theirs.and_then(Migration::failure) {
        Some(theirs) if theirs != ours => format!("{ours}; the target says: {theirs}"),
        _ => ours.to_owned(),
    };
    Some(FailedMove { job, reason, count: 1 + failed.count() })
}

/// Takes a primary's data to be spread evenly over its slots.
pub fn bytes_in(source: &NodeView, slots: &SlotSet) -> u64 {
    (source.info.data_memory / source.myself().slots.len().max(1) as u64)
        .saturating_mul(slots.len() as u64)
}

fn one_job(source: &NodeView, slots: &SlotSet) -> SlotSet {
    let keys = source.info.keys.saturating_mul(slots.len() as u64)
        / source.myself().slots.len().max(1) as u64;
    let per_job = (source.info.keys / 64).clamp(*KEYS_PER_JOB.start(), *KEYS_PER_JOB.end());
    let jobs = bytes_in(source, slots).div_ceil(BYTES_PER_JOB).max(keys.div_ceil(per_job)).max(1);
    slots.iter().take(slots.len().div_ceil(jobs as usize)).collect()
}
