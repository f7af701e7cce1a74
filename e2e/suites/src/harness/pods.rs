//! Pods and claims of the cases' own.

use anyhow::Result;
use serde_json::{Value, json};

use super::World;

impl World<'_> {
    /// Runs `container` in a pod that is labelled `app: <name>`, on the node that is never harmed.
    pub fn start_pod(&self, name: &str, container: Value, volumes: Value) -> Result<()> {
        self.start_containers(name, vec![container], volumes)
    }

    pub(super) fn start_containers(
        &self,
        name: &str,
        mut containers: Vec<Value>,
        volumes: Value,
    ) -> Result<()> {
        for container in &mut containers {
            container["securityContext"] =
                json!({"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}});
        }
        let spec = json!({
            "nodeSelector": {"kubernetes.io/hostname": self.site.nodes[0]}, "terminationGracePeriodSeconds": 1, "enableServiceLinks": false,
            "securityContext": {"runAsNonRoot": true, "runAsUser": 999, "fsGroup": 999, "seccompProfile": {"type": "RuntimeDefault"}},
            "containers": containers, "volumes": volumes,
        });
        self.apply(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "labels": {"app": name}}, "spec": spec}))?;
        self.kubectl(&["wait", "--for=condition=Ready", &format!("pod/{name}"), "--timeout=120s"])
            .map(drop)
    }

    /// A server from the image of services or another, behind a Service of the same name.
    pub fn start_server(
        &self,
        name: &str,
        port: u16,
        mut container: Value,
        volumes: Value,
    ) -> Result<()> {
        self.expose(name, port)?;
        (container["name"], container["readinessProbe"]) =
            (name.into(), json!({"tcpSocket": {"port": port}, "periodSeconds": 1}));
        self.start_pod(name, container, volumes)
    }

    pub fn expose(&self, name: &str, port: u16) -> Result<()> {
        self.apply(&json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": name}, "spec": {"selector": {"app": name}, "ports": [{"port": port}]}}))
    }

    /// An idle pod with `valkey-cli` and a shell.
    pub fn visitor(&self, name: &str) -> Result<()> {
        self.start_pod(name, super::idle_container("valkey"), Value::Null)
    }

    /// Creates a claim, and returns the volumes and the mounts that put it at `/files`.
    pub fn claim(&self, name: &str) -> Result<(Value, Value)> {
        let spec = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
        self.apply(&json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": name}, "spec": spec}))?;
        Ok((
            json!([{"name": "files", "persistentVolumeClaim": {"claimName": name}}]),
            json!([{"name": "files", "mountPath": "/files"}]),
        ))
    }

    /// Creates claim `backups`, and a visitor called `shell` that has it at `/files`. Returns it as a location.
    pub fn backup_volume(&self) -> Result<Value> {
        let ((volumes, mounts), mut container) =
            (self.claim("backups")?, super::idle_container("valkey"));
        container["volumeMounts"] = mounts;
        self.start_pod("shell", container, volumes).map(|()| json!({"claim": {"name": "backups"}}))
    }

    pub fn shell(&self, script: &str) -> Result<String> {
        self.kubectl(&["exec", "shell", "--", "sh", "-ec", script])
    }
}
