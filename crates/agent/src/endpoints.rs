//! Probes for the kubelet, and status and commands for the operator and other agents.

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::{MethodRouter, get, post};
use axum::{Json, Router};
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;
use valkey_operator_agent_core::Event;
use valkey_operator_contract::{
    AgentStatus, Command, DryRunRequest, Notice, OPERATOR_NAME, port, route,
};
use valkey_operator_pki::has_name;

use crate::agent::Agent;
use crate::metrics;

/// Under the probe's timeout.
const READY_TIMEOUT: Duration = Duration::from_secs(4);
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(5);

pub async fn serve(agent: &Arc<Agent>) -> Result<()> {
    let pod = &agent.pod;
    let listen = async |port| {
        TcpListener::bind((pod.ip, port))
            .await
            .with_context(|| format!("cannot listen on port {port}"))
    };
    // Liveness is the agent's alone, so that a server that is loading or busy is never killed.
    let probes = Router::new()
        .route(route::LIVE, get("alive"))
        .route(route::READY, get(ready))
        .with_state(agent.clone());
    tokio::spawn(axum::serve(listen(port::PROBES).await?, probes).into_future());
    tokio::spawn(accept(listen(port::AGENT).await?, agent.clone()));
    if pod.serves_metrics {
        tokio::spawn(axum::serve(listen(port::EXPORTER).await?, metrics::routes()).into_future());
    }
    // This is where `kubectl port-forward` arrives.
    if let Ok(loopback) = TcpListener::bind((Ipv4Addr::LOCALHOST, port::AGENT)).await {
        tokio::spawn(accept(loopback, agent.clone()));
    }
    Ok(())
}

/// Anyone may ask, so the answer says nothing more.
async fn ready(State(agent): State<Arc<Agent>>) -> StatusCode {
    // A new pod waits a little, so that the kubelet learns at once and not a period later that it is
    // ready, and writes no event for each failed probe.
    let mut changes = agent.is_ready.subscribe();
    let _read_below =
        tokio::time::timeout(READY_TIMEOUT, changes.wait_for(Option::is_some)).await.is_ok();
    if *agent.is_ready.borrow() == Some(true) {
        StatusCode::OK
    } else {
        StatusCode::SERVICE_UNAVAILABLE
    }
}

async fn accept(mut listener: TcpListener, agent: Arc<Agent>) {
    loop {
        let (stream, _) = axum::serve::Listener::accept(&mut listener).await;
        tokio::spawn(serve_caller(stream, agent.clone()));
    }
}

async fn serve_caller(stream: TcpStream, agent: Arc<Agent>) -> Result<()> {
    stream.set_nodelay(true)?;
    let acceptor = TlsAcceptor::from(agent.mounted().tls_server.clone());
    let stream = tokio::time::timeout(HANDSHAKE_TIMEOUT, acceptor.accept(stream)).await??;
    let certificate = stream.get_ref().1.peer_certificates().and_then(<[_]>::first);
    let is_of = |name: &str| certificate.is_some_and(|certificate| has_name(certificate, name));
    let routes = routes(is_of, &agent.mounted().config.server_name)
        .into_iter()
        .fold(Router::new(), |router, (path, handler)| router.route(path, handler));
    ensure!(routes.has_routes(), "neither the operator nor a member");
    let routes = routes.with_state(agent);
    let http = hyper::server::conn::http1::Builder::new();
    Ok(http.serve_connection(TokioIo::new(stream), TowerToHyperService::new(routes)).await?)
}

/// What a caller may use, by the names in its certificate.
fn routes(
    is_of: impl Fn(&str) -> bool,
    server_name: &str,
) -> Vec<(&'static str, MethodRouter<Arc<Agent>>)> {
    if is_of(OPERATOR_NAME) {
        vec![
            (route::STATUS, get(|agent| status(agent, Event::OperatorCalled))),
            (route::COMMAND, post(command)),
            (route::SETTINGS, post(request_dry_run)),
        ]
    } else if is_of(server_name) {
        vec![
            (route::STATUS, get(|agent| status(agent, Event::PeerCalled))),
            (route::NOTICE, post(notice)),
        ]
    } else {
        Vec::new()
    }
}

async fn status(State(agent): State<Arc<Agent>>, call: Event) -> Json<AgentStatus> {
    agent.send(call);
    Json(agent.status())
}

async fn command(State(agent): State<Arc<Agent>>, Json(command): Json<Command>) -> StatusCode {
    let is_accepted = agent.core().accept(agent.now(), command);
    agent.send(Event::OperatorCalled);
    if is_accepted { StatusCode::OK } else { StatusCode::CONFLICT }
}

async fn notice(State(agent): State<Arc<Agent>>, Json(notice): Json<Notice>) -> StatusCode {
    let agrees = agent.core().hear(agent.now(), notice);
    agent.send(Event::PeerCalled);
    if agrees { StatusCode::OK } else { StatusCode::CONFLICT }
}

async fn request_dry_run(
    State(agent): State<Arc<Agent>>,
    Json(dry_run_request): Json<DryRunRequest>,
) {
    agent.dry_run_request.send_replace(Some(dry_run_request));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_operator_may_command_an_agent() {
        let paths_for = |caller: &str| {
            Vec::from_iter(routes(|name| name == caller, "db").into_iter().map(|(path, _)| path))
        };
        assert_eq!(paths_for(OPERATOR_NAME), [route::STATUS, route::COMMAND, route::SETTINGS]);
        assert_eq!(paths_for("db"), [route::STATUS, route::NOTICE]);
        assert_eq!(paths_for("another"), [""; 0]);
    }
}
