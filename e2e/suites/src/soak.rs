//! Writers against both modes, under random changes and faults.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use serde_json::{Value, json};
use valkey_operator_api::Mode;

use crate::harness::{Cluster, World, Writer};

/// A writer waits 4 ms after each write, and docs/reference/guarantees.md allows a partition to lose those of 5 s.
const CUT_OFF: u64 = 1250;
/// What was on its way to a replica.
const IN_FLIGHT: u64 = 3;
/// That of the cluster in Replication mode, which is kept full. It leaves room for an hour of the writer's keys.
const MEMORY_LIMIT: u64 = 320 << 20;
const STALL_TIMEOUT: u64 = 20;

#[derive(Clone, Copy, Debug)]
enum Change {
    Shards,
    Replicas,
    Setting,
    Roll,
    Switchover,
    Rebuild,
    Rotate,
}

#[derive(Clone, Copy, Debug)]
enum Fault {
    KillServer,
    KillContainer,
    Evict,
    RestartOperator,
    Partition,
    PowerCut,
    Stall,
    /// For longer than the stall timeout.
    Stuck,
    StallAgent,
    /// Forks of a full cache under a flood of writes.
    MemoryPressure,
    /// A server is killed meanwhile, like in the next.
    StopOperator,
    ApiAway,
}

const CHANGES: [Change; 8] = [
    Change::Shards,
    Change::Shards,
    Change::Replicas,
    Change::Setting,
    Change::Roll,
    Change::Switchover,
    Change::Rebuild,
    Change::Rotate,
];
const FAULTS: [Fault; 12] = [
    Fault::KillServer,
    Fault::KillContainer,
    Fault::Evict,
    Fault::RestartOperator,
    Fault::Partition,
    Fault::PowerCut,
    Fault::Stall,
    Fault::Stuck,
    Fault::StallAgent,
    Fault::MemoryPressure,
    Fault::StopOperator,
    Fault::ApiAway,
];

struct Subject<'a> {
    cluster: Cluster<'a>,
    writer: Writer<'a>,
    lost: u64,
}

pub fn run(world: &World, duration: Duration, seed: u64) -> Result<()> {
    let (mut random, began) = (StdRng::seed_from_u64(seed), Instant::now());
    // Without volumes, a fault while the only replica is being replaced would rightly lose everything.
    let start = |name, mut spec: Value| {
        (spec["persistence"], spec["stallTimeoutSeconds"]) =
            (json!({"size": "4Gi"}), STALL_TIMEOUT.into());
        spec["scheduling"] = json!({"balancePrimaries": false});
        let cluster = world.create(name, spec)?;
        cluster.ready()?;
        anyhow::Ok(Subject { writer: cluster.writer()?, cluster, lost: 0 })
    };
    let cache = json!({"mode": "Replication", "resources": {"limits": {"memory": MEMORY_LIMIT.to_string()}}, "config": {"maxmemory-policy": "volatile-lru"}});
    let mut subjects = [start("sharded", json!({"shards": 3}))?, start("single", cache)?];
    let cached_keys = subjects[1].cluster.fill_cache()?;
    let mut rounds = 0;
    while began.elapsed() < duration {
        rounds += 1;
        let target = random.random_range(..subjects.len());
        let (change, fault) = (
            CHANGES.choose(&mut random).filter(|_| random.random_bool(0.75)),
            FAULTS.choose(&mut random),
        );
        let fault = fault.filter(|_| change.is_none() || random.random_bool(0.6));
        let is_of_memory = matches!(fault, Some(Fault::MemoryPressure));
        let target = if is_of_memory { 1 } else { target };
        let (cluster, choice, delay) = (
            &subjects[target].cluster,
            random.random::<u16>().into(),
            random.random_range(0..4000),
        );
        println!("        {:>5.0?} {}: {change:?}, {fault:?}", began.elapsed(), cluster.name);
        let play = || {
            change.into_iter().try_for_each(|change| make(cluster, *change, choice))?;
            std::thread::sleep(Duration::from_millis(delay));
            fault.into_iter().try_for_each(|fault| strike(cluster, *fault, choice / 7))
        };
        if is_of_memory {
            let writer = &subjects[target].writer;
            writer.flood(20_000, cached_keys)?;
            let peak =
                cluster.within_memory(MEMORY_LIMIT, || play().and_then(|()| cluster.whole()))?;
            println!("              used {peak}% of the limit");
            writer.flood(0, cached_keys)?;
        } else {
            play()?;
        }

        for (index, subject) in subjects.iter_mut().enumerate() {
            let bound = match fault {
                Some(Fault::PowerCut) => CUT_OFF,
                Some(Fault::Partition) if index == target => CUT_OFF,
                Some(
                    Fault::KillServer
                    | Fault::KillContainer
                    | Fault::Stuck
                    | Fault::StopOperator
                    | Fault::ApiAway,
                ) if index == target => IN_FLIGHT,
                _ => 0,
            };
            subject
                .check(bound)
                .with_context(|| format!("{} in round {rounds}", subject.cluster.name))?;
        }
    }
    subjects.iter().try_for_each(|subject| {
        println!(
            "        {}: {rounds} rounds, {} writes, {} lost to faults",
            subject.cluster.name,
            subject.writer.report()?.acknowledged,
            subject.lost
        );
        Ok(())
    })
}

impl Subject<'_> {
    fn check(&mut self, bound: u64) -> Result<()> {
        self.cluster.whole()?;
        let lost = self.writer.lost()?;
        let before = std::mem::replace(&mut self.lost, lost.acknowledged);
        if self.lost > before {
            println!("              {} lost {} writes", self.cluster.name, self.lost - before);
        }
        ensure!(
            lost.preloaded == 0 && lost.acknowledged <= before + bound,
            "{lost:?} are gone, after {before}, and {bound} more were allowed"
        );
        Ok(())
    }
}

fn any_pod(cluster: &Cluster, choice: usize) -> Result<String> {
    let pods = cluster.pod_names()?;
    Ok(pods[choice % pods.len()].clone())
}

fn make(cluster: &Cluster, change: Change, choice: usize) -> Result<()> {
    let spec = cluster.get()?.spec;
    match change {
        Change::Shards if spec.mode == Mode::Cluster => {
            cluster.scale((spec.shards + choice as u16 % 3) % 4 + 1)
        }
        Change::Shards | Change::Replicas => cluster.patch(json!({"replicas": 3 - spec.replicas})),
        Change::Setting => cluster.patch(json!({"config": {"slowlog-max-len": choice}})),
        Change::Roll => cluster.patch(json!({"pod": {"labels": {"round": choice.to_string()}}})),
        Change::Switchover => cluster.request("switchover", &any_pod(cluster, choice)?),
        Change::Rebuild => cluster.request("rebuild", &any_pod(cluster, choice)?),
        Change::Rotate => cluster.request("rotate", "_internal"),
    }
}

fn strike(cluster: &Cluster, fault: Fault, choice: usize) -> Result<()> {
    let (world, pod) = (cluster.world, any_pod(cluster, choice)?);
    let outage = || std::thread::sleep(Duration::from_secs(3 + choice as u64 % 12));
    let outcome = match fault {
        Fault::KillServer => cluster.kill_server(&pod),
        Fault::KillContainer => cluster.kill_container(&pod),
        Fault::Evict => {
            let eviction =
                json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}});
            world
                .site
                .kubectl(
                    "",
                    &[
                        "create",
                        "--request-timeout=2s",
                        "--raw",
                        &format!("/api/v1/namespaces/{}/pods/{pod}/eviction", world.namespace),
                        "-f",
                        "-",
                    ],
                    &eviction.to_string(),
                )
                .map(drop)
        }
        Fault::RestartOperator => {
            world.in_operator_namespace(&["delete", "pod", &world.leader()?]).map(drop)
        }
        Fault::Partition => world.isolate(&pod).map(|()| outage()).and(world.heal()),
        Fault::Stall => cluster.freeze(&pod).and_then(|thaw| {
            outage();
            thaw()
        }),
        Fault::Stuck => cluster.freeze(&pod).map(|thaw| {
            std::thread::sleep(Duration::from_secs(STALL_TIMEOUT + 4));
            // It is spared if the change has left it with the only copy.
            let _it_has_been_killed = thaw();
        }),
        Fault::StallAgent => cluster
            .signal_agent(&pod, "STOP")
            .map(|()| outage())
            .and_then(|()| cluster.signal_agent(&pod, "CONT")),
        Fault::MemoryPressure => cluster.cli(&pod, &["bgrewriteaof"]).map(|_| outage()),
        Fault::StopOperator => {
            world.stop_operator()?;
            let outcome = cluster.kill_server(&pod).map(|()| outage());
            world.start_operator().map(|()| outcome)?
        }
        Fault::ApiAway => {
            let kill = cluster.prepare_to_kill_server(&pod);
            world.cut_off_api_server(&world.site.nodes, true)?;
            outage();
            let outcome = kill.and_then(|kill| kill()).map(|()| outage());
            world.heal().map(|()| outcome)?
        }
        Fault::PowerCut => {
            return world
                .power_off(world.victim())
                .map(|()| outage())
                .and(world.power_on(world.victim()));
        }
    };
    // The change may just have taken that pod away, or its budget may refuse.
    if let Err(error) = outcome {
        println!("              missed {pod}: {error:.150}");
    }
    Ok(())
}
