//! A translation in the making. Each field is taken out of their spec as it is read, so whatever is left is unknown.

use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};
use valkey_operator_api::{GROUP, ValkeyClusterSpec, label};

use crate::{Note, Translation};

/// An unknown field with one of these in its path is not safe to ignore.
const SENSITIVE: &[&str] = &[
    "tls", "cert", "auth", "acl", "user", "password", "secret", "security", "persist", "storage",
    "volume", "external",
];
/// The pods' plaintext port, and the one that other operators' clients dial, with TLS too.
pub const PORT: u16 = 6379;
const TLS_PORT: u16 = 6380;
pub const EXPORTER_PORT: u16 = 9121;

pub const REPLACED_SECURITY_CONTEXT: &str =
    "is replaced by one that passes the restricted Pod Security level";

pub struct Draft<'a> {
    pub name: &'a str,
    pub domain: &'a str,
    pub metadata: &'a Value,
    theirs: Value,
    pub ours: Value,
    pub old_claim: Option<String>,
    services: Vec<Value>,
    notes: Vec<Note>,
}

impl<'a> Draft<'a> {
    pub fn new(resource: &'a Value, domain: &'a str) -> Self {
        let metadata = &resource["metadata"];
        let name = metadata["name"].as_str().unwrap_or_default();
        Self {
            name,
            domain,
            metadata,
            theirs: resource["spec"].clone(),
            ours: json!({}),
            old_claim: None,
            services: Vec::new(),
            notes: Vec::new(),
        }
    }

    pub fn namespace(&self) -> &'a str {
        self.metadata["namespace"].as_str().unwrap_or("default")
    }

    pub fn has(&self, path: &str) -> bool {
        self.peek(path).is_some()
    }

    /// Parts of a path are joined by dots, and a number indexes a list.
    pub fn peek(&self, path: &str) -> Option<&Value> {
        self.theirs.pointer(&pointer(path)).filter(|value| !value.is_null())
    }

    pub fn count(&self, path: &str) -> usize {
        self.peek(path).and_then(Value::as_array).map_or(0, Vec::len)
    }

    /// A value of another type blocks, because a default in its place could be anything.
    pub fn take<T: DeserializeOwned>(&mut self, path: &str) -> Option<T> {
        // Go reads an empty string as an absent one.
        let value = self
            .theirs
            .pointer_mut(&pointer(path))
            .map(Value::take)
            .filter(|value| !value.is_null() && value != "")?;
        serde_json::from_value(value)
            .inspect_err(|error| self.block(path, format!("cannot be read: {error:.200}")))
            .ok()
    }

    /// One of `options`. Anything else blocks, because it may be a misspelt demand.
    pub fn choice(&mut self, path: &str, options: &[&'static str]) -> Option<&'static str> {
        let typed: String = self.take(path)?;
        let found = options.iter().copied().find(|option| *option == typed);
        if found.is_none() {
            self.block(path, format!("must be one of {}", options.join(", ")));
        }
        found
    }

    pub fn flag(&mut self, path: &str) -> bool {
        self.take(path).unwrap_or(false)
    }

    pub fn set(&mut self, path: &str, value: impl Into<Value>) {
        *path.split('.').fold(&mut self.ours, |object, key| &mut object[key]) = value.into();
    }

    pub fn copy(&mut self, from: &str, to: &str) {
        self.take::<Value>(from).into_iter().for_each(|value| self.set(to, value));
    }

    /// Notes the field if it asks for anything.
    pub fn ignore(&mut self, path: &str, why: &str) {
        if self.take::<Value>(path).is_some_and(|value| !is_empty(&value)) {
            self.note(path, why);
        }
    }

    /// Likewise, for one that concerns security or data.
    pub fn refuse(&mut self, path: &str, why: &str) {
        if self.take::<Value>(path).is_some_and(|value| !is_empty(&value)) {
            self.block(path, why);
        }
    }

    pub fn note(&mut self, path: &str, why: impl Into<String>) {
        self.notes.push(Note { field: format!("spec.{path}"), why: why.into(), blocks: false });
    }

    pub fn block(&mut self, path: &str, why: impl Into<String>) {
        self.notes.push(Note { field: format!("spec.{path}"), why: why.into(), blocks: true });
    }

    /// Adds the labels or annotations at `path` to the pods.
    pub fn copy_marks(&mut self, path: &str, kind: &str) {
        let marks = self.take(path);
        for key in self.mark_pods(kind, marks) {
            self.note(
                &format!("{path}[{key:.80}]"),
                "belongs to the operator or to a deployment tool",
            );
        }
    }

    /// Returns the keys that it leaves out.
    pub fn mark_pods(&mut self, kind: &str, marks: Option<Map<String, Value>>) -> Vec<String> {
        let is_owned = |key: &str| {
            [label::NAME, label::INSTANCE, label::MANAGED_BY].contains(&key)
                || [GROUP, "kubectl.kubernetes.io/", "argoproj.io/", "fluxcd.io/", "helm.sh/"]
                    .iter()
                    .any(|owner| key.contains(owner))
        };
        let (owned, free): (Vec<_>, Vec<_>) =
            marks.into_iter().flatten().partition(|(key, _)| is_owned(key));
        for (key, value) in free {
            self.ours["pod"][kind][key] = value;
        }
        owned.into_iter().map(|(key, _)| key).collect()
    }

    /// A headless Service with ports given as name, number and the pods' number.
    pub fn alias(&mut self, name: String, ports: &[(&str, u16, u16)]) {
        let ports: Vec<_> = ports
            .iter()
            .map(|(name, port, target)| json!({"name": name, "port": port, "targetPort": target}))
            .collect();
        let mut spec = json!({"selector": {label::CLUSTER: self.name}, "ports": ports});
        // With no proxy in between, nothing could change the port.
        if ports.iter().all(|port| port["port"] == port["targetPort"]) {
            spec["clusterIP"] = "None".into();
        }
        self.services.push(json!({"apiVersion": "v1", "kind": "Service", "metadata": self.metadata_of(&name), "spec": spec}));
    }

    /// An [alias](Self::alias) for clients, on the port that they know.
    pub fn client_alias(&mut self, name: String, port_name: &str, has_tls: bool) {
        self.alias(name, &[(port_name, PORT, if has_tls { TLS_PORT } else { PORT })]);
    }

    fn metadata_of(&self, name: &str) -> Value {
        let mut metadata = json!({"name": name});
        self.metadata
            .get("namespace")
            .into_iter()
            .for_each(|namespace| metadata["namespace"] = namespace.clone());
        metadata
    }

    pub fn finish(mut self) -> Translation {
        let mut unknown = Vec::new();
        leaves(&self.theirs, "spec", &mut unknown);
        self.notes.extend(unknown.into_iter().map(|field| {
            let blocks =
                field == "spec" || SENSITIVE.iter().any(|word| field.to_lowercase().contains(word));
            Note {
                field,
                why: if blocks {
                    "is not understood, and may concern security or data"
                } else {
                    "is not understood"
                }
                .to_owned(),
                blocks,
            }
        }));
        if let Err(error) = serde_json::from_value::<ValkeyClusterSpec>(self.ours.clone()) {
            self.notes.push(Note {
                field: "spec".into(),
                why: format!("has a value that cannot be used: {error:.200}"),
                blocks: true,
            });
        }
        let cluster = json!({"apiVersion": format!("{GROUP}/v1alpha1"), "kind": "ValkeyCluster", "metadata": self.metadata_of(self.name), "spec": self.ours});
        Translation {
            cluster,
            services: self.services,
            old_claim: self.old_claim,
            notes: self.notes,
        }
    }
}

fn pointer(path: &str) -> String {
    format!("/{}", path.replace('.', "/"))
}

fn is_empty(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.values().all(is_empty),
        other => other.is_null() || other == false || other == "",
    }
}

fn leaves(value: &Value, path: &str, found: &mut Vec<String>) {
    match value {
        Value::Null => {}
        Value::Object(fields) => fields
            .iter()
            .for_each(|(key, value)| leaves(value, &format!("{path}.{key:.80}"), found)),
        Value::Array(items) if items.iter().all(|item| item.is_object() || item.is_null()) => {
            items
                .iter()
                .enumerate()
                .for_each(|(index, item)| leaves(item, &format!("{path}.{index}"), found));
        }
        _ => found.push(path.to_owned()),
    }
}
