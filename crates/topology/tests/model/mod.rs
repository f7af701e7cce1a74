// Servers whose every command succeeds and whose gossip takes no time. Tests, examples and the
// benchmark share it.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr};

use valkey_topology::{
    Action, Address, Cluster, ClusterNodes, Info, Liveness, NodeEntry, NodeId, NodeView, Operation,
    Plan, Refusal, Role, SlotSet, Upstream, Version,
};

pub fn id(number: usize) -> NodeId {
    format!("{number:08x}").repeat(5).parse().expect("forty digits")
}

#[derive(Clone, Debug)]
pub struct Server {
    pub entry: NodeEntry,
    pub version: Version,
    pub running: bool,
    /// Servers in one circle know each other.
    pub circle: usize,
}

#[derive(Clone, Debug, Default)]
pub struct Model {
    pub servers: Vec<Server>,
}

impl Model {
    pub fn blank(count: usize) -> Self {
        let mut model = Self::default();
        for _ in 0..count {
            model.start();
        }
        model
    }

    /// The primaries come first, and server `n` is in shard `n % shards`.
    pub fn formed(shards: usize, replicas: usize) -> Self {
        let mut model = Self::blank(shards * (1 + replicas));
        for (number, server) in model.servers.iter_mut().enumerate() {
            (server.circle, server.entry.epoch) = (0, (number % shards) as u64 + 1);
            if number < shards {
                server.entry.slots = SlotSet::share(number as u16, shards as u16);
            } else {
                server.entry.role = Role::Replica(Some(id(number % shards)));
            }
        }
        model
    }

    pub fn start(&mut self) -> NodeId {
        let number = self.servers.len();
        let ip = Ipv4Addr::from_bits(0x0a00_0001 + number as u32).into();
        let entry = NodeEntry {
            id: id(number),
            address: Address { ip: Some(ip), port: 6379, bus_port: 16379, hostname: None },
            role: Role::Primary,
            liveness: Liveness::Alive,
            connected: true,
            answered_ms: 1,
            epoch: 0,
            slots: SlotSet::default(),
            open_slots: Vec::new(),
        };
        self.servers.push(Server {
            entry,
            version: Version(9, 1, 0),
            running: true,
            circle: number,
        });
        id(number)
    }

    pub fn on_one_ip(mut self) -> Self {
        for (server, port) in self.servers.iter_mut().zip(7000..) {
            let ip = Some(Ipv4Addr::LOCALHOST.into());
            server.entry.address = Address { ip, port, bus_port: port + 10000, hostname: None };
        }
        self
    }

    pub fn stop(&mut self, id: NodeId) {
        let server = self.server(id);
        (server.running, server.entry.liveness) = (false, Liveness::Failed);
    }

    pub fn server(&mut self, id: NodeId) -> &mut Server {
        self.servers.iter_mut().find(|server| server.entry.id == id).expect("a known ID")
    }

    pub fn views(&self) -> Vec<NodeView> {
        let template: Info = "valkey_version:9.1.0\nrun_id:r\nmaster_replid:h\ncluster_state:ok"
            .parse()
            .expect("the required fields");
        let view = |server: &Server| {
            let peers = self
                .servers
                .iter()
                .filter(|other| other.circle == server.circle && other.entry.id != server.entry.id)
                .map(|other| NodeEntry { open_slots: Vec::new(), ..other.entry.clone() });
            let mut info = template.clone();
            (info.version, info.current_epoch) = (server.version, self.epoch());
            let linked = Upstream { linked: true, has_synced: true, ..Upstream::default() };
            info.upstream = server.entry.follows().map(|_| linked);
            let ip: IpAddr = server.entry.address.ip.expect("an IP");
            NodeView::new(ip, info, ClusterNodes::new(server.entry.clone(), peers.collect()))
        };
        self.servers.iter().filter(|server| server.running).map(view).collect()
    }

    /// Plans and runs until it is done, and returns every action.
    pub fn converge(
        &mut self,
        planner: impl Fn(Cluster<'_>) -> Result<Plan, Refusal>,
    ) -> Result<Vec<Action>, Refusal> {
        let mut actions = Vec::new();
        for _ in 0..10 {
            match planner(Cluster::new(&self.views()))? {
                Plan::Done => return Ok(actions),
                Plan::Wait(wait) => panic!("nothing here takes time, but: {wait}"),
                plan => {
                    self.run(&plan);
                    actions.extend_from_slice(plan.actions());
                }
            }
        }
        panic!("not done after {actions:#?}")
    }

    pub fn run(&mut self, plan: &Plan) {
        for action in plan.actions() {
            match action {
                Action::Run { node, operation } => self.operate(*node, operation),
                Action::MoveKeys(keys) => self.transfer(keys.from, keys.to, &keys.slots),
                Action::CopyFunctions { .. } => {}
            }
        }
    }

    pub fn sizes(&self) -> BTreeMap<NodeId, usize> {
        let owners = self.servers.iter().filter(|server| server.entry.owns_slots());
        owners.map(|server| (server.entry.id, server.entry.slots.len())).collect()
    }

    fn epoch(&self) -> u64 {
        self.servers.iter().map(|server| server.entry.epoch).max().unwrap_or_default()
    }

    fn operate(&mut self, node: NodeId, operation: &Operation) {
        match operation {
            Operation::SetEpoch(epoch) => self.server(node).entry.epoch = *epoch,
            Operation::BumpEpoch => self.server(node).entry.epoch = self.epoch() + 1,
            Operation::AddSlots(slots) => self.transfer(node, node, slots),
            Operation::Meet { ip, bus_port, .. } => {
                let is_there = |server: &&Server| {
                    (server.entry.address.ip, server.entry.address.bus_port)
                        == (Some(*ip), *bus_port)
                };
                let theirs = self.servers.iter().find(is_there).expect("a server there").circle;
                let ours = self.server(node).circle;
                for server in self.servers.iter_mut().filter(|server| server.circle == theirs) {
                    server.circle = ours;
                }
            }
            Operation::Replicate(primary) => {
                self.server(node).entry.role = Role::Replica(Some(*primary));
            }
            Operation::Failover(_) => self.promote(node),
            Operation::Forget(gone) => self.servers.retain(|server| server.entry.id != *gone),
            Operation::Migrate { slots, to } => self.transfer(node, *to, slots),
            Operation::CancelMigrations | Operation::DropSlots(_) => {}
            Operation::Stabilize(slot) => {
                self.server(node).entry.open_slots.retain(|open| open.slot() != *slot);
            }
        }
    }

    fn transfer(&mut self, from: NodeId, to: NodeId, slots: &SlotSet) {
        for (node, change) in [(from, SlotSet::difference as fn(&_, &_) -> _), (to, SlotSet::union)]
        {
            let entry = &mut self.server(node).entry;
            entry.slots = change(&entry.slots, slots);
            entry.open_slots.retain(|open| !slots.contains(open.slot()));
        }
    }

    fn promote(&mut self, candidate: NodeId) {
        let old = self.server(candidate).entry.follows().expect("a replica");
        let slots = std::mem::take(&mut self.server(old).entry.slots);
        for Server { entry, running, .. } in &mut self.servers {
            if *running && (entry.id == old || entry.follows() == Some(old)) {
                entry.role = Role::Replica(Some(candidate));
            }
        }
        let epoch = self.epoch() + 1;
        let entry = &mut self.server(candidate).entry;
        (entry.role, entry.slots, entry.epoch) = (Role::Primary, slots, epoch);
    }
}
