//! Writers against both modes, under random changes and faults.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use serde_json::json;
use valkey_operator_api::Mode;

use crate::harness::{Cluster, World, Writer};

/// A writer waits 4 ms after each write, and docs/guarantees.md allows a partition to lose those of 5 s.
const CUT_OFF: u64 = 1250;
/// What was on its way to a replica.
const IN_FLIGHT: u64 = 3;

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
const FAULTS: [Fault; 6] = [
    Fault::KillServer,
    Fault::KillContainer,
    Fault::Evict,
    Fault::RestartOperator,
    Fault::Partition,
    Fault::PowerCut,
];

struct Subject<'a> {
    cluster: Cluster<'a>,
    writer: Writer<'a>,
    lost: u64,
}

pub fn run(world: &World, duration: Duration, seed: u64) -> Result<()> {
    let (mut random, began) = (StdRng::seed_from_u64(seed), Instant::now());
    // Without volumes, a fault while the only replica is being replaced would rightly lose everything.
    let start = |name, mode, shards| {
        let cluster = world.create(name, json!({"mode": mode, "shards": shards, "persistence": {"size": "1Gi"}, "scheduling": {"balancePrimaries": false}}))?;
        cluster.ready()?;
        anyhow::Ok(Subject { writer: cluster.writer()?, cluster, lost: 0 })
    };
    let mut subjects =
        [start("sharded", Mode::Cluster, 3)?, start("single", Mode::Replication, 1)?];
    let mut rounds = 0;
    while began.elapsed() < duration {
        rounds += 1;
        let target = random.random_range(..subjects.len());
        let (change, fault) = (
            CHANGES.choose(&mut random).filter(|_| random.random_bool(0.75)),
            FAULTS.choose(&mut random),
        );
        let fault = fault.filter(|_| change.is_none() || random.random_bool(0.6));
        let (cluster, choice, delay) = (
            &subjects[target].cluster,
            random.random::<u16>().into(),
            random.random_range(0..4000),
        );
        println!("        {:>5.0?} {}: {change:?}, {fault:?}", began.elapsed(), cluster.name);
        change.into_iter().try_for_each(|change| make(cluster, *change, choice))?;
        std::thread::sleep(Duration::from_millis(delay));
        fault.into_iter().try_for_each(|fault| strike(cluster, *fault, choice / 7))?;
        for (index, subject) in subjects.iter_mut().enumerate() {
            let bound = match fault {
                Some(Fault::PowerCut) => CUT_OFF,
                Some(Fault::Partition) if index == target => CUT_OFF,
                Some(Fault::KillServer | Fault::KillContainer) if index == target => IN_FLIGHT,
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
