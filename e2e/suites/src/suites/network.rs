//! Blocked paths, partitions, and addresses that lead to the wrong pod.

use anyhow::{Context, Result, ensure};
use serde_json::json;
use valkey_operator_api::PromotionCause;

use crate::harness::{Cluster, World, eventually, mentions, refusal, throughout};

crate::runner::cases! {
    shared: [],
    alone: [
        no_dns_and_another_domain,
        a_policy_that_blocks_the_operator,
        a_policy_that_blocks_the_bus,
        a_cut_off_primary_among_three_shards,
        a_cut_off_primary_of_a_single_shard, a_cut_off_importer_does_not_win_its_shard_back,
        a_cut_off_operator_causes_no_failover,
        a_reused_address_mixes_nothing,
    ],
}

fn no_dns_and_another_domain(world: &World) -> Result<()> {
    world.drop_traffic(&["udp dport 53", "tcp dport 53"])?;
    let (cluster, writer) = world.busy_cluster(json!({"shards": 2}))?;
    cluster.kill_server(&cluster.primary(0)?)?;
    cluster.expect_promotion(0, &[PromotionCause::Takeover])?;
    writer.lost_only_last_writes()?;
    cluster.whole()?;
    cluster.delete_pods(&[&cluster.primary(1)?])?;
    cluster.whole()?;
    writer.progresses()?;
    world.heal()?;

    let (namespace, domain) = (&world.namespace, &world.site.target.domain);
    let host = world.secret("db", "host")?;
    assert_eq!(host, format!("db.{namespace}.svc.{domain}"));
    eventually(|| cluster.cli("db-0-0", &["-h", &host, "ping"]))?;
    // Names are plain text in a certificate.
    let certificate = cluster
        .exec("db-0-0", &["sh", "-c", "grep -v -e ----- /etc/valkey/tls.crt | base64 -d"])?;
    mentions(&certificate, &[&host, &format!("*.db-nodes.{namespace}.svc.{domain}")])
}

fn add_policy(
    world: &World,
    name: &str,
    selects: serde_json::Value,
    open_ports: &[u16],
) -> Result<()> {
    let ports: Vec<_> = open_ports.iter().map(|port| json!({"port": port})).collect();
    let spec = json!({"podSelector": {"matchLabels": selects}, "policyTypes": ["Ingress"], "ingress": [{"ports": ports}]});
    world.apply(&json!({"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "metadata": {"name": name}, "spec": spec}))
}

fn blocked_by_policy(world: &World, closed: &[u16], reason: &str, words: &[&str]) -> Result<()> {
    let open: Vec<_> =
        [6379, 6380, 6382, 8080, 16379].into_iter().filter(|port| !closed.contains(port)).collect();
    add_policy(world, "old-policy", json!({}), &open)?;
    add_policy(world, "unrelated", json!({"app": "web"}), &[80])?;
    world.enforcing_policies(|| {
        let cluster = world.create("db", json!({"shards": 2}))?;
        cluster.expect("Stalled", reason, &[words, &["select the pods: old-policy."]].concat())?;
        world.kubectl(&["delete", "networkpolicy", "old-policy"])?;
        cluster.whole()?;
        cluster.writer()?.lost_nothing()
    })
}

fn a_policy_that_blocks_the_operator(world: &World) -> Result<()> {
    blocked_by_policy(
        world,
        &[6380, 6382],
        "OperatorPathBlocked",
        &["The operator cannot reach pod db-", "port 6380"],
    )
}

fn a_policy_that_blocks_the_bus(world: &World) -> Result<()> {
    blocked_by_policy(world, &[16379], "BusBlocked", &["cluster bus, port 16379"])
}

fn a_cut_off_primary_among_three_shards(world: &World) -> Result<()> {
    cut_off_primary(world, json!({"shards": 3, "image": crate::VALKEY_IMAGES[0]}), "CLUSTERDOWN")
}

fn a_cut_off_primary_of_a_single_shard(world: &World) -> Result<()> {
    cut_off_primary(world, json!({"shards": 1}), "NOREPLICAS")
}

fn cut_off_primary(world: &World, spec: serde_json::Value, error: &str) -> Result<()> {
    let (cluster, writer) = world.busy_cluster(spec)?;
    let (old, key) = (cluster.primary(0)?, cluster.key_in(0)?);
    world.isolate(&old)?;
    let promotion =
        cluster.expect_promotion(0, &[PromotionCause::Election, PromotionCause::Takeover])?;
    assert!(promotion.writes_may_be_lost && promotion.previous == old, "{promotion:?}");
    // No waiting here: it must have stopped before its successor began.
    mentions(&refusal(cluster.cli(&old, &["set", &key, "1"]))?, &[error])?;
    writer.progresses()?;

    world.heal()?;
    cluster.whole()?;
    assert_eq!(cluster.replica(0)?, old);
    writer.lost_only_last_writes()
}

/// The move is made by hand, so that it is open for certain when the cut comes.
fn a_cut_off_importer_does_not_win_its_shard_back(world: &World) -> Result<()> {
    let (cluster, writer) =
        world.busy_cluster(json!({"shards": 3, "image": crate::VALKEY_IMAGES[0]}))?;
    let (old, new, source) = (cluster.primary(0)?, cluster.replica(0)?, cluster.primary(1)?);
    cluster.patch(json!({"paused": true}))?;
    cluster.expect("Warning", "Paused", &[])?;
    let id = |pod: &str| cluster.cli(pod, &["cluster", "myid"]);
    let slots = cluster.nodes(&source)?.myself().slots.clone();
    let is_empty = |slot: &String| {
        cluster.cli(&source, &["cluster", "countkeysinslot", slot]).is_ok_and(|keys| keys == "0")
    };
    let slot =
        slots.iter().map(|slot| slot.to_string()).find(is_empty).context("no slot is empty")?;
    cluster.cli(&old, &["cluster", "setslot", &slot, "importing", &id(&source)?])?;
    cluster.cli(&source, &["cluster", "setslot", &slot, "migrating", &id(&old)?])?;

    world.isolate(&old)?;
    eventually(|| mentions(&cluster.info(&new, "role")?, &["master"]))?;
    ensure!(cluster.nodes(&old)?.myself().open_slots.is_empty(), "it still imports");
    for pod in [&new, &source] {
        eventually(|| cluster.cli(pod, &["cluster", "setslot", &slot, "node", &id(&new)?]))?;
    }
    writer.progresses()?;
    world.heal()?;
    eventually(|| mentions(&cluster.info(&old, "role")?, &["slave"]))?;
    writer.lost_only_last_writes()
}

fn a_cut_off_operator_causes_no_failover(world: &World) -> Result<()> {
    let (cluster, writer) = world.busy_cluster(json!({"shards": 1}))?;
    let (primary, promotions) = (cluster.primary(0)?, cluster.status()?.promotions);
    world.hide_from_operator(&primary)?;
    cluster.expect("Stalled", "OperatorPathBlocked", &[&primary, "No NetworkPolicy"])?;
    assert_eq!(cluster.condition("Available")?.status, "Unknown");
    world.heal()?;
    cluster.whole()?;
    assert_eq!((cluster.primary(0)?, cluster.status()?.promotions), (primary, promotions));
    writer.lost_nothing()
}

fn a_reused_address_mixes_nothing(world: &World) -> Result<()> {
    let (cluster, writer) = world.busy_cluster(json!({"shards": 2}))?;
    let stranger = world.create("stranger", json!({"shards": 1, "replicas": 0}))?;
    stranger.ready()?;
    let (primary, replica) = (cluster.primary(0)?, cluster.replica(0)?);
    let keys =
        |cluster: &Cluster, pod: &str| anyhow::Ok(cluster.cli(pod, &["dbsize"])?.parse::<u64>()?);

    for (impostor, complaint) in
        [(cluster.primary(1)?, "NOPERM"), ("stranger-0-0".to_owned(), "certificate verify failed")]
    {
        let (before, history) =
            (keys(&cluster, &replica)?, cluster.info(&replica, "master_replid")?);
        world.misroute(&replica, &primary, &impostor)?;
        cluster.cli(&replica, &["client", "kill", "type", "master"])?;
        eventually(|| mentions(&world.kubectl(&["logs", &replica])?, &[complaint]))?;
        throughout(2, || {
            ensure!(
                keys(&cluster, &replica)? >= before
                    && cluster.info(&replica, "master_replid")? == history,
                "it copied {impostor}"
            );
            Ok(())
        })?;
        world.heal()?;
        cluster.await_link(&replica)?;
    }

    cluster.cli(&primary, &["cluster", "meet", &world.ip_of("stranger-0-0")?, "6380", "16379"])?;
    throughout(3, || {
        ensure!(stranger.nodes("stranger-0-0")?.peers().count() == 0, "the clusters have merged");
        Ok(())
    })?;
    cluster.switch_to(&replica)?;
    writer.lost_nothing()
}
