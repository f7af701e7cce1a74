//! Finds the primaries and their replicas, starting from the client Service.

use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use valkey_operator_client::{Access, Node};
use valkey_operator_contract::job::{LOGIN, Login};
use valkey_operator_contract::{port, user};
use valkey_operator_pki::{Identity, pinning_client_config};
use valkey_operator_wire::Connection;
use valkey_topology::{NodeView, SlotSet};

use crate::manifest::is_partition;
use crate::parallel::wait;

const TIMEOUT: Duration = Duration::from_secs(3);

pub struct Valkey {
    service: (String, u16),
}

impl Valkey {
    pub fn new(host: &str, port: u16) -> Self {
        Self { service: (format!("{host}."), port) }
    }

    pub fn connect(&self, ip: IpAddr) -> Result<Connection> {
        sign_in(SocketAddr::new(ip, port::TLS)).with_context(|| format!("cannot connect to {ip}"))
    }

    pub fn view(&self, ip: IpAddr) -> Result<NodeView> {
        let access = access()?;
        let ask = async {
            Node::connect(SocketAddr::new(ip, port::TLS), &access, TIMEOUT)
                .await?
                .observe_with_migrations()
                .await
        };
        wait(ask).with_context(|| format!("cannot ask {ip}"))
    }

    /// A member that the Service leads to.
    fn entry(&self) -> Result<NodeView> {
        let ask = || {
            let address = self.service.to_socket_addrs()?.next().context("it has no address")?;
            let client = sign_in(address)?.call(&["CLIENT", "INFO"])?.text();
            let local = client
                .split(' ')
                .find_map(|field| field.strip_prefix("laddr="))
                .context("the server does not tell its address")?;
            anyhow::Ok(local.parse::<SocketAddr>()?.ip())
        };
        self.view(ask().with_context(|| format!("cannot reach Service {}", self.service.0))?)
    }

    /// Every shard's primary, in the order of their slots, provided that no slot is moving or unowned.
    pub fn primaries(&self) -> Result<Vec<NodeView>> {
        let mut primaries = self.primaries_where(|_| true)?;
        primaries.sort_by_key(|view| slots(view).ranges().next());
        ensure!(
            is_partition(primaries.iter().map(slots).collect::<Vec<_>>().iter()),
            "the primaries do not agree on who has which slots"
        );
        Ok(primaries)
    }

    /// The primary that has exactly these slots now.
    pub fn primary_of(&self, wanted: &SlotSet) -> Result<Option<NodeView>> {
        Ok(self
            .primaries_where(|slots| slots.overlaps(wanted))?
            .into_iter()
            .find(|view| slots(view) == *wanted))
    }

    fn primaries_where(&self, is_wanted: impl Fn(&SlotSet) -> bool) -> Result<Vec<NodeView>> {
        let entry = self.entry()?;
        let primaries = match entry.info.standalone {
            true => vec![entry],
            false => {
                let owners = entry.nodes.owners().filter(|owner| is_wanted(&owner.slots));
                owners
                    .map(|owner| self.view(owner.address.ip.context("a primary has no address")?))
                    .collect::<Result<_>>()?
            }
        };
        primaries.iter().try_for_each(check_settled).map(|()| primaries)
    }

    /// A replica that has everything that `primary` had when it was asked.
    pub fn replica_of(&self, primary: &NodeView) -> Result<Option<NodeView>> {
        let info = self.connect(primary.ip)?.call(&["INFO", "replication"])?.text();
        let online = info.lines().filter(|line| line.contains("state=online"));
        let caught_up = |ip| {
            let replica = self.view(ip)?;
            let (theirs, ours) = (&replica.info.position, &primary.info.position);
            ensure!(
                replica.info.is_linked_replica()
                    && theirs.replication_id == ours.replication_id
                    && theirs.offset >= ours.offset,
                "the replica at {ip} is behind"
            );
            Ok(replica)
        };
        let addresses =
            online.filter_map(|line| line.split_once(":ip=")?.1.split(',').next()?.parse().ok());
        Ok(addresses.into_iter().find_map(|ip| patiently(TIMEOUT, || caught_up(ip)).ok()))
    }
}

/// With cluster mode off, also those of a copy of an outside primary.
pub fn slots(view: &NodeView) -> SlotSet {
    if view.info.standalone { SlotSet::all() } else { view.myself().slots.clone() }
}

pub fn check_settled(view: &NodeView) -> Result<()> {
    let leads = view.owns_slots() || (view.info.standalone && view.info.is_synced_replica());
    ensure!(
        leads && view.info.loading.is_none() && view.info.cluster_ok,
        "the server at {} is not serving as a primary",
        view.ip
    );
    ensure!(!view.is_moving_slots(), "slots are moving");
    Ok(())
}

pub fn patiently<T>(time_limit: Duration, mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
    let (began, mut last) = (Instant::now(), String::new());
    loop {
        match attempt() {
            Err(error) if began.elapsed() < time_limit => {
                if std::mem::replace(&mut last, format!("{error:#}")) != last {
                    tracing::info!("waiting: {last}");
                }
                std::thread::sleep(
                    (began.elapsed() / 20)
                        .clamp(Duration::from_millis(100), Duration::from_secs(2)),
                );
            }
            outcome => return outcome,
        }
    }
}

/// Read each time, because credentials rotate.
pub fn login() -> Result<Login> {
    let text = std::fs::read(Path::new(LOGIN.0).join(LOGIN.1)).context(LOGIN.1)?;
    // The parser's own error would quote the text.
    serde_json::from_slice(&text).ok().context("the login is damaged")
}

fn access() -> Result<Access> {
    let login = login()?;
    let identity = Identity { certificate: login.certificate, key: login.key };
    let tls = pinning_client_config(&login.ca, &identity, &login.pins)?;
    Ok(Access {
        login: Some((user::JOB.to_owned(), login.password)),
        tls: Some((tls.into(), login.server_name)),
    })
}

fn sign_in(address: SocketAddr) -> Result<Connection> {
    let Access { login, tls } = access()?;
    let mut server = Connection::open(address, tls)?;
    for (user, password) in login.iter() {
        server.call(&["AUTH", user, password])?;
    }
    Ok(server)
}
