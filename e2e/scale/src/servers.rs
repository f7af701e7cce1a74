//! Answers for one member's server and agent. Commands are accepted, and change nothing.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv4Addr};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result};
use axum::routing::get;
use axum::{Json, Router};
use bytes::BytesMut;
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use redis_protocol::resp2::decode::decode_bytes_mut;
use redis_protocol::resp2::types::{BytesFrame, Resp2Frame};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;
use valkey_operator_contract::{AgentStatus, MemberId, PodIdentity, port, route};
use valkey_operator_reconcile::Snapshot;

use crate::replies;

/// What the members of one cluster share.
pub struct Mounted {
    pub tls: TlsAcceptor,
    /// In place of the model's.
    pub addresses: HashMap<IpAddr, IpAddr>,
    pub revision: Mutex<String>,
}

pub struct Member {
    pub model: Arc<Snapshot>,
    pub id: MemberId,
    pub identity: PodIdentity,
    pub status: AgentStatus,
    pub mounted: Arc<Mounted>,
    pub was_asked: AtomicBool,
}

/// By address. They share two listeners, because each pod's own would use up this process's files.
#[derive(Clone, Default)]
pub struct Servers(Arc<Mutex<HashMap<IpAddr, Arc<Member>>>>);

impl Servers {
    pub fn start() -> Result<Self> {
        let servers = Self::default();
        tokio::spawn(servers.clone().accept(listen_on_loopback(port::TLS)?, serve_valkey));
        tokio::spawn(servers.clone().accept(listen_on_loopback(port::AGENT)?, serve_agent));
        Ok(servers)
    }

    pub fn add(&self, ip: IpAddr, member: Member) {
        self.members().insert(ip, member.into());
    }

    pub fn forget_who_was_asked(&self) {
        self.members().values().for_each(|it| it.was_asked.store(false, Ordering::Relaxed));
    }

    pub fn were_all_asked(&self) -> bool {
        self.members().values().all(|it| it.was_asked.load(Ordering::Relaxed))
    }

    fn members(&self) -> MutexGuard<'_, HashMap<IpAddr, Arc<Member>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn accept<F: Future<Output = Result<()>> + Send + 'static>(
        self,
        listener: TcpListener,
        serve: fn(TlsStream<TcpStream>, Arc<Member>) -> F,
    ) -> Result<()> {
        loop {
            let (stream, _) = listener.accept().await?;
            stream.set_nodelay(true)?;
            let ip = stream.local_addr()?.ip();
            let member = self.members().get(&ip).cloned();
            tokio::spawn(async move {
                let member = member.context("no pod has that address")?;
                serve(member.mounted.tls.accept(stream).await?, member).await
            });
        }
    }
}

fn listen_on_loopback(port: u16) -> Result<TcpListener> {
    let socket = TcpSocket::new_v4()?;
    #[cfg(target_os = "linux")]
    socket.bind_device(Some(b"lo"))?;
    socket.set_reuseaddr(true)?;
    socket.bind((Ipv4Addr::UNSPECIFIED, port).into())?;
    Ok(socket.listen(4096)?)
}

async fn serve_agent(stream: TlsStream<TcpStream>, member: Arc<Member>) -> Result<()> {
    let status = async move || {
        member.was_asked.store(true, Ordering::Relaxed);
        let revision = member.mounted.revision.lock().map(|it| it.clone()).unwrap_or_default();
        Json(AgentStatus { revision, ..member.status.clone() })
    };
    let routes = Router::new().route(route::STATUS, get(status)).fallback(async || ());
    let service = TowerToHyperService::new(routes);
    Ok(http1::Builder::new().serve_connection(TokioIo::new(stream), service).await?)
}

async fn serve_valkey(mut stream: TlsStream<TcpStream>, member: Arc<Member>) -> Result<()> {
    let view = member.model.member(member.id).and_then(|it| it.view()).context("it is down")?;
    let mut input = BytesMut::with_capacity(1024);
    while stream.read_buf(&mut input).await? > 0 {
        let mut output = String::new();
        while let Some((BytesFrame::Array(words), ..)) = decode_bytes_mut(&mut input)? {
            let words: Vec<_> = words.iter().filter_map(Resp2Frame::as_str).collect();
            let bulk = |text: String| format!("${}\r\n{text}\r\n", text.len());
            output += &match words[..] {
                ["INFO", ..] => bulk(replies::info(view, &member)),
                ["CLUSTER", "INFO"] => bulk(replies::cluster_info(view)),
                ["CLUSTER", "NODES"] => bulk(replies::cluster_nodes(view, &member)),
                _ => "+OK\r\n".to_owned(),
            };
        }
        stream.write_all(output.as_bytes()).await?;
    }
    Ok(())
}
