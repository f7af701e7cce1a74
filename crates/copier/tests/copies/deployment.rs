//! Real servers in each of the shapes that a source or a target has.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use valkey_operator_contract::{Source, SourceSentinel};
use valkey_operator_copier::{Outside, Servers};
use valkey_operator_test_servers::{BUS_PORT, Server, Subnet};
use valkey_operator_wire::{Connection, Reply, words};
use valkey_topology::{Endpoint, Slot, SlotSet};

pub const PASSWORD: &str = "marker-password";
pub const TARGET: &str = "import-mode yes";

/// From the oldest to the newest.
pub fn programs(variable: &str) -> Vec<PathBuf> {
    let list = std::env::var_os(variable)
        .unwrap_or_else(|| panic!("{variable} is not set: run `cargo xtask test`"));
    std::env::split_paths(&list).collect()
}

pub fn valkey() -> PathBuf {
    programs("VALKEY_SERVERS").pop().unwrap()
}

pub fn redis() -> PathBuf {
    programs("REDIS_SERVERS").pop().unwrap()
}

pub fn eventually<T>(mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
    let deadline = Instant::now() + Duration::from_secs(90);
    loop {
        match attempt() {
            Err(_) if Instant::now() < deadline => std::thread::sleep(Duration::from_millis(20)),
            outcome => return outcome,
        }
    }
}

pub fn until(mut holds: impl FnMut() -> Result<bool>) -> Result<()> {
    eventually(|| holds()?.then_some(()).context("it did not happen in time"))
}

pub struct Deployment {
    program: PathBuf,
    subnet: Subnet,
    settings: String,
    pub servers: Vec<(Server, SocketAddr)>,
    source: Source,
}

impl Deployment {
    fn new(program: &Path, settings: &str) -> Result<Self> {
        let settings = format!(
            "requirepass {PASSWORD}\nmasterauth {PASSWORD}\nenable-debug-command yes\nrepl-backlog-size 64mb\n{settings}"
        );
        let subnet = Subnet::unused();
        let endpoint =
            Endpoint { host: subnet.host(0).to_string(), port: valkey_operator_test_servers::PORT };
        let password = Some(PASSWORD.to_owned());
        let source =
            Source { endpoint, user: None, password, ca: None, identity: None, sentinel: None };
        let mut deployment =
            Self { program: program.to_owned(), subnet, settings, servers: Vec::new(), source };
        deployment.add_server().map(|_| deployment)
    }

    pub fn single(program: &Path, settings: &str) -> Result<Self> {
        Self::new(program, &format!("cluster-enabled no\n{settings}"))
    }

    pub fn cluster(program: &Path, shards: u16, settings: &str) -> Result<Self> {
        let mut cluster = Self::new(program, settings)?;
        for shard in 0..shards {
            if shard > 0 {
                cluster.add_node()?;
            }
            for (first, last) in SlotSet::share(shard, shards).ranges() {
                cluster.call(shard.into(), &format!("CLUSTER ADDSLOTSRANGE {first} {last}"))?;
            }
        }
        cluster.wait_for_agreement().map(|()| cluster)
    }

    /// A primary, a replica, and the Sentinel that watches them.
    pub fn behind_sentinel(program: &Path) -> Result<Self> {
        let mut all = Self::single(program, "")?;
        let (replica, primary) = (all.add_server()?, all.servers[0].1);
        all.call(replica, &format!("REPLICAOF {} {}", primary.ip(), primary.port()))?;
        all.wait_for_sync(replica)?;
        let mut sentinel = Server::new(program)?;
        let settings = format!(
            "requirepass {PASSWORD}\nsentinel monitor mymaster {} {} 1\nsentinel auth-pass mymaster {PASSWORD}\nsentinel down-after-milliseconds mymaster 3000",
            primary.ip(),
            primary.port()
        );
        let address = sentinel.start_sentinel(all.subnet.host(2), &settings)?;
        all.servers.push((sentinel, address));
        all.source.endpoint.host = address.ip().to_string();
        all.source.sentinel = Some(SourceSentinel { group: "mymaster".into(), password: None });
        until(|| Ok(all.call(2, "SENTINEL REPLICAS mymaster")?.list().len() == 1))?;
        Ok(all)
    }

    fn add_server(&mut self) -> Result<usize> {
        let mut server = Server::new(&self.program)?;
        let address = server.start(self.subnet.host(self.servers.len() as u8), &self.settings)?;
        self.servers.push((server, address));
        Ok(self.servers.len() - 1)
    }

    /// With no data.
    pub fn restart(&mut self, index: usize) -> Result<()> {
        let (server, address) = &mut self.servers[index];
        server.start(address.ip(), &self.settings).map(drop)
    }

    pub fn add_node(&mut self) -> Result<usize> {
        let new = self.add_server()?;
        for (_, other) in &self.servers[..new] {
            self.call(new, &format!("CLUSTER MEET {} {} {BUS_PORT}", other.ip(), other.port()))?;
        }
        Ok(new)
    }

    pub fn add_replica(&mut self, primary: usize) -> Result<usize> {
        let (new, id) = (self.add_node()?, self.id(primary)?);
        eventually(|| self.call(new, &format!("CLUSTER REPLICATE {id}")))?;
        self.wait_for_sync(new)?;
        self.wait_for_agreement().map(|()| new)
    }

    fn wait_for_sync(&self, replica: usize) -> Result<()> {
        until(|| Ok(self.call(replica, "INFO")?.text().contains("master_link_status:up")))
    }

    pub fn wait_for_agreement(&self) -> Result<()> {
        let count = format!("cluster_known_nodes:{}", self.servers.len());
        let check = |index| {
            let info = self.call(index, "CLUSTER INFO")?.text();
            ensure!(
                ["cluster_state:ok", "cluster_slots_ok:16384", &count]
                    .iter()
                    .all(|it| info.contains(it))
            );
            ensure!(!self.call(index, "CLUSTER NODES")?.text().contains("handshake"));
            Ok(())
        };
        eventually(|| (0..self.servers.len()).try_for_each(check))
    }

    fn id(&self, index: usize) -> Result<String> {
        Ok(self.call(index, "CLUSTER MYID")?.text())
    }

    /// As `redis-cli --cluster reshard` does it.
    pub fn move_slots(&self, slots: &SlotSet, from: usize, to: usize) -> Result<()> {
        let (ids, address) = ([self.id(from)?, self.id(to)?], self.servers[to].1);
        let (mut from, mut to) = (self.connect(from)?, self.connect(to)?);
        for slot in slots.iter().map(|slot| slot.to_string()) {
            to.call(&["CLUSTER", "SETSLOT", &slot, "IMPORTING", &ids[0]])?;
            from.call(&["CLUSTER", "SETSLOT", &slot, "MIGRATING", &ids[1]])?;
            while let [key, ..] = from.call(&["CLUSTER", "GETKEYSINSLOT", &slot, "1"])?.list() {
                let (ip, port) = (address.ip().to_string(), address.port().to_string());
                from.call(&words![
                    "MIGRATE",
                    ip,
                    port,
                    key.bytes(),
                    "0",
                    "5000",
                    "AUTH",
                    PASSWORD
                ])?;
            }
            to.call(&["CLUSTER", "SETSLOT", &slot, "NODE", &ids[1]])?;
            from.call(&["CLUSTER", "SETSLOT", &slot, "NODE", &ids[1]])?;
        }
        Ok(())
    }

    /// For those who connect from now on.
    pub fn enter_by(&mut self, index: usize) {
        self.source.endpoint.host = self.servers[index].1.ip().to_string();
    }

    pub fn outside(&self) -> Outside {
        let source = self.source.clone();
        Outside::new(move || Ok((source.clone(), None)))
    }

    pub fn connect(&self, index: usize) -> Result<Connection> {
        let address = self.servers[index].1;
        self.outside().connect(&Endpoint { host: address.ip().to_string(), port: address.port() })
    }

    pub fn call(&self, index: usize, command: &str) -> Result<Reply> {
        self.connect(index)?
            .call(&command.split(' ').collect::<Vec<_>>())
            .context(command.to_owned())
    }

    /// On the primary that has the command's first argument as a key.
    pub fn call_owner(&self, command: &str) -> Result<Reply> {
        let (outside, words) = (self.outside(), command.split(' ').collect::<Vec<_>>());
        let owner = outside
            .primaries()?
            .into_iter()
            .find(|it| it.slots.contains(Slot::of_key(words[1].as_bytes())));
        outside
            .connect(&owner.context("no owner")?.endpoint)?
            .call(&words)
            .context(command.to_owned())
    }

    pub fn full_syncs(&self, index: usize) -> Result<u64> {
        self.connect(index)?.info()?.field("sync_full").context("no count")
    }

    /// The servers' own digest of each key, by database and name, which owes nothing to the copier's comparison.
    pub fn digests(&self) -> Result<BTreeMap<(u64, String), String>> {
        let (outside, mut digests) = (self.outside(), BTreeMap::new());
        for primary in outside.primaries()? {
            let mut server = outside.connect(&primary.endpoint)?;
            for (database, _) in server.info()?.databases() {
                server.call(&["SELECT", &database.to_string()])?;
                for name in server.call(&["KEYS", "*"])?.list().iter().map(Reply::text) {
                    // Redis and Valkey digest the expiry of a field in different ways.
                    let mut expiries =
                        || server.call(&["HPEXPIRETIME", &name, "FIELDS", "3", "a", "b", "c"]).ok();
                    let expire =
                        |times: &Reply| times.list().iter().any(|time| time.number() > Some(0));
                    let digest = match name
                        .contains("fields")
                        .then(&mut expiries)
                        .flatten()
                        .filter(expire)
                    {
                        Some(times) => format!("{times:?}"),
                        None => server.call(&["DEBUG", "DIGEST-VALUE", &name])?.list()[0].text(),
                    };
                    digests.insert((database, name), digest);
                }
            }
        }
        Ok(digests)
    }
}
