use valkey_operator_api::Survives;

use crate::facts::Facts;
use crate::snapshot::Member;

/// The largest failure after which every shard has a copy that is promoted with nobody's help.
pub fn survives(facts: &Facts) -> Survives {
    let zone = |member: &Member| facts.zone_of(member).map(str::to_owned);
    if !outlives(facts, |member| Some(member.name.clone())) {
        Survives::Nothing
    } else if !outlives(facts, |member| member.node_name().map(str::to_owned)) {
        Survives::Pod
    } else if !outlives(facts, zone) {
        Survives::Node
    } else {
        Survives::Zone
    }
}

/// Whether the cluster outlives the loss of any one domain.
fn outlives(facts: &Facts, domain: impl Fn(&Member) -> Option<String>) -> bool {
    let mut primaries = Vec::new();
    for shard in facts.voting_shards() {
        let Some(home) = facts.primary(shard).and_then(|(primary, _)| domain(primary)) else {
            return false;
        };
        let copies: Vec<_> = facts
            .in_sync(shard)
            .filter(|member| !member.is_terminating())
            .filter_map(&domain)
            .collect();
        // Two members that vanish together from a single shard might be writing on without us.
        let vanish_together = |place: &String| {
            facts.is_single_shard() && copies.iter().filter(|other| *other == place).count() > 1
        };
        if copies.iter().all(|place| *place == home) || copies.iter().any(vanish_together) {
            return false;
        }
        primaries.push(home);
    }
    // So might a majority of the primaries.
    let is_majority = |place: &String| {
        2 * primaries.iter().filter(|other| *other == place).count() > primaries.len()
    };
    primaries.len() == 1 || !primaries.iter().any(is_majority)
}
