//! What keeps a cluster from forming is named, and correcting it is enough.

use anyhow::Result;
use serde_json::{Value, json};

use crate::harness::{Cluster, World, mentions};

crate::runner::cases! {
    shared: [
        a_volume_that_ignores_fs_group,
        a_claim_that_never_binds,
        a_pod_that_cannot_be_scheduled,
        an_image_that_cannot_be_pulled,
        an_agent_image_that_cannot_be_pulled,
        pods_that_a_quota_refuses,
        a_template_that_kubernetes_refuses,
        a_sidecar_that_is_never_ready,
        names_that_are_taken,
        edits_during_status_writes,
    ],
    alone: [],
}

fn works(cluster: &Cluster) -> Result<()> {
    cluster.whole()?;
    assert_eq!(cluster.cli(&cluster.primary(0)?, &["-c", "set", "a", "1"])?, "OK");
    Ok(())
}

/// The cause shows in `kubectl get` and `kubectl describe`, and the patch cures it.
fn check(world: &World, mut spec: Value, reason: &str, words: &[&str], cure: Value) -> Result<()> {
    spec["shards"] = 1.into();
    let cluster = world.create("db", spec)?;
    cluster.expect("Stalled", reason, words)?;
    cluster.expect_event(reason, &words[..1])?;
    mentions(&world.kubectl(&["get", "vkc"])?, &["False", reason])?;
    mentions(&world.kubectl(&["describe", "vkc"])?, &words[..1])?;
    cluster.patch(cure)?;
    works(&cluster)
}

fn a_volume_that_ignores_fs_group(world: &World) -> Result<()> {
    world.allow_privileged_pods()?;
    for node in &world.site.nodes[..2] {
        world.host_volume(node, "true")?;
    }
    let spec = json!({"persistence": {"size": "1Mi", "storageClassName": world.namespace}});
    let words = [
        "spec.persistence.fixPermissions",
        "Pod db-0-",
        "belongs to 0:0",
        "user 999",
        "Permission denied",
    ];
    check(
        world,
        spec,
        "VolumeNotWritable",
        &words,
        json!({"persistence": {"fixPermissions": true}}),
    )
}

fn a_claim_that_never_binds(world: &World) -> Result<()> {
    let spec = json!({"persistence": {"size": "1Gi", "storageClassName": "nope"}});
    let words = ["PVC data-db-0-", "\"nope\" not found", "spec.persistence.storageClassName"];
    check(world, spec, "ClaimUnbound", &words, json!({"persistence": {"storageClassName": null}}))
}

fn a_pod_that_cannot_be_scheduled(world: &World) -> Result<()> {
    let spec = json!({"resources": {"requests": {"cpu": 5000}}, "persistence": {"size": "1Gi"}});
    check(
        world,
        spec,
        "Unschedulable",
        &["Insufficient cpu", "Pod db-0-", "spec.resources"],
        json!({"resources": null}),
    )
}

fn an_image_that_cannot_be_pulled(world: &World) -> Result<()> {
    let spec = json!({"image": "127.0.0.1:1/valkey:9"});
    check(
        world,
        spec,
        "ImagePullFailed",
        &["127.0.0.1:1/valkey:9", "Pod db-0-", "refused", "spec.image"],
        json!({"image": null}),
    )
}

fn an_agent_image_that_cannot_be_pulled(world: &World) -> Result<()> {
    let spec = json!({"pod": {"agentImage": "127.0.0.1:1/agent:1"}});
    check(
        world,
        spec,
        "ImagePullFailed",
        &["127.0.0.1:1/agent:1", "spec.pod.agentImage"],
        json!({"pod": null}),
    )
}

fn pods_that_a_quota_refuses(world: &World) -> Result<()> {
    world.kubectl(&["create", "quota", "memory", "--hard=limits.memory=1Gi"])?;
    crate::harness::eventually(|| {
        mentions(&world.field("quota/memory", ".status.hard")?, &["1Gi"])
    })?;
    let cure = json!({"resources": {"limits": {"memory": "256Mi"}}});
    check(world, json!({}), "PodRejected", &["must specify limits.memory", "Pod db-0-"], cure)
}

fn a_template_that_kubernetes_refuses(world: &World) -> Result<()> {
    let spec = json!({"pod": {"labels": {"not a label": "shop"}}});
    check(
        world,
        spec,
        "StepFailed",
        &["shard 0's StatefulSet", "not a label"],
        json!({"pod": null}),
    )
}

fn a_sidecar_that_is_never_ready(world: &World) -> Result<()> {
    let mut sidecar = crate::harness::idle_container("sidecar");
    sidecar["readinessProbe"] = json!({"tcpSocket": {"port": 1}});
    let cluster = world
        .create("db", json!({"shards": 1, "replicas": 0, "pod": {"containers": [sidecar]}}))?;
    cluster.expect("Stalled", "ContainerFailing", &["Container sidecar is not ready", "db-0-0"])?;
    assert_eq!(cluster.condition("Available")?.status, "False");
    Ok(())
}

fn names_that_are_taken(world: &World) -> Result<()> {
    world.kubectl(&["create", "secret", "generic", "db", "--from-literal=password=theirs"])?;
    world.kubectl(&["create", "service", "clusterip", "db", "--tcp=80"])?;
    let cluster = world.create("db", json!({"shards": 1, "replicas": 0}))?;
    cluster.expect("Stalled", "NameTaken", &["Secret db exists"])?;
    assert_eq!(cluster.password()?, "theirs");
    world.recreate(&["secret", "db"])?;
    cluster.expect("Stalled", "NameTaken", &["Service db exists"])?;
    assert_eq!(world.field("service/db", ".spec.ports[*].port")?, "80");
    world.recreate(&["service", "db"])?;
    works(&cluster)
}

fn edits_during_status_writes(world: &World) -> Result<()> {
    let cluster = world.create("db", json!({"shards": 2}))?;
    for edit in 0..40 {
        cluster.patch(json!({"scheduling": {"balancePrimaries": edit % 2 == 0}}))?;
    }
    works(&cluster)?;
    assert_eq!(cluster.status()?.observed_generation, Some(41));
    let log = world.operator_log()?;
    let is_complaint = |line: &&str| {
        line.contains(&world.namespace)
            && (line.contains("cannot write") || line.contains("has been modified"))
    };
    assert_eq!(log.lines().find(is_complaint), None);
    Ok(())
}
