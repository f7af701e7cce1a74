use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use rustls::{ClientConfig, ClientConnection, StreamOwned};

use crate::reply::{Parser, Rejection, Reply};
use crate::{Info, Words, transfer};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
/// For a server to take or send the next byte, which a large value or a fork can delay.
pub const TIMEOUT: Duration = Duration::from_secs(120);
const BUFFER: usize = 64 << 10;

/// The configuration, and the name to verify.
pub type Tls = (Arc<ClientConfig>, String);

trait Socket: Read + Write + Send {
    fn set_timeout(&self, timeout: Duration) -> io::Result<()>;
}

impl Socket for TcpStream {
    fn set_timeout(&self, timeout: Duration) -> io::Result<()> {
        self.set_read_timeout(Some(timeout))
    }
}

impl Socket for UnixStream {
    fn set_timeout(&self, timeout: Duration) -> io::Result<()> {
        self.set_read_timeout(Some(timeout))
    }
}

impl Socket for StreamOwned<ClientConnection, TcpStream> {
    fn set_timeout(&self, timeout: Duration) -> io::Result<()> {
        self.sock.set_timeout(timeout)
    }
}

pub struct Connection {
    parser: Parser<BufReader<Box<dyn Socket>>>,
    queued: Vec<u8>,
    timeout: Duration,
}

pub(crate) fn encode_word(buffer: &mut Vec<u8>, word: &[u8]) {
    header(buffer, b'$', word.len());
    buffer.extend_from_slice(word);
    buffer.extend_from_slice(b"\r\n");
}

fn header(buffer: &mut Vec<u8>, kind: u8, count: usize) {
    buffer.push(kind);
    buffer.extend_from_slice(itoa::Buffer::new().format(count).as_bytes());
    buffer.extend_from_slice(b"\r\n");
}

impl Connection {
    pub fn open(address: SocketAddr, tls: Option<Tls>) -> Result<Self> {
        let mut socket = TcpStream::connect_timeout(&address, CONNECT_TIMEOUT)?;
        socket.set_nodelay(true)?;
        socket.set_write_timeout(Some(TIMEOUT))?;
        let Some((config, name)) = tls else { return Self::over(Box::new(socket)) };
        let mut session = ClientConnection::new(config, name.try_into()?)?;
        // A plaintext port waits for the end of a line, and never answers.
        socket.set_timeout(CONNECT_TIMEOUT)?;
        if let Err(error) = session.complete_io(&mut socket) {
            bail!("the TLS handshake failed: {}", timed_out(error.into()));
        }
        Self::over(Box::new(StreamOwned::new(session, socket)))
    }

    pub fn open_local(socket: &Path) -> Result<Self> {
        Self::over(Box::new(UnixStream::connect(socket)?))
    }

    fn over(socket: Box<dyn Socket>) -> Result<Self> {
        socket.set_timeout(TIMEOUT)?;
        let parser = Parser::new(BufReader::with_capacity(BUFFER, socket));
        Ok(Self { parser, queued: Vec::new(), timeout: TIMEOUT })
    }

    /// How long a reply may keep it waiting.
    pub fn set_timeout(&mut self, timeout: Duration) -> Result<()> {
        self.timeout = timeout;
        Ok(self.parser.source.get_ref().set_timeout(timeout)?)
    }

    pub fn queue(&mut self, command: &[impl AsRef<[u8]>]) {
        header(&mut self.queued, b'*', command.len());
        command.iter().for_each(|word| encode_word(&mut self.queued, word.as_ref()));
    }

    /// A command whose `count` arguments are encoded already.
    pub(crate) fn queue_encoded(&mut self, name: &str, count: usize, arguments: &[u8]) {
        header(&mut self.queued, b'*', 1 + count);
        encode_word(&mut self.queued, name.as_bytes());
        self.queued.extend_from_slice(arguments);
    }

    pub fn queued_bytes(&self) -> usize {
        self.queued.len()
    }

    pub fn send(&mut self) -> Result<()> {
        let socket = self.parser.source.get_mut();
        socket.write_all(&self.queued)?;
        self.queued.clear();
        // One large value must not keep its memory for good.
        self.queued.shrink_to(4 * BUFFER);
        Ok(socket.flush()?)
    }

    pub fn reply(&mut self) -> Result<Reply> {
        self.parser.reply().map_err(timed_out)
    }

    pub fn call(&mut self, command: &[impl AsRef<[u8]>]) -> Result<Reply> {
        self.queue(command);
        self.send()?;
        self.reply()
    }

    /// The default sections.
    pub fn info(&mut self) -> Result<Info> {
        Ok(Info(self.call(&["INFO"])?.text()))
    }

    /// Asks for a snapshot alone, and returns once the server has forked.
    pub fn snapshot(&mut self) -> Result<Box<dyn Read + '_>> {
        self.describe_replica()?;
        // Redis before 6.2 lacks it, and then sends its writes too.
        self.offer(["rdb-only", "1"])?;
        self.queue(&["SYNC"]);
        self.send()?;
        self.snapshot_body()
    }

    /// Says what this replica understands, before it asks for a sync.
    pub fn describe_replica(&mut self) -> Result<()> {
        self.call(&["REPLCONF", "capa", "eof", "capa", "psync2"])?;
        // Without a version, Valkey 9 sends the older format, and fails on a hash field with a time to live.
        self.offer(["version", "255.0.0"])
    }

    fn offer(&mut self, [name, value]: [&str; 2]) -> Result<()> {
        match self.call(&["REPLCONF", name, value]) {
            Err(error) if Rejection::code(&error) != Some("ERR") => Err(error),
            _ => Ok(()),
        }
    }

    /// The RDB stream that follows a request for a full sync.
    pub fn snapshot_body(&mut self) -> Result<Box<dyn Read + '_>> {
        let (kind, header) = self.parser.line().map_err(timed_out)?;
        let header = String::from_utf8_lossy(header).into_owned();
        match kind {
            b'$' => transfer::body(&header, &mut self.parser.source),
            _ => Err(Rejection(header).into()),
        }
    }

    /// The next command that a primary sends its replica, and how far it moves the offset. None if it takes too long to begin.
    pub fn replicated_command(&mut self, patience: Duration) -> Result<Option<(Words, u64)>> {
        let source = &mut self.parser.source;
        if source.buffer().is_empty() {
            source.get_ref().set_timeout(patience.max(Duration::from_millis(1)))?;
            let filled = source.fill_buf().map(drop);
            source.get_ref().set_timeout(self.timeout)?;
            match filled {
                Err(error) if is_timeout(&error) => return Ok(None),
                filled => filled?,
            }
        }
        let start = self.parser.consumed;
        let Reply::List(words) = self.reply()? else {
            bail!("it sent something else than a command")
        };
        ensure!(!words.is_empty(), "it sent an empty command");
        let bytes = |word| if let Reply::Bytes(bytes) = word { bytes } else { Vec::new() };
        Ok(Some((words.into_iter().map(bytes).collect(), self.parser.consumed - start)))
    }
}

fn is_timeout(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut | ErrorKind::Interrupted)
}

/// The system calls that "Resource temporarily unavailable".
fn timed_out(error: anyhow::Error) -> anyhow::Error {
    match error.downcast_ref().is_some_and(is_timeout) {
        true => anyhow::anyhow!("it does not answer in time"),
        false => error,
    }
}
