use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::{Liveness, NodeEntry, NodeId, NodeView};

/// How a server came to be primary.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum PromotionKind {
    /// It was given slots while empty.
    #[serde(rename = "Founded")]
    Bootstrap,
    /// It restarted after a clean stop.
    #[serde(rename = "Resumed")]
    CleanRestart,
    /// It restarted after a crash, from files that may lack the last writes.
    #[serde(rename = "Recovered")]
    CrashRestart,
    /// It restarted with no data.
    #[serde(rename = "Emptied")]
    EmptyRestart,
    /// Its primary handed over.
    Switchover,
    /// The other primaries voted for it.
    Election,
    /// It was told to replace its primary.
    Takeover,
    /// It was cut off from the majority, together with a replica that has not been heard of since.
    /// That replica may have been elected meanwhile.
    #[serde(rename = "Interrupted")]
    Partitioned,
    #[serde(other)]
    Unknown,
}

/// Follows one server process, and tells how each of its spells as primary began.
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
    reigning: bool,
    has_synced: bool,
    /// Once it has served: the replicas that it lost touch with while it had no majority.
    strays: Option<BTreeSet<NodeId>>,
    /// Whether the spell of the primary that it follows was interrupted. That one may hand over before it is asked.
    inherits_doubt: bool,
}

impl PromotionTracker {
    pub fn new(at_start: PromotionKind) -> Self {
        Self {
            at_start,
            following: None,
            requests: 0,
            coordinated: 0,
            asked: None,
            reigning: false,
            has_synced: false,
            strays: None,
            inherits_doubt: false,
        }
    }

    /// Answers once at the beginning of each spell.
    pub fn observe(&mut self, node: &NodeView) -> Option<PromotionKind> {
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

        if !node.owns_slots() {
            self.has_synced |= self.reigning || node.info.is_synced_replica();
            self.reigning = false;
            self.watch_primary(node);
            if node.primary().is_some_and(|primary| primary.liveness != Liveness::Alive) {
                // A hand-over that the primary did not live to finish explains no later promotion.
                self.asked.take_if(|asked| *asked == PromotionKind::Switchover);
            }
            if node.info.upstream.is_some() {
                self.following =
                    Some((node.follows(), node.info.is_synced_replica() || node.info.keys > 0));
            }
            return None;
        }
        let was_interrupted = self.ends_interruption(node);
        if std::mem::replace(&mut self.reigning, true) {
            return was_interrupted.then_some(PromotionKind::Partitioned);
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
        let is_doubtful = std::mem::take(&mut self.inherits_doubt) || was_interrupted;
        Some(match asked {
            Some(PromotionKind::Switchover) if !has_failed && is_doubtful => {
                PromotionKind::Partitioned
            }
            Some(PromotionKind::Switchover) if !has_failed => PromotionKind::Switchover,
            _ if !had_copy && node.info.keys == 0 => PromotionKind::EmptyRestart,
            Some(PromotionKind::Takeover) => PromotionKind::Takeover,
            _ => PromotionKind::Election,
        })
    }

    /// A replica on its primary's side of a partition sees what that one sees.
    fn watch_primary(&mut self, node: &NodeView) {
        let is_same = self.following.is_some_and(|(primary, _)| primary == node.follows());
        self.inherits_doubt &= is_same;
        if is_same && node.primary().is_some_and(|primary| !primary.is_failing()) {
            self.inherits_doubt |= self.ends_interruption(node);
        } else {
            self.strays.iter_mut().for_each(BTreeSet::clear);
        }
    }

    /// True when a stray turns out to be gone: it is forgotten, or still silent when the majority is back.
    fn ends_interruption(&mut self, node: &NodeView) -> bool {
        if node.info.cluster_ok {
            let is_missing = |id: &NodeId| node.nodes.get(*id).is_none_or(NodeEntry::is_failing);
            return self
                .strays
                .replace(BTreeSet::new())
                .is_some_and(|strays| strays.iter().any(is_missing));
        }
        // With fewer primaries, the others are no majority.
        let Some(strays) = self.strays.as_mut().filter(|_| node.nodes.owners().count() >= 3) else {
            return false;
        };
        strays
            .extend(node.nodes.shard_mates().filter(|mate| mate.is_failing()).map(|mate| mate.id));
        strays.extract_if(.., |id| node.nodes.get(*id).is_none()).count() > 0
    }
}
