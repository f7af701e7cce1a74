//! The stages, in the order that their findings are shown: causes before their effects.

mod access;
mod balance;
mod claims;
mod fence;
mod follow;
mod found;
mod health;
mod hibernate;
mod lead;
mod membership;
mod objects;
mod paths;
mod pods;
mod requests;
mod reshard;
mod resize;
mod restore;
mod roll;
mod route;
mod schedule;
mod settings;
mod slots;
mod storage;
mod succeed;
mod templates;
mod workloads;

use std::fmt::Display;
use std::time::Duration;

use valkey_operator_api::{Mode, Request, reason};
use valkey_operator_plan::{Finding, Gate, Lane, Stage};
use valkey_topology::{Failover, Operation};

use crate::memory::Sign;
use crate::snapshot::{Member, Obstacle, Shard};
use crate::{Pipeline, SafetyGate, Snapshot, Step, Verdict};

/// The operator's own stages behind the [`SafetyGate`]. Insert yours by these names.
pub fn pipeline() -> Pipeline {
    pipeline_behind(SafetyGate)
}

/// The same stages behind another gate, such as one that adds a rule to [`SafetyGate`].
pub fn pipeline_behind(gate: impl Gate<Snapshot, Step> + 'static) -> Pipeline {
    let repair = |name, plan| Builtin { name, lane: Lane::Repair, sleeps: true, mode: None, plan };
    let always = |name, plan| Builtin { sleeps: false, ..repair(name, plan) };
    let disruptive = |name, plan| Builtin { lane: Lane::Disruptive, ..repair(name, plan) };
    let cluster = |name, plan| Builtin { mode: Some(Mode::Cluster), ..repair(name, plan) };
    let standalone = |name, plan| Builtin { mode: Some(Mode::Replication), ..repair(name, plan) };
    Pipeline::new(gate)
        .then(always("objects", objects::plan))
        .then(always("credentials", access::credentials))
        .then(always("hibernate", hibernate::plan))
        .then(always("retention", claims::retention))
        .then(always("adopt", workloads::adopt))
        .then(repair("workloads", workloads::plan))
        .then(repair("progress", reshard::progress))
        .then(repair("settings", settings::plan))
        .then(repair("templates", templates::plan))
        .then(repair("claims", claims::plan))
        .then(repair("grow", resize::grow))
        .then(repair("pods", pods::plan))
        .then(repair("paths", paths::plan))
        .then(repair("external", access::external))
        .then(repair("found", found::plan))
        .then(repair("succeed", succeed::plan))
        .then(standalone("record", lead::record))
        .then(standalone("follow", follow::plan))
        .then(repair("fence", fence::plan))
        .then(standalone("repoint", lead::repoint))
        .then(standalone("route", route::plan))
        .then(standalone("hand-over", lead::hand_over))
        .then(cluster("meet", membership::meet))
        .then(cluster("replicate", membership::replicate))
        .then(cluster("forget", membership::forget))
        .then(cluster("close-slots", slots::close))
        .then(cluster("merge-slots", slots::merge))
        .then(cluster("cancel-moves", slots::cancel))
        .then(cluster("cover", slots::cover))
        .then(repair("accept-loss", requests::accept_loss))
        .then(always("restart", requests::restart))
        .then(always("unknown-requests", requests::unknown))
        .then(repair("capacity", storage::report))
        .then(repair("health", health::plan))
        .then(repair("restore", restore::plan))
        .then(repair("schedule", schedule::plan))
        .then(disruptive("leave-bad-disk", storage::leave_bad_disk))
        .then(disruptive("switchover", requests::switchover))
        .then(disruptive("rebuild", requests::rebuild))
        // Outside the lane, because it may wait for a member that only a roll can mend.
        .then(repair("shrink", resize::shrink))
        .then(disruptive("await-moves", reshard::await_moves))
        .then(disruptive("roll", roll::plan))
        .then(disruptive("reshard", reshard::plan))
        .then(disruptive("balance", balance::plan))
        // Last, so that this lasting warning hides no other.
        .then(repair("memory-limit", storage::memory_limit))
}

/// Longer than any wait that the operator itself imposes.
pub(crate) const OVERDUE: Duration = Duration::from_secs(90);
/// Long enough for a pod to be re-created.
const POD_RETURN: Duration = Duration::from_secs(20);

struct Builtin {
    name: &'static str,
    lane: Lane,
    /// Whether it has nothing to say while the cluster hibernates.
    sleeps: bool,
    /// The one mode that it is for.
    mode: Option<Mode>,
    plan: fn(&Snapshot) -> Vec<Verdict>,
}

impl Stage<Snapshot, Step> for Builtin {
    fn name(&self) -> &'static str {
        self.name
    }

    fn lane(&self) -> Lane {
        self.lane
    }

    fn plan(&self, snapshot: &Snapshot) -> Vec<Verdict> {
        if (self.sleeps && snapshot.is_hibernating())
            || self.mode.is_some_and(|mode| mode != snapshot.blueprint.spec.mode)
        {
            Vec::new()
        } else {
            (self.plan)(snapshot)
        }
    }
}

/// Many troubles pass by themselves, so they need a person only once they have lasted.
fn blocked_after(snapshot: &Snapshot, sign: Sign, patience: Duration, finding: Finding) -> Verdict {
    if snapshot.has_lasted(sign, patience) {
        Verdict::blocked(finding)
    } else {
        Verdict::wait(finding)
    }
}

fn obstructed(object: &str, obstacle: Obstacle) -> Verdict {
    match obstacle {
        Obstacle::Foreign => Verdict::blocked(
            Finding::new(
                reason::NAME_TAKEN,
                format!("{object} exists and does not belong to this cluster"),
            )
            .fix("Delete it, or give this resource another name."),
        ),
        Obstacle::Departing => Verdict::wait(Finding::new(
            reason::APPLYING,
            format!("The old {object} is still being deleted"),
        )),
    }
}

/// Hands a shard to one of its replicas, losing nothing.
fn switch_to(snapshot: &Snapshot, heir: &Member, why: String) -> Verdict {
    let step =
        heir.view().filter(|_| !snapshot.is_switching(heir.id.shard)).and_then(
            |view| match snapshot.is_standalone() {
                true => lead::switch_to(snapshot.shard(heir.id.shard)?, heir, view),
                false => {
                    Some(Step::operate(heir, view, Operation::Failover(Failover::Coordinated)))
                }
            },
        );
    match step {
        Some(step) => Verdict::act(step, why),
        None => Verdict::wait(Finding::new(
            reason::FAILING_OVER,
            format!("Switching over to pod {}: {why}", heir.name),
        )),
    }
}

fn await_files(reason: &'static str, shard: &Shard) -> Verdict {
    let evidence =
        format!("Shard {} switches over once a replica has its data on disk", shard.index);
    Verdict::wait(Finding::new(reason, evidence))
}

/// The command that gives up the members of a shard that do not answer.
fn accept_loss_command(snapshot: &Snapshot, shard: u16) -> String {
    request_command(snapshot, Request::AcceptLoss, shard)
}

fn request_command(snapshot: &Snapshot, request: Request, value: impl Display) -> String {
    let (blueprint, key) = (&snapshot.blueprint, request.annotation());
    format!("kubectl -n {} annotate vkc {} {key}={value}", blueprint.namespace, blueprint.name)
}
