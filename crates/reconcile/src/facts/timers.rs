//! The conditions that are timed, and which of them hold in a snapshot.

use std::collections::BTreeMap;
use std::time::Duration;

use valkey_operator_api::Announce;
use valkey_operator_contract::timing::{DNS_CACHE, POD_SERVICE_LAG, SWITCHOVER_EXPIRY};
use valkey_operator_contract::{MemberId, Phase};
use valkey_topology::NodeView;

use super::Facts;
use crate::snapshot::{Member, ObjectId, PodRole, Pvc, Shard, Timer};

impl Facts {
    pub(super) fn find_timers(&self) -> BTreeMap<Timer, Duration> {
        let began = |timer| self.history.timers.get(&timer).copied().unwrap_or(self.now);
        self.running_timers().into_iter().map(|timer| (timer, began(timer))).collect()
    }

    pub(crate) fn has_lasted(&self, timer: Timer, time: Duration) -> bool {
        self.history.timers.get(&timer).is_some_and(|since| self.now.saturating_sub(*since) >= time)
    }

    /// Whether a switchover was asked for and has neither happened nor timed out. Asking again would restart it.
    pub(crate) fn is_switching(&self, shard: u16) -> bool {
        let is_unrouted = |shard: &Shard| {
            shard.recorded_primary().is_some_and(|(primary, _)| {
                !shard.is_routed_to(primary)
                    || shard.record().is_some_and(|record| record.successor.is_some())
            })
        };
        let is_pending = |&(candidate, _): &(MemberId, Duration)| {
            self.member(candidate)
                .and_then(Member::view)
                .is_none_or(|view| view.follows().is_some())
        };
        self.shard(shard).is_some_and(|shard| self.is_replication_mode() && is_unrouted(shard))
            || (self.has_just_switched(shard)
                && self.history.switchovers.get(&shard).is_some_and(is_pending))
    }

    pub(crate) fn has_just_switched(&self, shard: u16) -> bool {
        let switchover = self.history.switchovers.get(&shard);
        switchover.is_some_and(|&(_, asked)| self.now.saturating_sub(asked) < SWITCHOVER_EXPIRY)
    }

    pub(crate) fn switched_within(&self, time: Duration) -> bool {
        self.history.switchovers.values().any(|&(_, asked)| self.now.saturating_sub(asked) < time)
    }

    /// Whether the address that the member announces leads to its present pod, for every client.
    pub(crate) fn is_reachable_for_clients(&self, member: &Member) -> bool {
        let lag = match self.blueprint.announce() {
            Some(Announce::ServiceIp) => POD_SERVICE_LAG,
            Some(Announce::Hostname) => DNS_CACHE,
            Some(Announce::PodIp) => return true,
            None if self.is_replication_mode() => return true,
            None => POD_SERVICE_LAG,
        };
        self.has_lasted(Timer::HasAddress(member.id), lag)
    }

    fn running_timers(&self) -> Vec<Timer> {
        let mut running = Vec::new();
        if self.is_hibernating() {
            return running;
        }
        let mut note = |timer, holds: bool| running.extend(holds.then_some(timer));
        let mut degraded = false;
        for shard in self.shards.iter().filter(|shard| shard.exists()) {
            let primary = self.primary(shard);
            let short =
                !self.is_fully_replicated(shard) && (shard.wanted || !self.is_empty_shard(shard));
            degraded |= short;
            note(Timer::ShortOfCopies(shard.index), short);
            note(Timer::NoPrimary(shard.index), primary.is_none());
            note(Timer::OwnerAnswers(shard.index), primary.is_none() && self.owner_answers(shard));
            if let (Some(record), Some((member, _))) =
                (shard.record().filter(|_| self.is_replication_mode()), primary)
            {
                note(Timer::UnnamedPrimary, !record.names(member.id.ordinal));
            }
            note(Timer::Voting(shard.index), !self.slots_of(shard).is_empty());
            if let Some(candidate) = shard.stored_record().and_then(|record| record.candidate) {
                note(Timer::CandidateNamed(candidate), true);
            }
            note(
                Timer::OldPrimaryIsolated(shard.index),
                primary.is_none()
                    && shard.stalled_primary().is_none()
                    && self.is_old_primary_isolated(shard),
            );
            for member in &shard.members {
                // An agent's word that its server is down or has just crashed explains the silence.
                let answers = member.agent.as_ref().is_some_and(|agent| {
                    member.view().is_some()
                        || agent.phase != Phase::Running
                        || (agent.detail.is_some() && !agent.hung)
                });
                let stalled = member
                    .view()
                    .and_then(|view| view.info.upstream)
                    .is_some_and(|link| !link.linked && !link.syncing);
                if let Some(timer) = self.bus_timer(member) {
                    degraded = true;
                    note(timer, true);
                }
                note(Timer::Terminating(member.id), member.is_terminating());
                note(
                    Timer::HasAddress(member.id),
                    member.pod.as_ref().is_some_and(|pod| pod.ip.is_some() && !pod.terminating),
                );
                note(Timer::NotRunning(member.id), !member.is_running());
                note(Timer::Unanswered(member.id), member.is_running() && !answers);
                note(Timer::DiskFailing(member.id), member.persistence().failing);
                note(
                    Timer::AgentUnreachable(member.id),
                    primary.is_some_and(|(primary, _)| {
                        primary.has_current_agent()
                            && member.has_current_agent()
                            && !primary.can_hand_over_to(member)
                    }),
                );
                note(Timer::Down(member.id), member.view().is_none());
                note(Timer::Growing(member.id), member.pvc.as_ref().is_some_and(Pvc::is_growing));
                if self.is_replication_mode() {
                    let view = member.view();
                    note(
                        Timer::SwitchingOver(member.id),
                        view.is_some_and(|view| view.info.switching_over),
                    );
                    note(
                        Timer::Demoted(member.id),
                        member.routing().role == Some(PodRole::Demoted)
                            && (member.forwards_clients()
                                || view.is_some_and(|view| !view.owns_slots())),
                    );
                    note(
                        Timer::Behind(member.id),
                        primary.is_some() && !self.is_up_to_date(shard, member),
                    );
                }
                note(
                    Timer::Unlinked(member.id),
                    stalled
                        && primary.is_some_and(|(_, view)| {
                            view.info.loading.is_none()
                                && (!self.is_replication_mode()
                                    || member.view().and_then(NodeView::follows) == Some(view.id()))
                        }),
                );
                note(Timer::PodVanished(member.id), self.former_pod(member).is_some());
            }
        }
        note(Timer::Uncovered, self.unowned_slots().is_some_and(|slots| !slots.is_empty()));
        note(if degraded { Timer::Degraded } else { Timer::FullyReplicated }, true);
        note(Timer::NoWriteLeaseSent, true);
        note(Timer::MemoryOverThreshold, self.memory_percent_over_threshold().is_some());
        note(Timer::VolumeOverThreshold, self.volume_over_threshold().is_some());
        let services = self
            .objects
            .iter()
            .filter(|(object, _)| matches!(object, ObjectId::ExternalService(_)));
        note(Timer::Unaddressed, services.count() > self.blueprint.external.len());
        let is_routed = |shard: &Shard| {
            shard.recorded_primary().is_some_and(|(primary, _)| shard.has_route_to(primary))
        };
        note(
            Timer::Routable,
            if self.is_replication_mode() {
                self.shards.iter().any(is_routed)
            } else {
                self.members().any(Member::is_ready)
            },
        );
        running
    }
}
