//! Whether the machine has far more work than its processors can do.

use std::time::Duration;
use std::{fs, thread};

/// With so many threads waiting no processor is ever idle, so to hold work back costs no time.
const MOST_RUNNABLE_PER_CORE: usize = 5;
const SAMPLES: usize = 20;
const INTERVAL: Duration = Duration::from_millis(100);

/// Watches for two seconds. The kernel's own averages are a minute late.
pub fn is_excessive() -> bool {
    let sample = |_| {
        thread::sleep(INTERVAL);
        runnable(&fs::read_to_string("/proc/loadavg").ok()?)
    };
    let cores = thread::available_parallelism().map_or(1, usize::from);
    (0..SAMPLES).filter_map(sample).sum::<usize>() > SAMPLES * cores * MOST_RUNNABLE_PER_CORE
}

fn runnable(loadavg: &str) -> Option<usize> {
    loadavg.split(' ').nth(3)?.split_once('/')?.0.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_runnable_threads_are_read() {
        assert_eq!(runnable("46.73 31.80 17.89 21/1312 13409\n"), Some(21));
        assert_eq!(runnable(""), None);
    }
}
