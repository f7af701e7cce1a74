//! From apply until every pod is Ready and every replica in sync, beside as many bare servers.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::json;

use super::{RUNS, show};
use crate::VALKEY_IMAGES;
use crate::harness::{World, eventually};

crate::runner::cases! {
    shared: [],
    alone: [three_shards, fifteen_shards],
}

fn three_shards(world: &World) -> Result<()> {
    compare(world, 3, |floor| floor + Duration::from_secs(4))
}

fn fifteen_shards(world: &World) -> Result<()> {
    compare(world, 15, |floor| floor.mul_f64(2.5))
}

fn compare(world: &World, shards: usize, target: fn(Duration) -> Duration) -> Result<()> {
    let (mut floors, mut runs) = (Vec::new(), Vec::new());
    for _ in 0..RUNS {
        floors.push(timed(world, || bare(world, 2 * shards))?);
        // The operator says Ready only after both have come true.
        runs.push(timed(world, || world.create("db", json!({"shards": shards}))?.ready())?);
    }
    let floor = show(&format!("{} bare servers", 2 * shards), floors, None);
    show(&format!("{shards} shards with a replica each"), runs, Some(target(floor)));
    Ok(())
}

pub fn timed(world: &World, work: impl Fn() -> Result<()>) -> Result<Duration> {
    let began = Instant::now();
    work()?;
    let time = began.elapsed();
    world.kubectl(&["delete", "vkc,statefulsets", "--all"])?;
    world.kubectl(&["wait", "--for=delete", "pods", "--all", "--timeout=120s"])?;
    // The kubelets are still cleaning up.
    std::thread::sleep(Duration::from_secs(4));
    Ok(time)
}

pub fn bare(world: &World, servers: usize) -> Result<()> {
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
    let spec = json!({"replicas": servers, "podManagementPolicy": "Parallel", "selector": {"matchLabels": labels}, "template": template});
    world.apply(&json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": {"name": "bare"}, "spec": spec}))?;
    let sets = kube::Api::<k8s_openapi::api::apps::v1::StatefulSet>::namespaced(
        world.site.client.clone(),
        &world.namespace,
    );
    eventually(|| {
        let ready =
            world.site.call(sets.get("bare"))?.status.and_then(|status| status.ready_replicas);
        ensure!(ready == Some(servers.try_into()?), "{ready:?} are ready");
        Ok(())
    })
}
