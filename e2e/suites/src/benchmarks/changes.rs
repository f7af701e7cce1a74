//! How long a change takes with a million keys, and the longest pause that a retrying writer sees.

use std::time::{Duration, Instant};

use anyhow::Result;
use serde_json::json;

use super::{RUNS, await_votes, floors, show};
use crate::VALKEY_IMAGES;
use crate::harness::{Cluster, World, Writer};

crate::runner::cases! {
    shared: [],
    alone: [reshard_atomically, reshard_key_by_key, roll],
}

const KEYS: u64 = 1_000_000;

#[derive(Default)]
struct Runs {
    times: Vec<Duration>,
    pauses: Vec<Duration>,
}

impl Runs {
    /// From the change until `Ready` is true of it.
    fn measure(
        &mut self,
        cluster: &Cluster,
        writer: &Writer,
        change: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        await_votes();
        writer.reset()?;
        let began = Instant::now();
        change()?;
        cluster.ready()?;
        self.times.push(began.elapsed());
        self.pauses.push(writer.longest_pause()?);
        cluster.whole()
    }

    fn show(self, what: &str, targets: Option<(f64, f64)>) {
        let (time, pause) = targets.unzip();
        show(what, self.times, time.map(Duration::from_secs_f64));
        show("longest pause", self.pauses, pause.map(Duration::from_secs_f64));
    }
}

fn reshard_atomically(world: &World) -> Result<()> {
    there_and_back(world, VALKEY_IMAGES[2], RUNS, [Some((8.0, 0.4)), Some((5.0, 0.4))])
}

fn reshard_key_by_key(world: &World) -> Result<()> {
    there_and_back(world, VALKEY_IMAGES[0], 1, [None, None])
}

fn there_and_back(
    world: &World,
    image: &str,
    runs: usize,
    targets: [Option<(f64, f64)>; 2],
) -> Result<()> {
    let (cluster, writer) = world.busy_cluster(json!({"shards": 3, "image": image}))?;
    writer.preload(KEYS)?;
    let (mut up, mut down) = (Runs::default(), Runs::default());
    for _ in 0..runs {
        up.measure(&cluster, &writer, || cluster.scale(4))?;
        down.measure(&cluster, &writer, || cluster.scale(3))?;
    }
    up.show("3 to 4 shards", targets[0]);
    down.show("4 to 3 shards", targets[1]);
    if targets[0].is_some() {
        cluster.scale(4)?;
        cluster.whole()?;
        floors::migration(&cluster, &writer)?;
        floors::new_pods(world, 2)?;
    }
    writer.lost_nothing()
}

fn roll(world: &World) -> Result<()> {
    let (cluster, writer) = world.busy_cluster(json!({"shards": 3}))?;
    writer.preload(KEYS)?;
    let mut runs = Runs::default();
    for run in 0..RUNS {
        runs.measure(&cluster, &writer, || {
            cluster.patch(json!({"pod": {"labels": {"run": run.to_string()}}}))
        })?;
    }
    runs.show("roll", Some((20.0, 0.25)));
    floors::failover(&cluster, &writer)?;
    floors::new_pods(world, 3)?;
    writer.lost_nothing()
}
