//! What the operator and the agent in each Valkey pod agree on.
//!
//! Upgrading the operator restarts no pod, so a new operator talks to old agents for a long time.
//! Everything here only grows: readers ignore fields that they do not know, and new fields have defaults.
//!
//! That promise is about what is sent and stored. The Rust API is public only for the other crates of
//! valkey-operator, and may change in any release.

mod config;
mod data_state;
mod digest;
pub mod job;
mod known_primary;
mod member;
mod settings;
mod status;
pub mod timing;
mod trouble;

pub use config::{
    External, FORMAT, NodeConfig, Sentinel, Source, SourceSentinel, Tls, server_name, source_name,
};
pub use data_state::DataState;
pub use digest::digest;
pub use known_primary::{KnownPrimary, Roles};
pub use member::{MemberId, PodIdentity};
pub use settings::{DryRun, DryRunRequest, Outcome, Settings, quote};
pub use status::{
    AGENT_VERSION, AgentStatus, Command, DiskUsage, Notice, Phase, PromotionKind, Served,
    SourceStatus, Tenure,
};
pub use trouble::{Kill, KillCause, MemoryPressure, Stall};

pub mod port {
    /// Plaintext, for clients only.
    pub const CLIENT: u16 = 6379;
    /// Clients, replication, the operator and the agents.
    pub const TLS: u16 = 6380;
    /// The kubelet's probes.
    pub const PROBES: u16 = 6381;
    /// The agent's status, for the operator and other agents. Commands need the operator's certificate.
    pub const AGENT: u16 = 6382;
    pub const BUS: u16 = 16379;
    /// A Job answers any connection with its progress: for a backup, one byte with the percentage.
    pub const PROGRESS: u16 = 6383;
    /// On loopback: a Job that serves a folder to the plugin.
    pub const FILES: u16 = 6384;
    pub const EXPORTER: u16 = 9121;
    /// Sentinel clients, with TLS or without.
    pub const SENTINEL: u16 = 26379;

    /// In Replication mode there is no bus, and a former primary's agent forwards its clients.
    pub fn between_members(is_replication_mode: bool) -> [u16; 3] {
        [TLS, AGENT, if is_replication_mode { CLIENT } else { BUS }]
    }
}

pub mod path {
    pub const DATA: &str = "/data";
    /// Holds the files of [`file`](crate::file).
    pub const CONFIG: &str = "/etc/valkey";
    /// In memory, because the files that the agent writes here hold passwords.
    pub const RUN: &str = "/run/valkey";
    /// Where init containers put the agent, and modules that the server's image lacks.
    pub const AGENT: &str = "/agent";
    pub const AGENT_PROGRAM: &str = "valkey-agent";
}

/// Files under [`path::CONFIG`].
pub mod file {
    /// A [`NodeConfig`](crate::NodeConfig).
    pub const NODE_CONFIG: &str = "node.json";
    /// The [`Settings`](crate::Settings) to start with.
    pub const SETTINGS: &str = "settings.conf";
    /// Every user but the shard's replication user, whose rights the agent changes as it goes.
    pub const USERS: &str = "users.acl";
    /// The same for Valkey 9 and later. Valkey 8 refuses a file that names commands it lacks.
    pub const USERS_9: &str = "users-9.acl";
    pub const CA: &str = "ca.crt";
    pub const CERTIFICATE: &str = "tls.crt";
    pub const KEY: &str = "tls.key";
    pub const AGENT_PASSWORD: &str = "agent-password";
    pub const REPLICATION_PASSWORD: &str = "replication-password";
}

pub mod env {
    pub const POD_NAME: &str = "POD_NAME";
    pub const POD_NAMESPACE: &str = "POD_NAMESPACE";
    pub const POD_UID: &str = "POD_UID";
    pub const POD_IP: &str = "POD_IP";
    /// Set when the data folder outlives the pod.
    pub const PERSISTENT: &str = "AGENT_PERSISTENT";
    /// Set when the exporter listens on loopback, and the agent is to serve its page.
    pub const SERVES_METRICS: &str = "AGENT_SERVES_METRICS";
    pub const GRACE_SECONDS: &str = "AGENT_GRACE_SECONDS";
    /// The memory limit, or the node's memory.
    pub const MEMORY_BYTES: &str = "AGENT_MEMORY_BYTES";
}

pub mod route {
    pub const LIVE: &str = "/livez";
    pub const READY: &str = "/readyz";
    pub const METRICS: &str = "/metrics";
    pub const STATUS: &str = "/v1/status";
    pub const COMMAND: &str = "/v1/command";
    pub const SETTINGS: &str = "/v1/settings";
    pub const NOTICE: &str = "/v1/notice";
}

pub mod user {
    /// Whether this is one of the users below, and not a client's.
    pub fn is_internal(name: &str) -> bool {
        [OPERATOR, AGENT, JOB, EXPORTER].contains(&name) || is_replication(name)
    }

    pub fn is_replication(name: &str) -> bool {
        name.starts_with(REPLICATION_PREFIX)
    }

    pub const DEFAULT: &str = "default";
    pub const OPERATOR: &str = "_operator";
    pub const AGENT: &str = "_agent";
    pub const JOB: &str = "_backup";
    pub const EXPORTER: &str = "_metrics";
    const REPLICATION_PREFIX: &str = "_repl-";

    /// Each shard has its own, so that a replica that dials a reused address cannot copy another shard.
    pub fn replication(shard: u16) -> String {
        format!("{REPLICATION_PREFIX}{shard}")
    }
}

/// The name in the operator's client certificate. No pod holds a certificate with it.
pub const OPERATOR_NAME: &str = "operator.valkey-operator.rs";

/// The operator and agents offer this protocol in their TLS handshakes. An agent that forwards its
/// pod's clients to the primary lets such a connection through to the pod's own server.
pub const DIRECT_ALPN: &[u8] = b"valkey-operator";

/// An agent waits for this stream, which is never written, so that its server closes the fence on time.
pub const FENCE_KEY: &str = "valkey-operator:fence";

/// The file mode creation mask of servers and Jobs. A sidecar in the pod's group may read their files.
pub const UMASK: u32 = 0o027;

/// Starts the termination message of an agent that cannot write its data folder.
pub const NOT_WRITABLE: &str = "cannot write to the data volume";
