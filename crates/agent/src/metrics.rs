//! Serves the exporter's page, and none of its other paths: `/scrape` dials any address that it is given.

use std::net::{Ipv4Addr, SocketAddr};

use anyhow::Result;
use axum::Router;
use axum::body::Body;
use axum::http::header::{ACCEPT, ACCEPT_ENCODING, HOST};
use axum::http::{HeaderMap, Request, StatusCode};
use axum::response::Response;
use axum::routing::get;
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use valkey_operator_contract::{port, route};

pub fn routes() -> Router {
    let exporter = SocketAddr::from((Ipv4Addr::LOCALHOST, port::EXPORTER));
    let page = async move |headers: HeaderMap| {
        fetch(exporter, &headers).await.map_err(|_| StatusCode::BAD_GATEWAY)
    };
    Router::new().route(route::METRICS, get(page))
}

async fn fetch(exporter: SocketAddr, headers: &HeaderMap) -> Result<Response> {
    let stream = TokioIo::new(TcpStream::connect(exporter).await?);
    let (mut sender, connection) = hyper::client::conn::http1::handshake(stream).await?;
    tokio::spawn(connection);
    let mut request = Request::get(route::METRICS).header(HOST, "localhost");
    for (name, value) in headers.iter().filter(|(name, _)| [ACCEPT, ACCEPT_ENCODING].contains(name))
    {
        request = request.header(name, value);
    }
    Ok(sender.send_request(request.body(Body::empty())?).await?.map(Body::new))
}
