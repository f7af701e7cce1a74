//! Restores into a running cluster, and drills.

use anyhow::{Context, Result, ensure};
use serde_json::json;
use valkey_operator_api::RestorePhase;

use super::replication::replication;
use crate::harness::{Cluster, World, eventually, mentions, refusal, throughout};

crate::runner::cases! {
    shared: [in_place_and_back, from_a_laptop_with_no_destination, drills_prove_a_backup_and_find_a_damaged_one],
    alone: [],
}

fn damage(world: &World, backup: &str) -> Result<()> {
    let folder = world.finished(backup)?.location.context("no location")?.path;
    world
        .shell(&format!("cd /files/{folder}; head -c 100 shard-0.rdb >cut; mv cut shard-0.rdb"))
        .map(drop)
}

fn has_phase(cluster: &Cluster, id: &str, phase: RestorePhase) -> Result<()> {
    eventually(|| {
        let found = cluster.status()?.restore;
        ensure!(found.as_ref().is_some_and(|it| it.id == id && it.phase == phase), "{found:?}");
        Ok(())
    })
}

fn in_place_and_back(world: &World) -> Result<()> {
    let mut spec = json!({
        "shards": 2, "config": {"cluster-databases": 4}, "persistence": {"size": "1Gi"},
        "users": [{"name": "app", "preset": "ReadWrite"}], "backup": {"destination": world.backup_volume()?},
    });
    let cluster = world.create("db", spec.clone())?;
    cluster.ready()?;
    cluster.fill("db-0-0", true)?;
    let earlier = cluster.contents()?;
    for name in ["sound", "damaged"] {
        world.plugin(&["backup", "db", "--name", name], "")?;
    }
    damage(world, "damaged")?;
    let writer = cluster.writer()?;
    let identity = || {
        world.kubectl(&[
            "get",
            "secret/db",
            "secret/db.user.app",
            "service/db",
            "-o",
            "jsonpath={..data}{..clusterIP}",
        ])
    };
    let (before, pods) = (identity()?, cluster.pod_uids()?);

    mentions(
        &refusal(world.plugin(&["restore", "db", "--from", "damaged"], ""))?,
        &["changed nothing", "shard-0.rdb", "truncated"],
    )?;
    writer.met_no_error()?;
    writer.lost_nothing()?;
    world.kubectl(&["delete", "pod", "writer-db"])?;
    let keys = cluster.count("*")?;

    // A client that is signed in already must not see half of the data either.
    let (password, ip) =
        (world.secret("db.user.app", "password")?, world.ip_of(&cluster.primary(0)?)?);
    let watch = format!("valkey-cli -h {ip} --user app --pass {password} -r -1 -i 0.01 dbsize");
    world.shell(&format!("{watch} >/tmp/sizes 2>/dev/null &"))?;
    spec["restore"] = json!({"id": "first", "backup": {"name": "sound"}});
    cluster.apply(spec.clone())?;
    has_phase(&cluster, "first", RestorePhase::Complete)?;
    cluster.whole()?;
    cluster.holds(&earlier)?;
    assert_eq!(cluster.count("w*")?, 0);
    assert_eq!(world.shell("grep -E '^[0-9]+$' /tmp/sizes | uniq | wc -l")?, "1");
    assert_eq!((identity()?, cluster.pod_uids()?), (before, pods));

    let safety_backup =
        cluster.status()?.restore.and_then(|it| it.safety_backup).context("no safety backup")?;
    mentions(
        &world.plugin(&["restore", "db", "--from", &safety_backup], "")?,
        &["Restored", "has the earlier data"],
    )?;
    cluster.apply(spec)?;
    cluster.ready()?;
    throughout(5, || {
        ensure!(cluster.count("*")? == keys, "the first restore has run again");
        Ok(())
    })
}

fn from_a_laptop_with_no_destination(world: &World) -> Result<()> {
    let cluster = world.create("db", replication(json!({})))?;
    cluster.ready()?;
    cluster.cli(&cluster.primary(0)?, &["set", "replaced", "1"])?;
    let file = world.site.file("crates/rdb/fixtures/redis-7.2.rdb");
    mentions(
        &refusal(world.plugin(&["restore", "db", "--file", &file], ""))?,
        &["--without-backup"],
    )?;
    mentions(
        &world.plugin(&["restore", "db", "--file", &file, "--without-backup"], "")?,
        &["Restored 14 keys"],
    )?;
    assert_eq!(cluster.cli(&cluster.replica(0)?, &["exists", "replaced"])?, "0");
    assert_eq!(cluster.cli(&cluster.replica(0)?, &["-n", "3", "exists", "-70000"])?, "1");
    assert_eq!(cluster.get()?.spec.restore, None);
    world.expect_claims("")
}

fn drills_prove_a_backup_and_find_a_damaged_one(world: &World) -> Result<()> {
    let policy = json!({"destination": world.backup_volume()?, "drillSchedule": "@yearly"});
    let cluster = world.create("db", replication(json!({"replicas": 0, "backup": policy})))?;
    cluster.ready()?;
    cluster.fill("db-0-0", true)?;
    mentions(&refusal(world.plugin(&["drill", "db"], ""))?, &["no complete ValkeyBackup"])?;
    world.plugin(&["backup", "db", "--name", "first"], "")?;
    let proven = || cluster.status()?.drill.and_then(|it| it.last_proven).context("none is proven");
    assert_eq!(eventually(proven)?, "first");

    world.plugin(&["backup", "db", "--name", "second"], "")?;
    damage(world, "second")?;
    mentions(
        &refusal(world.plugin(&["drill", "db"], ""))?,
        &["second could not be restored", "truncated"],
    )?;
    cluster.expect("Warning", "DrillFailed", &["second"])?;
    assert_eq!(proven()?, "first");

    world.plugin(&["backup", "db", "--name", "third"], "")?;
    mentions(&world.plugin(&["drill", "db"], "")?, &["third was restored"])?;
    cluster.ready()
}
