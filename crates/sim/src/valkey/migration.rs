//! Slots move, atomically or key by key.

use std::net::IpAddr;

use valkey_topology::{Migration, MigrationState, NodeId, OpenSlot, SlotSet};

use super::server::Link;
use super::{Network, Server};
use crate::{Keys, Millis, TICK};

/// An atomic migration, at its source.
#[derive(Clone, Debug)]
pub struct Job {
    pub told: Migration,
    /// The target's address, and its process.
    target: (Option<IpAddr>, Option<NodeId>),
    due: Millis,
}

/// How far a key-by-key move gets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Progress {
    Importing,
    Open,
    Sent,
    /// By the target.
    Claimed,
    Done,
}

impl Network {
    pub(super) fn queue_job(
        &mut self,
        ip: IpAddr,
        slots: &SlotSet,
        to: NodeId,
    ) -> Result<(), &'static str> {
        let server = &self.servers[&ip];
        let address = server.file.entries.get(&to).ok_or("unknown node")?.ip;
        let is_busy =
            server.jobs.iter().any(|job| job.told.is_running() && job.told.slots.overlaps(slots));
        if !server.version.migrates_atomically()
            || is_busy
            || !slots.difference(server.slots()).is_empty()
            || !server.file.open.is_empty()
        {
            return Err("those slots cannot be migrated");
        }
        let mut told = Migration::default();
        (told.outgoing, told.slots, told.target) = (true, slots.clone(), Some(to));
        let target = (address, self.dial(ip, address).map(|target| target.run));
        let due = self.now + TICK * self.rng.u64(1..12);
        self.server(ip).jobs.insert(0, Job { told, target, due });
        Ok(())
    }

    pub(super) fn run_jobs(&mut self, ip: IpAddr) {
        for index in 0..self.servers[&ip].jobs.len() {
            let (source, job) = (&self.servers[&ip], &self.servers[&ip].jobs[index]);
            if !job.told.is_running() {
                continue;
            }
            let is_target = |server: &&Server| {
                Some(server.run) == job.target.1
                    && Some(server.file.id) == job.told.target
                    && server.follows().is_none()
            };
            let target =
                job.target.0.and_then(|address| self.servers.get(&address)).filter(is_target);
            let state =
                match target.filter(|_| job.told.slots.difference(source.slots()).is_empty()) {
                    None => MigrationState::Failed("the connection was lost".to_owned()),
                    Some(target) if job.due > self.now || !self.reaches(ip, target.ip) => continue,
                    Some(target) => {
                        let (target, slots) = (target.ip, job.told.slots.clone());
                        self.send(ip, target, &slots);
                        self.assign(target, target, &slots);
                        self.assign(ip, target, &slots);
                        MigrationState::Succeeded
                    }
                };
            let now = self.now;
            let told = &mut self.server(ip).jobs[index].told;
            (told.state, told.updated) = (state, now / 1000);
        }
    }

    /// As `valkey_operator_client::move_keys` does, up to `progress`. False if a server refuses.
    pub fn move_keys(
        &mut self,
        source: IpAddr,
        target: IpAddr,
        slots: &SlotSet,
        progress: Progress,
    ) -> bool {
        let (from, to) = (&self.servers[&source], &self.servers[&target]);
        let (from_id, to_id, unclaimed) = (from.file.id, to.file.id, slots.difference(to.slots()));
        let are_acquainted =
            from.file.entries.contains_key(&to_id) && to.file.entries.contains_key(&from_id);
        if slots.is_empty() || !are_acquainted || !unclaimed.difference(from.slots()).is_empty() {
            return slots.is_empty();
        }
        // Markers are dear, and those of a move that completes are never seen.
        let can_send = self.reaches(source, target) && from.serving && to.accepts_keys(self.now);
        if progress < Progress::Done || !can_send {
            let few = || unclaimed.iter().take(32);
            self.mark(target, few().map(|slot| OpenSlot::Importing { slot, from: from_id }));
            if progress >= Progress::Open {
                self.mark(source, few().map(|slot| OpenSlot::Migrating { slot, to: to_id }));
            }
        }
        if progress >= Progress::Sent && can_send {
            self.send(source, target, slots);
            if progress >= Progress::Claimed {
                self.assign(target, target, slots);
            }
            if progress == Progress::Done {
                self.assign(source, target, slots);
            }
        }
        can_send
    }

    fn mark(&mut self, ip: IpAddr, markers: impl Iterator<Item = OpenSlot>) {
        self.server(ip).file.open.extend(markers.map(|marker| (marker.slot(), marker)));
        self.flush_replicas();
    }

    fn send(&mut self, source: IpAddr, target: IpAddr, slots: &SlotSet) {
        let keys = self.servers[&source].keys & Keys::of_slots(slots);
        self.moved = self.moved | keys;
        let giver = self.server(source);
        giver.sent = giver.sent | keys;
        (giver.keys, giver.offset) = (giver.keys - keys, giver.offset + 1);
        let taker = self.server(target);
        (taker.keys, taker.offset) = (taker.keys | keys, taker.offset + 1);
    }

    /// Tells one primary, and its replicas before it, that `owner` has the slots.
    fn assign(&mut self, ip: IpAddr, owner: IpAddr, slots: &SlotSet) {
        if ip == owner {
            self.server(ip).file.bump_epoch();
        }
        self.flush_replicas();
        let (id, run) = (self.servers[&owner].file.id, self.servers[&ip].run);
        let is_told = |server: &&Server| {
            server.ip == ip
                || (server.link == Link::Up { run }
                    && self.reaches(server.ip, ip)
                    && !server.is_stalled())
        };
        for told in
            self.servers.values().filter(is_told).map(|server| server.ip).collect::<Vec<_>>()
        {
            let file = &mut self.server(told).file;
            file.open.retain(|slot, _| !slots.contains(*slot));
            for (other, entry) in &mut file.entries {
                entry.slots = if *other == id {
                    entry.slots.union(slots)
                } else {
                    entry.slots.difference(slots)
                };
                entry.disowned = entry.disowned.difference(slots);
            }
        }
        if ip == owner {
            self.broadcast(ip);
        }
    }
}
