//! Spreads primaries that failovers have piled onto one node or zone, so that losing it costs less.

use super::switchover::switch_to;
use crate::facts::Facts;
use crate::failover::balancing_switchover;
use crate::snapshot::Member;
use crate::step::Verdict;

pub fn plan(facts: &Facts) -> Vec<Verdict> {
    if facts.holds_planned_work() {
        return Vec::new();
    }
    let switch = |(primary, candidate): (&Member, &Member)| {
        let node = primary.node_name().unwrap_or_default();
        switch_to(facts, candidate, format!("too many primaries are on node {node} or in its zone"))
    };
    Vec::from_iter(balancing_switchover(facts).map(switch))
}
