//! Kept connections to each member's server and agent.
//!
//! They dial the pod's IP, so neither DNS nor readiness is waited for.

mod channel;

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use valkey_operator_agent_client::AgentClient;
use valkey_operator_client::{Access, Error, Node};
use valkey_operator_contract::{AgentStatus, MemberId, PodIdentity, port};
use valkey_operator_reconcile::pass::{Depth, abridge, has_same_layout};
use valkey_operator_reconcile::snapshot::{Container, Member, Server};
use valkey_topology::{NodeView, Version};

use self::channel::{Channel, Connection, Dial};

const TIMEOUT: Duration = Duration::from_secs(1);
pub const TUNNEL_TIMEOUT: Duration = Duration::from_secs(8);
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
    /// What the server last said, [abridged](abridge).
    last_view: Option<Box<NodeView>>,
}

impl Links {
    /// Fills in what each member's server and agent say.
    pub async fn observe(&mut self, members: Vec<&mut Member>, access: &Access, depth: Depth) {
        let mut old = std::mem::take(&mut self.open);
        let tunnel = self.tunnel.as_ref();
        let (mut work, count) = (Vec::new(), members.len());
        for (position, member) in members.into_iter().enumerate() {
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
                last_view: None,
            });
            link.last_view.take_if(|_| !depth.may_abridge(position, count));
            work.push(async move {
                link.observe(member, access, tunnel).await;
                link.last_view =
                    member.view().filter(|_| Depth::samples(count)).map(abridge).map(Box::new);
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
        let (view, status) =
            tokio::join!(self.server.ask(&server, &self.last_view), self.agent.ask(&agent, &()));
        // A tunnel accepts every connection.
        member.is_slow = tunnel.is_none()
            && (view.is_err() || status.is_err())
            && (view.is_ok() || self.server.is_slow())
            && (status.is_ok() || self.agent.is_slow());
        member.is_abridged = matches!(view, Ok((_, true)));
        member.agent = status.ok().filter(|status| status.pod_uid == self.uid);
        let is_ours = |view: &NodeView| {
            PodIdentity::from_config_file(&view.info.config_file)
                .is_some_and(|pod| pod.uid == self.uid)
        };
        member.server = match view.map(|(view, _)| view) {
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

impl Connection for Node {
    type Known = Option<Box<NodeView>>;
    /// With whether it is abridged.
    type Answer = (NodeView, bool);

    async fn dial(to: Dial, dial_limit: Duration) -> Result<Self, Error> {
        Ok(Self::connect(to.address, &to.access, dial_limit).await?.with_time_limit(to.time_limit))
    }

    async fn ask(&self, known: &Self::Known) -> Result<Self::Answer, Error> {
        if let Some(known) = known {
            let info = self.cluster_info().await?;
            if has_same_layout(&known.info, &info) {
                return Ok((NodeView::new(known.ip, info, known.nodes.clone()), true));
            }
        }
        Ok((self.observe_with_migrations().await?, false))
    }
}

impl Connection for AgentClient {
    type Known = ();
    type Answer = AgentStatus;

    async fn dial(to: Dial, dial_limit: Duration) -> Result<Self, Error> {
        Ok(Self::connect(to.address, &to.access, dial_limit).await?.with_time_limit(to.time_limit))
    }

    async fn ask(&self, (): &()) -> Result<AgentStatus, Error> {
        self.status().await
    }
}
