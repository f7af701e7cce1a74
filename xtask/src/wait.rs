//! Polling with a deadline.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

const PAUSE: Duration = Duration::from_millis(250);

/// Repeats `attempt` until it succeeds. After `limit`, its last error is given as the cause.
pub fn until<T>(what: &str, limit: Duration, mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
    let deadline = Instant::now() + limit;
    loop {
        let result = attempt();
        if result.is_ok() || Instant::now() >= deadline {
            return result.with_context(|| format!("waited {} s for {what}", limit.as_secs()));
        }
        sleep(PAUSE);
    }
}
