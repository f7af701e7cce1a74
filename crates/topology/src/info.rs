//! `INFO` and `CLUSTER INFO` replies.

use std::collections::HashMap;
use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::{Endpoint, ParseError};

/// The fields of `INFO` and `CLUSTER INFO` that decisions rest on.
///
/// Parse it from the sections in [`Info::SECTIONS`] followed by `CLUSTER INFO`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Info {
    pub version: Version,
    /// Changes with every start of the process.
    pub run_id: String,
    pub config_file: String,
    pub uptime_seconds: u64,
    /// The server's clock, in milliseconds since 1970.
    pub clock_ms: u64,
    /// How much of its data the server has read, in percent, while it is loading.
    pub loading: Option<u8>,
    /// The size of what it is loading, or 0 while that arrives over the network.
    #[serde(default)]
    pub loading_bytes: u64,
    /// How many keys it has read from the snapshot that it is loading, or last loaded.
    #[serde(default)]
    pub loaded_keys: u64,
    /// How many keys its fork has written, if one is at work.
    #[serde(default)]
    pub saved_keys: u64,
    pub keys: u64,
    pub position: Position,
    /// The history that the current one continues.
    pub previous_replication_id: String,
    /// Present on a replica.
    pub upstream: Option<Upstream>,
    /// Where a replica copies from.
    pub source: Option<Endpoint>,
    /// Whether cluster mode is off.
    pub standalone: bool,
    /// Whether a [`RoleChange::Switchover`](crate::RoleChange::Switchover) is under way.
    pub switching_over: bool,
    /// Replicas that are in sync and have answered within the last second or so.
    pub prompt_replicas: usize,
    /// Replicas that are waiting for or receiving a full copy.
    pub syncing_replicas: usize,
    /// Every replica that is connected.
    #[serde(default)]
    pub replicas: Vec<Replica>,
    /// How often a replica was granted a sync, in full or in part. A plain `SYNC` for a snapshot is not counted.
    pub sync_requests: u64,
    /// Present while `min-replicas-to-write` is in force: the replicas that count towards it.
    pub good_replicas: Option<u32>,
    /// Clients and replicas dropped because their output buffer overflowed.
    pub buffer_overflows: u64,
    #[serde(default)]
    pub clients: Clients,
    /// What counts against `maxmemory`.
    pub used_memory: u64,
    /// The part of that which holds keys, and so moves with them.
    pub data_memory: u64,
    /// 0 for no limit.
    pub max_memory: u64,
    /// Whether keys are dropped to stay under the limit.
    pub evicts: bool,
    /// Whether writes are refused for lack of memory.
    pub out_of_memory: bool,
    pub persistence: Persistence,
    /// Whether the node serves its slots.
    pub cluster_ok: bool,
    /// The highest epoch that the node has heard of.
    pub current_epoch: u64,
    /// How many nodes it knows, with itself and any that it is meeting.
    #[serde(default)]
    pub known_nodes: u64,
    /// How many slots have an owner that it does not suspect.
    #[serde(default)]
    pub served_slots: u64,
    /// How often this node was sent `CLUSTER FAILOVER` in any form, or a [`RoleChange::Promote`](crate::RoleChange::Promote).
    pub failover_requests: u64,
    /// How often this node asked its primary to pause for a coordinated failover.
    pub coordinated_failovers: u64,
    /// Whether this node has been either end of an atomic migration since it started.
    pub has_migrated: bool,
    /// Whether a module has not declared that it supports atomic migration, which Valkey then refuses.
    #[serde(default)]
    pub has_module_against_migration: bool,
}

/// A point in a replication history. Offsets compare only within one history.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position {
    pub replication_id: String,
    pub offset: u64,
}

impl Position {
    /// Whether this is `other`, or later in the same history.
    pub fn has_reached(&self, other: &Self) -> bool {
        self.replication_id == other.replication_id && self.offset >= other.offset
    }
}

/// What a primary knows of a replica that is connected to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Replica {
    pub ip: IpAddr,
    /// False until its full copy has been sent.
    pub online: bool,
    /// The last one that it has acknowledged.
    pub offset: u64,
    /// How long ago that was. Valkey subtracts whole seconds, so it can be up to one more.
    pub lag_seconds: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Clients {
    /// All that count against `maxclients`, which replicas and the cluster bus do too.
    pub connections: u64,
    pub limit: u64,
    /// How many connections the limit has turned away.
    pub rejected: u64,
}

impl Clients {
    pub fn is_at_limit(self) -> bool {
        self.limit > 0 && self.connections >= self.limit
    }
}

/// A replica's link to its primary.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Upstream {
    pub linked: bool,
    /// A full copy is being transferred.
    pub syncing: bool,
    /// False until the first sync since the process started or was demoted.
    pub has_synced: bool,
    /// How long ago anything came over the link.
    pub silent_seconds: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Persistence {
    pub aof: bool,
    #[serde(default)]
    pub aof_bytes: u64,
    /// A rewrite is running or due.
    pub rewriting: bool,
    /// Writes are refused because of the disk. `INFO` shows that only for the append-only file.
    /// After a failed snapshot it depends on the settings, and `PING` then answers `MISCONF`.
    pub failing: bool,
    /// The last snapshot failed, however long ago that was.
    pub snapshot_failed: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Version(pub u32, pub u32, pub u32);

impl Persistence {
    /// Whether the server's files are kept up to date, or would be at a shutdown.
    pub fn is_working(self) -> bool {
        !self.failing && (self.aof || !self.snapshot_failed)
    }
}

impl Version {
    /// Whether it has [`Operation::Migrate`](crate::Operation::Migrate).
    pub fn migrates_atomically(self) -> bool {
        self.0 >= 9
    }

    /// Whether a demoted cluster node redirects its blocked clients. Otherwise it answers them with an error.
    pub fn redirects_blocked_clients(self) -> bool {
        self.0 >= 9
    }

    /// Whether it can tell clients other ports than those that nodes use.
    pub fn announces_client_ports(self) -> bool {
        self.0 >= 9
    }

    /// Whether it can load what `writer` saves and sends.
    pub fn reads(self, writer: Self) -> bool {
        self >= writer.oldest_reader()
    }

    /// The first version with this one's format. 9.2 changed it, so any later minor version may too.
    pub fn oldest_reader(self) -> Self {
        if self < Self(9, 2, 0) { Self(self.0, 0, 0) } else { Self(self.0, self.1, 0) }
    }
}

impl Info {
    pub const SECTIONS: &[&str] = &[
        "server",
        "clients",
        "memory",
        "persistence",
        "stats",
        "replication",
        "modules",
        "commandstats",
        "cluster",
        "keyspace",
    ];

    /// Whether this node can be an end of an [`Operation::Migrate`](crate::Operation::Migrate).
    pub fn migrates_atomically(&self) -> bool {
        self.version.migrates_atomically() && !self.has_module_against_migration
    }

    /// Whether this replica holds everything that its primary had when it last heard from it.
    pub fn is_synced_replica(&self) -> bool {
        self.loading.is_none()
            && self.upstream.is_some_and(|upstream| upstream.has_synced && !upstream.syncing)
    }

    pub fn is_linked_replica(&self) -> bool {
        self.is_synced_replica() && self.upstream.is_some_and(|upstream| upstream.linked)
    }

    /// Whether this server's history is the one that `position` is in, or continues it.
    pub fn shares_history(&self, replication_id: &str) -> bool {
        self.position.replication_id == replication_id
            || self.previous_replication_id == replication_id
    }
}

impl FromStr for Info {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let fields =
            Fields(text.lines().filter_map(|line| line.trim_end().split_once(':')).collect());
        let used_memory =
            fields.number("used_memory").saturating_sub(fields.number("mem_not_counted_for_evict"));
        let max_memory = fields.number("maxmemory");
        let evicts = !fields.is("maxmemory_policy", "noeviction");
        let overhead = ["used_memory_startup", "mem_replication_backlog", "mem_clients_normal"];
        let replicas = || {
            fields
                .0
                .iter()
                .filter(|(name, value)| name.starts_with("slave") && value.contains("state="))
                .map(|(_, value)| *value)
        };
        let mut connected: Vec<_> = replicas().filter_map(replica).collect();
        connected.sort_by_key(|replica| (replica.ip, replica.offset));
        let databases = fields
            .0
            .iter()
            .filter(|(name, _)| name.strip_prefix("db").is_some_and(|n| n.parse::<u32>().is_ok()));
        let standalone = fields.is("cluster_enabled", "0");
        let psync = |name| attribute(fields.text("cmdstat_psync"), name);
        let promotion = if standalone { "cmdstat_slaveof" } else { "cmdstat_cluster|failover" };
        Ok(Self {
            version: fields.required("valkey_version")?.parse()?,
            run_id: fields.required("run_id")?.to_owned(),
            config_file: fields.text("config_file").to_owned(),
            uptime_seconds: fields.number("uptime_in_seconds"),
            clock_ms: fields.number("server_time_usec") / 1000,
            loading: fields.is("loading", "1").then(|| fields.percent("loading_loaded_perc")),
            loading_bytes: fields.number("loading_total_bytes"),
            loaded_keys: fields.number("rdb_last_load_keys_loaded"),
            saved_keys: fields.number("current_save_keys_processed"),
            keys: databases.map(|(_, value)| attribute(value, "keys")).fold(0, u64::saturating_add),
            position: Position {
                replication_id: fields.required("master_replid")?.to_owned(),
                offset: fields.number("master_repl_offset"),
            },
            previous_replication_id: fields.text("master_replid2").to_owned(),
            upstream: fields.is("role", "slave").then(|| Upstream {
                linked: fields.is("master_link_status", "up"),
                syncing: fields.is("master_sync_in_progress", "1"),
                has_synced: !fields.is("master_link_down_since_seconds", "-1"),
                silent_seconds: fields
                    .number("master_last_io_seconds_ago")
                    .max(fields.number("master_link_down_since_seconds")),
            }),
            source: fields
                .text("master_port")
                .parse()
                .ok()
                .map(|port| Endpoint { host: fields.text("master_host").to_owned(), port }),
            standalone,
            switching_over: !matches!(fields.text("master_failover_state"), "" | "no-failover"),
            prompt_replicas: replicas()
                .filter(|replica| {
                    replica.contains("state=online") && attribute(replica, "lag") <= 1
                })
                .count(),
            syncing_replicas: replicas()
                .filter(|replica| !replica.contains("state=online"))
                .count(),
            replicas: connected,
            clients: Clients {
                connections: ["connected_clients", "connected_slaves", "cluster_connections"]
                    .iter()
                    .map(|name| fields.number(name))
                    .fold(0, u64::saturating_add),
                limit: fields.number("maxclients"),
                rejected: fields.number("rejected_connections"),
            },
            sync_requests: psync("calls").saturating_sub(psync("failed_calls")),
            good_replicas: fields.text("min_slaves_good_slaves").parse().ok(),
            buffer_overflows: fields.number("client_output_buffer_limit_disconnections"),
            used_memory,
            data_memory: overhead
                .iter()
                .map(|name| fields.number(name))
                .fold(used_memory, u64::saturating_sub),
            max_memory,
            evicts,
            out_of_memory: max_memory > 0 && used_memory > max_memory && !evicts,
            persistence: Persistence {
                aof: fields.is("aof_enabled", "1"),
                aof_bytes: fields.number("aof_current_size"),
                rewriting: fields.is("aof_rewrite_in_progress", "1")
                    || fields.is("aof_rewrite_scheduled", "1"),
                failing: fields.is("aof_enabled", "1") && fields.is("aof_last_write_status", "err"),
                snapshot_failed: fields.is("rdb_last_bgsave_status", "err"),
            },
            cluster_ok: standalone || fields.is("cluster_state", "ok"),
            current_epoch: fields.number("cluster_current_epoch"),
            known_nodes: fields.number("cluster_known_nodes"),
            served_slots: fields.number("cluster_slots_ok"),
            failover_requests: attribute(fields.text(promotion), "calls"),
            coordinated_failovers: fields.number("cluster_stats_messages_mfstart_sent"),
            has_migrated: ["cmdstat_cluster|migrateslots", "cmdstat_cluster|syncslots"]
                .iter()
                .any(|name| fields.0.contains_key(name)),
            // Each module has a field of the same name.
            has_module_against_migration: text.lines().any(|line| {
                line.starts_with("module:") && !line.contains("handle-atomic-slot-migration")
            }),
        })
    }
}

struct Fields<'a>(HashMap<&'a str, &'a str>);

impl Fields<'_> {
    fn required(&self, name: &'static str) -> Result<&str, ParseError> {
        self.0.get(name).copied().ok_or_else(|| ParseError::new(name, "no such field in INFO"))
    }

    fn text(&self, name: &str) -> &str {
        self.0.get(name).copied().unwrap_or_default()
    }

    fn is(&self, name: &str, value: &str) -> bool {
        self.text(name) == value
    }

    /// Valkey leaves out counters that are still zero.
    fn number(&self, name: &str) -> u64 {
        self.text(name).parse().unwrap_or_default()
    }

    fn percent(&self, name: &str) -> u8 {
        self.text(name)
            .trim_end_matches('%')
            .parse::<f32>()
            .map_or(0, |percent| percent.min(100.0) as u8)
    }
}

fn replica(value: &str) -> Option<Replica> {
    Some(Replica {
        ip: value.split(',').find_map(|pair| pair.strip_prefix("ip="))?.parse().ok()?,
        online: value.contains("state=online"),
        offset: attribute(value, "offset"),
        lag_seconds: attribute(value, "lag"),
    })
}

/// Reads one number from a value such as `keys=3,expires=0`.
fn attribute(value: &str, name: &str) -> u64 {
    value
        .split(',')
        .find_map(|pair| pair.strip_prefix(name)?.strip_prefix('=')?.parse().ok())
        .unwrap_or_default()
}

impl FromStr for Version {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let mut numbers = text.split(['.', '-']).map(str::parse);
        match (numbers.next(), numbers.next(), numbers.next()) {
            (Some(Ok(major)), Some(Ok(minor)), Some(Ok(patch))) => Ok(Self(major, minor, patch)),
            _ => Err(ParseError::new("a version such as 9.1.0", text)),
        }
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{}", self.0, self.1, self.2)
    }
}
