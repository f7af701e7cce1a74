//! A cluster of the user's own, named by a context in their kubeconfig.

use std::env;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::Value;
use valkey_operator_resources::install;

use super::{kind, minikube};
use crate::kubectl::Kubectl;
use crate::tools;

pub struct Existing {
    pub kubectl: Kubectl,
    maker: Maker,
}

#[derive(Debug, PartialEq)]
enum Maker {
    Kind { cluster: String },
    Minikube { profile: String },
    Unknown,
}

impl Existing {
    pub fn find(context: &str) -> Result<Self> {
        let program = tools::kubectl()?;
        let found = kubeconfigs().into_iter().find_map(|kubeconfig| {
            let kubectl = Kubectl { program: program.clone(), kubeconfig, context: context.into() };
            let config = kubectl.json(&["config", "view", "--minify"]).ok()?;
            Some(Self { kubectl, maker: maker(&config["clusters"][0]) })
        });
        found.with_context(|| {
            format!(
                "no kubeconfig file of yours defines the context `{context}` with its cluster and \
                 user; `kubectl config get-contexts` lists the names"
            )
        })
    }

    pub fn load_image(&self, archive: &Path) -> Result<()> {
        match &self.maker {
            Maker::Kind { cluster } => kind::load_image(cluster, archive),
            Maker::Minikube { profile } => minikube::load_image(profile, archive),
            Maker::Unknown => {
                println!(
                    "The image was NOT loaded, because `{}` is neither a kind nor a minikube \
                     cluster. The operator starts only if every node can reach {}: import {} on \
                     the nodes, or run this again with --registry.",
                    self.kubectl.context,
                    install::IMAGE,
                    archive.display()
                );
                Ok(())
            }
        }
    }
}

fn kubeconfigs() -> Vec<PathBuf> {
    match env::var_os("KUBECONFIG").filter(|list| !list.is_empty()) {
        Some(list) => env::split_paths(&list).flat_map(std::path::absolute).collect(),
        None => env::home_dir().map(|home| home.join(".kube/config")).into_iter().collect(),
    }
}

/// Goes by the cluster's entry, which keeps its name when the user renames the context.
fn maker(entry: &Value) -> Maker {
    let name = entry["name"].as_str().unwrap_or_default();
    let mut extensions = entry["cluster"]["extensions"].as_array().into_iter().flatten();
    if extensions.any(|item| item["extension"]["provider"] == "minikube.sigs.k8s.io") {
        Maker::Minikube { profile: name.into() }
    } else if let Some(cluster) = name.strip_prefix("kind-") {
        Maker::Kind { cluster: cluster.into() }
    } else {
        Maker::Unknown
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn tells_who_made_a_cluster() {
        let signed = json!({"extensions": [{"extension": {"provider": "minikube.sigs.k8s.io"}}]});
        let minikube = json!({"name": "dev", "cluster": signed});
        assert_eq!(maker(&minikube), Maker::Minikube { profile: "dev".into() });
        assert_eq!(maker(&json!({"name": "kind-dev"})), Maker::Kind { cluster: "dev".into() });
        assert_eq!(maker(&json!({"name": "production"})), Maker::Unknown);
    }
}
