//! Doing things to the operator itself. Cases that change it must run alone.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::{Site, TIMEOUT, World, eventually};

pub const OPERATOR_NAMESPACE: &str = "valkey-system";
const DEPLOYMENT: &str = "deployment/valkey-operator";

impl World<'_> {
    pub fn in_operator_namespace(&self, arguments: &[&str]) -> Result<String> {
        self.site.kubectl(OPERATOR_NAMESPACE, arguments, "")
    }

    /// The lines about this case's namespace.
    pub fn operator_log(&self) -> Result<String> {
        self.operator_log_within(TIMEOUT)
    }

    /// A pod on a node that is down never answers.
    pub(super) fn operator_log_within(&self, limit: Duration) -> Result<String> {
        let selector = "--selector=app.kubernetes.io/name=valkey-operator";
        let log = self.in_operator_namespace(&[
            "logs",
            selector,
            "--tail=-1",
            "--ignore-errors",
            &format!("--request-timeout={}s", limit.as_secs()),
        ])?;
        let ours = format!("\"{}\"", self.namespace);
        Ok(log
            .lines()
            .filter(|line| line.contains(&ours) || !line.contains("\"e2e-"))
            .collect::<Vec<_>>()
            .join("\n"))
    }

    pub fn leader(&self) -> Result<String> {
        self.in_operator_namespace(&[
            "get",
            "lease",
            "valkey-operator",
            "-o",
            "jsonpath={.spec.holderIdentity}",
        ])
    }

    /// The contents of these files of the leader's folder in `/proc`.
    pub fn leader_process_files(&self, names: &str) -> Result<String> {
        let leader = self.leader()?;
        let node = self.in_operator_namespace(&[
            "get",
            "pod",
            &leader,
            "-o",
            "jsonpath={.spec.nodeName}",
        ])?;
        let folder = format!("$(dirname $(grep -ls 'POD_NAM[E]={leader}' /proc/[0-9]*/environ))");
        self.site.node_shell(&node, &format!("cd {folder}; cat {names}"))
    }

    pub fn afterwards_reinstall_operator(&self) {
        self.afterwards(reinstall);
    }

    pub fn stop_operator(&self) -> Result<()> {
        self.afterwards_reinstall_operator();
        stop(self.site)
    }

    pub fn start_operator(&self) -> Result<()> {
        reinstall(self.site)
    }

    /// With its CRDs and RBAC. [`start_operator`](Self::start_operator) then upgrades it, as a user would.
    pub fn install_last_release(&self) -> Result<()> {
        let manifest = self
            .site
            .target
            .last_release_install
            .as_ref()
            .context("the last release was not built")?;
        self.stop_operator()?;
        install(self.site, manifest)
    }

    /// Replaces the operator's pods with ones changed by a strategic merge patch of its container.
    pub fn run_operator_with(&self, mut container: Value) -> Result<()> {
        self.afterwards(|site| {
            site.kubectl(OPERATOR_NAMESPACE, &["delete", DEPLOYMENT, "--cascade=foreground"], "")?;
            reinstall(site)
        });
        stop(self.site)?;
        container["name"] = "operator".into();
        let patch = serde_json::json!({"spec": {"replicas": 1, "template": {"spec": {"containers": [container]}}}});
        self.in_operator_namespace(&["patch", DEPLOYMENT, "-p", &patch.to_string()])?;
        await_rollout(self.site)
    }

    /// Starts a stopped operator that is expected to refuse to run, and returns what its pod says.
    pub fn operator_refusal(&self) -> Result<String> {
        self.in_operator_namespace(&["scale", DEPLOYMENT, "--replicas=1"])?;
        let message = eventually(|| {
            let message = self.in_operator_namespace(&[
                "get",
                "pods",
                "-o",
                "jsonpath={..terminated.message}",
            ])?;
            ensure!(!message.is_empty(), "the operator has not stopped");
            Ok(message)
        })?;
        stop(self.site).map(|()| message)
    }
}

fn stop(site: &Site) -> Result<()> {
    site.kubectl(OPERATOR_NAMESPACE, &["scale", DEPLOYMENT, "--replicas=0"], "")?;
    site.kubectl(
        OPERATOR_NAMESPACE,
        &["wait", "--for=delete", "pods", "--all", "--timeout=90s"],
        "",
    )
    .map(drop)
}

fn reinstall(site: &Site) -> Result<()> {
    install(site, &site.target.install)
}

fn install(site: &Site, manifest: &Path) -> Result<()> {
    site.kubectl(
        "",
        &["apply", "--server-side", "--force-conflicts", "-f", &manifest.to_string_lossy()],
        "",
    )?;
    await_rollout(site)
}

pub fn await_rollout(site: &Site) -> Result<()> {
    site.kubectl(OPERATOR_NAMESPACE, &["rollout", "status", DEPLOYMENT, "--timeout=150s"], "")
        .map(drop)
}
