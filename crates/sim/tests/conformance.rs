//! Plays the same acts on the model and on real servers of each version, and compares the outcomes.
#![cfg(test)]

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use valkey_operator_client::{Access, Limits, Node, move_keys};
use valkey_operator_sim::Keys;
use valkey_operator_sim::valkey::{Network, NodesFile, Progress};
use valkey_operator_test_servers::{BUS_PORT, PORT, Server, Subnet, with_each_version};
use valkey_topology::{Failover, NodeId, NodeView, Operation, Slot, SlotSet};

/// Long enough for an election, so that "nothing happens" is compared too.
const STEADY: Duration = Duration::from_secs(4);
const TIMEOUT: Duration = Duration::from_secs(60);

/// What is compared, for each node.
#[derive(Debug, PartialEq)]
struct Outcome {
    follows: Option<u8>,
    slots: String,
    keys: u64,
    linked: bool,
    has_synced: bool,
    serves: bool,
    peers: usize,
}

/// A node of the model and its real twin, known by one number.
struct Twin {
    ip: IpAddr,
    user: u16,
    file: Option<NodesFile>,
    server: Server,
    /// In the model, and in reality.
    ids: [NodeId; 2],
}

struct Twins<'a> {
    program: &'a Path,
    subnet: Subnet,
    runtime: tokio::runtime::Runtime,
    model: Network,
    twins: BTreeMap<u8, Twin>,
    writes: usize,
    /// Valkey 8.0 never suspects a node whose address another has taken. The model does, as 9.x does.
    has_reused_address: bool,
}

impl Twins<'_> {
    fn real<T>(
        &self,
        node: u8,
        call: impl AsyncFn(&Node) -> Result<T, valkey_operator_client::Error>,
    ) -> Result<T> {
        let address = SocketAddr::new(self.twins[&node].ip, PORT);
        Ok(self.runtime.block_on(async {
            call(&Node::connect(address, &Access::default(), TIMEOUT).await?).await
        })?)
    }

    /// Starts a node with no data, at the address of `host`. One that ran before keeps its ID.
    fn start(&mut self, node: u8, host: u8, user: u16, serves_replicas: bool) -> Result<()> {
        self.kill(node);
        self.has_reused_address |= node != host;
        let ip = self.subnet.host(host);
        let (file, mut server) = match self.twins.remove(&node) {
            Some(twin) => (twin.file, twin.server),
            None => (None, Server::new(self.program)?),
        };
        let state = if serves_replicas { "on" } else { "off" };
        server.start(ip, &format!("user r{user} {state} >pw +ping +psync +replconf\nprimaryuser r{user}\nprimaryauth pw\nrepl-ping-replica-period 1\nmin-replicas-max-lag 2"))?;
        self.model.start(ip, user, file, Keys::default());
        let modelled = self.model.servers.get_mut(&ip).unwrap();
        modelled.user_on = serves_replicas;
        modelled.configure(&[("min-replicas-max-lag", "2".to_owned())].into(), 0);
        let id = self.model.servers[&ip].file.id;
        self.twins.insert(node, Twin { ip, user, file: None, server, ids: [id, id] });
        let real = self.real(node, async |node| node.observe().await)?;
        self.twins.entry(node).and_modify(|twin| twin.ids[1] = real.id());
        self.model.servers.entry(ip).and_modify(|server| server.version = real.info.version);
        Ok(())
    }

    fn restart(&mut self, node: u8, serves_replicas: bool) -> Result<()> {
        self.start(node, node, self.twins[&node].user, serves_replicas)
    }

    fn kill(&mut self, node: u8) {
        if let Some(twin) = self.twins.get_mut(&node).filter(|twin| twin.file.is_none()) {
            twin.server.kill();
            twin.file = self.model.servers.remove(&twin.ip).map(|server| server.file);
        }
    }

    /// Both must accept the operation, or both refuse it. Says which.
    fn run(
        &mut self,
        node: u8,
        operation: impl Fn(&dyn Fn(u8) -> NodeId) -> Operation,
    ) -> Result<bool> {
        let [modelled, real] = [0, 1].map(|side| operation(&|other| self.twins[&other].ids[side]));
        let (expected, found) = (
            self.model.run(self.twins[&node].ip, &modelled),
            self.real(node, async |node| node.run(&real).await),
        );
        ensure!(
            expected.is_ok() == found.is_ok(),
            "{real} on {node}: the model says {expected:?}, and Valkey {found:?}"
        );
        Ok(expected.is_ok())
    }

    fn fail_over(&mut self, node: u8, how: Failover) -> Result<bool> {
        self.run(node, |_| Operation::Failover(how))
    }

    fn meet(&mut self, node: u8, other: u8) -> Result<bool> {
        let ip = self.twins[&other].ip;
        self.run(node, |_| Operation::Meet { ip, port: PORT, bus_port: BUS_PORT })
    }

    fn move_keys(&mut self, from: u8, to: u8, slots: &SlotSet) -> Result<()> {
        let target = self.twins[&to].ip;
        ensure!(self.model.move_keys(self.twins[&from].ip, target, slots, Progress::Done));
        self.real(from, async |source| {
            let target =
                Node::connect(SocketAddr::new(target, PORT), &Access::default(), TIMEOUT).await?;
            move_keys(source, &target, slots, Limits { budget: TIMEOUT, stall: TIMEOUT })
                .await
                .map(drop)
        })
    }

    /// Writes to the first slot.
    fn write(&mut self, node: u8) -> Result<bool> {
        let tag = (0..)
            .map(|tag| format!("{{{tag}}}"))
            .find(|tag| Slot::of_key(tag.as_bytes()).number() == 0)
            .unwrap();
        let (key, now) = (format!("{tag}{}", self.writes), self.model.now);
        let server = self.model.servers.get_mut(&self.twins[&node].ip).unwrap();
        let expected = server.takes_writes(now);
        if expected {
            server.write(self.writes);
        }
        let found = self.real(node, async |node| node.call("SET", [key.as_str(), "1"]).await);
        self.writes += 1;
        ensure!(
            expected == found.is_ok(),
            "a write to {node}: the model says {expected}, and Valkey {found:?}"
        );
        Ok(expected)
    }

    fn outcomes(
        &self,
        side: usize,
        view: impl Fn(u8) -> Result<NodeView>,
    ) -> Result<BTreeMap<u8, Outcome>> {
        let outcome = |view: NodeView| Outcome {
            follows: self
                .twins
                .iter()
                .find(|(_, twin)| Some(twin.ids[side]) == view.follows())
                .map(|(node, _)| *node),
            slots: view.myself().slots.to_string(),
            keys: view.info.keys,
            linked: view.info.is_linked_replica(),
            has_synced: view.info.is_synced_replica(),
            serves: view.info.cluster_ok && !self.has_reused_address,
            peers: view.nodes.peers().count(),
        };
        self.twins
            .iter()
            .filter(|(_, twin)| twin.file.is_none())
            .map(|(&node, _)| Ok((node, outcome(view(node)?))))
            .collect()
    }

    /// Lets the model come to rest. Reality must reach the same state and stay in it for `steady`.
    fn agree_for(&mut self, steady: Duration) -> Result<BTreeMap<u8, Outcome>> {
        (0..60).for_each(|_| self.model.tick());
        let expected = self.outcomes(0, |node| {
            Ok(self.model.servers[&self.twins[&node].ip].view(self.model.now))
        })?;
        let (began, mut same_since) = (Instant::now(), None);
        loop {
            let found =
                self.outcomes(1, |node| self.real(node, async |node| node.observe().await))?;
            same_since = (found == expected).then(|| same_since.unwrap_or_else(Instant::now));
            if same_since.is_some_and(|since| since.elapsed() >= steady) {
                return Ok(expected);
            }
            ensure!(
                began.elapsed() < TIMEOUT,
                "the model says {expected:#?}\nand Valkey {found:#?}"
            );
            std::thread::sleep(Duration::from_millis(250));
        }
    }

    fn agree(&mut self) -> Result<BTreeMap<u8, Outcome>> {
        self.agree_for(STEADY)
    }
}

const REPLICA: u8 = 9;

/// Nodes 0 and up are primaries. `REPLICA` follows node 0, which has one key.
fn scenario(shards: u8, acts: impl Fn(&mut Twins) -> Result<()> + Sync) -> Result<()> {
    with_each_version(|program| {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let mut twins = Twins {
            program,
            subnet: Subnet::unused(),
            runtime,
            model: Network::new(0),
            twins: BTreeMap::new(),
            writes: 0,
            has_reused_address: false,
        };
        twins.start(REPLICA, REPLICA, 0, true)?;
        for node in 0..shards {
            twins.start(node, node, node.into(), true)?;
            twins.run(node, |_| Operation::SetEpoch(u64::from(node) + 1))?;
            twins.run(node, |_| Operation::AddSlots(SlotSet::share(node.into(), shards.into())))?;
        }
        for (node, other) in
            (0..shards).flat_map(|node| (0..node).chain([REPLICA]).map(move |other| (node, other)))
        {
            twins.meet(node, other)?;
        }
        twins.agree_for(Duration::from_secs(1))?;
        twins.run(REPLICA, |id| Operation::Replicate(id(0)))?;
        assert!(twins.write(0)?);
        twins.agree_for(Duration::from_secs(2))?;
        acts(&mut twins)
    })
}

#[test]
#[ignore = "needs valkey-server: run `cargo xtask test`"]
fn refusals_and_a_coordinated_failover() -> Result<()> {
    scenario(2, |twins| {
        let accepted = [
            twins.run(1, |_| Operation::SetEpoch(9))?,
            twins.run(1, |_| Operation::AddSlots(SlotSet::all()))?,
            twins.run(1, |id| Operation::Replicate(id(0)))?,
            twins.run(REPLICA, |id| Operation::Forget(id(0)))?,
            twins.fail_over(1, Failover::Takeover)?,
            twins.write(REPLICA)?,
        ];
        assert_eq!(accepted, [false; 6]);
        twins.fail_over(REPLICA, Failover::Coordinated)?;
        assert_eq!(twins.agree()?[&0].follows, Some(REPLICA));
        assert!(twins.write(REPLICA)? && !twins.write(0)?);
        Ok(())
    })
}

#[test]
#[ignore = "needs valkey-server: run `cargo xtask test`"]
fn an_empty_primary_wipes_its_replica_unless_it_refuses_to_feed() -> Result<()> {
    scenario(1, |twins| {
        twins.restart(0, false)?;
        assert_eq!(twins.agree()?[&REPLICA].keys, 1);
        twins.restart(0, true)?;
        assert_eq!(twins.agree()?[&REPLICA].keys, 0);
        Ok(())
    })
}

#[test]
#[ignore = "needs valkey-server: run `cargo xtask test`"]
fn three_shards_elect_a_synced_replica_and_never_an_empty_one() -> Result<()> {
    scenario(3, |twins| {
        twins.kill(0);
        assert_eq!(twins.agree()?[&REPLICA].follows, None);
        twins.restart(0, false)?;
        assert_eq!(twins.agree()?[&0].keys, 1);

        twins.kill(REPLICA);
        twins.restart(0, true)?;
        assert_eq!(twins.agree_for(2 * STEADY)?[&0].follows, Some(REPLICA));
        twins.fail_over(0, Failover::Force)?;
        assert_eq!(twins.agree()?[&0].follows, None);
        Ok(())
    })
}

#[test]
#[ignore = "needs valkey-server: run `cargo xtask test`"]
fn two_shards_stop_until_a_takeover() -> Result<()> {
    scenario(2, |twins| {
        twins.kill(0);
        assert!(!twins.agree()?[&1].serves);
        twins.fail_over(REPLICA, Failover::Force)?;
        assert_eq!(twins.agree()?[&REPLICA].follows, Some(0));
        twins.fail_over(REPLICA, Failover::Takeover)?;
        assert!(twins.agree()?[&1].serves && twins.write(REPLICA)?);
        Ok(())
    })
}

#[test]
#[ignore = "needs valkey-server: run `cargo xtask test`"]
fn a_fenced_primary_stops_without_its_replica() -> Result<()> {
    scenario(1, |twins| {
        twins.real(0, async |node| node.configure(&[("min-replicas-to-write", "1")]).await)?;
        twins.model.servers.entry(twins.twins[&0].ip).and_modify(|server| server.min_replicas = 1);
        assert!(twins.write(0)?);
        twins.agree_for(Duration::ZERO)?;
        twins.kill(REPLICA);
        twins.agree()?;
        assert!(!twins.write(0)?);
        Ok(())
    })
}

#[test]
#[ignore = "needs valkey-server: run `cargo xtask test`"]
fn a_newcomer_reclaims_the_slots_of_a_lost_shard() -> Result<()> {
    scenario(3, |twins| {
        twins.kill(REPLICA);
        twins.kill(0);
        twins.agree()?;
        for (node, dead) in [(1, 0), (2, 0), (1, REPLICA), (2, REPLICA)] {
            assert!(twins.run(node, |id| Operation::Forget(id(dead)))?);
        }
        twins.start(5, 5, 0, true)?;
        twins.meet(5, 1)?;
        twins.agree()?;
        twins.run(5, |_| Operation::BumpEpoch)?;
        twins.run(5, |_| Operation::AddSlots(SlotSet::share(0, 3)))?;
        twins.agree()?;
        assert!(twins.write(5)?);
        Ok(())
    })
}

#[test]
#[ignore = "needs valkey-server: run `cargo xtask test`"]
fn a_replica_copies_whoever_takes_its_primarys_address_and_lets_it_in() -> Result<()> {
    scenario(2, |twins| {
        twins.kill(0);
        twins.start(5, 0, 7, true)?;
        assert_eq!(twins.agree()?[&REPLICA].keys, 1);
        twins.start(5, 0, 0, true)?;
        assert_eq!(twins.agree()?[&REPLICA].keys, 0);
        Ok(())
    })
}

#[test]
#[ignore = "needs valkey-server: run `cargo xtask test`"]
fn a_moved_slot_stays_moved_through_a_failover_of_either_end() -> Result<()> {
    scenario(3, |twins| {
        let slots = SlotSet::share(0, 1024);
        twins.move_keys(0, 1, &slots)?;
        twins.agree_for(Duration::from_secs(1))?;
        twins.fail_over(REPLICA, Failover::Coordinated)?;
        let outcomes = twins.agree()?;
        assert_eq!([0, REPLICA, 1].map(|node| outcomes[&node].keys), [0, 0, 1]);

        twins.move_keys(1, REPLICA, &slots)?;
        twins.agree_for(Duration::from_secs(1))?;
        twins.kill(REPLICA);
        let outcomes = twins.agree()?;
        assert_eq!((outcomes[&0].follows, outcomes[&0].keys), (None, 1));
        Ok(())
    })
}
