//! What only the passing of time shows. Losing it delays decisions and never hastens one.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::Serialize;
use valkey_operator_contract::{Command, MemberId, Phase};
use valkey_topology::{Failover, NodeView, Operation, RoleChange};

use crate::snapshot::{Claim, Member, ObjectId, PodRole, Shard};
use crate::{Snapshot, Step};

const WATCH_LAG: Duration = Duration::from_secs(5);

/// A condition whose duration matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(crate) enum Sign {
    /// Some member is not in sync.
    Degraded,
    Whole,
    /// The client Service leads somewhere.
    Routable,
    NotRunning(MemberId),
    /// Its server does not answer. Unlike the last, this lasts through a crash loop.
    Down(MemberId),
    /// Its volume is smaller than its claim asks.
    Growing(MemberId),
    Terminating(MemberId),
    /// It runs, and the operator gets no answer.
    Unanswered(MemberId),
    /// It does not hear from another member that is up.
    Deaf(MemberId),
    /// Its link to a primary that is up is down, and no sync is under way.
    Unlinked(MemberId),
    /// The pod that last ran its node ID is gone, and was not seen to end.
    Vanished(MemberId),
    Leaderless(u16),
    /// Whichever member may be acting as primary out of our sight is on its way to being fenced.
    Deserted(u16),
    ShortOfCopies(u16),
    /// No primary claims some slots, and none are moving.
    Uncovered,
    /// Some external Service has no address.
    Unaddressed,
    /// This operator has sent no grant.
    Ungranted,
    /// With cluster mode off, like the next three: a successor is named, and has not taken over.
    Named(u8),
    HandingOver(MemberId),
    /// It is labelled as a former primary, and its clients can be sent away.
    Demoted(MemberId),
    /// There is a primary, and this member is not in sync with it.
    Behind(MemberId),
}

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
            .is_some_and(|since| now.saturating_sub(*since) >= Duration::from_secs(4))
    }

    pub(crate) fn has_ended(&self, uid: &str) -> bool {
        self.ended.contains(uid)
    }
}

impl Snapshot {
    /// Notes a step that is about to be taken, whatever comes of it.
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
    pub fn remember(&mut self) {
        self.memory.dismissed.retain(|_, when| self.now.saturating_sub(*when) < WATCH_LAG);
        for pod in self
            .shards
            .iter_mut()
            .flat_map(|shard| &mut shard.members)
            .filter_map(|member| member.pod.as_mut())
        {
            pod.terminating |= self.memory.dismissed.contains_key(&pod.uid);
        }

        self.layout = self.work_out_layout();
        let began = |sign| self.memory.since.get(&sign).copied().unwrap_or(self.now);
        self.memory.since = self.signs().into_iter().map(|sign| (sign, began(sign))).collect();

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
        self.shard(shard).is_some_and(|shard| self.is_standalone() && is_unrouted(shard))
            || self.memory.switchovers.get(&shard).is_some_and(|&(heir, asked)| {
                let is_pending = self
                    .member(heir)
                    .and_then(Member::view)
                    .is_none_or(|view| view.follows().is_some());
                is_pending && self.now.saturating_sub(asked) < Duration::from_secs(6)
            })
    }

    pub(crate) fn switched_within(&self, time: Duration) -> bool {
        self.memory.switchovers.values().any(|&(_, asked)| self.now.saturating_sub(asked) < time)
    }

    fn signs(&self) -> Vec<Sign> {
        let mut signs = Vec::new();
        if self.is_hibernating() {
            return signs;
        }
        let mut note = |sign, holds: bool| signs.extend(holds.then_some(sign));
        let mut degraded = false;
        for shard in self.shards.iter().filter(|shard| shard.exists()) {
            let primary = self.primary(shard);
            let short = !self.is_whole(shard) && (shard.wanted || !self.is_vacant(shard));
            degraded |= short;
            note(Sign::ShortOfCopies(shard.index), short);
            note(Sign::Leaderless(shard.index), primary.is_none());
            if let Some(heir) = shard.stored_lead().and_then(|lead| lead.heir) {
                note(Sign::Named(heir), true);
            }
            note(Sign::Deserted(shard.index), primary.is_none() && self.is_deserted(shard));
            for member in &shard.members {
                // An agent's word that its server is down or has just crashed explains the silence.
                let answers = member.agent.as_ref().is_some_and(|agent| {
                    member.view().is_some()
                        || agent.phase != Phase::Running
                        || (agent.detail.is_some() && !agent.hung)
                });
                let deaf = self.unheard_by(member).next().is_some();
                let stalled = member
                    .view()
                    .and_then(|view| view.info.upstream)
                    .is_some_and(|link| !link.linked && !link.syncing);
                degraded |= deaf;
                note(Sign::Terminating(member.id), member.is_terminating());
                note(Sign::NotRunning(member.id), !member.is_running());
                note(Sign::Unanswered(member.id), member.is_running() && !answers);
                note(Sign::Down(member.id), member.view().is_none());
                note(
                    Sign::Growing(member.id),
                    member.claim.as_ref().is_some_and(Claim::is_growing),
                );
                note(Sign::Deaf(member.id), deaf);
                if self.is_standalone() {
                    let view = member.view();
                    note(
                        Sign::HandingOver(member.id),
                        view.is_some_and(|view| view.info.handing_over),
                    );
                    note(
                        Sign::Demoted(member.id),
                        member.routing().role == Some(PodRole::Demoted)
                            && view.is_some_and(|view| !view.owns_slots()),
                    );
                    note(
                        Sign::Behind(member.id),
                        primary.is_some() && !self.is_in_sync(shard, member),
                    );
                }
                note(
                    Sign::Unlinked(member.id),
                    stalled
                        && primary.is_some_and(|(_, view)| {
                            view.info.loading.is_none()
                                && (!self.is_standalone()
                                    || member.view().and_then(NodeView::follows) == Some(view.id()))
                        }),
                );
                note(Sign::Vanished(member.id), self.former_pod(member).is_some());
            }
        }
        note(Sign::Uncovered, self.unowned_slots().is_some_and(|slots| !slots.is_empty()));
        note(if degraded { Sign::Degraded } else { Sign::Whole }, true);
        note(Sign::Ungranted, true);
        let services = self
            .objects
            .iter()
            .filter(|(object, _)| matches!(object, ObjectId::ExternalService(_)));
        note(Sign::Unaddressed, services.count() > self.blueprint.external.len());
        let is_routed =
            |shard: &Shard| shard.leader().is_some_and(|(primary, _)| shard.is_routed_to(primary));
        note(
            Sign::Routable,
            if self.is_standalone() {
                self.shards.iter().any(is_routed)
            } else {
                self.members().any(Member::is_ready)
            },
        );
        signs
    }
}
