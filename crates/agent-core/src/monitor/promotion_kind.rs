use valkey_operator_contract::PromotionKind;
use valkey_operator_contract::timing::LONGEST_OBSERVATION_GAP;
use valkey_topology::{Liveness, NodeId, NodeView};

use super::lost_replicas::LostReplicas;

/// Follows one server process, and tells how each of its tenures as primary began.
#[derive(Clone, Debug)]
pub struct PromotionTracker {
    /// What it would mean if the server turned out to own slots.
    at_start: PromotionKind,
    /// While it is a replica: whom it follows, and whether it holds anything.
    following: Option<(Option<NodeId>, bool)>,
    requests: u64,
    coordinated: u64,
    /// The kind of the last failover that it was asked for.
    asked: Option<PromotionKind>,
    is_primary: bool,
    /// Valkey sets this at each promotion.
    previous_replication_id: String,
    has_synced: bool,
    lost_replicas: LostReplicas,
    /// Whether the tenure of the primary that it follows was partitioned. That one may switch over before it is asked.
    primary_was_partitioned: bool,
    /// The server's clock at the last look.
    seen_ms: Option<u64>,
}

impl PromotionTracker {
    pub fn new(at_start: PromotionKind) -> Self {
        Self {
            at_start,
            following: None,
            requests: 0,
            coordinated: 0,
            asked: None,
            is_primary: false,
            previous_replication_id: String::new(),
            has_synced: false,
            lost_replicas: LostReplicas::default(),
            primary_was_partitioned: false,
            seen_ms: None,
        }
    }

    /// Notes a look at the server, and tells whether a whole election fits in since the last.
    pub fn note_look(&mut self, node: &NodeView) -> bool {
        let gap = |last| u128::from(node.info.clock_ms.saturating_sub(last));
        self.seen_ms.replace(node.info.clock_ms).map(gap)
            > Some(LONGEST_OBSERVATION_GAP.as_millis())
    }

    /// Answers once at the beginning of each tenure.
    pub fn observe(&mut self, node: &NodeView) -> Option<PromotionKind> {
        let is_after_gap = self.note_look(node);
        let requests = node.info.failover_requests.saturating_sub(self.requests);
        let coordinated = node.info.coordinated_failovers.saturating_sub(self.coordinated);
        (self.requests, self.coordinated) =
            (node.info.failover_requests, node.info.coordinated_failovers);
        if requests > 0 || coordinated > 0 {
            self.asked = Some(if coordinated >= requests {
                PromotionKind::Switchover
            } else {
                PromotionKind::Takeover
            });
        }
        if is_after_gap && self.asked == Some(PromotionKind::Switchover) && !node.info.standalone {
            self.asked = Some(PromotionKind::Unknown);
        }

        if !node.owns_slots() {
            self.has_synced |= self.is_primary || node.info.is_synced_replica();
            self.is_primary = false;
            self.watch_primary(node);
            if node.primary().is_some_and(|primary| primary.liveness != Liveness::Alive) {
                // A switchover that the primary did not live to finish explains no later promotion.
                self.asked.take_if(|asked| *asked != PromotionKind::Takeover);
            }
            if node.info.upstream.is_some() {
                self.following =
                    Some((node.follows(), node.info.is_synced_replica() || node.info.keys > 0));
            }
            return None;
        }
        let has_lost_replica = self.lost_replicas.may_have_been_primary(node);
        let previous = &node.info.previous_replication_id;
        let is_promoted_anew = *previous != self.previous_replication_id
            && previous.bytes().any(|digit| digit != b'0');
        self.previous_replication_id.clone_from(previous);
        if std::mem::replace(&mut self.is_primary, true) {
            // It was demoted and promoted again between two looks, so another has been primary meanwhile.
            if is_promoted_anew {
                self.asked = None;
                return Some(PromotionKind::Unknown);
            }
            return has_lost_replica.then_some(PromotionKind::Partitioned);
        }
        let asked = self.asked.take();
        let Some((primary, had_copy)) = self.following.take() else {
            return Some(asked.filter(|_| !node.info.standalone).unwrap_or(self.at_start));
        };
        if node.info.standalone {
            // It always starts as a replica, so a promotion is also how it resumes from its own files.
            let has_more = self.has_synced
                || (self.at_start == PromotionKind::EmptyRestart && node.info.keys > 0);
            return Some(match asked {
                None => PromotionKind::Switchover,
                Some(_) if has_more => PromotionKind::Takeover,
                Some(_) => self.at_start,
            });
        }
        let has_failed = primary
            .and_then(|id| node.nodes.get(id))
            .is_some_and(|old| old.liveness == Liveness::Failed);
        let was_partitioned = std::mem::take(&mut self.primary_was_partitioned) || has_lost_replica;
        Some(match asked {
            Some(PromotionKind::Switchover) if !has_failed && was_partitioned => {
                PromotionKind::Partitioned
            }
            Some(PromotionKind::Switchover) if !has_failed => PromotionKind::Switchover,
            _ if !had_copy && node.info.keys == 0 => PromotionKind::EmptyRestart,
            Some(kind @ (PromotionKind::Takeover | PromotionKind::Unknown)) => kind,
            _ => PromotionKind::Election,
        })
    }

    /// A replica on its primary's side of a partition sees what that one sees.
    fn watch_primary(&mut self, node: &NodeView) {
        let is_same = self.following.is_some_and(|(primary, _)| primary == node.follows());
        self.primary_was_partitioned &= is_same;
        if is_same && node.primary().is_some_and(|primary| !primary.is_failing()) {
            self.primary_was_partitioned |= self.lost_replicas.may_have_been_primary(node);
        } else {
            self.lost_replicas.clear();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::*;

    #[test]
    fn a_replica_that_was_elected_out_of_sight_and_lost_is_reported() {
        let primary = |replica: &str, state: &str| {
            let nodes = line(1, "myself,master -", "1 connected 0-99")
                + &line(2, &format!("{replica}slave {}", id(1)), "1 connected")
                + &line(4, "master -", "4 connected 100-199")
                + &line(5, "master -", "5 connected 200-16383");
            view(1, nodes, &format!("cluster_state:{state}"))
        };
        for (replica_afterwards, promotion) in
            [("", None), ("fail?,", Some(PromotionKind::Partitioned))]
        {
            let mut tracker = PromotionTracker::new(PromotionKind::Bootstrap);
            assert_eq!(tracker.observe(&primary("", "ok")), Some(PromotionKind::Bootstrap));
            assert_eq!(tracker.observe(&primary("fail?,", "fail")), None);
            assert_eq!(tracker.observe(&primary(replica_afterwards, "ok")), promotion);
        }
    }

    #[test]
    fn a_primary_that_takes_a_new_epoch_beyond_a_partition_is_reported() {
        let primary = |epoch: u64, replica: &str, info: &str| {
            let nodes = line(1, "myself,master -", &format!("{epoch} connected 0-99"))
                + &line(2, &format!("{replica}slave {}", id(1)), "1 connected")
                + &line(4, "master -", "4 connected 100-199")
                + &line(5, "master -", "5 connected 200-16383");
            view(1, nodes, info)
        };
        for (epoch, promotion) in [(1, None), (9, Some(PromotionKind::Partitioned))] {
            let mut tracker = PromotionTracker::new(PromotionKind::Bootstrap);
            tracker.observe(&primary(1, "", "cluster_state:ok"));
            tracker.observe(&primary(epoch, "fail?,", "cluster_state:fail server_time_usec:5000"));
            assert_eq!(tracker.observe(&primary(epoch, "", "cluster_state:ok")), promotion);
        }
    }

    #[test]
    fn a_stalled_agent_vouches_for_no_switchover() {
        let replica = line(1, "master -", "1 connected 0-16383")
            + &line(2, &format!("myself,slave {}", id(1)), "1 connected");
        let mut promoted = view(2, line(2, "myself,master -", "2 connected 0-16383"), "");
        (promoted.info.failover_requests, promoted.info.coordinated_failovers) = (1, 1);
        promoted.info.keys = 1;
        for (gap_ms, promotion) in
            [(500, PromotionKind::Switchover), (2500, PromotionKind::Unknown)]
        {
            let mut tracker = PromotionTracker::new(PromotionKind::Bootstrap);
            tracker.observe(&view(2, replica.clone(), "role:slave master_link_status:up"));
            promoted.info.clock_ms = gap_ms;
            assert_eq!(tracker.observe(&promoted), Some(promotion));
        }
    }

    #[test]
    fn a_replica_that_was_cut_off_with_its_primary_passes_the_doubt_on() {
        let follows = format!("slave {}", id(1));
        let others = line(4, "master -", "4 connected 100-199")
            + &line(5, "master -", "5 connected 200-16383");
        let as_replica = |mate: &str, state: &str| {
            let nodes = line(1, "master -", "1 connected 0-99")
                + &line(2, &format!("myself,{follows}"), "1 connected")
                + &line(3, &format!("{mate}{follows}"), "1 connected");
            view(
                2,
                nodes + &others,
                &format!("role:slave master_link_status:up cluster_state:{state}"),
            )
        };
        let mut promoted = view(
            2,
            line(2, "myself,master -", "6 connected 0-99")
                + &line(3, &follows, "1 connected")
                + &others,
            "cluster_state:ok",
        );
        (promoted.info.failover_requests, promoted.info.coordinated_failovers) = (1, 1);
        for (mate_afterwards, promotion) in
            [("", PromotionKind::Switchover), ("fail?,", PromotionKind::Partitioned)]
        {
            let mut tracker = PromotionTracker::new(PromotionKind::Bootstrap);
            for (mate, state) in
                [("", "ok"), ("", "ok"), ("fail?,", "fail"), (mate_afterwards, "ok")]
            {
                assert_eq!(tracker.observe(&as_replica(mate, state)), None);
            }
            assert_eq!(tracker.observe(&promoted), Some(promotion));
        }
    }
}
