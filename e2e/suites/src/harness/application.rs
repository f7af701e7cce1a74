use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::json;
use sha2::{Digest, Sha256};

use super::{Cluster, World, eventually};

const POD: &str = "application";

/// A pod that writes through valkey-py with TLS, by a mounted connection Secret, and counts every failure.
pub struct Application<'a> {
    world: &'a World<'a>,
    secret: String,
}

#[derive(Debug, Deserialize)]
struct Report {
    written: u64,
    failures: Vec<String>,
    /// A digest of the password and the CA that it has.
    secret: String,
}

impl<'a> Cluster<'a> {
    /// It presents the certificate in Secret `identity`, if that exists.
    pub fn application(&self, secret: &str) -> Result<Application<'a>> {
        self.start_application(secret, "")
    }

    /// With the client settings that the manual gives.
    pub fn retrying_application(&self) -> Result<Application<'a>> {
        self.start_application(&self.name, "yes")
    }

    fn start_application(&self, secret: &str, retries: &str) -> Result<Application<'a>> {
        let container = json!({
            "name": "client",
            "image": self.world.site.target.images.python,
            "env": [{"name": "MODE", "value": self.get()?.spec.mode}, {"name": "RETRIES", "value": retries}, {"name": "PYTHONHOME", "value": "/usr"}],
            "volumeMounts": [{"name": "connection", "mountPath": "/connection"}, {"name": "identity", "mountPath": "/identity"}],
            "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
        });
        let spec = json!({
            "restartPolicy": "Never",
            "terminationGracePeriodSeconds": 1,
            "securityContext": {"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}},
            "containers": [container],
            "volumes": [{"name": "connection", "secret": {"secretName": secret}}, {"name": "identity", "secret": {"secretName": "identity", "optional": true}}],
        });
        self.world.apply(
            &json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": POD}, "spec": spec}),
        )?;
        let application = Application { world: self.world, secret: secret.to_owned() };
        application.never_failed().map(|()| application)
    }
}

impl Application<'_> {
    fn report(&self) -> Result<Report> {
        let line = self.world.kubectl(&["logs", POD, "--tail=1"])?;
        serde_json::from_str(&line).context(line)
    }

    /// Waits until it has written with what its Secret holds now.
    pub fn never_failed(&self) -> Result<()> {
        let before = eventually(|| self.report())?.written;
        let report = eventually(|| {
            let content = self.world.kubectl(&["get", "secret", &self.secret, "-o", r#"go-template={{.data.password | base64decode}}{{index .data "ca.crt" | base64decode}}."#])?;
            let digest = hex::encode(Sha256::digest(content.trim_end_matches('.')));
            // The kubelet would take a minute to refresh the files.
            self.world.kubectl(&[
                "annotate",
                "--overwrite",
                "pod",
                POD,
                &format!("secret={digest:.16}"),
            ])?;
            let report = self.report()?;
            ensure!(
                !report.failures.is_empty()
                    || (report.secret == digest && report.written > before + 40),
                "{report:?}"
            );
            Ok(report)
        })?;
        ensure!(report.failures.is_empty(), "writes failed: {:?}", report.failures);
        Ok(())
    }
}
