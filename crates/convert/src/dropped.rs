//! Lists the fields that nothing has taken. Any text could be a password, so few values are shown.

use serde_json::Value;

use crate::{items, printed};

/// Ends of keys, in lower case, whose fields are listed as one.
const GROUPS: &[(&str, &str)] = &[
    ("probe", "the agent answers the probes"),
    ("updatestrategy", "the operator replaces pods in turn"),
    ("securitycontext", "every container passes the restricted Pod Security level"),
    ("serviceaccount", "Valkey needs none"),
    ("autoscaling", "spec.replicas is fixed"),
    ("prometheusrule", "the rules may select labels that differ here"),
    ("volumeclaimtemplate.spec.accessmodes", "each pod has its own volume"),
    ("persistence.accessmodes", "each pod has its own volume"),
    ("extradeploy", "these objects are deleted with the release"),
];

/// Ends of keys whose text is shown.
const SHOWN: &str = "type kind name size class policy preset registry repository tag image path interval timeout \
    cpu memory storage version domain namespace ip ranges port";

const SECRET: [&str; 7] = ["pass", "pw", "secret", "token", "cred", "auth", "key"];

pub fn list(rest: &Value) -> Vec<String> {
    let mut lines = Vec::new();
    walk(rest, "", &mut lines);
    lines
}

/// Whether a setting or an annotation of this name may hold a password.
pub fn suggests_password(text: &str) -> bool {
    let text = text.to_lowercase();
    ["passw", "-pass", "_pass", "pwd", "token", "credential"].iter().any(|word| text.contains(word))
        || (text.contains("://") && text.contains('@'))
}

fn walk(value: &Value, path: &str, lines: &mut Vec<String>) {
    let is_off = ["enabled", "create"].iter().any(|switch| value[switch] == false);
    if is_off || is_blank(value) {
        return;
    }
    let lower = path.to_lowercase();
    if let Some((_, why)) = GROUPS.iter().find(|(end, _)| lower.ends_with(end)) {
        return lines.push(format!("{path} ({why})"));
    }
    if let Value::Object(fields) = value {
        let dot = if path.is_empty() { "" } else { "." };
        return fields
            .iter()
            .for_each(|(key, it)| walk(it, &format!("{path}{dot}{key:.80}"), lines));
    }
    lines.push(match shown(value, &lower) {
        Some(value) => format!("{path}: {value:.120}"),
        None => path.to_owned(),
    });
}

fn shown(value: &Value, path: &str) -> Option<String> {
    let is_plain = |text: &String| !text.contains(char::is_whitespace) && !suggests_password(text);
    match value {
        Value::Bool(_) => printed(value),
        _ if SECRET.iter().any(|word| path.contains(word)) => None,
        Value::Number(_) => printed(value),
        Value::Array(_) => {
            let each = |item: &Value| match item.get("name") {
                Some(name) => printed(name),
                None => shown(item, path).filter(|_| item.is_string()),
            };
            let all: Option<Vec<_>> =
                items(value).iter().filter(|it| !it.is_null()).map(each).collect();
            Some(format!("[{}]", all?.join(", ")))
        }
        _ => printed(value).filter(|text| {
            SHOWN.split_whitespace().any(|end| path.ends_with(end)) && is_plain(text)
        }),
    }
}

pub fn is_blank(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().all(is_blank),
        Value::Object(fields) => fields.values().all(is_blank),
        other => other.is_null() || other == "",
    }
}
