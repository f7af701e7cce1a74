//! An outside primary: how the server signs in to it, and how that goes.

use std::convert::Infallible;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use valkey_operator_client::{Access, Node};
use valkey_operator_contract::{Source, SourceStatus};
use valkey_operator_pki::{Identity, client_config};
use valkey_topology::NodeView;

use crate::crash;
use crate::mounted::Mounted;
use crate::process::Log;
use crate::supervisor::Agent;

const PATIENCE: Duration = Duration::from_secs(2);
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
pub async fn watch(
    agent: &Agent,
    views: watch::Receiver<Option<NodeView>>,
    log: Log,
) -> Infallible {
    let mut connection = None;
    loop {
        let (mounted, view) = (agent.mounted(), views.borrow().clone());
        let Some(source) = view.and_then(|view| followed(&mounted, &view)) else {
            (connection, agent.board.lock().status.source) = (None, None);
            sleep(INTERVAL).await;
            continue;
        };
        let theirs = offset(&mounted, source, &mut connection).await;
        // By then our own offset has been read again, so a server that keeps up shows no lag.
        sleep(INTERVAL).await;
        let ours = views
            .borrow()
            .as_ref()
            .filter(|view| view.info.is_linked_replica())
            .map(|view| view.info.position.offset);
        let status = match (theirs, ours) {
            (theirs, Some(ours)) => SourceStatus {
                lag_bytes: theirs.ok().map(|theirs| theirs.saturating_sub(ours)),
                problem: None,
            },
            (theirs, None) => {
                let problem = theirs
                    .err()
                    .map(|error| format!("{error:#}"))
                    .or_else(|| crash::complaints(&log.lines()));
                // A server that does not know a command repeats its arguments.
                let hidden = |text: String| {
                    source
                        .password
                        .as_ref()
                        .map_or(text.clone(), |password| text.replace(password, "(the password)"))
                };
                SourceStatus { lag_bytes: None, problem: problem.map(hidden) }
            }
        };
        agent.board.lock().status.source = Some(status);
    }
}

async fn offset(
    mounted: &Mounted,
    source: &Source,
    kept: &mut Option<(Source, Node)>,
) -> Result<u64> {
    let node = match kept.take().filter(|(known, _)| known == source) {
        Some((_, node)) => node,
        None => connect(mounted, source).await?,
    };
    let info = node.call("INFO", [""; 0]).await?;
    *kept = Some((source.clone(), node));
    let field =
        |name: &str| info.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'));
    ensure!(
        field("cluster_enabled") != Some("1"),
        "it runs in cluster mode, and so holds only some of the keys"
    );
    field("master_repl_offset")
        .and_then(|offset| offset.parse().ok())
        .context("it does not tell its offset")
}

async fn connect(mounted: &Mounted, source: &Source) -> Result<Node> {
    let lookup = tokio::net::lookup_host((source.endpoint.host.as_str(), source.endpoint.port));
    let addresses = timeout(PATIENCE, lookup).await.ok().and_then(Result::ok);
    let address = addresses
        .and_then(|mut addresses| addresses.next())
        .context("its name does not resolve")?;
    let identity = source.identity.clone().map(|(certificate, key)| Identity { certificate, key });
    let tls = source
        .ca
        .as_ref()
        .map(|ca| client_config(ca, identity.as_ref().unwrap_or(&mounted.identity)))
        .transpose()?;
    let access = Access {
        login: source.password.clone().map(|password| {
            (source.user.clone().unwrap_or_else(|| "default".to_owned()), password)
        }),
        tls: tls.map(|tls| (tls.into(), source.endpoint.host.clone())),
    };
    Ok(Node::connect(address, &access, PATIENCE).await?)
}
