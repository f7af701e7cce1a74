//! `kubectl valkey`. It needs only the API server, so it works from outside the cluster's network.

mod backup;
mod cli;
mod complete;
mod convert;
mod cutover;
mod doctor;
mod drill;
mod files;
mod input;
mod login;
mod operator;
mod plan;
mod report;
mod requests;
mod restore;
mod scrub;
mod session;
mod status;
mod style;
mod top;
mod tunnel;
mod update_agents;

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};
use valkey_operator_api::Request;

use crate::requests::Waiting;
use crate::session::{Connection, Session};

/// Inspects and operates the Valkey clusters of valkey-operator.
#[derive(Parser)]
#[command(
    name = "kubectl-valkey",
    version,
    after_help = "Exit codes: 0 success, 1 an error, 2 wrong usage, 3 not Ready, refused or failed, 4 a plan that loses data or locks clients out."
)]
struct Arguments {
    #[command(flatten)]
    connection: Connection,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Show shards, roles, slots, lag, memory, zones, the last backup and recent failovers
    Status(status::Options),
    /// Show each pod's load, the slow commands, and the largest and hottest keys and slots
    Top(top::Options),
    /// Check the installation, and say why a cluster is not Ready
    Doctor {
        /// The ValkeyCluster's name [default: every cluster in the namespace]
        cluster: Option<String>,
    },
    /// Run valkey-cli with the cluster's password, in one pod or on every shard
    Cli(cli::Options),
    /// Promote a replica to primary, without losing a write
    Switchover {
        /// The ValkeyCluster's name
        cluster: String,
        /// The replica to promote
        pod: String,
        #[command(flatten)]
        waiting: Waiting,
    },
    /// Replace one pod or all of them by a rolling update
    Restart {
        /// The ValkeyCluster's name
        cluster: String,
        /// The pod to replace, or all
        #[arg(default_value = "all")]
        pod: String,
        #[command(flatten)]
        waiting: Waiting,
    },
    /// Restart the clusters whose pods have old agents, a few at a time
    UpdateAgents(update_agents::Options),
    /// Delete a pod and its PVC, and sync it again from the primary
    Rebuild {
        /// The ValkeyCluster's name
        cluster: String,
        /// The pod to rebuild
        pod: String,
        #[command(flatten)]
        waiting: Waiting,
    },
    /// Stop the operator from changing a cluster. It still replaces a primary that fails
    Pause {
        /// The ValkeyCluster's name
        cluster: String,
    },
    /// Let the operator change a paused cluster again
    Resume {
        /// The ValkeyCluster's name
        cluster: String,
    },
    /// Take a backup now
    Backup(backup::Options),
    /// List the backups in a destination, including those whose resources are gone
    Backups(files::list::Options),
    /// Copy a backup to this machine
    Download(files::download::Options),
    /// Check local RDB files, and upload them for a restore
    Upload(files::upload::Options),
    /// Replace a cluster's data with a backup or with local RDB files
    Restore(restore::Options),
    /// Test that the newest backup can be restored, on a temporary server
    Drill {
        /// The ValkeyCluster's name
        cluster: String,
        #[command(flatten)]
        waiting: Waiting,
    },
    /// Compare a copy with its source, wait for the writers to stop, and make it writable
    Cutover(cutover::Options),
    /// Show what applying a manifest would do, and change nothing
    Plan(plan::Options),
    /// Convert Bitnami's values or another operator's manifests into a ValkeyCluster, offline
    Convert(convert::Options),
    /// Write a support bundle that contains no secrets
    Report {
        /// The ValkeyCluster's name
        cluster: String,
        /// The file to write [default: CLUSTER-report.tar.gz]
        #[arg(short, long)]
        output: Option<PathBuf>,
    },
    /// Print completions for a shell
    Completions {
        /// The shell that they are for
        shell: clap_complete::Shell,
    },
}

/// How a command ended that met no error.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Exit {
    Well = 0,
    Unwell = 3,
    Harmful = 4,
}

impl From<bool> for Exit {
    fn from(is_well: bool) -> Self {
        if is_well { Self::Well } else { Self::Unwell }
    }
}

#[tokio::main]
async fn main() -> ExitCode {
    if let Some(reply) = complete::reply(Arguments::command()) {
        return if style::say(reply).is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE };
    }
    valkey_operator_pki::install_provider();
    let code = match run(Arguments::parse()).await {
        Ok(exit) => exit as u8,
        Err(error)
            if error
                .downcast_ref::<std::io::Error>()
                .is_some_and(|error| error.kind() == std::io::ErrorKind::BrokenPipe) =>
        {
            0
        }
        Err(error) => {
            eprintln!("error: {}", session::explain(&error));
            1
        }
    };
    // Returning would wait for a read of the standard input that may never end.
    std::process::exit(code.into())
}

async fn run(Arguments { connection, command }: Arguments) -> Result<Exit> {
    let session = async || Session::open(&connection).await;
    match command {
        Command::Status(options) => status::run(&session().await?, &options).await,
        Command::Top(options) => top::run(&session().await?, &options).await,
        Command::Doctor { cluster } => doctor::run(&session().await?, cluster).await,
        Command::Cli(options) => cli::run(&session().await?, &options).await,
        Command::Switchover { cluster, pod, waiting } => {
            requests::ask(&session().await?, &cluster, Request::Switchover, &pod, waiting).await
        }
        Command::Restart { cluster, pod, waiting } => {
            requests::ask(&session().await?, &cluster, Request::Restart, &pod, waiting).await
        }
        Command::UpdateAgents(options) => update_agents::run(&session().await?, &options).await,
        Command::Rebuild { cluster, pod, waiting } => {
            requests::ask(&session().await?, &cluster, Request::Rebuild, &pod, waiting).await
        }
        Command::Pause { cluster } => requests::set_paused(&session().await?, &cluster, true).await,
        Command::Resume { cluster } => {
            requests::set_paused(&session().await?, &cluster, false).await
        }
        Command::Backup(options) => backup::run(&session().await?, options).await,
        Command::Backups(options) => files::list::run(&session().await?, &options).await,
        Command::Download(options) => files::download::run(&session().await?, &options).await,
        Command::Upload(options) => files::upload::run(&session().await?, &options).await,
        Command::Restore(options) => restore::run(&session().await?, &options).await,
        Command::Drill { cluster, waiting } => {
            drill::run(&session().await?, &cluster, waiting).await
        }
        Command::Cutover(options) => cutover::run(&session().await?, &options).await,
        Command::Plan(options) => plan::run(&session().await?, &options).await,
        Command::Convert(options) => convert::run(&options, connection.namespace.as_deref()),
        Command::Report { cluster, output } => {
            report::run(&session().await?, &cluster, output).await
        }
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(
                shell,
                &mut Arguments::command(),
                "kubectl-valkey",
                &mut script,
            );
            Ok(std::io::stdout().write_all(&script).map(|()| Exit::Well)?)
        }
    }
}

#[test]
fn every_argument_is_explained() {
    let root = Arguments::command();
    for command in root.get_subcommands().chain([&root]) {
        for argument in command.get_arguments() {
            let help = argument.get_help().map(ToString::to_string).unwrap_or_default();
            assert!(
                !help.is_empty() && !help.starts_with("[default"),
                "{} {}",
                command.get_name(),
                argument.get_id()
            );
        }
    }
}
