//! How long one round of planning takes for 500 shards, each with a replica. Parsing is not counted.

#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../tests/model/mod.rs"]
mod model;

use std::collections::BTreeMap;
use std::hint::black_box;
use std::time::{Duration, Instant};

use model::{Model, id};
use valkey_topology::{Cluster, Place, Plan, Refusal, SlotSet};

const SHARDS: usize = 500;
const TARGET: Duration = Duration::from_millis(10);
const RUNS: usize = 31;

fn main() -> Result<(), Refusal> {
    println!("median of {RUNS} runs, {SHARDS} shards, {} nodes", 2 * SHARDS);
    let places = |hosts: usize| -> BTreeMap<_, _> {
        let place =
            |host| Place { zone: format!("zone-{}", host % 3), host: format!("host-{host}") };
        (0..2 * SHARDS).map(|number| (id(number), place(number % hosts))).collect()
    };
    let (own_hosts, shared_hosts) = (places(2 * SHARDS), places(60));
    let mut model = Model::blank(2 * SHARDS);
    let _plan = measure("create, 60 hosts: slots", &model, |cluster| {
        cluster.placed(&shared_hosts).create(SHARDS as u16)
    })?;
    for round in ["slots", "meetings", "replicas", "done"] {
        let plan = measure(&format!("create: {round}"), &model, |cluster| {
            cluster.placed(&own_hosts).create(SHARDS as u16)
        })?;
        model.run(&plan);
    }

    let weights = (0..SHARDS).map(|number| (id(number), 1)).collect();
    for owners in [SHARDS - 1, SHARDS / 2] {
        let mut model = Model::formed(SHARDS, 1);
        for (server, index) in model.servers.iter_mut().zip(0..) {
            server.entry.slots = SlotSet::share(index, owners as u16);
        }
        let name = format!("rebalance {owners} -> {SHARDS}");
        let _plan = measure(&name, &model, |cluster| cluster.rebalance(&weights))?;
    }
    let (model, half) = (Model::formed(SHARDS, 1), (0..SHARDS / 2).map(id).collect::<Vec<_>>());
    let _plan = measure("drain 1", &model, |cluster| cluster.drain(&half[..1]))?;
    let _plan = measure("drain 250", &model, |cluster| cluster.drain(&half))?;
    let _plan = measure("rebalance: done", &model, |cluster| cluster.rebalance(&weights))?;
    Ok(())
}

fn measure(
    name: &str,
    model: &Model,
    planner: impl Fn(Cluster<'_>) -> Result<Plan, Refusal>,
) -> Result<Plan, Refusal> {
    let views = model.views();
    let time = |_| {
        let start = Instant::now();
        let _plan = black_box(planner(Cluster::new(black_box(&views))));
        start.elapsed()
    };
    let mut times: Vec<_> = (0..RUNS).map(time).collect();
    times.sort();
    let (median, plan) = (times[RUNS / 2], planner(Cluster::new(&views))?);
    let verdict = if median < TARGET { "under" } else { "OVER" };
    let (milliseconds, actions) = (median.as_secs_f64() * 1e3, plan.actions().len());
    println!("{name:<26}{milliseconds:>7.2} ms  {verdict:>5} {TARGET:?}  {actions:>5} actions");
    Ok(plan)
}
