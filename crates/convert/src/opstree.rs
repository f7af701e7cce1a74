//! OT-CONTAINER-KIT's `Redis`, `RedisReplication`, `RedisSentinel` and `RedisCluster`.

mod shape;

use serde_json::{Value, json};
use valkey_operator_resources::bytes;

use crate::old::{self, Old};
use crate::settings::Settings;
use crate::{
    Hints, Input, Migration, is_named, is_of_group, items, missing, namespace_of, pods, text,
};
use valkey_operator_compat::draft::Draft;
use valkey_operator_compat::security;

const GROUP: &str = "redis.redis.opstreelabs.in";

pub fn convert_all(input: &mut Input<'_>, hints: &Hints) -> Result<Vec<Migration>, String> {
    let objects = input.take(|object| is_of_group(object, GROUP));
    let (sentinels, servers): (Vec<&Value>, Vec<&Value>) =
        objects.into_iter().partition(|object| object["kind"] == "RedisSentinel");
    let monitors = |sentinel: &Value, server: &Value| {
        is_named(server, "RedisReplication", monitored(sentinel), namespace_of(sentinel))
    };
    if let Some(alone) =
        sentinels.iter().find(|it| !servers.iter().any(|server| monitors(it, server)))
    {
        return Err(match monitored(alone) {
            "" => format!("RedisSentinel {} has no redisReplicationName", name_of(alone)),
            name => {
                format!("RedisSentinel {} {}", name_of(alone), missing("RedisReplication", name))
            }
        });
    }
    let each = |server: &&Value| match sentinels
        .iter()
        .filter(|it| monitors(it, server))
        .collect::<Vec<_>>()[..]
    {
        [] => convert(server, None, input, hints),
        [sentinel] => convert(server, Some(sentinel), input, hints),
        _ => Err(format!(
            "RedisReplication {} has several RedisSentinels: pass one",
            name_of(server)
        )),
    };
    servers.iter().map(each).collect()
}

fn monitored(sentinel: &Value) -> &str {
    text(&sentinel["spec"]["redisSentinelConfig"]["redisReplicationName"]).unwrap_or_default()
}

fn name_of(object: &Value) -> &str {
    text(&object["metadata"]["name"]).unwrap_or_default()
}

fn convert(
    object: &Value,
    sentinel: Option<&Value>,
    input: &mut Input<'_>,
    hints: &Hints,
) -> Result<Migration, String> {
    let (name, kind) = (name_of(object), text(&object["kind"]).unwrap_or_default());
    if name.is_empty() || !object["spec"].is_object() {
        return Err(format!("a {kind} has no name or no spec"));
    }
    let mut spec = object["spec"].clone();
    let mut description = format!("{kind} {name}");
    let mut removal = format!("kubectl delete {}.{GROUP}/{name}", kind.to_lowercase());
    if let Some(sentinel) = sentinel {
        spec["RedisSentinel"] = sentinel["spec"].clone();
        description += &format!(" and RedisSentinel {}", name_of(sentinel));
        removal += &format!(" redissentinel.{GROUP}/{}", name_of(sentinel));
    }
    let resource = old::resource(name, namespace_of(object), spec, hints);
    let mut draft = Draft::new(&resource, &hints.domain);
    let mut old =
        Old { description, names: vec![name.to_owned()], removal: Some(removal), ..Old::default() };
    let old_pods = match kind {
        "Redis" => shape::standalone(&mut draft, name, &mut old),
        "RedisReplication" => shape::replication(&mut draft, name, sentinel.map(name_of), &mut old),
        "RedisCluster" => shape::cluster(&mut draft, name, &mut old),
        _ => return Err(format!("{kind} of {GROUP} is not a kind that can be converted")),
    };
    // Any pod can become primary, so the leaders' settings are for all.
    let prefix = if kind == "RedisCluster" { "redisLeader." } else { "" };
    let main_service =
        if kind == "RedisCluster" { format!("{name}-leader") } else { name.to_owned() };
    access(&mut draft, &main_service);
    workload(&mut draft, prefix, &old_pods, object["apiVersion"] == format!("{GROUP}/v1beta1"));
    storage(&mut draft);
    config(&mut draft, prefix, input);
    Ok(old.replace(draft))
}

fn take_secret(draft: &mut Draft<'_>, path: &str) -> Option<(String, String)> {
    match ["name", "key"].map(|field| draft.take::<String>(&format!("{path}.{field}"))) {
        [Some(name), Some(key)] => Some((name, key)),
        [None, None] if draft.peek(path).is_none_or(Value::is_object) => None,
        _ => {
            draft.block(path, "needs a name and a key");
            None
        }
    }
}

fn access(draft: &mut Draft<'_>, service: &str) {
    let secret = take_secret(draft, "kubernetesConfig.redisSecret");
    if let Some((name, key)) = take_secret(draft, "RedisSentinel.kubernetesConfig.redisSecret")
        .filter(|own| Some(own) != secret.as_ref())
    {
        draft.set("follow.sentinel.passwordSecret", json!({"name": name, "key": key}));
        let why = "is not kept: Sentinel clients must send the servers' password, or none";
        draft.note("RedisSentinel.kubernetesConfig.redisSecret", why);
    }
    old::keep_password(draft, secret);
    draft.refuse("acl", "names a file of users, which is not read: take it out, and declare them in spec.users of the result");
    old::note_exposure(draft, "kubernetesConfig.service.serviceType");
    if draft.has("TLS") {
        match draft.take::<String>("TLS.secret.secretName") {
            Some(secret) => old::keep_tls(draft, "TLS", &secret, service),
            None => draft.block("TLS", "names no Secret"),
        }
    }
}

fn workload(draft: &mut Draft<'_>, prefix: &str, old_pods: &[Value], is_v1beta1: bool) {
    for path in ["resources", "kubernetesConfig.resources", "redisLeader.resources"] {
        pods::resources(draft, path, "resources");
    }
    pods::placement(draft, "", old_pods);
    pods::placement(draft, prefix, old_pods);
    pods::grace_period(draft, &format!("{prefix}terminationGracePeriodSeconds"));
    // In that version it is the pod's.
    if is_v1beta1 {
        pods::security_context(draft, "securityContext");
    }
    pods::security_context(draft, "podSecurityContext");
    security::container(draft, &format!("{prefix}securityContext"));
    draft.copy("serviceAccountName", "pod.serviceAccountName");
    for secret in items(&draft.take("kubernetesConfig.imagePullSecrets").unwrap_or_default()) {
        draft.push("pod.imagePullSecrets", secret.clone());
    }
    if draft.flag("redisExporter.enabled") {
        draft.set("metrics", json!({}));
        pods::resources(draft, "redisExporter.resources", "metrics.resources");
        draft.note(
            "redisExporter",
            "has no port on the Services here: a PodMonitor selects the pods",
        );
    } else {
        draft.take::<Value>("redisExporter");
    }
}

fn storage(draft: &mut Draft<'_>) {
    const CLAIM: &str = "storage.volumeClaimTemplate.spec";
    let is_on = draft.take("persistenceEnabled").unwrap_or(true);
    if !is_on || !draft.has(CLAIM) {
        return;
    }
    match draft
        .take::<Value>(&format!("{CLAIM}.resources.requests.storage"))
        .as_ref()
        .and_then(super::printed)
    {
        Some(size) => draft.set("persistence.size", size),
        None => draft.block(CLAIM, "has no resources.requests.storage"),
    }
    draft.copy(&format!("{CLAIM}.storageClassName"), "persistence.storageClassName");
    if !draft.flag("storage.keepAfterDelete") {
        draft.note("storage", "has no keepAfterDelete, so removing the old servers deletes their volumes: take a backup first");
    }
}

fn config(draft: &mut Draft<'_>, prefix: &str, input: &mut Input<'_>) {
    let mut settings = Settings::default();
    for section in ["redisConfig".to_owned(), format!("{prefix}redisConfig")] {
        let field = format!("{section}.maxMemoryPercentOfLimit");
        let limit = draft.ours["resources"]["limits"]["memory"].as_str().and_then(bytes);
        if let Some((percent @ 1.., limit)) = draft.take::<u8>(&field).zip(limit) {
            let most = u128::from(limit) * u128::from(percent) / 100;
            settings.set(&field, "maxmemory", most.to_string());
        }
        let field = format!("{section}.additionalRedisConfig");
        match draft.take::<String>(&field) {
            Some(name) if name.contains(char::is_whitespace) => {
                draft.block(&field, "must be a ConfigMap's name")
            }
            Some(name) => {
                match input.take_named("ConfigMap", &name, draft.metadata["namespace"].as_str()) {
                    Some(map) => match text(&map["data"]["redis-additional.conf"]) {
                        Some(file) => settings.read_file(draft, &field, file),
                        None => draft.note(
                            &field,
                            "had no effect: its ConfigMap has no redis-additional.conf",
                        ),
                    },
                    None => draft.block(&field, missing("ConfigMap", &name)),
                }
            }
            None => {}
        }
        settings.take_file(draft, &format!("{section}.dynamicConfig"));
    }
    settings.take_variables(draft, "env");
    settings.apply(draft);
}
