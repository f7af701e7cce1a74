//! One run of the pod's own server, and the connection to it.

use std::net::SocketAddr;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::sync::Mutex;
use valkey_operator_agent_core::{Damage, Exit, Reply, Request, ServerStart};
use valkey_operator_client::{Error, Node};
use valkey_operator_contract::port;
use valkey_topology::Operation;

use crate::agent::Agent;
use crate::process::Process;
use crate::reload::{InForce, configure};
use crate::users::Users;
use crate::{access, crash, data_files, render};

const TIMEOUT: Duration = Duration::from_secs(2);

pub struct Server {
    pub process: Process,
    connection: Rc<Mutex<Connection>>,
}

struct Connection {
    node: Option<Arc<Node>>,
    in_force: InForce,
    last_error: String,
}

impl Server {
    pub fn start(agent: &Agent, start: ServerStart) -> Result<Self> {
        let (pod, mounted) = (&agent.pod, agent.mounted());
        let users = Users::write(&pod.acl_file(), &mounted, start.serves_replicas)?;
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
            in_force: InForce::new(mounted, users),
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
                    connection.last_error = text;
                }
                Reply::Failed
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
    /// After an error, the next request connects again.
    async fn ask(&mut self, agent: &Agent, request: Request) -> Result<Reply> {
        let node = match self.node.take() {
            Some(node) => node,
            None => {
                let address = SocketAddr::new(agent.pod.ip, port::TLS);
                let node =
                    Arc::new(Node::connect(address, &self.in_force.mounted.access, TIMEOUT).await?);
                agent.server.send_replace(Some(node.clone()));
                node
            }
        };
        let mut reply = Reply::Done;
        match request {
            Request::Observe => reply = Reply::View(Arc::new(node.observe().await?)),
            Request::Configure(values) => configure(&node, &values).await?,
            Request::LoadAccess { view, serves_replicas, may_sync_from_source } => {
                self.in_force
                    .load(agent, &node, &view, serves_replicas, may_sync_from_source)
                    .await?;
            }
            Request::Meet(ip) => {
                node.run(&Operation::Meet { ip, port: port::TLS, bus_port: port::BUS }).await?
            }
            Request::SaveSnapshot => match node.call("BGSAVE", ["SCHEDULE"]).await {
                Err(Error::Server(_)) => reply = Reply::Failed,
                outcome => drop(outcome?),
            },
        }
        self.node = Some(node);
        Ok(reply)
    }
}
