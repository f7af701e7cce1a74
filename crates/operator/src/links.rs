//! Kept connections to each member's server and agent.
//!
//! They dial the pod's IP, so neither DNS nor readiness is waited for.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use futures::future::join_all;
use tokio::task::JoinHandle;
use valkey_operator_client::{Access, Error, Node};
use valkey_operator_contract::{MemberId, PodIdentity, port};
use valkey_operator_reconcile::snapshot::{Container, Member, Server};
use valkey_topology::{NodeView, Version};

use crate::agent::Agent;

const PATIENCE: Duration = Duration::from_secs(1);
/// How long a pass waits for an address that was silent last time. The dial goes on without it.
const GLANCE: Duration = Duration::from_millis(30);
const OLDEST_VERSION: Version = Version(8, 0, 0);

#[derive(Default)]
pub struct Links(BTreeMap<MemberId, Link>);

struct Link {
    uid: String,
    ip: IpAddr,
    server: Channel<Node>,
    agent: Channel<Agent>,
}

impl Links {
    /// Fills in what each member's server and agent say.
    pub async fn observe(&mut self, members: Vec<&mut Member>, access: &Access) {
        let mut old = std::mem::take(&mut self.0);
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
                link.observe(member, access).await;
                (member.id, link)
            });
        }
        self.0 = join_all(work).await.into_iter().collect();
    }

    pub fn server(&self, member: MemberId) -> Option<&Node> {
        self.0.get(&member)?.server.open.as_ref()
    }

    pub fn agent(&self, member: MemberId) -> Option<&Agent> {
        self.0.get(&member)?.agent.open.as_ref()
    }
}

impl Link {
    async fn observe(&mut self, member: &mut Member, access: &Access) {
        let (view, status) = tokio::join!(
            self.server.ask(SocketAddr::new(self.ip, port::TLS), access),
            self.agent.ask(SocketAddr::new(self.ip, port::AGENT), access),
        );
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
            Ok(view) => Server::Up(Box::new(view)),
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

trait Connection: Sized + Send + Sync + 'static {
    type Answer;

    fn dial(
        address: SocketAddr,
        access: Access,
    ) -> impl Future<Output = Result<Self, Error>> + Send;
    fn ask(&self) -> impl Future<Output = Result<Self::Answer, Error>> + Send;
}

impl Connection for Node {
    type Answer = NodeView;

    async fn dial(address: SocketAddr, access: Access) -> Result<Self, Error> {
        Self::connect(address, &access, PATIENCE).await
    }

    async fn ask(&self) -> Result<NodeView, Error> {
        self.observe_with_migrations().await
    }
}

impl Connection for Agent {
    type Answer = valkey_operator_contract::AgentStatus;

    async fn dial(address: SocketAddr, access: Access) -> Result<Self, Error> {
        Self::connect(address, &access, PATIENCE).await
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

    async fn ask(&mut self, address: SocketAddr, access: &Access) -> Result<C::Answer, Error> {
        let was_open = self.open.is_some();
        let mut answer = self.ask_once(address, access).await;
        // A kept connection also breaks when the server merely restarts.
        if was_open && matches!(answer, Err(Error::Transport(_))) {
            answer = self.ask_once(address, access).await;
        }
        self.silence = answer
            .as_ref()
            .err()
            .filter(|error| matches!(error, Error::TimedOut | Error::Transport(_)))
            .cloned();
        answer
    }

    async fn ask_once(&mut self, address: SocketAddr, access: &Access) -> Result<C::Answer, Error> {
        let connection = match self.open.take() {
            Some(connection) => connection,
            None => self.connect(address, access).await?,
        };
        let answer = connection.ask().await;
        self.open = answer.as_ref().err().is_none_or(Error::keeps_connection).then_some(connection);
        answer
    }

    async fn connect(&mut self, address: SocketAddr, access: &Access) -> Result<C, Error> {
        let dial =
            self.dialling.get_or_insert_with(|| tokio::spawn(C::dial(address, access.clone())));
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
