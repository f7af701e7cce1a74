//! Creates and reshards a cluster of plain `valkey-server` processes on 127.0.0.1.
//!
//! ```sh
//! cargo run -p valkey-operator-client --example reshard -- /path/to/valkey-server
//! ```

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use futures::future::try_join_all;
use tempfile::TempDir;
use valkey_operator_client::{Access, Error, Limits, Node, RunError, run_plan};
use valkey_topology::{Action, Cluster, NodeId, NodeView, OldPrimary, Place, Plan, Refusal, Slot};

const KEYS: u32 = 2000;
const ZONES: [&str; 3] = ["east", "north", "west"];
const LIBRARY: &str = "#!lua name=tools\nredis.register_function('seven', function() return 7 end)";
const TIMEOUT: Duration = Duration::from_secs(20);
const DEADLINE: Duration = Duration::from_secs(120);
const LIMITS: Limits = Limits { budget: Duration::from_secs(5), stall: Duration::from_secs(2) };

#[tokio::main]
async fn main() -> Result<()> {
    let program = std::env::args_os().nth(1).unwrap_or_else(|| "valkey-server".into());
    reshard(Path::new(&program)).await
}

pub async fn reshard(program: &Path) -> Result<()> {
    let mut fleet = Fleet { program: program.to_owned(), ..Fleet::default() };
    for zone in ZONES.repeat(2) {
        fleet.start(zone).await?;
    }
    fleet.converge("create three shards", |cluster| cluster.create(3)).await?;
    let views = fleet.observe().await?;
    for primary in Cluster::new(&views).owners() {
        fleet.nodes[&primary.id()].call("FUNCTION", ["LOAD", LIBRARY]).await?;
    }
    for key in keys() {
        fleet.owner(&views, &key)?.call("SET", [&key, &key]).await?;
    }
    fleet.verify(3).await?;

    let (first, second) = (fleet.start(ZONES[0]).await?, fleet.start(ZONES[1]).await?);
    let weights = [(first, 1)].into();
    fleet.converge("add a shard", |cluster| cluster.rebalance(&weights)).await?;
    fleet.converge("give it a replica", |cluster| cluster.add_replica(second, None)).await?;
    fleet.verify(4).await?;

    fleet.converge("fail it over", |cluster| cluster.fail_over(first, OldPrimary::Alive)).await?;
    fleet.converge("drain it", |cluster| cluster.drain(&[second])).await?;
    fleet.stop(first);
    fleet.stop(second);
    fleet.converge("forget it", |cluster| cluster.repair(&[first, second])).await?;
    fleet.verify(3).await?;

    let views = fleet.observe().await?;
    let dead = Cluster::new(&views).owners().next().context("no primary")?.id();
    fleet.stop(dead);
    fleet.converge("replace a dead primary", |all| all.fail_over(dead, OldPrimary::Dead)).await?;
    fleet.converge("forget it", |cluster| cluster.repair(&[dead])).await?;
    let spare = fleet.start(&fleet.places[&dead].zone.clone()).await?;
    fleet.converge("restore its copy", |cluster| cluster.add_replica(spare, None)).await?;
    fleet.verify(3).await
}

fn keys() -> impl Iterator<Item = String> {
    (0..KEYS).map(|number| format!("key:{number}"))
}

/// A move gives up on a target or a replica that is slow for 2 s. The next plan goes on from there.
fn is_temporary(error: &RunError) -> bool {
    matches!(error, RunError::Failed { error: Error::Server(reply), .. }
        if reply.starts_with("NOREPLICAS") || reply.starts_with("IOERR"))
}

#[derive(Default)]
struct Fleet {
    program: PathBuf,
    nodes: BTreeMap<NodeId, Node>,
    places: BTreeMap<NodeId, Place>,
    servers: BTreeMap<NodeId, Server>,
}

impl Fleet {
    /// The loop that every planner needs: observe, plan, run.
    async fn converge(
        &self,
        goal: &str,
        planner: impl Fn(Cluster<'_>) -> Result<Plan, Refusal>,
    ) -> Result<()> {
        println!("\n== {goal}");
        let (mut deadline, mut last) = (Instant::now() + DEADLINE, None);
        loop {
            let views = self.observe().await?;
            let plan =
                planner(Cluster::new(&views).placed(&self.places)).context(goal.to_owned())?;
            if last.as_ref() != Some(&plan) {
                println!("{plan}");
                // Key by key, a move takes many rounds, and each has fewer slots left.
                if matches!(plan.actions(), [Action::MoveKeys(_), ..]) {
                    deadline = Instant::now() + DEADLINE;
                }
            }
            if plan == Plan::Done {
                return Ok(());
            }
            ensure!(Instant::now() < deadline, "could not {goal} in time; {plan}");
            match run_plan(&plan, &self.nodes, LIMITS).await {
                Err(error) if is_temporary(&error) => println!("{error}"),
                outcome => outcome.context(goal.to_owned())?,
            }
            last = Some(plan);
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }

    async fn observe(&self) -> Result<Vec<NodeView>> {
        Ok(try_join_all(self.nodes.values().map(Node::observe_with_migrations)).await?)
    }

    async fn verify(&self, shards: usize) -> Result<()> {
        let views = self.observe().await?;
        let cluster = Cluster::new(&views).placed(&self.places);
        if let Some(problem) = cluster.check().first() {
            bail!("the cluster is not healthy: {problem}");
        }
        for primary in cluster.owners() {
            let size = primary.myself().slots.len();
            ensure!(
                size.abs_diff(usize::from(Slot::COUNT) / shards) <= 1,
                "a shard has {size} slots"
            );
            self.nodes[&primary.id()].call("FCALL", ["seven", "0"]).await?;
        }
        for key in keys() {
            ensure!(self.owner(&views, &key)?.call("GET", [&key]).await? == key, "{key} is lost");
        }
        println!("{shards} even and healthy shards have all {KEYS} keys");
        Ok(())
    }

    fn owner(&self, views: &[NodeView], key: &str) -> Result<&Node> {
        let slot = Slot::of_key(key.as_bytes());
        let owner = views.iter().find(|view| view.myself().slots.contains(slot));
        Ok(&self.nodes[&owner.with_context(|| format!("slot {slot} has no owner"))?.id()])
    }

    async fn start(&mut self, zone: &str) -> Result<NodeId> {
        let (server, node) = Server::start(&self.program).await?;
        let id = node.observe().await?.id();
        // The places are made up, to show how they steer the plans.
        self.places.insert(id, Place { zone: zone.to_owned(), host: format!("{id:.8}") });
        self.nodes.insert(id, node);
        self.servers.insert(id, server);
        Ok(id)
    }

    fn stop(&mut self, id: NodeId) {
        self.nodes.remove(&id);
        self.servers.remove(&id);
    }
}

/// A process that ends when this is dropped.
struct Server {
    process: Child,
    folder: TempDir,
}

impl Server {
    async fn start(program: &Path) -> Result<(Self, Node)> {
        let listen = || TcpListener::bind((Ipv4Addr::LOCALHOST, 0));
        let (client, bus) = (listen()?, listen()?);
        let (address, bus_port) = (client.local_addr()?, bus.local_addr()?.port());
        let folder = TempDir::new()?;
        let mut command = Command::new(program);
        command
            .args(["--bind", "127.0.0.1", "--port", &address.port().to_string()])
            .args(["--cluster-enabled", "yes", "--cluster-port", &bus_port.to_string()])
            .args(["--cluster-node-timeout", "3000", "--cluster-allow-replica-migration", "no"])
            .args(["--save", "", "--repl-diskless-sync-delay", "0", "--logfile", "log", "--dir"])
            .arg(folder.path())
            .stdout(Stdio::null());
        drop((client, bus));
        let process =
            command.spawn().with_context(|| format!("cannot run {}", program.display()))?;
        let (mut server, deadline) = (Self { process, folder }, Instant::now() + TIMEOUT);
        loop {
            if let Ok(node) = Node::connect(address, &Access::default(), TIMEOUT).await {
                return Ok((server, node));
            }
            if server.process.try_wait()?.is_some() || Instant::now() > deadline {
                let log = std::fs::read_to_string(server.folder.path().join("log"));
                bail!("the server at {address} did not start\n{}", log.unwrap_or_default());
            }
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _gone_already = self.process.kill().and_then(|()| self.process.wait());
    }
}
