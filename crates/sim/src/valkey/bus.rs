//! Gossip, failure detection and elections.

use std::collections::BTreeMap;
use std::net::IpAddr;

use valkey_topology::{NodeId, OpenSlot, SlotSet};

use super::server::{Entry, Link};
use super::{NODE_TIMEOUT, Network, NodesFile, Server};
use crate::{Keys, Millis};

const ELECTION_DELAY: Millis = 500;
/// A replica that has been off its link for longer does not stand by itself.
const VALIDITY: Millis = 10 * NODE_TIMEOUT + 10_000;

impl Network {
    pub(super) fn gossip(&mut self, ip: IpAddr) {
        let now = self.now;
        let known: Vec<_> =
            self.servers[&ip].file.entries.iter().map(|(id, entry)| (*id, entry.ip)).collect();
        for (id, address) in known {
            // Valkey pings whoever it has not heard from in half the timeout, however slow gossip is.
            let silence = self.servers[&ip].heard.get(&id).map_or(NODE_TIMEOUT, |when| now - when);
            let is_due = silence >= NODE_TIMEOUT / 2;
            let is_chatty = silence > 0 && self.rng.u8(..100) < self.gossip_percent;
            match self.dial(ip, address).map(|other| (other.ip, other.file.id)) {
                Some((other, answering)) if answering == id && (is_due || is_chatty) => {
                    self.exchange(ip, other)
                }
                Some((_, answering)) if answering != id => {
                    self.server(ip).file.entries.entry(id).and_modify(|entry| entry.ip = None);
                }
                _ => {}
            }
            self.judge(ip, id);
        }
    }

    /// A ping and its pong.
    pub(super) fn exchange(&mut self, ip: IpAddr, other: IpAddr) {
        let mut between = self.servers.range_mut(ip.min(other)..=ip.max(other));
        let ((_, low), (_, high)) = between.next().zip(between.next_back()).expect("two servers");
        let (caller, called) = if ip < other { (low, high) } else { (high, low) };
        called.receive(&caller.file, &caller.failed, self.now);
        caller.receive(&called.file, &called.failed, self.now);
    }

    /// Fails a node once most owners in reach suspect it, and clears it once it answers.
    fn judge(&mut self, ip: IpAddr, id: NodeId) {
        let (now, server) = (self.now, &self.servers[&ip]);
        if !server.suspects(id, now) {
            let owns_slots =
                server.file.entries.get(&id).is_some_and(|entry| !entry.slots.is_empty());
            if server
                .failed
                .get(&id)
                .is_some_and(|&since| !owns_slots || now - since > 2 * NODE_TIMEOUT)
            {
                self.server(ip).failed.remove(&id);
            }
        } else if self
            .voters(ip)
            .filter(|voter| voter.file.entries.contains_key(&id) && voter.suspects(id, now))
            .count()
            >= server.file.quorum()
        {
            self.server(ip).failed.entry(id).or_insert(now);
        }
    }

    fn voters(&self, ip: IpAddr) -> impl Iterator<Item = &Server> {
        let server = &self.servers[&ip];
        let find = move |(id, entry): (NodeId, &Entry)| {
            if id == server.file.id {
                Some(server)
            } else {
                self.dial(ip, entry.ip).filter(|voter| voter.file.id == id)
            }
        };
        server.file.owners().filter_map(find).filter(|voter| !voter.slots().is_empty())
    }

    pub(super) fn elect(&mut self, ip: IpAddr) {
        let (now, server) = (self.now, &self.servers[&ip]);
        let Some((primary, &since)) =
            server.follows().and_then(|primary| Some((primary, server.failed.get(&primary)?)))
        else {
            return;
        };
        let is_ahead = |other: &&Server| {
            other.follows() == Some(primary)
                && other.offset > server.offset
                && self.reaches(ip, other.ip)
        };
        let rank = self.servers.values().filter(is_ahead).count() as Millis;
        if now - since >= ELECTION_DELAY + 1000 * rank
            && server.last_linked.is_some_and(|when| now - when < VALIDITY)
            && !server.no_failover
        {
            self.stand(ip, false);
            let server = self.server(ip);
            server.elected = server.follows().is_none().then_some(now);
        }
    }

    /// Asks for votes. A `forced` request needs no failure.
    pub(super) fn stand(&mut self, ip: IpAddr, forced: bool) {
        let server = &self.servers[&ip];
        let Some((primary, claim)) =
            server.follows().and_then(|id| Some((id, server.file.entries.get(&id)?)))
        else {
            return;
        };
        let approves = |voter: &&Server| {
            let is_outdated = voter
                .file
                .owners()
                .any(|(_, owner)| owner.epoch > claim.epoch && owner.slots.overlaps(&claim.slots));
            // A vote comes back over the voter's own connection.
            voter.file.entries.contains_key(&server.file.id)
                && (voter.ip == ip || self.reaches(voter.ip, ip))
                && !is_outdated
                && (forced || voter.failed.contains_key(&primary))
        };
        let votes: Vec<_> =
            self.voters(ip).filter(approves).map(|voter| voter.file.current_epoch).collect();
        if votes.len() >= server.file.quorum() {
            let file = &mut self.server(ip).file;
            file.current_epoch = votes.into_iter().fold(file.current_epoch, u64::max);
            self.take_over(ip);
        }
    }

    pub(super) fn take_over(&mut self, ip: IpAddr) {
        let (history, now) = (self.new_id(), self.now);
        self.promotions += 1;
        let server = self.server(ip);
        server.promoted = Some((now, now));
        let old = server.follows().and_then(|id| server.file.entries.get_mut(&id));
        let slots = old.map(|old| std::mem::take(&mut old.slots)).unwrap_or_default();
        server.file.current_epoch += 1;
        let epoch = server.file.current_epoch;
        let me = server.file.me_mut();
        (me.follows, me.slots, me.epoch) = (None, slots, epoch);
        server.earlier_history = Some(std::mem::replace(&mut server.history, history));
        (server.link, server.last_linked) = (Link::Down, None);
        self.broadcast(ip);
    }

    pub(super) fn broadcast(&mut self, ip: IpAddr) {
        let entries = self.servers[&ip].file.entries.iter();
        let others: Vec<_> = entries
            .filter_map(|(id, entry)| self.dial(ip, entry.ip).filter(|other| other.file.id == *id))
            .map(|other| other.ip)
            .collect();
        others.into_iter().for_each(|other| self.exchange(ip, other));
    }
}

impl Server {
    fn receive(&mut self, sender: &NodesFile, failed: &BTreeMap<NodeId, Millis>, now: Millis) {
        let said = sender.me();
        let follows_stranger = said.follows.is_some_and(|id| !self.file.entries.contains_key(&id));
        // Only a meeting or a known node's gossip makes a stranger known.
        let Some(entry) = self.file.entries.get_mut(&sender.id) else { return };
        // A replica is listed under its old primary until its new one is known.
        let follows = entry.follows.filter(|_| follows_stranger).or(said.follows);
        (entry.ip, entry.follows, entry.family) = (said.ip, follows, said.family);
        entry.epoch = entry.epoch.max(said.epoch);
        let is_news = entry.slots != said.slots;
        if said.follows.is_some() {
            entry.slots = SlotSet::default();
        }
        entry.disowned =
            if is_news { entry.slots.difference(&said.slots) } else { SlotSet::default() };
        self.heard.insert(sender.id, now);
        self.file.current_epoch = self.file.current_epoch.max(sender.current_epoch);
        if is_news && said.follows.is_none() {
            self.accept_claim(sender.id, said);
            self.claim_imports(sender.id, said);
        }
        // A shard with no slots has nothing but epochs to show that it has failed over.
        let leader =
            self.follows().and_then(|id| self.file.entries.get(&id)).unwrap_or(self.file.me());
        let is_successor =
            said.follows.is_none() && said.family == leader.family && said.epoch > leader.epoch;
        if is_successor
            && said.slots.is_empty()
            && leader.slots.is_empty()
            && self.follows() != Some(sender.id)
        {
            self.follow(sender.id);
        }
        // A replica of a replica moves up to the primary.
        if let Some(primary) = said.follows.filter(|primary| {
            self.follows() == Some(sender.id)
                && *primary != self.file.id
                && self.file.entries.contains_key(primary)
        }) {
            self.follow(primary);
        }

        // The sender corrects a claim of ours that it knows to be out of date.
        let ours =
            self.follows().and_then(|id| self.file.entries.get(&id)).unwrap_or(self.file.me());
        let newer = sender.owners().find(|(id, owner)| {
            owner.epoch > ours.epoch && *id != self.file.id && owner.slots.overlaps(&ours.slots)
        });
        if let Some((id, owner)) = newer
            && let Some(entry) =
                self.file.entries.get_mut(&id).filter(|entry| entry.epoch < owner.epoch)
        {
            (entry.follows, entry.epoch) = (None, owner.epoch);
            self.accept_claim(id, owner);
        }

        let collides = said.follows.is_none()
            && self.follows().is_none()
            && said.epoch == self.file.me().epoch;
        if collides && self.file.id < sender.id {
            self.file.current_epoch += 1;
            self.file.me_mut().epoch = self.file.current_epoch;
        }
        let knows_as_much = self.file.entries.len() == sender.entries.len()
            && self.file.entries.iter().zip(sender.entries.keys()).all(|((id, known), theirs)| {
                id == theirs && (known.ip.is_some() || !self.suspects(*id, now))
            });
        if knows_as_much {
            return;
        }
        for (&id, other) in sender
            .entries
            .iter()
            .filter(|(id, other)| other.ip.is_some() && !failed.contains_key(id))
        {
            match self.file.entries.get(&id) {
                None if self.banned.get(&id).is_none_or(|&until| until < now) => {
                    self.introduce(id, other.ip, now)
                }
                Some(known) if known.ip.is_none() && self.suspects(id, now) => {
                    self.file.entries.entry(id).and_modify(|known| known.ip = other.ip);
                }
                _ => {}
            }
        }
    }

    pub(super) fn introduce(&mut self, id: NodeId, ip: Option<IpAddr>, now: Millis) {
        self.file.entries.entry(id).or_insert(Entry::stranger(id, ip)).ip = ip;
        self.heard.entry(id).or_insert(now);
    }

    /// A primary takes a slot that it was importing for its own once the source no longer claims it.
    fn claim_imports(&mut self, source: NodeId, claim: &Entry) {
        let has_left = |open: &&OpenSlot| matches!(open, OpenSlot::Importing { slot, from } if *from == source && !claim.slots.contains(*slot));
        let slots: SlotSet =
            self.file.open.values().filter(has_left).map(|open| open.slot()).collect();
        if slots.is_empty() || self.follows().is_some() {
            return;
        }
        self.file.open.retain(|slot, _| !slots.contains(*slot));
        if !slots.difference(self.slots()).is_empty() {
            self.file
                .entries
                .values_mut()
                .for_each(|entry| entry.slots = entry.slots.difference(&slots));
            self.file.me_mut().slots = self.slots().union(&slots);
            self.file.bump_epoch();
        }
    }

    fn accept_claim(&mut self, claimant: NodeId, claim: &Entry) {
        let held_by_newer = self
            .file
            .owners()
            .filter(|(id, owner)| *id != claimant && owner.epoch >= claim.epoch)
            .fold(SlotSet::default(), |held, (_, owner)| {
                held.union(&owner.slots.difference(&owner.disowned))
            });
        let won = claim.slots.difference(&claim.disowned).difference(&held_by_newer);
        let lost = self.slots().intersection(&won);
        let leader = self.follows().unwrap_or(self.file.id);
        let mut is_displaced = false;
        for (&id, entry) in &mut self.file.entries {
            if id == claimant {
                entry.slots = entry.slots.union(&won);
            } else if entry.slots.overlaps(&won) {
                entry.slots = entry.slots.difference(&won);
                is_displaced |= id == leader && entry.slots.is_empty();
            }
        }
        if is_displaced && self.file.entries[&claimant].family == self.file.me().family {
            self.follow(claimant);
        } else if !lost.is_empty() {
            if claim.family == self.file.me().family {
                self.dropped = self.dropped | (self.keys & Keys::of_slots(&lost));
            }
            self.keys = self.keys - Keys::of_slots(&lost);
            self.file.open.retain(|slot, _| !lost.contains(*slot));
        }
    }
}
