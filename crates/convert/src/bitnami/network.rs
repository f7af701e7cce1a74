//! The NetworkPolicy and the exporter.

use serde_json::{Value, json};

use super::{Layout, section, switch};
use crate::{items, pods};
use valkey_operator_compat::draft::Draft;

pub fn translate(draft: &mut Draft<'_>, layout: &Layout) {
    if section(draft, "metrics", false) {
        metrics(draft, layout);
    }
    // Whether there is a policy by default depends on the version, and matters only if it keeps someone out.
    let is_open = switch(draft, "networkPolicy.allowExternal", true);
    let is_open_to_scrapers = switch(draft, "networkPolicy.metrics.allowExternal", true);
    if !section(draft, "networkPolicy", !is_open || !is_open_to_scrapers) {
        return;
    }
    let clients = if is_open { anyone() } else { clients(draft, layout) };
    draft.set("networkPolicy.clients", clients);
    if !is_open_to_scrapers {
        let scrapers = Vec::from_iter(other_namespaces(draft, "networkPolicy.metrics"));
        draft.set("networkPolicy.scrapers", scrapers);
    }
}

fn anyone() -> Vec<Value> {
    let everywhere = ["0.0.0.0/0", "::/0"].map(|cidr| json!({"ipBlock": {"cidr": cidr}}));
    [json!({"namespaceSelector": {}})].into_iter().chain(everywhere).collect()
}

fn clients(draft: &mut Draft<'_>, layout: &Layout) -> Vec<Value> {
    let label = format!("{}-client", layout.fullname);
    // The old release's policy must admit the copy.
    draft.ours["pod"]["labels"][&label] = "true".into();
    let mut clients = vec![json!({"podSelector": {"matchLabels": {label: "true"}}})];
    clients.extend(other_namespaces(draft, "networkPolicy"));
    let rules = pods::take_structure(draft, "networkPolicy.extraIngress").unwrap_or_default();
    for (index, rule) in items(&rules).iter().enumerate() {
        let is_for_clients = |it: &Value| it["port"] == 6379 || it["port"] == layout.chart.server();
        let ports = items(&rule["ports"]);
        match items(&rule["from"]) {
            peers @ [_, ..] if ports.is_empty() || ports.iter().any(is_for_clients) => {
                clients.extend_from_slice(peers);
            }
            _ => draft.note(
                &format!("networkPolicy.extraIngress.{index}"),
                "is left out, because it names no peers for port 6379",
            ),
        }
    }
    clients
}

fn other_namespaces(draft: &mut Draft<'_>, path: &str) -> Option<Value> {
    let [namespaces, pods] = ["ingressNSMatchLabels", "ingressNSPodMatchLabels"]
        .map(|field| pods::take_texts(draft, &format!("{path}.{field}")));
    (!namespaces.is_empty() || !pods.is_empty()).then(
        || json!({"namespaceSelector": {"matchLabels": namespaces}, "podSelector": {"matchLabels": pods}}),
    )
}

fn metrics(draft: &mut Draft<'_>, layout: &Layout) {
    draft.set("metrics", json!({}));
    pods::resources(draft, "metrics.resources", "metrics.resources");
    for monitor in ["metrics.serviceMonitor", "metrics.podMonitor"] {
        if !section(draft, monitor, false) {
            continue;
        }
        for field in ["additionalLabels", "labels"] {
            for (key, value) in pods::take_texts(draft, &format!("{monitor}.{field}")) {
                draft.ours["metrics"]["monitorLabels"][key] = value;
            }
        }
    }
    // The chart's default, which a Prometheus with no operator goes by.
    for (key, value) in [("prometheus.io/scrape", "true"), ("prometheus.io/port", "9121")] {
        draft.ours["pod"]["annotations"][key] = value.into();
    }
    pods::marks(draft, "metrics.podAnnotations", "annotations");
    pods::marks(draft, "metrics.podLabels", "labels");
    let why = "is not kept: a PodMonitor selects the pods, so the labels job and service of their metrics change";
    draft.note(&format!("Service {}-metrics", layout.fullname), why);
}
