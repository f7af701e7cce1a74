//! Keys, certificates and kubeconfigs. Every component and the user share one administrator's token.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;
use serde_json::json;

use super::{Local, SIGNATURE};
use crate::files;
use crate::process::Run;

const CURVE: &str = "-pkeyopt ec_paramgen_curve:P-256";

pub struct Credentials {
    pub authority: PathBuf,
    pub server_certificate: PathBuf,
    pub server_key: PathBuf,
    pub service_account_key: PathBuf,
    pub service_account_public_key: PathBuf,
    pub tokens: PathBuf,
}

/// Also writes two kubeconfigs: one for use inside, and one that goes through `relay`.
pub fn create(cluster: &Local, relay: SocketAddr) -> Result<Credentials> {
    let (state, folder) = (&cluster.state, cluster.state.path("pki"));
    files::create_folder(&folder)?;
    let openssl =
        |line: &str| Command::new("openssl").current_dir(&folder).args(line.split(' ')).read();

    let certify = format!("req -x509 -days 3650 -noenc -newkey ec {CURVE}");
    openssl(&format!("{certify} -subj /CN=local-cluster-authority -keyout ca.key -out ca.crt"))?;
    let network = cluster.network();
    let (control_plane, api_service) = (network.control_plane(), network.api_service());
    let (localhost, domain) = (Ipv4Addr::LOCALHOST, cluster.purpose.dns_domain());
    openssl(&format!(
        "{certify} -subj /CN=kube-apiserver -keyout server.key -out server.crt -CA ca.crt \
         -CAkey ca.key -addext basicConstraints=critical,CA:FALSE \
         -addext subjectAltName=IP:{localhost},IP:{control_plane},IP:{api_service},\
         DNS:kubernetes.default.svc,DNS:kubernetes.default.svc.{domain}"
    ))?;
    openssl(&format!("genpkey -algorithm EC {CURVE} -out sa.key"))?;
    openssl("pkey -in sa.key -pubout -out sa.pub")?;
    let token = openssl("rand -hex 32")?.trim().to_owned();

    let credentials = Credentials {
        authority: folder.join("ca.crt"),
        server_certificate: folder.join("server.crt"),
        server_key: folder.join("server.key"),
        service_account_key: folder.join("sa.key"),
        service_account_public_key: folder.join("sa.pub"),
        tokens: state.write("pki/tokens.csv", format!("{token},admin,admin,system:masters\n"))?,
    };

    let name = cluster.purpose.cluster_name();
    for (path, address) in
        [(state.inner_kubeconfig(), network.api_server()), (state.host_kubeconfig(), relay)]
    {
        let entry = json!({
            "server": format!("https://{address}"),
            "certificate-authority": credentials.authority,
            "extensions": [{"name": "cluster_info", "extension": {"provider": SIGNATURE}}],
        });
        let kubeconfig = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": name,
            "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
            "users": [{"name": name, "user": {"token": token}}],
            "clusters": [{"name": name, "cluster": entry}],
        });
        files::write(&path, format!("{kubeconfig:#}"))?;
        files::set_mode(&path, 0o600)?;
    }
    Ok(credentials)
}
