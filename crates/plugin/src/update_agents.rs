//! `kubectl valkey update-agents`. A pod keeps its agent when the operator is upgraded, and gets the new one with a restart.

mod rules;
mod turns;

use std::num::NonZero;
use std::time::Duration;

use anyhow::{Result, bail};
use clap::{Args, value_parser};
use kube::api::ListParams;
use kube::{Api, ResourceExt};
use tokio::time::{Instant, sleep};
use valkey_operator_api::{Request, ValkeyCluster};

use self::rules::Progress;
use self::turns::Outcome;
use crate::operator::{self, Presence};
use crate::session::{Session, explain, outdated_agents, ready_message};
use crate::style::{BAD, GOOD, NOTABLE, count, paint, say};
use crate::{Exit, requests};

const POLL: Duration = Duration::from_secs(1);

#[derive(Args)]
pub struct Options {
    /// In every namespace
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// Only the clusters with these labels, such as tier=cache
    #[arg(short = 'l', long)]
    selector: Option<String>,
    /// How many clusters restart at a time
    #[arg(long, default_value = "3", value_name = "COUNT")]
    concurrency: NonZero<usize>,
    /// Say what would be restarted, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Also restart clusters whose maintenance window is closed
    #[arg(long)]
    now: bool,
    /// How many seconds each cluster has to be Ready again
    #[arg(long, default_value_t = 3600, value_name = "SECONDS", value_parser = value_parser!(u32).range(1..))]
    timeout: u32,
}

pub async fn run(session: &Session, options: &Options) -> Result<Exit> {
    let api: Api<ValkeyCluster> =
        if options.all_namespaces { Api::all(session.client.clone()) } else { session.api() };
    let params = ListParams { label_selector: options.selector.clone(), ..ListParams::default() };
    let all = api.list(&params).await?;
    let outdated = Vec::from_iter(all.iter().filter(|cluster| outdated_agents(cluster) > 0));
    say(format_args!("Clusters with old agents: {} of {}.", outdated.len(), all.items.len()))?;
    if outdated.is_empty() {
        return Ok(Exit::Well);
    }
    if options.dry_run {
        for cluster in outdated {
            let pods = count(outdated_agents(cluster), "pod");
            match rules::obstacle(cluster, options.now) {
                Some(why) => tell(cluster, &format!("would be skipped, because {why}")),
                None => tell(cluster, &format!("would be restarted, for old agents in {pods}")),
            }
        }
        return Ok(Exit::Well);
    }
    let outcomes = turns::take(outdated, options.concurrency, async |cluster| {
        let session = session.within(cluster.namespace().unwrap_or_default());
        update(&session, cluster, options).await.unwrap_or_else(|error| {
            tell(cluster, &format!("{}: {}", paint(BAD, "failed"), explain(&error)));
            Outcome::Failed
        })
    })
    .await;
    say(turns::summary(&outcomes))?;
    Ok((!outcomes.contains(&Outcome::Failed)).into())
}

async fn update(session: &Session, listed: &ValkeyCluster, options: &Options) -> Result<Outcome> {
    // Its turn may come hours after the list was made.
    let cluster = session.api::<ValkeyCluster>().get_opt(&listed.name_any()).await?;
    let obstacle = match &cluster {
        Some(cluster) => rules::obstacle(cluster, options.now),
        None => Some("it has been deleted".to_owned()),
    };
    let (Some(cluster), None) = (&cluster, &obstacle) else {
        let why = obstacle.unwrap_or_default();
        tell(listed, &format!("{}, because {why}", paint(NOTABLE, "skipped")));
        return Ok(Outcome::Skipped);
    };
    // The request would stay, and fire together with all the others when an operator came back.
    if let Presence::Absent(why) = operator::presence(session).await {
        bail!("no operator is running: {why}");
    }
    requests::annotate(session, &cluster.name_any(), Request::Restart, Some("all")).await?;
    tell(cluster, "restarting");
    await_restart(session, cluster, options.timeout).await?;
    tell(cluster, &paint(GOOD, "updated"));
    Ok(Outcome::Updated)
}

async fn await_restart(session: &Session, asked: &ValkeyCluster, seconds: u32) -> Result<()> {
    let deadline = Instant::now() + Duration::from_secs(seconds.into());
    loop {
        sleep(POLL).await;
        let state = match requests::reread(session, asked).await {
            Ok(cluster) => match rules::progress(&cluster) {
                Progress::Done => return Ok(()),
                Progress::Stalled => bail!("{}", ready_message(&cluster)),
                Progress::UnderWay => ready_message(&cluster).to_owned(),
            },
            // The restart goes on while the API server is away.
            Err(error) if error.is::<kube::Error>() => explain(&error),
            Err(error) => return Err(error),
        };
        if Instant::now() >= deadline {
            bail!("it is not done after {seconds} s, and the operator continues with it. {state}");
        }
    }
}

fn tell(cluster: &ValkeyCluster, news: &str) {
    let (namespace, name) = (cluster.namespace().unwrap_or_default(), cluster.name_any());
    // The summary meets the same error, and reports it.
    let _the_output_is_closed = say(format_args!("{namespace}/{name}: {news}"));
}
