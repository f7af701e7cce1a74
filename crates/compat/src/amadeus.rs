//! `redisoperator.k8s.io/v1alpha1 RedisCluster`.

use serde_json::{Value, json};

use crate::draft::{Draft, REPLACED_SECURITY_CONTEXT};

const POD: &str = "podTemplate.spec";

pub fn translate(draft: &mut Draft<'_>) {
    let (shards, replicas): (u16, u8) =
        (draft.take("numberOfMaster").unwrap_or(3), draft.take("replicationFactor").unwrap_or(1));
    draft.ours = json!({"shards": shards, "replicas": replicas, "auth": {"anonymous": true}, "pod": {"labels": {"redis-operator.k8s.io/cluster-name": draft.name}}});
    if let Some(service) =
        draft.take::<String>("serviceName").filter(|service| service != draft.name)
    {
        draft.client_alias(service, "redis", false);
    }
    for (path, kind) in [
        ("AdditionalLabels", "labels"),
        ("additionalLabels", "labels"),
        ("podTemplate.metadata.labels", "labels"),
        ("podTemplate.metadata.annotations", "annotations"),
    ] {
        draft.copy_marks(path, kind);
    }
    for field in [
        "nodeSelector",
        "tolerations",
        "affinity",
        "topologySpreadConstraints",
        "priorityClassName",
    ] {
        draft.copy(&format!("{POD}.{field}"), &format!("scheduling.{field}"));
    }
    for field in ["securityContext", "imagePullSecrets", "terminationGracePeriodSeconds"] {
        draft.copy(&format!("{POD}.{field}"), &format!("pod.{field}"));
    }
    for spelling in ["serviceAccountName", "ServiceAccountName", "serviceAccount"] {
        draft.ignore(
            &format!("{POD}.{spelling}"),
            "is not used: the pods need no rights in Kubernetes",
        );
    }
    containers(draft);
}

fn containers(draft: &mut Draft<'_>) {
    let volumes: Vec<Value> = draft.take(&format!("{POD}.volumes")).unwrap_or_default();
    let path = |index: usize| format!("{POD}.containers.{index}");
    let count = draft.count(&format!("{POD}.containers"));
    let is_server = |index: &usize| {
        draft.peek(&path(*index)).is_some_and(|container| {
            container["name"] == "redis-node"
                || container["name"] == "redis"
                || container["image"].as_str().is_some_and(|image| image.contains("redisnode"))
        })
    };
    let server = (0..count).find(is_server);
    if server.is_none() && count > 1 {
        draft.block(&format!("{POD}.containers"), "has several, and none is named redis-node");
    }
    let server = server.unwrap_or_default();
    let others: Vec<Value> = (0..count)
        .filter(|&index| index != server)
        .filter_map(|index| draft.take(&path(index)))
        .collect();
    let used: Vec<_> = volumes
        .iter()
        .filter(|volume| {
            others.iter().any(|other| mounts(other).any(|name| *name == volume["name"]))
        })
        .cloned()
        .collect();
    if !others.is_empty() {
        draft.set("pod.containers", others);
        draft.set("pod.volumes", used);
    }

    let server = path(server);
    let container = draft.peek(&server).cloned().unwrap_or_default();
    if let Some(volume) = volumes.iter().find(|volume| {
        volume["emptyDir"].is_null() && mounts(&container).any(|name| *name == volume["name"])
    }) {
        draft.block(
            &format!("{server}.volumeMounts"),
            format!(
                "mounts {}, which may hold data or settings, and the server would not get it",
                volume["name"]
            ),
        );
    }
    for field in ["command", "args", "env", "envFrom"] {
        let text = container[field].to_string().to_lowercase();
        if ["pass", "auth", "acl", "tls", "secret", "config"].iter().any(|word| text.contains(word))
        {
            draft.block(
                &format!("{server}.{field}"),
                "may set a password or other settings, and the server would not get them",
            );
        }
    }
    draft.copy(&format!("{server}.resources"), "resources");
    draft.take::<Value>(&format!("{server}.name"));
    for field in [
        "image",
        "imagePullPolicy",
        "command",
        "args",
        "env",
        "envFrom",
        "ports",
        "livenessProbe",
        "readinessProbe",
        "volumeMounts",
    ] {
        draft.ignore(
            &format!("{server}.{field}"),
            "belongs to the wrapper, which the stock Valkey image replaces",
        );
    }
    draft.ignore(&format!("{server}.securityContext"), REPLACED_SECURITY_CONTEXT);
}

fn mounts(container: &Value) -> impl Iterator<Item = &Value> {
    container["volumeMounts"].as_array().into_iter().flatten().map(|mount| &mount["name"])
}
