//! The API's objects, and the StatefulSet controller, scheduler and kubelets behind them.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use valkey_operator_contract::timing::NODE_MONITOR_GRACE;

use valkey_operator_contract::{KnownPrimary, MemberId};
use valkey_operator_reconcile::PrimaryRecord;
use valkey_operator_reconcile::snapshot::{Container, Routing};

use crate::Millis;
use crate::recipe::Recipe;
use crate::world::{MACHINES, Sandbox, World, chance};

/// How long a pod's readiness probe takes to fail.
const PROBE_FAILURE: Millis = 2000;
const NODE_GRACE: Millis = NODE_MONITOR_GRACE.as_millis() as Millis;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Api {
    pub stateful_sets: BTreeMap<u16, StatefulSet>,
    pub pods: BTreeMap<MemberId, Pod>,
    pub pvcs: BTreeMap<MemberId, Pvc>,
    pub nodes: [Node; MACHINES],
    /// Every pod that a kubelet has reported as ended, in order.
    pub ended: Vec<u64>,
    /// The record on the client Service, and its version.
    pub service: (u64, Option<PrimaryRecord>),
    /// Members whose next pod fits nowhere.
    pub unschedulable: BTreeSet<MemberId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StatefulSet {
    pub uid: u64,
    pub size: u8,
    pub template: Recipe,
    pub fallback: Option<Recipe>,
    pub spare: Option<u8>,
    pub revoked_epoch: Option<u64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Pod {
    pub uid: u64,
    pub machine: Option<usize>,
    pub ip: Option<IpAddr>,
    pub recipe: Recipe,
    /// The UID of its StatefulSet.
    pub owner: Option<u64>,
    pub marked_for_restart: bool,
    pub refreshed_revision: Option<u32>,
    pub routing: Routing,
    pub container: Container,
    pub ready: bool,
    /// Once it is being deleted: whether a fault, and not the operator, is behind that.
    pub deleted: Option<bool>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Pvc {
    pub uid: u64,
    pub machine: Option<usize>,
    pub terminating: bool,
    pub retired: bool,
    pub record: Option<KnownPrimary>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Node {
    pub silent_since: Option<Millis>,
    pub not_ready: bool,
    pub out_of_service: bool,
}

impl World {
    pub fn run_kubernetes(&mut self) {
        let now = self.now();
        for (node, machine) in self.api.nodes.iter_mut().zip(self.machines) {
            node.silent_since = (!machine.is_connected()).then(|| node.silent_since.unwrap_or(now));
        }
        if self.is_api_up() {
            for node in &mut self.api.nodes {
                node.not_ready = node.silent_since.is_some_and(|since| now - since >= NODE_GRACE);
            }
            self.control_stateful_sets();
            for member in self.api.pods.keys().copied().collect::<Vec<_>>() {
                self.schedule(member);
                self.admit_pod(member);
            }
        }
        for uid in self.sandboxes.keys().copied().collect::<Vec<_>>() {
            self.sync_sandbox(uid);
        }
        self.rewire();
        self.route_clients();
    }

    fn control_stateful_sets(&mut self) {
        let Api { stateful_sets, pods, pvcs, nodes, .. } = &mut self.api;
        for (_, pod) in pods.iter_mut().filter(|(member, _)| {
            stateful_sets
                .get(&member.shard)
                .is_some_and(|stateful_set| member.ordinal >= stateful_set.size)
        }) {
            pod.deleted.get_or_insert(false);
        }
        for (member, pod) in pods.iter_mut() {
            pod.owner = pod.owner.or(stateful_sets.get(&member.shard).map(|set| set.uid));
        }
        let is_unstarted = |pod: &Pod| {
            pod.machine.is_none_or(|machine| {
                self.machines[machine].is_connected() && !self.sandboxes.contains_key(&pod.uid)
            })
        };
        let is_written_off =
            |pod: &Pod| pod.machine.is_some_and(|machine| nodes[machine].out_of_service);
        pods.retain(|_, pod| {
            !(is_written_off(pod) || (pod.deleted.is_some() && is_unstarted(pod)))
        });
        for (_, pvc) in pvcs.extract_if(.., |member, pvc| {
            pvc.terminating
                && pods
                    .get(member)
                    .is_none_or(|pod| pod.machine.is_none() || !pod.recipe.persistent)
        }) {
            self.disks.remove(&pvc.uid);
        }

        let wanted: Vec<_> = stateful_sets
            .iter()
            .flat_map(|(&shard, stateful_set)| {
                (0..stateful_set.size)
                    .map(move |ordinal| (MemberId { shard, ordinal }, stateful_set.template))
            })
            .collect();
        for (member, recipe) in wanted {
            if recipe.persistent && !self.api.pvcs.contains_key(&member) {
                let uid = self.new_uid();
                self.api.pvcs.insert(member, Pvc { uid, ..Pvc::default() });
            }
            if !self.api.pods.contains_key(&member) && chance(&mut self.rng.kubernetes, 50) {
                let (uid, owner) =
                    (self.new_uid(), Some(self.api.stateful_sets[&member.shard].uid));
                self.api.pods.insert(member, Pod { uid, recipe, owner, ..Pod::default() });
            }
        }
    }

    fn schedule(&mut self, member: MemberId) {
        let (api, shuffle) = (&mut self.api, self.rng.kubernetes.usize(..MACHINES));
        if api.pods[&member].machine.is_some() || api.unschedulable.contains(&member) {
            return;
        }
        let mounts = api.pods[&member].recipe.persistent;
        let tied = api.pvcs.get(&member).filter(|_| mounts).and_then(|pvc| pvc.machine);
        let fits = |&machine: &usize| {
            !api.nodes[machine].not_ready
                && !api.nodes[machine].out_of_service
                && tied.is_none_or(|tied| tied == machine)
        };
        let siblings = |machine| {
            api.pods
                .iter()
                .filter(|(other, pod)| other.shard == member.shard && pod.machine == Some(machine))
                .count()
        };
        let machine = (0..MACHINES)
            .filter(fits)
            .min_by_key(|&machine| (siblings(machine), (machine + shuffle) % MACHINES));
        api.pods.entry(member).and_modify(|pod| pod.machine = machine);
        api.pvcs
            .entry(member)
            .and_modify(|pvc| pvc.machine = pvc.machine.or(machine.filter(|_| mounts)));
    }

    fn admit_pod(&mut self, member: MemberId) {
        let pod = self.api.pods[&member];
        let disk = self
            .api
            .pvcs
            .get(&member)
            .filter(|_| pod.recipe.persistent)
            .map_or(pod.uid, |pvc| pvc.uid);
        let is_new =
            pod.deleted.is_none() && !self.sandboxes.values().any(|sandbox| sandbox.disk == disk);
        if let Some(machine) =
            pod.machine.filter(|&machine| is_new && self.machines[machine].is_connected())
        {
            let starts_at = self.now() + self.rng.kubernetes.u64(250..2500);
            self.sandboxes.insert(
                pod.uid,
                Sandbox {
                    member,
                    machine,
                    disk,
                    recipe: pod.recipe,
                    ip: None,
                    agent: None,
                    starts_at,
                    has_run: false,
                    mounted: self.secret.clone().expect("the Secret comes before any pod"),
                    was_primary: false,
                    doomed: None,
                    is_shut_down: false,
                },
            );
        }
    }

    fn sync_sandbox(&mut self, uid: u64) {
        let (now, member, machine) =
            (self.now(), self.sandboxes[&uid].member, self.machines[self.sandboxes[&uid].machine]);
        let object = self.api.pods.get(&member).copied().filter(|pod| pod.uid == uid);
        let reports = self.kubelet_reports(self.sandboxes[&uid].machine);
        if let Some(pod) = object.filter(|_| reports && now >= machine.mounts_resume) {
            self.refresh_mounts(uid, pod);
        }
        if reports {
            match object {
                Some(pod) => {
                    let sandbox = self.sandbox(uid);
                    (sandbox.doomed, sandbox.recipe) =
                        (sandbox.is_shut_down.then_some(true).or(pod.deleted), pod.recipe);
                }
                // Deleted by force: there is no grace.
                None => {
                    self.kill_container(uid);
                    self.sandbox(uid).doomed = Some(true);
                }
            }
        }
        let sandbox = &self.sandboxes[&uid];
        if !machine.off
            && sandbox.agent.is_none()
            && sandbox.doomed.is_none()
            && sandbox.starts_at <= now
            && sandbox.recipe.can_run()
        {
            let ip = { sandbox.ip }.unwrap_or_else(|| self.free_address());
            let sandbox = self.sandbox(uid);
            (sandbox.ip, sandbox.has_run) = (Some(ip), true);
            self.start_agent(uid);
        }
        if reports {
            self.report_sandbox(uid);
        }
    }

    /// A kubelet takes up to a minute, unless the pod changes.
    fn refresh_mounts(&mut self, uid: u64, pod: Pod) {
        let Some(secret) =
            self.secret.clone().filter(|it| it.revision != self.sandboxes[&uid].mounted.revision)
        else {
            return;
        };
        let is_prompted = pod.refreshed_revision == secret.revision.parse().ok();
        if chance(&mut self.rng.kubernetes, if is_prompted { 50 } else { 1 }) {
            self.sandbox(uid).mounted = secret;
        }
    }

    fn report_sandbox(&mut self, uid: u64) {
        let (sandbox, now) = (&self.sandboxes[&uid], self.now());
        let (member, is_over) =
            (sandbox.member, sandbox.doomed.is_some() && sandbox.agent.is_none());
        let pod = self.api.pods.get_mut(&member).filter(|pod| pod.uid == uid);
        let has_object = pod.is_some();
        if let Some(pod) = pod {
            (pod.ip, pod.ready) = (
                sandbox.ip,
                sandbox.agent.as_ref().is_some_and(|agent| {
                    agent.core.is_ready()
                        && !(agent.stall.start + PROBE_FAILURE..agent.stall.end).contains(&now)
                }),
            );
            pod.container = match (sandbox.agent.is_some(), sandbox.has_run) {
                (true, _) => Container::Running,
                (false, true) => Container::Ended,
                (false, false) => Container::NotStarted,
            };
        }
        if is_over {
            self.tell(format_args!("the pod of {member} is gone"));
            self.sandboxes.remove(&uid);
            self.disks.remove(&uid);
            if has_object {
                self.api.pods.remove(&member);
                self.api.ended.push(uid);
            }
        }
    }

    /// From a pool hardly larger than the cluster, so that addresses are reused all the time.
    fn free_address(&mut self) -> IpAddr {
        let free = (1..=u16::MAX)
            .map(u16::to_be_bytes)
            .map(|[high, low]| IpAddr::from([10, 0, high, low]))
            .filter(|ip| self.sandboxes.values().all(|sandbox| sandbox.ip != Some(*ip)));
        let free: Vec<_> = free.take(3).collect();
        free[self.rng.kubernetes.usize(..free.len())]
    }
}
