use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Waker};
use std::time::Duration;

use fred::prelude::{
    Client, ClientLike, Config, ConnectionConfig, PerformanceConfig, ServerConfig, TcpConfig,
};
use fred::types::config::{Server, TlsConnector};
use fred::types::{ClusterHash, CustomCommand, Value};
use tokio::task::AbortHandle;
use tokio::time::timeout;
use valkey_topology::{Info, Migration, NodeView, Operation, Role, RoleChange};

use crate::Error;
use crate::moves::ExtraConnections;

/// How to sign in to a node. It has no `Debug`, so that it cannot reach a log.
#[derive(Clone, Default)]
pub struct Access {
    /// User and password.
    pub login: Option<(String, String)>,
    /// The TLS configuration, and the name to verify although an address is dialled.
    pub tls: Option<(Arc<rustls::ClientConfig>, String)>,
}

/// A connection to one node. After an error that does not [keep it](Error::keeps_connection), make another.
pub struct Node {
    client: Client,
    pub(crate) address: SocketAddr,
    /// For further connections, and for another node that sends keys here.
    pub(crate) access: Access,
    pub(crate) time_limit: Duration,
    /// Whether cluster mode is off, once that is known.
    standalone: OnceLock<bool>,
    task: AbortHandle,
    pub(crate) extra: ExtraConnections,
}

impl Node {
    /// `time_limit` bounds this call and every later one.
    pub async fn connect(
        address: SocketAddr,
        access: &Access,
        time_limit: Duration,
    ) -> Result<Self, Error> {
        let client = client(address, access, time_limit);
        // Polled first, so that it has subscribed before the task can fail.
        let connected = client.wait_for_connect();
        tokio::pin!(connected);
        let _pending = connected.as_mut().poll(&mut Context::from_waker(Waker::noop()));
        let node = Self {
            client: client.clone(),
            address,
            access: access.clone(),
            time_limit,
            standalone: OnceLock::new(),
            task: client.connect().abort_handle(),
            extra: ExtraConnections::default(),
        };
        within(time_limit, connected).await?;
        Ok(node)
    }

    /// For the calls from now on.
    #[must_use]
    pub fn with_time_limit(mut self, time_limit: Duration) -> Self {
        self.time_limit = time_limit;
        self
    }

    pub async fn observe(&self) -> Result<NodeView, Error> {
        self.extra.close_if_idle();
        let view = self.read_view().await?;
        let changed_role_meanwhile =
            view.info.upstream.is_some() != matches!(view.myself().role, Role::Replica(_));
        let mut view = if changed_role_meanwhile { self.read_view().await? } else { view };
        if view.info.persistence.snapshot_failed {
            view.info.persistence.failing |= self.refuses_writes_for_its_disk().await?;
        }
        Ok(view)
    }

    async fn refuses_writes_for_its_disk(&self) -> Result<bool, Error> {
        match self.call("PING", [""; 0]).await {
            Ok(_) => Ok(false),
            Err(Error::Server(why)) => Ok(why.starts_with("MISCONF")),
            Err(error) => Err(error),
        }
    }

    /// Also fills in [`NodeView::migrations`].
    pub async fn observe_with_migrations(&self) -> Result<NodeView, Error> {
        let view = self.observe().await?;
        if !view.info.has_migrated || view.info.loading.is_some() {
            return Ok(view);
        }
        let jobs =
            self.exchange("CLUSTER", vec!["GETSLOTMIGRATIONS".into()], self.time_limit).await?;
        let read = |job: Value| {
            let fields: HashMap<String, String> =
                job.convert().map_err(|error| Error::from_fred(&error))?;
            Ok(Migration::from_fields(|name| fields.get(name).cloned())?)
        };
        let migrations: Vec<_> =
            jobs.into_array().into_iter().map(read).collect::<Result<_, Error>>()?;
        // One that ended between the two questions would look neither done nor under way.
        let has_just_ended =
            |job: &Migration| !job.is_running() && job.updated >= view.info.clock_ms / 1000;
        let mut view =
            if migrations.iter().any(has_just_ended) { self.observe().await? } else { view };
        view.migrations = migrations;
        Ok(view)
    }

    async fn read_view(&self) -> Result<NodeView, Error> {
        if self.standalone.get() != Some(&false) {
            let info: Info = self.call("INFO", Info::SECTIONS.iter().copied()).await?.parse()?;
            if *self.standalone.get_or_init(|| info.standalone) {
                return Ok(NodeView::standalone(self.address.ip(), info));
            }
        }
        let (info, nodes) = tokio::try_join!(self.cluster_info(), self.call("CLUSTER", ["NODES"]))?;
        Ok(NodeView::new(self.address.ip(), info, nodes.parse()?))
    }

    /// Of a node in cluster mode. Unlike a whole view, it does not grow with the cluster.
    pub async fn cluster_info(&self) -> Result<Info, Error> {
        let (info, state) = tokio::try_join!(
            self.call("INFO", Info::SECTIONS.iter().copied()),
            self.call("CLUSTER", ["INFO"]),
        )?;
        Ok(format!("{info}\n{state}").parse()?)
    }

    pub async fn run(&self, operation: &Operation) -> Result<(), Error> {
        self.call("CLUSTER", operation.arguments()).await.map(drop)
    }

    pub async fn change_role(&self, change: &RoleChange) -> Result<(), Error> {
        let (command, arguments) = change.command();
        self.call(command, arguments).await.map(drop)
    }

    /// Applies all of the settings or none.
    pub async fn configure(&self, settings: &[(&str, &str)]) -> Result<(), Error> {
        let pairs = settings.iter().flat_map(|&(name, value)| [name, value]);
        self.call("CONFIG", ["SET"].into_iter().chain(pairs).collect::<Vec<_>>()).await.map(drop)
    }

    /// A setting's value in the server's own spelling, if it knows that setting.
    pub async fn setting(&self, name: &str) -> Result<Option<String>, Error> {
        let reply =
            self.exchange("CONFIG", vec!["GET".into(), name.into()], self.time_limit).await?;
        Ok(reply.into_array().get(1).and_then(Value::as_string))
    }

    /// Replaces a user with the one in a line of an ACL file, keeping its connections.
    ///
    /// `ACL LOAD` would do all lines at once, but it crashes a Valkey 8.0.1 replica that is linked.
    pub async fn set_user(&self, line: &str) -> Result<(), Error> {
        let mut words = line.split(' ').filter(|word| !word.is_empty()).skip(1);
        let head = ["SETUSER", words.next().unwrap_or_default(), "reset"];
        self.call("ACL", head.into_iter().chain(words).collect::<Vec<_>>()).await.map(drop)
    }

    /// Also closes its connections.
    pub async fn delete_user(&self, name: &str) -> Result<(), Error> {
        self.call("ACL", ["DELUSER", name]).await.map(drop)
    }

    /// Runs any command whose reply is one string or number.
    pub async fn call(
        &self,
        command: &'static str,
        arguments: impl IntoIterator<Item = impl Into<String>>,
    ) -> Result<String, Error> {
        let arguments = arguments.into_iter().map(|argument| argument.into().into()).collect();
        let reply = self.exchange(command, arguments, self.time_limit).await?;
        reply.convert().map_err(|error| Error::from_fred(&error))
    }

    pub(crate) async fn exchange(
        &self,
        command: &'static str,
        arguments: Vec<Value>,
        time_limit: Duration,
    ) -> Result<Value, Error> {
        if self.task.is_finished() {
            return Err(Error::Transport("the connection was closed".to_owned()));
        }
        let command = CustomCommand::new_static(command, ClusterHash::Random, false);
        // Boxed, because fred's future is large and every caller would hold it inline.
        within(time_limit, Box::pin(self.client.custom(command, arguments))).await
    }
}

async fn within<T>(
    time_limit: Duration,
    call: impl Future<Output = Result<T, fred::error::Error>>,
) -> Result<T, Error> {
    timeout(time_limit, call)
        .await
        .map_err(|_| Error::TimedOut)?
        .map_err(|error| Error::from_fred(&error))
}

/// fred's task and socket outlive its client.
impl Drop for Node {
    fn drop(&mut self) {
        self.task.abort();
    }
}

fn client(address: SocketAddr, access: &Access, time_limit: Duration) -> Client {
    let (tls, name) = access.tls.clone().unzip();
    let (username, password) = access.login.clone().unzip();
    let config = Config {
        server: ServerConfig::Centralized {
            server: Server::new_with_tls(address.ip().to_string(), address.port(), name),
        },
        tls: tls.map(|tls| TlsConnector::Rustls(tls.into()).into()),
        username,
        password,
        ..Config::default()
    };
    let connection = ConnectionConfig {
        connection_timeout: time_limit,
        internal_command_timeout: time_limit,
        max_command_attempts: 1,
        tcp: TcpConfig { nodelay: Some(true), ..TcpConfig::default() },
        ..ConnectionConfig::default()
    };
    let performance =
        PerformanceConfig { broadcast_channel_capacity: 2, ..PerformanceConfig::default() };
    Client::new(config, Some(performance), Some(connection), None)
}
