//! Who may become primary, and when. `docs/internals/failover.md` explains the protocol.

mod balance;
mod candidate;
mod cluster_mode;
pub mod pause;
mod replication_mode;
mod split_brain;
mod wait;
mod write_lease;

use std::fmt;

use valkey_topology::NodeView;

pub use self::balance::balancing_switchover;
use crate::facts::Facts;
use crate::snapshot::{LiveMember, Member, Shard};

pub use candidate::{Purpose, switchover_candidate};
pub use split_brain::failover_kind;
pub use wait::Wait;
pub use write_lease::{may_confirm_primary, may_renew_write_lease};

/// What is to happen next in a shard that has no primary.
#[derive(Clone, Copy, Debug)]
pub enum Decision<'a> {
    /// This member has the best copy that is left, which may be none.
    Promote(&'a Member, &'a NodeView),
    /// No copy is left, and this member's agent is waiting to be told so.
    AllowStart(&'a Member),
    /// Primaries up to this epoch must first get no more write leases.
    RevokeWriteLease(u64),
    /// In Replication mode: the replicas must first leave the old primary.
    DetachReplicas,
    Wait(Wait<'a>),
}

impl fmt::Display for Decision<'_> {
    /// Completes "Shard 2 waits for".
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Promote(member, _) => write!(f, "the operator to promote pod {}", member.name),
            Self::AllowStart(member) => {
                write!(f, "the operator to let pod {} start its server", member.name)
            }
            Self::RevokeWriteLease(_) => {
                f.write_str("the operator to revoke its old primary's write lease")
            }
            Self::DetachReplicas => {
                f.write_str("the operator to detach its replicas from the old primary")
            }
            Self::Wait(wait) => wait.fmt(f),
        }
    }
}

/// The sentence that status has for a shard with no primary.
pub fn describe_wait(shard: &Shard, wait: impl fmt::Display) -> String {
    format!("Shard {} has no reachable primary, and is waiting for {wait}", shard.index)
}

/// For a shard with no [primary](Facts::primary).
pub fn decide<'a>(facts: &'a Facts, shard: &'a Shard) -> Decision<'a> {
    if let Some(member) = shard.stalled_primary().filter(|_| !facts.accepts_loss(shard)) {
        return Decision::Wait(Wait::PrimaryStalled(member));
    }
    let decision = match facts.is_replication_mode() {
        true => replication_mode::decide(facts, shard),
        false => cluster_mode::decide(facts, shard),
    };
    decision.and_then(|it| await_unloaded_files(facts, shard, it)).unwrap_or_else(Decision::Wait)
}

/// A person who accepts a loss gives up only the members that do not answer.
fn await_unloaded_files<'a>(
    facts: &Facts,
    shard: &'a Shard,
    decision: Decision<'a>,
) -> Result<Decision<'a>, Wait<'a>> {
    let settles_for_less = match decision {
        Decision::Promote(_, view) => !view.info.is_synced_replica(),
        Decision::AllowStart(_) => true,
        Decision::RevokeWriteLease(_) | Decision::DetachReplicas | Decision::Wait(_) => false,
    };
    let is_given_up = |member: &Member| member.agent.is_none() && facts.accepts_loss(shard);
    let unloaded =
        shard.members.iter().find(|member| member.has_unloaded_files() && !is_given_up(member));
    unloaded.filter(|_| settles_for_less).map_or(Ok(decision), |it| Err(Wait::UnloadedFiles(it)))
}

/// Whether this member is the one to promote in a shard with no primary.
pub fn is_to_be_promoted(facts: &Facts, shard: &Shard, member: &Member) -> bool {
    facts.primary(shard).is_none()
        && matches!(decide(facts, shard), Decision::Promote(chosen, _) if chosen.id == member.id)
}

/// Where the best server that answers has no data, one whose start is blocked may yet have old files.
fn promote_or_allow_start<'a>(
    facts: &Facts,
    shard: &'a Shard,
    best: Option<LiveMember<'a>>,
    has_data: bool,
) -> Result<Decision<'a>, Wait<'a>> {
    let blocked = || shard.members.iter().filter(|member| member.is_start_blocked());
    let is_damaged = |member: &&Member| member.agent.as_ref().is_some_and(|agent| agent.damaged);
    match (blocked().min_by_key(is_damaged), best) {
        (Some(least_harmed), _) if !has_data => {
            // Damaged files may be all that is left, and may be mended by hand, so only a person gives them up.
            match blocked().find(is_damaged).filter(|_| !facts.accepts_loss(shard)) {
                Some(damaged) => Err(Wait::DamagedFiles(damaged)),
                None => Ok(Decision::AllowStart(least_harmed)),
            }
        }
        (_, Some((member, view))) => Ok(Decision::Promote(member, view)),
        (_, None) => Err(Wait::NoServer),
    }
}
