//! The manifests and client settings that the manual shows.

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::harness::{Cluster, World};

crate::runner::cases! {
    shared: [every_example_is_accepted, the_cluster_client_settings_ride_out_failovers, the_plain_client_settings_ride_out_failovers],
    alone: [],
}

/// Most name Secrets or servers that are not there, so the API server only checks them. Other cases run those in `deploy/examples`.
fn every_example_is_accepted(world: &World) -> Result<()> {
    let pages = std::fs::read_dir(world.site.file("docs"))?
        .map(|page| Ok(page?.path()))
        .chain([Ok(world.site.file("README.md").into())]);
    let mut count = 0;
    for page in pages.collect::<Result<Vec<_>>>()? {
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
