//! Lets a transfer clean up after Ctrl-C.

use std::sync::LazyLock;

use anyhow::Result;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::broadcast::{self, Sender};

/// What a shell reports for a program that Ctrl-C has ended.
const INTERRUPTED: i32 = 130;

#[derive(Debug, thiserror::Error)]
#[error("interrupted")]
pub struct Interrupted;

/// A handler cannot be removed again, so this one ends the program whenever nothing listens.
static SIGNALS: LazyLock<Sender<()>> = LazyLock::new(|| {
    let signals = broadcast::channel(1).0;
    let kinds = [SignalKind::interrupt(), SignalKind::terminate()];
    for mut stream in kinds.into_iter().flat_map(signal) {
        let signals = signals.clone();
        tokio::spawn(async move {
            while stream.recv().await.is_some() && signals.send(()).is_ok() {}
            std::process::exit(INTERRUPTED)
        });
    }
    signals
});

pub async fn unless_interrupted<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let mut signals = SIGNALS.subscribe();
    tokio::select! {
        outcome = work => outcome,
        _ = signals.recv() => Err(Interrupted.into()),
    }
}
