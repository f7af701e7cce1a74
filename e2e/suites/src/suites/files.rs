//! The files that a server starts from, and those that it must not.

use anyhow::Result;
use serde_json::{Value, json};

use crate::harness::{Cluster, World, eventually, mentions, refusal};

crate::runner::cases! {
    shared: [
        the_newest_are_loaded_in_replication_mode,
        the_newest_are_loaded_in_cluster_mode,
        a_memory_only_server_loads_and_writes_none,
        a_failed_snapshot_is_no_outage,
        fewer_databases_than_the_files_use_are_named,
    ],
    alone: [],
}

fn the_newest_are_loaded_in_replication_mode(world: &World) -> Result<()> {
    let cluster = the_newest_are_loaded(world, "Replication")?;
    create_again(&cluster, "Cluster", json!({}))?;
    cluster.expect("Stalled", "StartHeld", &["mode Replication", "data-db-0-0"])?;
    create_again(&cluster, "Replication", json!({}))?;
    cluster.whole()?;
    assert_eq!(cluster.cli(&cluster.primary(0)?, &["get", "lives"])?, "4");
    Ok(())
}

fn the_newest_are_loaded_in_cluster_mode(world: &World) -> Result<()> {
    the_newest_are_loaded(world, "Cluster").map(drop)
}

fn create_again(cluster: &Cluster, mode: &str, config: Value) -> Result<()> {
    cluster.world.kubectl(&["delete", "vkc/db", "--cascade=foreground", "--ignore-not-found"])?;
    cluster
        .apply(json!({"mode": mode, "shards": 1, "persistence": {"size": "1Gi"}, "config": config}))
}

fn the_newest_are_loaded<'a>(world: &'a World, mode: &str) -> Result<Cluster<'a>> {
    let cluster = Cluster { world, name: "db".into() };
    for (life, uses_aof) in (1..).zip([false, true, false, true]) {
        create_again(&cluster, mode, json!({"appendonly": uses_aof}))?;
        cluster.whole()?;
        assert_eq!(cluster.cli(&cluster.primary(0)?, &["incr", "lives"])?, life.to_string());
        cluster.has_setting("appendonly", if uses_aof { "yes" } else { "no" })?;
    }
    let open = cluster.exec("db-0-0", &["find", "/data", "-type", "f", "-perm", "-004"])?;
    assert_eq!(open, "", "anyone can read these");
    Ok(cluster)
}

fn a_memory_only_server_loads_and_writes_none(world: &World) -> Result<()> {
    let cluster = world.create("db", json!({"mode": "Replication", "replicas": 0}))?;
    cluster.ready()?;
    cluster.cli("db-0-0", &["set", "a", "1"])?;
    let folder = tempfile::tempdir()?;
    let dump = folder.path().join("dump.rdb");
    world.plugin(&["cli", "db", "--", "--rdb", &dump.display().to_string()], "")?;
    let dump = std::fs::read(dump)?;
    assert!(dump.starts_with(b"REDIS") && dump[dump.len() - 9] == 0xff, "{dump:?}");

    cluster.cli("db-0-0", &["--rdb", "/data/dump.rdb"])?;
    cluster.cli("db-0-0", &["del", "a"])?;
    cluster.kill_server("db-0-0")?;
    eventually(|| mentions(&cluster.condition("Warning")?.message, &["/data/set-aside"]))?;
    cluster.whole()?;
    assert_eq!(cluster.cli("db-0-0", &["exists", "a"])?, "0");

    cluster.patch(json!({"replicas": 1}))?;
    cluster.whole()?;
    mentions(&world.kubectl(&["logs", "db-0-1"])?, &["to parser"])
}

fn a_failed_snapshot_is_no_outage(world: &World) -> Result<()> {
    let spec = json!({"mode": "Replication", "replicas": 0, "persistence": {"size": "1Gi"}});
    let cluster = world.create("db", spec)?;
    cluster.ready()?;
    let obstruct = |verb| cluster.exec("db-0-0", &[verb, "/data/dump.rdb"]);
    obstruct("mkdir")?;
    cluster.cli("db-0-0", &["bgsave", "schedule"])?;
    eventually(|| mentions(&cluster.info("db-0-0", "rdb_last_bgsave_status")?, &["err"]))?;
    // A new generation, so that the status is from after the failure.
    cluster.patch(json!({"config": {"timeout": 900}}))?;
    cluster.ready()?;

    // With save points Valkey does refuse writes, until a snapshot succeeds.
    cluster.patch(json!({"config": {"save": "3600 1"}}))?;
    cluster.expect("Stalled", "DiskFailing", &["db-0-0"])?;
    mentions(&refusal(cluster.cli("db-0-0", &["set", "a", "1"]))?, &["MISCONF"])?;
    obstruct("rmdir")?;
    cluster.ready()?;
    cluster.cli("db-0-0", &["set", "a", "1"]).map(drop)
}

fn fewer_databases_than_the_files_use_are_named(world: &World) -> Result<()> {
    let cluster = Cluster { world, name: "db".into() };
    create_again(&cluster, "Replication", json!({"databases": 32}))?;
    cluster.whole()?;
    cluster.cli(&cluster.primary(0)?, &["-n", "20", "set", "far", "1"])?;
    create_again(&cluster, "Replication", json!({}))?;
    eventually(|| {
        mentions(&cluster.condition("Stalled")?.message, &["written with 32 databases"])
    })?;
    cluster.patch(json!({"config": {"databases": 32}}))?;
    cluster.whole()?;
    assert_eq!(cluster.cli(&cluster.primary(0)?, &["-n", "20", "get", "far"])?, "1");
    Ok(())
}
