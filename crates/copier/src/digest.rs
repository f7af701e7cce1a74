//! Digests of values that do not depend on how a server encodes them, read in pages so that no server stalls.

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};

use anyhow::Result;
use valkey_operator_wire::{Connection, Rejection, Reply, words};

const PAGE: u64 = 512;
const STRING_PAGE: u64 = 64 << 10;

/// What both sides can tell.
#[derive(Clone, Copy)]
pub struct Abilities {
    pub expiry_times: bool,
    pub field_expiry_times: bool,
}

impl Abilities {
    pub fn of(servers: [&mut Connection; 2]) -> Result<Self> {
        let mut both = Self { expiry_times: true, field_expiry_times: true };
        for server in servers {
            // With too few arguments, so that no slot matters.
            let mut knows = |name| match server.call(&[name]) {
                Err(error) if error.is::<Rejection>() => {
                    Ok(!error.to_string().contains("unknown command"))
                }
                outcome => outcome.map(|_| true),
            };
            both.expiry_times &= knows("PEXPIRETIME")?;
            both.field_expiry_times &= knows("HPEXPIRETIME")?;
        }
        Ok(both)
    }
}

/// What to read next of a key.
enum Next {
    Kind,
    Expiry(Vec<u8>),
    Text(u64),
    List(u64),
    SortedSet(u64),
    Set(String),
    Hash(String),
    /// The fields of the last page, and the cursor after it.
    FieldExpiries(Vec<Reply>, String),
    Stream(String),
    Groups,
    Nothing,
}

struct Reading<'a> {
    name: &'a [u8],
    next: Next,
    ordered: DefaultHasher,
    /// A scan can return a member twice.
    unordered: HashSet<u64>,
}

/// One for each key of the selected database. That of a module's value covers only its type and expiry.
pub fn digests(server: &mut Connection, names: &[&[u8]], abilities: Abilities) -> Result<Vec<u64>> {
    let begin = |&name| Reading {
        name,
        next: Next::Kind,
        ordered: DefaultHasher::new(),
        unordered: HashSet::new(),
    };
    let mut readings: Vec<_> = names.iter().map(begin).collect();
    loop {
        let mut open: Vec<_> =
            readings.iter_mut().filter(|it| !matches!(it.next, Next::Nothing)).collect();
        if open.is_empty() {
            let finish = |it: &Reading| {
                it.unordered.iter().fold(it.ordered.finish(), |sum, it| sum.wrapping_add(*it))
            };
            return Ok(readings.iter().map(finish).collect());
        }
        open.iter().for_each(|reading| reading.ask(server, abilities));
        server.send()?;
        for reading in &mut open {
            let reply = match server.reply() {
                // It changed while it was read, and will be read again if that makes a difference.
                Err(error) if matches!(Rejection::code(&error), Some("WRONGTYPE" | "ERR")) => {
                    Reply::Nil
                }
                reply => reply?,
            };
            reading.next = reading.take(&reply, abilities);
        }
    }
}

impl Reading<'_> {
    fn ask(&self, server: &mut Connection, abilities: Abilities) {
        let (name, page) = (self.name, PAGE.to_string());
        let range =
            |start: &u64, length: u64| (start.to_string(), (start + length - 1).to_string());
        match &self.next {
            Next::Kind | Next::Nothing => server.queue(&words!["TYPE", name]),
            Next::Expiry(_) if abilities.expiry_times => server.queue(&words!["PEXPIRETIME", name]),
            Next::Expiry(_) => server.queue(&words!["PTTL", name]),
            Next::Text(start) => {
                let (first, last) = range(start, STRING_PAGE);
                server.queue(&words!["GETRANGE", name, first, last]);
            }
            Next::List(start) => {
                let (first, last) = range(start, PAGE);
                server.queue(&words!["LRANGE", name, first, last]);
            }
            Next::SortedSet(start) => {
                let (first, last) = range(start, PAGE);
                server.queue(&words!["ZRANGE", name, first, last, "WITHSCORES"]);
            }
            Next::Set(cursor) => server.queue(&words!["SSCAN", name, cursor, "COUNT", page]),
            Next::Hash(cursor) => server.queue(&words!["HSCAN", name, cursor, "COUNT", page]),
            Next::FieldExpiries(fields, _) => {
                let count = fields.len().to_string();
                let start = words!["HPEXPIRETIME", name, "FIELDS", count];
                server.queue(
                    &start.into_iter().chain(fields.iter().map(Reply::bytes)).collect::<Vec<_>>(),
                );
            }
            Next::Stream(start) => server.queue(&words!["XRANGE", name, start, "+", "COUNT", page]),
            Next::Groups => server.queue(&words!["XINFO", "GROUPS", name]),
        }
    }

    fn add_member(&mut self, member: impl Hash) {
        let mut hasher = DefaultHasher::new();
        member.hash(&mut hasher);
        self.unordered.insert(hasher.finish());
    }

    fn take(&mut self, reply: &Reply, abilities: Abilities) -> Next {
        let (items, count) = (reply.list(), reply.list().len() as u64);
        let (cursor, members) = match items {
            [cursor, members] => (cursor.text(), members.list()),
            _ => ("0".to_owned(), &[][..]),
        };
        let if_more = |is_full: bool, next| if is_full { next } else { Next::Nothing };
        match std::mem::replace(&mut self.next, Next::Nothing) {
            Next::Nothing => Next::Nothing,
            Next::Kind => Next::Expiry(reply.bytes().to_vec()),
            Next::Expiry(kind) => {
                let expiry = reply
                    .number()
                    .map(|time| if abilities.expiry_times { time } else { time.min(0) });
                (&kind, expiry).hash(&mut self.ordered);
                match &kind[..] {
                    b"string" => Next::Text(0),
                    b"list" => Next::List(0),
                    b"zset" => Next::SortedSet(0),
                    b"set" => Next::Set("0".into()),
                    b"hash" => Next::Hash("0".into()),
                    b"stream" => Next::Stream("-".into()),
                    _ => Next::Nothing,
                }
            }
            Next::Text(start) => {
                match reply.bytes() {
                    // `PFCOUNT` on either side stores its result in the eight bytes after the encoding.
                    text if start == 0 && text.starts_with(b"HYLL") && text.len() >= 16 => {
                        (text.get(..8), text.get(16..)).hash(&mut self.ordered)
                    }
                    text => text.hash(&mut self.ordered),
                }
                if_more(reply.bytes().len() as u64 == STRING_PAGE, Next::Text(start + STRING_PAGE))
            }
            Next::List(start) => {
                reply.hash(&mut self.ordered);
                if_more(count == PAGE, Next::List(start + PAGE))
            }
            Next::SortedSet(start) => {
                // Servers print the same score in different ways, and some keep the sign of a zero.
                let score = |text: &Reply| {
                    text.text().parse::<f64>().ok().map(|score| (score + 0.0).to_bits())
                };
                items
                    .chunks_exact(2)
                    .for_each(|pair| (&pair[0], score(&pair[1])).hash(&mut self.ordered));
                if_more(count == 2 * PAGE, Next::SortedSet(start + PAGE))
            }
            Next::Set(_) => {
                members.iter().for_each(|member| self.add_member(member));
                if_more(cursor != "0", Next::Set(cursor))
            }
            Next::Hash(_) => {
                members.chunks(2).for_each(|pair| self.add_member(pair));
                match abilities.field_expiry_times && !members.is_empty() {
                    true => {
                        Next::FieldExpiries(members.iter().step_by(2).cloned().collect(), cursor)
                    }
                    false => if_more(cursor != "0", Next::Hash(cursor)),
                }
            }
            Next::FieldExpiries(fields, cursor) => {
                fields.iter().zip(items).for_each(|pair| self.add_member(pair));
                if_more(cursor != "0", Next::Hash(cursor))
            }
            Next::Stream(_) => {
                reply.hash(&mut self.ordered);
                let last =
                    items.last().and_then(|entry| entry.list().first()).filter(|_| count == PAGE);
                last.map_or(Next::Groups, |id| Next::Stream(format!("({}", id.text())))
            }
            Next::Groups => {
                let state = |group: &Reply| {
                    ["name", "pending", "last-delivered-id"].map(|it| group.field(it).clone())
                };
                items.iter().for_each(|group| self.add_member(state(group)));
                Next::Nothing
            }
        }
    }
}
