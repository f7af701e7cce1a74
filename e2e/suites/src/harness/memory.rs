//! Fills a cache, and measures what its pods use. The `local` provider enforces no limit.

use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result, ensure};

use super::Cluster;

/// Keys like those of [`Writer::flood`](super::Writer::flood). They expire, so only they are evicted under `volatile-lru`.
const FILL: &str = "for n = ARGV[1], ARGV[1] + 49999 do redis.call('set', 'f:' .. n, string.rep('.', 100), 'ex', 100000) end";

/// Prints the most KiB that any one container in the namespace uses within about two seconds.
///
/// A fork is read after its parent. Otherwise, if it ended between the two, their shared pages would count one and a half times.
const SAMPLE: &str = r#"
agents=$(grep -ls "POD_NAMESPAC[E]=$namespace" /proc/[0-9]*/environ | cut -d/ -f3)
for round in $(seq 20); do
  for agent in $agents; do
    cat $(ls -v /proc/$agent/root/proc/[0-9]*/smaps_rollup 2>/dev/null) /dev/null 2>/dev/null | awk '/^Pss_Anon/ {sum += $2} END {print sum + 0}'
  done
  sleep 0.1
done | sort -n | tail -1
"#;

impl Cluster<'_> {
    /// Until the single shard evicts. Returns how many keys that took.
    pub fn fill_cache(&self) -> Result<u64> {
        let (primary, mut keys) = (self.primary(0)?, 0);
        while self.info(&primary, "evicted_keys")? == "0" {
            self.cli(&primary, &["eval", FILL, "0", &keys.to_string()])?;
            keys += 50_000;
        }
        Ok(keys)
    }

    /// Fails if a container exceeds `limit` during `work`. Returns the highest share of it, in percent.
    pub fn within_memory(&self, limit: u64, work: impl FnOnce() -> Result<()>) -> Result<u64> {
        let (site, is_over) = (self.world.site, AtomicBool::new(false));
        let script = format!("namespace={}{SAMPLE}", self.world.namespace);
        let sample = |node: &String| {
            let mut peak = 0;
            while !is_over.load(Ordering::Relaxed) {
                peak = peak.max(site.node_shell(node, &script)?.trim().parse().unwrap_or(0) * 1024);
            }
            anyhow::Ok(peak)
        };
        let peak = std::thread::scope(|scope| {
            let samplers = site.nodes.each_ref().map(|node| scope.spawn(|| sample(node)));
            let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
            is_over.store(true, Ordering::Relaxed);
            outcome.ok().context("an assertion failed")??;
            samplers.into_iter().try_fold(0, |peak: u64, sampler| {
                anyhow::Ok(peak.max(sampler.join().ok().context("the sampler panicked")??))
            })
        })?;
        let percent = peak * 100 / limit;
        ensure!(percent > 50 && peak <= limit, "a container used {percent}% of its limit");
        Ok(percent)
    }
}
