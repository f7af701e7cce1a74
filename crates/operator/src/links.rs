//! Kept connections to each member's server and agent.
//!
//! They dial the pod's IP, so neither DNS nor readiness is waited for.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use tokio::task::JoinHandle;
use valkey_operator_agent_client::AgentClient;
use valkey_operator_client::{Access, Error, Node};
use valkey_operator_contract::{MemberId, PodIdentity, port};
use valkey_operator_reconcile::snapshot::{Container, Member, Server};
use valkey_topology::{NodeView, Version};

const TIMEOUT: Duration = Duration::from_secs(1);
pub const TUNNEL_TIMEOUT: Duration = Duration::from_secs(8);
/// How long a pass waits for an address that was silent last time. The dial goes on without it.
const GLANCE: Duration = Duration::from_millis(30);
const OLDEST_VERSION: Version = Version(8, 0, 0);

/// Gives the address that leads to a pod's port, for a caller outside the pods' network.
pub type Tunnel = Arc<dyn Fn(&str, u16) -> SocketAddr + Send + Sync>;

#[derive(Default)]
pub struct Links {
    open: BTreeMap<MemberId, Link>,
    pub tunnel: Option<Tunnel>,
}

struct Link {
    uid: String,
    ip: IpAddr,
    server: Channel<Node>,
    agent: Channel<AgentClient>,
}

impl Links {
    /// Fills in what each member's server and agent say.
    pub async fn observe(&mut self, members: Vec<&mut Member>, access: &Access) {
        let mut old = std::mem::take(&mut self.open);
        let tunnel = self.tunnel.as_ref();
        let mut work = Vec::new();
        for member in members {
            let Some(pod) = member
                .pod
                .as_ref()
                .filter(|pod| !(pod.terminating && pod.container == Container::Ended))
            else {
                continue;
            };
            let Some(ip) = pod.ip else { continue };
            let kept = old.remove(&member.id).filter(|link| link.uid == pod.uid && link.ip == ip);
            let mut link = kept.unwrap_or_else(|| Link {
                uid: pod.uid.clone(),
                ip,
                server: Channel::new(),
                agent: Channel::new(),
            });
            work.push(async move {
                link.observe(member, access, tunnel).await;
                (member.id, link)
            });
        }
        self.open = join_all(work).await.into_iter().collect();
    }

    pub fn server(&self, member: MemberId) -> Option<&Node> {
        self.open.get(&member)?.server.open.as_ref()
    }

    pub fn agent(&self, member: MemberId) -> Option<&AgentClient> {
        self.open.get(&member)?.agent.open.as_ref()
    }
}

impl Link {
    async fn observe(&mut self, member: &mut Member, access: &Access, tunnel: Option<&Tunnel>) {
        let address = |port| {
            tunnel.map_or(SocketAddr::new(self.ip, port), |tunnel| tunnel(&member.name, port))
        };
        let dial = |port| Dial {
            address: address(port),
            access: access.clone(),
            time_limit: if tunnel.is_some() { TUNNEL_TIMEOUT } else { TIMEOUT },
        };
        let (server, agent) = (dial(port::TLS), dial(port::AGENT));
        let (view, status) = tokio::join!(self.server.ask(&server), self.agent.ask(&agent));
        member.agent = status.ok().filter(|status| status.pod_uid == self.uid);
        let is_ours = |view: &NodeView| {
            PodIdentity::from_config_file(&view.info.config_file)
                .is_some_and(|pod| pod.uid == self.uid)
        };
        member.server = match view {
            Ok(view) if !is_ours(&view) => {
                self.server.open = None;
                Server::Silent("another pod answers at its address".to_owned())
            }
            Ok(view) if view.info.version < OLDEST_VERSION => {
                Server::Unusable(format!("it is version {}", view.info.version))
            }
            Ok(view) if view.info.standalone && view.ip != self.ip => {
                Server::Up(Box::new(NodeView::standalone(self.ip, view.info)))
            }
            Ok(mut view) => {
                view.ip = self.ip;
                Server::Up(Box::new(view))
            }
            Err(Error::Refused) => Server::Refused,
            Err(error @ (Error::TimedOut | Error::Transport(_))) => {
                Server::Silent(error.to_string())
            }
            Err(error) => Server::Unusable(error.to_string()),
        };
        if member.agent.is_none() {
            self.agent.open = None;
        }
    }
}

#[derive(Clone)]
struct Dial {
    address: SocketAddr,
    access: Access,
    time_limit: Duration,
}

trait Connection: Sized + Send + Sync + 'static {
    type Answer;

    fn dial(to: Dial) -> impl Future<Output = Result<Self, Error>> + Send;
    fn ask(&self) -> impl Future<Output = Result<Self::Answer, Error>> + Send;
}

impl Connection for Node {
    type Answer = NodeView;

    async fn dial(to: Dial) -> Result<Self, Error> {
        Self::connect(to.address, &to.access, to.time_limit).await
    }

    async fn ask(&self) -> Result<NodeView, Error> {
        self.observe_with_migrations().await
    }
}

impl Connection for AgentClient {
    type Answer = valkey_operator_contract::AgentStatus;

    async fn dial(to: Dial) -> Result<Self, Error> {
        Self::connect(to.address, &to.access, to.time_limit).await
    }

    async fn ask(&self) -> Result<Self::Answer, Error> {
        self.status().await
    }
}

struct Channel<C> {
    open: Option<C>,
    dialling: Option<JoinHandle<Result<C, Error>>>,
    /// Why the address was silent last time.
    silence: Option<Error>,
}

impl<C: Connection> Channel<C> {
    fn new() -> Self {
        Self { open: None, dialling: None, silence: None }
    }

    async fn ask(&mut self, to: &Dial) -> Result<C::Answer, Error> {
        let was_open = self.open.is_some();
        let mut answer = self.ask_once(to).await;
        // A kept connection also breaks when the server merely restarts.
        if was_open && matches!(answer, Err(Error::Transport(_))) {
            answer = self.ask_once(to).await;
        }
        self.silence = answer
            .as_ref()
            .err()
            .filter(|error| matches!(error, Error::TimedOut | Error::Transport(_)))
            .cloned();
        answer
    }

    async fn ask_once(&mut self, to: &Dial) -> Result<C::Answer, Error> {
        let connection = match self.open.take() {
            Some(connection) => connection,
            None => self.connect(to).await?,
        };
        let answer = connection.ask().await;
        self.open = answer.as_ref().err().is_none_or(Error::keeps_connection).then_some(connection);
        answer
    }

    async fn connect(&mut self, to: &Dial) -> Result<C, Error> {
        let dial = self.dialling.get_or_insert_with(|| tokio::spawn(C::dial(to.clone())));
        let outcome = match &self.silence {
            Some(silence) => {
                tokio::time::timeout(GLANCE, dial).await.map_err(|_| silence.clone())?
            }
            None => dial.await,
        };
        self.dialling = None;
        outcome.map_err(|error| Error::Transport(error.to_string()))?
    }
}
