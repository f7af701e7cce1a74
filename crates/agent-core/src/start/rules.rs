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
    /// Whether `nodes.conf` lists a primary with no slots. That may be a spare which this node replaced, and is no peer.
    pub knows_primary_without_slots: bool,
    /// Whether an earlier [`Verdict::Promote`] by vote has had its time and did not win.
    pub vote_failed: bool,
    /// Whether the operator has said that no better copy is to be waited for.
    pub is_allowed: bool,
}

/// Damaged data is set aside before any of the outcomes that start the server.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Start {
    /// It owns no slots. Start, but let no replica sync yet.
    #[default]
    NoSlots,
    /// It has been replaced. Start, let no replica sync, and meet the new primary.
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
    ElectionLost,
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
        // Refusing syncs is enough for safety, so a follower that lags behind need not be waited for.
        return Verdict::Start(Start::AsFormerPrimary { primary: newest_primary.ip });
    }

    if facts.data == DataState::CleanShutdown {
        return Verdict::Start(Start::AsPrimary);
    }
    // A replica takes the slots that it believes its primary to have, which may be none yet, or some that have moved.
    let is_us = |entry: &NodeEntry| {
        entry.id == me.id
            && (me.slots.is_empty() || !entry.slots.is_empty())
            && entry.slots.difference(&me.slots).is_empty()
    };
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

    let has_read_volume = |peer: &&NodeView| !DataState::may_be_unloaded_by(peer);
    let has_unread_volume =
        facts.persistent && answered().filter(has_read_volume).count() < facts.peers.len();
    if has_aof {
        Verdict::Start(Start::AsPrimary)
    } else if newest_primary.is_some_and(|peer| peer.info.keys > 0) {
        // A replica that came back with a newer copy would replace it with whatever is at this address.
        match has_unread_volume && !facts.is_allowed {
            true => Verdict::Blocked(StartBlocker::PeerUnknown),
            false => Verdict::Start(Start::ResetIdentity),
        }
    } else if answered().any(|peer| peer.info.keys > 0 || peer.info.loading.is_some()) {
        Verdict::Blocked(StartBlocker::PeerHasData)
    } else if facts.is_allowed {
        Verdict::Start(Start::Empty)
    } else if damaged {
        Verdict::Blocked(StartBlocker::OnlyCopyDamaged)
    } else if !all_reachable_or_down || facts.knows_primary_without_slots || has_unread_volume {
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
            Self::ElectionLost => "it has lost its data, and its replica wins no election",
            Self::OnlyCopyDamaged => {
                "its data files are damaged, and no other member has a copy to replace them"
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use valkey_topology::{ClusterNodes, Position};

    use super::*;
    use crate::fixtures::*;

    fn synced(number: u8, offset: u64) -> Peer {
        Peer::Answered(
            replica(number, "master", &format!("master_repl_offset:{offset} db0:keys=9")).into(),
        )
    }

    fn restarted(keys: u64) -> Peer {
        Peer::Answered(
            replica(2, "master", &format!("master_link_down_since_seconds:-1 db0:keys={keys}"))
                .into(),
        )
    }

    fn primary(epoch: u64) -> Peer {
        Peer::Answered(
            view(2, line(2, "myself,master -", &format!("{epoch} connected 0-99")), "db0:keys=9")
                .into(),
        )
    }

    fn aof_at(offset: u64) -> DataState {
        DataState::CrashedAof(Some(Position { replication_id: "history".into(), offset }))
    }

    /// For node 1, which was primary in epoch 5.
    fn decide(data: DataState, peers: &[Peer], change: impl Fn(&mut StartFacts)) -> Verdict {
        let known: ClusterNodes =
            line(1, "myself,master -", "5 connected 0-16383").parse().unwrap();
        let mut facts = StartFacts {
            myself: Some(known.myself()),
            data,
            persistent: false,
            knows_primary_without_slots: false,
            peers,
            vote_failed: false,
            is_allowed: false,
        };
        change(&mut facts);
        decide_start(&facts)
    }

    const AS_PRIMARY: Verdict = Verdict::Start(Start::AsPrimary);
    const EMPTY: Verdict = Verdict::Start(Start::Empty);
    const PEER_UNKNOWN: Verdict = Verdict::Blocked(StartBlocker::PeerUnknown);
    const PEER_HAS_DATA: Verdict = Verdict::Blocked(StartBlocker::PeerHasData);
    const DAMAGED: Verdict = Verdict::Blocked(StartBlocker::OnlyCopyDamaged);

    fn plainly(data: DataState, peers: &[Peer]) -> Verdict {
        decide(data, peers, |_| ())
    }

    fn promote(number: u8, how: Failover) -> Verdict {
        Verdict::Promote { replica: ip(number), how }
    }

    #[test]
    fn a_replaced_primary_starts_as_a_former_one() {
        assert_eq!(
            plainly(aof_at(9), &[primary(6)]),
            Verdict::Start(Start::AsFormerPrimary { primary: ip(2) })
        );
    }

    #[test]
    fn a_cleanly_stopped_primary_has_the_best_copy() {
        assert_eq!(plainly(DataState::CleanShutdown, &[synced(2, 7)]), AS_PRIMARY);
    }

    #[test]
    fn a_crashed_primary_promotes_its_replica() {
        assert_eq!(
            plainly(DataState::NoData, &[synced(2, 7), synced(3, 8), Peer::Refused]),
            promote(3, Failover::Takeover)
        );
        assert_eq!(plainly(aof_at(7), &[synced(2, 7)]), promote(2, Failover::Takeover));
        assert_eq!(plainly(DataState::Damaged, &[synced(2, 1)]), promote(2, Failover::Takeover));
    }

    #[test]
    fn a_replica_with_less_than_the_disk_is_not_promoted() {
        assert_eq!(plainly(aof_at(8), &[synced(2, 7)]), AS_PRIMARY);
    }

    #[test]
    fn an_agent_that_cannot_see_every_member_takes_no_chances() {
        assert_eq!(
            plainly(DataState::NoData, &[synced(2, 7), Peer::Unknown]),
            promote(2, Failover::Force)
        );
        assert_eq!(
            decide(aof_at(7), &[synced(2, 7), Peer::Unknown], |facts| facts.vote_failed = true),
            AS_PRIMARY
        );
        assert_eq!(plainly(aof_at(8), &[Peer::Unknown]), AS_PRIMARY);
        assert_eq!(plainly(DataState::NoData, &[Peer::Unknown]), PEER_UNKNOWN);
        assert_eq!(
            decide(DataState::NoData, &[Peer::Unknown], |facts| facts.is_allowed = true),
            EMPTY
        );
    }

    #[test]
    fn an_empty_primary_gives_way_to_an_earlier_one_with_data() {
        assert_eq!(plainly(DataState::NoData, &[primary(4)]), Verdict::Start(Start::ResetIdentity));
    }

    #[test]
    fn an_empty_primary_does_not_start_beside_a_peer_with_data() {
        assert_eq!(plainly(DataState::NoData, &[restarted(3)]), PEER_HAS_DATA);
        assert_eq!(
            decide(DataState::NoData, &[restarted(3)], |facts| facts.is_allowed = true),
            PEER_HAS_DATA
        );
    }

    #[test]
    fn an_empty_primary_waits_for_the_volumes_of_stopped_peers() {
        assert_eq!(plainly(DataState::NoData, &[]), EMPTY);
        assert_eq!(plainly(DataState::NoData, &[Peer::Refused, restarted(0)]), EMPTY);
        assert_eq!(
            decide(DataState::NoData, &[Peer::Refused], |facts| facts.persistent = true),
            PEER_UNKNOWN
        );
    }

    #[test]
    fn a_damaged_replica_keeps_its_files_until_there_is_a_primary() {
        let as_replica = |data, peers: &[Peer]| decide(data, peers, |facts| facts.myself = None);
        assert_eq!(as_replica(DataState::NoData, &[synced(2, 7)]), Verdict::Start(Start::NoSlots));
        assert_eq!(as_replica(DataState::Damaged, &[primary(5)]), Verdict::Start(Start::NoSlots));
        assert_eq!(
            (as_replica(DataState::Damaged, &[]), plainly(DataState::Damaged, &[])),
            (DAMAGED, DAMAGED)
        );
    }

    #[test]
    fn a_replica_that_knows_of_no_slots_is_not_promoted() {
        let nodes = line(2, &format!("myself,slave {}", id(1)), "4 connected")
            + &line(1, "master -", "4 connected");
        let peers = [Peer::Answered(view(2, nodes, "role:slave db0:keys=9").into())];
        assert_eq!(plainly(DataState::NoData, &peers), PEER_HAS_DATA);
    }

    #[test]
    fn a_replica_that_still_lists_moved_slots_is_not_promoted() {
        let after_move: ClusterNodes =
            line(1, "myself,master -", "5 connected 0-8191").parse().unwrap();
        let facts = StartFacts {
            myself: Some(after_move.myself()),
            data: DataState::NoData,
            persistent: false,
            knows_primary_without_slots: false,
            peers: &[synced(2, 7)],
            vote_failed: false,
            is_allowed: false,
        };
        assert_eq!(decide_start(&facts), PEER_HAS_DATA);
    }
}
