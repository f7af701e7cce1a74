//! What only the passing of time shows. Losing it delays decisions and never hastens one.

mod copies;
mod signs;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::Serialize;
use valkey_operator_contract::{Command, MemberId, Phase};
use valkey_topology::{Failover, Operation, RoleChange};

pub(crate) use signs::Sign;

use crate::snapshot::{Member, Shard};
use crate::{Snapshot, Step};

const WATCH_LAG: Duration = Duration::from_secs(5);
const CLUES_AFTER: Duration = Duration::from_secs(4);
/// Longer than Valkey waits for a replica to catch up.
pub(crate) const HAND_OVER: Duration = Duration::from_secs(6);

#[derive(Clone, Debug, Default, Serialize)]
pub struct Memory {
    #[serde(serialize_with = "as_pairs")]
    since: BTreeMap<Sign, Duration>,
    /// UIDs of pods whose server the kubelet reported as ended for good.
    ended: BTreeSet<String>,
    /// By shard: the last replica that was asked to take over gracefully, and when.
    switchovers: BTreeMap<u16, (MemberId, Duration)>,
    /// Pods that were told to go, by UID, and when. The watch shows that only a little later.
    dismissed: BTreeMap<String, Duration>,
    copies: copies::Copies,
}

fn as_pairs<S: serde::Serializer>(
    map: &BTreeMap<Sign, Duration>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(map)
}

impl Memory {
    pub fn pod_ended(&mut self, uid: String) {
        self.ended.insert(uid);
    }

    /// Whether something has been wrong for long enough to look up events and NetworkPolicies.
    pub fn wants_clues(&self, now: Duration) -> bool {
        self.since
            .get(&Sign::Degraded)
            .is_some_and(|since| now.saturating_sub(*since) >= CLUES_AFTER)
    }

    pub(crate) fn has_ended(&self, uid: &str) -> bool {
        self.ended.contains(uid)
    }
}

impl Snapshot {
    /// Notes a step that is about to be taken, whatever comes of it.
    #[doc(hidden)]
    pub fn attempted(&mut self, step: &Step) {
        let leaving: Vec<_> = match *step {
            Step::Operate {
                member, operation: Operation::Failover(Failover::Coordinated), ..
            } => {
                self.memory.switchovers.insert(member.shard, (member, self.now));
                return;
            }
            Step::ChangeRole { member, change: RoleChange::HandOver(address), .. } => {
                let heir = self
                    .members()
                    .find(|heir| heir.view().is_some_and(|view| view.ip == address.ip()))
                    .map(|heir| heir.id);
                self.memory.switchovers.extend(heir.map(|heir| (member.shard, (heir, self.now))));
                return;
            }
            Step::Tell { command: Command::Grant { .. }, .. } => {
                self.memory.since.remove(&Sign::Ungranted);
                return;
            }
            Step::DeletePod { member, .. } | Step::EvictPod { member, .. } => vec![member],
            Step::Resize { shard, from, to, .. } => {
                (to..from).map(|ordinal| MemberId { shard, ordinal }).collect()
            }
            Step::DeleteWorkload { shard, .. } => {
                (0..MemberId::ORDINALS).map(|ordinal| MemberId { shard, ordinal }).collect()
            }
            _ => return,
        };
        for id in leaving {
            let uid = self.member(id).and_then(|member| Some(member.pod.as_ref()?.uid.clone()));
            self.memory.dismissed.extend(uid.map(|uid| (uid, self.now)));
        }
    }

    /// Brings the memory up to date with this snapshot. Call it once, before planning.
    #[doc(hidden)]
    pub fn remember(&mut self) {
        self.memory.dismissed.retain(|_, when| self.now.saturating_sub(*when) < WATCH_LAG);
        for member in self.shards.iter_mut().flat_map(|shard| &mut shard.members) {
            // The agent knows of an eviction before the watch does.
            let is_stopping =
                member.agent.as_ref().is_some_and(|agent| agent.phase == Phase::Stopping);
            if let Some(pod) = &mut member.pod {
                pod.terminating |= is_stopping || self.memory.dismissed.contains_key(&pod.uid);
            }
        }

        self.layout = self.work_out_layout();
        let began = |sign| self.memory.since.get(&sign).copied().unwrap_or(self.now);
        self.memory.since = self.signs().into_iter().map(|sign| (sign, began(sign))).collect();
        self.memory.copies = self.copies();

        let recorded = self
            .previous
            .shards
            .iter()
            .flat_map(|shard| &shard.members)
            .filter_map(|past| past.last_pod_uid.as_ref());
        let present = self
            .shards
            .iter()
            .flat_map(|shard| &shard.members)
            .filter_map(|member| Some(&member.pod.as_ref()?.uid));
        let relevant: BTreeSet<_> = recorded.chain(present).collect();
        self.memory.ended.retain(|uid| relevant.contains(uid));
    }

    pub(crate) fn has_lasted(&self, sign: Sign, time: Duration) -> bool {
        self.memory.since.get(&sign).is_some_and(|since| self.now.saturating_sub(*since) >= time)
    }

    /// Whether a switchover was asked for and has neither happened nor timed out. Asking again would restart it.
    pub(crate) fn is_switching(&self, shard: u16) -> bool {
        let is_unrouted =
            |shard: &Shard| shard.leader().is_some_and(|(primary, _)| !shard.is_routed_to(primary));
        let is_pending = |&(heir, _): &(MemberId, Duration)| {
            self.member(heir).and_then(Member::view).is_none_or(|view| view.follows().is_some())
        };
        self.shard(shard).is_some_and(|shard| self.is_standalone() && is_unrouted(shard))
            || (self.has_just_switched(shard)
                && self.memory.switchovers.get(&shard).is_some_and(is_pending))
    }

    pub(crate) fn has_just_switched(&self, shard: u16) -> bool {
        let switchover = self.memory.switchovers.get(&shard);
        switchover.is_some_and(|&(_, asked)| self.now.saturating_sub(asked) < HAND_OVER)
    }

    pub(crate) fn switched_within(&self, time: Duration) -> bool {
        self.memory.switchovers.values().any(|&(_, asked)| self.now.saturating_sub(asked) < time)
    }
}
