//! The plugin, Helm and other programs that users run on their own machines.

use std::io::{Seek, Write};
use std::process::Command;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::{Site, World};

/// Everything that it printed. The error has its exit code too.
pub fn run(command: &mut Command, input: &str) -> Result<String> {
    let mut file = tempfile::tempfile()?;
    file.write_all(input.as_bytes()).and_then(|()| file.rewind())?;
    let output = command.stdin(file).output()?;
    let text = String::from_utf8_lossy(&output.stdout) + String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{}: {text}", output.status);
    Ok(text.trim().to_owned())
}

impl Site {
    pub fn file(&self, path: &str) -> String {
        self.target.workspace.join(path).display().to_string()
    }

    pub fn helm(&self, arguments: &[&str]) -> Result<String> {
        run(
            Command::new(&self.target.helm)
                .arg("--kubeconfig")
                .arg(&self.target.kubeconfig)
                .args(["--kube-context", &self.target.context])
                .args(arguments),
            "",
        )
    }
}

impl World<'_> {
    /// Runs `kubectl valkey`, as kubectl finds it in `PATH`.
    pub fn plugin(&self, arguments: &[&str], input: &str) -> Result<String> {
        run(&mut self.plugin_command(arguments), input)
    }

    /// kubectl turns into the plugin, so the process keeps its id.
    pub fn plugin_command(&self, arguments: &[&str]) -> Command {
        let target = &self.site.target;
        let mut command = Command::new(&target.kubectl);
        command.env("PATH", target.plugin.with_file_name("")).env("KUBECONFIG", &target.kubeconfig);
        command
            .args(["valkey", "--context", &target.context, "-n", &self.namespace])
            .args(arguments);
        command
    }

    /// What the shipped rule makes of a live object.
    pub fn argo_health(&self, object: &str) -> Result<String> {
        let object: Value = serde_json::from_str(&self.kubectl(&["get", object, "-o", "json"])?)?;
        let rules = valkey_operator_yaml::objects(&std::fs::read(
            self.site.file("deploy/argocd/argocd-cm.yaml"),
        )?)?;
        let rule = &rules[0]["data"][format!(
            "resource.customizations.health.valkey-operator.rs_{}",
            object["kind"].as_str().unwrap_or_default()
        )];
        let object = json!({"metadata": {"generation": object["metadata"]["generation"]}, "spec": object["spec"], "status": object["status"]});
        // Argo CD opens only the base library.
        let script = format!(
            "string, table, math, io, os = nil\nobj = {}\nprint((function() {} end)().status)",
            lua(&object),
            rule.as_str().unwrap_or_default()
        );
        run(Command::new(&self.site.target.lua).arg("-"), &script)
    }

    /// Installs a kind of another project's, which takes any field, until the case ends.
    pub fn install_kind(&self, group: &str, kind: &str) -> Result<()> {
        let plural = format!("{}s", kind.to_lowercase());
        let name = format!("{plural}.{group}");
        let version = json!({"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}}});
        let spec = json!({"group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural}, "versions": [version]});
        self.apply(&json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": name}, "spec": spec}))?;
        self.afterwards(move |site| {
            site.kubectl("", &["delete", "crd", "--ignore-not-found", &name], "").map(drop)
        });
        Ok(())
    }
}

fn lua(value: &Value) -> String {
    match value {
        Value::Null => "nil".to_owned(),
        Value::Array(items) => {
            format!("{{{}}}", items.iter().map(|item| lua(item) + ",").collect::<String>())
        }
        Value::Object(fields) => format!(
            "{{{}}}",
            fields
                .iter()
                .map(|(key, value)| format!("[{key:?}]={},", lua(value)))
                .collect::<String>()
        ),
        scalar => scalar.to_string(),
    }
}
