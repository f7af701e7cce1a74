//! What each kind of announced address costs, and how soon it leads to a new pod.

use anyhow::Result;
use serde_json::json;

use super::{await_votes, runs, show, timed};
use crate::harness::World;

crate::runner::cases! {
    shared: [],
    alone: [service_ips, hostnames],
}

fn service_ips(world: &World) -> Result<()> {
    measure(world, "ServiceIP", |pod| world.field(&format!("service/{pod}-ip"), ".spec.clusterIP"))
}

fn hostnames(world: &World) -> Result<()> {
    let (namespace, domain) = (&world.namespace, &world.site.target.domain);
    measure(world, "Hostname", |pod| Ok(format!("{pod}.db-nodes.{namespace}.svc.{domain}")))
}

fn measure(world: &World, announce: &str, address: impl Fn(&str) -> Result<String>) -> Result<()> {
    let cluster = world
        .create("db", json!({"shards": 3, "announce": announce, "persistence": {"size": "1Gi"}}))?;
    cluster.ready()?;
    world.visitor("client")?;
    let (pods, password) = (cluster.pod_names()?, cluster.password()?);
    let addresses = pods.iter().map(|pod| address(pod)).collect::<Result<Vec<_>>>()?.join(" ");
    let script = format!(
        "for host in {addresses}; do
           (until REDISCLI_AUTH={password} valkey-cli -t 0.5 -h $host ping 2>&1 | grep -q PONG; do sleep 0.1; done) &
         done; wait"
    );
    let reach_all = || world.kubectl(&["exec", "client", "--", "sh", "-c", &script]);
    let all = [vec!["pods"], pods.iter().map(String::as_str).collect()].concat();
    let returns = runs(|| {
        cluster.whole()?;
        await_votes();
        // It fills the caches, as a running client would.
        reach_all()?;
        timed(|| world.recreate(&all).and_then(|()| reach_all()))
    })?;
    show("from deleting every pod until each address answers", returns, None);

    let mut version = 0;
    let updates = runs(|| {
        cluster.whole()?;
        version += 1;
        cluster.patch(json!({"pod": {"labels": {"version": version.to_string()}}}))?;
        timed(|| cluster.ready())
    })?;
    show("a rolling update without keys", updates, None);
    Ok(())
}
