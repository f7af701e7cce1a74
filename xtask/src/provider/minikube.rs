//! A cluster made by minikube. It has one node, except for tests, since each node takes 2 GB or more.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use super::{Cluster, NODE_COUNT, Purpose, ZONE_LABEL, docker, zone};
use crate::kubectl::Kubectl;
use crate::process::Run;
use crate::{files, tools};

pub struct Minikube {
    program: PathBuf,
    purpose: Purpose,
    folder: PathBuf,
}

impl Minikube {
    pub fn new(purpose: Purpose, folder: PathBuf) -> Result<Self> {
        Ok(Self { program: program()?, purpose, folder })
    }

    fn kubeconfig(&self) -> PathBuf {
        self.folder.join("kubeconfig")
    }

    fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(&self.program);
        command.env("KUBECONFIG", self.kubeconfig());
        command.args(args).args(["--profile", self.purpose.cluster_name()]);
        command
    }

    /// Tests cut the power to nodes that run pods, and the control plane has to outlive that.
    fn confine_pods_to_zoned_workers(&self) -> Result<()> {
        let (kubectl, control_plane) = (self.kubectl()?, self.purpose.cluster_name());
        let taint = "node-role.kubernetes.io/control-plane:NoSchedule";
        kubectl.command(&["taint", "--overwrite", "node", control_plane, taint]).run_quietly()?;
        (1..=NODE_COUNT).try_for_each(|number| {
            let worker = format!("{control_plane}-m{:02}", number + 1);
            let label = format!("{ZONE_LABEL}={}", zone(number));
            kubectl.command(&["label", "--overwrite", "node", &worker, &label]).run_quietly()
        })
    }
}

impl Cluster for Minikube {
    fn start(&self) -> Result<()> {
        files::create_folder(&self.folder)?;
        let mut start = self.command(&["start", "--container-runtime=containerd"]);
        start.args(["--dns-domain", self.purpose.dns_domain()]);
        match self.purpose {
            Purpose::Development => start.run(),
            Purpose::EndToEnd => {
                // Of the drivers, this one lets a node be stopped without warning.
                start.args(["--driver=docker", &format!("--nodes={}", NODE_COUNT + 1)]).run()?;
                self.confine_pods_to_zoned_workers()
            }
        }
    }

    fn kubectl(&self) -> Result<Kubectl> {
        let context = self.purpose.cluster_name().to_owned();
        Ok(Kubectl { program: tools::kubectl()?, kubeconfig: self.kubeconfig(), context })
    }

    fn load_image(&self, archive: &Path) -> Result<()> {
        self.command(&["image", "load"]).arg(archive).run()
    }

    fn export_logs(&self, folder: &Path) -> Result<()> {
        files::write(&folder.join("minikube.log"), self.command(&["logs"]).read()?)
    }

    fn remove(&self) -> Result<()> {
        self.command(&["delete"]).run()?;
        files::remove(&self.folder)
    }
}

impl valkey_operator_e2e::Provider for Minikube {
    fn node_exec(&self, node: &str, command: &[&str]) -> Result<String> {
        docker::exec(node, command)
    }

    fn power_off(&self, node: &str) -> Result<()> {
        docker::kill(node)
    }

    fn power_on(&self, node: &str) -> Result<()> {
        self.command(&["node", "start", node]).run_quietly()
    }
}

/// Loads an image into a profile that the user made.
pub fn load_image(profile: &str, archive: &Path) -> Result<()> {
    Command::new(program()?).args(["image", "load", "--profile", profile]).arg(archive).run()
}

fn program() -> Result<PathBuf> {
    tools::find_or_install("minikube", "minikube=1.38.1")
}
