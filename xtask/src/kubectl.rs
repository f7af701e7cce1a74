//! A kubectl tied to one cluster, so that the user's current context is never touched.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use serde_json::{Value, json};

use crate::files;
use crate::process::Run;

/// Applies on the server: a CRD can outgrow the annotation that a client-side apply needs.
const APPLY: &[&str] = &["apply", "--server-side", "--force-conflicts", "--filename"];

#[derive(Clone)]
pub struct Kubectl {
    pub program: PathBuf,
    /// One file, or a list of them as in `KUBECONFIG`.
    pub kubeconfig: OsString,
    pub context: String,
}

impl Kubectl {
    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(&self.program);
        command.env("KUBECONFIG", &self.kubeconfig).args(["--context", &self.context]).args(args);
        command
    }

    pub fn json(&self, args: &[&str]) -> Result<Value> {
        Ok(serde_json::from_str(&self.command(args).arg("--output=json").read()?)?)
    }

    /// The objects that `kubectl get` lists.
    pub fn list(&self, args: &[&str]) -> Result<Vec<Value>> {
        let mut list = self.json(&[&["get", "--request-timeout=20s"], args].concat())?;
        Ok(serde_json::from_value(list["items"].take())?)
    }

    pub fn apply_file(&self, manifest: &Path) -> Result<()> {
        self.command(APPLY).arg(manifest).run_quietly()
    }

    pub fn apply(&self, objects: &[Value]) -> Result<()> {
        let list = json!({"apiVersion": "v1", "kind": "List", "items": objects});
        self.command(APPLY).arg("-").input(&list.to_string())?.run_quietly()
    }

    /// Writes a script that behaves as this kubectl.
    pub fn write_wrapper(&self, path: &Path) -> Result<()> {
        let program = self.program.to_string_lossy();
        let kubeconfig = format!("KUBECONFIG={}", self.kubeconfig.display());
        let words = shlex::try_join(["export", &kubeconfig])?;
        let command = shlex::try_join([&program, "--context", &self.context])?;
        // kubectl finds a plugin only if its name comes before any flag.
        let plugin = shlex::try_join([&program, "valkey", "--context", &self.context])?;
        files::write_program(
            path,
            format!(
                "#!/bin/sh\n{words}\n[ \"$1\" = valkey ] && shift && exec {plugin} \"$@\"\nexec {command} \"$@\"\n"
            ),
        )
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
        let run = |args: &[&str]| Command::new("sh").arg(&wrapper).args(args).read().unwrap();
        assert_eq!(run(&["x  y"]), "--context $it's x  y\n");
        assert_eq!(run(&["valkey", "status"]), "valkey --context $it's status\n");
        assert!(files::read_text(&wrapper).unwrap().contains("export 'KUBECONFIG=/a  b'\n"));
    }
}
