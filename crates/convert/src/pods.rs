//! Fields that are as in a Pod, wherever the old spec has them.

use serde_json::{Map, Value, json};
use valkey_operator_api::label;

use crate::helm::values;
use crate::{dropped, items, printed};
use valkey_operator_compat::draft::{Draft, REPLACED_SECURITY_CONTEXT};

/// Charts also take these as the text of YAML.
pub fn take_structure(draft: &mut Draft<'_>, path: &str) -> Option<Value> {
    let value = match draft.take::<Value>(path)? {
        Value::String(text) => match values::read(&text) {
            Ok(mut documents) if !text.contains("{{") => documents.pop()?,
            _ => {
                draft.block(path, "is text that is not plain YAML: write its result");
                return None;
            }
        },
        value => value,
    };
    Some(value).filter(|value| *value != json!({}) && *value != json!([]))
}

/// A map whose values Kubernetes wants as strings.
pub fn take_texts(draft: &mut Draft<'_>, path: &str) -> Map<String, Value> {
    let value = take_structure(draft, path).unwrap_or(json!({}));
    let fields = value.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
    let texts = fields.map(|(key, value)| Some((key.clone(), printed(value)?.into())));
    texts.collect::<Option<_>>().filter(|_| value.is_object()).unwrap_or_else(|| {
        draft.block(path, "must be a map of names to texts");
        Map::new()
    })
}

/// Returns whether there were any.
pub fn resources(draft: &mut Draft<'_>, path: &str, to: &str) -> bool {
    let mut found = Map::new();
    for kind in ["requests", "limits"] {
        let amounts = take_texts(draft, &format!("{path}.{kind}"));
        found.extend((!amounts.is_empty()).then(|| (kind.to_owned(), amounts.into())));
    }
    let has_any = !found.is_empty();
    if has_any {
        draft.set(to, found);
    }
    has_any
}

/// Adds the labels or annotations at `path` to the pods.
pub fn marks(draft: &mut Draft<'_>, path: &str, kind: &str) {
    let is_safe = |(key, value): &(String, Value)| {
        !dropped::suggests_password(&format!("{key} {value}")) && !value.to_string().contains("{{")
    };
    let (safe, others): (Map<_, _>, Map<_, _>) =
        take_texts(draft, path).into_iter().partition(is_safe);
    for key in others.keys() {
        draft.note(
            &format!("{path}[{key:.80}]"),
            "is left out, because it is a template or may be secret",
        );
    }
    for key in draft.mark_pods(kind, Some(safe)) {
        draft
            .note(&format!("{path}[{key:.80}]"), "belongs to the operator or to a deployment tool");
    }
}

pub fn security_context(draft: &mut Draft<'_>, path: &str) {
    let fields = [
        "runAsUser",
        "runAsGroup",
        "fsGroup",
        "supplementalGroups",
        "sysctls",
        "seccompProfile",
        "seLinuxOptions",
        "appArmorProfile",
        "fsGroupChangePolicy",
    ];
    for field in fields {
        let from = format!("{path}.{field}");
        match draft.take::<Value>(&from).filter(|value| !dropped::is_blank(value)) {
            Some(user) if field == "runAsUser" && user == 0 => {
                draft.note(&from, REPLACED_SECURITY_CONTEXT)
            }
            Some(value) => draft.set(&format!("pod.securityContext.{field}"), value),
            None => {}
        }
    }
}

pub fn grace_period(draft: &mut Draft<'_>, path: &str) {
    // Less than our default would cut a switchover short.
    match draft.take::<u32>(path) {
        Some(seconds @ 60..) => draft.set("pod.terminationGracePeriodSeconds", seconds.min(3600)),
        Some(_) => draft.note(path, "is 60 here, which leaves time for a switchover"),
        None => {}
    }
}

/// `prefix` is empty or ends in a dot. `old_pods` has the labels of each kind of old pod.
pub fn placement(draft: &mut Draft<'_>, prefix: &str, old_pods: &[Value]) {
    let nodes = take_texts(draft, &format!("{prefix}nodeSelector"));
    if !nodes.is_empty() {
        draft.set("scheduling.nodeSelector", nodes);
    }
    draft.copy(&format!("{prefix}priorityClassName"), "scheduling.priorityClassName");
    for field in ["tolerations", "affinity", "topologySpreadConstraints"] {
        if let Some(mut value) = take_structure(draft, &format!("{prefix}{field}")) {
            select_new_pods(&mut value, draft.name, old_pods);
            draft.set(&format!("scheduling.{field}"), value);
        }
    }
}

/// A rule about the old pods would otherwise match none of the new.
fn select_new_pods(rules: &mut Value, name: &str, old_pods: &[Value]) {
    match rules {
        Value::Array(items) => items.iter_mut().for_each(|it| select_new_pods(it, name, old_pods)),
        Value::Object(fields) => fields.iter_mut().for_each(|(key, value)| {
            if key == "labelSelector" && old_pods.iter().any(|labels| selects(value, labels)) {
                *value = json!({"matchLabels": {label::CLUSTER: name}});
            } else {
                select_new_pods(value, name, old_pods);
            }
        }),
        _ => {}
    }
}

/// Whether the selector asks for some of these labels, and for nothing else.
fn selects(selector: &Value, labels: &Value) -> bool {
    let equalities = selector["matchLabels"].as_object().into_iter().flatten();
    let expressions = items(&selector["matchExpressions"]).iter().map(|it| {
        let value = &labels[it["key"].as_str().unwrap_or_default()];
        it["operator"] == "In" && items(&it["values"]).contains(value)
    });
    let mut tests =
        equalities.map(|(key, value)| labels[key] == *value).chain(expressions).peekable();
    tests.peek().is_some() && tests.all(|holds| holds)
}
