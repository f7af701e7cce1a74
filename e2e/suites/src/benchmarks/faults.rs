//! The longest pause that a retrying writer sees, and the time until the cluster is whole again.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::{RUNS, floors, show};
use crate::harness::{Cluster, World, Writer, eventually};

crate::runner::cases! {
    shared: [],
    alone: [killed_primary, killed_primary_of_a_single_shard, deleted_primary, every_pod_deleted, power_cut, replication_switchover, replication_killed_primary, replication_power_cut],
}

const KEYS: u64 = 100_000;

struct Fault {
    spec: Value,
    /// Returns when the clock for "whole again" starts.
    strike: fn(&Cluster, &Writer) -> Result<Instant>,
    lossless: bool,
    /// The longest pause, and the time until whole, in seconds.
    targets: (f64, Option<f64>),
    floor: fn(&Cluster, &Writer) -> Result<()>,
}

fn kill(cluster: &Cluster, _: &Writer) -> Result<Instant> {
    cluster.kill_server(&cluster.primary(0)?).map(|()| Instant::now())
}

fn killed_primary(world: &World) -> Result<()> {
    measure(
        world,
        Fault {
            spec: json!({"shards": 3}),
            strike: kill,
            lossless: false,
            targets: (1.0, Some(5.0)),
            floor: floors::failover,
        },
    )
}

fn killed_primary_of_a_single_shard(world: &World) -> Result<()> {
    measure(
        world,
        Fault {
            spec: json!({"shards": 1}),
            strike: kill,
            lossless: false,
            targets: (0.5, Some(5.0)),
            floor: floors::failover,
        },
    )
}

fn replication_killed_primary(world: &World) -> Result<()> {
    measure(
        world,
        Fault {
            spec: json!({"mode": "Replication", "replicas": 2}),
            strike: kill,
            lossless: false,
            targets: (0.5, None),
            floor: floors::rerouting,
        },
    )
}

fn replication_switchover(world: &World) -> Result<()> {
    let strike = |cluster: &Cluster, _: &Writer| {
        let began = Instant::now();
        cluster.request("switchover", &cluster.replica(0)?).map(|()| began)
    };
    measure(
        world,
        Fault {
            spec: json!({"mode": "Replication", "replicas": 2}),
            strike,
            lossless: true,
            targets: (0.3, None),
            floor: floors::rerouting,
        },
    )
}

fn deleted_primary(world: &World) -> Result<()> {
    let strike = |cluster: &Cluster, _: &Writer| {
        cluster.delete_pods(&[&cluster.primary(0)?]).map(|()| Instant::now())
    };
    measure(
        world,
        Fault {
            spec: json!({"shards": 3}),
            strike,
            lossless: true,
            targets: (0.25, Some(8.0)),
            floor: |cluster, writer| {
                floors::failover(cluster, writer).and_then(|()| floors::new_pods(cluster.world, 1))
            },
        },
    )
}

fn every_pod_deleted(world: &World) -> Result<()> {
    let strike = |cluster: &Cluster, _: &Writer| {
        cluster.delete_pods(&[&cluster.selector()]).map(|()| Instant::now())
    };
    measure(
        world,
        Fault {
            spec: json!({"shards": 3, "persistence": {"size": "1Gi"}}),
            strike,
            lossless: true,
            targets: (5.0, Some(10.0)),
            floor: |cluster, _| floors::new_pods(cluster.world, 6),
        },
    )
}

/// The node holds one primary and the other shards' replicas, and is off for 20 s.
fn cut_power(cluster: &Cluster, writer: &Writer) -> Result<Instant> {
    let world = cluster.world;
    cluster.gather_primaries([0], world.victim(), true)?;
    cluster.gather_primaries(1..cluster.status()?.shards.len(), world.victim(), false)?;
    // Valkey's primaries do not vote twice in quick succession for one shard.
    std::thread::sleep(Duration::from_secs(10));
    writer.reset()?;
    world.power_off(world.victim())?;
    std::thread::sleep(Duration::from_secs(20));
    let returned = Instant::now();
    world.site.power_on(world.victim()).map(|()| returned)
}

fn power_cut(world: &World) -> Result<()> {
    let spec = json!({"shards": 3, "scheduling": world.on_two_nodes()});
    measure(
        world,
        Fault {
            spec,
            strike: cut_power,
            lossless: false,
            targets: (4.0, Some(15.0)),
            floor: floors::election,
        },
    )
}

fn replication_power_cut(world: &World) -> Result<()> {
    let spec = json!({"mode": "Replication", "scheduling": world.on_two_nodes()});
    measure(
        world,
        Fault {
            spec,
            strike: cut_power,
            lossless: false,
            targets: (7.0, None),
            floor: floors::rerouting,
        },
    )
}

fn measure(world: &World, fault: Fault) -> Result<()> {
    let (cluster, writer) = world.busy_cluster(fault.spec)?;
    writer.preload(KEYS)?;
    let (mut pauses, mut recoveries) = (Vec::new(), Vec::new());
    for _ in 0..RUNS {
        // The agent takes a server that dies within ten seconds of starting to be failing, and slows down.
        std::thread::sleep(Duration::from_secs(10));
        let tenure = || anyhow::Ok(cluster.status()?.shards[0].tenure.clone());
        let before = tenure()?;
        writer.reset()?;
        let began = (fault.strike)(&cluster, &writer)?;
        eventually(|| {
            let status = cluster.status()?;
            let is_noticed = tenure()? != before
                && status
                    .shards
                    .iter()
                    .flat_map(|shard| &shard.members)
                    .all(|member| member.role.is_some());
            ensure!(is_noticed && cluster.condition("Ready")?.status == "True", "not whole yet");
            Ok(())
        })?;
        recoveries.push(began.elapsed());
        cluster.whole()?;
        writer.progresses()?;
        pauses.push(writer.longest_pause()?);
    }
    show("longest pause", pauses, Some(Duration::from_secs_f64(fault.targets.0)));
    show("whole again", recoveries, fault.targets.1.map(Duration::from_secs_f64));
    let lost = writer.lost()?;
    println!("        {lost:?}");
    ensure!(lost.preloaded == 0 && (lost.acknowledged == 0 || !fault.lossless), "keys are gone");
    (fault.floor)(&cluster, &writer)
}
