//! Starts etcd, the API server, the controllers, DNS, the relay and the volume provisioner.

use std::ffi::OsStr;
use std::fs;
use std::net::{Ipv4Addr, TcpListener};
use std::os::fd::OwnedFd;
use std::process::Command;

use anyhow::{Context, Result};
use serde_json::json;

use super::credentials::{self, Credentials};
use super::network::API_PORT;
use super::sandbox::Sandbox;
use super::{Local, PATIENCE, volumes};
use crate::process::Run;
use crate::provider::Cluster;
use crate::wait;

pub const READINESS_PROBE: &[&str] = &["get", "--raw=/readyz", "--request-timeout=20s"];
const RECORD: &str = "control-plane.json";
/// A copy of the xtask, since cargo may replace the original at any time.
const XTASK: &str = "xtask";

pub fn sandbox(cluster: &Local) -> Result<Sandbox> {
    Sandbox::find(&cluster.state.path(RECORD), cluster.programs.search_path())
        .context("the local cluster is not running")
}

pub fn start(cluster: &Local) -> Result<()> {
    let state = &cluster.state;
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let credentials = credentials::create(cluster, listener.local_addr()?)?;
    // By now `cargo test` may have replaced the file that this process was started from.
    fs::copy("/proc/self/exe", state.path(XTASK)).context("cannot copy the xtask")?;

    let (search_path, log) = (cluster.programs.search_path(), state.open_log("sandbox")?);
    let sandbox = Sandbox::create(None, &state.path(RECORD), search_path, log)?;
    sandbox.run("hostname control-plane")?;
    cluster.network().create_bridge(&sandbox)?;

    let control_plane = ControlPlane { cluster, sandbox, credentials };
    control_plane.start_etcd()?;
    control_plane.start_api_server()?;
    control_plane.own_daemon("relay")?.stdin(OwnedFd::from(listener)).run()?;
    let kubectl = cluster.kubectl()?;
    wait::until("the API server", PATIENCE, || kubectl.command(READINESS_PROBE).run_quietly())?;

    control_plane.start_controllers()?;
    control_plane.start_dns()?;
    kubectl.apply(&volumes::storage_classes())?;
    control_plane.own_daemon("volumes")?.arg(state.folder()).arg(kubectl.context).run()
}

struct ControlPlane<'a> {
    cluster: &'a Local,
    sandbox: Sandbox,
    credentials: Credentials,
}

impl ControlPlane<'_> {
    fn daemon(&self, program: &str) -> Result<Command> {
        let mut command = self.sandbox.daemon(self.cluster.state.open_log(program)?)?;
        command.arg(program);
        Ok(command)
    }

    fn own_daemon(&self, name: &str) -> Result<Command> {
        let mut command = self.sandbox.daemon(self.cluster.state.open_log(name)?)?;
        command.arg(self.cluster.state.path(XTASK)).args(["local-daemon", name]);
        Ok(command)
    }

    fn start_etcd(&self) -> Result<()> {
        // The cluster never outlives a reboot, so syncing would only cost time.
        self.daemon("etcd")?
            .args(["--unsafe-no-fsync", "--data-dir"])
            .arg(self.cluster.state.path("etcd"))
            .run()
    }

    fn start_api_server(&self) -> Result<()> {
        let (state, credentials) = (&self.cluster.state, &self.credentials);
        // Shows exactly which calls an operator makes.
        let audit_policy = json!({
            "apiVersion": "audit.k8s.io/v1",
            "kind": "Policy",
            "omitStages": ["RequestReceived"],
            "rules": [{"level": "Metadata", "userGroups": ["system:serviceaccounts"]}],
        });
        let audit_policy = state.write("audit.json", audit_policy.to_string())?;
        let issuer =
            format!("https://kubernetes.default.svc.{}", self.cluster.purpose.dns_domain());
        let network = self.cluster.network();
        self.daemon("kube-apiserver")?
            .args(["--etcd-servers", "http://127.0.0.1:2379"])
            .args(["--advertise-address", &network.control_plane().to_string()])
            .args(["--secure-port", &API_PORT.to_string()])
            .args(["--service-cluster-ip-range", network.service_range()])
            .args(["--kubelet-preferred-address-types", "InternalIP"])
            .args(["--authorization-mode", "RBAC"])
            // Some distributions turn this on, and it asks more of an operator's RBAC.
            .args(["--enable-admission-plugins", "OwnerReferencesPermissionEnforcement"])
            .args(["--service-account-issuer", &issuer])
            .args(flag("--service-account-key-file", &credentials.service_account_public_key))
            .args(flag("--service-account-signing-key-file", &credentials.service_account_key))
            .args(flag("--tls-cert-file", &credentials.server_certificate))
            .args(flag("--tls-private-key-file", &credentials.server_key))
            .args(flag("--token-auth-file", &credentials.tokens))
            .args(flag("--audit-policy-file", &audit_policy))
            .args(flag("--audit-log-path", &state.logs().join("audit.jsonl")))
            .run()
    }

    fn start_controllers(&self) -> Result<()> {
        let (state, credentials) = (&self.cluster.state, &self.credentials);
        let controller = |program| -> Result<Command> {
            let mut command = self.daemon(program)?;
            command.args(flag("--kubeconfig", &state.inner_kubeconfig()));
            command.args(["--leader-elect=false", "--secure-port=0"]);
            Ok(command)
        };
        controller("kube-scheduler")?.run()?;
        controller("kube-controller-manager")?
            // All controllers share one client here, so it needs a larger allowance.
            .args(["--kube-api-qps=200", "--kube-api-burst=400"])
            .args(flag("--service-account-private-key-file", &credentials.service_account_key))
            .args(flag("--root-ca-file", &credentials.authority))
            // It would create the default folder on the host.
            .args(flag("--flex-volume-plugin-dir", &state.path("flex")))
            .run()
    }

    fn start_dns(&self) -> Result<()> {
        let (state, purpose) = (&self.cluster.state, self.cluster.purpose);
        let (domain, context) = (purpose.dns_domain(), purpose.cluster_name());
        let (kubeconfig, address) =
            (state.inner_kubeconfig(), self.cluster.network().control_plane());
        let corefile = format!(
            ".:53 {{
                bind {address}
                cache 30
                kubernetes {domain} in-addr.arpa ip6.arpa {{
                    kubeconfig {kubeconfig:?} {context}
                    pods insecure
                }}
            }}\n"
        );
        self.daemon("coredns")?.arg("-conf").arg(state.write("Corefile", corefile)?).run()?;

        // The host's resolver is out of reach. Nodes inherit this mount.
        let resolver = format!("nameserver {address}\nsearch svc.{domain} {domain}\n");
        let resolver = state.write("resolv.conf", resolver)?;
        self.sandbox.bind(&resolver, "/etc/resolv.conf")
    }
}

fn flag<'a>(name: &'a str, value: &'a impl AsRef<OsStr>) -> [&'a OsStr; 2] {
    [name.as_ref(), value.as_ref()]
}
