//! Stops every pod, and keeps the volumes.

use valkey_operator_api::reason;
use valkey_operator_plan::Finding;

use crate::snapshot::Shard;
use crate::{Snapshot, Step, Verdict};

impl Snapshot {
    /// Whether the pods are to stop, or have.
    pub fn is_hibernating(&self) -> bool {
        self.blueprint.spec.hibernated && self.keeps_awake().is_none()
    }

    fn keeps_awake(&self) -> Option<&'static str> {
        let has_begun =
            self.shards.iter().filter_map(Shard::workload).any(|workload| workload.size == 0);
        let is_unsaved = self.views().any(|view| {
            view.info.persistence.rewriting
                || (view.owns_slots() && !view.info.persistence.is_working())
        });
        if self.blueprint.spec.persistence.is_none()
            || self.shards.iter().any(|shard| self.lacks_claims(shard))
        {
            Some("every pod has a volume")
        } else if has_begun {
            None
        } else if self.is_moving_slots() {
            Some("the slots that are moving have arrived")
        } else {
            is_unsaved.then_some("every server has its data on disk")
        }
    }
}

pub fn plan(snapshot: &Snapshot) -> Vec<Verdict> {
    let wait = |evidence: String| Verdict::wait(Finding::new(reason::HIBERNATED, evidence));
    if !snapshot.blueprint.spec.hibernated {
        return Vec::new();
    }
    if let Some(condition) = snapshot.keeps_awake() {
        return vec![wait(format!("The pods stop once {condition}"))];
    }
    let stop = |shard: &Shard| {
        let workload = shard.workload().filter(|workload| workload.size > 0)?;
        let step = Step::Resize {
            shard: shard.index,
            uid: workload.uid.clone(),
            from: workload.size,
            to: 0,
            spare: false,
        };
        Some(Verdict::act(step, "spec.hibernated is set"))
    };
    let stopping = snapshot.members().filter(|member| member.pod.is_some());
    snapshot
        .shards
        .iter()
        .filter_map(stop)
        .chain(stopping.map(|member| wait(format!("Pod {} is stopping", member.name))))
        .collect()
}
