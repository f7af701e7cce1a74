//! The addresses that clients are given, and the zones behind them.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use serde_json::json;

use crate::harness::{Cluster, World, eventually, mentions, refusal, throughout};

crate::runner::cases! {
    shared: [they_outlive_the_pods_and_change_live, a_quota_on_services_leaves_the_names, reads_stay_in_the_clients_zone],
    alone: [],
}

/// Waits until `CLUSTER SLOTS` gives exactly these addresses for the pods.
fn announces(
    cluster: &Cluster,
    address: impl Fn(&str) -> Result<String>,
) -> Result<BTreeSet<String>> {
    cluster.whole()?;
    let pods = cluster.pod_names()?;
    let wanted = pods.iter().map(|pod| address(pod)).collect::<Result<BTreeSet<_>>>()?;
    eventually(|| {
        let slots = cluster.cli(&pods[0], &["cluster", "slots"])?;
        let lines = Vec::from_iter(slots.lines());
        let hosts =
            lines.windows(2).filter(|pair| pair[1] == "6379").map(|pair| pair[0].to_owned());
        ensure!(BTreeSet::from_iter(hosts) == wanted, "{wanted:?} are not the hosts in {slots}");
        Ok(())
    })?;
    Ok(wanted)
}

fn name_of(world: &World, pod: &str) -> Result<String> {
    Ok(format!("{pod}.db-nodes.{}.svc.{}", world.namespace, world.site.target.domain))
}

fn they_outlive_the_pods_and_change_live(world: &World) -> Result<()> {
    let faults = [
        (json!({"mode": "Replication", "announce": "PodIP"}), "needs mode Cluster"),
        (json!({"shards": 1, "announce": "PodIP", "tls": {}}), "spec.tls.serverName"),
    ];
    for (spec, words) in faults {
        mentions(&refusal(world.create("db", spec).map(drop))?, &[words])?;
    }
    let (cluster, writer) = world
        .busy_cluster(json!({"shards": 2, "announce": "PodIP", "persistence": {"size": "1Gi"}}))?;
    // Valkey takes no IPv6 address for a host name.
    let service_ip = |pod: &str| match world.site.is_ipv6 {
        true => Ok(format!("{pod}-ip.{}.svc.{}", world.namespace, world.site.target.domain)),
        false => world.field(&format!("service/{pod}-ip"), ".spec.clusterIP"),
    };
    announces(&cluster, |pod| world.ip_of(pod))?;
    let pods = cluster.pod_uids()?;
    cluster.patch(json!({"announce": null}))?;
    let addresses = announces(&cluster, service_ip)?;

    // Clients that are running keep the addresses that they know.
    cluster.patch(json!({"tls": {}}))?;
    announces(&cluster, |pod| name_of(world, pod))?;
    cluster.patch(json!({"tls": null}))?;
    assert_eq!(announces(&cluster, service_ip)?, addresses);
    assert_eq!(cluster.pod_uids()?, pods);

    world.recreate(&["pods", "db-0-0", "db-0-1", "db-1-0", "db-1-1"])?;
    assert_eq!(announces(&cluster, service_ip)?, addresses);
    writer.progresses()?;

    let services = || world.field("services", ".items[*].metadata.name");
    cluster.scale(1)?;
    announces(&cluster, service_ip)?;
    eventually(|| refusal(mentions(&services()?, &["db-1-"])))?;
    cluster.patch(json!({"announce": "PodIP"}))?;
    announces(&cluster, |pod| world.ip_of(pod))?;
    eventually(|| refusal(mentions(&services()?, &["-ip"])))?;
    eventually(|| {
        refusal(mentions(&cluster.cli("db-0-0", &["cluster", "slots"])?, &["hostname"]))
    })?;
    writer.lost_nothing()
}

fn a_quota_on_services_leaves_the_names(world: &World) -> Result<()> {
    let cluster = world.create("db", json!({"shards": 1, "announce": "PodIP"}))?;
    cluster.ready()?;
    world.kubectl(&["create", "quota", "few", "--hard=services=2"])?;
    eventually(|| mentions(&world.field("quota/few", ".status.used.services")?, &["2"]))?;
    cluster.patch(json!({"announce": null}))?;
    eventually(|| mentions(&cluster.condition("Ready")?.message, &["exceeded quota"]))?;
    eventually(|| {
        mentions(&cluster.cli("db-0-0", &["cluster", "slots"])?, &[&name_of(world, "db-0-1")?])
    })?;
    cluster.cli("db-0-1", &["-c", "set", "key", "value"])?;
    cluster.patch(json!({"announce": "Hostname"}))?;
    cluster.ready()
}

fn reads_stay_in_the_clients_zone(world: &World) -> Result<()> {
    let spec =
        json!({"mode": "Replication", "replicas": 2, "scheduling": {"spread": "RequireNodes"}});
    let cluster = world.create("db", spec)?;
    cluster.ready()?;
    let zone_of = |node: &str| {
        world.field(&format!("node/{node}"), r".metadata.labels.topology\.kubernetes\.io/zone")
    };
    for pod in cluster.pod_names()? {
        let zone = zone_of(&world.node_of(&pod)?)?;
        assert!(!zone.is_empty() && cluster.setting(&pod, "availability-zone")? == zone);
    }
    world.needs_kubernetes_1(31, "A Service's trafficDistribution")?;
    // The client is on the first node, and a replica there is one of two in the Service.
    cluster.gather_primaries([0], &world.site.nodes[0], false)?;
    world.visitor("client")?;
    let (password, near) = (cluster.password()?, zone_of(&world.site.nodes[0])?);
    let script = format!(
        "for n in $(seq 20); do REDISCLI_AUTH={password} valkey-cli -h db-read config get availability-zone; done"
    );
    let reads_nearby = || {
        ensure!(cluster.endpoints("-read")?.len() == 2);
        let zones = world.kubectl(&["exec", "client", "--", "sh", "-c", &script])?;
        ensure!(zones.lines().filter(|zone| *zone == near).count() == 20, "{zones}");
        Ok(())
    };
    eventually(reads_nearby)?;
    throughout(2, reads_nearby)?;

    cluster.patch(json!({"config": {"availability-zone": "mine"}}))?;
    cluster.ready()?;
    cluster.has_setting("availability-zone", "mine")?;
    cluster.patch(json!({"config": null}))?;
    eventually(reads_nearby)
}
