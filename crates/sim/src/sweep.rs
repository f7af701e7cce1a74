//! Many seeds, on every processor.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc;

use crate::Scenario;

/// Gives `report` what `run` makes of each seed's scenario, in the order that they end.
pub fn sweep<T: Send>(
    seeds: Range<u64>,
    run: impl Fn(Scenario) -> T + Sync,
    report: impl FnMut(T),
) {
    // A count of those taken cannot wrap round, as a seed could.
    let taken = AtomicU64::new(0);
    let (sender, results) = mpsc::channel();
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().map_or(1, usize::from) {
            let (sender, taken, run) = (sender.clone(), &taken, &run);
            scope.spawn(move || {
                let mine = std::iter::from_fn(|| {
                    seeds.start.checked_add(taken.fetch_add(1, Ordering::Relaxed))
                });
                let mut mine = mine.take_while(|seed| *seed < seeds.end);
                mine.try_for_each(|seed| sender.send(run(Scenario::random(seed))).ok())
            });
        }
        drop(sender);
        results.into_iter().for_each(report);
    });
}
