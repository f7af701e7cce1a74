//! Ports on loopback that lead to pods through the API server.

use std::collections::HashMap;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use tokio::net::{TcpListener, TcpStream};
use valkey_operator::inspect::Tunnel;

/// Only TLS and a Job's progress go through them, so other users of this machine gain nothing by them.
pub fn to_pods(pods: Api<Pod>) -> Tunnel {
    let open = Mutex::new(HashMap::new());
    Arc::new(move |pod, port| {
        let nowhere = SocketAddr::from((Ipv4Addr::LOCALHOST, 0));
        let mut open = open.lock().unwrap_or_else(PoisonError::into_inner);
        *open
            .entry((pod.to_owned(), port))
            .or_insert_with(|| listen(pods.clone(), pod.to_owned(), port).unwrap_or(nowhere))
    })
}

fn listen(pods: Api<Pod>, pod: String, port: u16) -> std::io::Result<SocketAddr> {
    let listener = std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    listener.set_nonblocking(true)?;
    let (address, listener) = (listener.local_addr()?, TcpListener::from_std(listener)?);
    tokio::spawn(async move {
        while let Ok((caller, _)) = listener.accept().await {
            tokio::spawn(forward(caller, pods.clone(), pod.clone(), port));
        }
    });
    Ok(address)
}

async fn forward(mut caller: TcpStream, pods: Api<Pod>, pod: String, port: u16) -> Result<()> {
    caller.set_nodelay(true)?;
    let mut forwarder = pods.portforward(&pod, &[port]).await?;
    tokio::io::copy_bidirectional(
        &mut caller,
        &mut forwarder.take_stream(port).context("no stream")?,
    )
    .await?;
    Ok(())
}
