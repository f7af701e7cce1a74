//! Holds the chart and the kustomize base against the manifests, with the real tools, and tests the alert rules.
#![cfg(test)]

use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use valkey_operator_resources::install::{self, NAME, NAMESPACE};
use valkey_operator_yaml as yaml;

/// Tests run in their package's folder.
const WORKSPACE: &str = "../..";

#[test]
#[ignore = "needs Helm: run `cargo xtask test`"]
fn the_chart_installs_what_the_manifests_do() -> Result<()> {
    let chart = ["deploy/chart", "--kube-version=1.34.0", "--namespace", NAMESPACE];
    let helm = |arguments: &[&str]| run("HELM", &[arguments, &chart].concat());
    helm(&[
        "lint",
        "--strict",
        "--set=compat.enabled=true,monitoring.podMonitor=true,monitoring.rules=true,watchNamespaces={a,b}",
    ])?;
    ensure!(
        helm(&["template", "--set=replica=1"]).is_err(),
        "the values schema takes a misspelt value"
    );
    let mut wanted = [objects("deploy/install.yaml")?, objects("deploy/compat.yaml")?].concat();
    // Helm makes the namespace itself.
    wanted.retain(|object| object["kind"] != "Namespace");
    let rendered = helm(&["template", "--set=compat.enabled=true"])?;
    same("the chart", &rendered, wanted)?;
    let own = helm(&["template", "--set=env[0].name=MALLOC_ARENA_MAX,env[0].value=theirs"])?;
    ensure!(
        own.matches("MALLOC_ARENA_MAX").count() == 1 && own.contains("value: theirs"),
        "a variable in the chart's env does not replace ours"
    );
    names_only(&helm(&["template", "--set=image.registry=example.com/team"])?)
}

#[test]
#[ignore = "needs Helm: run `cargo xtask test`"]
fn the_chart_needs_kubernetes_1_30_of_any_vendor() {
    let installs_on =
        |version| run("HELM", &["template", "deploy/chart", "--kube-version", version]).is_ok();
    for version in ["1.30.0", "v1.30.0-eks-036c24b", "v1.30.5-gke.1014001", "v1.34.3+k3s1"] {
        assert!(installs_on(version), "{version} is refused");
    }
    assert!(!installs_on("1.29.15"));
}

#[test]
#[ignore = "needs kustomize: run `cargo xtask test`"]
fn the_kustomize_base_installs_what_the_manifest_does() -> Result<()> {
    let kustomize = |folder: &str| run("KUSTOMIZE", &["build", folder]);
    same("the kustomize base", &kustomize("deploy")?, objects("deploy/install.yaml")?)?;

    let folder = tempfile::tempdir()?;
    symlink(fs::canonicalize(WORKSPACE)?.join("deploy"), folder.path().join("base"))?;
    let image = json!({"name": NAME, "newName": format!("example.com/team/{NAME}")});
    let overlay = json!({"resources": ["base"], "images": [image]});
    fs::write(folder.path().join("kustomization.yaml"), overlay.to_string())?;
    names_only(&kustomize(&folder.path().to_string_lossy())?)
}

#[test]
#[ignore = "needs promtool: run `cargo xtask test`"]
fn the_alerts_fire_when_they_should() -> Result<()> {
    run("PROMTOOL", &["test", "rules", "deploy/monitoring/alerts.test.yaml"]).map(drop)
}

#[test]
#[ignore = "needs Helm: run `cargo xtask test`"]
fn the_notes_fit_the_values() -> Result<()> {
    let notes = |values: &[&str]| {
        let install = ["install", "it", "deploy/chart", "--dry-run=client", "--namespace=home"];
        let printed = run("HELM", &[&install, values].concat())?;
        anyhow::Ok(printed.split_once("NOTES:").context("there are no notes")?.1.to_owned())
    };
    let plain = notes(&[])?;
    for words in ["all namespaces", "-n home rollout", "-n default apply", "memory only"] {
        ensure!(plain.contains(words) && !plain.contains("CRDs"), "{plain}");
    }
    let limited = notes(&["--set=watchNamespaces={a,b},crds.install=false"])?;
    for words in ["these namespaces: a, b.", "-n a apply", "did not install the CRDs"] {
        ensure!(limited.contains(words), "{limited}");
    }
    Ok(())
}

/// Runs the program whose path is in the environment variable `tool`.
fn run(tool: &str, arguments: &[&str]) -> Result<String> {
    let program =
        env::var_os(tool).with_context(|| format!("{tool} is not set: run `cargo xtask test`"))?;
    let output = Command::new(program).current_dir(WORKSPACE).args(arguments).output()?;
    let printed = String::from_utf8(output.stdout)?;
    ensure!(output.status.success(), "{printed}{}", String::from_utf8_lossy(&output.stderr));
    Ok(printed)
}

fn read(file: &str) -> Result<String> {
    Ok(fs::read_to_string(Path::new(WORKSPACE).join(file))?)
}

fn objects(file: &str) -> Result<Vec<Value>> {
    yaml::objects(read(file)?.as_bytes())
}

fn same(what: &str, rendered: &str, mut wanted: Vec<Value>) -> Result<()> {
    let mut found = yaml::objects(rendered.as_bytes())?;
    for crd in found.iter_mut().filter(|object| object["kind"] == "CustomResourceDefinition") {
        crd["metadata"].as_object_mut().and_then(|metadata| metadata.remove("annotations"));
    }
    found.iter_mut().chain(&mut wanted).for_each(level_numbers);
    let odd = wanted
        .iter()
        .find(|object| !found.contains(object))
        .or(found.iter().find(|object| !wanted.contains(object)));
    odd.map_or(Ok(()), |object| {
        anyhow::bail!(
            "{what} and the manifests in deploy/ differ in {} {}",
            object["kind"],
            object["metadata"]["name"]
        )
    })
}

/// Go writes 1.0 as 1.
fn level_numbers(value: &mut Value) {
    match value {
        Value::Number(number) => *value = number.as_f64().into(),
        Value::Array(items) => items.iter_mut().for_each(level_numbers),
        Value::Object(fields) => fields.values_mut().for_each(level_numbers),
        _ => {}
    }
}

/// Both the container and AGENT_IMAGE must follow an override.
fn names_only(rendered: &str) -> Result<()> {
    let all = rendered.matches(install::IMAGE).count();
    let overridden = rendered.matches(&format!("example.com/team/{}", install::IMAGE)).count();
    ensure!(
        (all, overridden) == (2, 2),
        "an override reaches {overridden} of the {all} places that name the image"
    );
    Ok(())
}
