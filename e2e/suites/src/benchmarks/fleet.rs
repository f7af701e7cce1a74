//! What many clusters cost, and whether some can hold another up.

use std::collections::BTreeMap;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use kube::Api;
use serde_json::{Value, json};
use valkey_operator_api::ValkeyCluster;

use super::{RUNS, floors, forming, show};
use crate::harness::{World, eventually};

crate::runner::cases! {
    shared: [],
    alone: [fifty_clusters, failover_beside_unreachable_clusters],
}

const QUIET: Duration = Duration::from_secs(60);

fn serve(world: &World, count: usize) -> Result<()> {
    let each = |number| json!({"apiVersion": "valkey-operator.rs/v1alpha1", "kind": "ValkeyCluster", "metadata": {"name": format!("small-{number}")}, "spec": {"shards": 1, "replicas": 0}});
    let api = Api::<ValkeyCluster>::namespaced(world.site.client.clone(), &world.namespace);
    let clusters: Vec<ValkeyCluster> =
        serde_json::from_value((0..count).map(each).collect::<Value>())?;
    let params = Default::default();
    world.site.call(try_join_all(clusters.iter().map(|cluster| api.create(&params, cluster))))?;
    eventually(|| {
        let clusters = world.site.call(api.list(&Default::default()))?;
        let conditions = clusters
            .iter()
            .flat_map(|cluster| &cluster.status)
            .flat_map(|status| &status.conditions);
        let serving =
            conditions.filter(|found| found.type_ == "Available" && found.status == "True").count();
        ensure!(serving == count, "{serving} are serving");
        Ok(())
    })
}

fn fifty_clusters(world: &World) -> Result<()> {
    let floor = show(
        "floor: 50 bare pods",
        vec![forming::timed_once(world, || floors::servers(world, 50))?],
        None,
    );
    // One that has served other cases has their memory.
    world.stop_operator()?;
    world.start_operator()?;
    let began = Instant::now();
    serve(world, 50)?;
    show("50 clusters serving", vec![began.elapsed()], Some(floor.mul_f64(2.5)));

    show_settled(world, "50 clusters, targets 25 MiB, 10 millicores and 0 writes")?;
    let most: Vec<_> = (5..50).map(|number| format!("vkc/small-{number}")).collect();
    world.kubectl(
        &["delete"].into_iter().chain(most.iter().map(String::as_str)).collect::<Vec<_>>(),
    )?;
    world.stop_operator()?;
    world.start_operator()?;
    show_settled(world, "5 clusters")?;
    println!(
        "        an agent: {}, target 8 MiB",
        memory(&world.kubectl(&["exec", "small-0-0-0", "--", "cat", "/proc/1/status"])?)?
    );
    let archive = world.site.file("target/image/e2e-operator.tar");
    let packed = Command::new("gzip").args(["-c", &archive]).output()?;
    ensure!(packed.status.success(), "gzip: {}", String::from_utf8_lossy(&packed.stderr));
    println!("        the image: {:.1} MB with gzip, target 25", packed.stdout.len() as f64 / 1e6);
    Ok(())
}

fn show_settled(world: &World, what: &str) -> Result<()> {
    std::thread::sleep(Duration::from_secs(20));
    let (before, writes_before) = (operator_usage(world)?, writes(world)?);
    std::thread::sleep(QUIET);
    let (after, mut written) = (operator_usage(world)?, writes(world)?);
    written.retain(|what, count| {
        *count -= writes_before.get(what).unwrap_or(&0);
        *count > 0
    });
    // The kernel counts hundredths of a second.
    let millicores = (after.ticks - before.ticks) as f64 * 10.0 / QUIET.as_secs_f64();
    println!(
        "        the settled operator with {what}: {}; {millicores:.1} millicores; API writes by anyone: {written:?}",
        after.memory
    );
    Ok(())
}

struct Usage {
    ticks: u64,
    memory: String,
}

fn operator_usage(world: &World) -> Result<Usage> {
    let leader = world.leader()?;
    let node =
        world.in_operator_namespace(&["get", "pod", &leader, "-o", "jsonpath={.spec.nodeName}"])?;
    let text = world.site.node_shell(
        &node,
        &format!(
            "cd $(dirname $(grep -ls 'POD_NAM[E]={leader}' /proc/[0-9]*/environ)); cat stat status"
        ),
    )?;
    let ticks = text.split(' ').skip(13).take(2).map(str::parse::<u64>).sum::<Result<_, _>>()?;
    Ok(Usage { ticks, memory: memory(&text)? })
}

fn memory(status: &str) -> Result<String> {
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

/// How often anyone has written to each kind of resource but leases, nodes and tokens.
fn writes(world: &World) -> Result<BTreeMap<String, u64>> {
    let mut writes = BTreeMap::new();
    let metrics = world.kubectl(&["get", "--raw", "/metrics"])?;
    for line in metrics.lines().filter(|line| line.starts_with("apiserver_request_total{")) {
        let label = |name: &str| line.split(&format!(",{name}=\"")).nth(1)?.split('"').next();
        let (verb, resource) = label("verb").zip(label("resource")).context(line.to_owned())?;
        if ["POST", "PUT", "PATCH", "APPLY", "DELETE"].contains(&verb)
            && !["leases", "nodes", "serviceaccounts"].contains(&resource)
        {
            let count: u64 = line.rsplit(' ').next().unwrap_or_default().parse()?;
            *writes.entry(format!("{verb} {resource}")).or_default() += count;
        }
    }
    Ok(writes)
}

/// In mode Replication, where the operator is what fails over.
fn failover_beside_unreachable_clusters(world: &World) -> Result<()> {
    serve(world, 10)?;
    let (cluster, writer) = world.busy_cluster(json!({"mode": "Replication", "replicas": 2}))?;
    let pause = || {
        std::thread::sleep(Duration::from_secs(10));
        let ((), pause) = writer.pause_during(|| cluster.kill_server(&cluster.primary(0)?))?;
        cluster.whole().map(|()| pause)
    };
    let pauses = || (0..2 * RUNS - 1).map(|_| pause()).collect::<Result<Vec<_>>>();
    show("pause beside 10 healthy clusters", pauses()?, None);
    let others = (0..10)
        .map(|number| world.ip_of(&format!("small-{number}-0-0")))
        .collect::<Result<Vec<_>>>()?;
    world.drop_traffic(&[&format!("ip daddr {{ {} }}", others.join(","))])?;
    show("pause beside 10 unreachable ones", pauses()?, None);
    Ok(())
}
