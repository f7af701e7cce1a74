//! What an agent asks and tells other agents.

use std::net::IpAddr;

use valkey_operator_agent_core::{
    Address, Event, HandOver, PeerReply, PromotionOutcome, SiblingReply, SiblingSurvey,
};
use valkey_operator_contract::Notice;
use valkey_operator_contract::timing::PEER_TIMEOUT;
use valkey_topology::RoleChange;

use super::Agent;
use super::peers::{PeerWork, ended};
use crate::world::World;
use crate::{Millis, TICK};

impl World {
    pub(super) fn survey_siblings(
        &mut self,
        uid: u64,
        mut survey: SiblingSurvey,
    ) -> (Millis, SiblingSurvey) {
        let mut has_timed_out = false;
        for address in survey.addresses() {
            let ip = match address {
                Address::Name(member) => self.resolve(uid, member),
                Address::Ip(ip) => Some(ip),
            };
            let (now, server) = (self.clock_since(0), self.ask(uid, ip));
            let agent = ip
                .and_then(|ip| self.call_agent(uid, ip))
                .map(|agent| agent.core.status(agent.clock(now)).into());
            has_timed_out |= ip.is_some_and(|ip| {
                matches!(server, PeerReply::Silence)
                    && (agent.is_none() || self.network.is_stalled(ip))
            });
            survey.record(address, SiblingReply { ip, server, agent });
        }
        (
            self.after_latency()
                + if has_timed_out { PEER_TIMEOUT.as_millis() as Millis } else { 0 },
            survey,
        )
    }

    pub(super) fn notify(&mut self, uid: u64, ip: IpAddr, notice: Notice) -> bool {
        let now = self.clock_since(0);
        self.call_agent(uid, ip).is_some_and(|agent| agent.core.hear(agent.clock(now), notice))
    }

    pub(super) fn name_successor(&mut self, uid: u64, hand_over: HandOver) -> (Millis, PeerWork) {
        match self.notify(uid, hand_over.replica, Notice::Primary { known: hand_over.known }) {
            true => (self.after_latency(), PeerWork::HandOver(hand_over)),
            false => (self.now(), ended(PromotionOutcome::NotAsked)),
        }
    }

    pub(super) fn hand_over(&mut self, uid: u64, hand_over: HandOver) -> (Millis, PeerWork) {
        let (replica, member) = (hand_over.replica, self.sandboxes[&uid].member);
        let is_fit = matches!(self.ask(uid, Some(replica)), PeerReply::View(view) if hand_over.is_fit(&view));
        if !is_fit
            || (hand_over.position.is_none()
                && self.network.change_role(replica, &RoleChange::Promote).is_err())
        {
            return (self.now(), ended(PromotionOutcome::NotAsked));
        }
        self.tell(format_args!("the agent of {member} hands over to {replica}"));
        let deadline = self.now() + hand_over.time_limit.as_millis() as Millis;
        (self.after_latency(), PeerWork::AwaitHandOver(hand_over, deadline))
    }

    pub(super) fn await_hand_over(
        &mut self,
        uid: u64,
        hand_over: HandOver,
        deadline: Millis,
    ) -> (Millis, PeerWork) {
        let now = self.now();
        match self.ask(uid, Some(hand_over.replica)) {
            PeerReply::View(view) if hand_over.is_done(&view) => {
                (now, ended(PromotionOutcome::Won))
            }
            PeerReply::View(_) if now < deadline => {
                (now + TICK, PeerWork::AwaitHandOver(hand_over, deadline))
            }
            _ => (now, ended(PromotionOutcome::NotWon)),
        }
    }

    fn call_agent(&mut self, uid: u64, ip: IpAddr) -> Option<&mut Agent> {
        let is_there = self.network.connects(self.address(uid), ip);
        let (&other, _) =
            self.sandboxes.iter().find(|(_, sandbox)| is_there && sandbox.ip == Some(ip))?;
        let agent = self.answering_agent(other)?;
        agent.inbox.push_back(Event::PeerCalled);
        Some(agent)
    }
}
