//! `cargo xtask e2e`: sets up a cluster and hands it to the suites.

use std::env;
use std::process::Command;

use anyhow::{Result, anyhow, ensure};
use clap::Args;
use valkey_operator_e2e_contract::{Images, NODE_COUNT, Run, Target, VALKEY_IMAGES, Work};

use super::crds;
use crate::cargo::{self, Profile, Program};
use crate::image::programs::Build;
use crate::image::{self, Archive, OPERATOR_PROGRAMS, TEST_PROGRAMS};
use crate::nodes::earlier_builds;
use crate::nodes::images::{self, Check};
use crate::preflight::{Preflight, problem};
use crate::process::Run as _;
use crate::provider::{Platform, Provider, Purpose};
use crate::setup::{self, Setup, Started};
use crate::tools::{self, conda};
use crate::{files, host, operator, paths, progress};

const PURPOSE: Purpose = Purpose::EndToEnd;
const SUITES: Program = Program { package: "valkey-operator-e2e", name: "valkey-operator-e2e" };
const PLUGIN: Program = Program { package: "kubectl-valkey", name: "kubectl-valkey" };

#[derive(Args)]
pub struct Options {
    /// Run the cases of either tier that have this in their name, or any of its parts between commas
    filter: Option<String>,
    /// Run every case, and not only the short tier
    #[arg(long)]
    full: bool,
    /// Test an operator that is optimised as for a release
    #[arg(long)]
    release: bool,
    #[command(flatten)]
    cluster: ClusterOptions,
}

#[derive(Args)]
pub struct ClusterOptions {
    /// What makes the cluster [default: the one that suits this machine]
    #[arg(long)]
    provider: Option<Provider>,
    #[command(flatten)]
    platform: Platform,
    /// Leave the cluster running after a success too, so that the next run starts sooner
    #[arg(long)]
    keep: bool,
}

pub fn run(Options { filter, full, release, cluster }: Options) -> Result<()> {
    let profile = Profile::from_release_flag(release);
    cluster.check(Preflight::default())?.run(cases(filter, full), profile)
}

pub fn cases(filter: Option<String>, full: bool) -> Work {
    if full || filter.is_some() { Work::Cases { filter } } else { Work::ShortTier }
}

/// A machine that can run the suites.
pub struct Suites {
    setup: Setup,
    keeps_cluster: bool,
}

impl ClusterOptions {
    /// Adds its own checks to `preflight`, and finishes it.
    pub fn check(&self, mut preflight: Preflight) -> Result<Suites> {
        if !host::is_linux() {
            preflight.note(problem(
                "The end-to-end suites need Linux, because they make images of this machine's \
                 programs. This runs all the other tests:",
                "cargo xtask test --no-e2e",
            ));
        }
        preflight.check(conda::micromamba());
        let shape = self.platform.with_nodes(Some(NODE_COUNT));
        let setup = Setup::check(preflight, self.provider, PURPOSE, shape)?;
        let (nodes, own) = (setup.builder.architecture, host::architecture()?);
        ensure!(
            nodes == own,
            "the suites need nodes that are {own}, like this machine, and not {nodes}"
        );
        Ok(Suites { setup, keeps_cluster: self.keep })
    }
}

impl Suites {
    pub fn run(&self, work: Work, profile: Profile) -> Result<()> {
        let _lock = PURPOSE.lock()?;
        let artifacts = paths::output("e2e");
        files::remove(&artifacts)?;
        let (started, build) =
            self.setup.start(&[OPERATOR_PROGRAMS, TEST_PROGRAMS].concat(), profile)?;
        started.kubectl.write_wrapper(&artifacts.join("kubectl"))?;

        let outcome = self
            .prepare(&started, build, profile, &work)
            .and_then(|target| hand_over(work, target));
        if outcome.is_ok() && !self.keeps_cluster {
            return started.cluster.remove();
        }
        if outcome.is_err() {
            if let Err(error) = started.cluster.export_logs(&artifacts.join("cluster-logs")) {
                eprintln!("The cluster's own logs could not be saved: {error:#}");
            }
            println!("Logs and object dumps are in {}", artifacts.display());
        }
        println!(
            "The cluster is kept. Reach it with {}, and remove it with `{}`.",
            artifacts.join("kubectl").display(),
            PURPOSE.removal_command()
        );
        outcome
    }

    fn prepare(
        &self,
        started: &Started,
        build: Build,
        profile: Profile,
        work: &Work,
    ) -> Result<Target> {
        let Started { cluster, kubectl, nodes } = started;
        // These need nothing from the build, which goes on meanwhile.
        let (helm, lua) = (tools::helm()?, conda::program("lua", "lua=5.4")?);
        let (python, services) = (image::python::archive()?, image::services::archive()?);
        let module = image::module::compile()?;
        let module_image = image::module::archive(&module)?;
        let bundle = image::module::bundle_archive(&module)?;
        let clients = work.has_client_case().then(image::clients::archive).transpose()?;
        let mut others = vec![&python, &services, &module_image, &bundle];
        others.extend(&clients);
        provide_other_projects_images(started, &others)?;

        let built = build.finish()?;
        let for_this_machine =
            cargo::start_build(&[SUITES, PLUGIN, crds::GENERATOR], Profile::Development)?;
        let operator = image::operator(&built, "image/e2e-operator.tar")?;
        let tools = image::test_tools(&built)?;
        setup::load_images(kubectl, nodes, &[&operator, &tools], |path| cluster.load_image(path))?;
        let artifacts = paths::output("e2e");
        let install = artifacts.join("install.yaml");
        let installed = operator::install(kubectl, &operator.name, &install);
        for_this_machine.wait()?;
        // Stale manifests are the likeliest reason for an operator that does not start.
        crds::run_built(true).and(installed)?;
        let last_release_install = artifacts.join("install-last-release.yaml");
        let last_release = work
            .needs_last_release()
            .then(|| {
                image::last_release::archive(built.architecture, profile, &last_release_install)
            })
            .transpose()?;
        if let Some(archive) = &last_release {
            setup::load_images(kubectl, nodes, &[archive], |path| cluster.load_image(path))?;
        }
        let current = [&operator, &tools].into_iter().chain(others).chain(&last_release);
        let current: Vec<_> = current.map(|archive| archive.name.as_str()).collect();
        earlier_builds::remove(cluster.as_ref(), nodes, &current)?;

        Ok(Target {
            kubeconfig: kubectl.kubeconfig.clone().into(),
            context: kubectl.context.clone(),
            domain: PURPOSE.dns_domain().into(),
            enforces_network_policies: self.setup.provider.enforces_network_policies(),
            provider: self.setup.provider.to_string(),
            images: Images {
                tools: tools.name,
                python: python.name,
                services: services.name,
                module: module_image.name,
                bundle: bundle.name,
                clients: clients.map(|archive| archive.name),
            },
            install,
            last_release_install: last_release.map(|_| last_release_install),
            artifacts,
            workspace: paths::workspace(),
            xtask: env::current_exe()?,
            kubectl: kubectl.program.clone(),
            plugin: cargo::output_folder(Profile::Development)?.join(PLUGIN.name),
            helm,
            lua,
            module,
        })
    }
}

/// They are large and seldom change, so only those that a node lacks are loaded.
fn provide_other_projects_images(started: &Started, archives: &[&Archive]) -> Result<()> {
    let Started { cluster, kubectl, nodes } = started;
    // Or the first cases would spend their time on pulls.
    progress::report(
        "image",
        "Giving the nodes the images of Valkey and of the suites' other servers",
    );
    let valkey =
        VALKEY_IMAGES.map(|image| Check { image, command: &["valkey-server", "--version"] });
    images::pull(kubectl, nodes, &valkey)?;

    let checks: Vec<_> = archives.iter().map(|archive| archive.check()).collect();
    let missing = images::find_missing(kubectl, nodes, &checks)?;
    let is_missing = |archive: &&Archive| missing.iter().any(|it| it.image == archive.name);
    let archives: Vec<_> = archives.iter().copied().filter(is_missing).collect();
    setup::load_images(kubectl, nodes, &archives, |path| cluster.load_image(path))
}

fn hand_over(work: Work, target: Target) -> Result<()> {
    let file = target.artifacts.join("run.json");
    files::write(&file, serde_json::to_vec_pretty(&Run { work, target })?)?;
    progress::report("suites", "Running");
    let suites = cargo::output_folder(Profile::Development)?.join(SUITES.name);
    // It has said itself what failed.
    Command::new(suites).arg(file).run().map_err(|_| anyhow!("the suites have failed"))
}
