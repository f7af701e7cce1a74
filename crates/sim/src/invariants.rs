//! What must hold, judged on the model's true state. Nothing here asks the operator's code.

mod discovery;
mod losses;

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::ops::Sub;

use serde::Deserialize;
use valkey_operator_contract::MemberId;
use valkey_operator_contract::timing::ROLE_CHANGE_EXPIRY;
use valkey_topology::{Cluster, Problem, Slot, SlotSet};

use self::losses::Losses;
use crate::valkey::{NODE_TIMEOUT, Server};
use crate::world::{Sandbox, World, chance};
use crate::{Keys, Millis, TICK};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Violation {
    /// The last copy of a write that the whole shard once held was destroyed, and not by a fault.
    BestCopyDestroyed,
    /// Two servers would acknowledge a write to the same slot.
    TwoWriters,
    /// A Sentinel client would be sent to a server that is not the one that takes writes.
    FormerPrimaryNamed,
    /// An acknowledged write is gone, and status never said that one might be.
    SilentLoss,
    /// An acknowledged write is gone although there was only planned work.
    PlannedLoss,
    /// The plan did not become empty and stay empty, or the cluster is not what the spec says.
    NoConvergence,
    /// The clients met more than the scenario allows.
    TooMuchHarm,
}

/// Ways to have two writers, to lose a copy or to need a person, that `docs/reference/guarantees.md` admits to. They are counted, and fail no run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
pub enum KnownLimit {
    /// If a partition flaps, Valkey can vote a primary out just after it was last heard. That one is
    /// stopped by its node timeout, and no operator is asked.
    ElectionAfterFlap,
    /// A primary stalls while its agent cannot tell the others so. When it wakes it answers the writes in its sockets, though it has been replaced.
    StalledServer,
    /// Valkey deletes the keys of a primary that hears of a newer one that it has never met, though that may have been lost since.
    ReplacedPrimaryDropsKeys,
    /// Valkey can leave a member as a primary with old keys and no slots. Only a person has it rebuilt.
    KeysWithoutSlots,
    /// A primary comes back from a crash with no keys, and its replica with some. Only a write or a person settles which is right.
    KeysOnlyOnReplica,
    /// An evicted primary switches over to a replica with no volume, which is just being removed.
    EvictionDuringRemoval,
    /// A partition begins or widens in the instant of a takeover, and the old primary is on the other side. Both sides count its shard's vote.
    PartitionDuringTakeover,
}

#[derive(Default)]
pub struct Ledger {
    acknowledged: Keys,
    /// By shard.
    ever_held: BTreeMap<u16, Keys>,
    /// By shard. A replica that has missed the move still has them, but as no copy that anyone would use.
    moved_away: BTreeMap<u16, Keys>,
    /// Writes that every member of their shard has held at once.
    protected: Keys,
    /// Writes whose every copy is on its way out, one of them by a fault.
    at_risk: Keys,
    given_up: Keys,
    losses: Losses,
    pub known_limits: BTreeSet<KnownLimit>,
    /// The shards of which a pod was evicted while one with no volume was being removed.
    pub evicted_during_removal: BTreeSet<u16>,
    /// When each server last woke from a stall that its agent could not tell of.
    woken: BTreeMap<IpAddr, Millis>,
    woke_beside_successor: bool,
    /// When an agent last stalled or was cut off from another or from the operator.
    disturbed: Option<Millis>,
    /// When the links were last mended.
    pub mended: Option<Millis>,
    /// When a partition began.
    pub partitions: BTreeSet<Millis>,
    /// Volumes that a fault is about to take.
    pub doomed_disks: BTreeSet<u64>,
}

impl World {
    /// Clients are everywhere, so every server that accepts writes gets one.
    pub fn write(&mut self) {
        if chance(&mut self.rng.clients, 50) {
            let now = self.now();
            let writers = self.network.servers.values().filter(|server| server.takes_writes(now));
            writers
                .map(|server| server.ip)
                .collect::<Vec<_>>()
                .into_iter()
                .for_each(|ip| self.write_to(ip));
            self.note_moves();
        }
    }

    pub fn note_disturbances(&mut self) {
        let is_cut = self.machines.iter().any(|machine| {
            machine.partitioned
                || machine.blocks_inbound
                || machine.blocks_outbound
                || machine.hidden
        });
        let mut agents = self.sandboxes.values().filter_map(|sandbox| sandbox.agent.as_ref());
        if is_cut || agents.any(|agent| self.now() < agent.stall.end) {
            self.ledger.disturbed = Some(self.now());
        }
    }

    pub fn wake_stalled_servers(&mut self) {
        for (ip, began) in self.network.wake_stalled() {
            if self.ledger.disturbed.is_some_and(|when| when + 2 * NODE_TIMEOUT >= began) {
                self.ledger.woken.insert(ip, self.now());
            }
            if self.second_writer(&self.network.servers[&ip]).is_some() {
                let is_known = self.ledger.woken.get(&ip) == Some(&self.now());
                self.ledger.known_limits.extend(is_known.then_some(KnownLimit::StalledServer));
                self.ledger.woke_beside_successor |= !is_known;
            }
            self.write_to(ip);
            self.note_moves();
        }
    }

    fn write_to(&mut self, ip: IpAddr) {
        let server = self.network.server(ip);
        let unused = Keys::of_slots(&server.served_slots()) - self.ledger.acknowledged;
        if let Some(key) = unused.next_from(self.rng.clients.usize(..Keys::CAPACITY)) {
            server.write(key);
            self.ledger.acknowledged.insert(key);
        }
    }

    /// Another server that takes writes to some of this one's slots.
    fn second_writer(&self, one: &Server) -> Option<&Server> {
        self.network.servers.values().find(|other| {
            other.ip != one.ip
                && other.slots().overlaps(one.slots())
                && other.takes_writes(self.now())
                && other.served_slots().overlaps(&one.served_slots())
        })
    }

    fn known_limit(&self, writer: &Server, other: &Server) -> Option<KnownLimit> {
        let is_recent =
            |when: Option<Millis>, time| when.is_some_and(|when| self.now() - when <= time);
        let woken = self.ledger.woken.get(&writer.ip).copied();
        // It woke between the operator's look and its takeover.
        let woke_late = is_recent(woken, ROLE_CHANGE_EXPIRY.as_millis() as Millis)
            && writer.epoch() < other.epoch();
        if is_recent(writer.elected, NODE_TIMEOUT)
            && is_recent(self.ledger.mended, 2 * NODE_TIMEOUT)
        {
            Some(KnownLimit::ElectionAfterFlap)
        } else if woke_late {
            Some(KnownLimit::StalledServer)
        } else {
            self.is_takeover_hidden_from(writer, other)
                .then_some(KnownLimit::PartitionDuringTakeover)
        }
    }

    /// Whether `writer` is on the side of a primary that missed its own replacement, and `other` on that of the replacement.
    fn is_takeover_hidden_from(&self, writer: &Server, other: &Server) -> bool {
        let servers = || self.network.servers.values();
        let side = |server: &Server| self.network.cut_off.contains(&server.ip);
        let was_cut =
            |(decided, done)| self.ledger.partitions.range(decided..=done + TICK).next().is_some();
        servers().filter(|new| new.promoted.is_some_and(was_cut)).any(|new| {
            servers().any(|old| {
                old.epoch() < new.epoch()
                    && old.slots().overlaps(new.slots())
                    && side(old) != side(new)
                    && (side(writer), side(other)) == (side(old), side(new))
                    // A single shard has no vote to count, and must be stopped by its fence.
                    && old.slots().len() < usize::from(Slot::COUNT)
            })
        })
    }

    /// The writes in the copies that count. `counts` is told of a copy that is on its way out, and
    /// whether a fault is the cause.
    fn copies(&self, counts: fn(Option<bool>) -> bool) -> Keys {
        let running = self.sandboxes.iter().filter(|(uid, sandbox)| {
            let object = self
                .api
                .pods
                .get(&sandbox.member)
                .filter(|pod| pod.uid == **uid && !sandbox.is_shut_down);
            let is_surplus = self
                .api
                .stateful_sets
                .get(&sandbox.member.shard)
                .is_some_and(|stateful_set| sandbox.member.ordinal >= stateful_set.size);
            counts(object.map_or(Some(true), |pod| pod.deleted.or(is_surplus.then_some(false))))
        });
        let usable = |shard: u16, keys: Keys| {
            // Where a copy on its way out counts, so does one of keys that have moved.
            let useless = self.ledger.moved_away.get(&shard).filter(|_| !counts(Some(false)));
            keys - useless.copied().unwrap_or_default()
        };
        let in_memory = running.filter_map(|(_, sandbox)| {
            Some(usable(sandbox.member.shard, self.network.servers.get(&sandbox.ip?)?.keys))
        });
        // A retired PVC is never used again, so retiring one must already lose nothing.
        let volumes = self.api.pvcs.iter().filter(|(_, pvc)| {
            !pvc.retired
                && counts(pvc.terminating.then(|| self.ledger.doomed_disks.contains(&pvc.uid)))
        });
        let on_disk = volumes.filter_map(|(member, pvc)| {
            let disk = self.disks.get(&pvc.uid).filter(|disk| !disk.damaged)?;
            Some(usable(member.shard, disk.keys))
        });
        in_memory.chain(on_disk).fold(Keys::default(), |all, keys| all | keys)
    }

    /// Writes off what the fault that has just struck took, or is bound to take.
    pub fn excuse_losses(&mut self) {
        self.excuse(self.ledger.protected);
    }

    pub fn excuse_losses_of(&mut self, shard: u16) {
        let held = self.ledger.ever_held.get(&shard).copied().unwrap_or_default();
        self.excuse(self.ledger.protected & held);
    }

    fn excuse(&mut self, writes: Keys) {
        self.ledger.given_up =
            self.ledger.given_up | (writes - self.copies(|leaving| leaving.is_none()));
    }

    pub fn note_spread(&mut self) {
        self.note_moves();
        let held = |uid| {
            let sandbox = self.sandboxes.get(&uid)?;
            let in_memory = self.network.servers.get(&sandbox.ip?)?.keys;
            // An append-only file lacks the last second after a power cut.
            Some(if sandbox.recipe.persistent {
                in_memory & self.disks.get(&sandbox.disk)?.synced_keys
            } else {
                in_memory
            })
        };
        let mut protected = self.ledger.protected;
        for (&shard, stateful_set) in
            self.api.stateful_sets.iter().filter(|(_, stateful_set)| stateful_set.size > 0)
        {
            let pods = (0..stateful_set.size)
                .map(|ordinal| self.api.pods.get(&MemberId { shard, ordinal }));
            let leaving = self
                .sandboxes
                .iter()
                .filter(|(_, sandbox)| sandbox.member.shard == shard)
                .map(|(uid, _)| Some(*uid));
            let members = pods.map(|pod| Some(pod?.uid)).chain(leaving);
            // The operator brings a member back for a volume that it has not retired yet.
            let in_reserve = self.api.pvcs.iter().filter(|(member, pvc)| {
                member.shard == shard
                    && member.ordinal >= stateful_set.size
                    && !pvc.retired
                    && !pvc.terminating
            });
            let on_disks = in_reserve
                .filter_map(|(_, pvc)| self.disks.get(&pvc.uid))
                .fold(self.ledger.acknowledged, |common, disk| common & disk.synced_keys);
            let common = members
                .fold(on_disks, |common, uid| common & uid.and_then(held).unwrap_or_default());
            if !(common - protected).is_empty() {
                protected = protected | (common & self.writes_in_reach_of(shard));
            }
        }
        self.ledger.protected = protected;
    }

    /// Those to the slots that it owns or imports. A replica that missed a move keeps others, which nobody can read.
    fn writes_in_reach_of(&self, shard: u16) -> Keys {
        let sandboxes = self.sandboxes.values().filter(|sandbox| sandbox.member.shard == shard);
        let servers = sandboxes.filter_map(|sandbox| self.network.servers.get(&sandbox.ip?));
        servers.fold(Keys::default(), |all, server| {
            all | Keys::of_slots(&server.owned_or_open_slots())
        })
    }

    /// A key that has moved is like a new write: it is safe once its new shard has it everywhere.
    pub fn note_moves(&mut self) {
        self.ledger.protected = self.ledger.protected - std::mem::take(&mut self.network.moved);
        for sandbox in self.sandboxes.values() {
            let Some(server) = sandbox.ip.and_then(|ip| self.network.servers.get(&ip)) else {
                continue;
            };
            let held = self.ledger.ever_held.entry(sandbox.member.shard).or_default();
            *held = *held | server.keys;
            if server.follows().is_none() {
                let away = self.ledger.moved_away.entry(sandbox.member.shard).or_default();
                *away = *away | server.sent;
                if !(*away & server.keys).is_empty() {
                    *away = *away - (server.keys & Keys::of_slots(&server.owned_or_open_slots()));
                }
                self.ledger.losses.observe(sandbox.member, server, self.network.now);
            }
        }
    }

    pub fn check(&mut self) -> Result<(), Violation> {
        self.note_moves();
        if self.ledger.woke_beside_successor {
            self.tell("a primary has woken beside its replacement");
            return Err(Violation::TwoWriters);
        }
        let surviving = self.copies(|_| true);
        self.ledger.given_up = self.ledger.given_up | (self.ledger.at_risk - surviving);
        self.ledger.at_risk = (self.ledger.at_risk | self.copies(|leaving| leaving == Some(true)))
            - self.copies(|leaving| leaving.is_none());
        let dropped = self
            .network
            .servers
            .values_mut()
            .fold(Keys::default(), |all, server| all | std::mem::take(&mut server.dropped));
        let lost = (dropped & self.ledger.protected) - self.ledger.given_up - surviving;
        if !lost.is_empty() {
            self.ledger.given_up = self.ledger.given_up | lost;
            self.ledger.known_limits.insert(KnownLimit::ReplacedPrimaryDropsKeys);
        }
        let destroyed = self.ledger.protected - self.ledger.given_up - surviving;
        if !destroyed.is_empty() {
            let held =
                self.ledger.ever_held.iter().filter(|(_, keys)| !(**keys & destroyed).is_empty());
            let shards: Vec<_> = held.map(|(shard, _)| *shard).collect();
            self.tell(format_args!(
                "the last copies of {} writes of shards {shards:?} are gone",
                destroyed.count()
            ));
            return Err(Violation::BestCopyDestroyed);
        }
        let writers =
            self.network.servers.values().filter(|server| server.takes_writes(self.now()));
        let pairs = writers.filter_map(|one| Some((one, self.second_writer(one)?)));
        let judge = |(one, other): (&Server, &Server)| {
            self.known_limit(one, other).or(self.known_limit(other, one)).ok_or((one.ip, other.ip))
        };
        match pairs.map(judge).collect::<Result<Vec<_>, _>>() {
            Ok(limits) => self.ledger.known_limits.extend(limits),
            Err((one, other)) => {
                self.tell(format_args!("{one} and {other} both take writes"));
                return Err(Violation::TwoWriters);
            }
        }
        if self.names_former_primary() { Err(Violation::FormerPrimaryNamed) } else { Ok(()) }
    }

    /// Once the cluster has settled.
    pub fn audit(&mut self, only_planned_work: bool) -> Result<(), Violation> {
        let (now, spec) = (self.now(), &self.blueprint.spec);
        let servers = || self.network.servers.values();
        let writers: Vec<_> = servers().filter(|server| server.takes_writes(now)).collect();
        let share = usize::from(Slot::COUNT / spec.shards);
        let is_right = |writer: &&Server| {
            let copies = servers().filter(|other| {
                other.follows() == Some(writer.file.id) && other.keys == writer.keys
            });
            copies.count() == usize::from(spec.replicas)
                && (share..=share + 1).contains(&writer.served_slots().len())
        };
        let is_current = |sandbox: &Sandbox| {
            sandbox.recipe == self.recipe
                && sandbox.agent.as_ref().is_some_and(|agent| agent.tuning == self.recipe.tuning)
        };
        let views: Vec<_> = servers().map(|server| server.view(now)).collect();
        let is_as_asked = |problem: &Problem| {
            spec.replicas == 0 && matches!(problem, Problem::NoReplicaInSync(_))
        };
        let is_as_specified = (self.blueprint.is_replication_mode()
            || Cluster::new(&views).check().iter().all(is_as_asked))
            && writers.iter().all(is_right)
            && writers.iter().map(|writer| writer.slots()).collect::<SlotSet>() == SlotSet::all()
            && self.sandboxes.len() == usize::from(spec.shards) * usize::from(spec.replicas + 1)
            && self.sandboxes.values().all(is_current)
            && self.api.stateful_sets.values().all(|stateful_set| {
                stateful_set.template == self.recipe && stateful_set.fallback.is_none()
            });

        let served = writers.iter().map(|writer| writer.keys & Keys::of_slots(writer.slots()));
        let lost = served.fold(self.ledger.acknowledged, Keys::sub);
        self.clients.harm.lost = lost.count();
        let unreported = lost - self.ledger.losses.reported();
        self.tell(format_args!(
            "{} acknowledged writes are lost, {} of them in silence",
            lost.count(),
            unreported.count()
        ));
        let raced =
            self.ledger.evicted_during_removal.iter().map(|shard| self.ledger.ever_held[shard]);
        let unexplained = raced.fold(lost, Keys::sub);
        if only_planned_work && unexplained != lost {
            self.ledger.known_limits.insert(KnownLimit::EvictionDuringRemoval);
        }
        if !is_as_specified {
            Err(Violation::NoConvergence)
        } else if only_planned_work && !unexplained.is_empty() {
            Err(Violation::PlannedLoss)
        } else if !unreported.is_empty() {
            Err(Violation::SilentLoss)
        } else {
            Ok(())
        }
    }
}
