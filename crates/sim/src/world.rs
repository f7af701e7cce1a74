//! The model's true state.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fmt::Display;
use std::net::IpAddr;
use std::sync::Arc;

use fastrand::Rng;
use valkey_operator_agent_core::PersistedState;
use valkey_operator_api::{Request, ValkeyCluster, ValkeyClusterSpec};
use valkey_operator_contract::{MemberId, NodeConfig};
use valkey_operator_reconcile::snapshot::PodRevision;
use valkey_operator_resources::{
    Blueprint, DEFAULT_IMAGE, DesiredRevision, InvalidSpec, OperatorConfig,
};

use crate::agent::Agent;
use crate::clients::Clients;
use crate::invariants::Ledger;
use crate::kubernetes::Api;
use crate::recipe::Recipe;
use crate::valkey::{Network, NodesFile};
use crate::{Cluster, Keys, Millis};

pub const MACHINES: usize = 3;

pub struct World {
    pub rng: Streams,
    /// See [`Scenario::jitter`](crate::Scenario::jitter).
    pub jitter: bool,
    pub blueprint: Arc<Blueprint>,
    pub recipe: Recipe,
    pub desired: Result<DesiredRevision, InvalidSpec>,
    pub revisions: RefCell<BTreeMap<Recipe, PodRevision>>,
    pub requests: BTreeMap<Request, String>,
    /// What the Secret that pods mount says.
    pub secret: Option<Arc<NodeConfig>>,
    pub network: Network,
    pub machines: [Machine; MACHINES],
    pub api: Api,
    /// The API server is away until then.
    pub api_returns: Millis,
    /// Likewise the operator.
    pub operator_returns: Millis,
    /// The operator's process is to freeze for this long, with its next steps in hand.
    pub operator_freeze: Option<Millis>,
    /// The next member of this shard to finish a full sync is to crash.
    pub crashes_after_sync: Option<u16>,
    /// What runs or can run on the machines, by pod UID. It can outlive the pod's API object.
    pub sandboxes: BTreeMap<u64, Sandbox>,
    /// By PVC UID. A pod with no PVC has one under its own UID.
    pub disks: BTreeMap<u64, Disk>,
    pub ledger: Ledger,
    pub clients: Clients,
    pub story: Vec<String>,
    uids: u64,
}

/// Each part draws from its own, so that a change to one leaves the others' luck as it was.
pub struct Streams {
    pub kubernetes: Rng,
    pub operator: Rng,
    pub agents: Rng,
    pub clients: Rng,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Machine {
    pub off: bool,
    pub partitioned: bool,
    /// Whether a partition also cuts the kubelet off, and not just the pods.
    pub kubelet_cut: bool,
    /// A policy drops the operator's traffic to its pods.
    pub hidden: bool,
    /// A policy drops connections to its pods, or from them.
    pub blocks_inbound: bool,
    pub blocks_outbound: bool,
    /// Its kubelet refreshes no mounted file until then.
    pub mounts_resume: Millis,
    /// How long its servers take to load data, and to rewrite an append-only file.
    pub load_time: Millis,
}

impl Machine {
    pub fn is_connected(self) -> bool {
        !(self.off || self.partitioned && self.kubelet_cut)
    }
}

pub struct Sandbox {
    pub member: MemberId,
    pub machine: usize,
    pub disk: u64,
    /// As the kubelet last saw it.
    pub recipe: Recipe,
    pub ip: Option<IpAddr>,
    pub agent: Option<Agent>,
    pub starts_at: Millis,
    pub has_run: bool,
    pub mounted: Arc<NodeConfig>,
    /// The marker that an agent leaves for the next container.
    pub was_primary: bool,
    /// Once it has been told to stop: whether a fault, and not the operator, is behind that.
    pub doomed: Option<bool>,
    /// Whether the kubelet is stopping it by itself. The pod is deleted once it has ended.
    pub is_shut_down: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Disk {
    pub nodes_file: Option<NodesFile>,
    /// On a volume the data is in an append-only file, and elsewhere in a snapshot that someone once took.
    pub has_data_file: bool,
    pub keys: Keys,
    /// What a power cut leaves of the append-only file.
    pub synced_keys: Keys,
    pub damaged: bool,
    /// `agent.json`.
    pub persisted: PersistedState,
}

pub fn chance(rng: &mut Rng, percent: u8) -> bool {
    rng.u8(..100) < percent
}

impl World {
    pub fn new(cluster: Cluster, seed: u64) -> Self {
        let mut spec = ValkeyClusterSpec::default();
        (spec.mode, spec.shards, spec.replicas) = (cluster.mode, cluster.shards, cluster.replicas);
        spec.sentinel = cluster.sentinel.then(Default::default);
        let operator = OperatorConfig {
            cluster_domain: "cluster.local".into(),
            agent_image: "agent".into(),
            default_image: DEFAULT_IMAGE.into(),
            operator_namespace: "operator".into(),
        };
        let blueprint = Blueprint::new(&ValkeyCluster::new("db", spec), operator);
        // The scenario was drawn from the seed itself.
        let mut rng = Rng::with_seed(!seed);
        let mut world = Self {
            network: Network::new(rng.u64(..)),
            rng: Streams {
                kubernetes: rng.fork(),
                operator: rng.fork(),
                agents: rng.fork(),
                clients: rng.fork(),
            },
            jitter: false,
            desired: blueprint.desired_revision(),
            blueprint: Arc::new(blueprint),
            recipe: Recipe {
                major: cluster.valkey,
                persistent: cluster.volumes,
                ..Recipe::default()
            },
            revisions: RefCell::default(),
            requests: BTreeMap::new(),
            secret: None,
            machines: Default::default(),
            api: Api::default(),
            api_returns: 0,
            operator_freeze: None,
            crashes_after_sync: None,
            sandboxes: BTreeMap::new(),
            disks: BTreeMap::new(),
            ledger: Ledger::default(),
            clients: Clients::default(),
            operator_returns: 0,
            story: Vec::new(),
            uids: 0,
        };
        world.apply_spec();
        world.tell(format_args!("{cluster:?}"));
        world
    }

    pub fn now(&self) -> Millis {
        self.network.now
    }

    pub fn is_api_up(&self) -> bool {
        self.now() >= self.api_returns
    }

    pub fn kubelet_reports(&self, machine: usize) -> bool {
        self.is_api_up() && self.machines[machine].is_connected()
    }

    pub fn is_persistent(&self, uid: u64) -> bool {
        self.sandboxes[&uid].recipe.persistent
    }

    pub fn new_uid(&mut self) -> u64 {
        self.uids += 1;
        self.uids
    }

    pub fn tell(&mut self, line: impl Display) {
        let line = format!("s {line}");
        if !self.story.last().is_some_and(|last| last.ends_with(&line)) {
            self.story.push(format!("{:7.2}{line}", self.now() as f64 / 1000.0));
        }
    }

    pub fn sandbox(&mut self, uid: u64) -> &mut Sandbox {
        self.sandboxes.get_mut(&uid).expect("a sandbox")
    }

    pub fn disk_of(&mut self, uid: u64) -> &mut Disk {
        self.disks.entry(self.sandboxes[&uid].disk).or_default()
    }

    /// Ends a pod's server at once.
    pub fn kill_server(&mut self, uid: u64) {
        self.write_files(uid);
        let sandbox = &self.sandboxes[&uid];
        if let Some(ip) = sandbox.ip {
            self.network.kill(ip, !self.machines[sandbox.machine].off);
        }
    }

    pub fn kill_container(&mut self, uid: u64) {
        self.kill_server(uid);
        let starts_at = self.now() + self.rng.kubernetes.u64(500..6000);
        let sandbox = self.sandbox(uid);
        (sandbox.agent, sandbox.starts_at) = (None, starts_at);
    }

    /// Valkey writes both files before it answers anyone, and flushes the append-only file every second.
    pub fn write_files(&mut self, uid: u64) {
        let (sandbox, now) = (&self.sandboxes[&uid], self.now());
        let Some(server) = sandbox.ip.and_then(|ip| self.network.servers.get(&ip)) else { return };
        let disk = self.disks.entry(sandbox.disk).or_default();
        if !server.standalone && disk.nodes_file.as_ref() != Some(&server.file) {
            disk.nodes_file = Some(server.file.clone());
        }
        if server.appends(now) {
            (disk.has_data_file, disk.keys) = (true, server.keys);
            if now.is_multiple_of(1000) || now == server.rewriting_until {
                disk.synced_keys = server.keys;
            }
        }
    }

    /// Tells the network where each address is.
    pub fn rewire(&mut self) {
        let on = |is_so: fn(&Machine) -> bool| {
            let there =
                self.sandboxes.values().filter(|sandbox| is_so(&self.machines[sandbox.machine]));
            there.filter_map(|sandbox| sandbox.ip).collect()
        };
        (self.network.cut_off, self.network.no_inbound, self.network.no_outbound) = (
            on(|machine| machine.partitioned),
            on(|machine| machine.blocks_inbound),
            on(|machine| machine.blocks_outbound),
        );
    }
}
