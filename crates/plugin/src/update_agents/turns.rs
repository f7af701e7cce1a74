//! Works through a fleet a few at a time, and stops at the first failure.

use std::cell::Cell;
use std::num::NonZero;

use futures::{StreamExt, stream};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Outcome {
    Updated,
    Skipped,
    Failed,
    NotStarted,
}

/// After a failure no more are begun, and those under way are seen to their end.
pub async fn take<T>(
    items: Vec<T>,
    at_a_time: NonZero<usize>,
    work: impl AsyncFn(T) -> Outcome,
) -> Vec<Outcome> {
    let has_failed = Cell::new(false);
    let turn = async |item| {
        let outcome = if has_failed.get() { Outcome::NotStarted } else { work(item).await };
        has_failed.set(has_failed.get() || outcome == Outcome::Failed);
        outcome
    };
    stream::iter(items).map(turn).buffer_unordered(at_a_time.get()).collect().await
}

pub fn summary(outcomes: &[Outcome]) -> String {
    let [updated, skipped, failed, left] =
        [Outcome::Updated, Outcome::Skipped, Outcome::Failed, Outcome::NotStarted]
            .map(|kind| outcomes.iter().filter(|&&outcome| outcome == kind).count());
    match failed {
        0 => format!("{updated} updated, {skipped} skipped."),
        _ => format!("{updated} updated, {skipped} skipped, {failed} failed, {left} not started."),
    }
}

#[tokio::test]
async fn a_failure_lets_those_under_way_finish_and_starts_no_more() {
    use Outcome::{Failed, Skipped, Updated};
    let (running, most) = (Cell::new(0), Cell::new(0));
    let work = async |(rounds, outcome)| {
        running.set(running.get() + 1);
        most.set(most.get().max(running.get()));
        for _ in 0..rounds {
            tokio::task::yield_now().await;
        }
        running.set(running.get() - 1);
        outcome
    };
    let fleet =
        vec![(50, Updated), (0, Skipped), (2, Updated), (2, Failed), (0, Updated), (0, Failed)];
    let outcomes = take(fleet, NonZero::new(2).unwrap(), work).await;
    assert_eq!(summary(&outcomes), "2 updated, 1 skipped, 1 failed, 2 not started.");
    assert_eq!(most.get(), 2);
}
