//! What works with no Kubernetes.
#![cfg(test)]

use std::io::{Seek, Write};
use std::process::Command;

/// The exit code, the output and the errors.
fn run(arguments: &[&str], input: &str) -> (i32, String, String) {
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(input.as_bytes()).and_then(|()| file.rewind()).unwrap();
    let output = Command::new(env!("CARGO_BIN_EXE_kubectl-valkey"))
        .args(arguments)
        .stdin(file)
        .output()
        .unwrap();
    (
        output.status.code().unwrap(),
        String::from_utf8(output.stdout).unwrap(),
        String::from_utf8(output.stderr).unwrap(),
    )
}

const THEIRS: &str = "apiVersion: valkey.io/v1alpha1\nkind: ValkeyCluster\nmetadata: {name: db}\nspec:\n  shards: 2\n  config: {appendonly: 'no'}\n";

#[test]
fn convert_keeps_other_objects_and_quotes_what_kubectl_would_misread() {
    let (code, output, errors) = run(
        &["convert", "-f", "-"],
        &format!("{THEIRS}  colour: red\n---\n{{apiVersion: v1, kind: ConfigMap}}"),
    );
    let kinds: Vec<_> = valkey_operator_yaml::objects(output.as_bytes())
        .unwrap()
        .iter()
        .map(|object| object["kind"].clone())
        .collect();
    assert_eq!(
        (code, kinds),
        (0, vec!["ValkeyCluster".into(), "Service".into(), "ConfigMap".into()])
    );
    assert!(
        output.contains("appendonly: \"no\"") && errors.contains("warning: db: spec.colour"),
        "{output}{errors}"
    );
}

#[test]
fn convert_prints_nothing_if_a_field_blocks() {
    let (code, output, errors) = run(&["convert", "-f", "-"], &format!("{THEIRS}  tls: {{}}"));
    assert!(
        code == 3 && output.is_empty() && errors.contains("refused: db: spec.networking.tls"),
        "{errors}"
    );
}

const FOR_VALUES: [&str; 7] =
    ["convert", "-f", "-", "--chart", "redis-20.1.0", "--release", "shop"];

#[test]
fn convert_puts_the_steps_and_what_is_dropped_above_a_release() {
    let values = "auth: {password: a}\r\nauth: {password: MARKER}\r\n\"odd\\nkind: Pod\": true\r\n";
    let (code, output, errors) = run(&FOR_VALUES, values);
    let objects = valkey_operator_yaml::objects(output.as_bytes()).unwrap();
    let kinds: Vec<_> = objects.iter().map(|object| object["kind"].as_str().unwrap()).collect();
    assert_eq!((code, kinds), (0, vec!["ValkeyCluster", "Service"]), "{errors}");
    for comment in ["#      helm uninstall shop --wait\n", "# Dropped:\n# - odd kind: Pod: true\n"]
    {
        assert!(output.contains(comment), "{output}");
    }
    assert!(errors.contains("Secret shop-redis is still needed"), "{errors}");
    assert!(!(output + &errors).contains("MARKER"));
}

#[test]
fn convert_takes_null_for_the_defaults_and_asks_what_values_are_for() {
    assert!(run(&FOR_VALUES, "null\n").1.contains("name: shop-redis-master"));
    assert!(run(&FOR_VALUES, "").2.contains("it is empty"));
    let (code, _, errors) = run(&FOR_VALUES[..3], "architecture: standalone");
    assert!(code == 1 && errors.contains("pass --chart and --release"), "{errors}");
}

#[test]
fn exit_codes_tell_errors_from_wrong_usage() {
    assert_eq!(
        [&["convert", "-f", "-"][..], &["convert"], &["status", "--kubeconfig=/nowhere"]]
            .map(|arguments| run(arguments, "").0),
        [1, 2, 1]
    );
    assert!(run(&["completions", "bash"], "").1.contains("switchover"));
}

#[test]
fn kubectl_gets_completions_through_a_link() {
    let folder = tempfile::tempdir().unwrap();
    let link = folder.path().join("kubectl_complete-valkey");
    std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_kubectl-valkey"), &link).unwrap();
    let reply = |words: &[&str]| {
        String::from_utf8(Command::new(&link).args(words).output().unwrap().stdout).unwrap()
    };
    assert_eq!([reply(&["sw"]), reply(&["status", "--w"])], ["switchover\n:0\n", "--watch\n:0\n"]);
}
