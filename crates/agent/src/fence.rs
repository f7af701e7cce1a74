//! Opens the fence in such a way that the server closes it by its own timer.
//!
//! Three commands go out in one write: one opens the fence, one blocks for the time of the lease, and
//! one closes the fence. To renew, the next three are queued behind them and the wait is cut short.
//! The server then closes and opens the fence with no other client's command in between.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::FutureExt;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio_rustls::client::TlsStream;
use valkey_operator_agent_core::{FENCE_CLOSED, FENCE_OPEN};
use valkey_operator_client::{Access, Node};
use valkey_operator_contract::{FENCE_KEY, quote};

use crate::access;

/// No entry of a stream comes after it, so the reply is one line whatever the key holds.
const LAST_ID: &str = "18446744073709551615-18446744073709551614";

/// fred does not tell when it has written a command, which the renewal must know.
pub struct FenceTimer {
    stream: BufReader<TlsStream<TcpStream>>,
    id: String,
    is_set: bool,
}

impl FenceTimer {
    pub async fn connect(address: SocketAddr, access: &Access, is_clustered: bool) -> Result<Self> {
        let (user, password) = access.login.as_ref().context("there is no login")?;
        let stream = BufReader::new(access::handshake(address, access).await?);
        let mut timer = Self { stream, id: String::new(), is_set: false };
        timer
            .call(&format!("AUTH {} {}", quote(user.as_bytes()), quote(password.as_bytes())))
            .await?;
        if is_clustered {
            timer.call("READONLY").await?;
        }
        timer.id = timer.call("CLIENT ID").await?;
        Ok(timer)
    }

    /// `server` is another connection to the same server. After an error, make a new timer.
    pub async fn open_for(&mut self, server: &Node, time: Duration) -> Result<()> {
        let is_waiting = self.is_set && self.stream.fill_buf().now_or_never().is_none();
        let set = |(name, value)| format!("CONFIG SET {name} {value}");
        // 0 would mean for ever.
        let wait = format!("XREAD BLOCK {} STREAMS {FENCE_KEY} {LAST_ID}", time.as_millis().max(1));
        self.send(&[set(FENCE_OPEN), wait, set(FENCE_CLOSED)].join("\r\n")).await?;
        if is_waiting {
            server.call("CLIENT", ["UNBLOCK", &self.id]).await?;
        }
        if std::mem::replace(&mut self.is_set, true) {
            // A wait that was refused has only closed the fence early.
            let _of_the_last_wait = self.line().await?;
            self.reply().await?;
        }
        self.reply().await.map(drop)
    }

    async fn call(&mut self, command: &str) -> Result<String> {
        self.send(command).await?;
        self.reply().await
    }

    async fn send(&mut self, commands: &str) -> Result<()> {
        self.stream.write_all(format!("{commands}\r\n").as_bytes()).await?;
        Ok(self.stream.flush().await?)
    }

    async fn reply(&mut self) -> Result<String> {
        let line = self.line().await?;
        ensure!(!line.starts_with('-'), "the server answers {line}");
        Ok(line.get(1..).unwrap_or_default().to_owned())
    }

    async fn line(&mut self) -> Result<String> {
        let mut line = String::new();
        ensure!(self.stream.read_line(&mut line).await? > 0, "the server closed the connection");
        Ok(line.trim_end().to_owned())
    }
}
