//! The controller around the real pipeline: it sees the world late, loses replies, and crashes.

use std::collections::VecDeque;
use std::time::Duration;

use valkey_operator_api::{Promotion, ValkeyClusterStatus};
use valkey_operator_contract::MemberId;
use valkey_operator_reconcile::snapshot::{
    Container, Member, Node, Pod, PodError, Pvc, Secrets, Server, Shard, StatefulSet,
};
use valkey_operator_reconcile::{
    Pipeline, Plan, PrimaryRecord, Snapshot, Step, extent,
    pass::{Pass, Reconciler},
    snapshot::{ClientService, History},
    status,
};
use valkey_operator_resources::workload::Storage;
use valkey_topology::Operation;

use crate::kubernetes::{self, Api};
use crate::recipe::Recipe;
use crate::valkey::NODE_TIMEOUT;
use crate::world::World;
use crate::{Millis, Rule, Violation};

const STORAGE: Storage = Storage { bytes: 1 << 30, class: None };

pub struct Operator {
    pipeline: Pipeline,
    reconciler: Reconciler,
    /// The status in its memory, and the one in the API.
    latest: ValkeyClusterStatus,
    pub stored: ValkeyClusterStatus,
    /// What the watches have delivered, and what they have yet to.
    cache: Api,
    in_transit: VecDeque<Api>,
    ends_seen: usize,
    down_until: Millis,
    next_pass: Millis,
    /// A plan that is slow to be applied.
    pending: Option<(Millis, Pass, Recipe)>,
    /// Whether a fault has struck since that plan was made.
    is_overtaken: bool,
    pub last_plan: Option<Plan>,
}

impl Operator {
    pub fn new(pipeline: Pipeline) -> Self {
        Self {
            pipeline,
            reconciler: Reconciler::default(),
            latest: ValkeyClusterStatus::default(),
            stored: ValkeyClusterStatus::default(),
            cache: Api::default(),
            in_transit: VecDeque::new(),
            ends_seen: 0,
            down_until: 0,
            next_pass: 0,
            pending: None,
            is_overtaken: false,
            last_plan: None,
        }
    }

    pub fn crash(&mut self, world: &mut World) {
        let downtime =
            if world.chance(70) { world.rng.u64(..2000) } else { world.rng.u64(..25_000) };
        world.tell(format_args!("the operator crashes, for {downtime} ms"));
        (self.reconciler, self.latest, self.pending) =
            (Reconciler::default(), self.stored.clone(), None);
        self.down_until = world.now() + downtime;
    }

    pub fn note_fault(&mut self) {
        self.is_overtaken = true;
    }

    pub fn wake(&mut self) {
        self.next_pass = 0;
    }

    pub fn tick(&mut self, world: &mut World, stormy: bool) -> Result<(), Violation> {
        let now = world.now();
        if now <= self.down_until {
            // A new process lists everything afresh, and has missed what came and went.
            (self.cache, self.ends_seen, self.next_pass) =
                (world.api.clone(), world.api.ended.len(), 0);
            self.in_transit.clear();
            return Ok(());
        }
        self.watch(world, stormy);
        if self.pending.is_none() && now >= self.next_pass {
            let snapshot = self.observe(world);
            let e = extent(&world.blueprint, &snapshot.shards, world.members);
            (world.single_pod, world.members) = (e.single_pod, e.members);
            self.is_overtaken = false;
            let ended: Vec<_> =
                self.cache.ended[self.ends_seen..].iter().map(u64::to_string).collect();
            self.ends_seen = self.cache.ended.len();
            let pass = self.reconciler.plan(&self.pipeline, snapshot, ended);
            let delay = if stormy && world.chance(15) { world.rng.u64(..1000) } else { 0 };
            self.next_pass = now
                + self.reconciler.conclude(&pass, [], Duration::ZERO).requeue_after.as_millis()
                    as Millis;
            self.pending = Some((now + delay, pass, world.recipe));
        }
        match self.pending.take_if(|(due, ..)| *due <= now) {
            Some((_, pass, recipe)) => self.apply(world, pass, recipe, stormy),
            None => Ok(()),
        }
    }

    fn watch(&mut self, world: &mut World, stormy: bool) {
        if self.in_transit.back().unwrap_or(&self.cache) != &world.api {
            self.in_transit.push_back(world.api.clone());
        }
        if !(stormy && world.chance(40))
            && let Some(newest) = self.in_transit.drain(..).next_back()
        {
            (self.cache, self.next_pass) = (newest, 0);
        }
    }

    pub fn observe(&mut self, world: &World) -> Snapshot {
        let nodes = self.cache.nodes.iter().enumerate().map(|(machine, node)| {
            (
                format!("node{machine}"),
                Node {
                    zone: None,
                    ready: !node.not_ready,
                    cordoned: false,
                    out_of_service: node.out_of_service,
                },
            )
        });
        let mut snapshot = Snapshot {
            blueprint: world.blueprint.clone(),
            desired: world.desired.clone(),
            generation: 1,
            requests: world.requests.clone(),
            unknown_requests: Vec::new(),
            previous: self.latest.clone(),
            secrets: Secrets {
                revision: Some(String::new()),
                mountable: true,
                ..Secrets::default()
            },
            objects: Vec::new(),
            shards: (0..self.extent(world)).map(|shard| self.shard(world, shard)).collect(),
            restore: None,
            backups: Vec::new(),
            nodes: nodes.collect(),
            network_policies: Vec::new(),
            now: Duration::from_millis(world.now()),
            unix_seconds: (world.now() / 1000) as i64,
            history: History::default(),
        };
        snapshot
    }
    /// The spec's shards, and any beyond that have an object left.
    fn extent(&self, world: &World) -> u16 {
        let members =
            self.cache.pods.keys().chain(self.cache.pvcs.keys()).map(|member| member.shard);
        members
            .chain(self.cache.stateful_sets.keys().copied())
            .map(|shard| shard + 1)
            .fold(world.blueprint.spec.shards, u16::max)
    }

    fn shard(&self, world: &World, index: u16) -> Shard {
        let wanted = index < world.blueprint.spec.shards;
        // The real operator checks a StatefulSet that its cache lacks against the API.
        let found = self.cache.stateful_sets.get(&index).or(world
            .api
            .stateful_sets
            .get(&index)
            .filter(|_| wanted));
        let stateful_set = found.map(|stateful_set| StatefulSet {
            uid: stateful_set.uid.to_string(),
            owned: true,
            size: stateful_set.size,
            template: world.revision(stateful_set.template),
            is_canary: stateful_set.fallback.is_some(),
            storage: stateful_set.template.persistent.then_some(STORAGE),
            spare: stateful_set.spare,
            revoked_epoch: stateful_set.revoked_epoch,
            event: None,
        });
        let regular = if wanted { world.blueprint.members_per_shard() } else { 0 };
        let size = stateful_set.as_ref().map_or(0, |stateful_set| stateful_set.size).max(regular);
        let members = (0..MemberId::ORDINALS).map(|ordinal| MemberId { shard: index, ordinal });
        let exists = |id: &MemberId| {
            id.ordinal < size
                || self.cache.pods.contains_key(id)
                || self.cache.pvcs.contains_key(id)
        };
        Shard {
            index,
            wanted,
            budget_spent: false,
            service: world.blueprint.is_replication_mode().then(|| ClientService {
                resource_version: self.cache.service.0.to_string(),
                record: self.cache.service.1.clone(),
            }),
            stateful_set: Ok(stateful_set),
            members: members.filter(exists).map(|id| self.member(world, id)).collect(),
        }
    }

    fn member(&self, world: &World, id: MemberId) -> Member {
        let pod = self.cache.pods.get(&id);
        let reached = pod.filter(|pod| world.operator_reaches(pod));
        let server =
            match reached.and_then(|pod| pod.ip) {
                Some(ip) => world.network.servers.get(&ip).map_or(Server::Refused, |server| {
                    Server::Up(Box::new(server.view(world.now())))
                }),
                None if pod.is_some_and(|pod| pod.ip.is_some()) => {
                    Server::Silent("no answer".to_owned())
                }
                None => Server::NotAsked,
            };
        let is_presumed_dead =
            matches!(server, Server::Silent(_)) && !world.has(Rule::ProofOfDeath);
        let describe = |pod: &kubernetes::Pod| Pod {
            uid: pod.uid.to_string(),
            ip: pod.ip,
            node: pod.machine.map(|machine| format!("node{machine}")),
            revision: world.revision(pod.recipe),
            mounts_pvc: pod.recipe.persistent,
            marked_for_restart: pod.marked_for_restart,
            routing: pod.routing,
            terminating: pod.deleted.is_some(),
            ready: pod.ready,
            node_timeout: Duration::from_millis(NODE_TIMEOUT),
            container: if is_presumed_dead { Container::Ended } else { pod.container },
            error: match pod.machine {
                None => Some(PodError::Unschedulable("no room".to_owned())),
                Some(_) => (!pod.recipe.can_run()).then(|| PodError::Failing {
                    container: "valkey".to_owned(),
                    message: "it cannot run".to_owned(),
                }),
            },
            ..Pod::default()
        };
        let pvc = self.cache.pvcs.get(&id).map(|pvc| Pvc {
            uid: pvc.uid.to_string(),
            bound: pvc.machine.is_some() && world.has(Rule::VolumeEvidence),
            terminating: pvc.terminating,
            retired: pvc.retired,
            record: pvc.record.map(|(term, primary)| PrimaryRecord {
                term,
                primary,
                ..PrimaryRecord::default()
            }),
            request: STORAGE,
            ..Pvc::default()
        });
        let agent = reached.and_then(|pod| world.agent_status(pod.uid));
        Member {
            id,
            name: world.blueprint.pod_name(id),
            pod: pod.map(describe),
            pvc,
            server,
            agent,
        }
    }

    fn apply(
        &mut self,
        world: &mut World,
        Pass { facts: snapshot, plan, .. }: Pass,
        recipe: Recipe,
        stormy: bool,
    ) -> Result<(), Violation> {
        let mut failed = Vec::new();
        for planned in &plan.steps {
            if failed.contains(&planned.step.order()) {
                continue;
            }
            let (lost_request, lost_reply) = (stormy && world.chance(3), stormy && world.chance(3));
            let done = !lost_request && world.take(&snapshot, recipe, &planned.step, stormy);
            if done && is_worth_telling(&planned.step) {
                world.tell(format_args!("the operator has to {}: {}", planned.step, planned.why));
            }
            // No operator can tell a fault just before it removes a replica from one just after.
            if let Some(shard) = loses_a_copy(&planned.step).filter(|_| done && self.is_overtaken) {
                world.excuse_losses_of(shard);
            }
            world.check()?;
            failed.extend((!done || lost_reply).then(|| planned.step.order()));
            if stormy && world.chance(2) {
                self.crash(world);
                return Ok(());
            }
        }
        self.latest = status(&snapshot, &plan, &[]);
        if !(stormy && world.chance(30)) {
            let is_news = |promotion: &&Promotion| {
                promotion.writes_may_be_lost && !self.stored.promotions.contains(promotion)
            };
            for Promotion { shard, cause, .. } in self.latest.promotions.iter().filter(is_news) {
                world.tell(format_args!("status reports a loss in shard {shard}: {cause:?}"));
            }
            self.stored = self.latest.clone();
            world.ledger.note_reports(&self.stored);
        }
        self.last_plan = Some(plan);
        Ok(())
    }
}

fn loses_a_copy(step: &Step) -> Option<u16> {
    match *step {
        Step::Resize { shard, from, to, .. } if to < from => Some(shard),
        Step::EvictPod { member, .. }
        | Step::DeletePod { member, .. }
        | Step::RetirePvc { member, .. }
        | Step::DeletePvc { member, .. } => Some(member.shard),
        _ => None,
    }
}

fn is_worth_telling(step: &Step) -> bool {
    !matches!(
        step,
        Step::Operate { operation: Operation::Meet { .. }, .. } | Step::Disconnect { .. }
    )
}

impl World {
    pub fn operator_reaches(&self, pod: &kubernetes::Pod) -> bool {
        self.sandboxes.get(&pod.uid).is_some_and(|sandbox| {
            let machine = self.machines[sandbox.machine];
            sandbox.ip.is_some() && sandbox.ip == pod.ip && !machine.partitioned && !machine.hidden
        })
    }
}
