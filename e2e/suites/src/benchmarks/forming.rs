//! From apply until every pod is Ready and every replica in sync, beside as many bare servers.

use std::time::Duration;

use anyhow::Result;
use serde_json::json;

use super::{RUNS, floors, show, timed};
use crate::harness::World;

crate::runner::cases! {
    shared: [],
    alone: [three_shards, fifteen_shards],
}

fn three_shards(world: &World) -> Result<()> {
    compare(world, 3, |floor| floor + Duration::from_secs(4))
}

fn fifteen_shards(world: &World) -> Result<()> {
    compare(world, 15, |floor| floor * 2)
}

fn compare(world: &World, shards: usize, target: fn(Duration) -> Duration) -> Result<()> {
    let (mut bare, mut runs) = (Vec::new(), Vec::new());
    for _ in 0..RUNS {
        bare.push(timed_once(world, || floors::servers(world, 2 * shards))?);
        // The operator says Ready only after both have come true.
        runs.push(timed_once(world, || world.create("db", json!({"shards": shards}))?.ready())?);
    }
    let floor = show(&format!("floor: {} bare servers", 2 * shards), bare, None);
    show(&format!("{shards} shards with a replica each"), runs, Some(target(floor)));
    Ok(())
}

/// Removes what `work` has made.
pub fn timed_once(world: &World, work: impl Fn() -> Result<()>) -> Result<Duration> {
    let time = timed(work)?;
    world.kubectl(&["delete", "vkc,statefulsets", "--all"])?;
    world.kubectl(&["wait", "--for=delete", "pods", "--all", "--timeout=120s"])?;
    // The kubelets are still cleaning up.
    std::thread::sleep(Duration::from_secs(4));
    Ok(time)
}
