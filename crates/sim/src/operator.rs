//! The controller around the real pipeline: it sees the world late, loses replies, and crashes.

use std::collections::VecDeque;
use std::time::Duration;

use valkey_operator_api::ValkeyClusterStatus;
use valkey_operator_contract::MemberId;
use valkey_operator_reconcile::snapshot::{
    Claim, Container, Member, Node, Pod, Secrets, Server, Shard, Trouble, Workload,
};
use valkey_operator_reconcile::{Expected, Memory, Pipeline, Plan, Snapshot, Step, pace, status};
use valkey_operator_resources::workload::storage;
use valkey_topology::Operation;

use crate::kubernetes::{self, Api};
use crate::valkey::NODE_TIMEOUT;
use crate::world::World;
use crate::{Millis, Rule, Violation};

pub struct Operator {
    pipeline: Pipeline,
    revision: String,
    memory: Memory,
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
    pending: Option<(Millis, Snapshot, Plan)>,
    pub last_plan: Option<Plan>,
}

impl Operator {
    pub fn new(pipeline: Pipeline, world: &World) -> Self {
        Self {
            pipeline,
            revision: world.blueprint.revision().expect("a valid spec"),
            memory: Memory::default(),
            latest: ValkeyClusterStatus::default(),
            stored: ValkeyClusterStatus::default(),
            cache: Api::default(),
            in_transit: VecDeque::new(),
            ends_seen: 0,
            down_until: 0,
            next_pass: 0,
            pending: None,
            last_plan: None,
        }
    }

    pub fn crash(&mut self, world: &mut World) {
        let downtime =
            if world.chance(70) { world.rng.u64(..2000) } else { world.rng.u64(..25_000) };
        world.tell(format_args!("the operator crashes, for {downtime} ms"));
        (self.memory, self.latest, self.pending) = (Memory::default(), self.stored.clone(), None);
        self.down_until = world.now() + downtime;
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
            let plan = self.pipeline.plan(&snapshot);
            let delay = if stormy && world.chance(15) { world.rng.u64(..1000) } else { 0 };
            self.next_pass = now + pace(&snapshot, &plan).as_millis() as Millis;
            self.pending = Some((now + delay, snapshot, plan));
        }
        match self.pending.take_if(|(due, ..)| *due <= now) {
            Some((_, snapshot, plan)) => self.apply(world, snapshot, plan, stormy),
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

    fn observe(&mut self, world: &World) -> Snapshot {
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
            revision: Ok(self.revision.clone()),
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
            shards: (0..world.blueprint.spec.shards)
                .map(|shard| self.shard(world, shard))
                .collect(),
            nodes: nodes.collect(),
            network_policies: Vec::new(),
            now: Duration::from_millis(world.now()),
            unix_seconds: (world.now() / 1000) as i64,
            memory: std::mem::take(&mut self.memory),
        };
        self.cache.ended[self.ends_seen..]
            .iter()
            .for_each(|uid| snapshot.memory.pod_ended(uid.to_string()));
        self.ends_seen = self.cache.ended.len();
        snapshot.remember();
        snapshot
    }

    fn shard(&self, world: &World, index: u16) -> Shard {
        // The real operator checks a StatefulSet that its cache lacks against the API.
        let workload =
            self.cache.workloads.get(&index).or(world.api.workloads.get(&index)).map(|workload| {
                Workload {
                    owned: true,
                    size: workload.size,
                    revision: self.revision.clone(),
                    agent_image: world.blueprint.agent_image().to_owned(),
                    storage: storage(&world.blueprint),
                    deposed: workload.deposed,
                    ..Workload::default()
                }
            });
        let size = workload
            .as_ref()
            .map_or(0, |workload| workload.size)
            .max(world.blueprint.members_per_shard());
        let members = (0..MemberId::ORDINALS).map(|ordinal| MemberId { shard: index, ordinal });
        let exists = |id: &MemberId| {
            id.ordinal < size
                || self.cache.pods.contains_key(id)
                || self.cache.claims.contains_key(id)
        };
        Shard {
            index,
            workload: Ok(workload),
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
            revision: self.revision.clone(),
            agent_image: world.blueprint.agent_image().to_owned(),
            terminating: pod.deleted.is_some(),
            ready: pod.ready,
            node_timeout: Duration::from_millis(NODE_TIMEOUT),
            container: if is_presumed_dead { Container::Ended } else { pod.container },
            trouble: pod.machine.is_none().then(|| Trouble::Unschedulable("no room".to_owned())),
            ..Pod::default()
        };
        let claim = self.cache.claims.get(&id).map(|claim| Claim {
            uid: claim.uid.to_string(),
            bound: claim.machine.is_some() && world.has(Rule::VolumeEvidence),
            terminating: claim.terminating,
            ..Claim::default()
        });
        let agent = reached.and_then(|pod| world.agent_status(pod.uid));
        Member {
            id,
            name: world.blueprint.pod_name(id),
            pod: pod.map(describe),
            claim,
            server,
            agent,
        }
    }

    fn apply(
        &mut self,
        world: &mut World,
        mut snapshot: Snapshot,
        plan: Plan,
        stormy: bool,
    ) -> Result<(), Violation> {
        plan.steps.iter().for_each(|planned| snapshot.attempted(&planned.step));
        let mut failed = Vec::new();
        for planned in &plan.steps {
            if failed.contains(&planned.step.order()) {
                continue;
            }
            let (lost_request, lost_reply) = (stormy && world.chance(3), stormy && world.chance(3));
            let done = !lost_request && world.take(&snapshot, &planned.step);
            if done && is_worth_telling(&planned.step) {
                world.tell(format_args!("the operator has to {}: {}", planned.step, planned.why));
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
            self.stored = self.latest.clone();
            world.ledger.note_reports(&self.stored.promotions);
        }
        (self.memory, self.last_plan) = (snapshot.memory, Some(plan));
        Ok(())
    }
}

fn is_worth_telling(step: &Step) -> bool {
    !matches!(step, Step::Operate { operation: Operation::Meet { .. }, .. })
}

impl World {
    fn operator_reaches(&self, pod: &kubernetes::Pod) -> bool {
        self.sandboxes.get(&pod.uid).is_some_and(|sandbox| {
            let machine = self.machines[sandbox.machine];
            sandbox.ip.is_some() && sandbox.ip == pod.ip && !machine.partitioned && !machine.hidden
        })
    }

    /// Carries a step out if its preconditions hold.
    fn take(&mut self, snapshot: &Snapshot, step: &Step) -> bool {
        let observed = |member| snapshot.member(member)?.pod.as_ref()?.uid.parse::<u64>().ok();
        let connected = |member| {
            self.api
                .pods
                .get(&member)
                .copied()
                .filter(|pod| Some(pod.uid) == observed(member) && self.operator_reaches(pod))
        };
        match step {
            Step::Operate { member, expected, operation } => {
                let server = connected(*member).and_then(|pod| self.network.servers.get(&pod.ip?));
                let ip = server
                    .filter(|server| Expected::of(&server.view(self.now())) == *expected)
                    .map(|server| server.ip);
                ip.is_some_and(|ip| self.network.run(ip, operation).is_ok())
            }
            Step::Tell { member, command } => {
                connected(*member).map(|pod| self.command_agent(pod.uid, *command)).is_some()
            }
            Step::CreateWorkload { shard } => {
                self.api.workloads.entry(*shard).or_insert(kubernetes::Workload {
                    size: self.blueprint.members_per_shard(),
                    deposed: None,
                });
                true
            }
            Step::Resize { shard, from, to, .. } => self
                .api
                .workloads
                .get_mut(shard)
                .filter(|set| set.size == *from)
                .map(|set| set.size = *to)
                .is_some(),
            Step::Depose { shard, epoch, .. } => {
                self.api.workloads.get_mut(shard).map(|set| set.deposed = *epoch).is_some()
            }
            Step::EvictPod { member, .. } if !self.budget_allows(*member) => false,
            Step::DeletePod { member, uid } | Step::EvictPod { member, uid } => self
                .api
                .pods
                .get_mut(member)
                .filter(|pod| pod.uid.to_string() == *uid)
                .map(|pod| pod.deleted.get_or_insert(false))
                .is_some(),
            Step::DeleteClaim { member, uid } => self
                .api
                .claims
                .get_mut(member)
                .filter(|claim| claim.uid.to_string() == *uid)
                .map(|claim| claim.terminating = true)
                .is_some(),
            Step::CloseRequest { request, value, .. } => {
                self.requests.get(request) == Some(value) && self.requests.remove(request).is_some()
            }
            Step::WriteSecrets
            | Step::Apply(_)
            | Step::Remove(_)
            | Step::AdoptWorkload { .. }
            | Step::DeleteWorkload { .. }
            | Step::WriteTemplate { .. }
            | Step::Nudge { .. } => panic!("the model never gives cause to {step}"),
        }
    }
}
