use valkey_topology::{NodeView, Slot};

use crate::config::Config;
use crate::start::Start;

/// Keeps a node from taking writes where Valkey would wrongly believe that it has a majority.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WriteBlock {
    /// A restarted primary that most primaries have not answered, with its clock when first seen.
    ///
    /// Valkey takes every peer to be well when it starts. A primary that was replaced while it was
    /// down, and restarts where nobody can tell it so, would write until its node timeout ran out.
    AwaitingQuorum(Option<u64>),
    /// A primary that has lost its quorum, with the time on its clock after which most primaries must answer.
    Isolated(u64),
    /// It does not know who owns some slots, and those that it hears own no more than half.
    ///
    /// Valkey counts only the primaries that a node knows. One that joined beyond a partition
    /// would take the few that it has met for the whole cluster.
    AwaitingLayout,
    Lifted,
}

impl WriteBlock {
    pub fn at(start: Start) -> Self {
        if start == Start::NoSlots { Self::AwaitingLayout } else { Self::AwaitingQuorum(None) }
    }

    /// For a primary that has lost its quorum, together with a replica that may be promoted in its place.
    ///
    /// If the partition heals for a moment, Valkey takes writes again while the others still have it
    /// marked as failed. Only answers count that come after that mark has expired, and not the first ones.
    #[must_use]
    pub fn after_quorum_loss(self, config: &Config, before: &NodeView, node: &NodeView) -> Self {
        let is_cut_off = node.owns_slots()
            && node.nodes.shard_mates().any(|mate| !config.has_just_heard(node, mate));
        let (now, timeout) = (node.info.clock_ms, config.node_timeout().as_millis() as u64);
        match self {
            Self::Isolated(since) if !config.hears_quorum(node) => {
                Self::Isolated(since.max(now + timeout / 2))
            }
            _ if is_cut_off && before.info.cluster_ok && !node.info.cluster_ok => {
                Self::Isolated(now + 2 * timeout)
            }
            unchanged => unchanged,
        }
    }

    #[must_use]
    pub fn after(self, node: &NodeView) -> Self {
        let owners = || node.nodes.owners();
        let lacks_answers = |since| {
            let in_touch =
                owners().filter(|owner| owner.id == node.id() || owner.answered_ms > since).count();
            node.owns_slots() && 2 * in_touch <= owners().count()
        };
        match self {
            Self::AwaitingQuorum(since) if lacks_answers(since.unwrap_or(node.info.clock_ms)) => {
                return Self::AwaitingQuorum(since.or(Some(node.info.clock_ms)));
            }
            Self::Isolated(since) if lacks_answers(since) => return self,
            _ => {}
        }
        let heard: usize = owners()
            .filter(|owner| owner.id == node.id() || !owner.is_failing())
            .map(|owner| owner.slots.len())
            .sum();
        let all = usize::from(Slot::COUNT);
        if !node.nodes.covers_all_slots() && 2 * heard <= all {
            Self::AwaitingLayout
        } else {
            Self::Lifted
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::*;

    #[test]
    fn the_block_ends_with_an_answer_from_most_primaries() {
        let me = line(1, "myself,master -", "1 connected 0-5460");
        let others = line(2, "master -", "2 connected 5461-10921")
            + &line(3, "master -", "3 connected 10922-16383");
        let alone = WriteBlock::at(Start::AsPrimary).after(&view(
            1,
            me.clone() + &others,
            "server_time_usec:5000",
        ));
        assert_eq!(alone, WriteBlock::AwaitingQuorum(Some(5)));
        assert_eq!(
            alone.after(&view(1, me + &others.replacen("- 0 0", "- 0 6", 1), "")),
            WriteBlock::Lifted
        );
    }

    #[test]
    fn a_node_that_knows_few_owners_takes_no_writes() {
        let me = line(1, "myself,master -", "1 connected 0-5460");
        assert_eq!(WriteBlock::Lifted.after(&view(1, me, "")), WriteBlock::AwaitingLayout);
    }

    /// Node 1 of three primaries, which last heard the others at `heard_ms`, and never its replica.
    fn primary_at(now_ms: u64, heard_ms: u64, state: &str) -> NodeView {
        let others = line(2, "master -", "2 connected 5461-10921")
            + &line(3, "master -", "3 connected 10922-16383");
        let nodes = line(1, "myself,master -", "1 connected 0-5460")
            + &others.replace("- 0 0", &format!("- 0 {heard_ms}"))
            + &line(4, &format!("slave {}", id(1)), "1 connected");
        view(1, nodes, &format!("server_time_usec:{now_ms}000 cluster_state:{state}"))
    }

    #[test]
    fn a_primary_that_lost_its_quorum_waits_for_late_answers() {
        let (before, cut_off) = (primary_at(9000, 8000, "ok"), primary_at(10_000, 8000, "fail"));
        let block = WriteBlock::Lifted.after_quorum_loss(&config(), &before, &cut_off);
        assert_eq!(block, WriteBlock::Isolated(14_000));
        assert_eq!(block.after(&primary_at(11_000, 11_000, "ok")), block);
        assert_eq!(block.after(&primary_at(14_500, 14_500, "ok")), WriteBlock::Lifted);
    }
}
