//! Finds the primaries of a source that is a single server, a cluster, or behind Sentinel.

use std::collections::BTreeMap;
use std::net::ToSocketAddrs;
use std::sync::Mutex;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use valkey_operator_contract::{Source, SourceSentinel};
use valkey_operator_pki::{Identity, replica_client_config};
use valkey_operator_wire::{Connection, Rejection, Reply};
use valkey_topology::{Endpoint, SlotSet};

use crate::progress::lock;
use crate::{Primary, Servers, wait};

/// For a question about the layout. Another node or Sentinel may answer it sooner.
const TIMEOUT: Duration = Duration::from_secs(5);

type Login = dyn Fn() -> Result<(Source, Option<Identity>)> + Send + Sync;

#[derive(Debug, thiserror::Error)]
#[error("{0:#}")]
pub struct Unreachable(anyhow::Error);

pub struct Outside {
    login: Box<Login>,
    /// The nodes of a cluster, for when the one that the spec names is gone.
    known_nodes: Mutex<Vec<Endpoint>>,
}

impl Outside {
    /// `login` is asked each time, because passwords change. It also gives the certificate to show if the source has none for us.
    pub fn new(
        login: impl Fn() -> Result<(Source, Option<Identity>)> + Send + Sync + 'static,
    ) -> Self {
        Self { login: Box::new(login), known_nodes: Mutex::default() }
    }

    fn open(&self, endpoint: &Endpoint) -> Result<(Connection, Source)> {
        let (source, own) = (self.login)()?;
        let given = source.identity.clone().map(|(certificate, key)| Identity { certificate, key });
        let identity = given.or(own).unwrap_or_default();
        let tls = source.ca.as_ref().map(|ca| replica_client_config(ca, &identity)).transpose()?;
        let tls = tls.map(|config| (config.into(), endpoint.host.clone()));
        let addresses = (endpoint.host.as_str(), endpoint.port).to_socket_addrs();
        let mut failure = anyhow!("its name does not resolve");
        // A headless Service also lists pods that are down.
        for address in addresses.into_iter().flatten() {
            match Connection::open(address, tls.clone()) {
                Ok(server) => return Ok((server, source)),
                Err(error) => failure = error,
            }
        }
        Err(Unreachable(failure).into())
    }

    fn ask_sentinel(&self, endpoint: &Endpoint, wanted: &SourceSentinel) -> Result<Vec<Primary>> {
        let (mut sentinel, source) = self.open(endpoint)?;
        sentinel.set_timeout(TIMEOUT)?;
        let question = ["SENTINEL", "GET-MASTER-ADDR-BY-NAME", &wanted.group];
        let answer = match sentinel.call(&question) {
            Err(error) if Rejection::code(&error) == Some("NOAUTH") => {
                let (user, password) = match &wanted.password {
                    Some(password) => (None, Some(password)),
                    None => (source.user.as_ref(), source.password.as_ref()),
                };
                sign_in(&mut sentinel, user, password, &source)?;
                sentinel.call(&question)
            }
            answer => answer,
        };
        let answer = answer.context("it does not answer as a Sentinel")?;
        let [host, port] = answer.list() else { bail!("it does not know that group") };
        let endpoint = Endpoint { host: host.text(), port: port.text().parse()? };
        let mut server = self.connect(&endpoint)?;
        server.set_timeout(TIMEOUT)?;
        match server.info()?.is_primary() {
            true => Ok(vec![Primary { endpoint, slots: SlotSet::all() }]),
            false => wait(format!("Sentinel names {endpoint}, which is not a primary yet")),
        }
    }

    fn ask_server(&self, endpoint: &Endpoint, must_be_cluster: bool) -> Result<Vec<Primary>> {
        let mut server = self.connect(endpoint)?;
        server.set_timeout(TIMEOUT)?;
        let info = server.info().context("it must answer INFO")?;
        let mode = info.field::<String>("redis_mode").or(info.field("server_mode"));
        ensure!(
            mode.as_deref() != Some("sentinel"),
            "it is a Sentinel: set spec.follow.sentinel.group"
        );
        if !info.is_cluster() && !must_be_cluster {
            return Ok(vec![Primary { endpoint: endpoint.clone(), slots: SlotSet::all() }]);
        }
        let ranges = server.call(&["CLUSTER", "SLOTS"]).context("it must answer CLUSTER SLOTS")?;
        let primaries = owners(&ranges, endpoint)?;
        *lock(&self.known_nodes) =
            primaries.iter().map(|primary| primary.endpoint.clone()).collect();
        Ok(primaries)
    }
}

impl Servers for Outside {
    fn primaries(&self) -> Result<Vec<Primary>> {
        let (source, _) = (self.login)()?;
        if let Some(sentinel) = &source.sentinel {
            return self.ask_sentinel(&source.endpoint, sentinel);
        }
        self.ask_server(&source.endpoint, false).or_else(|error| {
            let others = lock(&self.known_nodes).clone();
            others.iter().find_map(|node| self.ask_server(node, true).ok()).ok_or(error)
        })
    }

    fn connect(&self, endpoint: &Endpoint) -> Result<Connection> {
        let connect = || {
            let (mut server, source) = self.open(endpoint)?;
            sign_in(&mut server, source.user.as_ref(), source.password.as_ref(), &source)?;
            anyhow::Ok(server)
        };
        connect().with_context(|| format!("cannot connect to {endpoint}"))
    }
}

fn sign_in(
    server: &mut Connection,
    user: Option<&String>,
    password: Option<&String>,
    source: &Source,
) -> Result<()> {
    let Some(password) = password else { return Ok(()) };
    let command: Vec<&str> =
        ["AUTH"].into_iter().chain(user.map(String::as_str)).chain([&**password]).collect();
    server.set_timeout(TIMEOUT)?;
    server.call(&command).map_err(|error| anyhow!(source.hide_passwords(&format!("{error:#}"))))?;
    server.set_timeout(valkey_operator_wire::TIMEOUT)
}

/// From a reply to `CLUSTER SLOTS`, in the order of their slots.
fn owners(ranges: &Reply, asked: &Endpoint) -> Result<Vec<Primary>> {
    let mut owners = BTreeMap::<_, SlotSet>::new();
    for range in ranges.list() {
        let [first, last, owner, ..] = range.list() else {
            bail!("its CLUSTER SLOTS is malformed")
        };
        let [host, port, ..] = owner.list() else { bail!("its CLUSTER SLOTS is malformed") };
        // A node that knows no address of its own leaves it out.
        let host = Some(host.text()).filter(|host| !host.is_empty()).unwrap_or(asked.host.clone());
        let slots = owners.entry((host, port.text().parse::<u16>()?)).or_default();
        *slots = slots.union(&format!("{}-{}", first.text(), last.text()).parse()?);
    }
    let unowned = SlotSet::all().difference(&owners.values().collect());
    ensure!(unowned.is_empty(), "none of its nodes has the slots {:.40}", unowned.to_string());
    let primary = |((host, port), slots)| Primary { endpoint: Endpoint { host, port }, slots };
    let mut primaries: Vec<_> = owners.into_iter().map(primary).collect();
    primaries.sort_by_key(|primary| primary.slots.ranges().next());
    Ok(primaries)
}
