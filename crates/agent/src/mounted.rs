use std::fs;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use valkey_operator_client::Access;
use valkey_operator_contract::{DIRECT_ALPN, FORMAT, MemberId, NodeConfig, file, user};
use valkey_operator_pki::{Identity, pinning_client_config, server_config};
use valkey_operator_sentinel::Logins;

use crate::pod::Pod;

/// One revision of the files that the operator mounts into the pod.
pub struct Mounted {
    pub config: Arc<NodeConfig>,
    pub me: MemberId,
    pub users: String,
    pub users_9: String,
    pub replication_password: String,
    /// To this pod's server and to its peers.
    pub access: Access,
    pub identity: Identity,
    pub ca: String,
    pub tls_server: Arc<rustls::ServerConfig>,
    /// For the Sentinel endpoint, like the next.
    pub tls_for_clients: Option<Arc<rustls::ServerConfig>>,
    pub logins: Logins,
}

impl Mounted {
    /// The kubelet may swap the files while they are read, and then they are read again.
    pub fn read(pod: &Pod) -> Result<Self> {
        loop {
            let config = node_config(pod)?;
            let revision = config.revision.clone();
            let mounted = Self::read_rest(pod, config);
            if node_config(pod)?.revision == revision {
                return mounted;
            }
        }
    }

    fn read_rest(pod: &Pod, config: NodeConfig) -> Result<Self> {
        let ca = text(pod, file::CA)?;
        let identity =
            Identity { certificate: text(pod, file::CERTIFICATE)?, key: text(pod, file::KEY)? };
        let mut tls = pinning_client_config(&ca, &identity, &config.tls.pins)?;
        tls.alpn_protocols = vec![DIRECT_ALPN.to_vec()];
        let users = text(pod, file::USERS)?;
        Ok(Self {
            me: MemberId::from_pod_name(&config.cluster, &pod.identity.name)
                .context("the pod's name is not a member's")?,
            users_9: text(pod, file::USERS_9)?,
            replication_password: text(pod, file::REPLICATION_PASSWORD)?,
            access: Access {
                login: Some((user::AGENT.to_owned(), text(pod, file::AGENT_PASSWORD)?)),
                tls: Some((tls.into(), config.server_name.clone())),
            },
            tls_server: server_config(Some(&ca), &identity)?.into(),
            tls_for_clients: tls_for_clients(&config, &ca, &identity),
            logins: Logins::from_acl_file(&users),
            users,
            identity,
            ca,
            config: Arc::new(config),
        })
    }

    pub fn newer(&self, pod: &Pod) -> Result<Option<Self>> {
        (node_config(pod)?.revision != self.config.revision).then(|| Self::read(pod)).transpose()
    }
}

/// It shows and demands the same certificates as the server.
fn tls_for_clients(
    config: &NodeConfig,
    ca: &str,
    own: &Identity,
) -> Option<Arc<rustls::ServerConfig>> {
    config.sentinel.as_ref()?;
    let supplied =
        config.tls.identity.clone().map(|(certificate, key)| Identity { certificate, key });
    let client_ca = config.tls.client_ca.as_ref().map(|of_clients| format!("{ca}{of_clients}"));
    server_config(client_ca.as_deref(), supplied.as_ref().unwrap_or(own))
        .inspect_err(|error| tracing::warn!("the Sentinel endpoint has no TLS: {error}"))
        .ok()
        .map(Arc::new)
}

fn node_config(pod: &Pod) -> Result<NodeConfig> {
    let config: NodeConfig =
        serde_json::from_str(&text(pod, file::NODE_CONFIG)?).context(file::NODE_CONFIG)?;
    ensure!(
        config.format <= FORMAT,
        "{} has format {}; this agent reads up to {FORMAT}",
        file::NODE_CONFIG,
        config.format
    );
    Ok(config)
}

pub fn text(pod: &Pod, name: &str) -> Result<String> {
    let path = pod.config.join(name);
    fs::read_to_string(&path).with_context(|| format!("cannot read {}", path.display()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixture::Sandbox;

    #[test]
    fn files_that_are_being_swapped_are_never_mixed() -> Result<()> {
        let sandbox = Sandbox::new()?;
        sandbox.mount(0)?;
        std::thread::scope(|scope| {
            let kubelet = scope.spawn(|| (1..200).try_for_each(|next| sandbox.mount(next)));
            while !kubelet.is_finished() {
                let mounted = Mounted::read(&sandbox.pod)?;
                assert_eq!(mounted.replication_password, mounted.config.revision);
            }
            kubelet.join().unwrap()
        })
    }
}
