//! Verdicts and advice that several stages give.

use std::fmt::Display;
use std::time::Duration;

use valkey_operator_api::{Request, reason};
use valkey_operator_plan::Finding;

use crate::facts::Facts;
use crate::snapshot::{NameConflict, Timer};
use crate::step::Verdict;

/// Many troubles pass by themselves, so they need a person only once they have lasted.
pub fn blocked_after(
    facts: &Facts,
    timer: Timer,
    time_limit: Duration,
    finding: Finding,
) -> Verdict {
    if facts.has_lasted(timer, time_limit) {
        Verdict::blocked(finding)
    } else {
        Verdict::wait(finding)
    }
}

pub fn conflict_verdict(object: &str, name_conflict: NameConflict) -> Verdict {
    match name_conflict {
        NameConflict::Foreign => Verdict::blocked(
            Finding::new(
                reason::NAME_TAKEN,
                format!("{object} exists and does not belong to this cluster"),
            )
            .fix("Delete it, or give this resource another name."),
        ),
        NameConflict::BeingDeleted => Verdict::wait(Finding::new(
            reason::APPLYING,
            format!("The old {object} is still being deleted"),
        )),
    }
}

/// The command that gives up the members of a shard that do not answer.
pub fn accept_loss_command(facts: &Facts, shard: u16) -> String {
    request_command(facts, Request::AcceptLoss, shard)
}

pub fn request_command(facts: &Facts, request: Request, value: impl Display) -> String {
    let (blueprint, key) = (&facts.blueprint, request.annotation());
    format!("kubectl -n {} annotate vkc {} {key}={value}", blueprint.namespace, blueprint.name)
}
