//! Changes the running server's settings, after trying them on a scratch server.
//!
//! That server catches a bad setting before it can crash anything. It also knows what no listing
//! tells: the default of a setting that was removed, and which ones need a restart.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::time::{sleep, timeout};
use valkey_operator_agent_core::RESTRICTED_SETTINGS;
use valkey_operator_client::{Error, Node};
use valkey_operator_contract::{DryRun, DryRunRequest, Outcome, Settings};

use crate::agent::Agent;
use crate::scratch::{TIMEOUT, not_live, rehearse};

/// Two turns of the server's timer.
const AFTERMATH: Duration = Duration::from_millis(200);
const ATTEMPTS: usize = 3;

pub async fn run(agent: &Agent) -> Infallible {
    let mut requests = agent.dry_run_request.subscribe();
    loop {
        let next =
            requests.wait_for(Option::is_some).await.ok().and_then(|request| request.clone());
        let Some(request) = next else { continue };
        let outcome = persistently(async || consider(agent, &request).await).await;
        tracing::info!(?outcome, "tried new settings");
        agent.report().dry_run = Some(DryRun { settings: request.settings.digest(), outcome });
        agent
            .dry_run_request
            .send_if_modified(|waiting| waiting.take_if(|waiting| *waiting == request).is_some());
    }
}

/// Settings that cannot be tried are left to a rolling update, whose first replica tries them for real.
///
/// A refusal stands until the settings change, so it is checked by a second attempt.
async fn persistently(mut attempt: impl AsyncFnMut() -> Result<Outcome>) -> Outcome {
    let mut refusal = None;
    for _ in 0..ATTEMPTS {
        match timeout(TIMEOUT, attempt())
            .await
            .context("the scratch server did not answer")
            .flatten()
        {
            Ok(outcome @ (Outcome::Refused(_) | Outcome::Unsupported(_))) if refusal.is_none() => {
                refusal = Some(outcome);
            }
            Ok(outcome) => return outcome,
            Err(error) => {
                tracing::warn!("cannot try the new settings: {error:#}");
                sleep(Duration::from_secs(1)).await;
            }
        }
    }
    refusal.unwrap_or_else(not_live)
}

async fn consider(agent: &Agent, request: &DryRunRequest) -> Result<Outcome> {
    rehearse(&agent.pod, &agent.mounted(), &request.settings, async |scratch| {
        // A new connection would be refused by a server that is full, just when `maxclients` is to be raised.
        let live = agent.server.borrow().clone().context("the server does not answer")?;
        compare(agent, request, scratch, &live).await
    })
    .await
}

async fn compare(
    agent: &Agent,
    request: &DryRunRequest,
    scratch: &Node,
    live: &Node,
) -> Result<Outcome> {
    let (old, new) = (agent.settings(), &request.settings);
    if !old.modules().eq(new.modules()) {
        return Ok(Outcome::NeedsRestart("the list of modules".to_owned()));
    }
    if old.get(&["unixsocket"]) != new.get(&["unixsocket"]) {
        return Ok(Outcome::NeedsRestart("unixsocket".to_owned()));
    }
    let is_elsewhere = |name: &&str| {
        *name == "unixsocket" || RESTRICTED_SETTINGS.iter().any(|(names, _)| names.contains(name))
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
    // `appendonly` would write an empty file over the one that it has not read.
    if request.apply && !agent.core().status(agent.now()).has_unloaded_files {
        let mut suspicion = Suspicion(Some((agent, new)));
        let outcome = change(live, &forth).await;
        if outcome.as_ref().is_err_and(|error| !error.keeps_connection()) {
            return Ok(not_live());
        }
        suspicion.0 = None;
        outcome?;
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

/// The dry run is dropped when the server dies. This then blames the settings, so that its next run is spared them.
struct Suspicion<'a>(Option<(&'a Agent, &'a Settings)>);

impl Drop for Suspicion<'_> {
    fn drop(&mut self) {
        if let Some((agent, settings)) = self.0 {
            agent.report().dry_run =
                Some(DryRun { settings: settings.digest(), outcome: not_live() });
            agent.dry_run_request.send_replace(None);
        }
    }
}

#[cfg(test)]
mod tests {
    use anyhow::anyhow;

    use super::*;

    async fn verdict(attempts: &[Option<Outcome>]) -> Outcome {
        let mut attempts = attempts.iter().cloned();
        persistently(async || attempts.next().unwrap().ok_or_else(|| anyhow!("no dry run"))).await
    }

    #[tokio::test]
    async fn a_refusal_stands_unless_another_attempt_succeeds() {
        let refused = || Outcome::Refused("bad".to_owned());
        assert_eq!(verdict(&[Some(refused()), Some(Outcome::Live)]).await, Outcome::Live);
        assert_eq!(verdict(&[Some(refused()), Some(refused())]).await, refused());
        assert_eq!(verdict(&[None, None, Some(refused())]).await, refused());
        assert_eq!(verdict(&[None, None, None]).await, not_live());
    }
}
