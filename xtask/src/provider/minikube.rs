//! A cluster made by minikube: one node, or workers and a control plane that runs no workloads.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use semver::Version;
use serde_json::Value;

use super::engine::{self, Engine};
use super::{Cluster, Purpose, Shape, ZONE_LABEL, zone};
use crate::kubectl::Kubectl;
use crate::preflight::Preflight;
use crate::process::{self, Run};
use crate::progress::Job;
use crate::tools::clients::{KUBECTL, MINIKUBE};
use crate::{files, host};

/// minikube's own provisioner makes each volume's folder on the control plane alone, and does not
/// tie the volume to a node. A pod elsewhere gets a folder that is root's, and empty or stale.
const ONE_NODE_PROVISIONER: &str = "k8s.io/minikube-hostpath";
const ONE_NODE_ADDON: &str = "default-storageclass";
const SEVERAL_NODES_ADDON: &str = "storage-provisioner-rancher";

/// The programs behind the drivers other than Docker's.
const OTHER_DRIVERS: [&str; 10] = [
    "podman",
    "virsh",
    "qemu-system-x86_64",
    "qemu-system-aarch64",
    "VBoxManage",
    "vmrun",
    "prlctl",
    "vfkit",
    "krunkit",
    "hyperkit",
];

pub fn check(shape: &Shape, preflight: &mut Preflight) -> Option<Engine> {
    preflight.check(MINIKUBE.check());
    preflight.check(KUBECTL.check());
    preflight.check(kubernetes_version(shape));
    let engine = Engine::docker();
    // One node can run on any driver.
    if engine.is_err() && shape.node_count() == 1 && has_another_driver() {
        return None;
    }
    let engine = preflight.check(engine);
    preflight.check(Engine::check_kernel(engine.as_ref(), shape.node_count().into()));
    engine
}

pub fn has_another_driver() -> bool {
    OTHER_DRIVERS.into_iter().any(|program| process::find(program).is_some())
}

fn kubernetes_version(shape: &Shape) -> Result<Version> {
    let image = shape.node_image();
    image.kubernetes_version().with_context(|| {
        format!("minikube takes only the version from --node-image, and {image} has none, such as v1.33.7.")
    })
}

pub struct Minikube {
    program: PathBuf,
    purpose: Purpose,
    folder: PathBuf,
}

impl Minikube {
    pub fn new(purpose: Purpose, folder: PathBuf) -> Result<Self> {
        Ok(Self { program: MINIKUBE.path()?, purpose, folder })
    }

    fn kubeconfig(&self) -> PathBuf {
        self.folder.join("kubeconfig")
    }

    fn command(&self, args: &[&str]) -> Command {
        let mut command = engine::with_native_nodes(Command::new(&self.program));
        command.env("KUBECONFIG", self.kubeconfig());
        command.args(args).args(["--profile", self.purpose.cluster_name()]);
        command
    }

    /// The profile's configuration, if the profile exists.
    fn profile(&self) -> Result<Option<Value>> {
        let listed = self.command(&["profile", "list", "--light", "--output=json"]).read()?;
        let listed: Value = serde_json::from_str(&listed)?;
        let mut profiles = listed["valid"].as_array().into_iter().flatten();
        let ours = profiles.find(|profile| profile["Name"] == self.purpose.cluster_name());
        Ok(ours.map(|profile| profile["Config"].clone()))
    }

    /// The flags that only a new profile takes.
    fn creation_flags(&self, shape: &Shape) -> Result<Vec<String>> {
        let mut flags = vec![
            "--container-runtime=containerd".to_owned(),
            format!("--kubernetes-version=v{}", kubernetes_version(shape)?),
            format!("--dns-domain={}", self.purpose.dns_domain()),
        ];
        if shape.node_count() > 1 {
            // A container can be stopped without warning. It also keeps the volumes' folder over a
            // restart, which minikube's virtual machines do not. Podman's would belong to root.
            flags.push("--driver=docker".to_owned());
            flags.push(format!("--nodes={}", shape.node_count() + 1));
        }
        Ok(flags)
    }

    /// Tests cut the power to nodes that run pods, and the control plane has to outlive that.
    fn confine_pods_to_zoned_workers(&self, workers: u8) -> Result<()> {
        let (kubectl, control_plane) = (self.kubectl()?, self.purpose.cluster_name());
        let taint = "node-role.kubernetes.io/control-plane:NoSchedule";
        kubectl.command(&["taint", "--overwrite", "node", control_plane, taint]).run_quietly()?;
        (1..=workers).try_for_each(|number| {
            let worker = format!("{control_plane}-m{:02}", number + 1);
            let label = format!("{ZONE_LABEL}={}", zone(number));
            kubectl.command(&["label", "--overwrite", "node", &worker, &label]).run_quietly()
        })
    }

    fn provide_volumes_on_every_node(&self) -> Result<()> {
        let kubectl = self.kubectl()?;
        // Left on, it would make its class the default again at the next start.
        if has_one_node_default_class(&kubectl)? {
            self.command(&["addons", "disable", ONE_NODE_ADDON]).run_quietly()?;
        }
        self.command(&["addons", "enable", SEVERAL_NODES_ADDON]).run_quietly()
    }
}

impl Cluster for Minikube {
    fn start(&self, shape: &Shape) -> Result<()> {
        files::create_folder(&self.folder)?;
        let mut start = self.command(&["start"]);
        // It refuses root with every driver but `none`.
        start.args(host::is_root().then_some("--force"));
        let workers = if let Some(profile) = self.profile()? {
            if shape.node_image.is_some() {
                let present = &profile["KubernetesConfig"]["KubernetesVersion"];
                let wanted = format!("v{}", kubernetes_version(shape)?);
                self.purpose.ensure_unchanged(
                    *present == wanted,
                    format!("runs Kubernetes {present}, and not {wanted}"),
                )?;
            }
            let count = profile["Nodes"].as_array().map_or(1, Vec::len);
            if count > 1 {
                // The limits fall back at a reboot, and the flags need not repeat the cluster's size.
                Engine::check_kernel(Some(&Engine::docker()?), count)?;
            }
            count.saturating_sub(1)
        } else {
            start.args(self.creation_flags(shape)?);
            shape.workers().count()
        };
        Job::start("cluster", start)?.wait()?;
        if workers > 0 {
            self.confine_pods_to_zoned_workers(workers.try_into()?)?;
            self.provide_volumes_on_every_node()?;
        }
        Ok(())
    }

    fn kubectl(&self) -> Result<Kubectl> {
        let context = self.purpose.cluster_name().to_owned();
        Ok(Kubectl { program: KUBECTL.path()?, kubeconfig: self.kubeconfig().into(), context })
    }

    fn load_image(&self, archive: &Path) -> Result<()> {
        self.command(LOAD).arg(archive).run()
    }

    fn export_logs(&self, folder: &Path) -> Result<()> {
        files::write(&folder.join("minikube.log"), self.command(&["logs"]).read()?)
    }

    fn remove(&self) -> Result<()> {
        self.command(&["delete"]).run()?;
        files::remove(&self.folder)
    }

    fn node_exec(&self, node: &str, command: &[String]) -> Result<String> {
        Engine::docker()?.exec(node, command)
    }

    fn power_off(&self, node: &str) -> Result<()> {
        Engine::docker()?.kill(node)
    }

    fn power_on(&self, node: &str) -> Result<()> {
        self.command(&["node", "start", node]).run_quietly()
    }
}

const LOAD: &[&str] = &["image", "load"];

pub fn load_into_theirs(profile: &str, archive: &Path) -> Result<()> {
    let program = MINIKUBE.of_any_version().path()?;
    Command::new(program).args(LOAD).args(["--profile", profile]).arg(archive).run()
}

/// What to tell a user whose own profile has several nodes. Its storage is theirs to change.
pub fn storage_advice(kubectl: &Kubectl, profile: &str) -> Result<Option<String>> {
    Ok(has_one_node_default_class(kubectl)?.then(|| {
        format!(
            "The default StorageClass of this minikube does not work on several nodes. If they are \
             virtual machines, use `persistence` only with one node. If they are containers, first \
             run:\n    minikube addons disable {ONE_NODE_ADDON} --profile {profile} && minikube \
             addons enable {SEVERAL_NODES_ADDON} --profile {profile}"
        )
    }))
}

fn has_one_node_default_class(kubectl: &Kubectl) -> Result<bool> {
    Ok(kubectl.list(&["storageclasses"])?.iter().any(|class| {
        let annotations = &class["metadata"]["annotations"];
        class["provisioner"] == ONE_NODE_PROVISIONER
            && annotations["storageclass.kubernetes.io/is-default-class"] == "true"
    }))
}
