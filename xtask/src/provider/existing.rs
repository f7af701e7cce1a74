//! A cluster that is already there, named by a context in the user's kubeconfig.

use std::env;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use serde_json::Value;

use super::{Provider, Purpose, kind, local, minikube};
use crate::kubectl::Kubectl;
use crate::nodes::Node;
use crate::process::Run;
use crate::progress;
use crate::tools::clients::{KUBECTL, MINIKUBE};

pub struct Existing {
    pub kubectl: Kubectl,
    maker: Maker,
}

#[derive(Debug, PartialEq)]
enum Maker {
    Kind { cluster: String },
    Minikube { profile: String },
    Local(Purpose),
    Unknown,
}

impl Existing {
    pub fn find(context: &str) -> Result<Self> {
        Self::find_with(&KUBECTL.path()?, context)
    }

    fn find_with(program: &Path, context: &str) -> Result<Self> {
        let files = match env::var_os("KUBECONFIG").filter(|list| !list.is_empty()) {
            Some(list) => env::split_paths(&list).flat_map(std::path::absolute).collect(),
            None => Vec::from_iter(env::home_dir().map(|home| home.join(".kube/config"))),
        };
        let (program, kubeconfig) = (program.to_owned(), env::join_paths(files)?);
        let kubectl = Kubectl { program, kubeconfig, context: context.into() };
        let config = kubectl.json(&["config", "view", "--minify"]).with_context(|| {
            format!(
                "the context `{context}` cannot be used (`kubectl config get-contexts` lists yours)"
            )
        })?;
        Ok(Self { kubectl, maker: maker(&config["clusters"][0]) })
    }

    /// The user's current context, if kind or minikube made its cluster.
    pub fn current_kind_or_minikube_context() -> Option<String> {
        let program = KUBECTL.own()?;
        let context = Command::new(&program).args(["config", "current-context"]).read().ok()?;
        let Self { kubectl, maker } = Self::find_with(&program, context.trim()).ok()?;
        matches!(maker, Maker::Kind { .. } | Maker::Minikube { .. }).then_some(kubectl.context)
    }

    pub fn can_load_images(&self) -> bool {
        self.maker != Maker::Unknown
    }

    /// Checks what [`load_image`](Self::load_image) needs.
    pub fn check(&self) -> Result<()> {
        match &self.maker {
            Maker::Kind { cluster } => kind::check_theirs(cluster),
            Maker::Minikube { .. } => MINIKUBE.of_any_version().check(),
            Maker::Local(_) => local::check_host(),
            Maker::Unknown => Ok(()),
        }
    }

    /// Does nothing to a cluster of an unknown maker.
    pub fn load_image(&self, archive: &Path) -> Result<()> {
        match &self.maker {
            Maker::Kind { cluster } => kind::load_into_theirs(cluster, archive),
            Maker::Minikube { profile } => minikube::load_into_theirs(profile, archive),
            Maker::Local(purpose) => Provider::Local.cluster(*purpose)?.load_image(archive),
            Maker::Unknown => Ok(()),
        }
    }

    pub fn advise_on_storage(&self, nodes: &[Node]) -> Result<()> {
        if let (Maker::Minikube { profile }, [_, _, ..]) = (&self.maker, nodes)
            && let Some(advice) = minikube::storage_advice(&self.kubectl, profile)?
        {
            progress::report("cluster", advice);
        }
        Ok(())
    }
}

/// Goes by the cluster's entry, which keeps its name when the user renames the context.
fn maker(entry: &Value) -> Maker {
    let name = entry["name"].as_str().unwrap_or_default();
    let is_signed_by = |provider: &str| {
        let mut extensions = entry["cluster"]["extensions"].as_array().into_iter().flatten();
        extensions.any(|item| item["extension"]["provider"] == provider)
    };
    let purposes = [Purpose::Development, Purpose::EndToEnd];
    let purpose = purposes.into_iter().find(|purpose| purpose.cluster_name() == name);
    if is_signed_by("minikube.sigs.k8s.io") {
        Maker::Minikube { profile: name.into() }
    } else if let Some(purpose) = purpose.filter(|_| is_signed_by(local::SIGNATURE)) {
        Maker::Local(purpose)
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
        let signed = |name, provider| {
            let extensions = json!([{"extension": {"provider": provider}}]);
            maker(&json!({"name": name, "cluster": {"extensions": extensions}}))
        };
        assert_eq!(
            signed("dev", "minikube.sigs.k8s.io"),
            Maker::Minikube { profile: "dev".into() }
        );
        assert_eq!(signed("valkey-operator", local::SIGNATURE), Maker::Local(Purpose::Development));
        assert_eq!(maker(&json!({"name": "kind-dev"})), Maker::Kind { cluster: "dev".into() });
        assert_eq!(maker(&json!({"name": "valkey-operator"})), Maker::Unknown);
    }
}
