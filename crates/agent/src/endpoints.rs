//! Probes for the kubelet, and status and commands for the operator.

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::{get, post};
use axum::{Json, Router};
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;
use valkey_operator_contract::{AgentStatus, Command, DryRunRequest, OPERATOR_NAME, port, route};
use valkey_operator_pki::has_name;

use crate::board::Board;
use crate::metrics;
use crate::pod::Pod;

/// Under the probe's timeout.
const READY_TIMEOUT: Duration = Duration::from_secs(4);
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(5);

pub async fn serve(pod: &Pod, board: &Arc<Board>) -> Result<()> {
    let listen = async |port| {
        TcpListener::bind((pod.ip, port))
            .await
            .with_context(|| format!("cannot listen on port {port}"))
    };
    // Liveness is the agent's alone, so that a server that is loading or busy is never killed.
    let probes = Router::new()
        .route(route::LIVE, get("alive"))
        .route(route::READY, get(ready))
        .with_state(board.clone());
    tokio::spawn(axum::serve(listen(port::PROBES).await?, probes).into_future());
    tokio::spawn(accept_operator(listen(port::AGENT).await?, board.clone()));
    if pod.serves_metrics {
        tokio::spawn(axum::serve(listen(port::EXPORTER).await?, metrics::routes()).into_future());
    }
    // This is where `kubectl port-forward` arrives.
    if let Ok(loopback) = TcpListener::bind((Ipv4Addr::LOCALHOST, port::AGENT)).await {
        tokio::spawn(accept_operator(loopback, board.clone()));
    }
    Ok(())
}

/// Anyone may ask, so the answer says nothing more.
async fn ready(State(board): State<Arc<Board>>) -> StatusCode {
    match board.unready(READY_TIMEOUT).await {
        None => StatusCode::OK,
        Some(_) => StatusCode::SERVICE_UNAVAILABLE,
    }
}

async fn accept_operator(mut listener: TcpListener, board: Arc<Board>) {
    loop {
        let (stream, _) = axum::serve::Listener::accept(&mut listener).await;
        tokio::spawn(serve_operator(stream, board.clone()));
    }
}

async fn serve_operator(stream: TcpStream, board: Arc<Board>) -> Result<()> {
    stream.set_nodelay(true)?;
    let acceptor = TlsAcceptor::from(board.lock().tls.clone());
    let stream = tokio::time::timeout(HANDSHAKE_TIMEOUT, acceptor.accept(stream)).await??;
    let certificate = stream.get_ref().1.peer_certificates().and_then(<[_]>::first);
    ensure!(
        certificate.is_some_and(|certificate| has_name(certificate, OPERATOR_NAME)),
        "not the operator"
    );

    let routes = Router::new()
        .route(route::STATUS, get(status))
        .route(route::COMMAND, post(command))
        .route(route::SETTINGS, post(propose))
        .with_state(board);
    let http = hyper::server::conn::http1::Builder::new();
    Ok(http.serve_connection(TokioIo::new(stream), TowerToHyperService::new(routes)).await?)
}

async fn status(State(board): State<Arc<Board>>) -> Json<AgentStatus> {
    board.prompt();
    Json(board.status())
}

async fn command(State(board): State<Arc<Board>>, Json(command): Json<Command>) -> StatusCode {
    if board.obey(command) { StatusCode::OK } else { StatusCode::CONFLICT }
}

async fn propose(State(board): State<Arc<Board>>, Json(dry_run_request): Json<DryRunRequest>) {
    board.dry_run_request.send_replace(Some(dry_run_request));
}
