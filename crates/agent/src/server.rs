//! One run of the pod's own server, and the connection to it.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::sync::Mutex;
use tokio::time::timeout;
use valkey_operator_agent_core::{Damage, Exit, Reply, Request, ServerStart, stuck_clients};
use valkey_operator_client::{Error, Node};
use valkey_operator_contract::{port, user};
use valkey_topology::{NodeView, Operation, RoleChange};

use crate::agent::Agent;
use crate::fence::FenceTimer;
use crate::process::Process;
use crate::reload::{InForce, configure};
use crate::users::Users;
use crate::{access, crash, data_files, render};

/// The server listens there even while the agent has the pod's own address.
pub const OWN_SERVER: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), port::TLS);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
const TIMEOUT: Duration = Duration::from_secs(10);

pub struct Server {
    pub process: Process,
    connection: Rc<Mutex<Connection>>,
}

struct Connection {
    node: Option<Arc<Node>>,
    fence_timer: Option<FenceTimer>,
    in_force: InForce,
    last_error: String,
}

impl Server {
    pub fn start(agent: &Agent, start: ServerStart) -> Result<Self> {
        let (pod, mounted) = (&agent.pod, agent.mounted());
        let may_load_aof = agent.data.files().aof.is_some();
        let users = Users::write(&pod.acl_file(), &mounted, start.serves_replicas, may_load_aof)?;
        let credentials = access::credentials(&pod.run, &mounted, None)?;
        let config = render::server_config(pod, &mounted, &agent.settings(), credentials, start);
        std::fs::write(pod.server_config_file(), config)
            .context("cannot write the server's configuration")?;
        // Unverified users are given to it only once it runs.
        let revision =
            mounted.config.unverified_users.is_empty().then(|| mounted.config.revision.clone());
        {
            let mut report = agent.report();
            (report.revision, report.certificate) = (revision.unwrap_or_default(), None);
        }
        let connection = Connection {
            node: None,
            fence_timer: None,
            in_force: InForce::new(&pod.identity.name, mounted, users),
            last_error: String::new(),
        };
        Ok(Self { process: Process::spawn(pod)?, connection: Rc::new(Mutex::new(connection)) })
    }

    pub fn ask<'a>(
        &self,
        agent: &'a Agent,
        request: Request,
    ) -> impl Future<Output = Reply> + use<'a> {
        let connection = self.connection.clone();
        async move {
            let mut connection = connection.lock().await;
            connection.ask(agent, request).await.unwrap_or_else(|error| {
                let text = format!("{error:#}");
                if error.downcast_ref() != Some(&Error::Refused) && text != connection.last_error {
                    tracing::warn!("a request to the server failed: {text}");
                    connection.last_error.clone_from(&text);
                }
                match error.downcast_ref() {
                    Some(Error::TimedOut) => Reply::Stalled { is_script: false },
                    Some(_) if text.contains("BUSY") => Reply::Stalled { is_script: true },
                    _ => Reply::Failed,
                }
            })
        }
    }

    pub async fn finish(self, agent: &Agent) -> Result<Exit> {
        let (status, last_lines) = self.process.finish().await?;
        let (files, persisted) = (agent.data.files(), agent.core().persisted().clone());
        let has_valkey_9_header =
            data_files::has_valkey_9_header(&agent.data.path, files.newest(&persisted));
        let damage = crash::damage(&last_lines, has_valkey_9_header);
        let cause = if damage == Some(Damage::NewerFormat) {
            "its files were written by a later version of Valkey than this image has".to_owned()
        } else if crash::replays_a_missing_database(&last_lines) {
            format!(
                "its append-only file was written with {} databases, and uses one that the settings \
                 leave out; allow that many again, and run BGREWRITEAOF before you lower the number",
                persisted.databases.unwrap_or_default()
            )
        } else {
            format!("valkey-server ended ({status}) {}", crash::summary(&last_lines))
        };
        let lacked_databases = crash::has_too_few_databases(&last_lines);
        Ok(Exit { succeeded: status.success(), damage, lacked_databases, cause, files })
    }
}

impl Connection {
    /// After an error that breaks the connection, the next request connects again.
    async fn ask(&mut self, agent: &Agent, request: Request) -> Result<Reply> {
        let node = match self.node.take() {
            Some(node) => node,
            None => {
                let node =
                    Node::connect(OWN_SERVER, &self.in_force.mounted.access, CONNECT_TIMEOUT)
                        .await?;
                let node = Arc::new(node.with_time_limit(TIMEOUT));
                agent.server.send_replace(Some(node.clone()));
                node
            }
        };
        let may_block = matches!(request, Request::CloseImports(_));
        let reply = self.carry_out(agent, &node, request).await;
        let error = reply.as_ref().err().and_then(anyhow::Error::downcast_ref);
        // Clients that retry during a stall can use up `maxclients`, and a new connection would then be refused.
        let is_stalled = error == Some(&Error::TimedOut) && !may_block;
        self.node = (is_stalled || error.is_none_or(Error::keeps_connection)).then_some(node);
        reply
    }

    async fn carry_out(&mut self, agent: &Agent, node: &Node, request: Request) -> Result<Reply> {
        match request {
            Request::Observe => {
                return Ok(Reply::View(Arc::new(at(agent.pod.ip, node.observe().await?))));
            }
            Request::Configure(values) => configure(node, &values).await?,
            Request::LoadAccess { view, serves_replicas, may_sync_from_source } => {
                self.in_force
                    .load(agent, node, &view, serves_replicas, may_sync_from_source)
                    .await?;
            }
            Request::Meet(ip) => {
                node.run(&Operation::Meet { ip, port: port::TLS, bus_port: port::BUS }).await?
            }
            Request::SaveSnapshot => match node.call("BGSAVE", ["SCHEDULE"]).await {
                Err(Error::Server(_)) => return Ok(Reply::Failed),
                outcome => drop(outcome?),
            },
            Request::OpenFence { until } => {
                timeout(TIMEOUT, self.open_fence(agent, node, until))
                    .await
                    .map_err(|_| Error::TimedOut)??;
            }
            Request::PauseWrites(time) => node.pause_writes(time).await?,
            Request::ResumeWrites => node.resume_writes().await?,
            Request::DisconnectStuckClients => {
                node.disconnect_stuck(stuck_clients::IDLE, user::is_internal).await?
            }
            Request::DisconnectClients => node.disconnect_users(user::is_internal).await?,
            Request::DisconnectNewcomers(time) => {
                node.disconnect_newcomers(time, user::is_internal).await?
            }
            Request::Follow(ip) => {
                node.change_role(&RoleChange::Follow(SocketAddr::new(ip, port::TLS).into())).await?
            }
            // Without FORCE, Valkey would wait up to a second for the replica's next acknowledgement.
            Request::SwapRoles(ip) => {
                node.call(
                    "FAILOVER",
                    ["TO", &ip.to_string(), &port::TLS.to_string(), "FORCE", "TIMEOUT", "1"],
                )
                .await?;
            }
            Request::CloseImports(slots) => {
                // Valkey would first wait for the replicas, which may be out of reach.
                node.call("CLIENT", ["KILL", "TYPE", "replica"]).await?;
                for slot in slots {
                    node.run(&Operation::Stabilize(slot)).await?;
                }
            }
        }
        Ok(Reply::Done)
    }

    async fn open_fence(&mut self, agent: &Agent, node: &Node, until: Duration) -> Result<()> {
        let time_left = || until.saturating_sub(agent.now().elapsed);
        // A server closes the connection of a blocked client when it is demoted.
        if let Some(mut timer) = self.fence_timer.take()
            && timer.open_for(node, time_left()).await.is_ok()
        {
            self.fence_timer = Some(timer);
            return Ok(());
        }
        let mounted = &self.in_force.mounted;
        let mut timer =
            FenceTimer::connect(OWN_SERVER, &mounted.access, !mounted.config.replication_mode)
                .await?;
        timer.open_for(node, time_left()).await?;
        self.fence_timer = Some(timer);
        Ok(())
    }
}

/// As the server's peers would see it.
fn at(ip: IpAddr, mut view: NodeView) -> NodeView {
    view.ip = ip;
    if view.info.standalone { NodeView::standalone(ip, view.info) } else { view }
}
