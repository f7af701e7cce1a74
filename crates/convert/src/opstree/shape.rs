//! The mode, the number of pods, the Services' names and what to follow. Each kind returns its pods' labels.

use serde_json::{Value, json};

use crate::old::{self, Old, SENTINEL_PORT};
use valkey_operator_compat::draft::{Draft, PORT};

pub fn standalone(draft: &mut Draft<'_>, name: &str, old: &mut Old) -> Vec<Value> {
    draft.ours = json!({"mode": "Replication", "replicas": 0});
    (old.selector, old.port) = (labels(name, "standalone", "standalone"), PORT);
    keep_services(draft, name, None, PORT, None);
    vec![old.selector.clone()]
}

pub fn replication(
    draft: &mut Draft<'_>,
    name: &str,
    sentinel: Option<&str>,
    old: &mut Old,
) -> Vec<Value> {
    draft.set("mode", "Replication");
    let pods = size(draft, "clusterSize");
    old::keep_replicas(draft, "clusterSize", pods.saturating_sub(1));
    keep_services(draft, name, None, PORT, None);
    old::keep_service(draft, format!("{name}-master"), None, PORT, None);
    old::keep_service(draft, format!("{name}-replica"), Some("Replicas"), PORT, None);
    let all = labels(name, "replication", "replication");
    (old.selector, old.port) = (all.clone(), PORT);
    old.selector["redis-role"] = "master".into();

    if draft.take::<u16>("sentinel.size").is_some_and(|size| size > 0) {
        draft.set("sentinel", json!({"group": "mymaster"}));
        old::keep_service(draft, format!("{name}-s-hl"), Some("AnyPod"), PORT, Some(SENTINEL_PORT));
    }
    if let Some(sentinel) = sentinel {
        let group = draft.take("RedisSentinel.redisSentinelConfig.masterGroupName");
        let group = json!({"group": group.unwrap_or("myMaster".to_owned())});
        draft.take::<Value>("RedisSentinel.redisSentinelConfig.redisReplicationName");
        draft.take::<Value>("RedisSentinel.redisSentinelConfig.redisReplicationPassword");
        old::note_exposure(draft, "RedisSentinel.kubernetesConfig.service.serviceType");
        draft.set("sentinel", group.clone());
        draft.set("follow.sentinel", group);
        let name = format!("{sentinel}-sentinel");
        (old.selector, old.port) = (labels(&name, "sentinel", "sentinel"), SENTINEL_PORT);
        keep_services(draft, &name, Some("AnyPod"), PORT, Some(SENTINEL_PORT));
    }
    vec![all]
}

pub fn cluster(draft: &mut Draft<'_>, name: &str, old: &mut Old) -> Vec<Value> {
    let [leaders, followers] =
        ["redisLeader.replicas", "redisFollower.replicas"].map(|it| draft.take::<u16>(it));
    let usual = if leaders.is_some() {
        draft.take("clusterSize").or(leaders).unwrap_or(0)
    } else {
        size(draft, "clusterSize")
    };
    let (leaders, followers) = (leaders.unwrap_or(usual), followers.unwrap_or(usual));
    draft.set("shards", leaders);
    old::keep_replicas(draft, "redisFollower.replicas", followers.div_ceil(leaders.max(1)));
    old.port = draft.take("port").unwrap_or(PORT);
    // Any pod can become primary, so all are alike. What differs stays, to be listed as dropped.
    for (field, value) in
        draft.peek("redisLeader").and_then(Value::as_object).cloned().unwrap_or_default()
    {
        if draft.peek(&format!("redisFollower.{field}")) == Some(&value) {
            draft.take::<Value>(&format!("redisFollower.{field}"));
        }
    }
    let pods = ["leader", "follower"].map(|role| {
        let name = format!("{name}-{role}");
        keep_services(draft, &name, None, old.port, None);
        labels(&name, "cluster", role)
    });
    old::keep_service(draft, format!("{name}-master"), None, old.port, None);
    old.selector = pods[0].clone();
    pods.into()
}

fn size(draft: &mut Draft<'_>, field: &str) -> u16 {
    if !draft.has(field) {
        draft.block(field, "is required");
    }
    draft.take(field).unwrap_or(1)
}

fn labels(app: &str, setup: &str, role: &str) -> Value {
    json!({"app": app, "redis_setup_type": setup, "role": role})
}

/// That operator makes three for each StatefulSet.
fn keep_services(
    draft: &mut Draft<'_>,
    name: &str,
    to: Option<&str>,
    port: u16,
    sentinel: Option<u16>,
) {
    for suffix in ["", "-headless", "-additional"] {
        old::keep_service(draft, format!("{name}{suffix}"), to, port, sentinel);
    }
    old::note_headless(draft, &format!("{name}-headless"));
}
