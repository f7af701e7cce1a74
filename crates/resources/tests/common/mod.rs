use serde_json::{Value, json};
use valkey_operator_api::ValkeyCluster;
use valkey_operator_resources::{Blueprint, OperatorConfig, workload};

pub fn blueprint(mut spec: Value) -> Blueprint {
    spec["shards"] = spec.get("shards").cloned().unwrap_or(3.into());
    let mut cluster = ValkeyCluster::new("orders", serde_json::from_value(spec).unwrap());
    cluster.metadata.namespace = Some("shop".into());
    Blueprint::new(
        &cluster,
        OperatorConfig {
            cluster_domain: "corp.test".into(),
            agent_image: "agent:1".into(),
            default_image: "valkey:9".into(),
            operator_namespace: "operators".into(),
        },
    )
}

pub fn template(spec: Value) -> Value {
    json!(workload::stateful_set(&blueprint(spec), 0, 2).unwrap())["spec"]["template"].take()
}

pub fn acl_rules(user: Value) -> String {
    blueprint(json!({"users": [user]})).acl_rules().into_values().collect()
}
