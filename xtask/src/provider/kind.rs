//! A cluster made by kind: three workers, and a control plane that runs no workloads.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::{Cluster, NODE_COUNT, Purpose, ZONE_LABEL, docker, zone};
use crate::kubectl::Kubectl;
use crate::process::Run;
use crate::{files, tools, wait, yaml};

pub struct Kind {
    program: PathBuf,
    purpose: Purpose,
    folder: PathBuf,
}

impl Kind {
    pub fn new(purpose: Purpose, folder: PathBuf) -> Result<Self> {
        ensure!(docker::is_running(), "kind needs Docker, and `docker info` fails; start Docker");
        Ok(Self { program: program()?, purpose, folder })
    }

    fn kubeconfig(&self) -> PathBuf {
        self.folder.join("kubeconfig")
    }

    fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(&self.program);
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
    fn start(&self) -> Result<()> {
        files::create_folder(&self.folder)?;
        let nodes = self.command(&["get", "nodes"]).read()?;
        if nodes.trim().is_empty() {
            self.command_with_kubeconfig(&["create", "cluster", "--config=-"])
                .input(&yaml::documents(&[config(self.purpose)])?)?
                .run()?;
        } else {
            nodes.lines().try_for_each(docker::start)?;
            self.command_with_kubeconfig(&["export", "kubeconfig"]).run_quietly()?;
        }
        let kubectl = self.kubectl()?;
        wait::until("the nodes to be ready", Duration::from_secs(300), || {
            kubectl.command(&["wait", "--for=condition=Ready", "nodes", "--all"]).run_quietly()
        })
    }

    fn kubectl(&self) -> Result<Kubectl> {
        let context = format!("kind-{}", self.purpose.cluster_name());
        Ok(Kubectl { program: tools::kubectl()?, kubeconfig: self.kubeconfig(), context })
    }

    fn load_image(&self, archive: &Path) -> Result<()> {
        load_image(self.purpose.cluster_name(), archive)
    }

    fn export_logs(&self, folder: &Path) -> Result<()> {
        self.command(&["export", "logs"]).arg(folder).run_quietly()
    }

    fn remove(&self) -> Result<()> {
        self.command_with_kubeconfig(&["delete", "cluster"]).run()?;
        files::remove(&self.folder)
    }
}

impl valkey_operator_e2e::Provider for Kind {
    fn node_exec(&self, node: &str, command: &[&str]) -> Result<String> {
        docker::exec(node, command)
    }

    fn power_off(&self, node: &str) -> Result<()> {
        docker::kill(node)
    }

    fn power_on(&self, node: &str) -> Result<()> {
        docker::start(node)
    }
}

pub fn load_image(cluster: &str, archive: &Path) -> Result<()> {
    Command::new(program()?).args(["load", "image-archive", "--name", cluster]).arg(archive).run()
}

fn program() -> Result<PathBuf> {
    tools::find_or_install("kind", "kubernetes-kind=0.31.0")
}

fn config(purpose: Purpose) -> Value {
    let mut nodes = vec![json!({"role": "control-plane"})];
    nodes.extend(
        (1..=NODE_COUNT).map(|n| json!({"role": "worker", "labels": {ZONE_LABEL: zone(n)}})),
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
