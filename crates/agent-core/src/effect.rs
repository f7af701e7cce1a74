//! What an agent has its driver do.
//!
//! At most one request to the server is open at a time, and one to its peers. A later one replaces it.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use valkey_topology::{Failover, NodeId, NodeView};

use crate::config::Values;
use crate::data_files::FileKind;
use crate::peers::Survey;
use crate::start::Start;

#[derive(Debug)]
pub enum Effect {
    /// Writes [`Agent::persisted`](crate::Agent::persisted) to disk, before the next effect.
    SaveState,
    /// Notes, for as long as the pod lasts, that a server in it has been primary.
    MarkWasPrimary,
    /// Moves data files out of the server's way, and deletes none.
    SetAside(&'static [FileKind]),
    /// Deletes what a server that was killed in a full sync had received.
    DiscardUnfinishedSyncs,
    DiscardSnapshot,
    /// Mends `nodes.conf` if it is unreadable or missing, or if the server has `refused` it.
    MendNodesFile {
        refused: bool,
    },
    /// Takes the peers' addresses out of `nodes.conf`.
    ForgetAddresses,
    /// Takes the markers of open slots out of `nodes.conf`.
    CloseOpenSlots,
    /// Makes the server start with a new node ID.
    DiscardNodesFile,
    /// Answered by [`Event::VolumeInspected`](crate::Event::VolumeInspected).
    InspectVolume,

    /// Answered by [`Event::Surveyed`](crate::Event::Surveyed).
    Survey(Survey),
    /// Answered by [`Event::PeerAnswered`](crate::Event::PeerAnswered).
    AskPeer(IpAddr),
    /// Answered by [`Event::PromotionEnded`](crate::Event::PromotionEnded).
    Promote(Promotion),

    StartServer(ServerStart),
    /// Answered by [`Event::ServerReplied`](crate::Event::ServerReplied).
    AskServer(Request),
    /// SIGTERM. The server pauses writes, lets its replicas catch up, and flushes its files.
    TerminateServer,
    KillServer,
    /// Ends the agent, with a failure if there is a cause.
    Exit(Option<String>),
}

/// The default is that of a server with no restrictions.
#[derive(Debug, Default)]
pub struct ServerStart {
    /// The rule that allows it.
    pub rule: Start,
    /// These go after the user's settings.
    pub settings: Values,
    /// These go before them.
    pub defaults: Values,
    pub serves_replicas: bool,
    /// Whether it starts read-only, as the replica of an address where nothing listens.
    pub is_detached_replica: bool,
}

#[derive(Debug)]
pub enum Request {
    /// The only one that is answered by a view.
    Observe,
    Configure(Values),
    /// Brings the server's users and credentials up to date.
    LoadAccess {
        view: Arc<NodeView>,
        serves_replicas: bool,
        may_sync_from_source: bool,
    },
    Meet(IpAddr),
    /// `BGSAVE`. It is answered with `Failed` while another fork is at work.
    SaveSnapshot,
}

/// Asks a replica to replace this node, and waits for it to do so.
#[derive(Clone, Copy, Debug)]
pub struct Promotion {
    pub replica: IpAddr,
    pub how: Failover,
    pub time_limit: Duration,
    pub(crate) primary: NodeId,
}

impl Promotion {
    /// Check this on the connection that sends the command, because addresses are reused.
    pub fn is_fit(&self, replica: &NodeView) -> bool {
        replica.follows() == Some(self.primary) && replica.info.is_synced_replica()
    }
}
