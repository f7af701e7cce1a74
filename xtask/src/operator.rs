//! Installs the operator on a cluster.

use std::path::Path;

use anyhow::{Context, Result};
use serde_json::Value;
use valkey_operator_resources::install::{self, NAME, NAMESPACE};

use crate::image::Archive;
use crate::kubectl::Kubectl;
use crate::process::Run;
use crate::{files, yaml};

const DIGEST_ANNOTATION: &str = "valkey-operator.rs/image-digest";

pub fn crds() -> Result<Vec<Value>> {
    valkey_operator_api::crds().iter().map(|crd| Ok(serde_json::to_value(crd)?)).collect()
}

pub fn crd_names() -> impl Iterator<Item = String> {
    valkey_operator_api::crds().into_iter().filter_map(|crd| crd.metadata.name)
}

/// Everything in deploy/install.yaml.
pub fn objects() -> Result<Vec<Value>> {
    Ok([crds()?, install::objects()].concat())
}

/// Writes the manifest for this build of the image to `manifest`, applies it, and waits.
pub fn install(
    kubectl: &Kubectl,
    image: &Archive,
    pushed_as: Option<&str>,
    manifest: &Path,
) -> Result<()> {
    println!("Installing the operator in the namespace {NAMESPACE}");
    let mut objects = objects()?;
    // The tag is the same for every build, so it is the digest that replaces the pods.
    for deployment in objects.iter_mut().filter(|object| object["kind"] == "Deployment") {
        deployment["spec"]["template"]["metadata"]["annotations"][DIGEST_ANNOTATION] =
            image.digest.as_str().into();
    }
    files::write(
        manifest,
        yaml::documents(&objects)?.replace(install::IMAGE, pushed_as.unwrap_or(install::IMAGE)),
    )?;
    kubectl.apply(manifest)?;

    for crd in crd_names() {
        kubectl.command(&["wait", "--for=condition=Established", "crd", &crd]).run_quietly()?;
    }
    kubectl
        .command(&["rollout", "status", "--timeout=2m", "-n", NAMESPACE, "deployment", NAME])
        .run_quietly()
        .with_context(|| format!("the operator did not become ready\n\n{}", symptoms(kubectl)))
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
