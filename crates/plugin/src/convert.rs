mod comments;

use std::io::Write;

use anyhow::{Result, ensure};
use clap::Args;
use serde_json::Value;
use valkey_operator_compat::{Kind, Note};
use valkey_operator_convert::{Hints, migrate};

use crate::Exit;
use crate::input::Files;

#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    files: Files,
    /// The DNS domain of the Kubernetes cluster
    #[arg(long, default_value = "cluster.local")]
    cluster_domain: String,
    /// Which of Bitnami's charts a values file is for, best with its version, as `helm list` shows it: redis-20.1.0
    #[arg(long)]
    chart: Option<String>,
    /// The name of the Helm release that a values file is for
    #[arg(long)]
    release: Option<String>,
    /// The name of the cluster that replaces a release or a resource of OT-CONTAINER-KIT [default: the old name and -vkc]
    #[arg(long)]
    name: Option<String>,
}

/// Other objects pass through. If any field blocks, nothing is printed, so that a pipe into `kubectl apply` is safe.
pub fn run(options: &Options, namespace: Option<&str>) -> Result<Exit> {
    let mut objects = options.files.objects_and_values()?;
    let hints = Hints {
        chart: options.chart.clone(),
        release: options.release.clone(),
        namespace: namespace.map(str::to_owned),
        name: options.name.clone(),
        domain: options.cluster_domain.clone(),
    };
    let migrations = migrate(&mut objects, &hints).map_err(anyhow::Error::msg)?;
    let (mut converted, mut count, mut is_usable) = (Vec::new(), migrations.len(), true);
    let mut output = String::new();
    for migration in migrations {
        is_usable &= report(&migration.source, &migration.notes);
        let comments = comments::of(&migration);
        let documents =
            valkey_operator_yaml::documents(&[migration.cluster, migration.source_service])?;
        output += &documents.replacen("---\n", &format!("---\n{comments}"), 1);
    }
    for mut object in objects {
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
        is_usable &= report(name, &translation.notes);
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
        "there is nothing to convert: it takes Bitnami's charts redis, valkey, redis-cluster and valkey-cluster, \
         the kinds of redis.redis.opstreelabs.in, and {}",
        Kind::ALL.iter().map(|kind| kind.crd_name()).collect::<Vec<_>>().join(", ")
    );
    if is_usable {
        output += &valkey_operator_yaml::documents(&converted)?;
        std::io::stdout().write_all(output.as_bytes())?;
    }
    Ok(is_usable.into())
}

/// Returns whether none blocks.
fn report(name: &str, notes: &[Note]) -> bool {
    for note in notes {
        eprintln!("{}: {name}: {note}", if note.blocks { "refused" } else { "warning" });
    }
    notes.iter().all(|note| !note.blocks)
}
