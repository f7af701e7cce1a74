//! The connections of Sentinel clients. They share a thread with the fence, so each is bounded and takes turns.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use bytes::BytesMut;
use socket2::{SockRef, TcpKeepalive};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::{JoinSet, yield_now};
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;
use valkey_operator_contract::{Roles, port};
use valkey_operator_sentinel::{Group, LARGEST_REQUEST, Session};

use crate::agent::Agent;
use crate::mounted::Mounted;

/// Valkey's default `maxclients`.
const MOST_CONNECTIONS: u64 = 10_000;
/// The connections may take about a tenth of the container's memory.
const MEMORY_PER_CONNECTION: u64 = 256 * 1024;
/// For a new client to say anything, and for any client to go on with a request or to take a reply.
const PATIENCE: Duration = Duration::from_secs(10);
const KEEPALIVE: TcpKeepalive = TcpKeepalive::new().with_time(Duration::from_secs(60));
/// Subscribers hear nothing of a shorter doubt about the primary, such as a switchover brings.
const BRIEF_DOUBT: Duration = Duration::from_secs(2);
const TLS_HANDSHAKE: u8 = 22;

/// What the answers are made from.
trait Knowledge: Send + Sync + 'static {
    fn mounted(&self) -> Arc<Mounted>;
    fn roles(&self) -> Roles;
}

impl Knowledge for Agent {
    fn mounted(&self) -> Arc<Mounted> {
        self.mounted()
    }

    fn roles(&self) -> Roles {
        self.core().roles(self.now())
    }
}

/// Listens from when the spec first asks for it.
pub async fn serve(agent: Arc<Agent>) -> Result<()> {
    let mut files = agent.watch_files();
    while agent.mounted().config.sentinel.is_none() {
        files.changed().await?;
    }
    let address = SocketAddr::new(agent.pod.ip, port::SENTINEL);
    let listener = TcpListener::bind(address).await.inspect_err(|error| {
        tracing::error!("cannot listen for Sentinel clients on {address}: {error}")
    })?;
    let (announcer, announced) = watch::channel(Roles::default());
    tokio::spawn(announce(agent.roles.subscribe(), announcer));
    let places = (agent.pod.memory_bytes / MEMORY_PER_CONNECTION).min(MOST_CONNECTIONS);
    accept(listener, agent, announced, places as usize).await;
    Ok(())
}

async fn announce(
    mut roles: watch::Receiver<Roles>,
    announcer: watch::Sender<Roles>,
) -> Result<()> {
    loop {
        let _in_doubt_for_longer =
            timeout(BRIEF_DOUBT, roles.wait_for(|roles| roles.primary.is_some())).await.is_err();
        announcer.send_replace(roles.borrow_and_update().clone());
        roles.changed().await?;
    }
}

async fn accept(
    mut listener: TcpListener,
    knowledge: Arc<impl Knowledge>,
    announced: watch::Receiver<Roles>,
    places: usize,
) {
    let (mut connections, mut is_full) = (JoinSet::new(), false);
    for id in 1.. {
        let (stream, _) = axum::serve::Listener::accept(&mut listener).await;
        while connections.try_join_next().is_some() {}
        let was_full = std::mem::replace(&mut is_full, connections.len() >= places);
        if is_full && !was_full {
            tracing::warn!(
                "refusing Sentinel clients beyond {places}; a higher memory limit allows up to {MOST_CONNECTIONS}"
            );
        }
        if !is_full {
            connections.spawn(greet(stream, id, knowledge.clone(), announced.clone()));
        } else if let Ok(mut stream) = stream.into_std() {
            let _closed_anyway =
                std::io::Write::write(&mut stream, b"-ERR max number of clients reached\r\n");
        }
    }
}

/// One port serves both kinds of client, and the first byte tells them apart.
async fn greet(
    stream: TcpStream,
    id: i64,
    knowledge: Arc<impl Knowledge>,
    announced: watch::Receiver<Roles>,
) -> Result<()> {
    stream.set_nodelay(true)?;
    SockRef::from(&stream).set_tcp_keepalive(&KEEPALIVE)?;
    let mut first = [0];
    timeout(PATIENCE, stream.peek(&mut first)).await??;
    if first != [TLS_HANDSHAKE] {
        return converse(stream, id, false, &*knowledge, announced).await;
    }
    let config = knowledge.mounted().tls_for_clients.clone().context("there is no TLS")?;
    let stream = timeout(PATIENCE, Box::pin(TlsAcceptor::from(config).accept(stream))).await??;
    converse(Box::new(stream), id, true, &*knowledge, announced).await
}

async fn converse(
    mut stream: impl AsyncRead + AsyncWrite + Unpin,
    id: i64,
    is_tls: bool,
    knowledge: &impl Knowledge,
    mut announced: watch::Receiver<Roles>,
) -> Result<()> {
    let (mut session, mut input) =
        (Session::new(id, is_tls), BytesMut::with_capacity(LARGEST_REQUEST));
    let group = |roles| Group::new(&knowledge.mounted().config, roles).context("it is turned off");
    announced.mark_unchanged();
    while !session.has_ended() {
        let answer =
            session.answer(&mut input, &group(knowledge.roles())?, &knowledge.mounted().logins);
        let output = match answer {
            Some(output) => output,
            None => tokio::select! {
                read = timeout(if input.is_empty() { Duration::MAX } else { PATIENCE }, stream.read_buf(&mut input)) => {
                    ensure!(read?? > 0, "the client has gone");
                    continue;
                }
                Ok(()) = announced.changed() => session.announce(&group(announced.borrow().clone())?),
            },
        };
        if !is_tls && knowledge.mounted().config.tls.closes_plaintext {
            return send(&mut stream, b"-ERR this cluster requires TLS\r\n").await;
        }
        send(&mut stream, &output).await?;
        yield_now().await;
    }
    Ok(timeout(PATIENCE, stream.shutdown()).await??)
}

async fn send(stream: &mut (impl AsyncWrite + Unpin), output: &[u8]) -> Result<()> {
    let write = async {
        stream.write_all(output).await?;
        stream.flush().await
    };
    Ok(timeout(PATIENCE, write).await??)
}

#[cfg(test)]
mod tests;
