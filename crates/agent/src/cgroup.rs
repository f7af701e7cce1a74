//! What the kernel has done to the container for its limits. A runtime without cgroups shows nothing.

use std::collections::VecDeque;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// Work takes twice as long then, so one second of it can pass for a dead node.
const THROTTLED_SHARE: f64 = 0.5;
const WINDOW: Duration = Duration::from_secs(10);

pub struct Cgroup {
    folder: PathBuf,
    oom_kills: Option<u64>,
    /// The total at each recent reading.
    throttled: VecDeque<(Duration, Duration)>,
}

impl Cgroup {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, oom_kills: None, throttled: VecDeque::new() }
    }

    /// Since the last call. On cgroup v2 the agent is usually killed too, and then the kubelet tells.
    pub fn has_killed(&mut self) -> bool {
        let kills = ["memory.events", "memory/memory.oom_control"]
            .iter()
            .find_map(|file| number(self.folder.join(file), "oom_kill"));
        std::mem::replace(&mut self.oom_kills, kills).is_some_and(|before| kills > Some(before))
    }

    pub fn is_throttled(&mut self, now: Duration) -> bool {
        let of_v2 =
            number(self.folder.join("cpu.stat"), "throttled_usec").map(Duration::from_micros);
        let of_v1 =
            || number(self.folder.join("cpu/cpu.stat"), "throttled_time").map(Duration::from_nanos);
        let Some(total) = of_v2.or_else(of_v1) else { return false };
        self.throttled.retain(|(time, _)| now.saturating_sub(*time) <= WINDOW);
        self.throttled.push_back((now, total));
        total.saturating_sub(self.throttled[0].1) >= WINDOW.mul_f64(THROTTLED_SHARE)
    }
}

/// From one of the kernel's files that have a name and a number on each line.
pub fn number(file: impl AsRef<Path>, name: &str) -> Option<u64> {
    fs::read_to_string(file).ok()?.lines().find_map(|line| {
        let mut words = line.split_whitespace();
        (words.next()? == name).then(|| words.next()?.parse().ok())?
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn kills_and_throttling_are_read_from_either_version() {
        let versions = [
            ("memory.events", "cpu.stat", "throttled_usec", 1_000),
            ("memory/memory.oom_control", "cpu/cpu.stat", "throttled_time", 1_000_000),
        ];
        for (memory, cpu, field, per_millisecond) in versions {
            let folder = tempfile::tempdir().unwrap();
            let write = |file: &str, text: String| {
                let path = folder.path().join(file);
                fs::create_dir_all(path.parent().unwrap())
                    .and_then(|()| fs::write(path, text))
                    .unwrap();
            };
            let mut cgroup = Cgroup::new(folder.path().to_owned());
            assert!(!cgroup.has_killed() && !cgroup.is_throttled(Duration::ZERO));

            let kills = [2, 2, 3, 3].map(|count| {
                write(memory, format!("oom_kill_disable 0\noom_kill {count}\n"));
                cgroup.has_killed()
            });
            assert_eq!(kills, [false, false, true, false]);

            let throttled = [(0, 90_000), (5, 91_000), (10, 95_500), (20, 96_000)].map(
                |(second, total_ms): (u64, u64)| {
                    write(cpu, format!("nr_throttled 9\n{field} {}\n", total_ms * per_millisecond));
                    cgroup.is_throttled(Duration::from_secs(second))
                },
            );
            assert_eq!(throttled, [false, false, true, false]);
        }
    }
}
