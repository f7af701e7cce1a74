//! Services with names of the user's choice.
#![cfg(test)]

#[expect(dead_code, reason = "it also serves the other tests")]
mod common;

use serde_json::{Value, json};
use valkey_operator_resources::{Blueprint, extra_services, network};

fn with(services: Value, tls: Value) -> Blueprint {
    let spec = json!({"mode": "Replication", "shards": 1, "sentinel": {}, "tls": tls, "extraServices": services});
    common::blueprint(spec)
}

#[test]
fn each_leads_where_the_clusters_own_service_does() {
    let both = json!({"name": "c", "to": "AnyPod", "port": 7000, "sentinelPort": 26380});
    let services = json!([{"name": "a"}, {"name": "b", "to": "Replicas"}, both]);
    let blueprint = with(services.clone(), Value::Null);
    let spec = |blueprint, index| extra_services::service(blueprint, index).unwrap().spec;
    assert_eq!(spec(&blueprint, 0), network::client_service(&blueprint).spec);
    assert_eq!(spec(&blueprint, 1), network::read_service(&blueprint).spec);
    let any = json!(spec(&blueprint, 2));
    let sentinel = json!({"name": "sentinel", "port": 26380, "targetPort": "sentinel"});
    assert_eq!(any["selector"], json!({"valkey-operator.rs/cluster": "orders"}));
    assert_eq!(any["ports"][0], json!({"name": "valkey", "port": 7000, "targetPort": 6379}));
    assert_eq!(any["ports"][2], sentinel);

    let closed = with(services, json!({"required": true}));
    let tls = json!({"name": "valkey-tls", "port": 7000, "targetPort": 6380});
    assert_eq!(json!(spec(&closed, 2))["ports"], json!([tls, sentinel]));
    assert!(closed.certificate_names().contains(&"b.shop.svc.corp.test".into()));
}

#[test]
fn the_clusters_own_names_and_a_repeated_port_are_refused() {
    let problem = |service: Value| {
        let blueprint = with(json!([service]), Value::Null);
        let problem = blueprint.desired_revision().err().map(|invalid| invalid.problem);
        assert_eq!(extra_services::service(&blueprint, 0).is_none(), problem.is_some());
        problem.unwrap_or_default()
    };
    for name in ["orders", "orders-read", "orders-sentinel", "orders-2-1-ip"] {
        assert!(problem(json!({"name": name})).contains("own Services"), "{name}");
    }
    assert_eq!(problem(json!({"name": "orders-master"})), "");
    assert_eq!(problem(json!({"name": "a", "port": 6380})), "would have port 6380 twice");
}

#[test]
fn only_a_service_that_this_cluster_made_for_a_removed_entry_is_former() {
    let (before, after) = (with(json!([{"name": "a"}]), json!({})), with(json!([]), json!({})));
    let mut service = extra_services::service(&before, 0).unwrap();
    assert!(extra_services::is_former(&after, &service));
    assert!(!extra_services::is_former(&before, &service));
    assert!(!extra_services::is_former(&after, &network::client_service(&after)));
    service.metadata.owner_references = None;
    assert!(!extra_services::is_former(&after, &service));
}
