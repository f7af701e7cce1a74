//! What the operator's leader costs: memory, processor time, and requests to the API server.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result};

use crate::harness::World;

const QUIET: Duration = Duration::from_secs(60);
/// Kubernetes' own components ask for these all the time.
const BACKGROUND: [&str; 5] = ["", "endpoints", "leases", "nodes", "serviceaccounts"];

/// Of one minute, in which nothing is changed.
pub fn show_quiet_minute(world: &World, what: &str) -> Result<()> {
    let (before, requests) = (Usage::of_leader(world)?, Requests::so_far(world)?);
    std::thread::sleep(QUIET);
    let after = Usage::of_leader(world)?;
    let millicores = (after.processor - before.processor).div_duration_f64(QUIET) * 1000.0;
    println!(
        "        the operator with {what}: {}; {millicores:.1} millicores; requests by anyone: {:?}",
        after.memory,
        Requests::so_far(world)?.since(&requests)
    );
    Ok(())
}

pub struct Usage {
    pub processor: Duration,
    pub memory: String,
}

impl Usage {
    pub fn of_leader(world: &World) -> Result<Self> {
        let text = world.leader_process_files("stat status")?;
        let ticks =
            text.split(' ').skip(13).take(2).map(str::parse::<u64>).sum::<Result<u64, _>>()?;
        // The kernel counts hundredths of a second.
        Ok(Self { processor: Duration::from_millis(10 * ticks), memory: memory(&text)? })
    }
}

pub fn memory(status: &str) -> Result<String> {
    let mebibytes = |name: &str| {
        Some(
            status
                .lines()
                .find_map(|line| line.strip_prefix(name))?
                .split_whitespace()
                .next()?
                .parse::<f64>()
                .ok()?
                / 1024.0,
        )
    };
    let (resident, own) =
        mebibytes("VmRSS:").zip(mebibytes("RssAnon:")).context("no such fields")?;
    Ok(format!("{resident:.1} MiB resident, {own:.1} without its program's file"))
}

/// By verb and resource, without watches and the [background](BACKGROUND).
pub struct Requests(BTreeMap<String, u64>);

impl Requests {
    pub fn so_far(world: &World) -> Result<Self> {
        let mut requests = BTreeMap::new();
        let metrics = world.kubectl(&["get", "--raw", "/metrics"])?;
        for line in metrics.lines().filter(|line| line.starts_with("apiserver_request_total{")) {
            let label = |name: &str| line.split(&format!(",{name}=\"")).nth(1)?.split('"').next();
            let (verb, resource) = label("verb").zip(label("resource")).context(line.to_owned())?;
            if verb != "WATCH" && !BACKGROUND.contains(&resource) {
                let count: u64 = line.rsplit(' ').next().unwrap_or_default().parse()?;
                *requests.entry(format!("{verb} {resource}")).or_default() += count;
            }
        }
        Ok(Self(requests))
    }

    pub fn since(self, earlier: &Self) -> BTreeMap<String, u64> {
        let mut requests = self.0;
        requests.retain(|what, count| {
            *count -= earlier.0.get(what).unwrap_or(&0);
            *count > 0
        });
        requests
    }
}
