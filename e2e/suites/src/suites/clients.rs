//! Real clients and job queues, with the settings that the manual shows, through every routine change.

use anyhow::Result;
use serde_json::{Value, json};

use crate::harness::{Access, Clients, Cluster, World, throughout};

crate::runner::cases! {
    shared: [],
    // Ten programs with timeouts of their own need the processors.
    alone: [through_the_service, through_sentinel, through_sentinel_with_tls, in_cluster_mode],
}

const ALL: [&str; 10] = [
    "redis-py",
    "valkey-glide",
    "celery",
    "ioredis",
    "bullmq",
    "sidekiq",
    "fred",
    "go-redis",
    "lettuce",
    "jedis",
];

fn all_but(unable: &[&str]) -> Vec<&'static str> {
    ALL.into_iter().filter(|name| !unable.contains(name)).collect()
}

fn through_the_service(world: &World) -> Result<()> {
    ride_out(world, json!({"mode": "Replication"}), &ALL, Access::Service)
}

fn through_sentinel(world: &World) -> Result<()> {
    let spec = json!({"mode": "Replication", "replicas": 2, "sentinel": {}});
    ride_out(world, spec, &all_but(&["valkey-glide"]), Access::Sentinel)
}

fn through_sentinel_with_tls(world: &World) -> Result<()> {
    let spec = json!({"mode": "Replication", "sentinel": {"group": "jobs"}, "tls": {}});
    ride_out(world, spec, &["redis-py", "go-redis"], Access::Sentinel)
}

fn in_cluster_mode(world: &World) -> Result<()> {
    ride_out(world, json!({"shards": 3}), &all_but(&["celery", "sidekiq"]), Access::Cluster)
}

fn ride_out(world: &World, mut spec: Value, names: &[&'static str], access: Access) -> Result<()> {
    spec["users"] = json!([{"name": "app", "preset": "ReadWrite"}]);
    (spec["persistence"], spec["scheduling"]) =
        (json!({"size": "1Gi"}), json!({"balancePrimaries": false}));
    let cluster = world.create("db", spec)?;
    cluster.ready()?;
    let mut clients = cluster.start_clients(names, access)?;
    make_planned_changes(&cluster, &mut clients, access)?;

    cluster.kill_server(&cluster.primary(0)?)?;
    cluster.whole()?;
    clients.recover("a killed primary")?;
    let pods = cluster.pod_names()?;
    world.recreate(&[vec!["pods"], pods.iter().map(String::as_str).collect()].concat())?;
    cluster.whole()?;
    clients.recover("a restart of all pods")?;
    clients.verdict()
}

fn make_planned_changes(cluster: &Cluster, clients: &mut Clients, access: Access) -> Result<()> {
    // A former primary closes the connections that it forwards some time later.
    let settle = || {
        cluster.whole()?;
        throughout(if access == Access::Cluster { 3 } else { 20 }, || Ok(()))
    };
    for shard in 0..cluster.status()?.shards.len() {
        cluster.switch_to(&cluster.replica(shard)?)?;
    }
    settle()?;
    clients.met_no_error("a switchover")?;

    let before = cluster.pod_uids()?;
    cluster.patch(json!({"pod": {"labels": {"version": "2"}}}))?;
    settle()?;
    cluster.has_replaced(&before)?;
    clients.met_no_error("a rolling update")?;

    if access == Access::Cluster {
        for (shards, change) in [(4, "adding a shard"), (2, "removing two shards")] {
            cluster.scale(shards)?;
            settle()?;
            clients.met_no_error(change)?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::fs::read_to_string;

    const PROGRAMS: [&str; super::ALL.len()] = [
        "clients/python/redis_py.py",
        "clients/python/valkey_glide.py",
        "clients/python/celery_jobs.py",
        "clients/node/ioredis.js",
        "clients/node/bullmq.js",
        "clients/ruby/jobs.rb",
        "tools/src/bin/fred-application.rs",
        "clients/go/main.go",
        "clients/java/LettuceApplication.java",
        "clients/java/JedisApplication.java",
    ];

    fn without_indentation<'a>(lines: impl Iterator<Item = &'a str>) -> String {
        Vec::from_iter(lines.map(str::trim)).join("\n")
    }

    #[test]
    fn the_manual_shows_the_code_that_is_tested() {
        // Tests run in their package's folder.
        let manual =
            without_indentation(read_to_string("../../docs/reference/clients.md").unwrap().lines());
        for program in PROGRAMS {
            let text = read_to_string(format!("../{program}")).unwrap();
            let marked = text.lines().skip_while(|line| !line.contains("manual: begin")).skip(1);
            let code = without_indentation(marked.take_while(|line| !line.contains("manual: end")));
            let code = code.trim();
            assert!(!code.is_empty() && manual.contains(&format!("\n{code}\n```")), "{program}");
        }
    }
}
