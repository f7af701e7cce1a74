//! The controller: it observes, hands the snapshot to a pipeline, applies the plan and reports.
//!
//! It decides nothing itself. To add a decision, insert a stage and run the same operator:
//!
//! ```no_run
#![doc = include_str!("../examples/custom_stage.rs")]
//! ```

mod agent;
mod backups;
mod controller;
mod credentials;
mod execute;
mod health;
mod kubernetes;
mod lease;
mod links;
mod observe;
mod options;
mod pass;
mod preflight;
mod report;
mod retries;
mod watches;

use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, Result};
use clap::Parser;
use futures::FutureExt;
use tokio::signal::unix::{SignalKind, signal};
use tracing_subscriber::EnvFilter;
pub use {valkey_operator_plan as plan, valkey_operator_reconcile as reconcile};

use crate::lease::Lease;
use crate::options::{LogFormat, Options};
use crate::reconcile::Pipeline;

/// The whole program: reads flags and environment, and runs `pipeline` until it is told to stop.
pub fn main(pipeline: Pipeline) -> ExitCode {
    valkey_operator_pki::install_provider();
    let options = Options::parse();
    let logs = tracing_subscriber::fmt().with_env_filter(EnvFilter::new(&options.log_filter));
    match options.log_format {
        LogFormat::Json => logs.json().flatten_event(true).with_span_list(false).init(),
        LogFormat::Text => logs.with_ansi(false).init(),
    }
    // The work is mostly waiting, so a node with many cores gains nothing from more threads.
    let runtime =
        tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build();
    match runtime.map_err(Into::into).and_then(|runtime| runtime.block_on(run(options, pipeline))) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            tracing::error!("{error:#}");
            ExitCode::FAILURE
        }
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
    let client =
        kube::Client::try_default().await.context("cannot configure a Kubernetes client")?;
    preflight::check(&client, &options).await?;
    ready.set();

    let mut lease = Lease::new(client.clone(), &options);
    tokio::select! {
        () = lease.acquire() => tracing::info!("leading"),
        () = stop.clone() => return Ok(()),
    }
    tokio::select! {
        () = controller::run(client, &options, Arc::new(pipeline), stop) => {}
        error = lease.hold() => return Err(error),
    }
    lease.release().await;
    tracing::info!("stopped");
    Ok(())
}
