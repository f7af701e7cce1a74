//! What `spec.paused` still allows: replacing a primary that has failed, and taking the old one back as a replica.

use valkey_operator_api::reason;
use valkey_operator_contract::Command;
use valkey_operator_plan::Finding;
use valkey_topology::{Failover, Operation};

use crate::facts::Facts;
use crate::step::Step;

pub fn refusal() -> Finding {
    Finding::new(reason::PAUSED, "There is work to do, and spec.paused is set")
        .fix("Remove spec.paused.")
}

pub fn allows(facts: &Facts, step: &Step) -> bool {
    let is_of_failover = match step {
        Step::Operate { member, operation: Operation::Failover(Failover::Coordinated), .. }
        | Step::CommandAgent { member, command: Command::SwitchOver { .. } } => {
            allows_switchover(facts, member.shard)
        }
        Step::Operate { operation, .. } => matches!(
            operation,
            Operation::Failover(_)
                | Operation::BumpEpoch
                | Operation::Meet { .. }
                | Operation::Replicate(_)
                | Operation::Forget(_)
        ),
        Step::CommandAgent { command, .. } => !matches!(command, Command::Resync { .. }),
        Step::RecordPrimary { .. }
        | Step::MarkPvc { .. }
        | Step::ChangeRole { .. }
        | Step::Route { .. }
        | Step::Disconnect { .. }
        | Step::RevokeWriteLease { .. } => true,
        _ => false,
    };
    is_of_failover && facts.is_formed()
}

/// Only away from a primary that is stopping, or takes no writes for its disk.
pub fn allows_switchover(facts: &Facts, shard: u16) -> bool {
    let primary = facts.shard(shard).and_then(|shard| facts.primary(shard));
    primary.is_none_or(|(primary, _)| primary.is_terminating() || primary.persistence().failing)
}
