//! The mode, the number of pods, the Services' names and what to follow.

use serde_json::{Value, json};

use super::{Layout, number, switch};
use crate::old::{self, Old, SENTINEL_PORT};
use valkey_operator_compat::draft::{Draft, PORT};

pub fn translate(draft: &mut Draft<'_>, layout: &Layout, old: &mut Old) {
    if layout.chart.is_cluster() {
        return cluster(draft, layout, old);
    }
    draft.set("mode", "Replication");
    let is_standalone =
        draft.choice("architecture", &["standalone", "replication"]) == Some("standalone");
    match (layout.has_sentinel, is_standalone) {
        (true, true) => draft.block("sentinel.enabled", "needs architecture: replication"),
        (true, false) => sentinel(draft, layout, old),
        (false, _) => replication(draft, layout, old, is_standalone),
    }
}

fn cluster(draft: &mut Draft<'_>, layout: &Layout, old: &mut Old) {
    let nodes = number(draft, &["cluster.nodes".into()], 6);
    let replicas = number(draft, &["cluster.replicas".into()], 1);
    let (shards, spare) = (nodes / replicas.saturating_add(1), nodes % replicas.saturating_add(1));
    if spare > 0 {
        draft.note("cluster.nodes", format!("has {spare} more than {shards} equal shards need"));
    }
    draft.set("shards", shards);
    old::keep_replicas(draft, "cluster.replicas", replicas);
    if switch(draft, "cluster.externalAccess.enabled", false) {
        let why = "is left out, so nothing is opened to the outside: add spec.externalAccess, which gets new addresses";
        draft.note("cluster.externalAccess", why);
    }
    // The operator forms and reshards the cluster by itself.
    for unused in ["cluster.externalAccess", "cluster.init", "cluster.update", "updateJob"] {
        draft.take::<Value>(unused);
    }
    (old.selector, old.port) = (layout.labels.clone(), container_port(draft, layout));
    let port = service_port(draft, layout, "service");
    old::keep_service(draft, layout.fullname.clone(), None, port, None);
    headless(draft, layout, None, old.port, None);
}

fn replication(draft: &mut Draft<'_>, layout: &Layout, old: &mut Old, is_standalone: bool) {
    if number(draft, &[layout.at("count"), layout.at("replicaCount")], 1) != 1 {
        draft.block(layout.pods, "must have one pod: several primaries hold different data");
    }
    (old.selector, old.port) = (layout.labels_of(layout.pods), container_port(draft, layout));
    let port = service_port(draft, layout, &layout.at("service"));
    old::keep_service(draft, format!("{}-{}", layout.fullname, layout.pods), None, port, None);
    if is_standalone {
        draft.set("replicas", 0);
    } else {
        let replicas = number(draft, &["replica.replicaCount".into()], 3);
        old::keep_replicas(draft, "replica.replicaCount", replicas);
        let port = service_port(draft, layout, "replica.service");
        let name = format!("{}-replicas", layout.fullname);
        old::keep_service(draft, name, Some("Replicas"), port, None);
        // Any pod can become primary, so all are alike. What differs stays, to be listed as dropped.
        let primary =
            draft.peek(layout.pods).and_then(Value::as_object).cloned().unwrap_or_default();
        for (field, value) in primary {
            if draft.peek(&format!("replica.{field}")) == Some(&value) {
                draft.take::<Value>(&format!("replica.{field}"));
            }
        }
    }
    headless(draft, layout, None, old.port, None);
}

fn sentinel(draft: &mut Draft<'_>, layout: &Layout, old: &mut Old) {
    let primary = layout.chart.primary();
    let pods = number(draft, &["replica.replicaCount".into()], 3);
    old::keep_replicas(draft, "replica.replicaCount", pods.saturating_sub(1));
    let group = draft.take(&format!("sentinel.{primary}Set")).unwrap_or(format!("my{primary}"));
    draft.set("sentinel", json!({"group": group}));
    draft.set("follow.sentinel", json!({"group": group}));
    let own_port = ["sentinel.containerPorts.sentinel", "sentinel.containerPort"].map(String::from);
    (old.selector, old.port) = (layout.labels_of("node"), number(draft, &own_port, SENTINEL_PORT));

    let sentinel_port = ["sentinel.service.ports.sentinel", "sentinel.service.sentinelPort"];
    let sentinel_port = number(draft, &sentinel_port.map(String::from), SENTINEL_PORT);
    let port = service_port(draft, layout, "sentinel.service");
    old::keep_service(draft, layout.fullname.clone(), Some("AnyPod"), port, Some(sentinel_port));
    let create = format!(
        "sentinel.service.create{}",
        if primary == "master" { "Master" } else { "Primary" }
    );
    let create = if draft.peek(&create).is_some_and(Value::is_object) {
        create + ".enabled"
    } else {
        create
    };
    let section = format!("sentinel.{primary}Service");
    if switch(draft, &create, false) | switch(draft, &format!("{section}.enabled"), false) {
        let port = service_port(draft, layout, &section);
        old::keep_service(draft, format!("{}-{primary}", layout.fullname), None, port, None);
    } else {
        draft.take::<Value>(&section);
    }
    let port = container_port(draft, layout);
    headless(draft, layout, Some("AnyPod"), port, Some(old.port));
    if draft.has(primary) {
        draft.note(primary, "had no effect: with Sentinel, every pod goes by `replica`");
    }
}

/// Its ports are the pods' own.
fn headless(
    draft: &mut Draft<'_>,
    layout: &Layout,
    to: Option<&str>,
    port: u16,
    sentinel: Option<u16>,
) {
    let name = format!("{}-headless", layout.fullname);
    old::note_headless(draft, &name);
    old::keep_service(draft, name, to, port, sentinel);
}

fn container_port(draft: &mut Draft<'_>, layout: &Layout) -> u16 {
    let current = format!("containerPorts.{}", layout.chart.server());
    let former = if layout.chart.is_cluster() { "port" } else { "containerPort" };
    let former = layout.chart.has_former_ports().then(|| layout.at(former));
    number(draft, &Vec::from_iter([layout.at(&current)].into_iter().chain(former)), PORT)
}

fn service_port(draft: &mut Draft<'_>, layout: &Layout, section: &str) -> u16 {
    old::note_exposure(draft, &format!("{section}.type"));
    let mut paths = vec![format!("{section}.ports.{}", layout.chart.server())];
    paths.extend(layout.chart.has_former_ports().then(|| format!("{section}.port")));
    number(draft, &paths, PORT)
}
