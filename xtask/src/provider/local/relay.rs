//! Lets the host reach the API server without joining the two networks.
//!
//! A socket stays in the network where it was made. This process runs inside the cluster, and its
//! standard input is a socket that listens on the host's loopback.

use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::os::fd::AsFd;
use std::time::Duration;
use std::{io, thread};

use anyhow::{Context, Result};

use super::network::API_PORT;

pub fn serve() -> Result<()> {
    let listener = TcpListener::from(io::stdin().as_fd().try_clone_to_owned()?);
    listener.local_addr().context("the standard input must be a listening socket")?;
    loop {
        match listener.accept() {
            // A failure closes the connection, and the client reports that.
            Ok((client, _)) => drop(thread::spawn(move || forward(&client))),
            Err(error) => {
                eprintln!("cannot accept a connection: {error}");
                thread::sleep(Duration::from_millis(100));
            }
        }
    }
}

fn forward(client: &TcpStream) -> io::Result<()> {
    let server = &TcpStream::connect((Ipv4Addr::LOCALHOST, API_PORT))?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let copy = |mut from: &TcpStream, mut to: &TcpStream| {
        let _either_end_may_be_gone = io::copy(&mut from, &mut to);
        to.shutdown(Shutdown::Write)
    };
    thread::scope(|scope| {
        scope.spawn(|| copy(client, server));
        copy(server, client)
    })
}
