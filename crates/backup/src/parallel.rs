use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::Result;
use tokio::runtime::Handle;

/// Waits for a future on a thread that has entered the runtime and is not one of its workers.
pub fn wait<T>(work: impl Future<Output = T>) -> T {
    Handle::current().block_on(work)
}

/// Does `work` for each item, `width` at a time. After a failure no more is begun.
pub fn each<I: Sync, T: Send>(
    items: &[I],
    width: usize,
    work: impl Fn(usize, &I) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let (next, runtime) = (AtomicUsize::new(0), Handle::current());
    let worker = || {
        let _entered = runtime.enter();
        let claim =
            || Some(next.fetch_add(1, Ordering::Relaxed)).filter(|&index| index < items.len());
        let attempt = |index| {
            (
                index,
                work(index, &items[index])
                    .inspect_err(|_| next.store(items.len(), Ordering::Relaxed)),
            )
        };
        std::iter::from_fn(claim).map(attempt).collect::<Vec<_>>()
    };
    let mut outcomes: Vec<_> = std::thread::scope(|scope| {
        let workers: Vec<_> = (0..width.min(items.len())).map(|_| scope.spawn(worker)).collect();
        workers
            .into_iter()
            .flat_map(|worker| {
                worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
            })
            .collect()
    });
    outcomes.sort_by_key(|(index, _)| *index);
    outcomes.into_iter().map(|(_, outcome)| outcome).collect()
}
