//! What a backup or restore Job runs. It finds the servers by itself, so Kubernetes can retry it while no operator runs.

mod backup;
mod catalog;
mod check;
mod earlier;
mod files;
mod follow;
mod functions;
mod layout;
mod manifest;
mod parallel;
mod progress;
mod restore;
mod retention;
mod serve;
mod store;

use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use rustix::fs::Mode;
use rustix::process::umask;
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::spawn_blocking;
use valkey_operator_contract::job::{self, Refusal, Report, Task, Work};
use valkey_operator_contract::{UMASK, path};

use crate::layout::Valkey;
use crate::manifest::Series;
use crate::store::{Credentials, Folder};

/// Kubernetes copies this file into the pod's status, where the operator reads it.
const TERMINATION_LOG: &str = "/dev/termination-log";

const CLEANUP: Duration = Duration::from_secs(5);

/// Set on `SIGTERM`.
static MUST_STOP: AtomicBool = AtomicBool::new(false);

#[tokio::main(worker_threads = 2)]
async fn main() {
    tracing_subscriber::fmt()
        .with_ansi(false)
        .with_target(false)
        .with_env_filter("warn,fred=off,valkey_backup=info,valkey_operator_copier=info")
        .init();
    valkey_operator_pki::install_provider();
    umask(Mode::from_raw_mode(UMASK as _));
    let (began, credentials) =
        (Instant::now(), Arc::new(Credentials::read(Path::new(job::CREDENTIALS))));
    let (message, code) = match until_stopped(credentials.clone()).await {
        Ok(report) => (serde_json::json!(report).to_string(), 0),
        Err(error) => (
            format!("{:.1000}", credentials.hide(&format!("{error:#}"))),
            if error.is::<Refusal>() { job::REFUSED } else { 1 },
        ),
    };
    tracing::info!(seconds = began.elapsed().as_secs_f32(), peak_kib = peak_memory(), "{message}");
    if Path::new(TERMINATION_LOG).exists() {
        let _already_logged = std::fs::write(TERMINATION_LOG, message);
    }
    // Returning would wait for threads that a signal has left at work.
    std::process::exit(code)
}

/// Streams are read on plain threads, which call into the runtime for the rest.
async fn until_stopped(credentials: Arc<Credentials>) -> Result<Report> {
    let mut terminate = signal(SignalKind::terminate())?;
    let task: Task =
        serde_json::from_str(&std::env::var(job::TASK).context(job::TASK)?).context(job::TASK)?;
    let open =
        |store| Folder::open(store, &task.folder, task.has_credentials.then_some(&credentials));
    let folder = task.store.as_ref().map(open).transpose()?;
    let written = folder.clone().filter(|_| matches!(task.work, Work::Backup { .. }));
    // The copier first finishes its batch, so that the next one can go on from there.
    let grace = if matches!(task.work, Work::Copy(_)) { CLEANUP } else { Duration::ZERO };
    let stopped = async {
        terminate.recv().await;
        MUST_STOP.store(true, Ordering::Relaxed);
        tokio::time::sleep(grace).await;
    };
    let outcome = tokio::select! {
        outcome = spawn_blocking(move || run(&task, folder.as_ref(), &credentials)) => outcome?,
        () = stopped => Err(anyhow!(job::STOPPED)),
    };
    if let Some(folder) = written.filter(|_| outcome.is_err()) {
        let _the_store_may_be_down =
            tokio::time::timeout(CLEANUP, spawn_blocking(move || backup::give_up(&folder))).await;
    }
    outcome
}

fn run(task: &Task, folder: Option<&Folder>, credentials: &Credentials) -> Result<Report> {
    let folder = || folder.context("the task names no store");
    let valkey = Valkey::new(&task.host, task.port);
    match &task.work {
        Work::Backup { origin, keep, manual_keep, spared, recorded, must_exist } => {
            let folder = folder()?;
            if let Some(report) = earlier::find(folder, *must_exist)? {
                return Ok(report);
            }
            let series = Series { scheduled: keep.is_some(), manual_keep: *manual_keep };
            let manifest = backup::take(&valkey, folder, origin, series)?;
            let mut report = manifest.report();
            if let Some(Err(error)) = keep.or(*manual_keep).map(|keep| {
                retention::prune(
                    folder,
                    &manifest,
                    keep.into(),
                    spared,
                    recorded,
                    &mut report.removed,
                )
            }) {
                report.retention_error =
                    Some(format!("{:.300}", credentials.hide(&format!("{error:#}"))));
            }
            Ok(report)
        }
        Work::Restore { files, target, id: _ } => restore::run(&valkey, folder()?, files, *target),
        Work::Check { files, server, subject: _ } => {
            let mut agent = Command::new(Path::new(path::AGENT).join(path::AGENT_PROGRAM));
            agent.arg("exec-server");
            check::run(folder()?, files, server, (agent, Path::new(job::SCRATCH)))
        }
        Work::Copy(copy) => follow::copy(&valkey, copy, &MUST_STOP),
        Work::Compare { copy, compares_keys, request: _ } => {
            follow::compare(&valkey, copy.as_deref(), *compares_keys)
        }
        Work::Serve => serve::run(folder()?, credentials),
    }
}

fn peak_memory() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    status
        .lines()
        .find_map(|line| line.strip_prefix("VmHWM:"))?
        .split_whitespace()
        .next()?
        .parse()
        .ok()
}
