//! `redisoperator.k8s.io/v1alpha1 RedisCluster`.

use serde_json::{Value, json};

use crate::common;
use crate::draft::{Draft, REPLACED_SECURITY_CONTEXT};

const POD: &str = "podTemplate.spec";
/// In the server's arguments or environment, these suggest a setting that matters.
const SETTINGS: &[&str] = &[
    "pass",
    "auth",
    "acl",
    "tls",
    "secret",
    "config",
    "memory",
    "evict",
    "append",
    "save",
    "min-replicas",
    "bind",
    "protected",
    "rename",
];

pub fn translate(draft: &mut Draft<'_>) {
    let (shards, replicas): (u16, u8) = (
        draft.take_any(&["numberOfMaster", "numberOfPrimaries"]).unwrap_or(3),
        common::replicas(draft, "replicationFactor").unwrap_or(1),
    );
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
    for spelling in [
        "serviceAccountName",
        "ServiceAccountName",
        "serviceAccount",
        "automountServiceAccountToken",
    ] {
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
        let path = format!("{server}.{field}");
        let text = without_memory_flags(draft, &path, &container[field]).to_lowercase();
        // The wrapper takes flags alone, and the server takes a file.
        let is_file = |word: &str| word.ends_with(".conf") && !word.starts_with('-');
        if SETTINGS.iter().any(|word| text.contains(word)) || text.split([' ', '"']).any(is_file) {
            draft.block(
                &path,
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

/// Translates the flags that bound the server's memory, and returns the rest as text.
fn without_memory_flags(draft: &mut Draft<'_>, path: &str, list: &Value) -> String {
    let Some(items) = list.as_array() else { return list.to_string() };
    let mut words =
        items.iter().map(|item| item.as_str().map_or_else(|| item.to_string(), str::to_owned));
    let mut rest = Vec::new();
    while let Some(word) = words.next() {
        let (flag, value) =
            word.split_once('=').map_or((&*word, None), |(flag, value)| (flag, Some(value)));
        let setting = flag.trim_start_matches('-').replacen("max-memory", "maxmemory", 1);
        let is_known =
            flag.starts_with('-') && ["maxmemory", "maxmemory-policy"].contains(&&*setting);
        let value = is_known.then(|| value.map(str::to_owned).or_else(|| words.next())).flatten();
        // Kubernetes would fill `$(NAME)` in from the environment.
        match value.filter(|value| !value.contains('$')) {
            Some(value) => draft.set_unless_other(path, &format!("config.{setting}"), value.into()),
            None => rest.push(word),
        }
    }
    rest.join(" ")
}

fn mounts(container: &Value) -> impl Iterator<Item = &Value> {
    container["volumeMounts"].as_array().into_iter().flatten().map(|mount| &mount["name"])
}
