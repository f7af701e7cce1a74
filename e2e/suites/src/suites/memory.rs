//! Forks under a memory limit.

use anyhow::{Result, ensure};
use serde_json::json;

use super::replication::replication;
use crate::harness::{World, eventually, mentions};

crate::runner::cases! {
    shared: [an_oom_kill_is_named],
    alone: [a_full_cache_stays_within_its_limit, writes_do_not_wait_for_ever_for_a_slow_fork],
}

const LIMIT: u64 = 384 << 20;

fn a_full_cache_stays_within_its_limit(world: &World) -> Result<()> {
    let spec = json!({
        "resources": {"limits": {"memory": LIMIT.to_string()}}, "config": {"maxmemory-policy": "volatile-lru"},
        "persistence": {"size": "4Gi"}, "backup": {"destination": world.backup_volume()?},
    });
    let (cluster, writer) = world.busy_cluster(replication(spec))?;
    writer.flood(20_000, cluster.fill_cache()?)?;
    let rewrite = || {
        let primary = cluster.primary(0)?;
        eventually(|| cluster.cli(&primary, &["bgrewriteaof"]))?;
        eventually(|| {
            mentions(
                &cluster.cli(&primary, &["info", "persistence"])?,
                &["aof_rewrite_in_progress:0", "aof_last_bgrewrite_status:ok"],
            )
        })
    };
    let back_up = || {
        world.back_up("full", json!({"cluster": "db"}))?;
        ensure!(world.finished("full")?.keys > Some(0), "the backup has failed");
        Ok(())
    };
    let whole_after =
        |request, value: &str| cluster.request(request, value).and_then(|()| cluster.whole());

    let peaks = [
        cluster.within_memory(LIMIT, rewrite)?,
        cluster.within_memory(LIMIT, back_up)?,
        cluster.within_memory(LIMIT, || whole_after("rebuild", &cluster.replica(0)?))?,
        cluster.within_memory(LIMIT, || whole_after("restart", "all"))?,
    ];
    println!("        the peaks were {peaks:?} percent of the limit");
    cluster.expect_event("MemoryPressure", &["paused writes"])?;
    writer.flood(0, 1)?;
    writer.lost_nothing()
}

fn writes_do_not_wait_for_ever_for_a_slow_fork(world: &World) -> Result<()> {
    // So full that writes get no turn during a fork.
    let (cluster, writer) = world.busy_cluster(json!({
        "shards": 1, "stallTimeoutSeconds": 5,
        "resources": {"limits": {"memory": LIMIT.to_string()}}, "config": {"maxmemory-policy": "volatile-lru", "maxmemory": "335mb"},
    }))?;
    cluster.fill_cache()?;
    let (primary, replica) = (cluster.primary(0)?, cluster.replica(0)?);
    // At a millisecond for each key, the fork would take most of an hour.
    cluster.cli(&replica, &["config", "set", "rdb-key-save-delay", "1000"])?;
    cluster.within_memory(LIMIT, || {
        cluster.cli(&replica, &["bgsave"])?;
        cluster.expect("Warning", "MemoryPressure", &[&replica, "killed a fork"])?;
        writer.progresses()
    })?;
    assert_eq!(cluster.info(&replica, "rdb_bgsave_in_progress")?, "0");
    assert_eq!(cluster.primary(0)?, primary);
    writer.lost_nothing()
}

/// The `local` provider has no cgroups, so the pod's status is written as a kubelet would.
fn an_oom_kill_is_named(world: &World) -> Result<()> {
    let cluster = world.create("db", replication(json!({"replicas": 0})))?;
    cluster.ready()?;
    let killed = json!({"terminated": {"exitCode": 137, "reason": "OOMKilled", "finishedAt": k8s_openapi::jiff::Timestamp::now()}});
    let patch = json!([{"op": "replace", "path": "/status/containerStatuses/0/lastState", "value": killed}]).to_string();
    eventually(|| {
        world.kubectl(&[
            "patch",
            "pod",
            "db-0-0",
            "--subresource=status",
            "--type=json",
            "-p",
            &patch,
        ])?;
        mentions(&cluster.condition("Warning")?.reason, &["OOMKilled"])
    })?;
    cluster.expect_event("OOMKilled", &["db-0-0", "lack of memory"])
}
