use serde::{Deserialize, Serialize};
use valkey_topology::{NodeView, Position};

/// What a server's files are worth.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum DataState {
    /// Everything that the server had when it stopped on request. No replica has more.
    #[serde(rename = "Complete")]
    CleanShutdown,
    /// An append-only file after a crash, and the last position known to be in it.
    #[serde(rename = "Good")]
    CrashedAof(Option<Position>),
    /// No data, or an old snapshot.
    #[serde(rename = "Stale")]
    NoData,
    /// Data that the server refuses to load.
    Damaged,
}

impl DataState {
    /// Whether this looks like a server that was started without its append-only file. Only its agent knows.
    pub fn may_be_unloaded_by(server: &NodeView) -> bool {
        server.info.keys == 0 && !server.info.persistence.aof && !server.info.is_synced_replica()
    }

    /// Whether a replica of the server that wrote these files has as much as they do, or more.
    pub fn is_matched_by(&self, replica: &NodeView) -> bool {
        replica.info.is_synced_replica() && self.is_held_by(replica)
    }

    /// Whether that server has everything that these files have.
    pub fn is_held_by(&self, server: &NodeView) -> bool {
        match self {
            Self::CleanShutdown => false,
            Self::CrashedAof(Some(saved)) => server.info.position.has_reached(saved),
            Self::CrashedAof(None) | Self::NoData | Self::Damaged => true,
        }
    }
}
