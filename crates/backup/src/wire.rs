//! A bare connection, for what fred cannot do: stream a snapshot, and send millions of commands cheaply.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use rustls::{ClientConnection, StreamOwned};
use valkey_operator_client::Access;

use crate::transfer;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// A server that prepares a snapshot sends a line end every second.
const TIMEOUT: Duration = Duration::from_secs(120);

pub struct Wire {
    stream: BufReader<StreamOwned<ClientConnection, TcpStream>>,
    queued: Vec<u8>,
}

/// The server's error.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Rejection(pub String);

impl Wire {
    pub fn connect(address: SocketAddr, access: &Access) -> Result<Self> {
        let ((tls, name), (user, password)) =
            access.tls.clone().zip(access.login.clone()).context("there is no login")?;
        let socket = TcpStream::connect_timeout(&address, CONNECT_TIMEOUT)?;
        socket.set_nodelay(true)?;
        socket.set_read_timeout(Some(TIMEOUT))?;
        socket.set_write_timeout(Some(TIMEOUT))?;
        let mut wire = Self {
            stream: BufReader::new(StreamOwned::new(
                ClientConnection::new(tls, name.try_into()?)?,
                socket,
            )),
            queued: Vec::new(),
        };
        wire.call(&["AUTH", &user, &password]).map(|_| wire)
    }

    pub fn queue(&mut self, command: &[impl AsRef<[u8]>]) -> Result<()> {
        write!(self.queued, "*{}\r\n", command.len())?;
        for word in command.iter().map(AsRef::as_ref) {
            write!(self.queued, "${}\r\n", word.len())?;
            self.queued.extend_from_slice(word);
            self.queued.extend_from_slice(b"\r\n");
        }
        Ok(())
    }

    pub fn queued_bytes(&self) -> usize {
        self.queued.len()
    }

    pub fn send(&mut self) -> Result<()> {
        let stream = self.stream.get_mut();
        stream.write_all(&self.queued)?;
        self.queued.clear();
        Ok(stream.flush()?)
    }

    pub fn call(&mut self, command: &[impl AsRef<[u8]>]) -> Result<String> {
        self.queue(command)?;
        self.send()?;
        self.reply()
    }

    /// A status, a number or a string.
    pub fn reply(&mut self) -> Result<String> {
        let line = self.line()?;
        let Some(length) = line.strip_prefix('$') else {
            return Ok(line.get(1..).unwrap_or_default().to_owned());
        };
        let mut text = vec![0; length.parse::<usize>()? + 2];
        self.stream.read_exact(&mut text)?;
        Ok(String::from_utf8_lossy(&text).trim_end().to_owned())
    }

    /// Returns once the server has forked, with the RDB stream.
    pub fn snapshot(mut self, version: &str) -> Result<Box<dyn Read>> {
        // Without a version, Valkey 9 sends the older format, and fails on a hash field with a time to live.
        for option in [["capa", "eof"], ["rdb-only", "1"], ["version", version]] {
            self.call(&["REPLCONF", option[0], option[1]])?;
        }
        self.queue(&["SYNC"])?;
        self.send()?;
        transfer::body(&self.line()?, self.stream)
    }

    fn line(&mut self) -> Result<String> {
        let mut line = Vec::new();
        while line.trim_ascii().is_empty() {
            line.clear();
            if self.stream.read_until(b'\n', &mut line)? == 0 {
                bail!("the server closed the connection");
            }
        }
        let line = String::from_utf8_lossy(line.trim_ascii()).into_owned();
        match line.strip_prefix('-') {
            Some(why) => Err(Rejection(why.to_owned()).into()),
            None => Ok(line),
        }
    }
}
