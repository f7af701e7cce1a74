//! Kills, power cuts and partitions.

use anyhow::{Context, Result, ensure};
use kube::ResourceExt;
use serde_json::{Value, json};

use super::operator::await_rollout;
use super::{Cluster, Site, World, eventually};

const TABLE: &str = "ip e2e";

/// IPv6 finds its neighbours with packets that a filter sees, where IPv4 has ARP.
pub(super) const ALLOW_NEIGHBOURS: &str = "meta l4proto ipv6-icmp accept;";

impl Cluster<'_> {
    /// `kill -9` of the server alone. Its agent sees it die.
    pub fn kill_server(&self, pod: &str) -> Result<()> {
        self.exec(pod, &["sh", "-c", &format!("kill -9 {}", self.info(pod, "process_id")?)])
            .map(drop)
    }

    /// Likewise when the returned function is called, which needs no API server.
    pub fn prepare_to_kill_server(
        &self,
        pod: &str,
    ) -> Result<Box<dyn FnOnce() -> Result<()> + '_>> {
        let (node, agent) = self.find_agent(pod)?;
        Ok(Box::new(move || {
            self.world
                .site
                .node_shell(
                    &node,
                    &format!(
                        "kill -9 $(grep -ls '^PPid:.{agent}$' /proc/[0-9]*/status | cut -d/ -f3)"
                    ),
                )
                .map(drop)
        }))
    }

    /// From its node, because the first process of a container gets no such signal from within.
    pub fn signal_agent(&self, pod: &str, signal: &str) -> Result<()> {
        let (node, agent) = self.find_agent(pod)?;
        self.world.site.node_shell(&node, &format!("kill -{signal} {agent}")).map(drop)
    }

    /// Its node, and its process ID there.
    fn find_agent(&self, pod: &str) -> Result<(String, u32)> {
        let script = format!(
            "for id in {}; do grep -qsx valkey-agent /proc/$id/comm && echo $id; done; true",
            self.processes_of(pod)?
        );
        let node = self.world.node_of(pod)?;
        let agent =
            self.world.site.node_shell(&node, &script)?.trim().parse().context("no agent runs")?;
        Ok((node, agent))
    }

    /// A shell expression for their IDs on its node.
    fn processes_of(&self, pod: &str) -> Result<String> {
        let uid = self.world.pod(pod)?.uid().context("no UID")?;
        // The brackets keep the pattern from being an assignment in anyone's environment but the pod's.
        Ok(format!("$(grep -ls 'POD_UI[D]={uid}' /proc/[0-9]*/environ | cut -d/ -f3)"))
    }

    /// The server keeps its connections, and answers on none, until the returned function is called.
    pub fn freeze(&self, pod: &str) -> Result<impl FnOnce() -> Result<()>> {
        let server = self.info(pod, "process_id")?;
        let signal =
            move |name: &str| self.exec(pod, &["sh", "-c", &format!("kill -{name} {server}")]);
        signal("STOP")?;
        Ok(move || signal("CONT").map(drop))
    }

    /// Ends a pod's agent and server at once, as an out-of-memory kill does.
    pub fn kill_container(&self, pod: &str) -> Result<()> {
        let script = format!("kill -9 {}", self.processes_of(pod)?);
        self.world.site.node_shell(&self.world.node_of(pod)?, &script).map(drop)
    }

    pub fn delete_pods(&self, pods: &[&str]) -> Result<()> {
        self.world.kubectl(&[&["delete", "pods", "--wait=false"], pods].concat()).map(drop)
    }

    pub fn drain(&self, node: &str, seconds: u32) -> Result<String> {
        let pods = self.selector().replace("--selector", "--pod-selector");
        self.world.kubectl(&[
            "drain",
            node,
            &pods,
            "--delete-emptydir-data",
            &format!("--timeout={seconds}s"),
        ])
    }

    /// Makes primaries of the members on a node, or of those off it.
    pub fn gather_primaries(
        &self,
        shards: impl IntoIterator<Item = usize>,
        node: &str,
        on: bool,
    ) -> Result<()> {
        for shard in shards {
            let members = self.status()?.shards[shard].members.clone();
            let wanted = members.iter().find(|member| (member.node.as_deref() == Some(node)) == on);
            self.switch_to(&wanted.context("no member is placed so")?.name)?;
        }
        Ok(())
    }
}

impl World<'_> {
    pub fn node_of(&self, pod: &str) -> Result<String> {
        self.pod(pod)?.spec.and_then(|spec| spec.node_name).context("not scheduled")
    }

    pub fn ip_of(&self, pod: &str) -> Result<String> {
        self.pod(pod)?.status.and_then(|status| status.pod_ip).context("no address")
    }

    /// The node that cases harm.
    pub fn victim(&self) -> &str {
        &self.site.nodes[2]
    }

    /// Scheduling that gives each shard one pod on the victim and one on the middle node.
    pub fn on_two_nodes(&self) -> Value {
        let names = json!({"key": "kubernetes.io/hostname", "operator": "In", "values": self.site.nodes[1..]});
        let nodes = json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [{"matchExpressions": [names]}]}});
        json!({"spread": "RequireNodes", "affinity": {"nodeAffinity": nodes}})
    }

    pub fn power_off(&self, node: &str) -> Result<()> {
        let name = node.to_owned();
        self.afterwards(move |site| power_on(site, &name));
        self.site.power_off(node)
    }

    pub fn power_on(&self, node: &str) -> Result<()> {
        power_on(self.site, node)
    }

    pub fn cordon(&self, node: &str) -> Result<()> {
        let name = node.to_owned();
        self.afterwards(move |site| site.kubectl("", &["uncordon", &name], "").map(drop));
        self.kubectl(&["cordon", node]).map(drop)
    }

    /// Drops the pod traffic that matches any of these nftables expressions, on every node, until [`heal`](Self::heal).
    pub fn drop_traffic(&self, matches: &[&str]) -> Result<()> {
        let rules: String = matches.iter().map(|rule| format!("{rule} drop; ")).collect();
        self.add_rules(&format!(
            "chain cut {{ type filter hook forward priority -10; {ALLOW_NEIGHBOURS} {rules} }}"
        ))
    }

    /// Cuts a pod off from every other pod. The kubelet still reaches it.
    pub fn isolate(&self, pod: &str) -> Result<()> {
        let ip = self.ip_of(pod)?;
        self.drop_traffic(&[&format!("ip saddr {ip}"), &format!("ip daddr {ip}")])
    }

    pub fn hide_from_operator(&self, pod: &str) -> Result<()> {
        let operators = self
            .in_operator_namespace(&["get", "pods", "-o", "jsonpath={.items[*].status.podIP}"])?
            .replace(' ', ",");
        self.drop_traffic(&[&format!("ip saddr {{ {operators} }} ip daddr {}", self.ip_of(pod)?)])
    }

    /// Makes one pod reach `to` when it dials `from`, exactly as if the address had been reused.
    pub fn misroute(&self, pod: &str, from: &str, to: &str) -> Result<()> {
        let (source, from, to) = (self.ip_of(pod)?, self.ip_of(from)?, self.ip_of(to)?);
        let rule = format!("ip saddr {source} ip daddr {from} tcp dport 6380 dnat to {to};");
        self.add_rules(&format!("chain reuse {{ type nat hook prerouting priority -110; {rule} }}"))
    }

    /// For the kubelets and kube-proxies of these nodes, and perhaps their pods, until [`heal`](Self::heal). The suites still reach it.
    pub fn cut_off_api_server(&self, nodes: &[String], also_pods: bool) -> Result<()> {
        let address = "jsonpath=ip daddr {.endpoints[0].addresses[0]} tcp dport {.ports[0].port}";
        let rule = self.site.kubectl(
            "default",
            &["get", "endpointslice", "kubernetes", "-o", address],
            "",
        )?;
        let hooks = ["output"].into_iter().chain(also_pods.then_some("forward"));
        let chains: Vec<_> = hooks
            .map(|hook| {
                format!("chain api_{hook} {{ type filter hook {hook} priority -10; {rule} drop; }}")
            })
            .collect();
        self.add_rules_on(nodes, &chains.join("; "))
    }

    fn add_rules(&self, chain: &str) -> Result<()> {
        self.add_rules_on(&self.site.nodes, chain)
    }

    fn add_rules_on(&self, nodes: &[String], chain: &str) -> Result<()> {
        self.afterwards(heal);
        nodes.iter().try_for_each(|node| {
            self.site.load_rules(node, &format!("table {TABLE} {{ {chain}; }}"))
        })
    }

    pub fn heal(&self) -> Result<()> {
        heal(self.site)
    }
}

fn heal(site: &Site) -> Result<()> {
    site.nodes
        .iter()
        .try_for_each(|node| site.load_rules(node, &format!("table {TABLE}; delete table {TABLE}")))
}

fn power_on(site: &Site, node: &str) -> Result<()> {
    if site.node_shell(node, "true").is_err() {
        site.power_on(node)?;
    }
    eventually(|| {
        let taints =
            site.kubectl("", &["get", "node", node, "-o", "jsonpath={.spec.taints[*].key}"], "")?;
        ensure!(
            !taints.contains("unreachable") && !taints.contains("not-ready"),
            "{node} has taints {taints}"
        );
        Ok(())
    })?;
    await_rollout(site)
}

impl World<'_> {
    /// Offers a folder that belongs to root as a volume, in a class named like the namespace.
    /// `prepare` runs on the node with the folder as `$1`. Returns the folder.
    pub fn host_volume(&self, node: &str, prepare: &str) -> Result<String> {
        let name = format!("{}-{node}", self.namespace);
        let folder = format!("/var/lib/{name}");
        self.site.node_shell(node, &format!("set -- {folder}; mkdir -m 755 $1; {prepare}"))?;
        let here = json!({"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": [node]}]});
        let spec = json!({
            "storageClassName": self.namespace,
            "capacity": {"storage": "1Gi"},
            "accessModes": ["ReadWriteOnce"],
            "hostPath": {"path": folder},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [here]}},
        });
        self.apply(&json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name}, "spec": spec}))?;
        self.afterwards(move |site| {
            site.kubectl("", &["delete", "pv", &name, "--wait=false"], "").map(drop)
        });
        Ok(folder)
    }
}
