//! A backup beside `valkey-cli --rdb`, and a restore beside forming a cluster and loading the files.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::json;

use super::{RUNS, show, timed};
use crate::harness::{Cluster, World};

crate::runner::cases! {
    shared: [],
    alone: [backup_and_restore],
}

const KEYS: u64 = 3_000_000;

fn backup_and_restore(world: &World) -> Result<()> {
    let destination = world.backup_volume()?;
    let (source, writer) = world.busy_cluster(json!({"shards": 3, "backup": {"destination": destination}, "config": {"rdbcompression": "no"}}))?;
    writer.preload(KEYS)?;
    world.kubectl(&["delete", "pod", "writer-db"])?;
    let (mut floors, mut copies, mut totals, mut peak) = (Vec::new(), Vec::new(), Vec::new(), 0);
    for run in 0..RUNS {
        floors.push(timed(|| with_cli(&source))?);
        let name = format!("run-{run}");
        totals.push(timed(|| {
            world.back_up(&name, json!({"cluster": "db"})).and_then(|()| world.finished(&name))
        })?);
        let log = world.kubectl(&[
            "logs",
            &format!("--selector=valkey-operator.rs/backup={name}"),
            "--tail=1",
        ])?;
        let logged = |field: &str| {
            log.split(' ')
                .find_map(|word| word.strip_prefix(field)?.parse::<f64>().ok())
                .context(log.clone())
        };
        copies.push(Duration::from_secs_f64(logged("seconds=")?));
        peak = peak.max(logged("peak_kib=")? as u64);
    }
    println!(
        "        {:?} bytes; the Job's peak memory is {} MiB, target 64",
        world.finished("run-0")?.bytes,
        peak >> 10
    );
    let floor = show("floor: valkey-cli --rdb of each replica at once", floors, None);
    show("the Job's run", copies, Some(floor.mul_f64(1.3)));
    show("from apply until Complete", totals, None);
    discard(world, "db")?;

    let (mut floors, mut restores) = (Vec::new(), Vec::new());
    for run in 0..RUNS {
        let forming =
            timed(|| world.create(&format!("empty-{run}"), json!({"shards": 3}))?.ready())?;
        discard(world, &format!("empty-{run}"))?;
        floors.push(forming + timed(|| load_files(world))?);
        let copy = Cluster { world, name: format!("copy-{run}") };
        restores.push(timed(|| {
            copy.apply(json!({"shards": 3, "bootstrap": {"backup": {"name": "run-0"}}}))
                .and_then(|()| copy.ready())
        })?);
        ensure!(copy.status()?.restored_keys >= Some(KEYS.try_into()?), "keys are gone");
        discard(world, &copy.name)?;
    }
    let floor = show("floor: forming, and six servers loading the files", floors, None);
    show("restore", restores, Some(floor.mul_f64(1.5)));
    Ok(())
}

fn with_cli(source: &Cluster) -> Result<String> {
    let copy = |shard| {
        anyhow::Ok(format!(
            "valkey-cli --tls --insecure -p 6380 -h {} --rdb /files/{shard}.rdb &",
            source.world.ip_of(&source.replica(shard)?)?
        ))
    };
    source.world.shell(&format!(
        "export REDISCLI_AUTH={}; {} wait",
        source.password()?,
        (0..3).map(copy).collect::<Result<String>>()?
    ))
}

fn load_files(world: &World) -> Result<String> {
    world.shell(
        "for n in 0 1 2 3 4 5; do valkey-server --port 700$n --save '' --dir /files --dbfilename $((n % 3)).rdb --daemonize yes --pidfile ''; done
         for n in 0 1 2 3 4 5; do until valkey-cli -e -p 700$n dbsize; do sleep 0.1; done; valkey-cli -p 700$n shutdown; done",
    )
}

pub fn discard(world: &World, name: &str) -> Result<()> {
    world.kubectl(&["delete", "vkc", name, "--cascade=foreground"])?;
    // The kubelets are still cleaning up.
    std::thread::sleep(Duration::from_secs(4));
    Ok(())
}
