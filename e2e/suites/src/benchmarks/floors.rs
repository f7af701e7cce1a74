//! What Kubernetes and Valkey take by themselves: with bare servers, or by hand while the operator is stopped.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::apps::v1::StatefulSet;
use kube::Api;
use serde_json::json;
use valkey_operator_api::label;
use valkey_topology::SlotSet;

use super::{await_votes, runs, show, timed};
use crate::VALKEY_IMAGES;
use crate::harness::{Cluster, World, Writer, eventually, idle_container, mentions};

/// Creates a StatefulSet of servers that have no cluster, no TLS and no agent, and waits until they are Ready.
pub fn servers(world: &World, count: usize) -> Result<()> {
    let labels = json!({"app": "bare"});
    let container = json!({
        "name": "valkey",
        "image": VALKEY_IMAGES[2],
        "command": ["valkey-server", "--save", ""],
        "readinessProbe": {"tcpSocket": {"port": 6379}, "periodSeconds": 1},
        "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
    });
    let security = json!({"runAsNonRoot": true, "runAsUser": 999, "seccompProfile": {"type": "RuntimeDefault"}});
    let template = json!({"metadata": {"labels": labels}, "spec": {"securityContext": security, "containers": [container]}});
    let spec = json!({"replicas": count, "podManagementPolicy": "Parallel", "selector": {"matchLabels": labels}, "template": template});
    world.apply(&json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": {"name": "bare"}, "spec": spec}))?;
    await_servers(world, count)
}

fn await_servers(world: &World, count: usize) -> Result<()> {
    let sets = Api::<StatefulSet>::namespaced(world.site.client.clone(), &world.namespace);
    eventually(|| {
        let ready =
            world.site.call(sets.get("bare"))?.status.and_then(|status| status.ready_replicas);
        ensure!(ready == Some(count.try_into()?), "{ready:?} are ready");
        Ok(())
    })
}

pub fn new_pods(world: &World, count: usize) -> Result<()> {
    servers(world, count)?;
    let replace = || {
        world.recreate(&["pods", "--selector=app=bare"])?;
        await_servers(world, count)
    };
    show(
        &format!("floor: {count} bare pods are deleted and Ready again"),
        runs(|| timed(replace))?,
        None,
    );
    world.kubectl(&["delete", "statefulset", "bare", "--cascade=foreground"]).map(drop)
}

fn by_hand<T>(cluster: &Cluster, work: impl FnOnce() -> Result<T>) -> Result<T> {
    cluster.whole()?;
    cluster.world.stop_operator()?;
    await_votes();
    let outcome = work()?;
    cluster.world.start_operator()?;
    cluster.whole().map(|()| outcome)
}

fn pause_of(
    cluster: &Cluster,
    writer: &Writer,
    work: impl FnOnce() -> Result<()>,
) -> Result<Duration> {
    by_hand(cluster, || writer.pause_during(work)).map(|((), pause)| pause)
}

fn await_promotion(cluster: &Cluster, pod: &str) -> Result<()> {
    eventually(|| mentions(&cluster.info(pod, "role")?, &["master"]))
}

pub fn failover(cluster: &Cluster, writer: &Writer) -> Result<()> {
    let fail_over = || {
        let replica = cluster.replica(0)?;
        cluster.cli(&replica, &["cluster", "failover"])?;
        await_promotion(cluster, &replica)
    };
    show(
        "floor: pause of a CLUSTER FAILOVER",
        runs(|| pause_of(cluster, writer, fail_over))?,
        None,
    );
    Ok(())
}

pub fn election(cluster: &Cluster, writer: &Writer) -> Result<()> {
    let cut_off = || {
        let replica = cluster.replica(0)?;
        cluster.world.isolate(&cluster.primary(0)?)?;
        await_promotion(cluster, &replica)?;
        writer.progresses()?;
        cluster.world.heal()
    };
    show(
        "floor: pause of Valkey's own election",
        runs(|| pause_of(cluster, writer, cut_off))?,
        None,
    );
    Ok(())
}

/// From moving a label until the Service leads to the other pod.
pub fn rerouting(cluster: &Cluster, _: &Writer) -> Result<()> {
    let (world, primary, replica) = (cluster.world, cluster.primary(0)?, cluster.replica(0)?);
    let address = world.field(&format!("service/{}", cluster.name), ".spec.clusterIP")?;
    let probe = format!(
        "until REDISCLI_AUTH={} valkey-cli -t 0.1 -h {address} role | grep -q slave; do sleep 0.02; done",
        cluster.password()?
    );
    let relabel = |pod: &str, role: &str| {
        world.kubectl(&["label", "--overwrite", "pod", pod, &format!("{}={role}", label::ROLE)])
    };
    let reroute = || {
        relabel(&primary, "replica")?;
        relabel(&replica, "primary")?;
        cluster.exec(&primary, &["sh", "-c", &probe])
    };
    show("floor: a label moves the Service", runs(|| by_hand(cluster, || timed(reroute)))?, None);
    Ok(())
}

/// Moves the fourth shard's slots to the other three and back, each move as one job.
pub fn migration(cluster: &Cluster, writer: &Writer) -> Result<()> {
    let primaries = (0..4).map(|shard| cluster.primary(shard)).collect::<Result<Vec<_>>>()?;
    let (others, last) = (&primaries[..3], &primaries[3]);
    // It keeps one, or it would stop being a primary.
    let slots: Vec<_> = cluster.nodes(last)?.myself().slots.iter().skip(1).collect();
    let parts = slots.chunks(slots.len().div_ceil(3)).map(|part| part.iter().copied().collect());
    let out: Vec<Move> =
        others.iter().zip(parts).map(|(other, part)| (last, other, part)).collect();
    let back: Vec<Move> = out.iter().map(|(from, to, part)| (*to, *from, part.clone())).collect();
    // Both ways at once, or the operator would move the slots back first.
    by_hand(cluster, || {
        for (what, moves) in [("4 to 3", out), ("3 to 4", back)] {
            let (time, pause) = writer.pause_during(|| migrate(cluster, &moves))?;
            println!("        floor: slots alone from {what}: {time:.2?}, pause {pause:.2?}");
            await_votes();
        }
        Ok(())
    })
}

type Move<'a> = (&'a String, &'a String, SlotSet);

fn migrate(cluster: &Cluster, moves: &[Move]) -> Result<Duration> {
    let command = |(_, to, slots): &Move| {
        let ranges: String =
            slots.ranges().map(|(first, last)| format!("{first} {last} ")).collect();
        anyhow::Ok(format!(
            "cluster migrateslots slotsrange {ranges}node {}",
            cluster.nodes(to)?.myself().id
        ))
    };
    let commands = moves.iter().map(command).collect::<Result<Vec<_>>>()?;
    timed(|| {
        for ((from, ..), command) in moves.iter().zip(&commands) {
            cluster.cli(from, &command.split(' ').collect::<Vec<_>>())?;
        }
        moves.iter().try_for_each(|(from, _, slots)| {
            eventually(|| {
                (!cluster.nodes(from)?.myself().slots.overlaps(slots))
                    .then_some(())
                    .context("they are moving")
            })
        })
    })
}

/// From a change to a Secret until a pod has the file, if the kubelet is prompted.
pub fn mounted_secret(world: &World) -> Result<()> {
    world.store("bare", &json!({"file": "0"}))?;
    let mut container = idle_container("valkey");
    container["volumeMounts"] = json!([{"name": "files", "mountPath": "/files"}]);
    world.start_pod(
        "shell",
        container,
        json!([{"name": "files", "secret": {"secretName": "bare"}}]),
    )?;
    let mut run = 0;
    let mut change = || {
        run += 1;
        world.store("bare", &json!({"file": run.to_string()}))?;
        world.kubectl(&["annotate", "--overwrite", "pod/shell", &format!("run={run}")])?;
        world.shell(&format!("until grep -q {run} /files/file; do sleep 0.02; done"))
    };
    show("floor: a Secret reaches one bare pod", runs(|| timed(&mut change))?, None);
    Ok(())
}
