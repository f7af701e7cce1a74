#![cfg(test)]

use serde_json::{from_value, json};
use valkey_operator_api::{Follow, SecretKeyRef, ValkeyClusterSpec};

#[test]
fn defaults_in_rust_are_those_of_a_manifest() {
    let spec = ValkeyClusterSpec::default();
    assert_eq!((spec.shards, spec.replicas), (1, 1));
    assert_eq!(Follow::default(), from_value(json!({"host": ""})).unwrap());
    assert_eq!(SecretKeyRef::default(), from_value(json!({"name": ""})).unwrap());
}
