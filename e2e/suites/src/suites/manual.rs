//! The commands, manifests and client settings that the manual shows.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::harness::{Cluster, World, eventually, mentions, refusal};

crate::runner::cases! {
    shared: [the_tutorial_does_what_it_shows, every_example_is_accepted, the_cluster_client_settings_ride_out_failovers, the_plain_client_settings_ride_out_failovers],
    // The examples request much of the nodes' processors.
    alone: [the_accept_loss_example_does_what_it_shows, the_cache_example_runs, the_job_queue_example_runs, the_sharded_store_example_runs],
}

/// The suites have installed the operator as its first section does.
fn the_tutorial_does_what_it_shows(world: &World) -> Result<()> {
    // It is written for the namespace `default`, which enforces no Pod Security level.
    world.allow_privileged_pods()?;
    world.follow_page("docs/start/tutorial.md", "## Create a cluster")
}

fn the_accept_loss_example_does_what_it_shows(world: &World) -> Result<()> {
    let spec = json!({"mode": "Replication", "persistence": {"size": "1Gi"}, "resources": {"limits": {"memory": "256Mi"}}, "scheduling": {"spread": "RequireNodes"}});
    let cluster = world.create("orders", spec)?;
    cluster.ready()?;
    cluster.switch_to("orders-0-0")?;
    cluster.cli("orders-0-0", &["set", "order:1", "paid"])?;
    eventually(|| mentions(&cluster.cli("orders-0-1", &["get", "order:1"])?, &["paid"]))?;

    // The replica misses a write, and returns only after the primary's node has gone out of use.
    let take_down = |pod| {
        let node = world.node_of(pod)?;
        world.cordon(&node)?;
        world.recreate(&["pod", pod]).map(|()| node)
    };
    let replicas_node = take_down("orders-0-1")?;
    eventually(|| cluster.cli("orders-0-0", &["set", "order:2", "paid"]))?;
    take_down("orders-0-0")?;
    world.kubectl(&["uncordon", &replicas_node])?;
    eventually(|| mentions(&cluster.cli("orders-0-1", &["info", "keyspace"])?, &["keys=1"]))?;
    eventually(|| {
        mentions(
            &cluster.condition("Stalled")?.message,
            &["may have the newest data", "accept-loss=0"],
        )
    })?;
    world.follow_page("docs/how-to/runbooks.md", "### A worked example")
}

fn the_cache_example_runs(world: &World) -> Result<()> {
    let cache = production_example(world, "cache.yaml", |_| Ok(()))?;
    cache.has_setting("maxmemory-policy", "allkeys-lru")?;
    assert_eq!(cache.cli_as("app", &cache.primary(0)?, &["set", "page", "html"])?, "OK");
    Ok(())
}

fn the_job_queue_example_runs(world: &World) -> Result<()> {
    let queue = production_example(world, "job-queue.yaml", |_| Ok(()))?;
    queue.has_setting("maxmemory-policy", "noeviction")?;
    queue.cli_as("app", &queue.primary(0)?, &["lpush", "jobs", "first"])?;
    world.recreate(&["pods", &queue.selector()])?;
    queue.whole()?;
    assert_eq!(queue.cli_as("app", &queue.primary(0)?, &["rpop", "jobs"])?, "first");
    mentions(&refusal(world.kubectl(&["delete", "vkc/jobs"]))?, &["deletionProtection"])
}

fn the_sharded_store_example_runs(world: &World) -> Result<()> {
    world.start_s3()?;
    let store = production_example(world, "sharded-store.yaml", |spec| {
        spec["backup"]["destination"] = world.s3()?;
        Ok(())
    })?;
    world.plugin(&["cli", "store", "--user", "app", "set", "order:1", "paid"], "")?;
    // The first backup and its drill follow by themselves.
    eventually(|| {
        store.status()?.drill.and_then(|it| it.last_proven).context("no drill has passed")
    })?;
    mentions(&world.plugin(&["backup", "store"], "")?, &["1 keys are saved"])
}

fn production_example<'a>(
    world: &'a World,
    file: &str,
    adapt: impl FnOnce(&mut Value) -> Result<()>,
) -> Result<Cluster<'a>> {
    let text = std::fs::read(world.site.file(&format!("deploy/examples/production/{file}")))?;
    let mut object = valkey_operator_yaml::objects(&text)?.pop().context("it is empty")?;
    adapt(&mut object["spec"])?;
    world.apply(&object)?;
    let name = object["metadata"]["name"].as_str().context("it has no name")?;
    let cluster = Cluster { world, name: name.into() };
    cluster.ready()?;
    assert_eq!(world.field(&format!("vkc/{name}"), ".status.survives")?, "Zone");
    ensure!(cluster.condition("Warning").is_err(), "it has a warning");
    Ok(cluster)
}

/// Most name Secrets or servers that are not there, so the API server only checks them. Other cases run those in `deploy/examples`.
fn every_example_is_accepted(world: &World) -> Result<()> {
    let mut pages = vec![PathBuf::from(world.site.file("README.md"))];
    for group in std::fs::read_dir(world.site.file("docs"))? {
        // The index is the one entry that is not a folder.
        for page in std::fs::read_dir(group?.path()).into_iter().flatten() {
            pages.push(page?.path());
        }
    }
    let mut count = 0;
    for page in pages {
        for block in std::fs::read_to_string(&page)?
            .split("```yaml\n")
            .skip(1)
            .filter_map(|rest| rest.split("```").next())
        {
            for object in examples(block)?.iter().filter(|object| object["kind"] != "Kustomization")
            {
                world
                    .site
                    .kubectl(
                        &world.namespace,
                        &["apply", "--server-side", "--dry-run=server", "-f", "-"],
                        &object.to_string(),
                    )
                    .with_context(|| format!("{}: {block}", page.display()))?;
                count += 1;
            }
        }
    }
    ensure!(count >= 10, "only {count} examples were found");
    world.kubectl(&["apply", "-f", &world.site.file("deploy/examples")])?;
    Cluster { world, name: "demo".into() }.ready()
}

/// One that shows only a spec is taken for a cluster's.
fn examples(block: &str) -> Result<Vec<Value>> {
    let head = if block.starts_with("spec:") {
        "apiVersion: valkey-operator.rs/v1alpha1\nkind: ValkeyCluster\nmetadata: {name: example}\n"
    } else {
        ""
    };
    let mut objects = valkey_operator_yaml::objects(format!("{head}{block}").as_bytes())
        .with_context(|| block.to_owned())?;
    for object in
        objects.iter_mut().filter(|object| !head.is_empty() && object["spec"]["shards"].is_null())
    {
        object["spec"]["shards"] = json!(1);
    }
    Ok(objects)
}

fn the_cluster_client_settings_ride_out_failovers(world: &World) -> Result<()> {
    rides_out_failovers(world, json!({"shards": 2, "tls": {}}))
}

fn the_plain_client_settings_ride_out_failovers(world: &World) -> Result<()> {
    rides_out_failovers(world, json!({"mode": "Replication", "tls": {}}))
}

fn rides_out_failovers(world: &World, spec: Value) -> Result<()> {
    let cluster = world.create("db", spec)?;
    cluster.ready()?;
    let application = cluster.retrying_application()?;
    cluster.kill_server(&cluster.primary(0)?)?;
    application.never_failed()?;
    cluster.whole()?;
    cluster.delete_pods(&[&cluster.primary(0)?])?;
    cluster.whole()?;
    application.never_failed()
}
