//! An agent's questions to other servers. Their answers take time, in which faults can strike.

use std::net::IpAddr;
use std::sync::Arc;

use valkey_operator_agent_core::{
    Event, HandOver, PeerReply, Promotion, PromotionOutcome, Route, Survey, Target,
};
use valkey_operator_contract::timing::PEER_TIMEOUT;
use valkey_operator_contract::{MemberId, PodIdentity};
use valkey_topology::Operation;

use super::Agent;
use crate::world::{World, chance};
use crate::{Millis, TICK};

pub enum PeerWork {
    Survey(Survey),
    Ask(IpAddr),
    Promote(Promotion),
    /// The replica has been asked to take over, and has until then.
    AwaitPromotion(IpAddr, Millis),
    NameSuccessor(HandOver),
    HandOver(HandOver),
    AwaitHandOver(HandOver, Millis),
    Reply(Event),
}

impl World {
    pub(super) fn peer_reply(&mut self, uid: u64, agent: &mut Agent) -> Option<Event> {
        let now = self.now();
        loop {
            let (_, work) = agent.peer_work.take_if(|(due, _)| *due <= now)?;
            agent.peer_work = Some(match work {
                PeerWork::Reply(event) => return Some(event),
                PeerWork::Survey(survey) => self.survey(uid, survey),
                PeerWork::Ask(ip) => {
                    (now, PeerWork::Reply(Event::PeerAnswered(self.ask(uid, Some(ip)))))
                }
                PeerWork::Promote(promotion) => self.promote(uid, promotion),
                PeerWork::NameSuccessor(hand_over) => self.name_successor(uid, hand_over),
                PeerWork::HandOver(hand_over) => self.hand_over(uid, hand_over),
                PeerWork::AwaitHandOver(hand_over, deadline) => {
                    self.await_hand_over(uid, hand_over, deadline)
                }
                PeerWork::AwaitPromotion(replica, deadline) => match self.ask(uid, Some(replica)) {
                    PeerReply::View(view) if view.owns_slots() => {
                        (now, ended(PromotionOutcome::Won))
                    }
                    PeerReply::View(_) if now < deadline => (now + TICK, work),
                    _ => (now, ended(PromotionOutcome::NotWon)),
                },
            });
        }
    }

    fn survey(&mut self, uid: u64, mut survey: Survey) -> (Millis, PeerWork) {
        // On a busy machine, a short survey runs out of time.
        let is_too_slow =
            survey.time_limit().is_some() && self.jitter && chance(&mut self.rng.agents, 20);
        let mut has_timed_out = false;
        for target in survey.targets().into_iter().filter(|_| !is_too_slow) {
            let ip = match target {
                Target::Listed(member) | Target::Unlisted(member) => self.resolve(uid, member),
                Target::Known(_, ip) => Some(ip),
            };
            let reply = self.ask(uid, ip);
            has_timed_out |= ip.is_some() && matches!(reply, PeerReply::Silence);
            survey.record(target, reply);
        }
        let is_slow = has_timed_out && !survey.is_complete();
        let time = if is_slow {
            survey.time_limit().unwrap_or(PEER_TIMEOUT).as_millis() as Millis
        } else {
            0
        };
        (self.after_latency() + time, PeerWork::Reply(Event::Surveyed(survey)))
    }

    fn promote(&mut self, uid: u64, promotion: Promotion) -> (Millis, PeerWork) {
        let Promotion { replica, how, time_limit, .. } = promotion;
        let is_fit = matches!(self.ask(uid, Some(replica)), PeerReply::View(view) if promotion.is_fit(&view));
        if !is_fit || self.network.run(replica, &Operation::Failover(how)).is_err() {
            return (self.now(), ended(PromotionOutcome::NotAsked));
        }
        let member = self.sandboxes[&uid].member;
        self.tell(format_args!("the agent of {member} promotes {replica} by {how:?}"));
        (
            self.after_latency(),
            PeerWork::AwaitPromotion(replica, self.now() + time_limit.as_millis() as Millis),
        )
    }

    /// DNS follows the API.
    pub(super) fn resolve(&self, uid: u64, member: MemberId) -> Option<IpAddr> {
        let machine = self.machines[self.sandboxes[&uid].machine];
        self.api
            .pods
            .get(&member)?
            .ip
            .filter(|_| machine.is_connected() && !machine.blocks_outbound)
    }

    pub(super) fn ask(&self, uid: u64, ip: Option<IpAddr>) -> PeerReply {
        let ip = ip.filter(|ip| self.network.reaches(self.address(uid), *ip));
        let Some((ip, other)) = ip.zip(self.sandboxes.values().find(|other| other.ip == ip)) else {
            return PeerReply::Silence;
        };
        let is_listening = other.agent.as_ref().is_some_and(|agent| agent.route != Route::Direct);
        self.network.view(ip).map_or(
            if is_listening { PeerReply::Silence } else { PeerReply::Refused },
            |mut view| {
                let pod =
                    PodIdentity { name: self.blueprint.pod_name(other.member), uid: String::new() };
                view.info.config_file = pod.config_file_name();
                PeerReply::View(Arc::new(view))
            },
        )
    }
}

pub(super) fn ended(outcome: PromotionOutcome) -> PeerWork {
    PeerWork::Reply(Event::PromotionEnded(outcome))
}
