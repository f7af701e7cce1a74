//! What the storm throws at the cluster.

use std::ops::Range;

use serde::Deserialize;
use valkey_operator_api::Request;
use valkey_operator_contract::MemberId;

use crate::Keys;
use crate::kubernetes::Pod;
use crate::scenario::{Place, Strike};
use crate::world::{MACHINES, World};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub enum Fault {
    /// An eviction that respects the disruption budget.
    Evict,
    Switchover,
    Rebuild,
    /// Nodes exchange gossip in only this percentage of the ticks.
    SlowGossip,
    /// The kubelet of the pod's machine refreshes no mounted file for a time.
    DelayMounts,
    /// Servers on the pod's machine take this long to load data from now on.
    SlowLoading,

    /// kube-proxy syncs its rules only this many seconds apart.
    SlowProxy,
    SetReplicas,
    SetShards,
    RestartAll,
    SetLabel,
    Upgrade,
    SetLiveSetting,
    SetFixedSetting,
    AddPersistence,
    /// These three are taken back when they are made again, or when the storm ends.
    BadImage,
    BadSetting,
    Hibernate,
    /// Likewise. No random scenario has these two, and a test lays them over those.
    Pause,
    /// The cluster must also settle before the maintenance window opens again.
    CloseWindow,

    KillServer,
    /// Leaves a snapshot for a later restart to find.
    Snapshot,
    KillContainer,
    /// Kills the container of the shard's next member to finish a full sync.
    CrashAfterSync,
    /// The process stops for a time, and then goes on as if nothing had happened.
    StallServer,
    StallAgent,
    DeletePod,
    DeleteShard,
    DeleteEverything,
    ForceDeletePod,
    LoseVolume,
    DamageDisk,
    NeverSchedule,
    PowerOff,
    /// A person vouches for each machine that is off.
    OutOfService,
    /// Cuts the pods of a machine off from the rest.
    Partition,
    PartitionWithKubelet,
    /// The pods of a machine can connect to others, and not be connected to. The next is the reverse.
    BlockInbound,
    BlockOutbound,
    HideFromOperator,
    ApiAway,
    StopOperator,
    /// The kubelet sends SIGTERM with no deletion, as when its node shuts down.
    Terminate,
    /// The operator freezes with its next steps in hand. If that is long, it loses its leader lease.
    FreezeOperator,
    /// Someone deletes the client Service, and the record of the primary on it.
    DeleteService,
    Mend,
}

use Fault::*;

/// Work that must lose no acknowledged write.
pub const PLANNED: &[Fault] = &[
    Evict,
    Evict,
    Evict,
    Switchover,
    Rebuild,
    SetReplicas,
    SlowGossip,
    DelayMounts,
    SlowLoading,
    SlowProxy,
];

/// Planned work too.
pub const CHANGES: &[Fault] = &[
    SetShards,
    SetShards,
    SetShards,
    SetShards,
    RestartAll,
    SetLabel,
    Upgrade,
    SetLiveSetting,
    SetFixedSetting,
    AddPersistence,
    BadImage,
    BadSetting,
    Hibernate,
];

pub const UNPLANNED: &[Fault] = &[
    KillServer,
    KillServer,
    Snapshot,
    KillContainer,
    CrashAfterSync,
    StallServer,
    StallAgent,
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
    PartitionWithKubelet,
    BlockInbound,
    BlockOutbound,
    HideFromOperator,
    ApiAway,
    StopOperator,
    Terminate,
    FreezeOperator,
    DeleteService,
    Mend,
    Mend,
    Mend,
];

impl Fault {
    /// What a random scenario draws [`Strike::value`] from, if the fault has one.
    pub fn values(self) -> Option<Range<u64>> {
        match self {
            SlowGossip => Some(0..50),
            DelayMounts | ApiAway | StopOperator => Some(1000..60_000),
            SlowLoading => Some(500..10_000),
            SlowProxy => Some(0..11),
            StallServer => Some(500..45_000),
            StallAgent | FreezeOperator => Some(500..25_000),
            SetReplicas | SetLabel | SetLiveSetting | SetFixedSetting => Some(0..3),
            SetShards => Some(1..6),
            _ => None,
        }
    }

    pub fn has_target(self) -> bool {
        !(self.is_edit()
            || matches!(
                self,
                SlowGossip
                    | DeleteEverything
                    | OutOfService
                    | ApiAway
                    | StopOperator
                    | SlowProxy
                    | FreezeOperator
                    | DeleteService
                    | Mend
            ))
    }

    fn is_edit(self) -> bool {
        matches!(self, SetReplicas | Pause | CloseWindow) || CHANGES.contains(&self)
    }

    fn needs_api(self) -> bool {
        self.is_edit()
            || matches!(
                self,
                Evict
                    | Switchover
                    | Rebuild
                    | DeletePod
                    | DeleteShard
                    | DeleteEverything
                    | ForceDeletePod
                    | LoseVolume
                    | NeverSchedule
                    | OutOfService
                    | DeleteService
            )
    }
}

impl World {
    pub fn strike(&mut self, &Strike { fault, shard, pod, value, .. }: &Strike) {
        if fault.needs_api() && !self.is_api_up() {
            return;
        }
        if fault.is_edit() {
            return self.change(fault, value as u8);
        }
        let Some((member, pod)) = self.find_pod(shard, pod) else { return };
        let (machine, until) = (pod.machine.unwrap_or_default(), self.now() + value);
        let sandbox = self.sandboxes.get(&pod.uid);
        let running = sandbox.filter(|sandbox| sandbox.agent.is_some()).map(|_| pod.uid);
        let server = sandbox
            .and_then(|sandbox| sandbox.ip)
            .filter(|ip| self.network.servers.contains_key(ip));
        let value_text = fault.values().map(|_| format!(" {value}")).unwrap_or_default();
        let target = if fault.has_target() {
            format!(" at {member} on node{machine}")
        } else {
            String::new()
        };
        self.tell(format_args!("FAULT {fault:?}{value_text}{target}"));
        match (fault, running, server) {
            // With no replica there is no budget, and only a volume saves the data.
            (Evict, ..)
                if self.budget_allows(member)
                    && (self.blueprint.spec.replicas > 0 || pod.recipe.persistent)
                    && self.has_other_copy(member) =>
            {
                if self.is_removing_pod_without_volume(member.shard) {
                    self.ledger.evicted_during_removal.insert(member.shard);
                }
                self.delete_pods(|other| other == member)
            }
            (Switchover, ..) => {
                drop(self.requests.insert(Request::Switchover, self.blueprint.pod_name(member)))
            }
            (Rebuild, ..) => {
                drop(self.requests.insert(Request::Rebuild, self.blueprint.pod_name(member)))
            }
            (SlowGossip, ..) => self.network.gossip_percent = value as u8,
            (DelayMounts, ..) => self.machines[machine].mounts_resume = until,
            (SlowLoading, ..) => self.machines[machine].load_time = value,
            (KillServer, Some(uid), _) => self.kill_server(uid),
            (KillContainer, Some(uid), _) => self.kill_container(uid),
            (CrashAfterSync, ..) => self.crashes_after_sync = Some(member.shard),
            (StallServer, _, Some(ip)) => self.network.stall(ip, until),
            (StallAgent, Some(uid), _) => self
                .sandbox(uid)
                .agent
                .iter_mut()
                .for_each(|agent| agent.stall = until - value..until),
            (Snapshot, Some(uid), Some(ip)) if !self.is_persistent(uid) => {
                let keys = self.network.servers[&ip].keys;
                let disk = self.disk_of(uid);
                (disk.has_data_file, disk.keys) = (true, keys);
            }
            (DeletePod, ..) => self.delete_pods(|other| other == member),
            (DeleteShard, ..) => self.delete_pods(|other| other.shard == member.shard),
            (DeleteEverything, ..) => self.delete_pods(|_| true),
            (ForceDeletePod, ..) => drop(self.api.pods.remove(&member)),
            (LoseVolume, ..) => {
                self.api.pvcs.entry(member).and_modify(|pvc| pvc.terminating = true);
                self.ledger.doomed_disks.extend(self.api.pvcs.get(&member).map(|pvc| pvc.uid));
                self.delete_pods(|other| other == member);
            }
            (DamageDisk, Some(uid), _) if self.is_persistent(uid) => {
                self.kill_server(uid);
                let disk = self.disk_of(uid);
                disk.damaged = disk.has_data_file;
            }
            (NeverSchedule, ..) => {
                self.api.unschedulable.insert(member);
                self.delete_pods(|other| other == member);
            }
            (PowerOff, ..) => self.power_off(machine),
            (OutOfService, ..) => (0..MACHINES).for_each(|machine| {
                self.api.nodes[machine].out_of_service = self.machines[machine].off
            }),
            (Partition | PartitionWithKubelet, ..) => {
                self.ledger.partitions.insert(self.now());
                let machine = &mut self.machines[machine];
                (machine.partitioned, machine.kubelet_cut) = (true, fault == PartitionWithKubelet);
            }
            (BlockInbound, ..) => self.machines[machine].blocks_inbound = true,
            (BlockOutbound, ..) => self.machines[machine].blocks_outbound = true,
            (HideFromOperator, ..) => self.machines[machine].hidden = true,
            (ApiAway, ..) => self.api_returns = until,
            (StopOperator, ..) => self.operator_returns = until,
            (SlowProxy, ..) => self.clients.proxy_period = value * 1000,
            (Terminate, Some(uid), _) => {
                let sandbox = self.sandbox(uid);
                (sandbox.is_shut_down, sandbox.doomed) = (true, Some(true));
            }
            (FreezeOperator, ..) => self.operator_freeze = Some(value),
            (DeleteService, ..) => self.api.service = (self.api.service.0 + 1, None),
            (Mend, ..) => self.mend(),
            _ => self.tell("it has no effect"),
        }
        self.rewire();
    }

    /// Stalls run their course.
    pub fn mend(&mut self) {
        self.machines = Default::default();
        self.ledger.mended = Some(self.now());
        self.api.nodes.iter_mut().for_each(|node| node.out_of_service = false);
        self.api.unschedulable.clear();
        (self.api_returns, self.operator_freeze, self.crashes_after_sync) = (0, None, None);
        (self.network.gossip_percent, self.operator_returns) = (100, 0);
        self.rewire();
    }

    /// Says whether the crash has happened in this tick.
    pub fn crash_after_sync(&mut self) -> bool {
        let Some(shard) = self.crashes_after_sync else { return false };
        let has_just_synced = |ip| {
            self.network.servers.get(&ip).is_some_and(|server| server.synced_at == Some(self.now()))
        };
        let synced = self.sandboxes.iter().find(|(_, sandbox)| {
            sandbox.member.shard == shard && sandbox.ip.is_some_and(has_just_synced)
        });
        let Some((&uid, member)) = synced.map(|(uid, sandbox)| (uid, sandbox.member)) else {
            return false;
        };
        self.tell(format_args!("FAULT {member} crashes after its full sync"));
        self.crashes_after_sync = None;
        self.kill_container(uid);
        true
    }

    pub fn budget_allows(&self, member: MemberId) -> bool {
        let others = self.api.pods.iter().filter(|(other, pod)| {
            other.shard == member.shard && **other != member && pod.ready && pod.deleted.is_none()
        });
        let size =
            self.api.stateful_sets.get(&member.shard).map_or(usize::MAX, |set| set.size.into());
        let is_leaving = self.api.pods.get(&member).is_some_and(|pod| pod.deleted.is_some());
        is_leaving || others.count() + 1 >= size
    }

    /// Where no server owns slots, the lowest pod stands for the primary.
    fn find_pod(&self, shard: u16, place: Place) -> Option<(MemberId, Pod)> {
        let shard = shard % (self.api.pods.last_key_value()?.0.shard + 1);
        let mut pods: Vec<_> =
            self.api.pods.iter().filter(|(member, _)| member.shard == shard).collect();
        let server = |pod: &Pod| self.network.servers.get(&self.sandboxes.get(&pod.uid)?.ip?);
        pods.sort_by_key(|(_, pod)| server(pod).is_none_or(|server| server.slots().is_empty()));
        let chosen = match place {
            Place::Primary => pods.first(),
            Place::Replica => pods.get(1).or(pods.first()),
            Place::LastReplica => pods.last(),
        };
        chosen.map(|(member, pod)| (**member, **pod))
    }

    fn has_other_copy(&self, member: MemberId) -> bool {
        self.api.pods[&member].recipe.persistent
            || self.api.stateful_sets.get(&member.shard).is_some_and(|set| set.size > 1)
    }

    fn is_removing_pod_without_volume(&self, shard: u16) -> bool {
        let size = self.api.stateful_sets.get(&shard).map_or(u8::MAX, |set| set.size);
        self.api.pods.iter().any(|(member, pod)| {
            member.shard == shard && member.ordinal >= size && !pod.recipe.persistent
        })
    }

    pub fn is_evicting_pod_without_volume(&self, shard: u16) -> bool {
        self.api.pods.iter().any(|(member, pod)| {
            member.shard == shard && pod.deleted == Some(true) && !pod.recipe.persistent
        })
    }

    fn delete_pods(&mut self, chosen: impl Fn(MemberId) -> bool) {
        for (_, pod) in self.api.pods.iter_mut().filter(|(member, _)| chosen(**member)) {
            pod.deleted = Some(true);
        }
    }

    fn power_off(&mut self, machine: usize) {
        self.machines[machine].off = true;
        let there = self.sandboxes.iter().filter(|(_, sandbox)| sandbox.machine == machine);
        for uid in there.map(|(uid, _)| *uid).collect::<Vec<_>>() {
            self.kill_container(uid);
            // The marker is in memory.
            (self.sandbox(uid).ip, self.sandbox(uid).was_primary) = (None, false);
            let persistent = self.is_persistent(uid);
            let disk = self.disk_of(uid);
            disk.keys = if persistent { disk.keys & disk.synced_keys } else { Keys::default() };
        }
    }
}
