//! Converts what runs beside the new cluster until a cut-over: Bitnami's charts and OT-CONTAINER-KIT's resources.
//!
//! Unlike a [`Kind`](valkey_operator_compat::Kind), these get a cluster of another name, which follows the old one and is to take
//! over the names of its Services. It does no I/O.
//!
//! This crate is public only for the other crates of valkey-operator. Its Rust API may change in any release.

mod bitnami;
mod dropped;
mod helm;
mod old;
mod opstree;
mod pods;
mod settings;
mod steps;

use serde_json::Value;

pub use self::helm::values::read as read_values;
use valkey_operator_compat::Note;

/// What the files do not say.
#[derive(Clone, Debug, Default)]
pub struct Hints {
    /// Such as `redis` or `redis-20.1.0`.
    pub chart: Option<String>,
    pub release: Option<String>,
    pub namespace: Option<String>,
    /// Of the new cluster.
    pub name: Option<String>,
    /// The Kubernetes cluster's DNS domain.
    pub domain: String,
}

/// What stands for one release or resource. None of it holds a password.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Migration {
    /// Such as `Helm release shop of bitnami/redis`.
    pub source: String,
    pub cluster: Value,
    /// The Service that `follow` is aimed at. It leads to the old pods, whoever has the old Services' names.
    pub source_service: Value,
    /// How to move, in order. Further lines of a step are commands.
    pub steps: Vec<String>,
    /// What works differently, or cannot be converted.
    pub notes: Vec<Note>,
    /// Fields that nothing stands for, with their values where those cannot be secret.
    pub dropped: Vec<String>,
}

/// Takes out of `documents` all that it converts or reads values from. One with no `kind` is a values file.
pub fn migrate(documents: &mut Vec<Value>, hints: &Hints) -> Result<Vec<Migration>, String> {
    let mut input = Input { is_used: vec![false; documents.len()], documents };
    let releases = helm::releases(&mut input, hints)?;
    let releases = releases.into_iter().map(|it| bitnami::convert(it, &mut input, hints));
    let mut migrations = releases.collect::<Result<Vec<_>, _>>()?;
    migrations.extend(opstree::convert_all(&mut input, hints)?);
    if hints.name.is_some() && migrations.len() != 1 {
        return Err(format!("--name needs one release to convert, not {}", migrations.len()));
    }
    let mut is_used = input.is_used.into_iter();
    documents.retain(|_| is_used.next() != Some(true));
    Ok(migrations)
}

struct Input<'a> {
    documents: &'a [Value],
    is_used: Vec<bool>,
}

impl<'a> Input<'a> {
    /// They are then left out of the output.
    fn take(&mut self, is_wanted: impl Fn(&Value) -> bool) -> Vec<&'a Value> {
        let documents = self.documents.iter().zip(&mut self.is_used);
        let wanted = documents.filter(|(document, _)| is_wanted(document));
        wanted
            .map(|(document, is_used)| {
                *is_used = true;
                document
            })
            .collect()
    }

    fn take_named(&mut self, kind: &str, name: &str, namespace: Option<&str>) -> Option<&'a Value> {
        self.take(|it| is_named(it, kind, name, namespace)).pop()
    }
}

/// A manifest often has its namespace added later.
fn is_named(object: &Value, kind: &str, name: &str, namespace: Option<&str>) -> bool {
    let is_there = namespace_of(object).zip(namespace).is_none_or(|(own, wanted)| own == wanted);
    object["kind"] == kind && object["metadata"]["name"] == name && is_there
}

fn namespace_of(object: &Value) -> Option<&str> {
    text(&object["metadata"]["namespace"])
}

fn is_of_group(object: &Value, group: &str) -> bool {
    object["apiVersion"].as_str().and_then(|it| it.split('/').next()) == Some(group)
}

fn text(value: &Value) -> Option<&str> {
    value.as_str().filter(|text| !text.is_empty())
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// A string, a number or a boolean, as a template would print it.
fn printed(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}

/// Why a ConfigMap or Secret that is not among the files stops the conversion.
fn missing(kind: &str, name: &str) -> String {
    let resource = kind.to_lowercase();
    format!(
        "names {kind} {name}, which is not among the files: add -f <(kubectl get {resource} {name} -o yaml)"
    )
}
