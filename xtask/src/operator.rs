//! Installs the operator on a cluster from deploy/install.yaml, and removes it.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use crate::kubectl::Kubectl;
use crate::process::Run;
use crate::{files, paths, progress};

pub const NAME: &str = "valkey-operator";
pub const NAMESPACE: &str = "valkey-system";
pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// The name that the manifests in deploy/ give the image.
pub fn versioned_image() -> String {
    format!("{NAME}:{VERSION}")
}

fn shipped(file: &str) -> PathBuf {
    paths::workspace().join("deploy").join(file)
}

/// Writes the manifest for `image` to `manifest`, applies it, and waits.
pub fn install(kubectl: &Kubectl, image: &str, manifest: &Path) -> Result<()> {
    progress::report("operator", format!("Installing {image} in the namespace {NAMESPACE}"));
    let text = files::read_text(&shipped("install.yaml"))?;
    files::write(manifest, text.replace(&versioned_image(), image))?;
    kubectl.apply_file(manifest)?;
    kubectl
        .command(&["wait", "--for=condition=Established", "--filename"])
        .arg(shipped("crds.yaml"))
        .run_quietly()?;
    kubectl
        .command(&["rollout", "status", "--timeout=2m", "-n", NAMESPACE, "deployment", NAME])
        .run_quietly()
        .with_context(|| format!("the operator did not become ready\n\n{}", symptoms(kubectl)))?;
    progress::report("operator", "Ready");
    Ok(())
}

fn symptoms(kubectl: &Kubectl) -> String {
    let deployment = format!("deployment/{NAME}");
    let questions: [&[&str]; 3] =
        [&["get", "pods"], &["events", "--types=Warning"], &["logs", &deployment, "--tail=20"]];
    let answers = questions.map(|question| {
        let answer = kubectl.command(question).args(["-n", NAMESPACE]).read();
        answer.unwrap_or_else(|error| error.to_string())
    });
    answers.join("\n")
}

pub fn remove(kubectl: &Kubectl) -> Result<()> {
    let in_use = custom_resources(kubectl)?;
    let mut delete = kubectl.command(&["delete", "--ignore-not-found", "--timeout=3m"]);
    delete.arg("--filename").arg(shipped("install.yaml"));
    if in_use.is_empty() {
        return delete.run();
    }
    // Deleting a CRD deletes its resources, and deleting the namespace deletes any that are in it.
    // Those are the objects without this label.
    delete.arg(format!("--selector=app.kubernetes.io/name={NAME}")).run()?;
    bail!(
        "the operator is removed, but the CRDs and the namespace {NAMESPACE} stay, because removing \
         them would delete {}. Delete those first if you mean to, then run this again",
        in_use.join(", ")
    )
}

fn custom_resources(kubectl: &Kubectl) -> Result<Vec<String>> {
    const ONE_A_LINE: &str = r#"--output=jsonpath={range .items[*]}{.kind} {.metadata.namespace}/{.metadata.name}{"\n"}{end}"#;
    let installed = kubectl
        .command(&["get", "--ignore-not-found", "--output=name", "--filename"])
        .arg(shipped("crds.yaml"))
        .read()?;
    let mut found = Vec::new();
    for (_, crd) in installed.lines().filter_map(|line| line.split_once('/')) {
        let list = kubectl.command(&["get", crd, "--all-namespaces", ONE_A_LINE]).read()?;
        found.extend(list.lines().map(str::to_owned));
    }
    Ok(found)
}

#[cfg(test)]
mod tests {
    use valkey_operator_resources::install;

    use super::*;

    #[test]
    fn the_names_are_those_in_the_manifests() {
        assert_eq!(
            (NAME, NAMESPACE, versioned_image().as_str()),
            (install::NAME, install::NAMESPACE, install::IMAGE)
        );
    }

    #[test]
    fn the_label_spares_the_crds_and_the_namespace() {
        let manifest = files::read_text(&shipped("install.yaml")).unwrap();
        for object in manifest.split("\n---\n").skip(1) {
            let is_kind = |kind| object.lines().any(|line| line == format!("kind: {kind}"));
            let holds_data = is_kind("CustomResourceDefinition") || is_kind("Namespace");
            let is_labelled = object.contains(&format!("\n    app.kubernetes.io/name: {NAME}\n"));
            assert_ne!(holds_data, is_labelled, "{object:.300}");
        }
    }
}
