//! Starts the server, starts it again when it dies, and stops it on SIGTERM.

use std::pin::pin;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, bail};
use rustix::fs::Mode;
use tokio::signal::unix::{Signal, SignalKind, signal};
use valkey_operator_contract::{Phase, UMASK};
use valkey_topology::NodeView;
use valkey_topology::guard::{Admission, DataState, PromotionKind, Start};

use crate::agent::Agent;
use crate::crash::Damage;
use crate::notes::Aof;
use crate::process::{Exit, Process};
use crate::tend::Tender;
use crate::users::Users;
use crate::{access, crash, data_dir, endpoints, nodes_file, render, source, start, stop, tune};

/// The kubelet's back-off reaches minutes, so the agent restarts the server itself, after these
/// pauses. When they run out it exits, which puts the server's last words in the pod's status.
const RESTART_PAUSES_MS: [u64; 5] = [0, 0, 100, 300, 1000];
/// A server that ran this long had started successfully.
pub const HEALTHY_RUN: Duration = Duration::from_secs(10);

pub async fn run() -> Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    rustix::process::umask(Mode::from_raw_mode(UMASK as _));
    let agent = Agent::open()?;
    endpoints::serve(&agent.pod, &agent.board).await?;
    std::thread::spawn({
        let agent = agent.clone();
        move || keep_house(&agent)
    });

    let (mut damage, mut last_crash, mut failures) = (None, None, 0);
    loop {
        let (start, promotion) = tokio::select! {
            cleared = start::clear(&agent, damage) => cleared?,
            _ = terminate.recv() => return Ok(()),
        };
        let started = Instant::now();
        let Some(exit) =
            serve(&agent, &start, promotion, last_crash.take(), &mut terminate).await?
        else {
            return Ok(());
        };

        damage = crash::damage(&exit.last_lines, agent.data.files().has_valkey_9_header());
        // A source that does not answer INFO can send a snapshot that would crash every later start too.
        if agent.mounted().config.source.is_some() && crash::has_too_few_databases(&exit.last_lines)
        {
            agent.data.discard_snapshot();
        }
        let cause = match damage {
            Some(Damage::NewerFormat) => {
                "its files were written by a later version of Valkey than this image has".to_owned()
            }
            _ if crash::replays_a_missing_database(&exit.last_lines) => format!(
                "its append-only file was written with {} databases, and uses one that the settings \
                 leave out; allow that many again, and run BGREWRITEAOF before you lower the number",
                agent.data.notes().databases.unwrap_or_default()
            ),
            _ if exit.was_killed_for_room => {
                "it has dropped its old copy, to make room for a full sync".to_owned()
            }
            _ => format!(
                "valkey-server ended ({}) {}",
                exit.status,
                crash::summary(&exit.last_lines)
            ),
        };
        tracing::warn!("{cause}");
        agent.board.enter(Phase::Deciding, Some(cause.clone()));
        agent.board.set_unready(Some("the server is not running".to_owned()));
        failures = if started.elapsed() > HEALTHY_RUN { 0 } else { failures + 1 };
        let Some(&pause) = RESTART_PAUSES_MS.get(failures) else { bail!(cause) };
        last_crash = Some(cause);
        tokio::time::sleep(Duration::from_millis(pause)).await;
    }
}

/// On a thread of its own, so that a hung disk stalls neither the probes nor the fence.
fn keep_house(agent: &Agent) {
    data_dir::close_to_others(&agent.data.path);
    loop {
        let disk = agent.data.usage().filter(|_| agent.pod.persistent);
        let set_aside = agent.data.set_aside_folder();
        {
            let status = &mut agent.board.lock().status;
            (status.disk, status.set_aside) = (disk, set_aside);
        }
        std::thread::sleep(Duration::from_secs(1));
        agent.refresh_mounted();
        agent.data.save();
        nodes_file::keep_copy(&agent.data);
    }
}

/// Runs the server once. Returns its exit, unless it was asked to stop.
async fn serve(
    agent: &Agent,
    start: &Start,
    promotion: PromotionKind,
    last_crash: Option<String>,
    terminate: &mut Signal,
) -> Result<Option<Exit>> {
    tracing::info!(rule = ?start, "starting the server");
    let (mounted, serves_replicas) = (agent.mounted(), Admission::at(start) == Admission::Admitted);
    let credentials = access::credentials(&agent.pod.run, &mounted, None)?;
    agent.data.set_aside(agent.data.files().role_unconfirmed(&agent.settings()))?;
    let loading = agent.data.files().loading(&agent.settings(), mounted.config.replication_mode);
    let config = render::server_config(&agent.pod, &mounted, &agent.settings(), credentials, start)
        + &render::lines(loading.during);
    std::fs::write(agent.pod.server_config_file(), config)
        .context("cannot write the server's configuration")?;
    let users = Users::write(&agent.pod.acl_file(), &mounted, serves_replicas)?;
    agent.data.notes().complete = false;
    agent.data.save();
    {
        let status = &mut agent.board.lock().status;
        (status.serves_replicas, status.tenure, status.hung) = (serves_replicas, None, false);
        // Users on trial are given to it only once it runs.
        let revision =
            mounted.config.unverified_users.is_empty().then(|| mounted.config.revision.clone());
        (status.revision, status.certificate) = (revision.unwrap_or_default(), None);
    }
    agent.board.enter(Phase::Running, last_crash);

    let mut process = Process::spawn(&agent.pod)?;
    let tender = Tender::new(agent, mounted, users, start, promotion, loading.afterwards);
    let (views, log) = (tender.views(), process.log.clone());
    let mut tending = pin!(tender.run());
    tokio::select! {
        () = process.ended() => return process.finish().await.map(Some),
        () = agent.lacks_room_to_sync.notified() => {
            process.kill();
            return Ok(Some(Exit { was_killed_for_room: true, ..process.finish().await? }));
        }
        _ = terminate.recv() => agent.board.enter(Phase::Stopping, None),
        never = tune::run(agent) => match never {},
        never = source::watch(agent, views.clone(), log) => match never {},
        never = &mut tending => match never {},
    }
    tokio::select! {
        () = process.ended() => {}
        () = stop::prepare(agent, views.clone()) => process.terminate(),
        never = &mut tending => match never {},
    }

    // File times come from a coarser clock.
    let asked_at = SystemTime::now() - Duration::from_millis(50);
    // It may wait for a replica first, and the fence must hold meanwhile.
    tokio::select! {
        () = process.stopped() => {}
        never = &mut tending => match never {},
    }
    let stopped_cleanly = process.finish().await?.status.success() && views.borrow().is_some();
    // With cluster mode off, only these notes tell a primary's files from those of one that has fallen behind.
    let had_everything = !agent.mounted().config.replication_mode
        || agent.board.status().files == Some(DataState::CleanShutdown)
        || views.borrow().as_ref().is_some_and(NodeView::owns_slots);
    let kept_aof = agent.settings().uses_aof()
        && views.borrow().as_ref().is_some_and(|view| view.info.persistence.aof);
    let is_saved = kept_aof || agent.data.files().has_snapshot_since(asked_at);
    agent.data.notes().complete = stopped_cleanly && had_everything && is_saved;
    if stopped_cleanly && kept_aof && agent.data.notes().aof == Aof::Superseded {
        // Its first rewrite has ended since the last look.
        agent.data.notes().aof = Aof::Current;
    }
    agent.data.save();
    nodes_file::keep_copy(&agent.data);
    Ok(None)
}
