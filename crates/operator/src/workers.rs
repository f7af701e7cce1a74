//! The threads that work for as long as this process leads.
//!
//! The lease and the probes stay on the main thread, so no amount of work delays them.

use std::time::Duration;

use anyhow::Result;
use tokio::runtime::Builder;
use tokio::task::spawn_blocking;

/// The work is mostly waiting, so a node with many cores gains nothing from more.
const THREADS: usize = 2;
/// For a thread to come to its next `await`.
const SHUTDOWN: Duration = Duration::from_secs(1);

/// Runs `work` on a runtime of its own, which ends with every task that `work` has spawned.
pub async fn run_until<T: Send + 'static, Why>(
    work: impl Future<Output = T> + Send + 'static,
    interruption: impl Future<Output = Why>,
) -> Result<Result<T, Why>> {
    let runtime = Builder::new_multi_thread().worker_threads(THREADS).enable_all().build()?;
    let mut work = runtime.spawn(work);
    let outcome = tokio::select! {
        done = &mut work => done.map(Ok),
        why = interruption => Ok(Err(why)),
    };
    work.abort();
    spawn_blocking(move || runtime.shutdown_timeout(SHUTDOWN)).await?;
    Ok(outcome?)
}

#[cfg(test)]
mod tests {
    use std::future::pending;
    use std::sync::mpsc;

    use tokio::sync::oneshot;
    use tokio::time::sleep;

    use super::*;

    #[tokio::test]
    async fn the_caller_goes_on_while_the_work_holds_its_thread() {
        let ((began, has_begun), (release, released)) = (oneshot::channel(), mpsc::channel());
        let work = async move {
            began.send(()).unwrap();
            released.recv().unwrap();
            pending::<()>().await;
        };
        let renewal = async {
            has_begun.await.unwrap();
            sleep(Duration::from_millis(1)).await;
            release.send(()).is_ok()
        };
        assert_eq!(run_until(work, renewal).await.unwrap(), Err(true));
    }

    #[tokio::test]
    async fn no_task_outlives_the_work() {
        let ((began, has_begun), (held, released)) = (oneshot::channel(), oneshot::channel::<()>());
        let work = async {
            tokio::spawn(async {
                let _held = held;
                began.send(()).unwrap();
                pending::<()>().await;
            });
            pending::<()>().await;
        };
        assert!(run_until(work, has_begun).await.unwrap().is_err());
        assert!(released.await.is_err());
    }
}
