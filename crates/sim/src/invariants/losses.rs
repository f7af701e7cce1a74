//! Which lost writes status has reported. Each is tied to the promotion that replaced the primary that had it.

use std::collections::BTreeMap;

use valkey_operator_api::{Promotion, PromotionCause, ValkeyClusterStatus};
use valkey_operator_contract::MemberId;
use valkey_operator_reconcile::Facts;
use valkey_topology::{NodeId, SlotSet};

use crate::valkey::Server;
use crate::world::World;
use crate::{Keys, Millis};

#[derive(Default)]
pub struct Losses {
    /// By replication ID.
    tenures: BTreeMap<NodeId, Tenure>,
    /// Promotions in the operator's memory, each with the replication ID of its primary and the time.
    unstored: Vec<(Promotion, Option<NodeId>, Millis)>,
    /// Each stored promotion that says that writes may be lost: its primary, and a tenure that it answers for.
    reported: Vec<(Option<NodeId>, NodeId)>,
    /// The writes to slots that were reported as empty, and those that a primary had lost when it was reported.
    excused: Keys,
    /// By shard: the writes to slots that its primary was given, until it is reported that those were empty.
    added: BTreeMap<u16, Keys>,
}

/// One time of one server as primary.
struct Tenure {
    member: MemberId,
    began: Millis,
    epoch: u64,
    /// Every write that it has had and has not moved to another shard, and those that it had last.
    ever: Keys,
    last: Keys,
    /// Whether a promotion has been stored that answers for its writes.
    is_accounted_for: bool,
    /// The primary of that promotion, if it was said to have lost nothing. Status may yet take that back.
    lossless_successor: Option<NodeId>,
}

impl Losses {
    pub fn observe(&mut self, member: MemberId, server: &Server, now: Millis) {
        let new = Tenure {
            member,
            began: now,
            epoch: 0,
            ever: Keys::default(),
            last: Keys::default(),
            is_accounted_for: false,
            lossless_successor: None,
        };
        let tenure = self.tenures.entry(server.history).or_insert(new);
        tenure.epoch = server.epoch();
        let ever = tenure.ever | server.keys;
        // A replaced primary can take writes for a while, and the next promotion answers for those too.
        (tenure.ever, tenure.last) = (ever - (server.sent - server.keys), server.keys);
    }

    /// The writes that the stored promotions answer for.
    pub fn reported(&self) -> Keys {
        let lacking = |(new, old): &(Option<NodeId>, NodeId)| {
            let kept = new.and_then(|new| self.tenures.get(&new)).map(|new| new.ever);
            self.tenures[old].ever - kept.unwrap_or_default()
        };
        self.reported.iter().map(lacking).fold(self.excused, |all, keys| all | keys)
    }

    /// A promotion that nobody observed answers for the last tenure of the member that it names, whatever came after that.
    fn reopen_last_tenure(&mut self, is_named: impl Fn(MemberId) -> bool) {
        let named = self.tenures.values_mut().filter(|tenure| is_named(tenure.member));
        if let Some(last) = named.max_by_key(|tenure| tenure.began) {
            last.is_accounted_for = false;
        }
    }

    fn store(&mut self, promotion: &Promotion, primary: Option<NodeId>, seen: Millis) {
        let new = primary.and_then(|id| self.tenures.get(&id));
        let (began, epoch) = new.map_or((seen, u64::MAX), |new| (new.began, new.epoch));
        let of_shard = self
            .tenures
            .iter_mut()
            .filter(|(_, tenure)| tenure.member.shard == promotion.shard && tenure.began <= seen);
        for (&id, tenure) in of_shard {
            if Some(id) == primary {
                tenure.is_accounted_for = false;
                if promotion.writes_may_be_lost {
                    self.excused = self.excused | (tenure.ever - tenure.last);
                }
            } else if !tenure.is_accounted_for
                || (primary.is_some() && tenure.lossless_successor == primary)
            {
                tenure.lossless_successor = primary.filter(|_| !promotion.writes_may_be_lost);
                // One that began later, or has a higher epoch, was out of sight and may yet be the next.
                tenure.is_accounted_for = tenure.began <= began
                    && (promotion.writes_may_be_lost || tenure.epoch <= epoch);
                self.reported.extend(promotion.writes_may_be_lost.then_some((primary, id)));
            }
        }
    }
}

impl World {
    /// `is_reported` if a person has been told that these slots have lost their data.
    pub fn note_added(&mut self, shard: u16, slots: &SlotSet, is_reported: bool) {
        let (keys, losses) =
            (Keys::of_slots(slots) & self.ledger.acknowledged, &mut self.ledger.losses);
        let noted =
            if is_reported { &mut losses.excused } else { losses.added.entry(shard).or_default() };
        *noted = *noted | keys;
    }

    /// Of a status that may never be stored.
    pub fn note_status(&mut self, facts: &Facts, status: &ValkeyClusterStatus) {
        for promotion in status.promotions_since(&facts.previous).rev() {
            let primary = facts.shard(promotion.shard).and_then(|shard| facts.primary(shard));
            let history = primary.and_then(|(member, view)| {
                // The server may have been read before its agent, and promoted in between.
                let continues = member
                    .agent
                    .as_ref()
                    .and_then(|agent| agent.tenure.as_ref()?.continues.as_ref()?.parse().ok());
                let is_in_that_tenure = |server: &&Server| {
                    server.follows().is_none()
                        && server.file.id == view.id()
                        && server.earlier_history == continues
                };
                let server = self.network.servers.get(&view.ip).filter(is_in_that_tenure);
                server.map(|server| server.history).or(view
                    .info
                    .position
                    .replication_id
                    .parse()
                    .ok())
            });
            self.ledger.losses.unstored.push((promotion.clone(), history, self.network.now));
        }
    }

    pub fn note_stored_status(&mut self, status: &ValkeyClusterStatus) {
        let unstored = std::mem::take(&mut self.ledger.losses.unstored);
        for (promotion, primary, seen) in
            unstored.iter().filter(|(it, ..)| status.promotions.contains(it))
        {
            let Promotion { shard, cause, writes_may_be_lost, .. } = promotion;
            let price = if *writes_may_be_lost { "a possible loss" } else { "no loss" };
            self.tell(format_args!("status reports {price} in shard {shard}: {cause:?}"));
            if *cause == PromotionCause::Unobserved {
                let is_named = |member| self.blueprint.pod_name(member) == promotion.previous;
                self.ledger.losses.reopen_last_tenure(is_named);
            }
            self.ledger.losses.store(promotion, *primary, *seen);
            let slots = status
                .shards
                .iter()
                .find(|it| it.index == *shard)
                .and_then(|it| it.slots.as_ref()?.parse().ok());
            if let Some(slots) = slots.filter(|_| *writes_may_be_lost) {
                let writes = Keys::of_slots(&slots) & self.ledger.acknowledged;
                let excused = match cause {
                    PromotionCause::DataLost => writes | self.lost_with(*shard),
                    _ => writes & self.taken_back_by(*shard),
                };
                self.ledger.losses.excused = self.ledger.losses.excused | excused;
            }
        }
    }

    /// Beside those to its slots: the writes that it moved to a shard which was lost at once.
    fn lost_with(&mut self, shard: u16) -> Keys {
        let added = self.ledger.losses.added.remove(&shard).unwrap_or_default();
        let (left, held) = (self.copies(|_| true), self.ledger.ever_held.get(&shard));
        // If all is lost, status cannot know of that shard's own writes either.
        if left.is_empty() {
            self.ledger.acknowledged
        } else {
            added | (held.copied().unwrap_or_default() - left)
        }
    }

    /// A replica that has missed a move takes the slots back if it is elected, without what the target has in them.
    fn taken_back_by(&self, shard: u16) -> Keys {
        let [held, away] = [&self.ledger.ever_held, &self.ledger.moved_away]
            .map(|by_shard| by_shard.get(&shard).copied().unwrap_or_default());
        away | (self.ledger.acknowledged - held)
    }
}
