//! `cargo xtask demo`: forms the example cluster and uses it.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::deploy;
use crate::kubectl::Kubectl;
use crate::process::Run;
use crate::{paths, wait};

const EXAMPLE: &str = "deploy/examples/cluster.yaml";
const NAME: &str = "demo";
const POD: &str = "demo-0-0";
/// Long enough for the nodes to pull the Valkey image.
const PATIENCE: Duration = Duration::from_secs(300);

pub fn run(options: &deploy::Options) -> Result<()> {
    let kubectl = deploy::run(options)?;
    println!("\nApplying {EXAMPLE}");
    kubectl.apply_file(&paths::workspace().join(EXAMPLE))?;
    follow_until_ready(&kubectl).with_context(|| {
        format!("{NAME} is not ready; see `cargo xtask kubectl describe valkeycluster {NAME}`")
    })?;
    println!();
    kubectl.command(&["get", "valkeycluster", NAME]).run()?;

    let connection = Connection::from_secret(&kubectl)?;
    println!();
    connection.expect(&kubectl, &["SET", "greeting", "hello"], "OK")?;
    connection.expect(&kubectl, &["GET", "greeting"], "hello")?;

    let Connection { host, port, .. } = connection;
    println!(
        "
Applications in the cluster connect to {host}:{port}.
The Secret {NAME} holds host, port, username, password, uri and ca.crt.

To read the password, and to open a prompt that asks for it:
  cargo xtask kubectl get secret {NAME} -o 'go-template={{{{.data.password | base64decode}}}}'
  cargo xtask kubectl exec -it {POD} -c valkey -- valkey-cli -c --askpass

`cargo xtask undeploy --help` tells how to remove it all."
    );
    Ok(())
}

/// Prints each new thing that the `Ready` condition says.
fn follow_until_ready(kubectl: &Kubectl) -> Result<()> {
    let started = Instant::now();
    let mut shown = String::new();
    wait::until("the condition Ready", PATIENCE, || {
        let cluster = kubectl.json(&["get", "valkeycluster", NAME])?;
        let ready = ready_condition(&cluster).context("the operator has not reported on it")?;
        let text = |field: &str| ready[field].as_str().unwrap_or_default();
        let progress = format!("{}: {}", text("reason"), text("message"));
        if progress != shown {
            println!("{:5.1} s  {progress}", started.elapsed().as_secs_f32());
            shown = progress;
        }
        ensure!(text("status") == "True", "{shown}");
        Ok(())
    })
}

/// Skips a condition that is about an earlier spec.
fn ready_condition(cluster: &Value) -> Option<&Value> {
    let conditions = cluster["status"]["conditions"].as_array()?;
    let ready = conditions.iter().find(|condition| condition["type"] == "Ready")?;
    let observed = &ready["observedGeneration"];
    (observed.is_null() || *observed == cluster["metadata"]["generation"]).then_some(ready)
}

/// What an application would take from the Secret.
struct Connection {
    host: String,
    port: String,
    username: String,
    password: String,
}

impl Connection {
    fn from_secret(kubectl: &Kubectl) -> Result<Self> {
        let key = |key: &str| {
            let template = format!("--output=go-template={{{{.data.{key} | base64decode}}}}");
            kubectl.command(&["get", "secret", NAME, &template]).read()
        };
        Ok(Self {
            host: key("host")?,
            port: key("port")?,
            username: key("username")?,
            password: key("password")?,
        })
    }

    fn expect(&self, kubectl: &Kubectl, request: &[&str], expected: &str) -> Result<()> {
        // On a command line, the password would show in process lists and in the audit log.
        const CLI: &str = r#"REDISCLI_AUTH=$(cat) exec valkey-cli -c "$@""#;
        let reply = kubectl
            .command(&["exec", "--stdin", POD, "--container=valkey", "--", "sh", "-c", CLI, "sh"])
            .args(["-h", &self.host, "-p", &self.port, "--user", &self.username])
            .args(request)
            .input(&self.password)?
            .read()?;
        let (request, reply) = (request.join(" "), reply.trim());
        println!("> {request}\n{reply}");
        ensure!(reply == expected, "`{request}` should have answered `{expected}`");
        Ok(())
    }
}
