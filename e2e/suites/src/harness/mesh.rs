//! Stands in for Istio's sidecars under strict mTLS, by resetting each connection that they would end.
//!
//! Every pod of the namespace has a proxy. It adds mTLS only towards a port that a Service declares, and
//! takes nothing without. Ports that a pod's annotations exclude bypass it.

use anyhow::Result;
use k8s_openapi::api::core::v1::{Pod, Service};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::{Api, ResourceExt};
use valkey_operator_api::label;

use super::{Site, World};

impl World<'_> {
    pub fn in_strict_mesh(&self, work: impl FnOnce() -> Result<()>) -> Result<()> {
        self.enforcing(table, work)
    }
}

fn table(site: &Site, namespace: &str) -> Result<String> {
    let (client, all) = (&site.client, Default::default());
    let pods = site.call(Api::<Pod>::namespaced(client.clone(), namespace).list(&all))?.items;
    let services = site.call(Api::<Service>::namespaced(client.clone(), namespace).list(&all))?;
    let ports = services.into_iter().flat_map(|it| it.spec?.ports).flatten();
    let number = |target| if let IntOrString::Int(number) = target { Some(number) } else { None };
    let declared = set(ports.filter_map(|port| number(port.target_port?)).map(|it| it.to_string()));
    let address = |pod: &Pod| pod.status.as_ref()?.pod_ip.clone();
    let excluded = |pod: &Pod, direction: &str| {
        let key = format!("traffic.sidecar.istio.io/exclude{direction}Ports");
        set(pod.annotations().get(&key).into_iter().cloned())
    };
    let (mut sent, mut with_mtls, mut without) = (String::new(), String::new(), String::new());
    for (pod, ip) in pods.iter().filter_map(|pod| Some((pod, address(pod)?))) {
        let (inbound, outbound) = (excluded(pod, "Inbound"), excluded(pod, "Outbound"));
        sent +=
            &format!("ip saddr {ip} tcp dport {declared} tcp dport != {outbound} goto with_mtls; ");
        // The cases' own pods are also asked from outside.
        if pod.labels().contains_key(label::MANAGED_BY) {
            with_mtls += &format!("ip daddr {ip} tcp dport {inbound} reject with tcp reset; ");
            without += &format!("ip daddr {ip} tcp dport != {inbound} reject with tcp reset; ");
        }
    }
    Ok(format!(
        "table ip policies {{ chain with_mtls {{ {with_mtls} }}; chain proxies {{ \
         type filter hook forward priority -5; ct direction reply accept; {sent}{without} }}; }}"
    ))
}

/// It may not be empty, and nothing listens on port 1.
fn set(ports: impl Iterator<Item = String>) -> String {
    format!("{{ {} }}", ports.fold("1".to_owned(), |all, port| format!("{all},{port}")))
}
