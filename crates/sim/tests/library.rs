//! The topology library's own planners, on the model that the operator is proven on.

#![cfg(test)]

use std::collections::BTreeMap;
use std::net::IpAddr;

use valkey_operator_sim::Keys;
use valkey_operator_sim::valkey::{Network, Progress};
use valkey_topology::{
    Action, Cluster, NodeId, NodeView, OldPrimary, Plan, Problem, Refusal, Version,
};

/// Each is a tick long.
const MOST_ROUNDS: usize = 600;

struct Servers {
    network: Network,
    rng: fastrand::Rng,
    version: Version,
    written: Keys,
    started: u8,
}

impl Servers {
    fn start(&mut self) -> NodeId {
        self.started += 1;
        let ip = IpAddr::from([10, 0, 0, self.started]);
        self.network.start(ip, 0, None, Keys::default());
        let server = self.network.server(ip);
        (server.version, server.user_on) = (self.version, true);
        server.file.id
    }

    fn views(&self) -> Vec<NodeView> {
        self.network.servers.keys().filter_map(|ip| self.network.view(*ip)).collect()
    }

    fn address(&self, id: NodeId) -> IpAddr {
        self.network.servers.values().find(|server| server.file.id == id).unwrap().ip
    }

    fn any_primary(&mut self) -> NodeId {
        let owners: Vec<_> = self.views().into_iter().filter(NodeView::owns_slots).collect();
        owners[self.rng.usize(..owners.len())].id()
    }

    /// Clients write all the while, and one round in four is cut short.
    #[track_caller]
    fn until_done(&mut self, plan: impl Fn(Cluster<'_>) -> Result<Plan, Refusal>) {
        let mut last = Plan::Done;
        for _ in 0..MOST_ROUNDS {
            self.network.tick();
            self.write();
            last = plan(Cluster::new(&self.views())).unwrap();
            match &last {
                Plan::Done => return,
                Plan::Wait(_) => {}
                Plan::Run(actions) => {
                    let count = if self.rng.u8(..4) == 0 {
                        self.rng.usize(..actions.len())
                    } else {
                        actions.len()
                    };
                    let _stops_at_a_failure =
                        actions[..count].iter().all(|action| self.run(action));
                }
            }
        }
        panic!("it does not end: {last}");
    }

    fn run(&mut self, action: &Action) -> bool {
        match action {
            Action::Run { node, operation } => {
                self.network.run(self.address(*node), operation).is_ok()
            }
            Action::MoveKeys(planned) => {
                let (from, to) = (self.address(planned.from), self.address(planned.to));
                let progress = [Progress::Open, Progress::Sent, Progress::Claimed, Progress::Done]
                    [self.rng.usize(..4)];
                let (rest, whole) = (
                    planned.slots.iter().take(8).collect(),
                    planned.slots.iter().skip(8).collect(),
                );
                self.network.move_keys(from, to, &whole, Progress::Done)
                    && self.network.move_keys(from, to, &rest, progress)
            }
            Action::CopyFunctions { .. } => true,
        }
    }

    fn write(&mut self) {
        let now = self.network.now;
        for server in self.network.servers.values_mut().filter(|server| server.takes_writes(now)) {
            let unused = Keys::of_slots(&server.served_slots()) - self.written;
            if let Some(key) = unused.next_from(self.rng.usize(..Keys::CAPACITY)) {
                server.write(key);
                self.written.insert(key);
            }
        }
    }

    #[track_caller]
    fn assert_sound(&self, shards: usize) {
        let views = self.views();
        let cluster = Cluster::new(&views);
        let mut problems = cluster.check();
        problems.retain(|problem| {
            !matches!(
                problem,
                Problem::NoReplicaInSync(_) | Problem::OutOfSync(_) | Problem::Down(_)
            )
        });
        assert_eq!((problems, cluster.owners().count()), (vec![], shards));
        let served = self
            .network
            .servers
            .values()
            .map(|server| server.keys & Keys::of_slots(server.slots()));
        assert_eq!(served.fold(self.written, |lost, keys| lost - keys).count(), 0);
    }
}

#[test]
fn a_cluster_is_created_resharded_and_repaired_and_loses_no_write() {
    for seed in 0..100 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let (shards, version) = (rng.u16(1..=4), Version(rng.u32(8..=9), 0, 0));
        let mut servers = Servers {
            network: Network::new(seed),
            rng,
            version,
            written: Keys::default(),
            started: 0,
        };
        servers.network.gossip_percent = servers.rng.u8(10..=100);
        (0..shards * 2).for_each(|_| _ = servers.start());
        servers.until_done(|cluster| cluster.create(shards));
        servers.assert_sound(shards.into());

        let old = servers.any_primary();
        servers.until_done(|cluster| cluster.fail_over(old, OldPrimary::Alive));
        let (new, its_replica) = (servers.start(), servers.start());
        servers.until_done(|cluster| cluster.rebalance(&BTreeMap::from([(new, 1)])));
        servers.until_done(|cluster| cluster.add_replica(its_replica, Some(new)));
        servers.assert_sound(usize::from(shards) + 1);

        servers.until_done(|cluster| cluster.drain(&[new]));
        for id in [new, its_replica] {
            servers.network.servers.remove(&servers.address(id));
        }
        servers.until_done(|cluster| cluster.repair(&[new, its_replica]));
        servers.assert_sound(shards.into());

        let dead = servers.any_primary();
        servers.network.flush_replicas();
        servers.network.servers.remove(&servers.address(dead));
        servers.until_done(|cluster| cluster.fail_over(dead, OldPrimary::Dead));
        servers.until_done(|cluster| cluster.repair(&[dead]));
        servers.assert_sound(shards.into());
    }
}
