//! Measures the operator at sizes that one machine cannot run.
//!
//! The operator and the API server are real. The simulator forms a cluster, and what its servers and
//! agents then say is served over TLS at a loopback address for each pod.

mod api_server;
mod operator;
mod pods;
mod replies;
mod servers;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::apps::v1::StatefulSet;
use kube::Api;
use kube::api::Patch;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde_json::{from_value, json};
use tokio::time::sleep;
use valkey_operator_api::{Mode, ValkeyCluster, condition};
use valkey_operator_sim::{Cluster, settled_snapshot_of};

use crate::api_server::ApiServer;
use crate::operator::Operator;

/// Clusters, and the shards and replicas of each.
const SIZES: [(usize, u16, u8); 4] = [(1000, 1, 0), (1000, 3, 1), (1, 100, 5), (1, 250, 1)];
const REQUESTS_AT_ONCE: usize = 8;
const EDITS: u32 = 10;
const MINUTE: Duration = Duration::from_secs(60);
const TIME_LIMIT: Duration = Duration::from_secs(1200);

fn main() -> Result<()> {
    valkey_operator_pki::install_provider();
    let limit = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit })?;
    let mut arguments = std::env::args().skip(1);
    let operator =
        PathBuf::from(arguments.next().context("run this through `cargo xtask bench scale`")?);
    let chosen = arguments.map(|size| Ok(serde_json::from_str(&format!("[{size}]"))?));
    let chosen: Vec<_> = chosen.collect::<Result<_>>()?;
    for &(clusters, shards, replicas) in if chosen.is_empty() { &SIZES[..] } else { &chosen } {
        println!("{clusters} x shards: {shards}, replicas: {replicas}");
        // The pods' servers end with it.
        tokio::runtime::Runtime::new()?.block_on(measure(&operator, clusters, shards, replicas))?;
    }
    Ok(())
}

async fn measure(program: &Path, count: usize, shards: u16, replicas: u8) -> Result<()> {
    let cluster = Cluster {
        mode: Mode::Cluster,
        shards,
        replicas,
        valkey: 9,
        volumes: false,
        sentinel: false,
    };
    let model = settled_snapshot_of(cluster).ok().context("the model forms no cluster")?;
    println!("    the model has formed one in {:.0?} of its own time", model.now);

    let api = ApiServer::start().await?;
    let (clusters, sets) = (api.of::<ValkeyCluster>(), api.of::<StatefulSet>());
    let operator = Operator::start(program, &api)?;
    let spec =
        json!({"shards": shards, "replicas": replicas, "scheduling": {"balancePrimaries": false}});
    let create = async |number| {
        let cluster = ValkeyCluster::new(&format!("db{number}"), from_value(spec.clone())?);
        clusters.create(&Default::default(), &cluster).await?;
        anyhow::Ok(())
    };
    let phase = Phase::begin(&api, &operator)?;
    stream::iter(0..count)
        .map(create)
        .buffer_unordered(REQUESTS_AT_ONCE)
        .try_collect::<()>()
        .await?;
    let wanted = count * usize::from(shards);
    until(async || Ok(sets.list_metadata(&Default::default()).await?.items.len() == wanted))
        .await?;
    phase.show("creating the objects")?;

    let phase = Phase::begin(&api, &operator)?;
    let servers = pods::start(&api, model).await?;
    until(async || Ok(ready(&clusters).await? == count)).await?;
    phase.show("until all are Ready")?;
    sleep(MINUTE / 3).await;
    let phase = Phase::begin(&api, &operator)?;
    sleep(MINUTE).await;
    phase.show("a settled minute")?;
    println!(
        "    the slowest of {EDITS} edits is seen after {:.2?}",
        slowest_edit(&clusters).await?
    );

    operator.stop().await?;
    let operator = Operator::start(program, &api)?;
    let phase = Phase::begin(&api, &operator)?;
    servers.forget_who_was_asked();
    until(async || Ok(servers.were_all_asked())).await?;
    phase.show("until a new leader has reached every pod")?;
    let ready = ready(&clusters).await?;
    ensure!(ready == count, "under the new leader, only {ready} are Ready");
    let log = std::fs::read_to_string(api.file("operator.log"))?;
    ensure!(!log.contains("standing by"), "a leader has lost its lease");
    operator.stop().await
}

/// Like a failover, such an edit needs a look at the cluster and no turn.
async fn slowest_edit(clusters: &Api<ValkeyCluster>) -> Result<Duration> {
    let mut slowest = Duration::ZERO;
    for number in 1..=EDITS {
        let edit = Patch::Merge(json!({"spec": {"auth": {"overlapSeconds": 600 + number}}}));
        let edited = clusters.patch("db0", &Default::default(), &edit).await?;
        let began = Instant::now();
        let seen = async || clusters.get("db0").await.map(|it| it.status?.observed_generation);
        until(async || Ok(seen().await? == edited.metadata.generation)).await?;
        slowest = slowest.max(began.elapsed());
        sleep(Duration::from_secs(2)).await;
    }
    Ok(slowest)
}

async fn ready(clusters: &Api<ValkeyCluster>) -> Result<usize> {
    let statuses = clusters.list(&Default::default()).await?.into_iter().flat_map(|it| it.status);
    let conditions = statuses.flat_map(|status| status.conditions);
    Ok(conditions.filter(|it| it.type_ == condition::READY && it.status == "True").count())
}

/// Costly checks are made less often, to leave the processors to what is measured.
async fn until(mut holds: impl AsyncFnMut() -> Result<bool>) -> Result<()> {
    let began = Instant::now();
    loop {
        let asked = Instant::now();
        if holds().await? {
            return Ok(());
        }
        ensure!(began.elapsed() < TIME_LIMIT, "still waiting after {TIME_LIMIT:?}");
        sleep((asked.elapsed() * 5).max(Duration::from_millis(200))).await;
    }
}

struct Phase<'a> {
    api: &'a ApiServer,
    operator: &'a Operator,
    began: Instant,
    processor: Duration,
    requests: usize,
}

impl<'a> Phase<'a> {
    fn begin(api: &'a ApiServer, operator: &'a Operator) -> Result<Self> {
        let (processor, requests) = (operator.usage()?.processor, api.operators_requests()?.len());
        Ok(Self { api, operator, began: Instant::now(), processor, requests })
    }

    fn show(self, what: &str) -> Result<()> {
        let (time, usage) = (self.began.elapsed(), self.operator.usage()?);
        let requests = self.api.operators_requests()?.split_off(self.requests);
        println!(
            "    {what}: {time:.1?}; {:.0} millicores; {} API requests besides watches and the lease; {} MiB resident, at most {}; {} open files",
            (usage.processor - self.processor).div_duration_f64(time) * 1000.0,
            requests.len(),
            usage.resident_kib >> 10,
            usage.peak_kib >> 10,
            usage.open_files
        );
        let mut counts = BTreeMap::<_, usize>::new();
        requests.into_iter().for_each(|request| *counts.entry(request).or_default() += 1);
        println!("        {counts:?}");
        Ok(())
    }
}
