//! Asks the pod of a Job how far it is. It has no rights in Kubernetes, so it cannot say so itself.

use std::net::SocketAddr;
use std::time::Duration;

use serde::de::DeserializeOwned;
use tokio::io::AsyncReadExt;
use tokio::net::TcpStream;
use valkey_operator_contract::port;
use valkey_operator_reconcile::snapshot::{Job, JobState};

use crate::links::{TUNNEL_TIMEOUT, Tunnel};

const TIMEOUT: Duration = Duration::from_millis(500);
const LONGEST: u64 = 16 << 10;

async fn bytes(job: &Job, tunnel: Option<&Tunnel>) -> Option<Vec<u8>> {
    let JobState::Working { ip: Some(ip), .. } = job.state else { return None };
    let (address, time_limit) = match tunnel {
        Some(tunnel) => (tunnel(job.pod.as_ref()?, port::PROGRESS), TUNNEL_TIMEOUT),
        None => (SocketAddr::new(ip, port::PROGRESS), TIMEOUT),
    };
    let mut answer = Vec::new();
    let ask =
        async { TcpStream::connect(address).await?.take(LONGEST).read_to_end(&mut answer).await };
    tokio::time::timeout(time_limit, ask).await.ok()?.ok()?;
    Some(answer)
}

/// Of a backup.
pub async fn percent(job: Option<&Job>) -> Option<u8> {
    bytes(job?, None).await?.first().copied()
}

pub async fn json<T: DeserializeOwned>(job: &Job, tunnel: Option<&Tunnel>) -> Option<T> {
    serde_json::from_slice(&bytes(job, tunnel).await?).ok()
}
