//! `kubectl valkey top`: what the servers are busy with. It only reads, and in small steps.

mod keys;
mod load;
mod page;
mod sample;
mod slots;
mod slow_log;
#[cfg(test)]
mod tests;

use std::time::Duration;

use anyhow::{Result, ensure};
use clap::{Args, value_parser};
use futures::future::try_join_all;
use valkey_operator_contract::{port, user};

use self::sample::{Bounds, Login, Sample};
use crate::session::{Session, shards};
use crate::style::say;
use crate::{Exit, login, tunnel};

/// What a shard with large keys or a slow link gets, however many keys were asked for.
const SCAN_TIME: Duration = Duration::from_secs(10);

#[derive(Args)]
pub struct Options {
    /// The ValkeyCluster's name
    cluster: String,
    /// One of spec.users
    #[arg(long, default_value = user::DEFAULT)]
    user: String,
    /// For how many seconds the load is measured
    #[arg(long, default_value_t = 2, value_name = "SECONDS", value_parser = value_parser!(u8).range(1..=60))]
    interval: u8,
    /// The most keys to look at on each shard, or 0 for none
    #[arg(long, default_value_t = 10_000, value_name = "COUNT")]
    keys: u64,
    /// The most rows in each list of commands, keys or slots
    #[arg(long, default_value_t = 5, value_name = "COUNT", value_parser = value_parser!(u8).range(1..=100))]
    rows: u8,
}

/// One pod, and what it said or why it said nothing.
struct Pod {
    shard: u16,
    name: String,
    sample: Result<Sample>,
}

pub async fn run(session: &Session, options: &Options) -> Result<Exit> {
    let cluster = session.cluster(&options.cluster).await?;
    ensure!(!cluster.spec.hibernated, "{} is hibernated", options.cluster);
    ensure!(!shards(&cluster).is_empty(), "the status of {} has no shards", options.cluster);
    let login = Login {
        user: options.user.clone(),
        password: login::password(session, &options.cluster, &options.user).await?,
        tls: Some(login::tls(session, &cluster).await?),
    };
    let bounds = Bounds {
        interval: Duration::from_secs(options.interval.into()),
        keys: options.keys,
        scan_time: SCAN_TIME,
        rows: options.rows.into(),
    };
    // Every pod is asked for its role, because the status is old when no operator runs.
    let tunnel = tunnel::to_pods(session.api());
    let members = shards(&cluster)
        .iter()
        .flat_map(|shard| shard.members.iter().map(|member| (shard.index, member.name.clone())));
    let pods = try_join_all(members.map(|(shard, name)| {
        let (address, login) = (tunnel(&name, port::TLS), login.clone());
        let ask = move || Pod { shard, name, sample: Sample::take(address, login, bounds) };
        tokio::task::spawn_blocking(ask)
    }))
    .await?;
    say(page::render(&pods, bounds)?)?;
    Ok(pods.iter().all(|pod| pod.sample.is_ok()).into())
}
