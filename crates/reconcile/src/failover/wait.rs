//! What a shard without a primary waits for, and for how long.

use std::fmt;
use std::time::Duration;

use valkey_operator_contract::timing::{KUBELET_CONTACT, SWITCHOVER_EXPIRY};

use crate::snapshot::Member;

#[derive(Clone, Copy, Debug)]
pub enum Wait<'a> {
    /// It does not answer, and nothing shows that it has stopped taking writes.
    MayBeWriting(&'a Member),
    /// It may have a better copy than any that answers.
    MayHaveBetterCopy(&'a Member),
    /// It may remember a claim to the slots that would outrank a new one.
    MayKnowSlotOwner(&'a Member),
    /// Its files are the only copy.
    DamagedFiles(&'a Member),
    /// Its server was started without its files, for a full sync that can no longer come.
    UnloadedFiles(&'a Member),
    /// The old primary, which has restarted with the best copy.
    PrimaryRestarting(&'a Member),
    /// Its server is alive, and does not answer.
    PrimaryStalled(&'a Member),
    /// The old primary's server has died, and its agent is choosing a replica.
    AgentHandingOver(&'a Member),
    /// The old primary's server answers, and its agent has not said what its files are worth.
    AgentSilent(&'a Member),
    /// The candidate must first hear of the newest epoch, or that some slots have moved.
    CandidateOutOfDate(&'a Member),
    /// The old primary is isolated, and has stopped taking writes after this long.
    OldPrimaryStopping(Duration),
    /// Valkey's gossip and elections get this long to settle it.
    Election(Duration),
    /// Status has no record of the pod that owns the slots, so its node is unknown.
    UnknownOwner,
    /// A replica still hears from the old primary, or has yet to mark it as failing.
    ReplicasHearPrimary,
    /// The old primary may come back from its volume, and find a quorum.
    PrimaryMayReturn,
    Switchover,
    /// No server has loaded its data and is staying.
    NoServer,
}

impl fmt::Display for Wait<'_> {
    /// Completes "Shard 2 waits for". A limit is given whole, so that status is not written on every reconcile.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::MayBeWriting(member) => write!(f, "pod {}, which may still be taking writes, until it answers or is known to be dead", member.name),
            Self::MayHaveBetterCopy(member) => write!(f, "pod {}, which may have the newest data, until it answers", member.name),
            Self::MayKnowSlotOwner(member) => write!(f, "pod {}, which alone may know who had its slots, until it answers", member.name),
            Self::DamagedFiles(member) => write!(f, "pod {}, which has its only copy, until its damaged files are repaired", member.name),
            Self::UnloadedFiles(member) => write!(f, "pod {}, which may have the newest data, until it has loaded its files", member.name),
            Self::PrimaryRestarting(member) => write!(f, "pod {}, which has the newest data, until it has loaded it", member.name),
            Self::PrimaryStalled(member) => write!(f, "pod {}, whose server is alive, until it answers or its agent kills it", member.name),
            Self::AgentHandingOver(member) => write!(f, "the agent of pod {}, until it has promoted a replica or started its server", member.name),
            Self::AgentSilent(member) => write!(f, "the agent of pod {}, until it says what its files hold", member.name),
            Self::CandidateOutOfDate(member) => write!(f, "pod {}, its candidate, until gossip has told it who owns which slots", member.name),
            Self::OldPrimaryStopping(time) => write!(f, "its old primary to stop taking writes, which takes {time:?}"),
            Self::Election(time) => write!(f, "Valkey to agree on a primary, for up to {time:?}"),
            Self::UnknownOwner => write!(f, "the unknown pod that owned its slots to stop, for up to {KUBELET_CONTACT:?}"),
            Self::ReplicasHearPrimary => f.write_str("its replicas, until they too report the primary as down"),
            Self::PrimaryMayReturn => f.write_str("its old primary, which may come back from its volume, until the others report it as down"),
            Self::Switchover => write!(f, "a switchover to end, for up to {SWITCHOVER_EXPIRY:?}"),
            Self::NoServer => f.write_str("any of its servers, until one has started and loaded its data"),
        }
    }
}
