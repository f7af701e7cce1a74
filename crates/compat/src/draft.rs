//! A translation in the making. Each field is taken out of their spec as it is read, so whatever is left is unknown.

use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};
use valkey_operator_api::{GROUP, ValkeyClusterSpec, label};

use crate::weight::concern;
use crate::{Note, Translation};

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
    /// The keys of labels that their pods had, and that ours lack or have another value for.
    pub lost_labels: Vec<String>,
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
            lost_labels: Vec::new(),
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
        let place = path.split('.').fold(&mut self.ours, |object, key| {
            // A value of the wrong type is in the way, and indexing it would panic.
            if !object.is_object() && !std::mem::replace(object, json!({})).is_null() {
                let why = format!("has a value of the wrong type on the way to {path}");
                self.notes.push(Note { field: "spec".into(), why, blocks: true });
            }
            &mut object[key]
        });
        *place = value.into();
    }

    /// Adds to a list of ours.
    pub fn push(&mut self, path: &str, item: Value) {
        let list = self.ours.pointer(&pointer(path)).and_then(Value::as_array);
        self.set(path, [list.cloned().unwrap_or_default(), vec![item]].concat());
    }

    /// All that has not been read.
    pub fn take_rest(&mut self) -> Value {
        self.theirs.take()
    }

    pub fn copy(&mut self, from: &str, to: &str) {
        self.take::<Value>(from).into_iter().for_each(|value| self.set(to, value));
    }

    /// One field that has several spellings. Values that differ block, because either may be the one that is meant.
    pub fn take_any<T: DeserializeOwned + PartialEq>(&mut self, paths: &[&str]) -> Option<T> {
        let mut found: Option<(&str, T)> = None;
        for path in paths {
            match (self.take(path), &found) {
                (Some(value), None) => found = Some((path, value)),
                (Some(value), Some((first, known))) if value != *known => {
                    self.block(path, format!("differs from spec.{first}: keep one of them"));
                }
                _ => {}
            }
        }
        found.map(|(_, value)| value)
    }

    /// For a second way to ask for what `to` may have already. `from` is where it was read.
    pub fn set_unless_other(&mut self, from: &str, to: &str, value: Value) {
        match self.ours.pointer(&pointer(to)).filter(|known| !known.is_null()) {
            Some(known) if *known != value => {
                self.block(
                    from,
                    format!("differs from another field that sets {to}: keep one of them"),
                );
            }
            _ => self.set(to, value),
        }
    }

    /// Notes the field if it asks for anything.
    pub fn ignore(&mut self, path: &str, why: &str) {
        if self.take::<Value>(path).is_some_and(|value| !is_empty(&value)) {
            self.note(path, why);
        }
    }

    /// Likewise, but it blocks if any of these words is in it.
    pub fn ignore_unless(&mut self, path: &str, words: &[&str], why: &str) {
        let text =
            self.peek(path).map(|value| value.to_string().to_lowercase()).unwrap_or_default();
        match words.iter().find(|word| text.contains(**word)) {
            Some(word) => self.refuse(path, &format!("{why}, and it mentions \"{word}\"")),
            None => self.ignore(path, why),
        }
    }

    /// Blocks if the field asks for anything.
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
        let own = json!({label::NAME: "valkey", label::INSTANCE: self.name});
        let lost = owned.iter().filter(|(key, value)| kind == "labels" && own[key] != *value);
        self.lost_labels.extend(lost.map(|(key, _)| key.clone()));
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

    pub fn metadata_of(&self, name: &str) -> Value {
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
            let concern = if field == "spec" { Some("anything") } else { concern(&field) };
            let why = match concern {
                Some(concern) => format!("is not understood, and may concern {concern}"),
                None => "is not understood".to_owned(),
            };
            Note { field, why, blocks: concern.is_some() }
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
