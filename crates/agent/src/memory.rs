//! Measures the memory of the server and its fork, and does what the [`ForkGuard`] says.
//!
//! It reads the processes' own figures, which are there under any container runtime.

use std::convert::Infallible;
use std::fs;
use std::net::IpAddr;
use std::sync::Arc;

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, getpgid, getpid, kill_process};
use tokio::time::sleep;
use valkey_operator_agent_core::fork_guard::{ForkGuard, MemoryUse, PAUSE, Relief};
use valkey_operator_agent_core::stuck_clients::{self, StuckClientChecks};
use valkey_operator_client::Node;
use valkey_operator_contract::{MemoryPressure, port, user};

use crate::agent::Agent;
use crate::{cgroup, peers};

pub async fn guard(agent: &Agent, server: Pid) -> Infallible {
    let (mut guard, mut primary) = (ForkGuard::new(agent.pod.memory_bytes), None);
    let mut checks = StuckClientChecks::default();
    loop {
        // The kernel walks every page for this.
        let measured = tokio::task::spawn_blocking(move || measure(server)).await;
        let (memory, forks) =
            measured.unwrap_or((MemoryUse { bytes: 0, has_fork: false }, Vec::new()));
        let stall_timeout = agent.mounted().config.stall_timeout();
        let (relief, interval) = guard.after(memory, agent.now().elapsed, stall_timeout);
        let outcome = match relief {
            Some(Relief::KillFork) => {
                tracing::warn!(
                    bytes = memory.bytes,
                    "killing the server's fork, which does not end within the memory limit"
                );
                agent.note_memory_pressure(MemoryPressure::ForkKilled);
                // Valkey counts this signal as no failure of the disk, and so goes on taking writes.
                forks.into_iter().for_each(|fork| _ = kill_process(fork, Signal::USR1));
                Ok(())
            }
            Some(Relief::PauseWrites) => {
                agent.note_memory_pressure(MemoryPressure::WritesPaused);
                checks.note_pause(agent.now().elapsed);
                async { Ok(connect(agent, &mut primary).await?.pause_writes(PAUSE).await?) }.await
            }
            Some(Relief::ResumeWrites) => {
                async { Ok(connect(agent, &mut primary).await?.resume_writes().await?) }.await
            }
            // The first pause must not wait for a handshake.
            None if memory.has_fork => connect(agent, &mut primary).await.map(drop),
            None => Ok(()),
        };
        // In a task of its own, because the next measurement must not wait for a long list.
        if checks.take_due(agent.now().elapsed)
            && let Ok(node) = connect(agent, &mut primary).await
        {
            tokio::spawn(async move {
                node.disconnect_stuck(stuck_clients::IDLE, user::is_internal).await
            });
        }
        primary.take_if(|_| outcome.is_err() || !memory.has_fork);
        sleep(interval).await;
    }
}

/// To the server that takes this one's writes from clients. An outside primary is not ours to pause.
async fn connect(agent: &Agent, kept: &mut Option<(IpAddr, Arc<Node>)>) -> Result<Arc<Node>> {
    let source = agent.core().view().and_then(|view| view.info.source.clone());
    let is_outside =
        agent.mounted().config.source.as_ref().map(|outside| &outside.endpoint) == source.as_ref();
    let Some(ip) = source
        .filter(|source| source.port == port::TLS && !is_outside)
        .and_then(|source| source.ip())
    else {
        return agent.server.borrow().clone().context("the server does not answer");
    };
    let node = match kept.take().filter(|(known, _)| *known == ip) {
        Some((_, node)) => node,
        None => Arc::new(peers::connect(&agent.mounted(), ip).await?),
    };
    Ok(kept.insert((ip, node)).1.clone())
}

/// The server leads a process group, so the others in it are its forks.
fn measure(server: Pid) -> (MemoryUse, Vec<Pid>) {
    let names =
        fs::read_dir("/proc").into_iter().flatten().flatten().map(|entry| entry.file_name());
    let all = names.filter_map(|name| Pid::from_raw(name.to_str()?.parse().ok()?));
    let forks: Vec<_> =
        all.filter(|pid| *pid != server && getpgid(Some(*pid)) == Ok(server)).collect();
    let has_fork = !forks.is_empty();
    // Without a fork no page is shared, and the cheap figure is the same.
    let (file, field) =
        if has_fork { ("smaps_rollup", "Pss_Anon:") } else { ("status", "RssAnon:") };
    let kibibytes =
        |pid: &Pid| cgroup::number(format!("/proc/{}/{file}", pid.as_raw_nonzero()), field);
    let bytes = [getpid(), server].iter().chain(&forks).filter_map(kibibytes).sum::<u64>() * 1024;
    (MemoryUse { bytes, has_fork }, forks)
}
