//! What `spec.autoscaling` needs besides its amounts: labels to measure by, and a word when it cannot help.

use valkey_operator_api::reason;
use valkey_operator_plan::Finding;
use valkey_operator_resources::bytes;
use valkey_operator_resources::workload::storage;

use crate::facts::Facts;
use crate::snapshot::{Member, PodRole, Routing};
use crate::step::{Step, Verdict};

/// In Cluster mode, where no Service needs that label. An autoscaler must not count the primaries' load.
pub fn label_replicas(facts: &Facts) -> Vec<Verdict> {
    let is_wanted =
        facts.blueprint.spec.autoscaling.as_ref().is_some_and(|it| it.replicas.is_some());
    let each = |member: &Member| {
        let pod = member.pod.as_ref().filter(|pod| !pod.terminating)?;
        let is_replica = is_wanted && member.view()?.follows().is_some();
        let routing = Routing { role: is_replica.then_some(PodRole::Replica), reads: false };
        let step = || Step::Route { member: member.id, uid: pod.uid.clone(), routing };
        (routing != pod.routing)
            .then(|| Verdict::act(step(), "an autoscaler measures the replicas"))
    };
    facts.members().filter_map(each).collect()
}

pub fn report_limits(facts: &Facts) -> Vec<Verdict> {
    [of_shards(facts), of_volumes(facts)].into_iter().flatten().map(Verdict::warn).collect()
}

fn of_shards(facts: &Facts) -> Option<Finding> {
    let spec = &facts.blueprint.spec;
    let bounds = spec.autoscaling.as_ref()?.shards?;
    if facts.views().any(|view| view.owns_slots() && view.info.max_memory == 0) {
        let evidence = "spec.autoscaling.shards cannot work, because the servers have no maxmemory";
        let finding = Finding::new(reason::AUTOSCALING_LIMITED, evidence);
        return Some(finding.fix("Set spec.resources.limits.memory."));
    }
    facts.memory_percent_over_threshold().filter(|_| spec.shards >= bounds.max)?;
    let evidence = format!(
        "A shard uses over {}% of its maxmemory, and there are {} shards already",
        bounds.threshold_percent, spec.shards
    );
    let fix = "Raise spec.autoscaling.shards.max or the memory limit, or delete keys.";
    Some(Finding::new(reason::AUTOSCALING_LIMITED, evidence).fix(fix))
}

fn of_volumes(facts: &Facts) -> Option<Finding> {
    let bounds = facts.blueprint.spec.autoscaling.as_ref()?.volumes.as_ref()?;
    let is_at_max = storage(&facts.blueprint)?.bytes >= bytes(&bounds.max.0)?;
    let member = facts.volume_over_threshold().filter(|_| is_at_max)?;
    let evidence = format!(
        "The volume of pod {} is over {}% full, and has {} already",
        member.name, bounds.threshold_percent, bounds.max.0
    );
    Some(
        Finding::new(reason::AUTOSCALING_LIMITED, evidence)
            .fix("Raise spec.autoscaling.volumes.max."),
    )
}
