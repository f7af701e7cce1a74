//! Who can reach a cluster: the NetworkPolicy, access from outside, and the agent's endpoints.

use anyhow::{Result, ensure};
use serde_json::json;

use crate::VALKEY_IMAGES;
use crate::harness::{Cluster, World, eventually, mentions, refusal};

crate::runner::cases! {
    shared: [node_ports_lead_to_every_shard, load_balancers_are_announced_on_8_0, the_primary_is_reached_from_outside],
    alone: [the_policy_works_where_all_else_is_denied],
}

/// Writes a key on each shard by way of `address`, and checks that no redirect leads anywhere but outside.
fn writes_from_outside(cluster: &Cluster, address: &str) -> Result<()> {
    let (host, port) = address.rsplit_once(':').unwrap_or_default();
    let host = host.trim_matches(['[', ']']);
    let outside = cluster.status()?.external_addresses;
    for shard in 0..cluster.status()?.shards.len() {
        let command = ["-h", host, "-p", port, "set", &cluster.key_in(shard)?, "1"];
        if let Err(redirect) = cluster.cli("visitor", &command) {
            ensure!(
                outside
                    .iter()
                    .any(|address| redirect.to_string().contains(&format!(" {address}\n"))),
                "{redirect} is not to any of {outside:?}"
            );
        }
        cluster.cli("visitor", &[&["-c"], &command[..]].concat())?;
    }
    Ok(())
}

fn node_ports_lead_to_every_shard(world: &World) -> Result<()> {
    world.needs_ipv4("Announcing an outside address")?;
    world.visitor("visitor")?;
    let (cluster, writer) = world.busy_cluster(json!({"shards": 2}))?;
    writer.lost_nothing()?;
    let pods = cluster.pod_uids()?;
    cluster.patch(json!({"externalAccess": {"type": "NodePort"}, "tls": {}}))?;
    cluster.ready()?;
    assert_eq!(world.field("service/db-0-0-ext", ".spec.ports[*].port")?, "6380");
    // The certificate holds the outside addresses too.
    cluster.application("db")?;

    cluster.patch(json!({"externalAccess": {"allowPlaintext": true}}))?;
    cluster.ready()?;
    let addresses = cluster.status()?.external_addresses;
    let node = world.field("pod/db-0-0", ".status.hostIP")?;
    assert_eq!(
        (addresses.len(), &addresses[0]),
        (
            4,
            &format!(
                "{node}:{}",
                world.field("service/db-0-0-ext", ".spec.ports[?(@.port==6379)].nodePort")?
            )
        )
    );
    eventually(|| writes_from_outside(&cluster, &addresses[0]))?;
    assert_eq!(cluster.pod_uids()?, pods);

    cluster.request("restart", "all")?;
    eventually(|| cluster.has_replaced(&pods))?;
    cluster.whole()?;
    eventually(|| writes_from_outside(&cluster, &addresses[0]))?;
    cluster.patch(json!({"externalAccess": null, "tls": null}))?;
    cluster.whole()?;
    let services = world.field("services", ".items[*].metadata.name")?;
    assert_eq!(services, "db db-0-0-ip db-0-1-ip db-1-0-ip db-1-1-ip db-nodes");
    writer.lost_nothing()
}

/// No provider here has load balancers. kube-proxy serves an address that is written into a Service's status.
fn load_balancers_are_announced_on_8_0(world: &World) -> Result<()> {
    world.needs_ipv4("Announcing an outside address")?;
    world.visitor("visitor")?;
    let cluster = world.create("db", json!({"shards": 2, "replicas": 0, "image": VALKEY_IMAGES[0], "externalAccess": {"type": "NodePort"}}))?;
    cluster.expect("Stalled", "NoExternalAddress", &["8.0.1", "LoadBalancer"])?;
    cluster.patch(json!({"externalAccess": {"type": "LoadBalancer", "annotations": {"example.com/kind": "internal"}}}))?;
    eventually(|| {
        mentions(&cluster.condition("Ready")?.message, &["db-0-0-ext has no external address"])
    })?;
    for shard in 0..2 {
        let status =
            json!({"status": {"loadBalancer": {"ingress": [{"ip": format!("192.0.2.1{shard}")}]}}});
        world.kubectl(&[
            "patch",
            &format!("service/db-{shard}-0-ext"),
            "--subresource=status",
            "-p",
            &status.to_string(),
        ])?;
    }
    cluster.ready()?;
    mentions(&world.field("service/db-0-0-ext", ".metadata.annotations")?, &["internal"])?;
    assert_eq!(cluster.status()?.external_addresses, ["192.0.2.10:6379", "192.0.2.11:6379"]);
    eventually(|| writes_from_outside(&cluster, "192.0.2.10:6379"))
}

fn the_primary_is_reached_from_outside(world: &World) -> Result<()> {
    world.visitor("visitor")?;
    let spec = json!({"mode": "Replication", "externalAccess": {"type": "NodePort"}, "auth": {"anonymous": true}});
    let cluster = world.create("db", spec)?;
    cluster.expect("Stalled", "NoExternalAddress", &["no password", "allowAnonymous"])?;
    mentions(&refusal(world.field("service/db-ext", ".spec"))?, &["not found"])?;
    cluster.patch(json!({"auth": null}))?;
    cluster.ready()?;
    let addresses = cluster.status()?.external_addresses;
    cluster.switch_to(&cluster.replica(0)?)?;
    assert_eq!((addresses.len(), &cluster.status()?.external_addresses), (1, &addresses));
    eventually(|| writes_from_outside(&cluster, &addresses[0]))?;

    // The probes say nothing, and the agent's other port answers nobody without a certificate.
    let pod = world.ip_of("db-0-0")?;
    assert_eq!(cluster.exec("visitor", &["bash", "-c", &format!("exec 3<>/dev/tcp/{pod}/6381; printf 'GET /v1/status HTTP/1.0\\r\\n\\r\\n' >&3; head -c 12 <&3")])?, "HTTP/1.0 404");
    let as_stranger = ["--tls", "--cacert", "/etc/valkey/ca.crt", "-h", &pod, "-p", "6382", "ping"];
    let answer =
        refusal(cluster.exec("db-0-0", &[&["valkey-cli", "-e"], &as_stranger[..]].concat()))?;
    assert!(!answer.contains("Protocol error"), "it spoke HTTP: {answer}");
    Ok(())
}

fn the_policy_works_where_all_else_is_denied(world: &World) -> Result<()> {
    let policy = |name: &str, spec| {
        world.apply(&json!({"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "metadata": {"name": name}, "spec": spec}))
    };
    policy("deny", json!({"podSelector": {}, "policyTypes": ["Ingress", "Egress"]}))?;
    policy(
        "visitors",
        json!({"podSelector": {"matchExpressions": [{"key": "app", "operator": "Exists"}]}, "policyTypes": ["Egress"], "egress": [{}]}),
    )?;
    ["friend", "stranger"].iter().try_for_each(|name| world.visitor(name))?;
    world.enforcing_policies(|| {
        let clients = json!([{"podSelector": {"matchLabels": {"app": "friend"}}}]);
        let cluster =
            world.create("db", json!({"shards": 2, "networkPolicy": {"clients": clients}}))?;
        cluster.whole()?;
        cluster.cli("friend", &["-c", "-h", "db", "set", "key", "kept"])?;
        cluster.delete_pods(&[&cluster.primary(1)?])?;
        cluster.scale(1)?;
        cluster.whole()?;
        assert_eq!(
            eventually(|| cluster.cli("friend", &["-c", "-h", "db", "get", "key"]))?,
            "kept"
        );

        world.claim("backups")?;
        world.back_up(
            "first",
            json!({"cluster": "db", "destination": {"claim": {"name": "backups"}}}),
        )?;
        assert_eq!(world.finished("first")?.keys, Some(1));

        let address = world.ip_of("db-0-0")?;
        let reaches = |from, address: &str, port| {
            cluster
                .exec(
                    from,
                    &["timeout", "2", "bash", "-c", &format!("exec 3<>/dev/tcp/{address}/{port}")],
                )
                .is_ok()
        };
        assert_eq!(
            [6379, 6380, 6382, 16379].map(|port| reaches("friend", &address, port)),
            [true, true, false, false]
        );
        assert!(!reaches("stranger", &address, 6379) && reaches("db-0-1", &address, 6382));
        cluster.exec(
            "db-0-1",
            &["timeout", "5", "bash", "-c", "exec 3<>/dev/tcp/db-0-0.db-nodes/6380"],
        )?;
        cluster.patch(json!({"networkPolicy": null}))?;
        eventually(|| mentions(&refusal(world.field("networkpolicy/db", ".spec"))?, &["not found"]))
    })
}
