//! What must happen before a server starts, so that it never overwrites a better copy.

use std::fmt;
use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use crate::guard::PromotionKind;
use crate::planner::best_copy;
use crate::{Failover, NodeEntry, NodeView, Position};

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

/// Another member of the shard.
#[derive(Clone, Debug)]
pub enum Peer {
    Answered(Box<NodeView>),
    /// Nothing listens there, so it has no live copy.
    Refused,
    /// It timed out, or has no address. It may have anything.
    Unknown,
}

#[derive(Clone, Debug)]
pub struct StartFacts<'a> {
    /// This node's own line in `nodes.conf`.
    pub myself: Option<&'a NodeEntry>,
    pub disk: DataState,
    /// Whether members have volumes, so that one with no server running may still have a copy.
    pub persistent: bool,
    pub peers: &'a [Peer],
    /// Whether an earlier [`Start::Promote`] by vote has had its time and did not win.
    pub vote_failed: bool,
    /// Whether the operator has said that no better copy is to be waited for.
    pub released: bool,
}

/// Damaged data is set aside before any of the outcomes that start the server.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Start {
    /// It owns no slots. Start, but feed no replica yet.
    Plain,
    /// It has been replaced. Start, feed no replica, and meet the new primary.
    Rejoin {
        primary: IpAddr,
    },
    /// Its data is gone, and a former primary still has some. Start as a new node, so that its
    /// newer claim to the slots does not beat the only copy.
    Anew,
    /// Promote this replica, then decide again.
    Promote {
        replica: IpAddr,
        how: Failover,
    },
    /// Start as primary, with the data on disk.
    AsPrimary,
    /// Start as primary although the data is gone or old, because no better copy exists.
    Empty,
    Hold(Hold),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Hold {
    PeerUnknown,
    PeerHasData,
    OnlyCopyDamaged,
}

/// The start table. The first rule that matches decides.
pub fn decide_start(facts: &StartFacts<'_>) -> Start {
    let answered = || facts.peers.iter().filter_map(Peer::view);
    let damaged = facts.disk == DataState::Damaged;

    let Some(me) = facts.myself.filter(|me| me.owns_slots()) else {
        let has_source = answered().any(|peer| peer.owns_slots());
        return if damaged && !has_source && !facts.released {
            Start::Hold(Hold::OnlyCopyDamaged)
        } else {
            Start::Plain
        };
    };

    let successor =
        answered().filter(|peer| peer.owns_slots()).max_by_key(|peer| peer.myself().epoch);
    if let Some(successor) = successor.filter(|peer| peer.myself().epoch > me.epoch) {
        // Refusing to feed is enough for safety, so a follower that lags behind need not be waited for.
        return Start::Rejoin { primary: successor.ip };
    }

    if facts.disk == DataState::CleanShutdown {
        return Start::AsPrimary;
    }
    // A replica takes the slots that it believes its primary to have, which may be none yet.
    let is_us =
        |entry: &NodeEntry| entry.id == me.id && (me.slots.is_empty() || !entry.slots.is_empty());
    let is_candidate =
        |peer: &&NodeView| peer.primary().is_some_and(is_us) && facts.disk.is_matched_by(peer);
    let all_accounted_for = !facts.peers.iter().any(|peer| matches!(peer, Peer::Unknown));
    let good_disk = matches!(facts.disk, DataState::CrashedAof(_));
    if let Some(candidate) = best_copy(answered().filter(is_candidate)) {
        if all_accounted_for {
            return Start::Promote { replica: candidate.ip, how: Failover::Takeover };
        }
        if !(facts.vote_failed && good_disk) {
            return Start::Promote { replica: candidate.ip, how: Failover::Force };
        }
    }

    if good_disk {
        Start::AsPrimary
    } else if successor.is_some_and(|peer| peer.info.keys > 0) {
        Start::Anew
    } else if answered().any(|peer| peer.info.keys > 0 || peer.info.loading.is_some()) {
        Start::Hold(Hold::PeerHasData)
    } else if facts.released {
        Start::Empty
    } else if damaged {
        Start::Hold(Hold::OnlyCopyDamaged)
    } else if !all_accounted_for || (facts.persistent && answered().count() < facts.peers.len()) {
        Start::Hold(Hold::PeerUnknown)
    } else {
        Start::Empty
    }
}

/// The replica that a stopping primary should hand over to.
pub fn candidate<'a>(primary: &NodeView, peers: &'a [Peer]) -> Option<&'a NodeView> {
    let in_sync = |peer: &&NodeView| {
        peer.follows() == Some(primary.id())
            && peer.info.is_linked_replica()
            && peer.knows_voters_of(primary)
    };
    let replicas = || peers.iter().filter_map(Peer::view).filter(in_sync);
    let with_working_disk = || replicas().filter(|peer| peer.info.persistence.is_working());
    best_copy(with_working_disk().filter(|peer| !peer.info.persistence.rewriting))
        .or_else(|| best_copy(with_working_disk()))
        .or_else(|| best_copy(replicas()))
}

impl Start {
    /// How the server came to be primary, should it own slots after this start.
    pub fn promotion(&self, disk: &DataState) -> PromotionKind {
        match (self, disk) {
            (Self::Plain | Self::Anew, _) => PromotionKind::Bootstrap,
            (_, DataState::CleanShutdown) => PromotionKind::CleanRestart,
            (_, DataState::CrashedAof(_)) => PromotionKind::CrashRestart,
            (_, DataState::NoData | DataState::Damaged) => PromotionKind::EmptyRestart,
        }
    }
}

impl DataState {
    /// With cluster mode off, a position is noted only once a server holds the data. Files without one
    /// are from a server that was still waiting for it.
    #[must_use]
    pub fn if_ever_admitted(self) -> Self {
        if self == Self::CrashedAof(None) { Self::NoData } else { self }
    }

    /// Whether a replica of the server that wrote these files has as much as they do, or more.
    pub fn is_matched_by(&self, replica: &NodeView) -> bool {
        let position = &replica.info.position;
        replica.info.is_synced_replica()
            && match self {
                Self::CleanShutdown => false,
                Self::CrashedAof(Some(saved)) => {
                    position.replication_id == saved.replication_id
                        && position.offset >= saved.offset
                }
                Self::CrashedAof(None) | Self::NoData | Self::Damaged => true,
            }
    }
}

impl Peer {
    pub fn view(&self) -> Option<&NodeView> {
        match self {
            Self::Answered(view) => Some(view),
            Self::Refused | Self::Unknown => None,
        }
    }
}

impl fmt::Display for Hold {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::PeerUnknown => {
                "it has lost its data, and a member that does not answer may still have it"
            }
            Self::PeerHasData => {
                "it has lost its data, and would erase the copy that another member has"
            }
            Self::OnlyCopyDamaged => {
                "its data files are damaged, and no other member has a copy to replace them"
            }
        })
    }
}
