//! An outside primary: how the server signs in to it, and how that goes.

use std::convert::Infallible;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::time::{sleep, timeout};
use valkey_operator_agent_core::Event;
use valkey_operator_agent_core::outside_primary::{Answer, History, field};
use valkey_operator_client::{Access, Error, Node};
use valkey_operator_contract::{Source, SourceStatus, user};
use valkey_operator_pki::{Identity, replica_client_config};
use valkey_topology::{NodeView, Position, Version};

use crate::agent::Agent;
use crate::crash;
use crate::mounted::Mounted;
use crate::process::Log;

const TIMEOUT: Duration = Duration::from_secs(2);
const INTERVAL: Duration = Duration::from_secs(1);

/// The outside primary, if the operator has pointed this server at it.
pub fn followed<'a>(mounted: &'a Mounted, view: &NodeView) -> Option<&'a Source> {
    mounted
        .config
        .source
        .as_ref()
        .filter(|source| view.info.source.as_ref() == Some(&source.endpoint))
}

/// Asks the source itself, because the server tells neither how far behind it is nor why it cannot connect.
pub async fn watch(agent: &Agent, log: Log) -> Infallible {
    let (mut connection, mut failures_before, mut history) = (None, 0, History::Unknown);
    loop {
        let mounted = agent.mounted();
        let Some(source) = &mounted.config.source else {
            (connection, agent.report().source) = (None, None);
            history = History::Unknown;
            sleep(INTERVAL).await;
            continue;
        };
        let follower =
            || agent.core().view().cloned().filter(|view| followed(&mounted, view).is_some());
        // Before the source is asked, so that our offset is never the later of the two.
        let view = follower();
        let ours = agent.core().persisted().position.clone();
        let info = ask(&mounted, source, &mut connection).await;
        let answer = match &info {
            Ok(info) => Answer::Info(info),
            Err(error) if matches!(error.downcast_ref(), Some(Error::Server(_))) => Answer::Refusal,
            Err(_) => Answer::Silence,
        };
        history = match history.after(view.as_deref(), ours.as_ref(), answer) {
            Some(history) => history,
            None => ask_to_continue(&mounted, source, ours).await,
        };
        agent.send(Event::SourceChecked { has_our_writes: history == History::Continued });

        // By then our own offset has been read again, so a server that keeps up shows no lag.
        sleep(INTERVAL).await;
        let linked = follower().filter(|view| view.info.is_linked_replica());
        let failures = failed_writes(agent).await;
        if linked.is_none() {
            failures_before = failures.unwrap_or(failures_before);
        }
        let has_diverged = failures.is_some_and(|failures| failures > failures_before);
        let theirs = info.as_deref().unwrap_or_default();
        let offset =
            field(theirs, "master_repl_offset").and_then(|offset| offset.parse::<u64>().ok());
        let may_resync = agent.core().may_resync();
        agent.report().source = Some(SourceStatus {
            endpoint: Some(source.endpoint.clone()),
            incompatibility: incompatibility(theirs, agent.settings().databases(true)).or(
                has_diverged.then(|| {
                    "this server cannot run some of its writes; its log names them".to_owned()
                }),
            ),
            needs_copier: needs_copier(theirs, agent.core().view().map(|view| view.info.version)),
            lag_bytes: offset
                .zip(linked.as_ref())
                .map(|(theirs, ours)| theirs.saturating_sub(ours.info.position.offset)),
            problem: linked.is_none().then(|| problem(source, &info, &log)).flatten(),
            keeps_copy: match &history {
                History::Broken(why) if linked.is_none() && !may_resync => Some(why.clone()),
                _ => None,
            },
        });
    }
}

fn problem(source: &Source, info: &Result<String>, log: &Log) -> Option<String> {
    let text = match info {
        Err(error) => format!("{error:#}"),
        // The real login works, so the server was refused only while it did not have that.
        Ok(_) => {
            let mut lines = log.lines();
            lines.retain(|line| !line.contains("Unable to AUTH"));
            crash::sync_complaints(&lines)?
        }
    };
    Some(source.hide_passwords(&text))
}

/// For a source that refuses `INFO`: begins a sync on a connection of our own, and drops it.
async fn ask_to_continue(mounted: &Mounted, source: &Source, ours: Option<Position>) -> History {
    let Ok(node) = connect(mounted, source).await else { return History::Unknown };
    let Position { replication_id, offset } = ours.unwrap_or_default();
    match node.call("PSYNC", [replication_id, (offset + 1).to_string()]).await {
        Ok(reply) if reply.starts_with("CONTINUE") => History::Continued,
        Err(Error::Server(_)) => History::Unknown,
        // The other answer waits for the source's fork.
        Ok(_) | Err(_) => History::Broken(
            "it needs a full sync, and without +info nothing shows what it holds".to_owned(),
        ),
    }
}

/// Valkey goes on after a write from its primary fails, with data that differs.
async fn failed_writes(agent: &Agent) -> Option<u64> {
    let server = agent.server.borrow().clone()?;
    field(&server.call("INFO", ["stats"]).await.ok()?, "unexpected_error_replies")?.parse().ok()
}

/// Redis changed its format with 7.4, and Valkey reads none from then on.
fn needs_copier(info: &str, ours: Option<Version>) -> bool {
    let version = |name| field(info, name)?.parse::<Version>().ok();
    field(info, "cluster_enabled") == Some("1")
        || match version("valkey_version") {
            Some(theirs) => ours.is_some_and(|ours| !ours.reads(theirs)),
            None => version("redis_version") >= Some(Version(7, 4, 0)),
        }
}

/// A replica dies of a snapshot with a database that it lacks, and puts later writes to one into the wrong database.
fn incompatibility(info: &str, databases: u32) -> Option<String> {
    let highest = info
        .lines()
        .filter_map(|line| line.strip_prefix("db")?.split_once(':')?.0.parse::<u32>().ok())
        .max();
    match highest.filter(|&highest| highest >= databases) {
        Some(highest) => Some(format!(
            "it has keys in database {highest}, so spec.config needs databases: {} or more",
            u64::from(highest) + 1
        )),
        None => (field(info, "cluster_enabled") == Some("1"))
            .then(|| "it runs in cluster mode, and so holds only some of the keys".to_owned()),
    }
}

async fn ask(
    mounted: &Mounted,
    source: &Source,
    kept: &mut Option<(Source, Node)>,
) -> Result<String> {
    let node = match kept.take().filter(|(known, _)| known == source) {
        Some((_, node)) => node,
        None => connect(mounted, source).await?,
    };
    let info = node.call("INFO", [""; 0]).await?;
    *kept = Some((source.clone(), node));
    Ok(info)
}

async fn connect(mounted: &Mounted, source: &Source) -> Result<Node> {
    let lookup = tokio::net::lookup_host((source.endpoint.host.as_str(), source.endpoint.port));
    let addresses = timeout(TIMEOUT, lookup).await.ok().and_then(Result::ok);
    let address = addresses
        .and_then(|mut addresses| addresses.next())
        .context("its name does not resolve")?;
    let identity = source.identity.clone().map(|(certificate, key)| Identity { certificate, key });
    let tls = source
        .ca
        .as_ref()
        .map(|ca| replica_client_config(ca, identity.as_ref().unwrap_or(&mounted.identity)))
        .transpose()?;
    let access = Access {
        login: source.password.clone().map(|password| {
            (source.user.clone().unwrap_or_else(|| user::DEFAULT.to_owned()), password)
        }),
        tls: tls.map(|tls| (tls.into(), source.endpoint.host.clone())),
    };
    Ok(Node::connect(address, &access, TIMEOUT).await?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_replication_cannot_follow_needs_the_copier() {
        let cases = [
            ("", false),
            ("redis_version:7.2.7", false),
            ("redis_version:7.4.0", true),
            ("redis_version:6.2.1\r\ncluster_enabled:1", true),
            ("redis_version:7.2.4\r\nvalkey_version:8.1.3", false),
            ("redis_version:7.2.4\r\nvalkey_version:9.0.0", true),
        ];
        for (info, expected) in cases {
            assert_eq!(needs_copier(info, Some(Version(8, 1, 0))), expected, "{info}");
        }
    }
}
