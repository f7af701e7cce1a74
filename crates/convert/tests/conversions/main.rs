//! From the text of the files to the cluster.
#![cfg(test)]

mod bitnami;
mod gitops;
mod opstree;

use serde_json::Value;
use valkey_operator_convert::{Hints, Migration, migrate, read_values};

fn hints() -> Hints {
    Hints { namespace: Some("shop".into()), domain: "cluster.local".into(), ..Hints::default() }
}

/// Also returns the documents that pass through.
fn run(text: &str, hints: &Hints) -> Result<(Migration, Vec<Value>), String> {
    let mut documents = read_values(text)?;
    let mut migrations = migrate(&mut documents, hints)?;
    assert_eq!(migrations.len(), 1);
    Ok((migrations.remove(0), documents))
}

fn refusals(migration: &Migration) -> Vec<String> {
    migration.notes.iter().filter(|note| note.blocks).map(ToString::to_string).collect()
}

fn spec(migration: &Migration) -> &Value {
    assert_eq!(refusals(migration), [""; 0]);
    &migration.cluster["spec"]
}

fn yaml(text: &str) -> Value {
    read_values(text).unwrap().remove(0)
}

fn service_names(migration: &Migration) -> Vec<&str> {
    let services = spec(migration)["extraServices"].as_array().unwrap();
    services.iter().map(|service| service["name"].as_str().unwrap()).collect()
}

fn mentions(migration: &Migration, words: &str) -> bool {
    migration.notes.iter().any(|note| note.to_string().contains(words))
}
