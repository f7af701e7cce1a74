//! Keeps `crates/reconcile` reading one way.
#![cfg(test)]

use std::fs;
use std::path::{Path, PathBuf};

/// A module may import only from the layers before its own.
const LAYERS: &[&[&str]] = &[
    &["text", "schedule", "autoscaling", "snapshot"],
    &["step", "inventory"],
    &["facts"],
    &["failover"],
    &["availability"],
    &["stages", "gate", "status"],
    &["backup", "pipeline"],
    &["pass"],
];

/// A method on one of these would let an earlier layer call a later one with no import.
const LAST_IMPLEMENTED_IN: &[(&str, &str)] =
    &[("Snapshot", "snapshot"), ("Facts", "facts"), ("Shard", "facts"), ("Member", "facts")];

fn layer(module: &str) -> Option<usize> {
    LAYERS.iter().position(|layer| layer.contains(&module))
}

/// `file` is relative to `src/`.
fn breaches(file: &Path, text: &str) -> Vec<String> {
    let module = file.iter().next().unwrap().to_str().unwrap().trim_end_matches(".rs");
    let Some(own) = layer(module) else { return vec![format!("{module} is in no layer")] };
    let root = "super::".repeat(file.iter().count());
    let code = text.split("#[cfg(test)]").next().unwrap().replace(&root, "crate::");
    let first_word = |rest: &str| {
        rest.split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap().to_owned()
    };
    // A re-export or a group is in no layer, so every import has to name its module.
    let imports = code.split("crate::").skip(1).map(first_word);
    let later = imports.filter(|other| other != module && layer(other).is_none_or(|it| it >= own));
    let extended = LAST_IMPLEMENTED_IN
        .iter()
        .filter(|(name, last)| code.contains(&format!("impl {name} ")) && layer(last) < Some(own));
    later
        .map(|other| format!("{} imports crate::{other}", file.display()))
        .chain(extended.map(|(name, _)| format!("{} adds methods to {name}", file.display())))
        .collect()
}

fn files(path: PathBuf) -> Vec<PathBuf> {
    match path.is_dir() {
        true => fs::read_dir(path).unwrap().flat_map(|it| files(it.unwrap().path())).collect(),
        false => vec![path],
    }
}

#[test]
fn no_module_imports_from_a_later_one() {
    let source = Path::new("../crates/reconcile/src");
    let modules = files(source.into()).into_iter().filter(|file| !file.ends_with("lib.rs"));
    let found: Vec<_> = modules
        .flat_map(|file| {
            breaches(file.strip_prefix(source).unwrap(), &fs::read_to_string(&file).unwrap())
        })
        .collect();
    assert!(found.is_empty(), "\n{}", found.join("\n"));
}

#[test]
fn every_way_around_the_order_is_seen() {
    for (file, text, expected) in [
        ("facts/quorum.rs", "use crate::snapshot::Shard; use super::Facts; impl Facts {}", 0),
        ("facts/quorum.rs", "use crate::failover::Wait;", 1),
        ("facts/quorum.rs", "super::super::failover::decide(facts)", 1),
        ("gate.rs", "use super::stages::requests;", 1),
        ("snapshot.rs", "use crate::Facts; use crate::{facts, step};", 2),
        ("stages/requests.rs", "impl Facts {}", 1),
        ("new.rs", "", 1),
    ] {
        assert_eq!(breaches(file.as_ref(), text).len(), expected, "{file}: {text}");
    }
}
