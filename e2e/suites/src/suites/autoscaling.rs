//! Replicas under a HorizontalPodAutoscaler, and shards and volumes that grow by themselves.

use anyhow::{Result, ensure};
use serde_json::json;

use crate::harness::{Cluster, World, eventually, mentions, refusal, throughout};

crate::runner::cases! {
    shared: [shards_grow_with_the_data, volumes_grow_as_they_fill],
    alone: [an_autoscaler_scales_the_replicas],
}

/// A CRD serves the API of metrics-server, so the case chooses the figures and Kubernetes' own autoscaler acts.
fn serve_pod_metrics(world: &World) -> Result<()> {
    const NAME: &str = "pods.metrics.k8s.io";
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    world.apply(&json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": NAME, "annotations": {"api-approved.kubernetes.io": "unapproved, for a test"}},
        "spec": {
            "group": "metrics.k8s.io", "scope": "Namespaced", "names": {"kind": "PodMetrics", "plural": "pods"},
            "versions": [{"name": "v1beta1", "served": true, "storage": true, "schema": schema}],
        },
    }))?;
    world.afterwards(|site| site.kubectl("", &["delete", "crd", NAME], "").map(drop));
    Ok(())
}

/// For each pod that the ValkeyReplicas selects, once there are this many.
fn report_memory(world: &World, pods: usize, usage: &str) -> Result<()> {
    let selector = world.field("valkeyreplicas/db", ".status.selector")?;
    eventually(|| {
        let names = world.kubectl(&[
            "get",
            "pods",
            "-l",
            &selector,
            "-o",
            "jsonpath={.items[*].metadata.name}",
        ])?;
        ensure!(names.split_whitespace().count() == pods, "it selects {names}");
        names.split(' ').try_for_each(|name| {
            let labels = serde_json::from_str::<serde_json::Value>(&world.field(&format!("pod/{name}"), ".metadata.labels")?)?;
            world.apply(&json!({
                "apiVersion": "metrics.k8s.io/v1beta1", "kind": "PodMetrics", "metadata": {"name": name, "labels": labels},
                "containers": [{"name": "valkey", "usage": {"memory": usage}}],
            }))
        })
    })
}

fn has_pods(cluster: &Cluster, count: &str) -> Result<()> {
    eventually(|| mentions(&cluster.status()?.pods.unwrap_or_default(), &[count]))?;
    cluster.ready()
}

fn an_autoscaler_scales_the_replicas(world: &World) -> Result<()> {
    serve_pod_metrics(world)?;
    let (cluster, writer) =
        world.busy_cluster(json!({"shards": 2, "autoscaling": {"replicas": {"max": 2}}}))?;
    let spec = cluster.get()?.spec;
    report_memory(world, 2, "300Mi")?;
    let target = json!({"type": "AverageValue", "averageValue": "100Mi"});
    world.apply(&json!({"apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler", "metadata": {"name": "db"}, "spec": {
        "scaleTargetRef": {"apiVersion": "valkey-operator.rs/v1alpha1", "kind": "ValkeyReplicas", "name": "db"},
        "minReplicas": 2, "maxReplicas": 4, "behavior": {"scaleDown": {"stabilizationWindowSeconds": 0}},
        "metrics": [{"type": "Resource", "resource": {"name": "memory", "target": target}}],
    }}))?;
    has_pods(&cluster, "6/6")?;
    report_memory(world, 4, "10Mi")?;
    has_pods(&cluster, "4/4")?;
    assert_eq!(cluster.get()?.spec, spec);

    world.kubectl(&["scale", "vkc/db", "--replicas=3"])?;
    has_pods(&cluster, "6/6")?;
    assert_eq!(cluster.status()?.shard_count, Some(3));
    cluster.patch(json!({"autoscaling": null}))?;
    eventually(|| mentions(&refusal(world.field("valkeyreplicas/db", ".spec"))?, &["not found"]))?;
    writer.lost_nothing()
}

fn shards_grow_with_the_data(world: &World) -> Result<()> {
    let autoscaling = json!({"shards": {"max": 2, "thresholdPercent": 10}});
    let spec = json!({"shards": 1, "replicas": 0, "config": {"maxmemory": "200mb"}, "autoscaling": autoscaling});
    let (cluster, writer) = world.busy_cluster(spec.clone())?;
    assert_eq!(cluster.status()?.autoscaling.and_then(|it| it.shards), Some(1));
    for key in ["a", "b", "c", "d", "e", "f"] {
        cluster.cli("db-0-0", &["setrange", key, "4000000", "x"])?;
    }
    eventually(|| mentions(&world.field("vkc/db", ".status.shardCount")?, &["2"]))?;
    cluster.whole()?;

    // Neither a sync of the same manifest nor the loss of status takes the shard away.
    cluster.apply(spec)?;
    world.kubectl(&[
        "patch",
        "vkc/db",
        "--subresource=status",
        "--type=merge",
        "-p",
        r#"{"status": {"autoscaling": null}}"#,
    ])?;
    eventually(|| mentions(&world.field("vkc/db", ".status.autoscaling.shards")?, &["2"]))?;
    cluster.ready()?;
    assert_eq!((cluster.get()?.spec.shards, cluster.status()?.shard_count), (1, Some(2)));

    cluster.patch(json!({"autoscaling": {"shards": {"max": 1}}}))?;
    cluster.expect(
        "Warning",
        "AutoscalingLimited",
        &["over 10%", "spec.autoscaling.shards.max"],
    )?;
    assert_eq!(cluster.status()?.shard_count, Some(1));
    writer.lost_nothing()
}

/// No provider expands a volume, so the case plays the part of its driver.
fn volumes_grow_as_they_fill(world: &World) -> Result<()> {
    let (class, node) = (world.namespace.clone(), world.site.nodes[0].clone());
    world.apply(&json!({"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": class}, "provisioner": "example.com/by-hand", "allowVolumeExpansion": true}))?;
    let folder = world.host_volume(&node, "mount -t tmpfs -o size=40m,mode=777 tmpfs $1")?;
    let resize = |mebibytes: u32| {
        let status =
            json!({"status": {"capacity": {"storage": format!("{mebibytes}Mi")}}}).to_string();
        world.site.node_shell(&node, &format!("mount -o remount,size={mebibytes}m {folder}"))?;
        world.kubectl(&["patch", "pvc/data-db-0-0", "--subresource=status", "-p", &status])
    };
    let (unmount, place) = (format!("umount -l {folder}"), node.clone());
    world.afterwards(move |site| {
        site.kubectl("", &["delete", "storageclass", &class], "")?;
        site.node_shell(&place, &unmount).map(drop)
    });
    let persistence = json!({"size": "40Mi", "storageClassName": world.namespace});
    let spec = json!({"shards": 1, "replicas": 0, "persistence": persistence, "autoscaling": {"volumes": {"max": "1Gi"}}});
    let cluster = world.create("db", spec)?;
    cluster.ready()?;
    resize(40)?;
    let pods = cluster.pod_uids()?;

    cluster.exec("db-0-0", &["dd", "if=/dev/zero", "of=/data/filler", "bs=1M", "count=28"])?;
    let asks_for_60 = || {
        mentions(&world.field("pvc/data-db-0-0", ".spec.resources.requests.storage")?, &["60Mi"])
    };
    eventually(asks_for_60)?;
    throughout(7, asks_for_60)?;
    resize(60)?;
    cluster.ready()?;
    throughout(7, asks_for_60)?;
    assert_eq!(cluster.pod_uids()?, pods);
    mentions(&world.field("vkc/db", ".spec.persistence.size")?, &["40Mi"])
}
