//! Listens on the client ports in place of the server, and passes each connection on unread.

use std::convert::Infallible;
use std::future::pending;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use rustls::server::Acceptor;
use tokio::io::{AsyncReadExt, AsyncWriteExt, copy, copy_bidirectional_with_sizes, sink};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Semaphore, watch};
use tokio::time::{sleep, timeout};
use valkey_operator_agent_core::Route;
use valkey_operator_contract::DIRECT_ALPN;

/// A connection that has found no primary by then is closed.
const HOLD: Duration = Duration::from_secs(10);
const DIAL_TIMEOUT: Duration = Duration::from_millis(500);
const CLOSE_TIMEOUT: Duration = Duration::from_secs(1);
const RETRY: Duration = Duration::from_millis(20);
const BUFFER_BYTES: usize = 4096;
/// Valkey's default `maxclients`.
const MOST_CONNECTIONS: u64 = 10_000;
/// The connections may take about a tenth of the container's memory.
const MEMORY_PER_CONNECTION: u64 = 100 * 1024;

#[derive(Clone)]
pub struct Forwarder {
    pub route: watch::Sender<Route>,
    /// Each connection that is forwarded to the primary subscribes to it, and changes it.
    traffic: watch::Sender<()>,
    places: Arc<Semaphore>,
}

/// One of the server's ports.
#[derive(Clone, Copy)]
pub struct Port {
    pub number: u16,
    pub is_tls: bool,
}

impl Forwarder {
    pub fn new(memory_bytes: u64) -> Self {
        let places = (memory_bytes / MEMORY_PER_CONNECTION).min(MOST_CONNECTIONS);
        Self {
            route: watch::Sender::default(),
            traffic: watch::Sender::new(()),
            places: Arc::new(Semaphore::new(places as usize)),
        }
    }

    /// The port is free again as soon as this is dropped. The connections go on.
    pub async fn listen(self, ip: IpAddr, port: Port) -> Infallible {
        let mut listener = loop {
            match TcpListener::bind((ip, port.number)).await {
                Ok(listener) => break listener,
                // A fork that has just begun still has the server's socket.
                Err(_) => sleep(RETRY).await,
            }
        };
        loop {
            let (client, address) = axum::serve::Listener::accept(&mut listener).await;
            tokio::spawn(self.clone().serve(client, address.ip(), port));
        }
    }

    /// Calls `note` about once a second while clients come this way.
    pub async fn watch_traffic(self, note: impl Fn()) -> Infallible {
        let mut traffic = self.traffic.subscribe();
        loop {
            if self.traffic.receiver_count() > 1 || traffic.changed().await.is_ok() {
                note();
            }
            sleep(Duration::from_secs(1)).await;
        }
    }

    async fn serve(self, mut client: TcpStream, from: IpAddr, port: Port) -> Result<()> {
        client.set_nodelay(true)?;
        let (hello, is_ours) = match port.is_tls {
            true => timeout(HOLD, read_hello(&mut client)).await??,
            false => (Vec::new(), false),
        };
        let _place = (!is_ours).then(|| self.places.try_acquire()).transpose()?;
        let mut routes = self.route.subscribe();
        let (mut server, primary) =
            timeout(HOLD, dial(&mut routes, from, port.number, is_ours)).await??;
        server.set_nodelay(true)?;
        server.write_all(&hello).await?;

        let _counted = primary.map(|_| self.traffic.subscribe());
        let is_outdated = async {
            let Some(ip) = primary else { return pending().await };
            self.traffic.send_replace(());
            routes
                .wait_for(|route| ![Route::Hold, Route::Forward(ip)].contains(route))
                .await
                .is_ok()
        };
        tokio::select! {
            outcome = copy_bidirectional_with_sizes(&mut client, &mut server, BUFFER_BYTES, BUFFER_BYTES) => return Ok(outcome.map(drop)?),
            _ = is_outdated => drop(server),
        }
        // Closing with unread input would send a reset, which Lettuce reports where it would otherwise retry.
        client.shutdown().await?;
        timeout(CLOSE_TIMEOUT, copy(&mut client, &mut sink())).await??;
        Ok(())
    }
}

/// Also returns the primary's address, unless the connection is to this pod's own server.
async fn dial(
    routes: &mut watch::Receiver<Route>,
    from: IpAddr,
    port: u16,
    is_ours: bool,
) -> Result<(TcpStream, Option<IpAddr>)> {
    let own_server = SocketAddr::from((Ipv4Addr::LOCALHOST, port));
    let is_held = |route: &Route| {
        matches!(*route, Route::Hold) || matches!(*route, Route::AwaitPromotion(ip) if ip != from)
    };
    loop {
        let route = *routes.wait_for(|route| is_ours || !is_held(route)).await?;
        match route {
            Route::Forward(ip) if !is_ours && ip != from => {
                // A refusal passes, but a path that is blocked does not. By then the Service may lead elsewhere.
                match timeout(DIAL_TIMEOUT, TcpStream::connect((ip, port))).await? {
                    Ok(server) => return Ok((server, Some(ip))),
                    Err(_) => sleep(RETRY).await,
                }
            }
            _ => return Ok((TcpStream::connect(own_server).await?, None)),
        }
    }
}

/// The first bytes of a TLS handshake, and whether they are the operator's or an agent's.
async fn read_hello(client: &mut TcpStream) -> Result<(Vec<u8>, bool)> {
    let (mut acceptor, mut bytes) = (Acceptor::default(), Vec::with_capacity(BUFFER_BYTES));
    loop {
        let known = bytes.len();
        (client.read_buf(&mut bytes).await? > 0).then_some(()).context("the client has gone")?;
        let mut new = &bytes[known..];
        while !new.is_empty() {
            acceptor.read_tls(&mut new)?;
            match acceptor.accept() {
                Ok(None) => {}
                Ok(Some(accepted)) => {
                    let is_ours = accepted
                        .client_hello()
                        .alpn()
                        .into_iter()
                        .flatten()
                        .any(|protocol| protocol == DIRECT_ALPN);
                    return Ok((bytes, is_ours));
                }
                // Whether it will do is for the server to say.
                Err(_) => return Ok((bytes, false)),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::AsyncRead;
    use valkey_operator_client::Access;

    use super::*;
    use crate::fixture::Sandbox;
    use crate::mounted::Mounted;

    const POD: Ipv4Addr = Ipv4Addr::new(127, 0, 0, 2);
    const PRIMARY: Ipv4Addr = Ipv4Addr::new(127, 0, 0, 3);

    /// The forwarder, its address, the pod's own server and the primary.
    async fn start(is_tls: bool) -> Result<(Forwarder, SocketAddr, TcpListener, TcpListener)> {
        let own = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let number = own.local_addr()?.port();
        let (primary, forwarder) =
            (TcpListener::bind((PRIMARY, number)).await?, Forwarder::new(1 << 30));
        forwarder.route.send_replace(Route::Hold);
        tokio::spawn(forwarder.clone().listen(POD.into(), Port { number, is_tls }));
        tokio::task::yield_now().await;
        Ok((forwarder, (POD, number).into(), own, primary))
    }

    async fn first_byte(stream: &mut (impl AsyncRead + Unpin)) -> Option<u8> {
        stream.read_u8().await.ok()
    }

    #[tokio::test]
    async fn a_connection_waits_for_the_primary_and_ends_with_its_route() -> Result<()> {
        let (forwarder, address, own, primary) = start(false).await?;
        let mut client = TcpStream::connect(address).await?;
        client.write_all(b"*").await?;
        forwarder.route.send_replace(Route::Forward(PRIMARY.into()));
        let (mut forwarded, _) = primary.accept().await?;
        assert_eq!(first_byte(&mut forwarded).await, Some(b'*'));

        forwarder.route.send_replace(Route::Hold);
        let _held = TcpStream::connect(address).await?;
        forwarded.write_all(b"+").await?;
        assert_eq!(first_byte(&mut client).await, Some(b'+'));

        forwarder.route.send_replace(Route::Direct);
        client.write_all(b"a command that crosses the close").await?;
        assert_eq!(client.read(&mut [0]).await?, 0, "it ends, and is not reset");
        own.accept().await?;
        Ok(())
    }

    #[tokio::test]
    async fn only_our_own_tls_connections_reach_the_pods_server() -> Result<()> {
        let (forwarder, address, own, primary) = start(true).await?;
        forwarder.route.send_replace(Route::Forward(PRIMARY.into()));
        let sandbox = Sandbox::new()?;
        sandbox.mount(0)?;
        let mounted = Mounted::read(&sandbox.pod)?;
        let plain = valkey_operator_pki::client_config(&mounted.ca, &mounted.identity)?;
        let of_application = Access { tls: Some((plain.into(), "db".to_owned())), login: None };

        for (access, listener) in [(mounted.access, own), (of_application, primary)] {
            tokio::spawn(async move { crate::access::handshake(address, &access).await.is_ok() });
            const HANDSHAKE: u8 = 22;
            assert_eq!(first_byte(&mut listener.accept().await?.0).await, Some(HANDSHAKE));
        }
        Ok(())
    }
}
