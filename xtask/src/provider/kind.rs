//! A cluster made by kind: one node, or workers and a control plane that runs no workloads.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::engine::{self, Engine};
use super::{Cluster, NodeImage, Purpose, Shape, ZONE_LABEL, zone};
use crate::files;
use crate::kubectl::Kubectl;
use crate::preflight::{Preflight, problem};
use crate::process::Run;
use crate::progress::Job;
use crate::tools::clients::{KIND, KUBECTL};

const ENGINE_RECORD: &str = "engine";

pub fn check(shape: &Shape, preflight: &mut Preflight) -> Option<Engine> {
    let engine = preflight.check(Engine::find());
    preflight.check(KIND.check());
    preflight.check(KUBECTL.check());
    preflight.check(Engine::check_kernel(engine.as_ref(), shape.node_count().into()));
    if engine.as_ref().is_some_and(|engine| engine.has_cgroup_v1) {
        preflight.check(check_runs_on_cgroup_v1(&shape.node_image()));
    }
    engine
}

/// kind would only time out.
fn check_runs_on_cgroup_v1(image: &NodeImage) -> Result<()> {
    match image.kubernetes_version() {
        Some(version) if (version.major, version.minor) >= (1, 35) => Err(problem(
            format!(
                "The kubelet of Kubernetes {version} refuses cgroup v1, which this machine has. Choose an older one:"
            ),
            format!("--node-image {}", NodeImage::default()),
        )),
        _ => Ok(()),
    }
}

pub struct Kind {
    program: PathBuf,
    engine: Engine,
    purpose: Purpose,
    folder: PathBuf,
}

impl Kind {
    pub fn new(purpose: Purpose, folder: PathBuf) -> Result<Self> {
        // The other engine would know nothing of the cluster, and report it as removed.
        let recorded = files::read_text(&folder.join(ENGINE_RECORD));
        let engine = recorded.map_or_else(|_| Engine::find(), |name| Engine::named(&name))?;
        Ok(Self { engine, program: KIND.path()?, purpose, folder })
    }

    fn create(&self, shape: &Shape) -> Result<()> {
        files::write(&self.folder.join(ENGINE_RECORD), self.engine.program)?;
        let mut create = self.command_with_kubeconfig(&["create", "cluster", "--config=-"]);
        create.arg(format!("--image={}", shape.node_image()));
        create.input(&config(self.purpose, shape).to_string())?;
        // After a failure kind deletes the nodes, so nothing is left for `undeploy` to find.
        Job::start("cluster", create)?
            .wait()
            .or_else(|error| files::remove(&self.folder).and(Err(error)))
    }

    fn kubeconfig(&self) -> PathBuf {
        self.folder.join("kubeconfig")
    }

    fn command(&self, args: &[&str]) -> Command {
        let mut command = engine::with_native_nodes(Command::new(&self.program));
        // kind would take a Docker that is installed, even if only Podman answers.
        command.env(engine::KIND_VARIABLE, self.engine.program);
        command.args(args).args(["--name", self.purpose.cluster_name()]);
        command
    }

    /// For the subcommands that would otherwise edit the user's kubeconfig.
    fn command_with_kubeconfig(&self, args: &[&str]) -> Command {
        let mut command = self.command(args);
        command.arg("--kubeconfig").arg(self.kubeconfig());
        command
    }
}

impl Cluster for Kind {
    fn start(&self, shape: &Shape) -> Result<()> {
        let nodes = self.command(&["get", "nodes"]).read()?;
        let Some(node) = nodes.lines().next() else { return self.create(shape) };
        // The limits fall back at a reboot, and the flags need not repeat the cluster's size.
        Engine::check_kernel(Some(&self.engine), nodes.lines().count())?;
        files::create_folder(&self.folder)?;
        if let Some(wanted) = &shape.node_image {
            let present = self.engine.image_of(node)?;
            self.purpose.ensure_unchanged(
                wanted.matches(&present),
                format!("runs {present}, and not {wanted}"),
            )?;
        }
        nodes.lines().try_for_each(|node| self.engine.start(node))?;
        self.command_with_kubeconfig(&["export", "kubeconfig"]).run_quietly()
    }

    fn kubectl(&self) -> Result<Kubectl> {
        let context = format!("kind-{}", self.purpose.cluster_name());
        Ok(Kubectl { program: KUBECTL.path()?, kubeconfig: self.kubeconfig().into(), context })
    }

    fn load_image(&self, archive: &Path) -> Result<()> {
        self.command(LOAD).arg(archive).run_quietly()
    }

    fn export_logs(&self, folder: &Path) -> Result<()> {
        self.command(&["export", "logs"]).arg(folder).run_quietly()
    }

    fn remove(&self) -> Result<()> {
        self.command_with_kubeconfig(&["delete", "cluster"]).run()?;
        files::remove(&self.folder)
    }

    fn node_exec(&self, node: &str, command: &[String]) -> Result<String> {
        self.engine.exec(node, command)
    }

    fn power_off(&self, node: &str) -> Result<()> {
        self.engine.kill(node)
    }

    fn power_on(&self, node: &str) -> Result<()> {
        self.engine.start(node)
    }
}

const LOAD: &[&str] = &["load", "image-archive"];

/// Checks that an image can be loaded into a cluster that the user made.
pub fn check_theirs(cluster: &str) -> Result<()> {
    let listed = theirs(cluster, &["get", "nodes"])?.read();
    // The engine's own refusal comes with its remedy.
    let nodes = listed.map_err(|error| Engine::find().err().unwrap_or(error))?;
    ensure!(
        !nodes.trim().is_empty(),
        "kind has no cluster `{cluster}` on this machine. For one elsewhere, pass --registry."
    );
    Ok(())
}

pub fn load_into_theirs(cluster: &str, archive: &Path) -> Result<()> {
    theirs(cluster, LOAD)?.arg(archive).run_quietly()
}

fn theirs(cluster: &str, args: &[&str]) -> Result<Command> {
    let mut command = Command::new(KIND.of_any_version().path()?);
    command.args(args).args(["--name", cluster]);
    Ok(command)
}

fn config(purpose: Purpose, shape: &Shape) -> Value {
    let mut nodes = vec![json!({"role": "control-plane"})];
    nodes.extend(
        shape.workers().map(|n| json!({"role": "worker", "labels": {ZONE_LABEL: zone(n)}})),
    );
    let dns_domain =
        json!({"kind": "ClusterConfiguration", "networking": {"dnsDomain": purpose.dns_domain()}});
    json!({
        "apiVersion": "kind.x-k8s.io/v1alpha4",
        "kind": "Cluster",
        "nodes": nodes,
        "kubeadmConfigPatches": [dns_domain.to_string()],
    })
}
