//! `kubectl valkey cli`: runs `valkey-cli` in a pod, and says which pod answered.

mod all_shards;
mod dump;
mod remote;
mod route;

use std::io::Write;

use anyhow::{Result, ensure};
use clap::Args;
use tokio::io::{stderr, stdout};
use valkey_operator_api::{Mode, ShardStatus};
use valkey_operator_contract::user;

use self::dump::Dump;
use self::remote::{Redirects, Remote};
use self::route::{Redirect, Target};
use crate::Exit;
use crate::session::{Session, shards};

#[derive(Args)]
pub struct Options {
    /// The ValkeyCluster's name
    cluster: String,
    /// The pod to run it in [default: a primary]
    #[arg(long)]
    pod: Option<String>,
    /// Run the command on the primary of every shard, and label each line of the answers
    #[arg(long, conflicts_with = "pod", requires = "command")]
    all_shards: bool,
    /// With --all-shards: how many seconds each shard has to answer
    #[arg(long, default_value_t = 30, value_name = "SECONDS", requires = "all_shards")]
    timeout: u32,
    /// One of spec.users
    #[arg(long, default_value = user::DEFAULT)]
    user: String,
    /// A command and its arguments, after -- if any starts with a dash. With none, commands are read from the standard input
    #[arg(allow_negative_numbers = true)]
    command: Vec<String>,
}

pub async fn run(session: &Session, options: &Options) -> Result<Exit> {
    let mut words = options.command.clone();
    let has_flags = remote::has_flags(&words);
    // They would find the input taken by the password, and write an empty value.
    ensure!(
        !(has_flags && words.iter().any(|word| ["-x", "-X", "--pipe"].contains(&word.as_str()))),
        "valkey-cli's -x, -X and --pipe are not offered: pipe whole commands in, one a line"
    );
    let dump = if has_flags { Dump::take_from(&mut words)? } else { None };
    ensure!(
        !(options.all_shards && dump.is_some()),
        "a file holds one shard: name a pod with --pod, or take a backup"
    );
    let cluster = session.cluster(&options.cluster).await?;
    let (shards, is_one_command) = (shards(&cluster), !words.is_empty() && !has_flags);
    let remote = Remote::new(session, &options.cluster, &options.user, words).await?;
    if options.all_shards {
        return all_shards::run(&remote, shards, options.timeout).await;
    }
    let target = Target::first(shards, options.pod.as_deref())?;
    if is_one_command {
        return run_at_owner(&remote, shards, target).await.map(Exit::from);
    }

    let redirects =
        if cluster.spec.mode == Mode::Cluster { Redirects::Follow } else { Redirects::Fail };
    match redirects == Redirects::Follow && shards.len() > 1 && dump.is_none() {
        true => eprintln!("Connected to {target}. A command on another shard's key goes there."),
        false => eprintln!("Connected to {target}."),
    }
    let process = remote.start(target.pod, redirects).await?;
    let has_succeeded = match &dump {
        Some(dump) => process.relay(&mut dump.writer()?, &mut stderr(), || ()).await?,
        None => process.relay(&mut stdout(), &mut stderr(), || ()).await?,
    };
    dump.filter(|_| has_succeeded).map(Dump::finish).transpose()?;
    Ok(has_succeeded.into())
}

/// `valkey-cli` follows a redirect in silence, so the plugin follows it instead, and knows who answered.
/// A command that is redirected has not run.
async fn run_at_owner<'a>(
    remote: &Remote,
    shards: &'a [ShardStatus],
    mut target: Target<'a>,
) -> Result<bool> {
    let mut tried = Vec::new();
    loop {
        let process = remote.start(target.pod, Redirects::Fail).await?;
        let (mut errors, mut has_answered) = (Vec::new(), false);
        let announce = || eprintln!("Answer from {target}:");
        // Such a command as MONITOR never ends, so the note cannot wait for that.
        let on_output = || {
            has_answered = true;
            announce();
        };
        let has_succeeded = process.relay(&mut stdout(), &mut errors, on_output).await?;
        let Some(redirect) = Redirect::among(&errors).filter(|_| !has_answered) else {
            if !has_answered {
                announce();
            }
            std::io::stderr().write_all(&errors)?;
            return Ok(has_succeeded);
        };
        tried.push(target);
        match redirect.target(shards, &tried) {
            Some(next) => target = next,
            None => {
                eprintln!("Answer from {}, as redirected by {target}:", redirect.address);
                let process = remote.start(target.pod, Redirects::Follow).await?;
                return process.relay(&mut stdout(), &mut stderr(), || ()).await;
            }
        }
    }
}
