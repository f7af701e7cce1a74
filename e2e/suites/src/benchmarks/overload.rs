//! More than the machine can do at once. It may be slow, and must stay up.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::json;

use super::usage::{Requests, Usage, show_quiet_minute};
use super::{LONG, fleet, show, timed};
use crate::harness::{Cluster, World, throughout, within};

crate::runner::cases! {
    shared: [],
    alone: [replicas_join_forty_shards, hundred_and_fifty_clusters, eight_stalled_specs],
}

fn replicas_join_forty_shards(world: &World) -> Result<()> {
    let cluster = Cluster { world, name: "db".to_owned() };
    let forming = timed(|| {
        cluster.apply(
            json!({"shards": 40, "replicas": 0, "scheduling": {"balancePrimaries": false}}),
        )?;
        await_ready_and_never_stalled(&cluster)
    })?;
    show("40 shards form", vec![forming], None);
    let writer = cluster.writer()?;
    writer.preload(100_000)?;
    let (time, pause) = writer.pause_during(|| {
        cluster.patch(json!({"replicas": 1}))?;
        timed(|| await_ready_and_never_stalled(&cluster))
    })?;
    show("each gets a replica", vec![time], None);
    show("longest pause", vec![pause], None);
    writer.met_no_error()?;
    writer.lost_nothing()?;
    world.kubectl(&["delete", "pod", "writer-db"])?;
    show_quiet_minute(world, "these 80 pods")
}

fn await_ready_and_never_stalled(cluster: &Cluster) -> Result<()> {
    within(LONG, || match cluster.condition("Stalled") {
        Ok(stalled) => Ok(Err(anyhow::anyhow!("{}: {}", stalled.reason, stalled.message))),
        Err(_) => cluster.is_ready().map(Ok),
    })?
}

/// The cluster next door is in Replication mode, where the operator has to move the Service.
fn hundred_and_fifty_clusters(world: &World) -> Result<()> {
    const COUNT: usize = 150;
    let (neighbour, writer) = world.busy_cluster(json!({"mode": "Replication", "replicas": 1}))?;
    let fail_over = |kill: Box<dyn FnOnce() -> Result<()> + '_>, replica: &str| {
        writer.pause_during(|| {
            kill()?;
            timed(|| {
                within(LONG, || {
                    let role = world.pod(replica)?.metadata.labels.unwrap_or_default();
                    ensure!(
                        role[valkey_operator_api::label::ROLE] == "primary",
                        "it is not routed"
                    );
                    Ok(())
                })
            })
        })
    };
    let prepare = || {
        let kill = neighbour.prepare_to_kill_server(&neighbour.primary(0)?)?;
        anyhow::Ok((kill, neighbour.replica(0)?))
    };
    let (kill, replica) = prepare()?;
    let (routed, pause) = fail_over(kill, &replica)?;
    println!(
        "        floor: a killed primary on an idle machine pauses for {pause:.2?}, and is replaced in the Service after {routed:.2?}"
    );
    neighbour.whole()?;

    let (kill, replica) = prepare()?;
    let (transitions, began) = (lease_transitions(world)?, Instant::now());
    fleet::create(world, COUNT, &json!({"shards": 1, "replicas": 0}))?;
    std::thread::sleep(Duration::from_secs(10));
    let (routed, pause) = fail_over(kill, &replica)?;
    show("pause of a killed primary next door", vec![pause], Some(Duration::from_secs(3)));
    show("until the Service has its successor", vec![routed], Some(Duration::from_secs(3)));
    fleet::await_all(world, COUNT + 1, "Ready")?;
    show("150 clusters are Ready", vec![began.elapsed()], None);
    ensure!(lease_transitions(world)? == transitions, "the leader has changed");
    writer.lost_only_last_writes()?;
    world.kubectl(&["delete", "pod", "writer-db"])?;
    std::thread::sleep(Duration::from_secs(20));
    show_quiet_minute(world, "150 clusters")?;

    let requests = Requests::so_far(world)?;
    world.in_operator_namespace(&["delete", "pod", &world.leader()?])?;
    throughout(30, || {
        let ready = fleet::count_with(world, "Ready")?;
        ensure!(ready == COUNT + 1, "under a new leader, only {ready} are Ready");
        Ok(())
    })?;
    let usage = Usage::of_leader(world)?;
    println!(
        "        a new leader after 30 s: {}; {:.2?} of processor time; requests by anyone: {:?}",
        usage.memory,
        usage.processor,
        Requests::so_far(world)?.since(&requests)
    );
    Ok(())
}

fn lease_transitions(world: &World) -> Result<String> {
    let path = "jsonpath={.spec.leaseTransitions} {.spec.acquireTime}";
    world.in_operator_namespace(&["get", "lease", "valkey-operator", "-o", path])
}

fn eight_stalled_specs(world: &World) -> Result<()> {
    let specs = [
        json!({"config": {"port": 1}}),
        json!({"auth": {"passwordSecret": {"name": "missing", "key": "password"}}}),
        json!({"scheduling": {"nodeSelector": {"missing": "label"}}}),
        json!({"persistence": {"size": "1Gi", "storageClassName": "missing"}}),
        json!({"tls": {"issuerRef": {"name": "missing"}}}),
        json!({"pod": {"serviceAccountName": "missing"}}),
        json!({"config": {"no-such-setting": 1}}),
        json!({"bootstrap": {"backup": {"name": "missing"}}}),
    ];
    // One that has served other cases has their memory.
    world.stop_operator()?;
    world.start_operator()?;
    show_quiet_minute(world, "no cluster, which is the floor")?;
    for (number, mut spec) in specs.clone().into_iter().enumerate() {
        spec["shards"] = 1.into();
        world.create(&format!("stalled-{number}"), spec)?;
    }
    fleet::await_all(world, specs.len(), "Stalled")?;
    std::thread::sleep(Duration::from_secs(60));
    show_quiet_minute(world, "eight specs that have been stalled for a minute")
}
