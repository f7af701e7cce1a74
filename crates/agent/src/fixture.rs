//! A pod's folders, for tests.

use std::fs;
use std::net::Ipv4Addr;
use std::os::unix::fs::symlink;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use tempfile::TempDir;
use valkey_operator_contract::{FORMAT, NodeConfig, PodIdentity, file, server_name, user};
use valkey_operator_pki::{Authority, Usage};

use crate::pod::Pod;

pub struct Sandbox {
    pub pod: Pod,
    root: TempDir,
}

impl Sandbox {
    pub fn new() -> Result<Self> {
        let root = TempDir::new()?;
        let pod = Pod {
            identity: PodIdentity { name: "db-0-0".to_owned(), uid: "uid".to_owned() },
            ip: Ipv4Addr::LOCALHOST.into(),
            namespace: Some("shop".to_owned()),
            persistent: false,
            serves_metrics: false,
            grace: Duration::ZERO,
            memory_bytes: 1 << 30,
            server: "valkey-server".into(),
            data: root.path().to_owned(),
            config: root.path().join("config"),
            run: root.path().to_owned(),
            cgroup: root.path().to_owned(),
        };
        Ok(Self { pod, root })
    }

    /// Swaps all files at once, as the kubelet does. The CA is new, and each password is the revision.
    pub fn mount(&self, revision: u32) -> Result<()> {
        self.mount_with(revision, |_| ())
    }

    pub fn mount_with(&self, revision: u32, edit: impl Fn(&mut NodeConfig)) -> Result<()> {
        let (revision, now) = (revision.to_string(), SystemTime::now());
        let mut config = NodeConfig {
            format: FORMAT,
            revision: revision.clone(),
            cluster: "db".to_owned(),
            server_name: server_name("db", "shop"),
            ..NodeConfig::default()
        };
        edit(&mut config);
        let authority = Authority::generate(&revision, now)?;
        let node = authority.issue(std::slice::from_ref(&config.server_name), Usage::Node, now)?;
        let users = format!("user {} on >{revision} +@all\n", user::AGENT);
        let folder = self.root.path().join(&revision);
        fs::create_dir(&folder)?;
        for (name, text) in [
            (file::NODE_CONFIG, &serde_json::to_string(&config)?),
            (file::CA, &authority.0.certificate),
            (file::CERTIFICATE, &node.certificate),
            (file::KEY, &node.key),
            (file::USERS, &users),
            (file::USERS_9, &users),
            (file::AGENT_PASSWORD, &revision),
            (file::REPLICATION_PASSWORD, &revision),
        ] {
            fs::write(folder.join(name), text)?;
        }
        let link = self.root.path().join("next");
        symlink(folder, &link)?;
        Ok(fs::rename(link, &self.pod.config)?)
    }
}
