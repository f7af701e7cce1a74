//! Servers with cluster mode off, in the terms of a cluster of one shard.
//!
//! A primary owns every slot. A replica knows its primary only by address, so an address is an ID.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Address, ClusterNodes, Info, Liveness, NodeEntry, NodeId, NodeView, Role, SlotSet};

/// Valkey abandons `CLUSTER FAILOVER` after this long, and [`RoleChange::Switchover`] asks for the same.
pub const SWITCHOVER_TIMEOUT: Duration = Duration::from_secs(5);

/// A host and a port to replicate from.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Endpoint {
    pub host: String,
    pub port: u16,
}

/// One change to the role of a server with cluster mode off.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum RoleChange {
    /// Become primary, without asking the present one.
    Promote,
    /// Copy from there. The server's own data is replaced.
    Follow(Endpoint),
    /// Pause writes until this replica has caught up, then swap roles with it. Nothing is lost.
    Switchover(SocketAddr),
    /// A switchover to a replica that froze after catching up never ends by itself.
    AbortSwitchover,
}

impl Endpoint {
    /// Nothing listens here, so a replica of it keeps its data, takes no writes and lets no replica sync.
    pub fn nowhere() -> Self {
        SocketAddr::from((Ipv4Addr::LOCALHOST, 1)).into()
    }

    pub fn ip(&self) -> Option<IpAddr> {
        self.host.parse().ok()
    }
}

impl From<SocketAddr> for Endpoint {
    fn from(address: SocketAddr) -> Self {
        Self { host: address.ip().to_string(), port: address.port() }
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.ip() {
            Some(ip) => SocketAddr::new(ip, self.port).fmt(f),
            None => write!(f, "{}:{}", self.host, self.port),
        }
    }
}

impl RoleChange {
    /// The command and its arguments.
    pub fn command(&self) -> (&'static str, Vec<String>) {
        let words = |words: &[&str]| words.iter().map(ToString::to_string).collect();
        match self {
            // The old name is counted apart in `INFO`, which tells a promotion from a change of primary.
            Self::Promote => ("SLAVEOF", words(&["NO", "ONE"])),
            Self::Follow(source) => ("REPLICAOF", words(&[&source.host, &source.port.to_string()])),
            Self::Switchover(candidate) => (
                "FAILOVER",
                words(&[
                    "TO",
                    &candidate.ip().to_string(),
                    &candidate.port().to_string(),
                    "TIMEOUT",
                    &SWITCHOVER_TIMEOUT.as_millis().to_string(),
                ]),
            ),
            Self::AbortSwitchover => ("FAILOVER", words(&["ABORT"])),
        }
    }
}

impl fmt::Display for RoleChange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (command, arguments) = self.command();
        write!(f, "{command} {}", arguments.join(" "))
    }
}

impl NodeView {
    /// For a server whose [`Info::standalone`] is set.
    pub fn standalone(ip: IpAddr, info: Info) -> Self {
        let entry = |ip, role| NodeEntry {
            id: NodeId::of_address(ip),
            address: Address { ip: Some(ip), ..Address::default() },
            role,
            liveness: Liveness::Alive,
            connected: true,
            answered_ms: 0,
            epoch: 0,
            slots: if role == Role::Primary { SlotSet::all() } else { SlotSet::default() },
            open_slots: Vec::new(),
        };
        let source = info.source.as_ref().filter(|source| **source != Endpoint::nowhere());
        let primary = source.map(|source| {
            entry(source.ip().unwrap_or(Ipv4Addr::UNSPECIFIED.into()), Role::Primary)
        });
        let role = match info.upstream {
            Some(_) => Role::Replica(primary.as_ref().map(|primary| primary.id)),
            None => Role::Primary,
        };
        Self::new(ip, info, ClusterNodes::new(entry(ip, role), primary.into_iter().collect()))
    }

    /// Whether a full copy is being transferred to this replica, or loaded.
    pub fn is_copying(&self) -> bool {
        self.info.loading.is_some() || self.info.upstream.is_some_and(|link| link.syncing)
    }

    /// A replica of nobody.
    pub fn is_detached(&self) -> bool {
        self.myself().role == Role::Replica(None)
    }
}
