//! Stops every pod, and keeps the volumes.

use valkey_operator_api::reason;
use valkey_operator_plan::Finding;

use crate::facts::Facts;
use crate::snapshot::Shard;
use crate::step::{Step, Verdict};

pub fn plan(facts: &Facts) -> Vec<Verdict> {
    let wait = |evidence: String| Verdict::wait(Finding::new(reason::HIBERNATED, evidence));
    if !facts.blueprint.spec.hibernated {
        return Vec::new();
    }
    if let Some(condition) = facts.keeps_awake() {
        return vec![wait(format!("The pods stop once {condition}"))];
    }
    let stop = |shard: &Shard| {
        let stateful_set = shard.stateful_set().filter(|stateful_set| stateful_set.size > 0)?;
        let step = Step::Resize {
            shard: shard.index,
            uid: stateful_set.uid.clone(),
            from: stateful_set.size,
            to: 0,
            spare: false,
        };
        Some(Verdict::act(step, "spec.hibernated is set"))
    };
    let stopping = facts.members().filter(|member| member.pod.is_some());
    facts
        .shards
        .iter()
        .filter_map(stop)
        .chain(stopping.map(|member| wait(format!("Pod {} is stopping", member.name))))
        .collect()
}
