//! The model's objects and servers, as the operator reads them.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use valkey_operator_agent_core::Route;
use valkey_operator_api::ValkeyClusterStatus;
use valkey_operator_contract::timing::node_timeout_for;
use valkey_operator_contract::{MemberId, NodeConfig};
use valkey_operator_reconcile::snapshot::{
    ClientService, History, Member, NameConflict, Node, Pod, PodError, Pvc, Secrets, Server,
    StatefulSet,
};
use valkey_operator_reconcile::{PrimaryRecord, Snapshot, extent, inventory};
use valkey_operator_resources::keyring::Keyring;
use valkey_operator_resources::secrets::{Extent, node_config};
use valkey_operator_resources::workload::Storage;

use crate::Millis;
use crate::kubernetes::Api;
use crate::recipe::Recipe;
use crate::world::{World, chance};

const STORAGE: Storage = Storage { bytes: 1 << 30, class: None };
/// The operator asks all servers and agents at once, and waits this long for the slowest.
const SLOWEST_ANSWER: Millis = 1000;

/// A snapshot that some answers are still missing from.
pub struct Observation {
    snapshot: Snapshot,
    recipe: Recipe,
    secret: Arc<NodeConfig>,
    /// For each member: whether its server, and its agent, answer only at the end.
    late: Vec<[bool; 2]>,
}

struct Cached<'a> {
    world: &'a World,
    cache: &'a Api,
}

impl Observation {
    /// Also returns when it ends.
    pub fn begin(world: &mut World, cache: &Api, previous: ValkeyClusterStatus) -> (Millis, Self) {
        let objects = Cached { world, cache };
        let count = inventory::shard_count(objects.shard_count(), &previous);
        let mut shards = inventory::shards(&world.blueprint, count, &objects);
        let nodes = inventory::nodes(&shards, &previous, |name| objects.node(name));
        let told = world.secret.as_ref().map_or(0, |secret| secret.members);
        let secret = world.wanted_secret(extent(&world.blueprint, &shards, told));
        let is_stored =
            world.secret.as_ref().is_some_and(|stored| stored.revision == secret.revision);

        let is_torn = world.jitter && chance(&mut world.rng.operator, 15);
        let mut ask_early = |member: &mut Member| {
            let late = [(); 2].map(|()| is_torn && world.rng.operator.bool());
            world.ask_member(member, late.map(|is_late| !is_late));
            late
        };
        let late =
            shards.iter_mut().flat_map(|shard| &mut shard.members).map(&mut ask_early).collect();
        let snapshot = Snapshot {
            blueprint: world.blueprint.clone(),
            desired: world.desired.clone(),
            generation: 1,
            requests: world.requests.clone(),
            unknown_requests: Vec::new(),
            previous,
            secrets: Secrets {
                revision: is_stored.then(|| secret.revision.clone()),
                mountable: world.secret.is_some(),
                outdated: !is_stored,
                ..Secrets::default()
            },
            objects: Vec::new(),
            shards,
            restore: None,
            requested_restore: None,
            jobs: Default::default(),
            backups: Vec::new(),
            nodes,
            network_policies: Vec::new(),
            now: Duration::ZERO,
            unix_seconds: 0,
            history: History::default(),
        };
        let ends =
            world.now() + if is_torn { world.rng.operator.u64(1..=SLOWEST_ANSWER) } else { 0 };
        (ends, Self { snapshot, recipe: world.recipe, secret, late })
    }

    pub fn finish(mut self, world: &mut World) -> (Snapshot, Recipe, Arc<NodeConfig>) {
        let members = self.snapshot.shards.iter_mut().flat_map(|shard| &mut shard.members);
        members.zip(self.late).for_each(|(member, late)| world.ask_member(member, late));
        self.snapshot.now = Duration::from_millis(world.now());
        self.snapshot.unix_seconds = (world.now() / 1000) as i64;
        (self.snapshot, self.recipe, self.secret)
    }
}

impl World {
    /// The UID and address of the pod, if the operator can connect to it.
    pub fn reach(&self, member: &Member) -> Option<(u64, IpAddr)> {
        let pod = member.pod.as_ref()?;
        let uid = pod.uid.parse().ok()?;
        let sandbox = self.sandboxes.get(&uid)?;
        let machine = self.machines[sandbox.machine];
        let is_open = !(machine.partitioned || machine.hidden || machine.blocks_inbound);
        sandbox.ip.filter(|ip| is_open && pod.ip == Some(*ip)).map(|ip| (uid, ip))
    }

    fn ask_member(&mut self, member: &mut Member, [asks_server, asks_agent]: [bool; 2]) {
        if !(asks_server || asks_agent) || member.pod.as_ref().is_none_or(|pod| pod.ip.is_none()) {
            return;
        }
        let reached = self.reach(member);
        if asks_server {
            let ip = reached.map(|(_, ip)| ip).filter(|ip| !self.network.is_stalled(*ip));
            member.server = match ip.map(|ip| self.network.view(ip)) {
                Some(Some(view)) => Server::Up(Box::new(view)),
                Some(None) if !self.forwards_clients(reached) => Server::Refused,
                Some(None) | None => Server::Silent("no answer".to_owned()),
            };
        }
        if asks_agent {
            member.agent = reached.and_then(|(uid, _)| self.agent_status(uid));
        }
    }

    fn forwards_clients(&self, pod: Option<(u64, IpAddr)>) -> bool {
        pod.and_then(|(uid, _)| self.sandboxes[&uid].agent.as_ref())
            .is_some_and(|agent| agent.route != Route::Direct)
    }

    /// Its revision stands for what can change in the model.
    fn wanted_secret(&self, extent: Extent) -> Arc<NodeConfig> {
        let flags = u32::from(extent.single_pod) * 2 + u32::from(self.recipe.persistent);
        let revision =
            (u32::from(extent.shards) * 100 + u32::from(extent.members) * 10 + flags).to_string();
        match &self.secret {
            Some(stored) if stored.revision == revision => stored.clone(),
            _ => Arc::new(NodeConfig {
                revision,
                ..node_config(&self.blueprint, &Keyring::default(), extent)
            }),
        }
    }
}

impl Cached<'_> {
    /// The spec's shards, and any beyond that have an object left.
    fn shard_count(&self) -> u16 {
        let members =
            self.cache.pods.keys().chain(self.cache.pvcs.keys()).map(|member| member.shard);
        let shards = members.chain(self.cache.stateful_sets.keys().copied());
        shards.map(|shard| shard + 1).fold(self.world.blueprint.spec.shards, u16::max)
    }

    fn node(&self, name: &str) -> Option<Node> {
        let node = self.cache.nodes.get(name.strip_prefix("node")?.parse::<usize>().ok()?)?;
        Some(Node {
            zone: None,
            ready: !node.not_ready,
            cordoned: false,
            out_of_service: node.out_of_service,
        })
    }
}

impl inventory::Objects for Cached<'_> {
    fn stateful_set(&self, shard: u16) -> Result<Option<StatefulSet>, NameConflict> {
        // The real operator checks one that its cache lacks against the API.
        let is_wanted = shard < self.world.blueprint.spec.shards;
        let live = self.world.api.stateful_sets.get(&shard).filter(|_| is_wanted);
        Ok(self.cache.stateful_sets.get(&shard).or(live).map(|set| StatefulSet {
            uid: set.uid.to_string(),
            owned: true,
            size: set.size,
            template: self.world.revision(set.template),
            is_canary: set.fallback.is_some(),
            storage: set.template.persistent.then_some(STORAGE),
            has_old_pvc_metadata: false,
            spare: set.spare,
            revoked_epoch: set.revoked_epoch,
            event: None,
        }))
    }

    fn pod(&self, member: MemberId) -> Option<Pod> {
        let pod = self.cache.pods.get(&member)?;
        let cannot_run = || PodError::Failing {
            container: "valkey".to_owned(),
            message: "it cannot run".to_owned(),
        };
        Some(Pod {
            uid: pod.uid.to_string(),
            owner: pod.owner.map(|uid| uid.to_string()),
            ip: pod.ip,
            node: pod.machine.map(|machine| format!("node{machine}")),
            revision: self.world.revision(pod.recipe),
            mounts_pvc: pod.recipe.persistent,
            marked_for_restart: pod.marked_for_restart,
            refreshed_revision: pod.refreshed_revision.map(|revision| revision.to_string()),
            routing: pod.routing,
            terminating: pod.deleted.is_some(),
            ready: pod.ready,
            node_timeout: node_timeout_for(self.cache.pods.len()),
            container: pod.container,
            error: match pod.machine {
                None => Some(PodError::Unschedulable("no room".to_owned())),
                Some(_) => (!pod.recipe.can_run()).then(cannot_run),
            },
            ..Pod::default()
        })
    }

    fn pvc(&self, member: MemberId) -> Option<Pvc> {
        self.cache.pvcs.get(&member).map(|pvc| Pvc {
            uid: pvc.uid.to_string(),
            bound: pvc.machine.is_some(),
            terminating: pvc.terminating,
            retired: pvc.retired,
            record: pvc.record.map(|known| PrimaryRecord::default().with(known)),
            request: STORAGE,
            ..Pvc::default()
        })
    }

    fn is_budget_spent(&self, _: u16) -> bool {
        false
    }

    fn client_service(&self) -> Option<ClientService> {
        let (version, record) = self.cache.service.clone();
        Some(ClientService { resource_version: version.to_string(), record })
    }
}
