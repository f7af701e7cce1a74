//! Keeps each crate away from what it must not know, directly or through another crate.
#![cfg(test)]

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

type Packages = &'static [&'static str];

const KUBERNETES: Packages = &["k8s-openapi", "kube", "kube-core", "kube-client", "kube-runtime"];
const KUBERNETES_CLIENT: Packages = &["kube-client", "kube-runtime"];
const VALKEY_CLIENT: Packages = &["fred", "redis"];
const VALKEY_MODEL: Packages = &["valkey-topology"];
const ASYNC_RUNTIME: Packages = &["tokio"];
const RANDOMNESS: Packages = &["rand", "fastrand", "getrandom"];

struct Rule {
    /// The crate's folder in crates/.
    folder: &'static str,
    never: &'static [Packages],
    /// Allowed deeper down, where libraries use it for their own ends.
    never_directly: Packages,
}

const fn rule(folder: &'static str, never: &'static [Packages]) -> Rule {
    Rule { folder, never, never_directly: &[] }
}

const IO: &[Packages] = &[KUBERNETES_CLIENT, VALKEY_CLIENT, ASYNC_RUNTIME];

const RULES: &[Rule] = &[
    rule("plan", &[KUBERNETES, VALKEY_CLIENT, VALKEY_MODEL, ASYNC_RUNTIME]),
    rule("topology", &[KUBERNETES, VALKEY_CLIENT, ASYNC_RUNTIME]),
    rule("contract", &[KUBERNETES, VALKEY_CLIENT, ASYNC_RUNTIME]),
    rule("client", &[KUBERNETES]),
    rule("pki", &[KUBERNETES]),
    rule("agent", &[KUBERNETES]),
    rule("agent-client", &[KUBERNETES]),
    rule("backup", &[KUBERNETES]),
    rule("rdb", &[KUBERNETES, VALKEY_CLIENT, ASYNC_RUNTIME]),
    rule("wire", &[KUBERNETES, VALKEY_CLIENT, ASYNC_RUNTIME]),
    rule("copier", &[KUBERNETES, VALKEY_CLIENT]),
    rule("sentinel", &[KUBERNETES, VALKEY_CLIENT, ASYNC_RUNTIME]),
    rule("compat", IO),
    rule("convert", IO),
    rule("yaml", IO),
    rule("plugin", &[]),
    rule("api", IO),
    rule("sim", IO),
    Rule { never_directly: RANDOMNESS, ..rule("resources", IO) },
    Rule { never_directly: RANDOMNESS, ..rule("reconcile", IO) },
    Rule {
        never_directly: RANDOMNESS,
        ..rule("agent-core", &[KUBERNETES, VALKEY_CLIENT, ASYNC_RUNTIME])
    },
    // It joins all the others.
    rule("operator", &[]),
];

#[test]
fn every_crate_keeps_to_its_rule() {
    let mut breaches = Vec::new();
    for folder in crate_folders() {
        let name = folder.file_name().unwrap().to_str().unwrap();
        let Some(rule) = RULES.iter().find(|rule| rule.folder == name) else {
            breaches.push(format!("crates/{name} has no rule; add one to {}", file!()));
            continue;
        };
        for (depth, package) in dependencies(&folder) {
            let listed = |packages: &Packages| packages.contains(&package.as_str());
            if rule.never.iter().any(listed) || (depth == 1 && listed(&rule.never_directly)) {
                breaches.push(format!(
                    "crates/{name} must not depend on {package}; in that folder, \
                     `cargo tree --edges normal --invert {package}` shows how it does"
                ));
            }
        }
    }
    breaches.sort();
    breaches.dedup();
    assert!(breaches.is_empty(), "\n{}", breaches.join("\n"));
}

#[test]
fn indirect_dependencies_are_seen() {
    let found = dependencies(&crates().join("operator"));
    assert!(found.contains(&(1, "kube".into())) && found.contains(&(2, "kube-client".into())));
}

#[test]
fn the_xtask_is_quick_to_build() {
    let packages = BTreeSet::from_iter(dependencies(".".as_ref()).into_iter().map(|(_, it)| it));
    for package in [KUBERNETES, VALKEY_CLIENT, VALKEY_MODEL, ASYNC_RUNTIME].concat() {
        assert!(!packages.contains(package), "run a program that uses {package} instead");
    }
    assert!(packages.len() <= 50, "{packages:?}");
}

/// Images are built without the tests' dependencies. A feature that only those turn on would have
/// its package, and all above it, built twice.
#[test]
fn tests_and_images_share_one_build_of_the_dependencies() {
    let features = |edges| {
        let tree = cargo_tree(
            ".".as_ref(),
            &["--workspace", edges, "--prefix=none", "--format={p} [{f}]"],
        );
        BTreeSet::from_iter(tree.lines().map(|line| line.trim_end_matches(" (*)").to_owned()))
    };
    let (for_images, for_tests) =
        (features("--edges=no-dev"), features("--edges=normal,build,dev"));
    let built_twice = Vec::from_iter(for_images.difference(&for_tests));
    assert!(built_twice.is_empty(), "the tests turn on more features than {built_twice:?}");
}

fn crates() -> PathBuf {
    // Tests run in their package's folder.
    PathBuf::from("../crates")
}

fn crate_folders() -> Vec<PathBuf> {
    let folders = fs::read_dir(crates()).unwrap().map(|entry| entry.unwrap().path());
    folders.filter(|folder| folder.is_dir()).collect()
}

/// Each package that ends up in the crate, with its depth. `cargo metadata` would not do: it
/// merges the features of the whole workspace, and so gives every user of kube its client.
fn dependencies(folder: &Path) -> BTreeSet<(u32, String)> {
    let tree = cargo_tree(folder, &["--edges=normal", "--prefix=depth", "--format= {p}"]);
    let parse = |line: &str| {
        let mut words = line.split(' ');
        (words.next().unwrap().parse().unwrap(), words.next().unwrap().to_owned())
    };
    tree.lines().skip(1).map(parse).collect()
}

fn cargo_tree(folder: &Path, arguments: &[&str]) -> String {
    let output =
        Command::new(env!("CARGO")).current_dir(folder).arg("tree").args(arguments).output();
    let output = output.unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}
