//! PID 1 of each Valkey pod. It supervises the server, and does the I/O for the state machine
//! of `valkey_operator_agent_core`, whose rules must hold while the operator is down.

mod access;
mod agent;
mod announcement;
mod bundle;
mod cgroup;
mod crash;
mod data_dir;
mod data_files;
mod driver;
mod endpoints;
mod fence;
#[cfg(test)]
mod fixture;
mod forwarder;
mod memory;
mod metrics;
mod mounted;
mod nodes_file;
mod nodes_folder;
mod peers;
mod pod;
mod process;
mod reload;
mod render;
mod scratch;
mod sentinel;
mod server;
mod setup;
mod siblings;
mod source;
mod tune;
mod users;

use std::path::Path;
use std::process::ExitCode;

use anyhow::bail;

/// Kubernetes copies this file into the pod's status, where the operator quotes it from.
const TERMINATION_LOG: &str = "/dev/termination-log";

fn main() -> ExitCode {
    tracing_subscriber::fmt().with_ansi(false).with_target(false).init();
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    match dispatch(&arguments.iter().map(String::as_str).collect::<Vec<_>>()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            tracing::error!("{error:#}");
            if Path::new(TERMINATION_LOG).exists() {
                let _already_logged = std::fs::write(TERMINATION_LOG, format!("{error:#}"));
            }
            ExitCode::FAILURE
        }
    }
}

fn dispatch(arguments: &[&str]) -> anyhow::Result<()> {
    match arguments {
        ["run"] => tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?
            .block_on(driver::run()),
        ["exec-server", config] => bundle::exec_server(Path::new(config)),
        ["install", folder] => setup::install(Path::new(folder)),
        ["copy", from, to] => setup::copy(Path::new(from), Path::new(to)),
        ["chown", folder, user, group] => {
            setup::chown(Path::new(folder), user.parse()?, group.parse()?)
        }
        _ => bail!(
            "usage: valkey-agent run | exec-server CONFIG | install FOLDER | copy FROM TO | chown FOLDER USER GROUP"
        ),
    }
}
