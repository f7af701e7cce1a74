//! The programs that users commonly have. Their own copy is used, or else conda-forge's.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use semver::Version;

use super::conda;
use crate::host;
use crate::preflight::problem;
use crate::process::{self, Run};

#[derive(Clone, Copy)]
pub struct Client {
    name: &'static str,
    conda_package: &'static str,
    pinned: &'static str,
    /// The oldest that will do, and the arguments that make the program print its version.
    oldest: Option<(&'static str, &'static [&'static str])>,
    /// The shell command that installs the makers' own build on Linux.
    download: &'static str,
}

pub const KUBECTL: Client = Client {
    name: "kubectl",
    conda_package: "kubernetes-client",
    pinned: "1.34.3",
    oldest: None,
    download: "curl -fLo /tmp/kubectl https://dl.k8s.io/release/v{version}/bin/linux/{architecture}/kubectl && sudo install /tmp/kubectl /usr/local/bin/",
};

pub const KIND: Client = Client {
    name: "kind",
    conda_package: "kubernetes-kind",
    pinned: "0.31.0",
    // Older ones cannot load an image into containerd 2, which the pinned nodes run.
    oldest: Some(("0.27.0", &["--version"])),
    download: "curl -fLo /tmp/kind https://kind.sigs.k8s.io/dl/v{version}/kind-linux-{architecture} && sudo install /tmp/kind /usr/local/bin/",
};

pub const MINIKUBE: Client = Client {
    name: "minikube",
    conda_package: "minikube",
    pinned: "1.38.1",
    // The first that knows Kubernetes 1.34.
    oldest: Some(("1.37.0", &["version", "--short"])),
    download: "curl -fLo /tmp/minikube https://github.com/kubernetes/minikube/releases/download/v{version}/minikube-linux-{architecture} && sudo install /tmp/minikube /usr/local/bin/",
};

pub const CRANE: Client = Client {
    name: "crane",
    conda_package: "crane",
    pinned: "0.21.6",
    oldest: None,
    download: "go install github.com/google/go-containerregistry/cmd/crane@v{version}",
};

impl Client {
    /// For a cluster that the user has made, and so with a version that suits it.
    pub fn of_any_version(self) -> Self {
        Self { oldest: None, ..self }
    }

    /// Says how to get the program, unless [`path`](Self::path) will find or install it.
    pub fn check(&self) -> Result<()> {
        if self.own().is_some() || conda::micromamba().is_ok() {
            return Ok(());
        }
        let Self { name, pinned, .. } = self;
        let (description, verb) = match (self.copies().first(), self.oldest) {
            (Some(old), Some((oldest, _))) => {
                (format!("{} is older than {name} {oldest}.", old.display()), "upgrade")
            }
            _ => (format!("{name} is not in PATH."), "install"),
        };
        let command = if host::is_linux() {
            let architecture = host::architecture()?.to_string();
            self.download.replace("{version}", pinned).replace("{architecture}", &architecture)
        } else {
            format!("brew {verb} {name}")
        };
        Err(problem(description, command))
    }

    pub fn path(&self) -> Result<PathBuf> {
        if let Some(own) = self.own() {
            return Ok(own);
        }
        self.check().and_then(|()| self.install_pinned())
    }

    pub fn install_pinned(&self) -> Result<PathBuf> {
        conda::program(self.name, &format!("{}={}", self.conda_package, self.pinned))
    }

    /// The user's first copy that is new enough.
    pub fn own(&self) -> Option<PathBuf> {
        self.copies().into_iter().find(|copy| !self.is_too_old(copy))
    }

    fn copies(&self) -> Vec<PathBuf> {
        let mut copies = process::find_all(self.name);
        // The wrapper may be in PATH, and must never end up calling itself.
        copies.retain(|path| !path.ends_with("target/bin/kubectl"));
        copies
    }

    fn is_too_old(&self, copy: &Path) -> bool {
        let Some((oldest, arguments)) = self.oldest else { return false };
        let answer = Command::new(copy).args(arguments).read().unwrap_or_default();
        let version = answer.split_whitespace().last().unwrap_or_default().trim_start_matches('v');
        // A build from source may call itself anything, and gets the benefit of the doubt.
        matches!((Version::parse(version), Version::parse(oldest)), (Ok(own), Ok(oldest)) if own < oldest)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{files, paths};

    #[test]
    fn the_workflows_install_the_pinned_versions_as_users_are_told_to() {
        let action = paths::workspace().join(".github/actions/kubernetes-tools/action.yaml");
        let action = files::read_text(&action).unwrap();
        for client in [KUBECTL, KIND, MINIKUBE] {
            let command = client.download.replace("{version}", client.pinned);
            let command = command.replace("{architecture}", "amd64");
            assert!(action.contains(&command), "the action does not run `{command}`");
        }
    }
}
