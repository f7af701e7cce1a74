//! One node: a sandbox that runs containerd, a kubelet and kube-proxy.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use super::sandbox::Sandbox;
use super::{Local, PATIENCE, control_plane, node_config, node_mounts};
use crate::process::Run;
use crate::provider::{ZONE_LABEL, zone};
use crate::wait;

pub struct Node<'a> {
    pub cluster: &'a Local,
    pub number: u8,
}

impl Node<'_> {
    pub fn name(&self) -> String {
        format!("node{}", self.number)
    }

    /// A file of this node's in the cluster's state.
    pub fn path(&self, file: &str) -> PathBuf {
        self.cluster.state.path(&self.name()).join(file)
    }

    pub fn sandbox(&self) -> Result<Sandbox> {
        Sandbox::find(&self.path("sandbox.json"), self.cluster.programs.search_path())
            .with_context(|| format!("{} is powered off", self.name()))
    }

    /// Does nothing to a running node. Images, like volumes, last through a power cut.
    pub fn power_on(&self, new_images: &[PathBuf]) -> Result<()> {
        if self.sandbox().is_ok() {
            return Ok(());
        }
        // A node that is half started would pass for a running one.
        self.boot(new_images).or_else(|error| {
            self.power_off()?;
            Err(error.context(format!("{} did not start", self.name())))
        })
    }

    pub fn power_off(&self) -> Result<()> {
        self.sandbox().map_or(Ok(()), Sandbox::destroy)
    }

    pub fn load_image(&self, archive: &Path) -> Result<()> {
        let archive =
            File::open(archive).with_context(|| format!("cannot open {}", archive.display()))?;
        self.sandbox()?
            .enter()
            .args(["ctr", "--namespace=k8s.io", "images", "import", "-"])
            .stdin(archive)
            .run_quietly()
    }

    fn boot(&self, new_images: &[PathBuf]) -> Result<()> {
        let Local { state, programs, .. } = self.cluster;
        let control = control_plane::sandbox(self.cluster)?;
        let (record, log) = (self.path("sandbox.json"), state.open_log("sandbox")?);
        let sandbox = Sandbox::create(Some(&control), &record, programs.search_path(), log)?;
        sandbox.run(&format!("hostname {}", self.name()))?;
        let network = self.cluster.network();
        network.connect(&control, self, &sandbox)?;
        node_mounts::mount_all(self, &sandbox)?;

        self.daemon("containerd")?.arg("--config").arg(node_config::containerd(self)?).run()?;
        wait::until("containerd", PATIENCE, || sandbox.run("ctr version"))?;
        new_images.iter().try_for_each(|image| self.load_image(image))?;

        self.daemon("kubelet")?
            .arg("--config")
            .arg(node_config::kubelet(self)?)
            .arg("--kubeconfig")
            .arg(state.inner_kubeconfig())
            .arg(format!("--node-ip={}", network.node_address(self.number)))
            .arg(format!("--node-labels={ZONE_LABEL}={}", zone(self.number)))
            .run()?;
        self.daemon("kube-proxy")?
            .arg("--kubeconfig")
            .arg(state.inner_kubeconfig())
            .args(["--cluster-cidr", network.pod_range()])
            // The defaults would change settings that belong to the host.
            .args(["--conntrack-max-per-core=0", "--oom-score-adj=0"])
            .run()
    }

    fn daemon(&self, program: &str) -> Result<Command> {
        let log = self.cluster.state.open_log(&format!("{}-{program}", self.name()))?;
        let mut command = self.sandbox()?.daemon(log)?;
        command.arg(program);
        Ok(command)
    }
}
