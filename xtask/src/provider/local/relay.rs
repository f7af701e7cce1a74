//! Lets the host reach the API server without joining the two networks.
//!
//! A socket stays in the network where it was made. This process runs inside the cluster, and its
//! standard input is a socket that listens on the host's loopback.

use std::io;
use std::os::fd::AsFd;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::net::{TcpListener, TcpStream};

use super::network::API_SERVER;

pub async fn serve() -> Result<()> {
    let listener = std::net::TcpListener::from(io::stdin().as_fd().try_clone_to_owned()?);
    listener.local_addr().context("the standard input must be a listening socket")?;
    listener.set_nonblocking(true)?;
    let listener = TcpListener::from_std(listener)?;
    loop {
        match listener.accept().await {
            // A failure closes the connection, and the client reports that.
            Ok((client, _)) => drop(tokio::spawn(forward(client))),
            Err(error) => {
                eprintln!("cannot accept a connection: {error}");
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
    }
}

async fn forward(mut client: TcpStream) -> io::Result<()> {
    let mut server = TcpStream::connect(API_SERVER).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    tokio::io::copy_bidirectional(&mut client, &mut server).await.map(drop)
}
