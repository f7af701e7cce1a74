//! The copier's first copy beside a replica's full sync, and its lag under writes.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::json;
use valkey_operator_api::FollowState;

use super::backups::discard;
use super::{runs, show};
use crate::harness::{Cluster, World, eventually};

crate::runner::cases! {
    shared: [],
    alone: [first_copy_and_lag],
}

const KEYS: u64 = 3_000_000;
const WRITES_PER_SECOND: u64 = 20_000;

fn first_copy_and_lag(world: &World) -> Result<()> {
    let (source, writer) = world.busy_cluster(json!({"mode": "Replication", "replicas": 0}))?;
    writer.preload(KEYS)?;
    let follow = json!({"host": "db", "passwordSecret": {"name": "db"}});
    let first_copy = |spec| {
        let syncs = source.info("db-0-0", "sync_full")?;
        let copy = world.create("copy", spec)?;
        eventually(|| {
            (source.info("db-0-0", "sync_full")? != syncs).then_some(()).context("it has not asked")
        })?;
        let began = Instant::now();
        eventually(|| streams(&copy))?;
        anyhow::Ok(began.elapsed())
    };
    let each = |spec: serde_json::Value| {
        runs(|| first_copy(spec.clone()).and_then(|time| discard(world, "copy").map(|()| time)))
    };
    let floor = show(
        "floor: a replica's full sync",
        each(json!({"mode": "Replication", "replicas": 0, "follow": follow}))?,
        None,
    );
    for shards in [1, 3] {
        let times = each(json!({"shards": shards, "replicas": 0, "follow": follow}))?;
        show(&format!("the copier, into {shards} shards"), times, Some(floor.mul_f64(1.5)));
    }

    first_copy(json!({"shards": 3, "follow": follow}))?;
    let copy = Cluster { world, name: "copy".into() };
    copy.whole()?;
    let written =
        || anyhow::Ok(source.info("db-0-0", "rdb_changes_since_last_save")?.parse::<u64>()?);
    writer.flood(WRITES_PER_SECOND, KEYS)?;
    let (before, began, key) = (written()?, Instant::now(), copy.key_in(0)?);
    // One shell writes to the source and polls the copy, so that kubectl is not in the figure.
    let script = format!(
        "for n in $(seq 40); do sleep 0.5; valkey-cli -h db -a {} set {key} $n; start=$(cut -d ' ' -f 1 /proc/uptime)
         until [ \"$(valkey-cli -a {} get {key})\" = $n ]; do sleep 0.01; done; echo lag $start $(cut -d ' ' -f 1 /proc/uptime); done 2>/dev/null",
        source.password()?,
        copy.password()?
    );
    let samples = copy.exec(&copy.primary(0)?, &["sh", "-c", &script])?;
    let lag = |line: &str| {
        let (start, end) = line.strip_prefix("lag ")?.split_once(' ')?;
        Some(Duration::from_secs_f64(end.parse::<f64>().ok()? - start.parse::<f64>().ok()?))
    };
    let rate = (written()? - before) as f64 / began.elapsed().as_secs_f64();
    let worst = samples.lines().filter_map(lag).max().context(samples.clone())?;
    show(
        &format!("the worst of 40 lags, at {rate:.0} writes a second"),
        vec![worst],
        Some(Duration::from_secs(1)),
    );
    world.kubectl(&["delete", "pod", "writer-db"])?;
    let cutover = super::timed(|| world.plugin(&["cutover", "copy"], ""))?;
    show("a cut-over that compares every key", vec![cutover], None);
    Ok(())
}

fn streams(copy: &Cluster) -> Result<()> {
    let state = copy.status()?.follow.map(|follow| follow.state);
    ensure!(state == Some(FollowState::Streaming), "{state:?}");
    Ok(())
}
