//! RESP2, as far as a client and a replica read it.

use std::io::{BufRead, Read};

use anyhow::{Context, Result, bail, ensure};

/// An error line can quote a command's arguments, and no more than this of them.
const LONGEST_LINE: u64 = 64 << 10;
const DEEPEST: u8 = 16;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Reply {
    Nil,
    Number(i64),
    /// A status or a string.
    Bytes(Vec<u8>),
    List(Vec<Reply>),
}

/// The server's error.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Rejection(pub String);

impl Rejection {
    /// Such as `OOM`, if the error is a server's.
    pub fn code(error: &anyhow::Error) -> Option<&str> {
        error.downcast_ref::<Self>()?.0.split(' ').next()
    }
}

impl Reply {
    pub fn text(&self) -> String {
        match self {
            Self::Number(number) => number.to_string(),
            other => String::from_utf8_lossy(other.bytes()).into_owned(),
        }
    }

    pub fn bytes(&self) -> &[u8] {
        if let Self::Bytes(bytes) = self { bytes } else { &[] }
    }

    pub fn list(&self) -> &[Self] {
        if let Self::List(items) = self { items } else { &[] }
    }

    pub fn number(&self) -> Option<i64> {
        if let Self::Number(number) = self { Some(*number) } else { None }
    }

    /// In a list of names and values.
    pub fn field(&self, name: &str) -> &Self {
        let mut pairs = self.list().chunks_exact(2);
        pairs.find(|pair| pair[0].bytes() == name.as_bytes()).map_or(&Self::Nil, |pair| &pair[1])
    }
}

/// Reads replies, and counts their bytes.
pub struct Parser<R> {
    pub source: R,
    pub consumed: u64,
    line: Vec<u8>,
}

impl<R: BufRead> Parser<R> {
    pub fn new(source: R) -> Self {
        Self { source, consumed: 0, line: Vec::new() }
    }

    /// An error inside a list, as from `EXEC`, is that of the whole reply.
    pub fn reply(&mut self) -> Result<Reply> {
        let mut rejection = None;
        let reply = self.value(DEEPEST, &mut rejection)?;
        rejection.map_or(Ok(reply), |rejection| Err(rejection.into()))
    }

    fn value(&mut self, depth: u8, rejection: &mut Option<Rejection>) -> Result<Reply> {
        let (kind, rest) = self.line()?;
        let number = || anyhow::Ok(str::from_utf8(rest)?.parse::<i64>()?);
        Ok(match kind {
            b'+' => Reply::Bytes(rest.to_vec()),
            b'-' => {
                rejection.get_or_insert(Rejection(String::from_utf8_lossy(rest).into_owned()));
                Reply::Nil
            }
            b':' => Reply::Number(number()?),
            b'$' | b'*' if rest == b"-1" => Reply::Nil,
            b'$' => {
                let length = number()?.try_into()?;
                Reply::Bytes(self.bytes(length)?)
            }
            b'*' if depth > 0 => {
                let items = (0..number()?).map(|_| self.value(depth - 1, rejection));
                Reply::List(items.collect::<Result<_>>()?)
            }
            _ => bail!("it does not answer like Valkey or Redis; perhaps it wants TLS"),
        })
    }

    fn bytes(&mut self, length: u64) -> Result<Vec<u8>> {
        let mut bytes = Vec::with_capacity(length.min(LONGEST_LINE) as usize + 2);
        self.consumed += (&mut self.source).take(length + 2).read_to_end(&mut bytes)? as u64;
        ensure!(bytes.len() as u64 == length + 2, "the server closed the connection");
        bytes.truncate(length as usize);
        Ok(bytes)
    }

    /// Its first byte, and the rest. A server that prepares a snapshot sends an empty one every second.
    pub fn line(&mut self) -> Result<(u8, &[u8])> {
        self.line.clear();
        while self.line.trim_ascii().is_empty() {
            self.line.clear();
            let count = (&mut self.source).take(LONGEST_LINE).read_until(b'\n', &mut self.line)?;
            ensure!(self.line.ends_with(b"\n"), "the server closed the connection");
            self.consumed += count as u64;
        }
        let (kind, rest) = self.line.trim_ascii().split_first().context("an empty line")?;
        Ok((*kind, rest))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reply_is_read_to_its_last_byte_even_if_it_holds_an_error() {
        let sent = b"*3\r\n+OK\r\n-WRONGTYPE no\r\n$2\r\n\r\n\r\n\n*2\r\n:-1\r\n$-1\r\n$3\r\nab";
        let mut parser = Parser::new(&sent[..]);
        assert_eq!(Rejection::code(&parser.reply().unwrap_err()), Some("WRONGTYPE"));
        assert_eq!(parser.consumed, 32);
        assert_eq!(parser.reply().unwrap(), Reply::List(vec![Reply::Number(-1), Reply::Nil]));
        assert!(parser.reply().is_err());
    }
}
