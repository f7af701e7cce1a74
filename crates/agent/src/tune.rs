//! Changes the running server's settings, after trying them on a scratch server.
//!
//! That server catches a bad setting before it can crash anything. It also knows what no listing
//! tells: the default of a setting that was removed, and which ones need a restart.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::fs;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::process::Stdio;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tokio::process::Command;
use tokio::time::{sleep, timeout};
use valkey_operator_client::{Error, Node};
use valkey_operator_contract::{Outcome, Proposal, Settings, Trial};
use valkey_topology::guard::Start;

use crate::agent::Agent;
use crate::{access, crash, fence, render};

const PATIENCE: Duration = Duration::from_secs(20);
/// Two turns of the server's timer.
const AFTERMATH: Duration = Duration::from_millis(200);
const ATTEMPTS: usize = 3;
/// How long a server that is failing to start gets to say why.
const LAST_WORDS: Duration = Duration::from_millis(500);

pub async fn run(agent: &Agent) -> Infallible {
    let mut proposals = agent.board.proposal.subscribe();
    loop {
        let next =
            proposals.wait_for(Option::is_some).await.ok().and_then(|proposal| proposal.clone());
        let Some(proposal) = next else { continue };
        let outcome = persistently(agent, &proposal).await;
        tracing::info!(?outcome, "tried new settings");
        agent.board.lock().status.trial =
            Some(Trial { settings: proposal.settings.digest(), outcome });
        agent
            .board
            .proposal
            .send_if_modified(|waiting| waiting.take_if(|waiting| *waiting == proposal).is_some());
    }
}

/// Settings that cannot be tried are left to a roll, whose first replica tries them for real.
async fn persistently(agent: &Agent, proposal: &Proposal) -> Outcome {
    for _ in 0..ATTEMPTS {
        match timeout(PATIENCE, consider(agent, proposal))
            .await
            .context("the scratch server did not answer")
            .flatten()
        {
            Ok(outcome) => return outcome,
            Err(error) => tracing::warn!("cannot try the new settings: {error:#}"),
        }
        sleep(Duration::from_secs(1)).await;
    }
    not_live()
}

async fn consider(agent: &Agent, proposal: &Proposal) -> Result<Outcome> {
    let (server, address) = start_scratch_server(agent, &proposal.settings)?;
    let access = agent.mounted().access.clone();
    let has_started = AtomicBool::new(false);
    let comparison = async {
        let scratch = loop {
            match Node::connect(address, &access, PATIENCE).await {
                Err(Error::Refused) => sleep(Duration::from_millis(10)).await,
                Err(Error::Denied(why) | Error::Transport(why)) => {
                    // If it is failing to start, it says more in a moment.
                    sleep(LAST_WORDS).await;
                    return Ok(Outcome::Refused(format!(
                        "the operator could not connect to it ({why})"
                    )));
                }
                outcome => break outcome?,
            }
        };
        // Also waits for the modules to load.
        scratch.call("PING", [""; 0]).await?;
        has_started.store(true, Ordering::Relaxed);
        // A new connection would be refused by a server that is full, just when `maxclients` is to be raised.
        let live = agent.server.borrow().clone().context("the server does not answer")?;
        compare(agent, proposal, &scratch, &live).await
    };
    // A server that fails while it loads a module has been listening, so its own words come first.
    let comparison = async {
        let outcome = comparison.await;
        if outcome.is_err() {
            sleep(LAST_WORDS).await;
        }
        outcome
    };
    tokio::select! {
        output = server.wait_with_output() => if has_started.load(Ordering::Relaxed) { Ok(not_live()) } else { refusal(&output?) },
        outcome = comparison => outcome,
    }
}

fn not_live() -> Outcome {
    Outcome::NeedsRestart("these settings".to_owned())
}

/// It is killed when dropped.
fn start_scratch_server(
    agent: &Agent,
    settings: &Settings,
) -> Result<(tokio::process::Child, SocketAddr)> {
    let folder = agent.pod.scratch_folder();
    let _none_at_first = fs::remove_dir_all(&folder);
    fs::create_dir(&folder)?;
    let client = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let bus = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let address = client.local_addr()?;
    let mut apart = vec![
        ("bind", address.ip().to_string()),
        ("port", "0".to_owned()),
        ("tls-port", address.port().to_string()),
        ("cluster-port", bus.local_addr()?.port().to_string()),
        ("dir", folder.display().to_string()),
    ];
    apart.extend(
        settings
            .get(&["unixsocket"])
            .map(|_| ("unixsocket", folder.join("socket").display().to_string())),
    );
    let (pod, mounted) = (&agent.pod, agent.mounted());
    let credentials = access::credentials(&folder, &mounted, None)?;
    let config = render::server_config(pod, &mounted, settings, credentials, &Start::AsPrimary)
        + &render::lines(apart);
    fs::write(folder.join("valkey.conf"), config)?;
    drop((client, bus));
    let mut command = Command::new("valkey-server");
    command
        .arg(folder.join("valkey.conf"))
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    Ok((command.kill_on_drop(true).spawn()?, address))
}

fn refusal(output: &std::process::Output) -> Result<Outcome> {
    let text = String::from_utf8_lossy(&output.stdout) + String::from_utf8_lossy(&output.stderr);
    let why =
        format!("{:.600}", crash::summary(&text.lines().map(str::to_owned).collect::<Vec<_>>()));
    let lower = why.to_lowercase();
    ensure!(
        output.status.code().is_some() && !lower.contains("address already in use"),
        "the scratch server ended ({}) {why}",
        output.status
    );
    let is_unknown = lower.contains("bad directive") || lower.contains("module");
    Ok(if is_unknown { Outcome::Unsupported(why) } else { Outcome::Refused(why) })
}

async fn compare(
    agent: &Agent,
    proposal: &Proposal,
    scratch: &Node,
    live: &Node,
) -> Result<Outcome> {
    let (old, new) = (agent.settings(), &proposal.settings);
    if !old.modules().eq(new.modules()) {
        return Ok(Outcome::NeedsRestart("the list of modules".to_owned()));
    }
    if old.get(&["unixsocket"]) != new.get(&["unixsocket"]) {
        return Ok(Outcome::NeedsRestart("unixsocket".to_owned()));
    }
    let is_elsewhere = |name: &&str| {
        *name == "unixsocket" || fence::SETTINGS.iter().any(|(names, _)| names.contains(name))
    };
    let (mut forth, mut back) = (Vec::new(), Vec::new());
    for name in
        old.names().chain(new.names()).filter(|name| !is_elsewhere(name)).collect::<BTreeSet<_>>()
    {
        let (wanted, present) = tokio::try_join!(scratch.setting(name), live.setting(name))?;
        if let Some((wanted, present)) =
            wanted.zip(present).filter(|(wanted, present)| wanted != present)
        {
            forth.push((name, wanted));
            back.push((name, present));
        }
    }
    // The scratch server started with the new values, so it goes back first to make the very same change.
    while let Err(error) = change(scratch, &back).await {
        let blamed =
            |why: &str| forth.iter().position(|(name, _)| why.contains(&format!("'{name}'")));
        match &error {
            // One setting under both of its names.
            Error::Server(why)
                if why.contains("duplicate")
                    && let Some(index) = blamed(why) =>
            {
                _ = (forth.remove(index), back.remove(index))
            }
            Error::Server(why) if let Some(index) = blamed(why) => {
                return Ok(Outcome::NeedsRestart(forth[index].0.to_owned()));
            }
            _ => return Err(error.into()),
        }
    }
    change(scratch, &forth).await?;
    if proposal.apply {
        let mut suspicion = Suspicion(Some((agent, new)));
        let outcome = change(live, &forth).await;
        if outcome.as_ref().is_err_and(|error| !error.keeps_connection()) {
            return Ok(not_live());
        }
        suspicion.0 = None;
        outcome?;
        // An append-only file from an earlier time is on disk until the new one is written.
        agent.data.notes().aof_behind |= new.uses_aof() && !old.uses_aof();
        agent.adopt(new.clone());
    }
    Ok(Outcome::Live)
}

/// Succeeds if the server takes the values and lives on.
async fn change(server: &Node, values: &[(&str, String)]) -> Result<(), Error> {
    if values.is_empty() {
        return Ok(());
    }
    server
        .configure(&values.iter().map(|(name, value)| (*name, value.as_str())).collect::<Vec<_>>())
        .await?;
    sleep(AFTERMATH).await;
    server.call("PING", [""; 0]).await.map(drop)
}

/// The trial is dropped when the server dies. This then blames the settings, so that its next run is spared them.
struct Suspicion<'a>(Option<(&'a Agent, &'a Settings)>);

impl Drop for Suspicion<'_> {
    fn drop(&mut self) {
        if let Some((agent, settings)) = self.0 {
            agent.board.lock().status.trial =
                Some(Trial { settings: settings.digest(), outcome: not_live() });
            agent.board.proposal.send_replace(None);
        }
    }
}
