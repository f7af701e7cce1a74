//! One shard with twenty million keys on volumes, under 3,600 writes a second.

use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::json;

use super::backups::discard;
use super::{LONG, await_votes, show, timed};
use crate::harness::{Cluster, World, eventually};

crate::runner::cases! {
    shared: [],
    alone: [on_the_last_release, on_this_release],
}

const KEYS: u64 = 20_000_000;

/// The targets are shares of these times.
fn on_the_last_release(world: &World) -> Result<()> {
    world.install_last_release()?;
    on_this_release(world)
}

fn on_this_release(world: &World) -> Result<()> {
    let spec = json!({"shards": 1, "persistence": {"size": "20Gi"}, "backup": {"destination": world.backup_volume()?}});
    let (cluster, writer) = world.busy_cluster(spec)?;
    writer.preload(KEYS)?;
    writer.flood(3400, 100_000)?;
    let measure = |what: &str, change: &dyn Fn() -> Result<()>| {
        // In that time, a rewrite that was put off begins too.
        await_votes();
        await_rewrites(&cluster)?;
        let (time, pause) =
            writer.pause_during(|| timed(|| change().and_then(|()| cluster.ready_within(LONG))))?;
        println!("        {what}: {time:.1?}, with a longest pause of {pause:.2?}");
        anyhow::Ok(())
    };
    measure("rolling update", &|| cluster.patch(json!({"pod": {"labels": {"run": "1"}}})))?;
    writer.lost_nothing()?;
    measure("kill -9, until there are two copies again", &|| {
        cluster.kill_server(&cluster.primary(0)?)?;
        eventually(|| {
            ensure!(cluster.condition("Ready")?.status == "False", "it is still Ready");
            Ok(())
        })
    })?;
    await_rewrites(&cluster)?;
    world.back_up("large", json!({"cluster": "db"}))?;
    world.finished("large")?;
    measure("1 to 2 shards", &|| cluster.scale(2))?;
    let lost = writer.lost()?;
    ensure!(lost.preloaded == 0, "keys are gone: {lost:?}");
    world.kubectl(&["delete", "pod", "writer-db"])?;
    discard(world, "db")?;

    let copy = Cluster { world, name: "copy".to_owned() };
    let spec = json!({"shards": 1, "persistence": {"size": "20Gi"}, "bootstrap": {"backup": {"name": "large"}}});
    let time = timed(|| copy.apply(spec).and_then(|()| copy.ready_within(LONG)))?;
    println!("        restore: {time:.1?}");
    ensure!(copy.status()?.restored_keys >= Some(KEYS.try_into()?), "keys are gone");
    discard(world, "copy")?;
    floors(world)
}

/// So that each change begins on an idle machine.
fn await_rewrites(cluster: &Cluster) -> Result<()> {
    cluster.pod_names()?.iter().try_for_each(|pod| {
        eventually(|| {
            ensure!(cluster.info(pod, "aof_rewrite_in_progress")? == "0", "{pod} is rewriting");
            Ok(())
        })
    })
}

/// Two bare servers, with no TLS and no writes.
fn floors(world: &World) -> Result<()> {
    let start = "valkey-server --save '' --daemonize yes --pidfile '' --repl-diskless-sync-delay 0";
    let run = |what: &str, script: String| -> Result<Duration> {
        Ok(show(&format!("floor: {what}"), vec![timed(|| world.shell(&script))?], None))
    };
    run(
        "a bare server loads the backup",
        format!(
            "file=$(find /files -name '*.rdb'); {start} --port 7000 --dir $(dirname $file) --dbfilename $(basename $file)
             until valkey-cli -e -p 7000 dbsize; do sleep 0.2; done"
        ),
    )?;
    run(
        "a bare replica's full sync",
        format!(
            "{start} --port 7001 --dir /files --replicaof 127.0.0.1 7000
             until valkey-cli -p 7001 role | grep -qx connected; do sleep 0.2; done"
        ),
    )
    .map(drop)
}
