use std::io::Write;
use std::net::IpAddr;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::Node;
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Api, Client, Config, ResourceExt};
use tokio::runtime::Runtime;

use super::TIMEOUT;
use crate::Target;

/// The Kubernetes cluster under test.
pub struct Site {
    pub target: Target,
    pub client: Client,
    /// The schedulable nodes. The first is never harmed, so writers run there.
    pub nodes: [String; 3],
    /// Whether its addresses are IPv6.
    pub is_ipv6: bool,
    runtime: Runtime,
}

impl Site {
    pub fn connect(target: Target) -> Result<Self> {
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
        let (client, nodes) = runtime.block_on(async {
            let options = KubeConfigOptions {
                context: Some(target.context.clone()),
                ..KubeConfigOptions::default()
            };
            let client = Client::try_from(
                Config::from_custom_kubeconfig(
                    Kubeconfig::read_from(&target.kubeconfig)?,
                    &options,
                )
                .await?,
            )?;
            let nodes = Api::<Node>::all(client.clone()).list(&Default::default()).await?;
            anyhow::Ok((client, nodes))
        })?;
        let is_worker =
            |node: &&Node| !node.labels().contains_key("node-role.kubernetes.io/control-plane");
        let names: Vec<_> = nodes.iter().filter(is_worker).map(ResourceExt::name_any).collect();
        let is_ipv6 = nodes.iter().filter_map(first_address).any(|ip| ip.is_ipv6());
        let nodes = names.try_into().ok().context("the suites need three worker nodes")?;
        Ok(Self { target, client, nodes, is_ipv6, runtime })
    }

    pub fn call<T>(&self, request: impl Future<Output = kube::Result<T>>) -> Result<T> {
        Ok(self.runtime.block_on(async { tokio::time::timeout(TIMEOUT, request).await })??)
    }

    pub fn kubectl(&self, namespace: &str, arguments: &[&str], input: &str) -> Result<String> {
        // By default it would wait for a week.
        let limit = (arguments.first() == Some(&"delete"))
            .then(|| format!("--timeout={}s", TIMEOUT.as_secs()));
        let mut child = Command::new(&self.target.kubectl)
            .arg("--kubeconfig")
            .arg(&self.target.kubeconfig)
            .args(["--context", &self.target.context])
            .args((!namespace.is_empty()).then(|| format!("--namespace={namespace}")))
            .args(arguments)
            .args(limit)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()?;
        child.stdin.take().context("no standard input")?.write_all(input.as_bytes())?;
        let output = child.wait_with_output()?;
        let (out, errors) =
            (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
        ensure!(
            output.status.success(),
            "kubectl {:.200}: {} {}",
            arguments.join(" "),
            errors.trim(),
            out.trim()
        );
        Ok(out.trim().to_owned())
    }

    /// Runs a script as root on a node, and returns what it printed.
    pub fn node_shell(&self, node: &str, script: &str) -> Result<String> {
        self.on_node(node, &["exec", "--", "sh", "-ec", script])
    }

    /// Loads nftables rules. They are written for IPv4, and `ip` becomes `ip6` where it must.
    pub fn load_rules(&self, node: &str, rules: &str) -> Result<()> {
        let family = if self.is_ipv6 { "ip6" } else { "ip" };
        let words = rules.split(' ').map(|word| if word == "ip" { family } else { word });
        let rules = Vec::from_iter(words).join(" ");
        self.node_shell(node, &format!("echo '{rules}' | nft -f -")).map(drop)
    }

    /// Stops everything on the node at once, with no chance to clean up.
    pub fn power_off(&self, node: &str) -> Result<()> {
        self.on_node(node, &["power-off"]).map(drop)
    }

    /// Starts the node again with its disks.
    pub fn power_on(&self, node: &str) -> Result<()> {
        self.on_node(node, &["power-on"]).map(drop)
    }

    fn on_node(&self, node: &str, action: &[&str]) -> Result<String> {
        let Target { xtask, provider, .. } = &self.target;
        let output = Command::new(xtask).args(["node", provider, node]).args(action).output()?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr).trim());
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }
}

/// On a node of both families, that is the one of its pods' first address.
fn first_address(node: &Node) -> Option<IpAddr> {
    node.status.as_ref()?.addresses.iter().flatten().find_map(|it| it.address.parse().ok())
}
