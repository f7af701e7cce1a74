//! The model's true state.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fmt::Display;
use std::net::IpAddr;
use std::sync::Arc;

use valkey_operator_api::Request;
use valkey_operator_contract::MemberId;
use valkey_operator_reconcile::snapshot::PodRevision;
use valkey_operator_resources::{Blueprint, DesiredRevision, InvalidSpec};
use valkey_topology::Position;

use crate::agent::Agent;
use crate::invariants::Ledger;
use crate::kubernetes::Api;
use crate::recipe::Recipe;
use crate::valkey::{Network, NodesFile};
use crate::{Keys, Millis, Rule};

pub const MACHINES: usize = 3;

pub struct World {
    pub rng: fastrand::Rng,
    pub without: Option<Rule>,
    pub blueprint: Arc<Blueprint>,
    pub recipe: Recipe,
    pub desired: Result<DesiredRevision, InvalidSpec>,
    pub revisions: RefCell<BTreeMap<Recipe, PodRevision>>,
    pub requests: BTreeMap<Request, String>,
    /// Whether the Secret says that member 0 is the only one.
    pub single_pod: bool,
    /// How many members it says that each shard has.
    pub members: u8,
    pub network: Network,
    pub machines: [Machine; MACHINES],
    pub api: Api,
    /// What runs or can run on the machines, by pod UID. It can outlive the pod's API object.
    pub sandboxes: BTreeMap<u64, Sandbox>,
    /// By claim UID. A pod with no claim has one under its own UID.
    pub disks: BTreeMap<u64, Disk>,
    pub ledger: Ledger,
    pub story: Vec<String>,
    pub uids: u64,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Machine {
    pub off: bool,
    pub partitioned: bool,
    /// Whether a partition also cuts the kubelet off, and not just the pods.
    pub kubelet_cut: bool,
    /// A policy drops the operator's traffic to its pods.
    pub hidden: bool,
}

impl Machine {
    pub fn kubelet_reports(self) -> bool {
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
    /// What its mounted files say.
    pub single_pod: bool,
    pub has_led: bool,
    /// Once it has been told to stop: whether a fault, and not the operator, is behind that.
    pub doomed: Option<bool>,
}

#[derive(Clone, Debug, Default)]
pub struct Disk {
    pub nodes_file: Option<NodesFile>,
    /// The append-only file on a volume; elsewhere a snapshot that someone once took.
    pub keys: Keys,
    /// What a power cut leaves of the append-only file.
    pub synced_keys: Keys,
    pub damaged: bool,
    pub position: Option<Position>,
    pub complete: bool,
    pub role_unconfirmed: bool,
}

impl World {
    pub fn now(&self) -> Millis {
        self.network.now
    }

    pub fn has(&self, rule: Rule) -> bool {
        self.without != Some(rule)
    }

    pub fn is_persistent(&self, uid: u64) -> bool {
        self.sandboxes[&uid].recipe.persistent
    }

    pub fn new_uid(&mut self) -> u64 {
        self.uids += 1;
        self.uids
    }

    pub fn chance(&mut self, percent: u8) -> bool {
        self.rng.u8(..100) < percent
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
        self.sandboxes[&uid].ip.and_then(|ip| self.network.servers.remove(&ip));
    }

    pub fn kill_container(&mut self, uid: u64) {
        self.kill_server(uid);
        let starts_at = self.now() + self.rng.u64(500..6000);
        let sandbox = self.sandbox(uid);
        (sandbox.agent, sandbox.starts_at) = (None, starts_at);
    }

    /// Valkey writes both files before it answers anyone.
    pub fn write_files(&mut self, uid: u64) {
        let (sandbox, persistent) = (&self.sandboxes[&uid], self.is_persistent(uid));
        let Some(server) = sandbox.ip.and_then(|ip| self.network.servers.get(&ip)) else { return };
        let disk = self.disks.entry(sandbox.disk).or_default();
        if disk.nodes_file.as_ref() != Some(&server.file) {
            disk.nodes_file = Some(server.file.clone());
        }
        if persistent {
            disk.keys = server.keys;
        }
    }

    pub fn rewire(&mut self) {
        let far_side =
            self.sandboxes.values().filter(|sandbox| self.machines[sandbox.machine].partitioned);
        self.network.cut_off = far_side.filter_map(|sandbox| sandbox.ip).collect();
    }
}
