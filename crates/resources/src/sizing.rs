//! CPU and memory for a Job or an exporter, where the spec gives none.
//!
//! A LimitRange, a quota or a policy engine may refuse any amount, so there are several to try.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::ResourceRequirements;
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use serde::{Deserialize, Serialize};

use crate::{Blueprint, parts, quantity};

/// In the order to try them: each is closer to the servers' resources, which the namespace admits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Sizing {
    /// What the work needs.
    #[default]
    Needed,
    /// No more than the servers' limits, and with no limit where they have none.
    WithinServers,
    /// The same, with each request raised to its limit.
    RequestsAtLimits,
    LikeServers,
}

impl Sizing {
    pub const ALL: [Self; 4] =
        [Self::Needed, Self::WithinServers, Self::RequestsAtLimits, Self::LikeServers];

    pub(crate) fn resources(
        self,
        blueprint: &Blueprint,
        needed: ResourceRequirements,
    ) -> ResourceRequirements {
        let servers = parts::server_resources(blueprint);
        let mut limits = needed.limits.clone().unwrap_or_default();
        limits.retain(|name, _| servers.limits.as_ref().is_some_and(|it| it.contains_key(name)));
        let limits = at_most(limits, &servers.limits.clone().unwrap_or_default());
        let mut requests = at_most(needed.requests.clone().unwrap_or_default(), &limits);
        match self {
            Self::Needed => return needed,
            Self::LikeServers => return servers,
            Self::RequestsAtLimits => requests.extend(limits.clone()),
            Self::WithinServers => {}
        }
        let limits = (!limits.is_empty()).then_some(limits);
        ResourceRequirements { requests: Some(requests), limits, claims: None }
    }
}

type Amounts = BTreeMap<String, Quantity>;

pub(crate) fn amounts(cpu: &str, memory: &str) -> Amounts {
    [("cpu", cpu), ("memory", memory)].map(|(name, it)| (name.into(), Quantity(it.into()))).into()
}

fn at_most(mut amounts: Amounts, bounds: &Amounts) -> Amounts {
    for (name, amount) in &mut amounts {
        let is_lower = |bound: &&Quantity| thousandths(bound) < thousandths(amount);
        if let Some(bound) = bounds.get(name).filter(is_lower) {
            *amount = bound.clone();
        }
    }
    amounts
}

/// Whether the servers alone would give their pod the QoS class Guaranteed.
pub(crate) fn are_servers_guaranteed(blueprint: &Blueprint) -> bool {
    let ResourceRequirements { requests, limits, .. } = parts::server_resources(blueprint);
    ["cpu", "memory"].into_iter().all(|name| {
        let of = |amounts: &Option<Amounts>| amounts.as_ref()?.get(name).and_then(thousandths);
        of(&limits).is_some_and(|limit| of(&requests).is_none_or(|request| request == limit))
    })
}

fn thousandths(amount: &Quantity) -> Option<u64> {
    quantity::times(1000, &amount.0)
}
