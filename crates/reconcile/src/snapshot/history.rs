//! What earlier reconciles leave to this one. Losing it delays decisions and never hastens one.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use valkey_operator_contract::MemberId;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct History {
    /// When each running timer began.
    #[serde(with = "as_pairs")]
    pub(crate) timers: BTreeMap<Timer, Duration>,
    /// UIDs of pods whose server the kubelet reported as ended for good.
    pub(crate) ended: BTreeSet<String>,
    /// By shard: the candidate of the last switchover, and when that was asked for.
    pub(crate) switchovers: BTreeMap<u16, (MemberId, Duration)>,
    /// Pods that were deleted, by UID, and when. The watch shows that only a little later.
    pub(crate) deleted: BTreeMap<String, Duration>,
    /// By the replica's run ID, from when it is first seen syncing until it is in sync.
    pub(crate) full_syncs: BTreeMap<String, FullSync>,
}

/// A replica's primary, as it was when the replica was first seen syncing.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct FullSync {
    /// Its run ID.
    pub primary: String,
    pub sync_requests: u64,
}

/// A condition whose duration matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Timer {
    /// Some member is not in sync.
    Degraded,
    FullyReplicated,
    /// The client Service leads somewhere.
    Routable,
    NotRunning(MemberId),
    /// Its server does not answer. Unlike the last, this lasts through a crash loop.
    Down(MemberId),
    /// Its volume is smaller than its PVC asks.
    Growing(MemberId),
    /// It refuses writes for its disk.
    DiskFailing(MemberId),
    Terminating(MemberId),
    /// Its present pod has an IP address.
    HasAddress(MemberId),
    /// It runs, and the operator gets no answer.
    Unanswered(MemberId),
    /// The first does not hear from the second, which is up. One such pair is timed for each member.
    BusUnreachable(MemberId, MemberId),
    /// Its primary's agent does not reach its own.
    AgentUnreachable(MemberId),
    /// Its link to a primary that is up is down, and no sync is under way.
    Unlinked(MemberId),
    /// The pod that last ran its node ID is gone, and was not seen to end.
    PodVanished(MemberId),
    NoPrimary(u16),
    /// The shard has no primary, though the node that gossip names as its slots' owner answers.
    OwnerAnswers(u16),
    /// The shard has slots, and so a vote.
    Voting(u16),
    /// Whichever member may be acting as primary out of our sight is on its way to being fenced.
    OldPrimaryIsolated(u16),
    ShortOfCopies(u16),
    /// No primary claims some slots, and none are moving.
    Uncovered,
    /// Some external Service has no address.
    Unaddressed,
    /// Some shard is, by `spec.autoscaling`, like the next for some volume.
    MemoryOverThreshold,
    VolumeOverThreshold,
    /// This operator has sent no write lease.
    NoWriteLeaseSent,
    /// In Replication mode, like the next four: a candidate is named, and has not taken over.
    CandidateNamed(u8),
    /// There is a primary that the record does not name in any way.
    UnnamedPrimary,
    SwitchingOver(MemberId),
    /// It is labelled as a former primary, and is none.
    Demoted(MemberId),
    /// There is a primary, and this member is not in sync with it.
    Behind(MemberId),
}

/// JSON has only strings for keys.
mod as_pairs {
    use serde::{Deserializer, Serializer};

    use super::*;

    type Timers = BTreeMap<Timer, Duration>;

    pub fn serialize<S: Serializer>(timers: &Timers, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(timers)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Timers, D::Error> {
        Vec::deserialize(deserializer).map(Timers::from_iter)
    }
}
