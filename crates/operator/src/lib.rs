//! The controller: it observes, hands the snapshot to a pipeline, applies the plan and reports.
//!
//! It decides nothing itself. To add a decision, insert a stage and run the same operator:
//!
//! ```no_run
#![doc = include_str!("../examples/custom_stage.rs")]
//! ```

mod added_metadata;
#[doc(hidden)]
pub mod admission;
mod backups;
mod compat;
mod controller;
mod credentials;
mod events;
mod execute;
mod health;
pub mod inspect;
mod job_progress;
mod kubernetes;
mod lease;
mod links;
mod metrics;
mod observe;
mod options;
mod pass;
mod preflight;
mod protection;
mod report;
mod telemetry;
mod turns;
mod watches;
mod workers;

use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, Result};
use clap::Parser;
use futures::FutureExt;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};

pub use {valkey_operator_plan as plan, valkey_operator_reconcile as reconcile};

use crate::controller::{Shared, Stop};
use crate::kubernetes::Clients;
use crate::lease::Lease;
use crate::options::Options;
use crate::reconcile::Pipeline;

/// The whole program: reads flags and environment, and runs `pipeline` until it is told to stop.
pub fn main(pipeline: Pipeline) -> ExitCode {
    valkey_operator_pki::install_provider();
    let options = Options::parse();
    let traces = telemetry::start(&options);
    raise_open_file_limit();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let outcome =
        runtime.map_err(Into::into).and_then(|runtime| runtime.block_on(run(options, pipeline)));
    let _the_collector_may_be_down =
        traces.map(|traces| traces.shutdown_with_timeout(std::time::Duration::from_secs(2)));
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            tracing::error!("{error:#}");
            ExitCode::FAILURE
        }
    }
}

/// Each pod takes two sockets, and some container runtimes start with a soft limit of 1,024.
fn raise_open_file_limit() {
    let limit = getrlimit(Resource::Nofile);
    if let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit }) {
        tracing::warn!("cannot raise the limit of open files: {error}");
    }
}

async fn run(options: Options, pipeline: Pipeline) -> Result<()> {
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let stop = async move {
        tokio::select! { _ = terminate.recv() => (), _ = interrupt.recv() => () }
    };
    let stop = stop.boxed().shared();

    let ready = health::serve(options.health_port).await?;
    let config = kube::Config::infer().await.context("cannot configure a Kubernetes client")?;
    // The work has other clients, so that no renewal waits for a handshake with a busy API server.
    let client = kube::Client::try_from(config.clone())?;
    tokio::select! {
        outcome = preflight::check(&client, &options) => outcome?,
        () = stop.clone() => return Ok(()),
    }
    if options.compat {
        compat::install_crds(&client).await?;
    }
    let metrics = Arc::new(metrics::Metrics::default());
    if options.metrics_port != 0 && !options.compat {
        health::serve_metrics(options.metrics_port, metrics.clone()).await?;
    }
    ready.set();

    let mut lease = Lease::new(client, &options);
    let (options, pipeline) = (Arc::new(options), Arc::new(pipeline));
    loop {
        tokio::select! {
            () = lease.acquire() => tracing::info!("leading"),
            () = stop.clone() => return Ok(()),
        }
        metrics.leader.set(1);
        let work =
            lead(config.clone(), options.clone(), pipeline.clone(), metrics.clone(), stop.clone());
        // Another replica may lead meanwhile, so all that was seen is dropped with the work.
        match workers::run_until(work, lease.hold()).await? {
            Ok(stopped) => break stopped?,
            Err(why) => tracing::warn!("standing by: {why}"),
        }
        metrics.leader.set(0);
        metrics.retain(|_| false);
    }
    lease.release().await;
    tracing::info!("stopped");
    Ok(())
}

/// Returns after `stop`.
async fn lead(
    config: kube::Config,
    options: Arc<Options>,
    pipeline: Arc<Pipeline>,
    metrics: Arc<metrics::Metrics>,
    stop: Stop,
) -> Result<()> {
    let Clients { usual: client, evictor } = kubernetes::clients(config)?;
    if options.compat {
        compat::run(client, &options, stop).await;
    } else {
        let shared = Shared { pipeline, metrics, evictor, queues: Arc::default() };
        controller::run(client, &options, shared, stop).await;
    }
    Ok(())
}
