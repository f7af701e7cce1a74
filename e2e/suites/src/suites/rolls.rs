//! Pods are replaced in a safe order, and a change that cannot run stops at the first replica.

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::VALKEY_IMAGES;
use crate::harness::{Cluster, World, eventually, idle_container, mentions, with_port};

crate::runner::cases! {
    shared: [
        an_upgrade_goes_through_and_a_downgrade_does_not,
        a_single_pod_in_memory_gets_a_temporary_replica,
        changes_that_cannot_run_stop_at_the_canary,
        an_upgrade_is_taken_back_after_the_canary,
        a_restart_is_requested,
        a_slow_eviction_is_seen_through,
        a_memory_limit_below_use_is_held,
    ],
    alone: [],
}

fn only_switched_over(cluster: &Cluster) -> Result<()> {
    let promotions = cluster.status()?.promotions;
    ensure!(promotions.iter().all(|promotion| !promotion.writes_may_be_lost), "{promotions:?}");
    Ok(())
}

fn an_upgrade_goes_through_and_a_downgrade_does_not(world: &World) -> Result<()> {
    let (cluster, writer) = world.busy_cluster(json!({"shards": 3, "image": VALKEY_IMAGES[0]}))?;
    let primaries = [cluster.primary(0)?, cluster.primary(1)?, cluster.primary(2)?];
    cluster.patch(json!({"image": VALKEY_IMAGES[2]}))?;
    cluster.expect("Reconciling", "Rolling", &[])?;
    cluster.whole()?;
    assert_eq!(cluster.status()?.version.as_deref(), Some("9.1.0"));
    for (shard, old) in primaries.iter().enumerate() {
        let born = |pod: &str| world.field(&format!("pod/{pod}"), ".metadata.creationTimestamp");
        assert!(
            born(&cluster.primary(shard)?)? < born(old)?,
            "the replica of shard {shard} goes first"
        );
    }

    let pods = cluster.pod_uids()?;
    cluster.patch(json!({"image": VALKEY_IMAGES[0]}))?;
    cluster.expect("Stalled", "DowngradeRefused", &["8.0.1", "Valkey 9.1.0", "spec.image"])?;
    assert!(!world.field("statefulsets", ".items[*].spec.template")?.contains("8.0.1"));
    cluster.patch(json!({"image": VALKEY_IMAGES[2]}))?;
    cluster.whole()?;
    assert_eq!(cluster.pod_uids()?, pods);
    only_switched_over(&cluster)?;
    writer.lost_nothing()
}

fn a_single_pod_in_memory_gets_a_temporary_replica(world: &World) -> Result<()> {
    let (cluster, writer) =
        world.busy_cluster(json!({"shards": 2, "replicas": 0, "image": VALKEY_IMAGES[2]}))?;
    // Within one major version, going back is safe.
    cluster.patch(json!({"image": VALKEY_IMAGES[1]}))?;
    cluster.whole()?;
    assert_eq!(cluster.status()?.version.as_deref(), Some("9.0.3"));
    assert_eq!(cluster.pod_names()?, ["db-0-0", "db-1-0"]);
    only_switched_over(&cluster)?;
    writer.lost_nothing()
}

fn changes_that_cannot_run_stop_at_the_canary(world: &World) -> Result<()> {
    let (cluster, writer) = world.busy_cluster(json!({"shards": 2}))?;
    let canary = cluster.replica(0)?;
    let others = || {
        let pods = cluster.pod_names()?.into_iter().filter(|pod| *pod != canary);
        pods.map(|pod| world.field(&format!("pod/{pod}"), ".metadata.uid"))
            .collect::<Result<Vec<_>>>()
    };
    let templates = || world.field("statefulsets", ".items[*].spec.template");
    let before = (others()?, templates()?);
    let changes: [(&str, Value, &str); 2] = [
        ("resources", json!({"requests": {"cpu": "900"}}), "Unschedulable"),
        ("image", json!("valkey/valkey:9.99.0"), "ImagePullFailed"),
    ];
    for (field, value, reason) in changes {
        cluster.patch(json!({field: value}))?;
        cluster.expect("Stalled", reason, &[&canary])?;
        cluster.expect("Available", "Serving", &[])?;
        eventually(|| {
            ensure!((others()?, templates()?) == before, "the change has spread");
            Ok(())
        })?;
        cluster.patch(json!({field: null}))?;
        cluster.whole()?;
    }
    assert_eq!((others()?, templates()?), before);
    writer.lost_nothing()
}

/// The canary has by then written files that the old version cannot read.
fn an_upgrade_is_taken_back_after_the_canary(world: &World) -> Result<()> {
    let (cluster, writer) = world.busy_cluster(
        json!({"shards": 1, "image": VALKEY_IMAGES[0], "persistence": {"size": "1Gi"}}),
    )?;
    let canary = cluster.replica(0)?;
    let mut sidecar = crate::harness::idle_container("sidecar");
    sidecar["readinessProbe"] = json!({"tcpSocket": {"port": 1}});
    cluster.patch(json!({"image": VALKEY_IMAGES[2], "pod": {"containers": [sidecar]}}))?;
    cluster.expect("Stalled", "ContainerFailing", &[&canary, "sidecar"])?;
    assert_eq!(cluster.info(&canary, "valkey_version")?, "9.1.0");
    cluster.patch(json!({"image": VALKEY_IMAGES[0], "pod": null}))?;
    cluster.whole()?;
    assert_eq!(cluster.status()?.version.as_deref(), Some("8.0.1"));
    writer.lost_nothing()
}

fn a_restart_is_requested(world: &World) -> Result<()> {
    let (cluster, writer) = world.busy_cluster(json!({"shards": 1, "replicas": 2}))?;
    let pods = cluster.pod_uids()?;
    world.kubectl(&["label", "vkc/db", "team=payments"])?;
    world.kubectl(&["annotate", "vkc/db", "example.com/note=hello"])?;
    cluster.request("restart", "everything")?;
    cluster.expect_event("RequestRefused", &["restart=everything", "must be all"])?;
    assert_eq!(cluster.pod_uids()?, pods);

    let primary = cluster.primary(0)?;
    let uid = world.field(&format!("pod/{primary}"), ".metadata.uid")?;
    cluster.request("restart", &primary)?;
    eventually(|| cluster.has_replaced(&uid))?;
    cluster.whole()?;
    let now = cluster.pod_uids()?;
    assert_eq!(pods.split(' ').filter(|old| old.len() > 10 && now.contains(old)).count(), 2);

    cluster.request("restart", "all")?;
    eventually(|| cluster.has_replaced(&now))?;
    cluster.whole()?;
    only_switched_over(&cluster)?;
    writer.lost_nothing()
}

/// A webhook that never answers makes each eviction take three seconds, as a busy API server can.
fn a_slow_eviction_is_seen_through(world: &World) -> Result<()> {
    let cluster = world.create("db", json!({"shards": 1}))?;
    world.start_pod("shell", idle_container("valkey"), json!([]))?;
    world.shell(
        "valkey-server --port 9443 --save '' --daemonize yes --pidfile ''
         until valkey-cli -p 9443 ping; do sleep 0.1; done
         kill -STOP $(valkey-cli -p 9443 info server | tr -d '\\r' | sed -n 's/^process_id://p')",
    )?;
    let namespace = &world.namespace;
    let uid = world.field(&format!("namespace/{namespace}"), ".metadata.uid")?;
    let owner = json!({"apiVersion": "v1", "kind": "Namespace", "name": namespace, "uid": uid});
    world.apply(&json!({
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": "ValidatingWebhookConfiguration",
        "metadata": {"name": namespace, "ownerReferences": [owner]},
        "webhooks": [{
            "name": "slow.example.com",
            "clientConfig": {"url": format!("https://{}", with_port(&world.ip_of("shell")?, 9443)?)},
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
            "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods/eviction"]}],
            "timeoutSeconds": 3, "failurePolicy": "Ignore", "sideEffects": "None", "admissionReviewVersions": ["v1"],
        }],
    }))?;
    cluster.whole()?;

    let replica = cluster.replica(0)?;
    let uid = world.field(&format!("pod/{replica}"), ".metadata.uid")?;
    cluster.request("restart", &replica)?;
    eventually(|| cluster.has_replaced(&uid))?;
    let metrics = world.kubectl(&["get", "--raw", "/metrics"])?;
    let was_slow = r#"apiserver_admission_webhook_fail_open_count{name="slow.example.com""#;
    ensure!(metrics.contains(was_slow), "the webhook held nothing up");
    cluster.whole()
}

fn a_memory_limit_below_use_is_held(world: &World) -> Result<()> {
    let limit = |memory: &str| json!({"resources": {"limits": {"memory": memory}}});
    let (cluster, writer) =
        world.busy_cluster(json!({"shards": 1, "resources": limit("200Mi")["resources"]}))?;
    writer.preload(200_000)?;
    let pods = cluster.pod_uids()?;
    cluster.patch(limit("40Mi"))?;
    cluster.expect("Stalled", "ChangeHeld", &["holds about", "room for about 24 MiB"])?;
    cluster.has_setting("maxmemory", "125829120")?;
    mentions(&cluster.pod_uids()?, &[&pods])?;
    cluster.patch(limit("150Mi"))?;
    cluster.whole()?;
    cluster.has_setting("maxmemory", "94371840")?;

    // More and smaller shards: the roll waits for the move.
    cluster.patch(json!({"shards": 2, "resources": limit("50Mi")["resources"]}))?;
    cluster.whole()?;
    cluster.has_setting("maxmemory", "31457280")?;
    writer.lost_nothing()
}
