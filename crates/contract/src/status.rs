use std::collections::BTreeMap;
use std::net::IpAddr;

use serde::{Deserialize, Serialize};
use valkey_topology::Endpoint;

use crate::{DataState, DryRun, Kill, KnownPrimary, MemberId, MemoryPressure, Stall};

/// Agents of the first release say nothing, which reads as 0. From 1 on they kill a server that is
/// stuck, hand over in Replication mode, and know every [`Command`].
pub const AGENT_VERSION: u32 = 1;

/// What an agent says of itself.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct AgentStatus {
    pub version: u32,
    pub pod_uid: String,
    pub member: Option<MemberId>,
    /// Differs for each agent process, so that a command meant for an earlier one is void.
    pub boot: u64,
    /// The agent's monotonic clock, for a [`Command::RenewWriteLease`] to echo.
    pub clock_ms: u64,
    /// The [`NodeConfig::revision`](crate::NodeConfig::revision) in force.
    pub revision: String,
    /// The digest of the [`Settings`](crate::Settings) in force.
    pub settings: String,
    #[serde(rename = "trial")]
    pub dry_run: Option<DryRun>,
    pub phase: Phase,
    /// Why the server may not start, or why it ended if that was lately, in words for the user.
    pub detail: Option<String>,
    /// Whether the server runs and has not answered its agent for a while.
    pub hung: bool,
    /// Whether the server refuses its data files, so that starting it means setting them aside.
    pub damaged: bool,
    /// Whether the server was started without its append-only file, and has yet to replace that by a full sync.
    pub has_unloaded_files: bool,
    /// Whether the server before this one ended like that. An answer that was read a moment ago may be its.
    pub has_skipped_load_in_vain: bool,
    /// Whether replicas may copy from this server.
    #[serde(rename = "admitted")]
    pub serves_replicas: bool,
    /// Whether the server's role on disk may have passed to another member.
    #[serde(rename = "inDoubt")]
    pub role_unconfirmed: bool,
    /// Whether the server was primary, lost its data, and has started as a new node. It holds until that has synced.
    pub gave_up_slots: bool,
    pub tenure: Option<Tenure>,
    /// The ID of the last tenure in which the server took writes. It outlasts that tenure.
    pub last_writable_tenure: Option<String>,
    /// How long the current write lease still lasts.
    #[serde(rename = "grantLeftMs")]
    pub write_lease_left_ms: u64,
    pub disk: Option<DiskUsage>,
    /// Where damaged files were moved to, while they are still there.
    pub set_aside: Option<String>,
    /// Full syncs that this replica was seen to begin since it was last in sync.
    pub sync_attempts: u32,
    /// In Replication mode: what the server starts from, until it has been promoted or has synced.
    pub files: Option<DataState>,
    /// Whether a server that started now would start as primary in Replication mode.
    #[serde(rename = "solo")]
    pub single_pod: bool,
    pub source: Option<SourceStatus>,
    /// The unverified users that the server refused, and its words.
    pub refused_users: BTreeMap<String, String>,
    pub certificate: Option<Served>,
    pub stall: Option<Stall>,
    /// Whether the primary's agent has just said that its server is stalled, and not dead.
    pub hears_stalled_primary: bool,
    /// The ordinals of the shard's members whose server this agent reaches, and whose agent it does not.
    pub unreachable_agents: Vec<u8>,
    pub last_kill: Option<Kill>,
    /// Whether the server has the fence, open or closed.
    pub is_fenced: bool,
    /// How long the fence stays open on the agent's own evidence, whatever the operator grants.
    pub own_lease_left_ms: u64,
    pub known_primary: Option<KnownPrimary>,
    /// Whether the agent holds the client ports, and passes connections on to the primary until it is told to stop.
    pub forwards_clients: bool,
    /// The server's `maxclients`, if that has lately turned clients away.
    pub exhausted_client_limit: Option<u64>,
    pub memory_pressure: Option<MemoryPressure>,
    /// Whether the CPU limit has lately held the container back for most of the time.
    pub is_throttled: bool,
}

impl AgentStatus {
    pub fn is_of_first_release(&self) -> bool {
        self.version == 0
    }
}

/// The certificate that the server presented in a handshake.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Served {
    pub fingerprint: String,
    /// In seconds since 1970.
    pub expires: i64,
}

/// How a server that follows an outside primary gets on.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct SourceStatus {
    /// The source that this is about. It is asked before it is followed.
    pub endpoint: Option<Endpoint>,
    /// Why a copy of it would be wrong, whatever the link does.
    #[serde(rename = "misfit")]
    pub incompatibility: Option<String>,
    /// Whether only the copier can follow it, because it is a cluster or has a format that this server cannot read.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub needs_copier: bool,
    /// Absent if the source does not tell its offset.
    pub lag_bytes: Option<u64>,
    /// Why the link is down, if that is known.
    pub problem: Option<String>,
    /// Why the server keeps its keys and does not connect, until [`Command::Resync`].
    pub keeps_copy: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Phase {
    /// The server is not running, and the agent is working out whether it may.
    Deciding,
    /// The server is not running, because starting it could destroy a better copy.
    #[serde(rename = "Held")]
    StartBlocked,
    Running,
    Stopping,
    /// The server has ended for good. The agent stays for a while, for its peers or its former clients.
    Stopped,
    #[default]
    #[serde(other)]
    Unknown,
}

/// How a server came to be primary.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum PromotionKind {
    /// It was given slots while empty.
    #[serde(rename = "Founded")]
    Bootstrap,
    /// It restarted after a clean stop.
    #[serde(rename = "Resumed")]
    CleanRestart,
    /// It restarted after a crash, from files that may lack the last writes.
    #[serde(rename = "Recovered")]
    CrashRestart,
    /// It restarted with no data.
    #[serde(rename = "Emptied")]
    EmptyRestart,
    /// Its primary switched over.
    Switchover,
    /// The other primaries voted for it.
    Election,
    /// It was told to replace its primary.
    Takeover,
    /// It was cut off from the majority, together with a replica that has not been heard of since.
    /// That replica may have been elected meanwhile.
    #[serde(rename = "Interrupted")]
    Partitioned,
    #[serde(other)]
    Unknown,
}

/// One unbroken time of one server process as primary.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tenure {
    pub id: String,
    #[serde(rename = "accession")]
    pub promotion: PromotionKind,
    /// The replication ID of the data that it began with.
    pub continues: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct DiskUsage {
    pub used_bytes: u64,
    pub total_bytes: u64,
}

/// What the operator can tell an agent. Each names the [`AgentStatus`] that it answers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Command {
    /// No better copy exists, or its loss is accepted: let the server start.
    #[serde(rename = "release")]
    AllowStart { boot: u64, clock_ms: u64 },
    /// This server is its shard's rightful primary: let replicas copy from it.
    #[serde(rename = "admit")]
    ConfirmPrimary { boot: u64, clock_ms: u64 },
    /// Take writes with no replica, for a while counted from `clock_ms`.
    #[serde(rename = "grant")]
    RenewWriteLease { boot: u64, clock_ms: u64 },
    /// The loss of this server's keys is accepted: let its outside primary replace them.
    Resync { boot: u64, clock_ms: u64 },
    /// In Replication mode, like the next two: this is the operator's record.
    NotePrimary { boot: u64, clock_ms: u64, known: KnownPrimary },
    /// Hand over to the replica with this ordinal.
    SwitchOver { boot: u64, clock_ms: u64, candidate: u8 },
    /// The Service has led elsewhere for long enough that every node knows.
    StopForwarding { boot: u64, clock_ms: u64 },
    /// `maxclients` keeps the operator or a replica out: raise it for a moment.
    MakeRoom { boot: u64, clock_ms: u64 },
}

/// What an agent tells the other agents of its shard.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Notice {
    /// Its server is busy and not dead, so nobody is to replace it.
    Stalled { from: MemberId },
    /// The same of a server that was a replica when it last answered, and may have been promoted since.
    StalledReplica { ip: IpAddr },
    /// It is handing over, or has.
    Primary { known: KnownPrimary },
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::NodeConfig;

    #[test]
    fn a_status_from_another_version_is_read() {
        let status: AgentStatus =
            serde_json::from_str(r#"{"podUid": "u", "phase": "Dreaming", "later": 1}"#).unwrap();
        assert_eq!(status, AgentStatus { pod_uid: "u".into(), ..AgentStatus::default() });
    }

    #[test]
    fn commands_keep_their_wire_form() {
        let (boot, clock_ms) = (1, 2);
        let commands = [
            (Command::AllowStart { boot, clock_ms }, "release"),
            (Command::ConfirmPrimary { boot, clock_ms }, "admit"),
            (Command::RenewWriteLease { boot, clock_ms }, "grant"),
            (Command::Resync { boot, clock_ms }, "resync"),
        ];
        for (command, name) in commands {
            assert_eq!(json!(command), json!({name: {"boot": 1, "clockMs": 2}}));
        }
    }

    /// Readers ignore what they do not know, so a field that lost its name would fail in silence.
    #[test]
    fn every_name_in_a_status_of_the_first_release_is_still_read() {
        let kinds = [
            "Founded",
            "Resumed",
            "Recovered",
            "Emptied",
            "Switchover",
            "Election",
            "Takeover",
            "Interrupted",
        ];
        let files = [json!("Complete"), json!({"Good": null}), json!("Stale"), json!("Damaged")];
        for (kind, files) in kinds.into_iter().zip(files.iter().cycle()) {
            let old = json!({
                "podUid": "u", "boot": 1, "clockMs": 2, "revision": "r", "settings": "s", "phase": "Held",
                "trial": {"settings": "s", "outcome": "Live"}, "detail": "d", "hung": true, "damaged": true,
                "admitted": true, "inDoubt": true, "tenure": {"id": "t", "accession": kind, "continues": "c"},
                "grantLeftMs": 3, "disk": {"usedBytes": 4, "totalBytes": 5}, "setAside": "f", "syncAttempts": 6,
                "files": files, "solo": true, "refusedUsers": {"a": "b"}, "certificate": {"fingerprint": "p", "expires": 7},
                "source": {"endpoint": null, "misfit": "m", "lagBytes": 8, "problem": "p", "keepsCopy": null},
            });
            let mut expected = json!(AgentStatus::default());
            expected.as_object_mut().unwrap().extend(old.as_object().unwrap().clone());
            assert_eq!(json!(serde_json::from_value::<AgentStatus>(old).unwrap()), expected);
        }
    }

    #[test]
    fn agents_of_the_first_release_find_their_names_in_the_config() {
        let config = NodeConfig {
            replication_mode: true,
            single_pod: true,
            unverified_users: vec!["u".into()],
            ..NodeConfig::default()
        };
        let config = json!(config);
        assert_eq!(
            json!([config["standalone"], config["solo"], config["usersOnTrial"]]),
            json!([true, true, ["u"]])
        );
    }
}
