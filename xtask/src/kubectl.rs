//! A kubectl tied to one cluster, so that the user's current context is never touched.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use serde_json::Value;

use crate::process::Run;
use crate::{files, yaml};

#[derive(Clone)]
pub struct Kubectl {
    pub program: PathBuf,
    pub kubeconfig: PathBuf,
    pub context: String,
}

impl Kubectl {
    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(&self.program);
        command.arg("--kubeconfig").arg(&self.kubeconfig).args(["--context", &self.context]);
        command.args(args);
        command
    }

    pub fn json(&self, args: &[&str]) -> Result<Value> {
        Ok(serde_json::from_str(&self.command(args).arg("--output=json").read()?)?)
    }

    /// Applies on the server: a CRD can outgrow the annotation that a client-side apply needs.
    pub fn apply(&self, manifest: &Path) -> Result<()> {
        self.command(&["apply", "--server-side", "--force-conflicts", "--filename"])
            .arg(manifest)
            .run_quietly()
    }

    pub fn delete(&self, objects: &[Value]) -> Result<()> {
        self.command(&["delete", "--ignore-not-found", "--timeout=3m", "--filename=-"])
            .input(&yaml::documents(objects)?)?
            .run()
    }

    /// Writes a script that behaves as this kubectl.
    pub fn write_wrapper(&self, path: &Path) -> Result<()> {
        let program = self.program.to_string_lossy();
        let kubeconfig = self.kubeconfig.to_string_lossy();
        let words = [&program, "--kubeconfig", &kubeconfig, "--context", &self.context];
        files::write_program(path, format!("#!/bin/sh\nexec {} \"$@\"\n", shlex::try_join(words)?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_wrapper_keeps_awkward_words_whole() {
        let folder = tempfile::tempdir().unwrap();
        let wrapper = folder.path().join("kubectl");
        let kubectl =
            Kubectl { program: "echo".into(), kubeconfig: "/a  b".into(), context: "$it's".into() };
        kubectl.write_wrapper(&wrapper).unwrap();
        let said = Command::new("sh").arg(wrapper).arg("x  y").read().unwrap();
        assert_eq!(said, "--kubeconfig /a  b --context $it's x  y\n");
    }
}
