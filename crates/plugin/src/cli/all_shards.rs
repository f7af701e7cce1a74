//! Runs one command on the primary of every shard, side by side.

use std::io::{Write, stderr, stdout};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::StreamExt;
use futures::stream::FuturesOrdered;
use tokio::time::timeout;
use valkey_operator_api::ShardStatus;

use super::remote::{Redirects, Remote};
use super::route::Target;
use crate::Exit;
use crate::session::explain;

#[derive(Default)]
struct Answer {
    label: String,
    output: Vec<u8>,
    errors: Vec<u8>,
    has_succeeded: bool,
}

pub async fn run(remote: &Remote, shards: &[ShardStatus], seconds: u32) -> Result<Exit> {
    ensure!(!shards.is_empty(), "the cluster's status has no shards");
    let mut answers: FuturesOrdered<_> =
        shards.iter().map(|shard| ask(remote, shard, seconds)).collect();
    let mut failures = 0;
    while let Some(Answer { label, output, errors, has_succeeded }) = answers.next().await {
        stdout().write_all(&labelled(&label, &output))?;
        stderr().write_all(&labelled(&label, &errors))?;
        failures += usize::from(!has_succeeded);
    }
    if failures > 0 {
        eprintln!("It failed on {failures} of {} shards.", shards.len());
    }
    Ok((failures == 0).into())
}

async fn ask(remote: &Remote, shard: &ShardStatus, seconds: u32) -> Answer {
    let target = Target::primary_of(shard);
    let label = target.map_or(format!("shard {}", shard.index), |target| target.to_string());
    let mut answer = Answer { label, ..Answer::default() };
    let exchange = async {
        // With redirects, a command on a key would run once for each shard.
        let process =
            remote.start(target.context("it has no primary")?.pod, Redirects::Fail).await?;
        process.relay(&mut answer.output, &mut answer.errors, || ()).await
    };
    let outcome = timeout(Duration::from_secs(seconds.into()), exchange).await.ok();
    match outcome.with_context(|| format!("it has not finished after {seconds} s")).flatten() {
        Ok(has_succeeded) => answer.has_succeeded = has_succeeded,
        Err(error) => answer.errors.extend(explain(&error).bytes()),
    }
    answer
}

/// Every line has the label, so that it survives `grep`.
fn labelled(label: &str, text: &[u8]) -> Vec<u8> {
    let each = |line: &[u8]| {
        [label.as_bytes(), b": ", line.strip_suffix(b"\n").unwrap_or(line), b"\n"].concat()
    };
    text.split_inclusive(|&byte| byte == b'\n').flat_map(each).collect()
}

#[test]
fn every_line_is_labelled_and_ended() {
    assert_eq!(labelled("shard 1", b"a\n\n\xff"), b"shard 1: a\nshard 1: \nshard 1: \xff\n");
    assert_eq!(labelled("shard 1", b""), b"");
}
