//! Reads one request from the start of a buffer.

use redis_protocol::resp2::decode::decode;
use redis_protocol::resp2::types::OwnedFrame;

/// In bytes. The longest that a client needs is a sign-in, whose password has at most 512.
pub const LARGEST_REQUEST: usize = 4096;

pub type Word = Vec<u8>;

#[derive(Debug, PartialEq, Eq)]
pub enum Request {
    Incomplete,
    /// With its length in bytes.
    Complete(Vec<Word>, usize),
    /// The connection cannot go on after it.
    Invalid(&'static str),
}

pub fn parse(buffer: &[u8]) -> Request {
    match parse_within_limit(&buffer[..buffer.len().min(LARGEST_REQUEST)]) {
        Request::Incomplete if buffer.len() >= LARGEST_REQUEST => {
            Request::Invalid("a request may have at most 4096 bytes")
        }
        request => request,
    }
}

fn parse_within_limit(buffer: &[u8]) -> Request {
    let Some(line) =
        buffer.split_inclusive(|byte| *byte == b'\n').find(|line| line.ends_with(b"\n"))
    else {
        return Request::Incomplete;
    };
    let Some(count) = line.strip_prefix(b"*") else {
        // An inline command, as health checks send.
        let words = line.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
        return Request::Complete(words.map(Word::from).collect(), line.len());
    };
    let Some(count) = str::from_utf8(count).ok().and_then(|it| it.trim_end().parse::<u16>().ok())
    else {
        return Request::Invalid("invalid multibulk length");
    };
    // The codec gets one string at a time, because it follows nested arrays until the stack ends.
    let (mut words, mut length) = (Vec::new(), line.len());
    for _ in 0..count {
        let rest = &buffer[length..];
        if rest.first().is_some_and(|kind| *kind != b'$') {
            return Request::Invalid("expected '$'");
        }
        match decode(rest) {
            Ok(Some((OwnedFrame::BulkString(word), read))) => {
                words.push(word);
                length += read;
            }
            Ok(None) => return Request::Incomplete,
            Ok(Some(_)) | Err(_) => return Request::Invalid("invalid bulk length"),
        }
    }
    Request::Complete(words, length)
}

/// A word as it is compared with the name of a command, and quoted in an error.
pub fn keyword(word: &[u8]) -> String {
    word[..word.len().min(64)].to_ascii_lowercase().escape_ascii().to_string()
}
