//! `kubectl valkey cutover`: makes a copy writable once it has every write of its source.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use clap::Args;
use kube::ResourceExt;
use serde_json::json;
use valkey_operator_api::{FollowState, Request, ValkeyCluster};

use crate::Exit;
use crate::files::interrupt::unless_interrupted;
use crate::requests::{self, POLL};
use crate::session::{self, Session};
use crate::style::{Changes, bar, say};

/// The operator may have to try again to write the result of a request that it has closed.
const STATUS_DELAY: Duration = Duration::from_secs(5);

#[derive(Args)]
pub struct Options {
    /// The ValkeyCluster's name
    cluster: String,
    /// Wait only until the source is quiet and there is no lag, and read no keys
    #[arg(long)]
    no_compare: bool,
    /// Compare, and leave the copy following
    #[arg(long)]
    dry_run: bool,
}

pub async fn run(session: &Session, options: &Options) -> Result<Exit> {
    let name = &options.cluster;
    let cluster = requests::unpaused(session, name).await?;
    ensure!(cluster.spec.follow.is_some(), "{name} has no spec.follow, so it is writable already");
    let kind = if options.no_compare { "lag" } else { "keys" };
    let request = format!("{kind}-{}", hex::encode(rand::random::<[u8; 4]>()));
    requests::annotate(session, name, Request::Compare, Some(&request)).await?;
    let outcome = unless_interrupted(compare(session, &cluster, &request)).await;
    if !matches!(outcome, Ok(true)) {
        let now = requests::reread(session, &cluster).await?;
        if now.annotations().get(Request::Compare.annotation()) == Some(&request) {
            requests::annotate(session, name, Request::Compare, None).await?;
        }
        return outcome
            .and_then(|_| say(format_args!("{name} is still a read-only copy.")))
            .map(|()| Exit::Unwell);
    }
    if options.dry_run {
        return Ok(Exit::Well);
    }
    requests::patch(session, name, json!({"spec": {"follow": null}})).await?;
    say("Removed spec.follow. Take it out of your manifest too.")?;
    requests::follow(session, &cluster).await
}

/// Returns whether the two sides are the same.
async fn compare(session: &Session, asked: &ValkeyCluster, request: &str) -> Result<bool> {
    let (mut lines, mut seen_open) = (Changes::default(), Instant::now());
    loop {
        let cluster = requests::reread(session, asked).await?;
        ensure!(
            cluster.spec.follow == asked.spec.follow,
            "spec.follow was changed in the meantime"
        );
        let follow = cluster.status.as_ref().and_then(|status| status.follow.as_ref());
        let comparison =
            follow.and_then(|it| it.comparison.as_ref()).filter(|it| it.request == request);
        let is_hindered = follow.is_some_and(|it| it.state != FollowState::Streaming);
        match comparison.map(|it| (it, it.passed)) {
            Some((comparison, Some(passed))) => {
                let verdict =
                    if passed { "The two sides agree" } else { "The comparison has failed" };
                return say(format_args!("{verdict}: {}.", comparison.message)).map(|()| passed);
            }
            _ if is_hindered && session::is_stalled(&cluster) => {
                return say(session::ready_message(&cluster)).map(|()| false);
            }
            _ if is_hindered => lines.say(session::ready_message(&cluster))?,
            Some((comparison, None)) => {
                let progress =
                    comparison.percent.map(|percent| format!(" {}", bar(percent.into(), 100)));
                lines.say(&format!(
                    "Now {}{}",
                    comparison.message,
                    progress.unwrap_or_default()
                ))?;
            }
            None => {}
        }
        if cluster
            .annotations()
            .get(Request::Compare.annotation())
            .is_some_and(|open| open == request)
        {
            seen_open = Instant::now();
        }
        ensure!(
            seen_open.elapsed() < STATUS_DELAY,
            "the request to compare was withdrawn or replaced"
        );
        tokio::time::sleep(POLL).await;
    }
}
