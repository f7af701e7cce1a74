//! Builds, deploys and tests the workspace, by running other programs. See `cargo xtask --help`.

mod architecture;
mod cargo;
mod commands;
mod files;
mod host;
mod image;
mod kubectl;
mod nodes;
mod operator;
mod paths;
mod preflight;
mod process;
mod progress;
mod provider;
mod registry;
mod safety_rules;
mod setup;
mod tools;
mod wait;

use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;

use crate::commands::{bench, crds, demo, deploy, e2e, node, sim, soak, test, undeploy};
use crate::provider::local::Daemon;

/// Builds, deploys and tests valkey-operator.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Create or reuse a Kubernetes cluster, build the image and install the operator
    Deploy(deploy::Options),
    /// Remove the cluster that `deploy` created, or the operator from a cluster of your own
    Undeploy(undeploy::Options),
    /// Deploy, form the example Valkey cluster, and write and read a key
    Demo(deploy::Options),
    /// Run the linters, the tests and the short tier of end-to-end cases
    Test(test::Options),
    /// Generate the manifests in deploy/, the API reference and the page of Helm values
    Crds {
        /// Write nothing, and fail if the files are out of date
        #[arg(long)]
        check: bool,
    },
    /// Build the operator's image, optimised as for a release, as target/image/valkey-operator.tar
    Image(commands::image::Options),
    /// Run end-to-end cases on a cluster of their own
    E2e(e2e::Options),
    /// Run the benchmarks, all but `planning` on the end-to-end cluster
    Bench(bench::Options),
    /// Run writers on the end-to-end cluster under random changes and faults
    Soak(soak::Options),
    /// Run seeded fault schedules in the simulator
    Sim(sim::Options),
    /// Run kubectl against the cluster of the last `deploy`
    #[command(disable_help_flag = true)]
    Kubectl {
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        args: Vec<OsString>,
    },
    #[command(hide = true)]
    Node(node::Options),
    #[command(subcommand, hide = true)]
    LocalDaemon(Daemon),
}

fn main() -> ExitCode {
    progress::start_clock();
    let Err(error) = run(Task::parse()) else { return ExitCode::SUCCESS };
    // Returning the error would bury its remedy under a backtrace wherever RUST_BACKTRACE is set.
    eprintln!("Error: {error}");
    for cause in error.chain().skip(1) {
        eprintln!("  {cause}");
    }
    ExitCode::FAILURE
}

fn run(task: Task) -> Result<()> {
    match task {
        Task::Deploy(options) => deploy::run(&options).map(drop),
        Task::Undeploy(options) => undeploy::run(&options),
        Task::Demo(options) => demo::run(&options),
        Task::Test(options) => test::run(&options),
        Task::Crds { check } => crds::run(check),
        Task::Image(options) => commands::image::run(&options),
        Task::E2e(options) => e2e::run(options),
        Task::Soak(options) => soak::run(&options),
        Task::Bench(options) => bench::run(options),
        Task::Sim(options) => sim::run(&options),
        Task::Kubectl { args } => commands::kubectl::run(&args),
        Task::Node(options) => node::run(&options),
        Task::LocalDaemon(daemon) => daemon.run(),
    }
}
