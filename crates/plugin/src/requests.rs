//! Requests that the operator carries out behind its safety gate.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::Args;
use k8s_openapi::api::core::v1::Event;
use kube::ResourceExt;
use kube::api::{ListParams, Patch, PatchParams};
use serde_json::json;
use tokio::time::{sleep, timeout};
use valkey_operator_api::{Request, ValkeyCluster};

use crate::Exit;
use crate::session::{self, Session};
use crate::style::{Changes, say};

pub const POLL: Duration = Duration::from_millis(250);
/// Longer than the operator takes to publish an event, and to bring the status up to date.
const SETTLING: Duration = Duration::from_secs(2);

#[derive(Args, Clone, Copy)]
pub struct Waiting {
    /// How many seconds to wait for the outcome, or 0 for not at all
    #[arg(long, default_value_t = 600, value_name = "SECONDS")]
    timeout: u64,
}

impl Waiting {
    pub async fn until(self, outcome: impl Future<Output = Result<Exit>>) -> Result<Exit> {
        match self.timeout {
            0 => Ok(Exit::Well),
            seconds => timeout(Duration::from_secs(seconds), outcome).await.with_context(|| {
                format!("it is not done after {seconds} s, and the operator continues with it")
            })?,
        }
    }
}

pub async fn ask(
    session: &Session,
    name: &str,
    request: Request,
    value: &str,
    waiting: Waiting,
) -> Result<Exit> {
    let (cluster, key) = (unpaused(session, name).await?, request.annotation());
    ensure!(
        cluster.annotations().get(key).is_none_or(|open| open == value),
        "another request {key} is still open"
    );
    let earlier = refusals(session, &cluster).await;
    annotate(session, name, request, Some(value)).await?;
    say(format_args!("Requested {key}={value}."))?;
    let outcome = async {
        while reread(session, &cluster).await?.annotations().contains_key(key) {
            sleep(POLL).await;
        }
        sleep(SETTLING).await;
        let is_ours = |event: &Event| {
            !earlier.contains(event)
                && event.message.as_ref().is_some_and(|message| message.starts_with(key))
        };
        match refusals(session, &cluster).await.into_iter().find(is_ours) {
            Some(refusal) => say(refusal.message.unwrap_or_default()).map(|()| Exit::Unwell),
            None => follow(session, &cluster).await,
        }
    };
    waiting.until(outcome).await
}

pub async fn unpaused(session: &Session, name: &str) -> Result<ValkeyCluster> {
    let cluster = session.cluster(name).await?;
    ensure!(!cluster.spec.paused, "{name} is paused: resume it first");
    Ok(cluster)
}

/// With no `value`, it withdraws the request.
pub async fn annotate(
    session: &Session,
    name: &str,
    request: Request,
    value: Option<&str>,
) -> Result<ValkeyCluster> {
    patch(session, name, json!({"metadata": {"annotations": {request.annotation(): value}}})).await
}

/// None for a user who may not read events.
async fn refusals(session: &Session, cluster: &ValkeyCluster) -> Vec<Event> {
    let about = ListParams::default().fields(&format!(
        "involvedObject.uid={},reason=RequestRefused",
        cluster.uid().unwrap_or_default()
    ));
    session.api::<Event>().list(&about).await.map(|list| list.items).unwrap_or_default()
}

/// A new resource of the same name knows nothing of the request, which must not pass for its success.
pub async fn reread(session: &Session, asked: &ValkeyCluster) -> Result<ValkeyCluster> {
    let name = asked.name_any();
    let cluster = session.cluster(&name).await?;
    ensure!(cluster.uid() == asked.uid(), "{name} was deleted and created again in the meantime");
    Ok(cluster)
}

pub async fn follow(session: &Session, asked: &ValkeyCluster) -> Result<Exit> {
    let mut lines = Changes::default();
    loop {
        let cluster = reread(session, asked).await?;
        lines.say(session::ready_message(&cluster))?;
        if session::is_ready(&cluster) || session::is_stalled(&cluster) {
            return Ok(session::is_ready(&cluster).into());
        }
        sleep(POLL * 2).await;
    }
}

pub async fn set_paused(session: &Session, name: &str, paused: bool) -> Result<Exit> {
    patch(session, name, json!({"spec": {"paused": paused.then_some(true)}})).await?;
    let state = if paused {
        "paused. Changes wait, and a failed primary is still replaced"
    } else {
        "resumed"
    };
    say(format_args!("{name} is {state}.")).map(|()| Exit::Well)
}

pub async fn patch(
    session: &Session,
    name: &str,
    change: serde_json::Value,
) -> Result<ValkeyCluster> {
    let params = PatchParams {
        field_manager: Some(env!("CARGO_PKG_NAME").to_owned()),
        ..PatchParams::default()
    };
    Ok(session.api().patch(name, &params, &Patch::Merge(change)).await?)
}
