//! A module with a data type of its own, from each place that one can come from.

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::VALKEY_IMAGES;
use crate::harness::{Cluster, World, eventually, mentions};

crate::runner::cases! {
    shared: [a_bundle_loads_its_own, one_from_an_image_keeps_its_keys, one_from_a_volume_keeps_its_keys_on_8_0],
    alone: [],
}

const KEYS: u32 = 200;

/// Runs the command for each key, with the key's number for `$n`, and adds up the replies.
fn sum(cluster: &Cluster, command: &str) -> Result<u32> {
    let script = format!(
        "for n in $(seq {KEYS}); do echo {command}; done | REDISCLI_AUTH={} valkey-cli -c",
        cluster.password()?
    );
    let replies = cluster.exec(&cluster.primary(0)?, &["sh", "-c", &script])?;
    Ok(replies.lines().filter_map(|line| line.parse::<u32>().ok()).sum())
}

fn fill(cluster: &Cluster) -> Result<()> {
    sum(cluster, "tally.add key$n $n")?;
    has_the_keys(cluster)
}

fn has_the_keys(cluster: &Cluster) -> Result<()> {
    cluster.whole()?;
    eventually(|| {
        let found = sum(cluster, "tally.get key$n")?;
        ensure!(found == KEYS * (KEYS + 1) / 2, "the tallies add up to {found}");
        Ok(())
    })
}

fn a_bundle_loads_its_own(world: &World) -> Result<()> {
    let cluster =
        world.create("db", json!({"shards": 1, "image": world.site.target.images.bundle}))?;
    cluster.ready()?;
    fill(&cluster)?;
    cluster.patch(
        json!({"modules": [{"path": "/usr/lib/valkey/libtally.so", "args": ["atomic", "two words"]}]}),
    )?;
    has_the_keys(&cluster)?;
    mentions(&cluster.cli(&cluster.primary(0)?, &["tally.args"])?, &["two words"])?;
    cluster.scale(2)?;
    has_the_keys(&cluster)?;
    let may_copy = cluster.cli("db-1-0", &["acl", "dryrun", "_repl-0", "psync", "?", "-1"])?;
    mentions(&may_copy, &["no permissions"])?;
    mentions(&cluster.cli(&cluster.primary(0)?, &["cluster", "getslotmigrations"])?, &["success"])
}

fn one_from_an_image_keeps_its_keys(world: &World) -> Result<()> {
    let module = |path| json!([{"path": path, "image": world.site.target.images.module}]);
    let cluster = world.create("db", json!({"shards": 2, "persistence": {"size": "1Gi"}}))?;
    cluster.ready()?;
    cluster.patch(json!({"modules": module("/lib/typo.so")}))?;
    eventually(|| mentions(&cluster.condition("Ready")?.message, &["cannot copy /lib/typo.so"]))?;
    keeps_its_keys(&cluster, json!({"modules": module("/lib/libtally.so")}))
}

fn one_from_a_volume_keeps_its_keys_on_8_0(world: &World) -> Result<()> {
    let file = format!("--from-file=libtally.so={}", world.site.target.module.display());
    world.kubectl(&["create", "configmap", "tally", &file])?;
    let cluster = world.create("db", json!({"shards": 2, "image": VALKEY_IMAGES[0]}))?;
    cluster.ready()?;
    let pod = json!({"volumes": [{"name": "tally", "configMap": {"name": "tally"}}]});
    keeps_its_keys(
        &cluster,
        json!({"modules": [{"path": "/libtally.so", "volume": "tally"}], "pod": pod}),
    )
}

/// Adds the module, and takes its keys through a rolling update, a reshard, a backup and a restore.
fn keeps_its_keys(cluster: &Cluster, module: Value) -> Result<()> {
    let world = cluster.world;
    cluster.patch(module)?;
    cluster.whole()?;
    fill(cluster)?;
    let before = cluster.pod_uids()?;
    cluster.patch(json!({"pod": {"labels": {"version": "2"}}}))?;
    has_the_keys(cluster)?;
    cluster.has_replaced(&before)?;
    cluster.scale(3)?;
    // Key by key, a third of the slots can outlast a single wait.
    for most_left in [4000, 2000] {
        eventually(|| {
            let status = cluster.status()?;
            let has_begun = status.shards.len() == 3 && status.shards[2].slots.is_some();
            ensure!(
                has_begun && status.slots_to_move.unwrap_or(0) < most_left,
                "{:?} slots are left",
                status.slots_to_move
            );
            Ok(())
        })?;
    }
    has_the_keys(cluster)?;
    ensure!(cluster.cli(&cluster.primary(2)?, &["dbsize"])?.trim() != "0", "no key has moved");

    world.back_up("all", json!({"cluster": "db", "destination": world.backup_volume()?}))?;
    world.finished("all")?;
    let mut spec = json!(cluster.get()?.spec);
    (spec["shards"], spec["bootstrap"]) = (json!(1), json!({"backup": {"name": "all"}}));
    let copy = world.create("copy", spec)?;
    has_the_keys(&copy)
}
