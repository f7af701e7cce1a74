use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result};
use axum::Router;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;
use tokio::net::TcpListener;

use crate::metrics::Metrics;

/// A replica that stands by is ready too, or a rolling update of the operator would never finish.
#[derive(Clone, Default)]
pub struct Readiness(Arc<AtomicBool>);

impl Readiness {
    pub fn set(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    fn status(&self) -> StatusCode {
        if self.0.load(Ordering::Relaxed) {
            StatusCode::OK
        } else {
            StatusCode::SERVICE_UNAVAILABLE
        }
    }
}

pub async fn serve(port: u16) -> Result<Readiness> {
    let readiness = Readiness::default();
    let shown = readiness.clone();
    listen(
        port,
        Router::new()
            .route("/livez", get("alive"))
            .route("/readyz", get(async move || shown.status())),
    )
    .await
    .map(|()| readiness)
}

/// On a port of its own, because unlike the probes it names the clusters.
pub async fn serve_metrics(port: u16, metrics: Arc<Metrics>) -> Result<()> {
    let page = async move || {
        (
            [(CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")],
            metrics.render(),
        )
    };
    listen(port, Router::new().route("/metrics", get(page))).await
}

async fn listen(port: u16, routes: Router) -> Result<()> {
    // The first serves both families, and fails where IPv6 is off.
    let addresses = [IpAddr::from(Ipv6Addr::UNSPECIFIED), Ipv4Addr::UNSPECIFIED.into()]
        .map(|ip| SocketAddr::new(ip, port));
    let listener = TcpListener::bind(&addresses[..])
        .await
        .with_context(|| format!("cannot listen on port {port}"))?;
    tokio::spawn(axum::serve(listener, routes).into_future());
    Ok(())
}
