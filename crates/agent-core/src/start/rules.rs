//! What must happen before a server starts, so that it never overwrites a better copy.

use std::fmt;
use std::net::IpAddr;

use valkey_operator_contract::DataState;
use valkey_topology::planner::best_copy;
use valkey_topology::{Failover, NodeEntry, NodeView};

use crate::peers::Peer;

#[derive(Clone, Debug)]
pub struct StartFacts<'a> {
    /// This node's own line in `nodes.conf`.
    pub myself: Option<&'a NodeEntry>,
    pub data: DataState,
    /// Whether members have volumes, so that one with no server running may still have a copy.
    pub persistent: bool,
    pub peers: &'a [Peer],
    /// Whether an earlier [`Verdict::Promote`] by vote has had its time and did not win.
    pub vote_failed: bool,
    /// Whether the operator has said that no better copy is to be waited for.
    pub is_allowed: bool,
}

/// Damaged data is set aside before any of the outcomes that start the server.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Start {
    /// It owns no slots. Start, but feed no replica yet.
    #[default]
    NoSlots,
    /// It has been replaced. Start, feed no replica, and meet the new primary.
    AsFormerPrimary { primary: IpAddr },
    /// Its data is gone, and a former primary still has some. Start as a new node, so that its
    /// newer claim to the slots does not beat the only copy.
    ResetIdentity,
    /// Start as primary, with the data on disk.
    AsPrimary,
    /// Start as primary although the data is gone or old, because no better copy exists.
    Empty,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Start(Start),
    /// Promote this replica, then decide again.
    Promote {
        replica: IpAddr,
        how: Failover,
    },
    Blocked(StartBlocker),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]

pub enum StartBlocker {
    PeerUnknown,
    PeerHasData,
    OnlyCopyDamaged,
}

/// The start table. The first rule that matches decides.
pub fn decide_start(facts: &StartFacts<'_>) -> Verdict {
    let answered = || facts.peers.iter().filter_map(Peer::view);
    let damaged = facts.data == DataState::Damaged;

    let Some(me) = facts.myself.filter(|me| me.owns_slots()) else {
        let has_source = answered().any(|peer| peer.owns_slots());
        return if damaged && !has_source && !facts.is_allowed {
            Verdict::Blocked(StartBlocker::OnlyCopyDamaged)
        } else {
            Verdict::Start(Start::NoSlots)
        };
    };

    let newest_primary =
        answered().filter(|peer| peer.owns_slots()).max_by_key(|peer| peer.myself().epoch);
    if let Some(newest_primary) = newest_primary.filter(|peer| peer.myself().epoch > me.epoch) {
        // Refusing to feed is enough for safety, so a follower that lags behind need not be waited for.
        return Verdict::Start(Start::AsFormerPrimary { primary: newest_primary.ip });
    }

    if facts.data == DataState::CleanShutdown {
        return Verdict::Start(Start::AsPrimary);
    }
    // A replica takes the slots that it believes its primary to have, which may be none yet.
    let is_us =
        |entry: &NodeEntry| entry.id == me.id && (me.slots.is_empty() || !entry.slots.is_empty());
    let is_candidate =
        |peer: &&NodeView| peer.primary().is_some_and(is_us) && facts.data.is_matched_by(peer);
    let all_reachable_or_down = !facts.peers.iter().any(|peer| matches!(peer, Peer::Unknown));
    let has_aof = matches!(facts.data, DataState::CrashedAof(_));
    if let Some(candidate) = best_copy(answered().filter(is_candidate)) {
        if all_reachable_or_down {
            return Verdict::Promote { replica: candidate.ip, how: Failover::Takeover };
        }
        if !(facts.vote_failed && has_aof) {
            return Verdict::Promote { replica: candidate.ip, how: Failover::Force };
        }
    }

    if has_aof {
        Verdict::Start(Start::AsPrimary)
    } else if newest_primary.is_some_and(|peer| peer.info.keys > 0) {
        Verdict::Start(Start::ResetIdentity)
    } else if answered().any(|peer| peer.info.keys > 0 || peer.info.loading.is_some()) {
        Verdict::Blocked(StartBlocker::PeerHasData)
    } else if facts.is_allowed {
        Verdict::Start(Start::Empty)
    } else if damaged {
        Verdict::Blocked(StartBlocker::OnlyCopyDamaged)
    } else if !all_reachable_or_down || (facts.persistent && answered().count() < facts.peers.len())
    {
        Verdict::Blocked(StartBlocker::PeerUnknown)
    } else {
        Verdict::Start(Start::Empty)
    }
}

impl fmt::Display for StartBlocker {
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
