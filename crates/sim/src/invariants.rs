//! What must hold, judged on the model's true state. Nothing here asks the operator's code.

use std::collections::{BTreeMap, BTreeSet};

use valkey_operator_api::Promotion;
use valkey_operator_contract::MemberId;
use valkey_topology::{Slot, SlotSet};

use crate::Keys;
use crate::valkey::{NODE_TIMEOUT, Server};
use crate::world::World;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Violation {
    /// The last copy of a write that the whole shard once held was destroyed, and not by a fault.
    BestCopyDestroyed,
    /// Two servers would acknowledge a write to the same slot.
    TwoWriters,
    /// An acknowledged write is gone, and status never said that one might be.
    SilentLoss,
    /// An acknowledged write is gone although there was only planned work.
    PlannedLoss,
    /// The plan did not become empty and stay empty.
    NoConvergence,
}

#[derive(Default)]
pub struct Ledger {
    /// By shard.
    acknowledged: BTreeMap<u16, Keys>,
    writes: usize,
    /// Writes that every member of their shard has held at once.
    protected: Keys,
    /// Writes whose every copy is on its way out, one of them by a fault.
    at_risk: Keys,
    given_up: Keys,
    reported_shards: BTreeSet<u16>,
    /// Volumes that a fault is about to take.
    pub doomed_disks: BTreeSet<u64>,
}

impl Ledger {
    pub fn note_reports(&mut self, promotions: &[Promotion]) {
        self.reported_shards.extend(
            promotions
                .iter()
                .filter(|promotion| promotion.writes_may_be_lost)
                .map(|promotion| promotion.shard),
        );
    }
}

impl World {
    fn owns(&self, server: &Server, shard: u16) -> bool {
        let first = SlotSet::share(shard, self.blueprint.spec.shards).ranges().next();
        first
            .and_then(|(first, _)| Slot::new(first))
            .is_some_and(|slot| server.slots().contains(slot))
    }

    /// Clients are everywhere, so each shard is written to wherever it accepts writes.
    pub fn write(&mut self) {
        let now = self.now();
        for shard in 0..self.blueprint.spec.shards {
            let owners: Vec<_> = self
                .network
                .servers
                .values()
                .filter(|server| self.owns(server, shard))
                .map(|server| server.ip)
                .collect();
            for ip in owners {
                let key = self.ledger.writes;
                if key < Keys::CAPACITY
                    && self
                        .network
                        .servers
                        .get_mut(&ip)
                        .is_some_and(|server| server.write(key, now))
                {
                    self.ledger.acknowledged.entry(shard).or_default().insert(key);
                    self.ledger.writes += 1;
                }
            }
        }
    }

    /// The writes in the copies that count. `counts` is told of a copy that is on its way out, and
    /// whether a fault is the cause.
    fn copies(&self, counts: fn(Option<bool>) -> bool) -> Keys {
        let running = self.sandboxes.iter().filter(|(uid, sandbox)| {
            let object = self.api.pods.get(&sandbox.member).filter(|pod| pod.uid == **uid);
            counts(object.map_or(Some(true), |pod| pod.deleted))
        });
        let in_memory = running
            .filter_map(|(_, sandbox)| self.network.servers.get(&sandbox.ip?))
            .map(|server| server.keys);
        let volumes = self.api.claims.values().filter(|claim| {
            counts(claim.terminating.then(|| self.ledger.doomed_disks.contains(&claim.uid)))
        });
        let on_disk = volumes
            .filter_map(|claim| self.disks.get(&claim.uid))
            .filter(|disk| !disk.damaged)
            .map(|disk| disk.keys);
        in_memory.chain(on_disk).fold(Keys::default(), |all, keys| all | keys)
    }

    /// Writes off what the fault that has just struck took, or is bound to take.
    pub fn excuse_losses(&mut self) {
        self.ledger.given_up = self.ledger.given_up
            | (self.ledger.protected - self.copies(|leaving| leaving.is_none()));
    }

    pub fn note_spread(&mut self) {
        let held = |uid| {
            let sandbox = self.sandboxes.get(&uid)?;
            let in_memory = self.network.servers.get(&sandbox.ip?)?.keys;
            // An append-only file lacks the last second after a power cut.
            Some(if self.is_persistent() {
                in_memory & self.disks.get(&sandbox.disk)?.synced_keys
            } else {
                in_memory
            })
        };
        let mut protected = self.ledger.protected;
        for (&shard, &acknowledged) in &self.ledger.acknowledged {
            let pods = (0..self.api.workloads[&shard].size)
                .map(|ordinal| self.api.pods.get(&MemberId { shard, ordinal }));
            let leaving = self
                .sandboxes
                .iter()
                .filter(|(_, sandbox)| sandbox.member.shard == shard)
                .map(|(uid, _)| Some(*uid));
            let members = pods.map(|pod| Some(pod?.uid)).chain(leaving);
            protected = protected
                | members.fold(acknowledged, |common, uid| {
                    common & uid.and_then(held).unwrap_or_default()
                });
        }
        self.ledger.protected = protected;
    }

    pub fn check(&mut self) -> Result<(), Violation> {
        let surviving = self.copies(|_| true);
        self.ledger.given_up = self.ledger.given_up | (self.ledger.at_risk - surviving);
        self.ledger.at_risk =
            self.copies(|leaving| leaving == Some(true)) - self.copies(|leaving| leaving.is_none());
        let destroyed = self.ledger.protected - self.ledger.given_up - surviving;
        if !destroyed.is_empty() {
            self.tell(format_args!("the last copies of {} writes are gone", destroyed.count()));
            return Err(Violation::BestCopyDestroyed);
        }
        // If a partition flaps, Valkey can vote a primary out just after it was last heard. That one
        // is fenced by its node timeout, and no operator is asked.
        let is_just_elected =
            |server: &&Server| server.elected.is_some_and(|when| self.now() - when <= NODE_TIMEOUT);
        let writers: Vec<_> = self
            .network
            .servers
            .values()
            .filter(|server| server.takes_writes(self.now()) && !is_just_elected(server))
            .collect();
        let rival = |(index, one): (usize, &&Server)| {
            Some((
                one.ip,
                writers[..index].iter().find(|other| other.slots().overlaps(one.slots()))?.ip,
            ))
        };
        if let Some((one, other)) = writers.iter().enumerate().find_map(rival) {
            self.tell(format_args!("{one} and {other} both take writes"));
            return Err(Violation::TwoWriters);
        }
        Ok(())
    }

    /// Once the cluster has settled.
    pub fn audit(&mut self, only_planned_work: bool) -> Result<(), Violation> {
        for shard in 0..self.blueprint.spec.shards {
            let writer = self
                .network
                .servers
                .values()
                .find(|server| self.owns(server, shard) && server.takes_writes(self.now()));
            let served = writer.ok_or(Violation::NoConvergence)?.keys;
            let copies =
                self.network.servers.values().filter(|server| server.keys == served).count();
            let lost = self.ledger.acknowledged.get(&shard).copied().unwrap_or_default() - served;
            self.tell(format_args!(
                "shard {shard} ends with {copies} copies, and has lost {} acknowledged writes",
                lost.count()
            ));
            if copies < usize::from(self.blueprint.members_per_shard()) {
                return Err(Violation::NoConvergence);
            } else if !lost.is_empty() && only_planned_work {
                return Err(Violation::PlannedLoss);
            } else if !lost.is_empty() && !self.ledger.reported_shards.contains(&shard) {
                return Err(Violation::SilentLoss);
            }
        }
        Ok(())
    }
}
