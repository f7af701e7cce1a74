//! What the storm throws at the cluster.

use valkey_operator_api::Request;
use valkey_operator_contract::MemberId;

use crate::Keys;
use crate::changes::Change;
use crate::world::{MACHINES, World};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// An eviction that respects the disruption budget.
    Evict,
    Switchover,
    Rebuild,
    Edit(Change),
    SlowGossip,
    KillServer,
    /// Leaves a snapshot for a later restart to find.
    Snapshot,
    KillContainer,
    DeletePod,
    DeleteShard,
    DeleteEverything,
    ForceDeletePod,
    LoseVolume,
    DamageDisk,
    NeverSchedule,
    PowerOff,
    /// A person vouches that a machine is off.
    OutOfService,
    Partition,
    HideFromOperator,
    /// Someone deletes the client Service, and the record on it.
    LoseRegister,
    Mend,
}

use Fault::*;

/// Work that must lose no acknowledged write.
pub const PLANNED: &[Fault] =
    &[Evict, Evict, Switchover, Rebuild, Edit(Change::Replicas), SlowGossip];

/// Planned work too.
pub const CHANGES: &[Fault] = &[
    Edit(Change::Shards),
    Edit(Change::Shards),
    Edit(Change::Shards),
    Edit(Change::Shards),
    Edit(Change::Restart),
    Edit(Change::Label),
    Edit(Change::Upgrade),
    Edit(Change::LiveSetting),
    Edit(Change::FixedSetting),
    Edit(Change::AddPersistence),
    Edit(Change::BadImage),
    Edit(Change::BadSetting),
    Edit(Change::Hibernate),
];

pub const UNPLANNED: &[Fault] = &[
    KillServer,
    KillServer,
    Snapshot,
    KillContainer,
    DeletePod,
    DeleteShard,
    DeleteEverything,
    ForceDeletePod,
    LoseVolume,
    DamageDisk,
    NeverSchedule,
    PowerOff,
    OutOfService,
    Partition,
    Partition,
    HideFromOperator,
    LoseRegister,
    Mend,
    Mend,
];

impl World {
    pub fn strike(&mut self, fault: Fault) {
        if let Edit(change) = fault {
            return self.change(change);
        }
        let Some((&member, &pod)) = self.rng.choice(&self.api.pods) else { return };
        let machine = pod.machine.unwrap_or_default();
        let running =
            self.sandboxes.get(&pod.uid).filter(|sandbox| sandbox.agent.is_some()).map(|_| pod.uid);
        self.tell(format_args!("FAULT {fault:?} at {member} on node{machine}"));
        match (fault, running) {
            // With no replica there is no budget, and only a volume saves the data.
            (Evict, _)
                if self.budget_allows(member)
                    && (self.blueprint.spec.replicas > 0 || pod.recipe.persistent)
                    && self.has_other_copy(member) =>
            {
                self.delete_pods(|other| other == member)
            }
            (Switchover, _) => {
                drop(self.requests.insert(Request::Switchover, self.blueprint.pod_name(member)))
            }
            (Rebuild, _) => {
                drop(self.requests.insert(Request::Rebuild, self.blueprint.pod_name(member)))
            }
            (SlowGossip, _) => self.network.gossip_percent = self.rng.u8(..50),
            (KillServer, Some(uid)) => self.kill_server(uid),
            (KillContainer, Some(uid)) => self.kill_container(uid),
            (Snapshot, Some(uid)) => {
                if let Some(keys) =
                    pod.ip.and_then(|ip| self.network.servers.get(&ip)).map(|server| server.keys)
                {
                    self.disk_of(uid).keys = keys;
                }
            }
            (DeletePod, _) => self.delete_pods(|other| other == member),
            (DeleteShard, _) => self.delete_pods(|other| other.shard == member.shard),
            (DeleteEverything, _) => self.delete_pods(|_| true),
            (ForceDeletePod, _) => drop(self.api.pods.remove(&member)),
            (LoseVolume, _) => {
                self.api.pvcs.entry(member).and_modify(|pvc| pvc.terminating = true);
                self.ledger.doomed_disks.extend(self.api.pvcs.get(&member).map(|pvc| pvc.uid));
                self.delete_pods(|other| other == member);
            }
            (DamageDisk, Some(uid)) if self.is_persistent(uid) => {
                self.kill_server(uid);
                self.disk_of(uid).damaged = true;
            }
            (NeverSchedule, _) => {
                self.api.unschedulable.insert(member);
                self.delete_pods(|other| other == member);
            }
            (PowerOff, _) => self.power_off(machine),
            (OutOfService, _) => (0..MACHINES).for_each(|machine| {
                self.api.nodes[machine].out_of_service = self.machines[machine].off
            }),
            (Partition, _) => {
                (self.machines[machine].partitioned, self.machines[machine].kubelet_cut) =
                    (true, self.rng.bool())
            }
            (HideFromOperator, _) => self.machines[machine].hidden = true,
            (LoseRegister, _) => self.api.service = (self.api.service.0 + 1, None),
            (Mend, _) => self.mend(),
            _ => self.tell("it has no effect"),
        }
        self.rewire();
    }

    pub fn mend(&mut self) {
        self.machines = Default::default();
        self.api.nodes.iter_mut().for_each(|node| node.out_of_service = false);
        self.api.unschedulable.clear();
        self.network.gossip_percent = 100;
        self.rewire();
    }

    pub fn budget_allows(&self, member: MemberId) -> bool {
        let others = self.api.pods.iter().filter(|(other, pod)| {
            other.shard == member.shard && **other != member && pod.ready && pod.deleted.is_none()
        });
        let size = self
            .api
            .stateful_sets
            .get(&member.shard)
            .map_or(usize::MAX, |stateful_set| stateful_set.size.into());
        let is_leaving = self.api.pods.get(&member).is_some_and(|pod| pod.deleted.is_some());
        is_leaving || others.count() + 1 >= size
    }

    fn has_other_copy(&self, member: MemberId) -> bool {
        self.api.pods[&member].recipe.persistent
            || self
                .api
                .stateful_sets
                .get(&member.shard)
                .is_some_and(|stateful_set| stateful_set.size > 1)
    }

    fn delete_pods(&mut self, chosen: impl Fn(MemberId) -> bool) {
        for (_, pod) in self.api.pods.iter_mut().filter(|(member, _)| chosen(**member)) {
            pod.deleted = Some(true);
        }
    }

    fn power_off(&mut self, machine: usize) {
        self.machines[machine].off = true;
        let there: Vec<_> = self
            .sandboxes
            .iter()
            .filter(|(_, sandbox)| sandbox.machine == machine)
            .map(|(uid, _)| *uid)
            .collect();
        for uid in there {
            self.kill_container(uid);
            self.sandbox(uid).ip = None;
            let persistent = self.is_persistent(uid);
            let disk = self.disk_of(uid);
            disk.keys = if persistent { disk.keys & disk.synced_keys } else { Keys::default() };
        }
    }
}
