//! Holds the chart and the kustomize base against the manifests, with the real tools, and tests the alert rules.

use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use valkey_operator_resources::install::{self, COMPAT, NAME, NAMESPACE};

use crate::process::Run;
use crate::tools::{self, conda};
use crate::{files, operator, paths, yaml};

pub fn check() -> Result<()> {
    let deploy = paths::workspace().join("deploy");
    check_chart(&deploy)?;
    check_kustomize_base(&deploy)?;
    check_alerts(&deploy)
}

fn check_chart(deploy: &Path) -> Result<()> {
    let helm = |arguments: &[&str]| {
        Command::new(tools::helm()?)
            .args(arguments)
            .arg(deploy.join("chart"))
            .args(["--kube-version=1.34.0", "--namespace", NAMESPACE])
            .read()
    };
    helm(&[
        "lint",
        "--strict",
        "--set=compat.enabled=true,monitoring.podMonitor=true,monitoring.rules=true,watchNamespaces={a,b}",
    ])?;
    ensure!(
        helm(&["template", "--set=replica=1"]).is_err(),
        "the values schema takes a misspelt value"
    );
    // Helm makes the namespace itself.
    let wanted = [operator::objects()?, COMPAT.objects()]
        .concat()
        .into_iter()
        .filter(|object| object["kind"] != "Namespace")
        .collect();
    let rendered = helm(&["template", "--set=compat.enabled=true"])?;
    same("the chart", &rendered, wanted)?;
    let own = helm(&["template", "--set=env[0].name=MALLOC_ARENA_MAX,env[0].value=theirs"])?;
    ensure!(
        own.matches("MALLOC_ARENA_MAX").count() == 1 && own.contains("value: theirs"),
        "a variable in the chart's env does not replace ours"
    );
    names_only(&helm(&["template", "--set=image.registry=example.com/team"])?)
}

fn check_kustomize_base(deploy: &Path) -> Result<()> {
    let kustomize = |folder| {
        Command::new(conda::program("kustomize", "kustomize=5.8.1")?)
            .arg("build")
            .arg(folder)
            .read()
    };
    same("the kustomize base", &kustomize(deploy.to_owned())?, operator::objects()?)?;
    let overlay = paths::output("overlay");
    files::write(&overlay.join("kustomization.yaml"), json!({"resources": ["../../deploy"], "images": [{"name": NAME, "newName": format!("example.com/team/{NAME}")}]}).to_string())?;
    names_only(&kustomize(overlay)?)
}

fn check_alerts(deploy: &Path) -> Result<()> {
    Command::new(tools::promtool()?)
        .args(["test", "rules"])
        .arg(deploy.join("monitoring/alerts.test.yaml"))
        .run_quietly()?;
    let page = files::read_text(&paths::workspace().join("docs/troubleshooting.md"))?;
    let rules = files::read_text(&deploy.join("monitoring/alerts.yaml"))?;
    rules.lines().filter_map(|line| line.split_once("- alert: ")).try_for_each(|(_, alert)| {
        ensure!(
            page.contains(&format!("`{alert}`")),
            "docs/troubleshooting.md does not explain the alert {alert}"
        );
        Ok(())
    })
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
