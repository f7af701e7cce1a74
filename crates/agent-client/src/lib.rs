//! A connection to one pod's agent, for the operator and for other agents.
//!
//! This crate is public only for the other crates of valkey-operator, and may change in any release.

use std::io::ErrorKind;
use std::net::SocketAddr;
use std::time::Duration;

use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Bytes;
use hyper::client::conn::http1::{Builder, SendRequest};
use hyper::{Method, Request, StatusCode};
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tokio::net::TcpStream;
use tokio::sync::Mutex;
use tokio::task::AbortHandle;
use tokio_rustls::TlsConnector;
use valkey_operator_client::{Access, Error};
use valkey_operator_contract::{AgentStatus, Command, DryRunRequest, Notice, route};

const LARGEST_REPLY: usize = 64 << 10;
/// The operator has one for each pod. A longer reply is read in parts.
const READ_BUFFER: usize = 2 << 10;

pub struct AgentClient {
    sender: Mutex<SendRequest<Full<Bytes>>>,
    time_limit: Duration,
    task: AbortHandle,
}

impl AgentClient {
    pub async fn connect(
        address: SocketAddr,
        access: &Access,
        time_limit: Duration,
    ) -> Result<Self, Error> {
        let (config, name) =
            access.tls.clone().ok_or_else(|| transport("agents speak only TLS"))?;
        let connect = async {
            let stream = TcpStream::connect(address).await.map_err(|error| match error.kind() {
                ErrorKind::ConnectionRefused => Error::Refused,
                _ => transport(error),
            })?;
            stream.set_nodelay(true).map_err(transport)?;
            let stream = TlsConnector::from(config)
                .connect(name.try_into().map_err(transport)?, stream)
                .await
                .map_err(transport)?;
            let mut http = Builder::new();
            let handshake =
                http.read_buf_exact_size(Some(READ_BUFFER)).handshake(TokioIo::new(stream));
            let (sender, connection) = handshake.await.map_err(transport)?;
            Ok(Self {
                sender: Mutex::new(sender),
                time_limit,
                task: tokio::spawn(connection).abort_handle(),
            })
        };
        tokio::time::timeout(time_limit, connect).await.map_err(|_| Error::TimedOut)?
    }

    /// For the calls from now on.
    #[must_use]
    pub fn with_time_limit(mut self, time_limit: Duration) -> Self {
        self.time_limit = time_limit;
        self
    }

    pub async fn status(&self) -> Result<AgentStatus, Error> {
        let (_, body) = self.request(Method::GET, route::STATUS, String::new()).await?;
        serde_json::from_slice(&body).map_err(transport)
    }

    /// Says whether the agent obeyed.
    pub async fn send(&self, command: Command) -> Result<bool, Error> {
        self.post(route::COMMAND, json!(command)).await
    }

    /// Says whether the agent agrees.
    pub async fn tell(&self, notice: Notice) -> Result<bool, Error> {
        self.post(route::NOTICE, json!(notice)).await
    }

    /// The outcome appears in a later status.
    pub async fn request_dry_run(&self, dry_run_request: &DryRunRequest) -> Result<(), Error> {
        self.post(route::SETTINGS, json!(dry_run_request)).await.map(drop)
    }

    async fn post(&self, path: &str, body: Value) -> Result<bool, Error> {
        match self.request(Method::POST, path, body.to_string()).await?.0 {
            StatusCode::OK => Ok(true),
            StatusCode::CONFLICT => Ok(false),
            other => Err(Error::Server(format!("the agent answered {other}"))),
        }
    }

    async fn request(
        &self,
        method: Method,
        path: &str,
        body: String,
    ) -> Result<(StatusCode, Bytes), Error> {
        let request = Request::builder()
            .method(method)
            .uri(path)
            .header("host", "agent")
            .header("content-type", "application/json");
        let request = request.body(Full::from(body)).map_err(transport)?;
        let exchange = async {
            let mut sender = self.sender.lock().await;
            sender.ready().await.map_err(transport)?;
            let (head, body) = sender.send_request(request).await.map_err(transport)?.into_parts();
            Ok((
                head.status,
                Limited::new(body, LARGEST_REPLY).collect().await.map_err(transport)?.to_bytes(),
            ))
        };
        tokio::time::timeout(self.time_limit, exchange).await.map_err(|_| Error::TimedOut)?
    }
}

impl Drop for AgentClient {
    fn drop(&mut self) {
        self.task.abort();
    }
}

fn transport(error: impl ToString) -> Error {
    Error::Transport(error.to_string())
}
