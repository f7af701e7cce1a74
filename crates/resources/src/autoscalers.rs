//! What cluster-autoscaler and Karpenter are told about a pod when they want its node.

use valkey_operator_api::Metadata;

use crate::pod::{AGENT_VOLUME, DATA_VOLUME, RUN_VOLUME};
use crate::{Blueprint, exporter, workload};

/// cluster-autoscaler keeps every node with an `emptyDir` that this does not name.
const DISPOSABLE_VOLUMES: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes";

/// Neither affects a drain.
pub fn against_consolidation() -> Metadata {
    annotated([
        ("cluster-autoscaler.kubernetes.io/safe-to-evict", "false"),
        ("karpenter.sh/do-not-disrupt", "true"),
    ])
}

pub fn of_servers(blueprint: &Blueprint) -> Metadata {
    if blueprint.spec.replicas == 0 {
        return against_consolidation();
    }
    // Only the budget keeps them from evicting every copy at once.
    let data = workload::wants_disruption_budgets(blueprint).then_some(DATA_VOLUME);
    let volumes = [AGENT_VOLUME, RUN_VOLUME, exporter::SOCKET_VOLUME].into_iter().chain(data);
    annotated([(DISPOSABLE_VOLUMES, &Vec::from_iter(volumes).join(","))])
}

fn annotated<const N: usize>(entries: [(&str, &str); N]) -> Metadata {
    let annotations = entries.map(|(key, value)| (key.to_owned(), value.to_owned())).into();
    Metadata { annotations, ..Metadata::default() }
}
