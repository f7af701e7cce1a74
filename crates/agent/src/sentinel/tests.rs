use std::net::Ipv4Addr;

use tokio::io::{AsyncBufReadExt, BufReader};
use valkey_operator_client::Access;
use valkey_operator_contract::{NodeConfig, Sentinel};

use super::*;
use crate::access::handshake;
use crate::fixture::Sandbox;

const ASK: &str = "SENTINEL GET-MASTER-ADDR-BY-NAME cache";

struct Endpoint {
    address: SocketAddr,
    mounted: Arc<Mounted>,
    roles: watch::Sender<Roles>,
}

impl Knowledge for Endpoint {
    fn mounted(&self) -> Arc<Mounted> {
        self.mounted.clone()
    }

    fn roles(&self) -> Roles {
        self.roles.borrow().clone()
    }
}

fn led_by(number: u8) -> Roles {
    Roles { primary: Some([10, 0, 0, number].into()), ..Roles::default() }
}

/// It has room for two clients.
async fn start(edit: fn(&mut NodeConfig)) -> Result<Arc<Endpoint>> {
    let sandbox = Sandbox::new()?;
    sandbox.mount_with(0, |config| {
        let (group, host) = ("cache".into(), "db.svc".into());
        config.sentinel =
            Some(Sentinel { group, host, tls_service_port: 6380, ..Sentinel::default() });
        edit(config);
    })?;
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let (mounted, roles) = (Mounted::read(&sandbox.pod)?.into(), watch::Sender::new(led_by(1)));
    let endpoint = Arc::new(Endpoint { address: listener.local_addr()?, mounted, roles });
    let (announcer, announced) = watch::channel(Roles::default());
    tokio::spawn(announce(endpoint.roles.subscribe(), announcer));
    tokio::spawn(accept(listener, endpoint.clone(), announced, 2));
    Ok(endpoint)
}

/// Sends a command, unless it is empty, and reads this many lines.
async fn exchange(
    stream: &mut (impl AsyncRead + AsyncWrite + Unpin),
    command: &str,
    lines: usize,
) -> Result<String> {
    if !command.is_empty() {
        send(stream, format!("{command}\r\n").as_bytes()).await?;
    }
    let (mut reader, mut text) = (BufReader::new(stream), String::new());
    for _ in 0..lines {
        reader.read_line(&mut text).await?;
    }
    Ok(text.replace("\r\n", " "))
}

#[tokio::test]
async fn one_port_serves_plaintext_and_tls() -> Result<()> {
    let endpoint = start(|_| ()).await?;
    let mut plain = TcpStream::connect(endpoint.address).await?;
    assert_eq!(exchange(&mut plain, ASK, 5).await?, "*2 $8 10.0.0.1 $4 6379 ");
    let mut tls = handshake(endpoint.address, &endpoint.mounted.access).await?;
    assert_eq!(exchange(&mut tls, ASK, 5).await?, "*2 $6 db.svc $4 6380 ");
    Ok(())
}

#[tokio::test]
async fn it_demands_what_the_server_does() -> Result<()> {
    let endpoint = start(|config| {
        (config.tls.closes_plaintext, config.tls.client_ca) = (true, Some(String::new()))
    })
    .await?;
    let mut plain = TcpStream::connect(endpoint.address).await?;
    assert_eq!(exchange(&mut plain, ASK, 2).await?, "-ERR this cluster requires TLS ");

    let mut member = handshake(endpoint.address, &endpoint.mounted.access).await?;
    assert_eq!(exchange(&mut member, "PING", 1).await?, "+PONG ");
    let stranger = start(|_| ()).await?.mounted.identity.clone();
    let tls = valkey_operator_pki::client_config(&endpoint.mounted.ca, &stranger)?;
    let access = Access {
        tls: Some((tls.into(), endpoint.mounted.config.server_name.clone())),
        login: None,
    };
    let answer =
        async { exchange(&mut handshake(endpoint.address, &access).await?, "PING", 1).await };
    assert!(answer.await.is_err());
    Ok(())
}

#[tokio::test]
async fn a_client_beyond_the_limit_is_refused_until_another_has_gone() -> Result<()> {
    let endpoint = start(|_| ()).await?;
    let connect = || TcpStream::connect(endpoint.address);
    let (mut first, _second) = (connect().await?, connect().await?);
    assert_eq!(
        exchange(&mut connect().await?, "", 2).await?,
        "-ERR max number of clients reached "
    );
    assert_eq!(exchange(&mut first, "QUIT", 2).await?, "+OK ");
    assert_eq!(exchange(&mut connect().await?, "PING", 1).await?, "+PONG ");
    Ok(())
}

#[tokio::test]
async fn a_subscriber_hears_of_a_switchover_once_and_of_a_lasting_doubt() -> Result<()> {
    let endpoint = start(|_| ()).await?;
    let mut client = TcpStream::connect(endpoint.address).await?;
    exchange(&mut client, "SUBSCRIBE +switch-master", 6).await?;
    for roles in [Roles::default(), led_by(2)] {
        endpoint.roles.send_replace(roles);
        yield_now().await;
    }
    assert!(exchange(&mut client, "", 7).await?.ends_with("cache 10.0.0.1 6379 10.0.0.2 6379 "));
    endpoint.roles.send_replace(Roles::default());
    assert!(exchange(&mut client, "", 7).await?.ends_with("cache 10.0.0.2 6379 db.svc 6379 "));
    Ok(())
}
