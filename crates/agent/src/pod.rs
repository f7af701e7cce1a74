use std::net::IpAddr;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use anyhow::{Context, Result};
use valkey_operator_contract::{PodIdentity, env, path};

/// Moves every path under this folder, for running an agent outside a pod.
const ROOT: &str = "AGENT_ROOT";

/// What is fixed for the life of the pod.
pub struct Pod {
    pub identity: PodIdentity,
    pub namespace: Option<String>,
    pub ip: IpAddr,
    pub persistent: bool,
    pub serves_metrics: bool,
    pub grace: Duration,
    pub memory_bytes: u64,
    /// Valkey's program.
    pub server: PathBuf,
    pub data: PathBuf,
    pub config: PathBuf,
    /// In memory.
    pub run: PathBuf,
    /// The container's own.
    pub cgroup: PathBuf,
}

impl Pod {
    pub fn from_environment() -> Result<Self> {
        let root = std::env::var(ROOT).unwrap_or_default();
        let rooted = |path: &str| PathBuf::from(format!("{root}{path}"));
        Ok(Self {
            identity: PodIdentity { name: variable(env::POD_NAME)?, uid: variable(env::POD_UID)? },
            namespace: variable(env::POD_NAMESPACE).ok(),
            ip: variable(env::POD_IP)?,
            persistent: variable(env::PERSISTENT).unwrap_or(false),
            serves_metrics: variable(env::SERVES_METRICS).unwrap_or(false),
            grace: Duration::from_secs(variable(env::GRACE_SECONDS)?),
            memory_bytes: variable(env::MEMORY_BYTES)?,
            server: "valkey-server".into(),
            data: rooted(path::DATA),
            config: rooted(path::CONFIG),
            run: rooted(path::RUN),
            cgroup: rooted("/sys/fs/cgroup"),
        })
    }

    pub fn server_config_file(&self) -> PathBuf {
        self.run.join(self.identity.config_file_name())
    }

    /// For the server that settings are tried on.
    pub fn scratch_folder(&self) -> PathBuf {
        self.run.join("scratch")
    }

    /// Exists once a server in this pod has been primary.
    pub fn was_primary_marker(&self) -> PathBuf {
        self.run.join("has-led")
    }

    pub fn acl_file(&self) -> PathBuf {
        self.run.join("users.acl")
    }
}

fn variable<T: FromStr>(name: &str) -> Result<T> {
    std::env::var(name)
        .ok()
        .and_then(|text| text.parse().ok())
        .with_context(|| format!("{name} is unset or invalid"))
}
