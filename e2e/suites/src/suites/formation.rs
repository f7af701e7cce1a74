//! A resource is applied and becomes a cluster.

use std::collections::BTreeSet;

use anyhow::Result;
use serde_json::json;
use valkey_operator_api::Survives;

use crate::VALKEY_IMAGES;
use crate::harness::{World, eventually, mentions, refusal, throughout};

crate::runner::cases! {
    shared: [
        three_shards_on_8_0,
        three_shards_on_9_0,
        three_shards_on_9_1,
        one_shard_with_volumes_and_no_password,
        closed_by_default,
        any_user_on_one_node,
        long_names_with_one_prefix,
        a_settled_cluster_is_left_alone,
        deleted_objects_come_back_with_the_same_password,
    ],
    alone: [],
}

fn three_shards_on_8_0(world: &World) -> Result<()> {
    three_shards(world, VALKEY_IMAGES[0])
}

fn three_shards_on_9_0(world: &World) -> Result<()> {
    three_shards(world, VALKEY_IMAGES[1])
}

fn three_shards_on_9_1(world: &World) -> Result<()> {
    three_shards(world, VALKEY_IMAGES[2])
}

fn three_shards(world: &World, image: &str) -> Result<()> {
    let cluster = world.create("orders", json!({"shards": 3, "image": image}))?;
    world.kubectl(&["wait", "--for=condition=Ready", "vkc/orders", "--timeout=150s"])?;
    // No retries from here on: Ready has promised that this works.
    let host = world.secret("orders", "host")?;
    for shard in 0..3 {
        let key = cluster.key_in(shard)?;
        assert_eq!(cluster.cli("orders-0-0", &["-c", "-h", &host, "set", &key, "stored"])?, "OK");
        assert_eq!(cluster.cli("orders-1-1", &["-c", "-h", &host, "get", &key])?, "stored");
        assert_eq!(cluster.info(&cluster.replica(shard)?, "master_link_status")?, "up");
    }

    let status = cluster.status()?;
    for shard in &status.shards {
        assert_ne!(shard.members[0].node, shard.members[1].node, "a shard's pods share a node");
    }
    assert!(status.survives >= Some(Survives::Node), "it survives {:?}", status.survives);
    let version = image.rsplit(':').next().unwrap_or_default();
    mentions(&world.kubectl(&["get", "vkc"])?, &["READY", "True", "Healthy", "6/6", version])?;
    cluster.writer()?.lost_nothing()
}

fn one_shard_with_volumes_and_no_password(world: &World) -> Result<()> {
    let spec = json!({"shards": 1, "replicas": 1, "auth": {"anonymous": true}, "persistence": {"size": "1Gi"}});
    let cluster = world.create("db", spec)?;
    cluster.ready()?;
    let (primary, replica) = (cluster.primary(0)?, cluster.replica(0)?);
    assert_eq!(cluster.exec(&primary, &["valkey-cli", "set", "a", "1"])?, "OK");
    assert_eq!(cluster.setting(&primary, "appendonly")?, "yes");
    eventually(|| mentions(&cluster.cli(&replica, &["dbsize"])?, &["1"]))?;
    assert_eq!(
        cluster.nodes(&replica)?.myself().follows(),
        Some(cluster.nodes(&primary)?.myself().id)
    );
    cluster.writer()?.lost_nothing()
}

fn closed_by_default(world: &World) -> Result<()> {
    let cluster = world.create("db", json!({"shards": 2, "replicas": 0}))?;
    cluster.ready()?;
    mentions(&cluster.exec("db-0-0", &["valkey-cli", "ping"])?, &["NOAUTH"])?;
    assert_eq!(cluster.password()?.len(), 32);
    assert_eq!(
        cluster.exec(
            "db-0-0",
            &["valkey-cli", "--no-auth-warning", "-u", &world.secret("db", "uri")?, "ping"]
        )?,
        "PONG"
    );
    assert_eq!(
        cluster
            .cli("db-0-0", &["--tls", "--cacert", "/etc/valkey/ca.crt", "-p", "6380", "ping"])?,
        "PONG"
    );
    assert_eq!(cluster.setting("db-0-0", "tls-cluster")?, "yes");
    assert_eq!(world.field("pod/db-0-0", ".status.qosClass")?, "Burstable");

    let users = cluster.cli("db-1-0", &["acl", "users"])?;
    assert_eq!(
        users.lines().collect::<BTreeSet<_>>(),
        ["_agent", "_backup", "_operator", "_repl-0", "_repl-1", "default"].into()
    );
    refusal(cluster.exec("db-0-0", &["ls", "/etc/valkey/keyring.json"]))?;
    mentions(&cluster.exec("db-0-0", &["cat", "/proc/1/cmdline"])?, &["valkey-agent"])?;
    assert_eq!(
        world.kubectl(&["get", "pdb", "-o", "name"])?,
        "",
        "a lone pod must never block a drain"
    );
    Ok(())
}

fn any_user_on_one_node(world: &World) -> Result<()> {
    let user = 1_000_680_000;
    let spec = json!({
        "shards": 2,
        "persistence": {"size": "1Gi"},
        "scheduling": {"nodeSelector": {"kubernetes.io/hostname": world.site.nodes[1]}},
        "pod": {"platformAssignsUser": true, "securityContext": {"runAsUser": user, "fsGroup": user}},
    });
    let cluster = world.create("db", spec)?;
    cluster.ready()?;
    assert_eq!(cluster.exec("db-1-1", &["id", "-u"])?, user.to_string());
    assert_eq!(cluster.status()?.survives, Some(Survives::Pod));
    cluster.writer()?.lost_nothing()
}

fn long_names_with_one_prefix(world: &World) -> Result<()> {
    let spec = || json!({"shards": 1, "replicas": 0, "persistence": {"size": "1Gi"}});
    let prefix = "n".repeat(47);
    mentions(
        &refusal(world.create(&format!("{prefix}ab"), spec()).map(drop))?,
        &["at most 48 characters"],
    )?;
    let clusters = [
        world.create(&format!("{prefix}a"), spec())?,
        world.create(&format!("{prefix}b"), spec())?,
    ];
    for cluster in &clusters {
        cluster.ready()?;
        assert_eq!(
            cluster.cli(&cluster.primary(0)?, &["-h", &cluster.name, "incr", "visits"])?,
            "1"
        );
    }
    Ok(())
}

fn a_settled_cluster_is_left_alone(world: &World) -> Result<()> {
    let cluster =
        world.create("db", json!({"shards": 2, "scheduling": {"balancePrimaries": false}}))?;
    cluster.whole()?;
    let writer = cluster.writer()?;
    let pods = cluster.pod_uids()?;
    world.kubectl(&["label", "vkc", "db", "team=payments"])?;
    let versions = || {
        world.kubectl(&[
            "get",
            "vkc,statefulsets,services,secrets,pdb",
            "-o",
            "jsonpath={..resourceVersion}",
        ])
    };
    let before = versions()?;
    throughout(8, || mentions(&versions()?, &[&before]))?;
    assert_eq!(cluster.pod_uids()?, pods);
    writer.lost_nothing()
}

fn deleted_objects_come_back_with_the_same_password(world: &World) -> Result<()> {
    let (cluster, writer) = world.busy_cluster(json!({"shards": 1}))?;
    let (password, pods) = (cluster.password()?, cluster.pod_uids()?);
    world.kubectl(&[
        "patch",
        "service",
        "db",
        "-p",
        r#"{"spec": {"selector": {"valkey-operator.rs/cluster": "other"}}}"#,
    ])?;
    world.kubectl(&[
        "delete",
        "secret/db",
        "secret/db.nodes",
        "service/db-nodes",
        "pdb/db-0",
        "--wait=false",
    ])?;
    world.kubectl(&["delete", "statefulset/db-0", "--cascade=orphan", "--wait=false"])?;
    eventually(|| {
        world.kubectl(&[
            "get",
            "secret/db",
            "secret/db.nodes",
            "service/db-nodes",
            "pdb/db-0",
            "statefulset/db-0",
        ])
    })?;
    eventually(|| mentions(&world.field("service/db", ".spec.selector")?, &["\"db\""]))?;
    cluster.whole()?;
    assert_eq!((cluster.password()?, cluster.pod_uids()?), (password, pods));

    world.kubectl(&["delete", "secret/db.authority"])?;
    cluster.expect("Warning", "AuthorityLost", &["db.authority", "rotate=_authority"])?;
    cluster.end_overlaps()?;
    cluster.request("rotate", "_authority")?;
    cluster.whole()?;
    cluster.has_no_other_warning()?;
    cluster.switch_to(&cluster.replica(0)?)?;
    writer.lost_nothing()
}
