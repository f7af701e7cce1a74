//! Keeps a shard's pods apart.

use k8s_openapi::api::core::v1::{
    Affinity, PodAffinityTerm, TopologySpreadConstraint, WeightedPodAffinityTerm,
};
use valkey_operator_api::{Scheduling, Spread};

use crate::Blueprint;
use crate::workload::selector;

const NODE: &str = "kubernetes.io/hostname";
const ZONE: &str = "topology.kubernetes.io/zone";

pub fn affinity(blueprint: &Blueprint, scheduling: &Scheduling, shard: u16) -> Option<Affinity> {
    let (required, preferred): (Option<&str>, &[&str]) = match scheduling.spread.unwrap_or_default()
    {
        Spread::Preferred => (None, &[NODE, ZONE]),
        Spread::RequireNodes => (Some(NODE), &[ZONE]),
        Spread::RequireZones => (Some(ZONE), &[]),
        Spread::None => return scheduling.affinity.clone(),
    };
    let apart = |key: &str| PodAffinityTerm {
        label_selector: Some(selector(blueprint, Some(shard))),
        topology_key: key.to_owned(),
        ..PodAffinityTerm::default()
    };
    let mut affinity = scheduling.affinity.clone().unwrap_or_default();
    let rules = affinity.pod_anti_affinity.get_or_insert_default();
    if let Some(key) = required {
        rules
            .required_during_scheduling_ignored_during_execution
            .get_or_insert_default()
            .push(apart(key));
    }
    for key in preferred {
        let term = WeightedPodAffinityTerm { pod_affinity_term: apart(key), weight: 100 };
        rules
            .preferred_during_scheduling_ignored_during_execution
            .get_or_insert_default()
            .push(term);
    }
    Some(affinity)
}

/// Evens out the whole cluster, so that its primaries can be spread too.
pub fn spread_constraints(
    blueprint: &Blueprint,
    scheduling: &Scheduling,
) -> Option<Vec<TopologySpreadConstraint>> {
    let evenly = || TopologySpreadConstraint {
        label_selector: Some(selector(blueprint, None)),
        max_skew: 1,
        topology_key: NODE.to_owned(),
        when_unsatisfiable: "ScheduleAnyway".to_owned(),
        ..TopologySpreadConstraint::default()
    };
    let default = || (scheduling.spread != Some(Spread::None)).then(|| vec![evenly()]);
    scheduling.topology_spread_constraints.clone().or_else(default)
}
