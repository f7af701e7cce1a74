use std::io::Write;

use anyhow::{Result, ensure};
use clap::Args;
use serde_json::Value;
use valkey_operator_compat::Kind;

use crate::Exit;
use crate::input::Files;

#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    files: Files,
    /// The DNS domain of the Kubernetes cluster
    #[arg(long, default_value = "cluster.local")]
    cluster_domain: String,
}

/// Other objects pass through. If any field blocks, nothing is printed, so that a pipe into `kubectl apply` is safe.
pub fn run(options: &Options, namespace: Option<&str>) -> Result<Exit> {
    let (mut converted, mut count, mut is_usable) = (Vec::new(), 0, true);
    for mut object in options.files.objects()? {
        let Some(kind) = Kind::of(&object) else {
            let group = object["apiVersion"].as_str().unwrap_or_default().split('/').next();
            ensure!(
                Kind::ALL.iter().all(|kind| Some(kind.group()) != group),
                "{} {} is not a kind that can be converted",
                object["apiVersion"],
                object["kind"]
            );
            converted.push(object);
            continue;
        };
        ensure!(object["metadata"]["name"].is_string(), "a {} has no name", kind.name());
        if let Some(namespace) = namespace.filter(|_| object["metadata"]["namespace"].is_null()) {
            object["metadata"]["namespace"] = namespace.into();
        }
        let mut translation = kind.translate(&object, &options.cluster_domain);
        let name = object["metadata"]["name"].as_str().unwrap_or_default();
        let needs_namespace = translation.cluster["spec"]["tls"]["serverName"].is_string()
            && object["metadata"]["namespace"].is_null();
        ensure!(
            !needs_namespace,
            "the certificate name of {name} depends on its namespace: pass --namespace"
        );
        for note in &translation.notes {
            eprintln!("{}: {name}: {note}", if note.blocks { "refused" } else { "warning" });
            is_usable &= !note.blocks;
        }
        for (kind, marks) in ["labels", "annotations"]
            .into_iter()
            .filter_map(|kind| Some((kind, object["metadata"][kind].as_object()?)))
        {
            let is_kept = |key: &str| {
                ["kubectl.kubernetes.io/", valkey_operator_api::GROUP]
                    .iter()
                    .all(|owner| !key.starts_with(owner))
            };
            translation.cluster["metadata"][kind] =
                marks.clone().into_iter().filter(|(key, _)| is_kept(key)).collect();
        }
        converted
            .extend([translation.cluster].into_iter().chain::<Vec<Value>>(translation.services));
        count += 1;
    }
    ensure!(
        count > 0,
        "there is nothing to convert: the kinds are {}",
        Kind::ALL.iter().map(|kind| kind.crd_name()).collect::<Vec<_>>().join(", ")
    );
    if is_usable {
        std::io::stdout().write_all(valkey_operator_yaml::documents(&converted)?.as_bytes())?;
    }
    Ok(is_usable.into())
}
