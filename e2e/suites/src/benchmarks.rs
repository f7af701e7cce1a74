//! Timings, each printed beside its target. They fail only on lost data, never on time.

mod access;
mod addresses;
mod backups;
mod changes;
mod copies;
mod data_path;
mod faults;
mod fleet;
mod floors;
mod forming;
mod large_data;
mod overload;
mod usage;

use std::time::{Duration, Instant};

use anyhow::Result;

use crate::runner::Case;

const RUNS: usize = 3;
/// For work that takes minutes on two cores.
const LONG: Duration = Duration::from_secs(900);

pub fn all() -> Vec<Case> {
    [
        forming::cases(),
        faults::cases(),
        changes::cases(),
        access::cases(),
        addresses::cases(),
        backups::cases(),
        copies::cases(),
        fleet::cases(),
        overload::cases(),
        large_data::cases(),
        data_path::cases(),
    ]
    .into_iter()
    .flatten()
    .collect()
}

fn runs(mut run: impl FnMut() -> Result<Duration>) -> Result<Vec<Duration>> {
    (0..RUNS).map(|_| run()).collect()
}

fn timed<T>(work: impl FnOnce() -> Result<T>) -> Result<Duration> {
    let began = Instant::now();
    work().map(|_| began.elapsed())
}

/// Valkey's primaries do not vote twice in quick succession for one shard.
fn await_votes() {
    std::thread::sleep(Duration::from_secs(5));
}

/// Prints the runs, and returns their median.
fn show(what: &str, mut runs: Vec<Duration>, target: Option<Duration>) -> Duration {
    runs.sort();
    let median = runs[runs.len() / 2];
    let verdict = target.map(|target| {
        format!(", target {target:.2?}: {}", if median <= target { "met" } else { "MISSED" })
    });
    println!("        {what}: median {median:.2?} of {runs:.2?}{}", verdict.unwrap_or_default());
    median
}
