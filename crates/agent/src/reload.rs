//! Brings a running server up to date with the mounted files.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio::time::timeout;
use valkey_operator_agent_core::Values;
use valkey_operator_client::Node;
use valkey_operator_contract::{Source, port};
use valkey_topology::{Endpoint, NodeView, RoleChange};

use crate::access;
use crate::agent::Agent;
use crate::announcement::Announcement;
use crate::mounted::Mounted;
use crate::server::OWN_SERVER;
use crate::source;
use crate::users::Users;

const ZONE: &str = "availability-zone";
const HANDSHAKE_TIMEOUT: Duration = Duration::from_millis(500);

/// What the server has loaded, which can be older than what is mounted.
pub struct InForce {
    pub mounted: Arc<Mounted>,
    users: Users,
    /// The outside primary whose credentials it has.
    source: Option<Source>,
    /// Whether those include the real login.
    may_sync: bool,
    announcement: Announcement,
    announced: Values,
    /// Absent unless the agent has set it.
    zone: Option<String>,
    has_shown_certificate: bool,
}

impl InForce {
    /// For a server that has just started with these.
    pub fn new(pod: &str, mounted: Arc<Mounted>, users: Users) -> Self {
        let announcement = Announcement::new(pod, &mounted.config);
        Self {
            mounted,
            users,
            source: None,
            may_sync: false,
            announcement,
            announced: Values::new(),
            zone: None,
            has_shown_certificate: false,
        }
    }

    pub async fn load(
        &mut self,
        agent: &Agent,
        server: &Node,
        view: &NodeView,
        serves_replicas: bool,
        may_sync_from_source: bool,
    ) -> Result<()> {
        let mounted = agent.mounted();
        self.load_credentials(agent, server, view, &mounted).await?;
        self.set_source_login(server, may_sync_from_source).await?;
        self.users.load(server, &agent.pod, &mounted, view.info.version, serves_replicas).await?;
        self.mounted = mounted;
        self.set_zone(agent, server).await?;

        let config = &self.mounted.config;
        let values = self.announcement.values(config, Some(view), agent.now());
        if values != self.announced {
            configure(server, &values).await?;
            self.announced = values;
        }
        if config.tls.shows_certificate && !self.has_shown_certificate {
            let handshake = access::served(OWN_SERVER, &self.mounted.access);
            let served = timeout(HANDSHAKE_TIMEOUT, handshake).await.ok().and_then(Result::ok);
            self.has_shown_certificate = served.is_some();
            agent.report().certificate = served;
        }
        if self.announcement.is_in_force(config) {
            let mut report = agent.report();
            report.revision.clone_from(&config.revision);
            report.refused_users.clone_from(&self.users.refused);
        }
        Ok(())
    }

    /// A zone in the user's settings wins.
    async fn set_zone(&mut self, agent: &Agent, server: &Node) -> Result<()> {
        let of_node = self.mounted.config.zones.get(&agent.pod.identity.name);
        let zone = of_node.filter(|_| agent.settings().get(&[ZONE]).is_none());
        if zone != self.zone.as_ref() {
            // Not every build of Valkey 8.0 has the setting.
            if let Some(zone) = zone
                && server.setting(ZONE).await?.is_some()
            {
                server.configure(&[(ZONE, zone)]).await?;
            }
            self.zone = zone.cloned();
        }
        Ok(())
    }

    async fn load_credentials(
        &mut self,
        agent: &Agent,
        server: &Node,
        view: &NodeView,
        mounted: &Arc<Mounted>,
    ) -> Result<()> {
        let source = source::followed(mounted, view);
        if Arc::ptr_eq(mounted, &self.mounted) && source == self.source.as_ref() {
            return Ok(());
        }
        configure(server, &access::credentials(&agent.pod.run, mounted, source)?).await?;
        self.has_shown_certificate = false;
        if mounted.config.tls.closes_plaintext {
            server
                .call(
                    "CLIENT",
                    ["KILL", "LADDR", &SocketAddr::new(agent.pod.ip, port::CLIENT).to_string()],
                )
                .await?;
        }
        (self.source, self.may_sync) = (source.cloned(), false);
        Ok(())
    }

    /// Lets the server sign in to its outside primary for one sync that the agent has allowed.
    async fn set_source_login(&mut self, server: &Node, may_sync: bool) -> Result<()> {
        let Some(source) = self.source.as_ref().filter(|_| may_sync != self.may_sync) else {
            return Ok(());
        };
        configure(server, &access::source_login(source, may_sync)).await?;
        self.may_sync = may_sync;
        if may_sync {
            // An attempt with the old values can hang for a minute, as TLS does on a plaintext port.
            server.change_role(&RoleChange::Follow(Endpoint::nowhere())).await?;
            server.change_role(&RoleChange::Follow(source.endpoint.clone())).await?;
        }
        Ok(())
    }
}

pub async fn configure(server: &Node, values: &Values) -> Result<()> {
    Ok(server
        .configure(&values.iter().map(|(name, value)| (*name, value.as_str())).collect::<Vec<_>>())
        .await?)
}
