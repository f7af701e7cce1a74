//! The fields in which two specs differ.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use valkey_operator_api::ValkeyClusterSpec;

use crate::scrub::scrub;

/// One line for each. A plan is often printed into a CI log, so values that may be secret are hidden.
pub fn between(old: &ValkeyClusterSpec, new: &ValkeyClusterSpec) -> Vec<String> {
    let specs = [old, new].map(by_name);
    let mut shown = specs.clone();
    shown.iter_mut().for_each(scrub);
    let mut lines = Vec::new();
    compare("spec", specs.each_ref(), shown.each_ref(), &mut lines);
    lines
}

/// The order of the users means nothing.
fn by_name(spec: &ValkeyClusterSpec) -> Value {
    let mut value = json!(spec);
    value["users"] = spec.users.iter().map(|user| (user.name.clone(), json!(user))).collect();
    value
}

fn compare(path: &str, [old, new]: [&Value; 2], shown: [&Value; 2], lines: &mut Vec<String>) {
    let [before, after] = shown.map(|value| format!("{:.200}", value.to_string()));
    match (old, new) {
        _ if old == new => {}
        (Value::Object(old_fields), Value::Object(new_fields)) => {
            for key in BTreeSet::from_iter(old_fields.keys().chain(new_fields.keys())) {
                let shown = shown.map(|value| &value[key]);
                compare(&format!("{path}.{key}"), [&old[key], &new[key]], shown, lines);
            }
        }
        (Value::Null, _) => lines.push(format!("+ {path}: {after}")),
        (_, Value::Null) => lines.push(format!("- {path}: {before}")),
        _ => lines.push(format!("~ {path}: {before} -> {after}")),
    }
}

#[test]
fn fields_are_named_and_secrets_are_not_shown() {
    let spec = |value| serde_json::from_value(value).unwrap();
    let old = json!({"persistence": {"size": "1Gi"}, "users": [{"name": "a"}, {"name": "b"}], "config": {"search.token": "one"}});
    let new = json!({"replicas": 2, "tls": {}, "users": [{"name": "b"}], "config": {"search.token": "two"}});
    assert_eq!(
        between(&spec(old), &spec(new)),
        [
            r#"~ spec.config.search.token: "(hidden)" -> "(hidden)""#,
            r#"- spec.persistence: {"size":"1Gi"}"#,
            "~ spec.replicas: 1 -> 2",
            "+ spec.tls: {}",
            r#"- spec.users.a: {"name":"a"}"#,
        ]
    );
}
