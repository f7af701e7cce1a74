//! etcd and kube-apiserver on loopback, with no controller, scheduler or kubelet.

use std::fs::{self, File};
use std::net::{Ipv4Addr, TcpListener};
use std::path::PathBuf;

use anyhow::Result;
use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::core::v1::Node;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Api, Client, Config, Resource};
use serde_json::{Value, from_value, json};
use tempfile::TempDir;
use tokio::process::{Child, Command};
use valkey_operator_api::{ValkeyCluster, crds};

use crate::until;

pub const NAMESPACE: &str = "default";
pub const NODES: [&str; 3] = ["node0", "node1", "node2"];

pub struct ApiServer {
    client: Client,
    _daemons: [Child; 2],
    folder: TempDir,
}

impl ApiServer {
    /// With the CRDs and the nodes.
    pub async fn start() -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let write = |name: &str, text: String| fs::write(folder.path().join(name), text);
        let free_port =
            || anyhow::Ok(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?.port());
        let (etcd, peers, port) = (free_port()?, free_port()?, free_port()?);
        // The key is made for this run, so it also serves for secret tokens.
        let key = rcgen::KeyPair::generate()?;
        let secret = valkey_operator_contract::digest([key.serialize_pem()]);
        let token = |user: &str| format!("{user}-{secret}");
        let users = ["bench", "operator"]
            .map(|user| format!("{},{user},{user},system:masters\n", token(user)));
        write("key.pem", key.serialize_pem())?;
        write("public.pem", key.public_key_pem())?;
        write("tokens.csv", users.concat())?;
        write("audit.json", audit_policy().to_string())?;
        write("kubeconfig", kubeconfig(port, &token("operator")).to_string())?;

        let start = |program: &str, arguments: String| {
            let log = File::create(folder.path().join(format!("{program}.log")))?;
            let mut command = Command::new(program);
            command.args(arguments.split_whitespace()).current_dir(folder.path());
            command.stdout(log.try_clone()?).stderr(log).kill_on_drop(true).spawn()
        };
        let url = format!("http://127.0.0.1:{etcd}");
        let daemons = [
            start(
                "etcd",
                format!(
                    "--unsafe-no-fsync --listen-client-urls={url} --advertise-client-urls={url} \
                 --listen-peer-urls=http://127.0.0.1:{peers}"
                ),
            )?,
            start(
                "kube-apiserver",
                format!(
                    "--etcd-servers={url} --bind-address=127.0.0.1 --secure-port={port} --cert-dir=. \
                 --advertise-address=127.0.0.1 --endpoint-reconciler-type=none \
                 --service-cluster-ip-range=10.96.0.0/16 --token-auth-file=tokens.csv \
                 --service-account-issuer=scale --service-account-key-file=public.pem \
                 --service-account-signing-key-file=key.pem --disable-admission-plugins=ServiceAccount \
                 --audit-policy-file=audit.json --audit-log-path=audit.jsonl --audit-log-maxsize=10000"
                ),
            )?,
        ];
        let own: Kubeconfig = from_value(kubeconfig(port, &token("bench")))?;
        let client = Config::from_custom_kubeconfig(own, &KubeConfigOptions::default()).await?;
        let server = Self { client: client.try_into()?, _daemons: daemons, folder };
        server.fill().await.map(|()| server)
    }

    async fn fill(&self) -> Result<()> {
        let (nodes, params) = (Api::<Node>::all(self.client.clone()), Default::default());
        until(async || Ok(nodes.list(&Default::default()).await.is_ok())).await?;
        for name in NODES {
            let status = json!({"conditions": [{"type": "Ready", "status": "True"}]});
            let node = json!({"metadata": {"name": name}, "status": status});
            nodes.create(&params, &from_value(node)?).await?;
        }
        for crd in crds() {
            // To measure beyond the limit of shards.
            let text = json!(crd).to_string().replace(r#""maximum":100.0"#, r#""maximum":1000.0"#);
            let definitions = Api::<CustomResourceDefinition>::all(self.client.clone());
            definitions.create(&params, &serde_json::from_str(&text)?).await?;
        }
        until(async || Ok(self.of::<ValkeyCluster>().list(&Default::default()).await.is_ok())).await
    }

    pub fn of<K: Resource<DynamicType = (), Scope = NamespaceResourceScope>>(&self) -> Api<K> {
        Api::namespaced(self.client.clone(), NAMESPACE)
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn operators_kubeconfig(&self) -> PathBuf {
        self.file("kubeconfig")
    }

    /// The verb and resource of each so far, without watches and the lease.
    pub fn operators_requests(&self) -> Result<Vec<String>> {
        let log = fs::read_to_string(self.file("audit.jsonl"))?;
        // The last line may be half written.
        let entries = log.lines().map_while(|line| serde_json::from_str::<Value>(line).ok());
        let describe = |entry: Value| {
            Some(format!(
                "{} {}",
                entry["verb"].as_str()?,
                entry["objectRef"]["resource"].as_str()?
            ))
        };
        Ok(entries.filter_map(describe).collect())
    }
}

fn audit_policy() -> Value {
    let lease = json!({"group": "coordination.k8s.io", "resources": ["leases"]});
    let rules = json!([
        {"level": "None", "verbs": ["watch"]},
        {"level": "None", "resources": [lease]},
        {"level": "Metadata", "users": ["operator"]},
    ]);
    json!({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "omitStages": ["RequestReceived"], "rules": rules})
}

fn kubeconfig(port: u16, token: &str) -> Value {
    let cluster =
        json!({"server": format!("https://127.0.0.1:{port}"), "insecure-skip-tls-verify": true});
    json!({
        "current-context": "scale",
        "clusters": [{"name": "scale", "cluster": cluster}],
        "users": [{"name": "scale", "user": {"token": token}}],
        "contexts": [{"name": "scale", "context": {"cluster": "scale", "user": "scale"}}],
    })
}
