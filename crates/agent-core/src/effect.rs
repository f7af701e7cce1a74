//! What an agent has its driver do.
//!
//! At most one request to the server is open at a time, one [`Effect::AskSiblings`], and one other request to its peers. A later one replaces it.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use valkey_operator_contract::{KnownPrimary, Notice};
use valkey_topology::{Failover, NodeId, NodeView, Position, Slot};

use crate::config::Values;
use crate::data_files::FileKind;
use crate::forwarding::Route;
use crate::peers::Survey;
use crate::siblings::SiblingSurvey;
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

    /// Likewise.
    HandOver(HandOver),
    /// Answered by [`Event::SiblingsAnswered`](crate::Event::SiblingsAnswered).
    AskSiblings(SiblingSurvey),
    /// To the agent at this address. It gets no answer, and may be lost.
    Tell(IpAddr, Notice),
    /// Connections that were forwarded to another address are closed.
    RouteClients(Route),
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

#[derive(Clone, Debug)]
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
    /// Sets [`FENCE_OPEN`](crate::FENCE_OPEN), and has the server itself set [`FENCE_CLOSED`](crate::FENCE_CLOSED) at this time on the agent's clock.
    /// It replaces the last such request, with no instant in between.
    OpenFence {
        until: Duration,
    },
    PauseWrites(Duration),
    ResumeWrites,
    /// See [`stuck_clients`](crate::stuck_clients).
    DisconnectStuckClients,
    /// All but those of the operator, the agents and their like. The next is for those opened within this time.
    DisconnectClients,
    DisconnectNewcomers(Duration),
    /// In Replication mode, like the next.
    Follow(IpAddr),
    /// With a replica that has every write.
    SwapRoles(IpAddr),
    CloseImports(Vec<Slot>),
}

/// In Replication mode: tells a replica's agent that it is the successor, and goes on only if that agrees.
#[derive(Clone, Debug)]
pub struct HandOver {
    pub replica: IpAddr,
    pub known: KnownPrimary,
    /// What to wait for the replica to reach. With none the primary is dead, and the replica is promoted.
    pub position: Option<Position>,
    pub time_limit: Duration,
    pub(crate) primary: NodeId,
}

impl HandOver {
    /// As [`Promotion::is_fit`].
    pub fn is_fit(&self, replica: &NodeView) -> bool {
        is_synced_with(replica, self.primary)
    }

    pub fn is_done(&self, replica: &NodeView) -> bool {
        match &self.position {
            Some(ours) => replica.info.position.has_reached(ours),
            None => replica.owns_slots(),
        }
    }
}

fn is_synced_with(replica: &NodeView, primary: NodeId) -> bool {
    replica.follows() == Some(primary) && replica.info.is_synced_replica()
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
        is_synced_with(replica, self.primary)
    }
}
