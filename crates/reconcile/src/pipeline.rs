//! The stages, in the order that their findings are shown: causes before their effects.

use valkey_operator_api::Mode;
use valkey_operator_plan::{Gate, Lane, Stage};

use crate::facts::Facts;
use crate::gate::SafetyGate;
use crate::stages::backup::{drill, in_place, restore, schedule};
use crate::stages::copy::{compare, lifecycle};
use crate::stages::diagnosis::{health, paths, pods, servers};
use crate::stages::failover::{
    balance, bootstrap, follow, primary_record, promote, routing, switchover, write_lease,
};
use crate::stages::membership::{nodes, rebuild, reshard, resize, slots};
use crate::stages::objects::{
    apply, credentials, external, extra_services, hibernate, stateful_sets,
};
use crate::stages::rollout::{rolling_update, settings, templates};
use crate::stages::storage::{capacity, pvcs};
use crate::stages::{autoscaling, maintenance, requests};
use crate::step::{Step, Verdict};

pub type Pipeline = valkey_operator_plan::Pipeline<Facts, Step>;

/// The operator's own stages behind the [`SafetyGate`]. Insert yours by these names.
pub fn pipeline() -> Pipeline {
    pipeline_behind(SafetyGate)
}

/// The same stages behind another gate, such as one that adds a rule to [`SafetyGate`].
pub fn pipeline_behind(gate: impl Gate<Facts, Step> + 'static) -> Pipeline {
    let repair =
        |name, plan| Builtin { name, lane: Lane::Repair, needs_pods: true, mode: None, plan };
    let always = |name, plan| Builtin { needs_pods: false, ..repair(name, plan) };
    let disruptive = |name, plan| Builtin { lane: Lane::Disruptive, ..repair(name, plan) };
    let cluster = |name, plan| Builtin { mode: Some(Mode::Cluster), ..repair(name, plan) };
    let replication = |name, plan| Builtin { mode: Some(Mode::Replication), ..repair(name, plan) };
    Pipeline::new(gate)
        .then(always("objects", apply::plan))
        .then(always("credentials", credentials::plan))
        .then(always("hibernate", hibernate::plan))
        .then(always("retention", pvcs::retention))
        .then(always("adopt", stateful_sets::adopt))
        .then(repair("stateful-sets", stateful_sets::plan))
        .then(repair("progress", reshard::progress))
        .then(repair("settings", settings::plan))
        .then(repair("templates", templates::plan))
        .then(repair("pvcs", pvcs::plan))
        .then(repair("grow", resize::grow))
        .then(repair("pods", pods::plan))
        .then(repair("kills", servers::kills))
        .then(repair("servers", servers::plan))
        .then(repair("paths", paths::plan))
        .then(repair("external", external::plan))
        .then(repair("bootstrap", bootstrap::plan))
        .then(repair("promote", promote::plan))
        .then(replication("record-primary", primary_record::record))
        .then(replication("inform-agents", primary_record::inform))
        .then(replication("follow", follow::plan))
        .then(repair("write-lease", write_lease::plan))
        .then(replication("repoint", primary_record::repoint))
        .then(replication("route", routing::plan))
        .then(replication("stopping-primary", switchover::stopping_primary))
        .then(cluster("label-replicas", autoscaling::label_replicas))
        .then(cluster("meet", nodes::meet))
        .then(cluster("replicate", nodes::replicate))
        .then(cluster("forget", nodes::forget))
        .then(cluster("close-slots", slots::close))
        .then(cluster("merge-slots", slots::merge))
        .then(cluster("cancel-moves", slots::cancel))
        .then(cluster("cover", slots::cover))
        .then(repair("accept-loss", requests::accept_loss))
        .then(always("restart", requests::restart))
        .then(always("unknown-requests", requests::unknown))
        .then(repair("capacity", capacity::report))
        .then(repair("health", health::plan))
        .then(repair("copy", lifecycle::plan))
        .then(repair("compare", compare::plan))
        .then(repair("restore", restore::plan))
        .then(repair("restore-in-place", in_place::plan))
        .then(repair("schedule", schedule::plan))
        .then(always("drill", drill::plan))
        .then(disruptive("failing-disk", switchover::failing_disk))
        .then(disruptive("switchover", switchover::requested))
        .then(disruptive("rebuild", rebuild::plan))
        // Outside the lane, because it may wait for a member that only a rolling update can mend.
        .then(repair("shrink", resize::shrink))
        .then(disruptive("await-moves", reshard::await_moves))
        .then(disruptive("rolling-update", rolling_update::plan))
        .then(disruptive("reshard", reshard::plan))
        .then(disruptive("balance", balance::plan))
        // Last, so that these lasting warnings hide no other.
        .then(repair("maintenance-window", maintenance::plan))
        .then(repair("autoscaling", autoscaling::report_limits))
        .then(always("extra-services", extra_services::plan))
        .then(repair("memory-limit", capacity::memory_limit))
}

struct Builtin {
    name: &'static str,
    lane: Lane,
    /// Whether it has nothing to say while the cluster hibernates.
    needs_pods: bool,
    /// The one mode that it is for.
    mode: Option<Mode>,
    plan: fn(&Facts) -> Vec<Verdict>,
}

impl Stage<Facts, Step> for Builtin {
    fn name(&self) -> &'static str {
        self.name
    }

    fn lane(&self) -> Lane {
        self.lane
    }

    fn plan(&self, facts: &Facts) -> Vec<Verdict> {
        if (self.needs_pods && facts.is_hibernating())
            || self.mode.is_some_and(|mode| mode != facts.blueprint.spec.mode)
        {
            Vec::new()
        } else {
            (self.plan)(facts)
        }
    }
}
