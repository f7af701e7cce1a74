//! Enforces one namespace's NetworkPolicies with nftables, for providers that do not.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::api::networking::v1::{
    NetworkPolicy, NetworkPolicyPeer, NetworkPolicyPort, NetworkPolicySpec,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::core::{Selector, SelectorExt};
use kube::{Api, ResourceExt};

use super::faults::ALLOW_NEIGHBOURS;
use super::{Site, World};

const CLEAR: &str = "table ip policies; delete table ip policies;";

impl World<'_> {
    /// Pods and policies that appear during `work` are followed within a moment.
    pub fn enforcing_policies(&self, work: impl FnOnce() -> Result<()>) -> Result<()> {
        match self.site.target.enforces_network_policies {
            true => work(),
            false => self.enforcing(table, work),
        }
    }

    /// `table` gives the rules for a namespace as it is now, in `table ip policies`.
    pub(super) fn enforcing(
        &self,
        table: fn(&Site, &str) -> Result<String>,
        work: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        struct Stop<'a>(&'a AtomicBool);
        impl Drop for Stop<'_> {
            fn drop(&mut self) {
                self.0.store(true, Ordering::Relaxed);
            }
        }
        self.afterwards(|site| load(site, ""));
        let (site, namespace, is_over) = (self.site, &self.namespace, AtomicBool::new(false));
        std::thread::scope(|scope| {
            let enforcer = scope.spawn(|| {
                let mut loaded = String::new();
                while !is_over.load(Ordering::Relaxed) {
                    let rules = table(site, namespace)?;
                    if rules != loaded {
                        load(site, &rules)?;
                        loaded = rules;
                    }
                    std::thread::sleep(Duration::from_millis(150));
                }
                Ok(())
            });
            let (stop, outcome) = (Stop(&is_over), work());
            drop(stop);
            enforcer.join().ok().context("the enforcer panicked")?.and(outcome)
        })
    }
}

fn load(site: &Site, table: &str) -> Result<()> {
    site.nodes.iter().try_for_each(|node| site.load_rules(node, &format!("{CLEAR} {table}")))
}

struct Inventory<'a> {
    namespace: &'a str,
    pods: Vec<Pod>,
}

fn table(site: &Site, namespace: &str) -> Result<String> {
    let policies = site.call(
        Api::<NetworkPolicy>::namespaced(site.client.clone(), namespace).list(&Default::default()),
    )?;
    let inventory = Inventory {
        namespace,
        pods: site.call(Api::<Pod>::all(site.client.clone()).list(&Default::default()))?.items,
    };
    let specs: Vec<_> = policies.into_iter().filter_map(|policy| policy.spec).collect();
    // A packet must pass both chains. So must those of a connection that began before its pod was known here.
    Ok(format!(
        "table ip policies {{ {} {} }}",
        inventory.chain(&specs, "Ingress", "daddr", "saddr")?,
        inventory.chain(&specs, "Egress", "saddr", "daddr")?
    ))
}

impl Inventory<'_> {
    fn chain(
        &self,
        policies: &[NetworkPolicySpec],
        direction: &str,
        ours: &str,
        theirs: &str,
    ) -> Result<String> {
        let (mut allowed, mut isolated) = (String::new(), String::new());
        for policy in policies
            .iter()
            .filter(|policy| policy.policy_types.iter().flatten().any(|kind| kind == direction))
        {
            let selected = NetworkPolicyPeer {
                pod_selector: Some(policy.pod_selector.clone().unwrap_or_default()),
                ..Default::default()
            };
            let Some(pods) = self.matching(ours, &[selected])? else { continue };
            isolated += &format!("{pods} drop; ");
            let ingress = policy
                .ingress
                .iter()
                .flatten()
                .map(|rule| (&rule.from, &rule.ports))
                .filter(|_| direction == "Ingress");
            let egress = policy
                .egress
                .iter()
                .flatten()
                .map(|rule| (&rule.to, &rule.ports))
                .filter(|_| direction == "Egress");
            for (peers, ports) in ingress.chain(egress) {
                let Some(peers) = self.matching(theirs, peers.as_deref().unwrap_or_default())?
                else {
                    continue;
                };
                allowed.extend(
                    port_matches(ports.as_deref().unwrap_or_default())?
                        .iter()
                        .map(|port| format!("{pods} {peers} {port} accept; ")),
                );
            }
        }
        Ok(format!(
            "chain {direction}s {{ type filter hook forward priority -5; ct direction reply accept; {ALLOW_NEIGHBOURS} {allowed}{isolated} }};"
        ))
    }

    /// Nothing if the peers match no address. No peers at all match every address.
    fn matching(&self, side: &str, peers: &[NetworkPolicyPeer]) -> Result<Option<String>> {
        let mut addresses = Vec::new();
        for peer in peers {
            if peer.ip_block.is_some() {
                bail!("this enforcer knows no ipBlock");
            }
            // Of a namespace's labels it knows only the name.
            let is_in_scope = |pod: &&Pod| {
                let namespace = pod.namespace().unwrap_or_default();
                peer.namespace_selector.as_ref().map_or(namespace == self.namespace, |selector| {
                    selects(
                        selector,
                        &[("kubernetes.io/metadata.name".to_owned(), namespace)].into(),
                    )
                })
            };
            let pods = self.pods.iter().filter(is_in_scope).filter(|pod| {
                peer.pod_selector.as_ref().is_none_or(|selector| selects(selector, pod.labels()))
            });
            addresses.extend(pods.filter_map(|pod| pod.status.as_ref()?.pod_ip.clone()));
        }
        Ok(if peers.is_empty() {
            Some(String::new())
        } else {
            (!addresses.is_empty()).then(|| format!("ip {side} {{ {} }}", addresses.join(",")))
        })
    }
}

fn selects(selector: &LabelSelector, labels: &BTreeMap<String, String>) -> bool {
    Selector::try_from(selector.clone()).is_ok_and(|selector| selector.matches(labels))
}

fn port_matches(ports: &[NetworkPolicyPort]) -> Result<Vec<String>> {
    let each = |port: &NetworkPolicyPort| match &port.port {
        Some(IntOrString::Int(number)) => Ok(format!(
            "{} dport {number}",
            port.protocol.as_deref().unwrap_or("TCP").to_lowercase()
        )),
        _ => bail!("this enforcer knows only numbered ports"),
    };
    if ports.is_empty() { Ok(vec![String::new()]) } else { ports.iter().map(each).collect() }
}
