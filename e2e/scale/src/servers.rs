//! Answers for one member's server and agent. Commands are accepted, and change nothing.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::{Arc, Mutex};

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
use tokio::net::{TcpListener, TcpStream};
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
}

pub async fn start(ip: IpAddr, member: Member) -> Result<()> {
    let member = Arc::new(member);
    tokio::spawn(accept(TcpListener::bind((ip, port::TLS)).await?, member.clone(), serve_valkey));
    tokio::spawn(accept(TcpListener::bind((ip, port::AGENT)).await?, member, serve_agent));
    Ok(())
}

async fn accept<F: Future<Output = Result<()>> + Send + 'static>(
    listener: TcpListener,
    member: Arc<Member>,
    serve: fn(TlsStream<TcpStream>, Arc<Member>) -> F,
) {
    while let Ok((stream, _)) = listener.accept().await {
        let member = member.clone();
        tokio::spawn(async move {
            stream.set_nodelay(true)?;
            serve(member.mounted.tls.accept(stream).await?, member).await
        });
    }
}

async fn serve_agent(stream: TlsStream<TcpStream>, member: Arc<Member>) -> Result<()> {
    let status = async move || {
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
