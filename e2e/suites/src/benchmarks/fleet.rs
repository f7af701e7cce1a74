//! What many clusters cost, and whether some can hold another up.

use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures::future::try_join_all;
use kube::Api;
use serde_json::{Value, json};
use valkey_operator_api::{ValkeyCluster, ValkeyClusterSpec};

use super::usage::{memory, show_quiet_minute};
use super::{LONG, RUNS, floors, forming, show};
use crate::harness::{World, within};

crate::runner::cases! {
    shared: [],
    alone: [fifty_clusters, failover_beside_unreachable_clusters],
}

fn serve(world: &World, count: usize) -> Result<()> {
    create(world, count, &json!({"shards": 1, "replicas": 0}))?;
    await_all(world, count, "Available")
}

pub fn api(world: &World) -> Api<ValkeyCluster> {
    Api::namespaced(world.site.client.clone(), &world.namespace)
}

/// All at once, named `small-0` and so on.
pub fn create(world: &World, count: usize, spec: &Value) -> Result<()> {
    let spec: ValkeyClusterSpec = serde_json::from_value(spec.clone())?;
    let each = |number| ValkeyCluster::new(&format!("small-{number}"), spec.clone());
    let (api, params, clusters) =
        (api(world), Default::default(), Vec::from_iter((0..count).map(each)));
    world.site.call(try_join_all(clusters.iter().map(|it| api.create(&params, it)))).map(drop)
}

pub fn count_with(world: &World, condition: &str) -> Result<usize> {
    let clusters = world.site.call(api(world).list(&Default::default()))?;
    let conditions =
        clusters.iter().flat_map(|cluster| &cluster.status).flat_map(|status| &status.conditions);
    Ok(conditions.filter(|found| found.type_ == condition && found.status == "True").count())
}

pub fn await_all(world: &World, count: usize, condition: &str) -> Result<()> {
    within(LONG, || {
        let found = count_with(world, condition)?;
        ensure!(found == count, "{found} are {condition}");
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
    show("50 clusters serving", vec![began.elapsed()], Some(floor * 2));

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
    show_quiet_minute(world, what)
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
