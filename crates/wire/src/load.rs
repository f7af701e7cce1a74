//! Sends keys to one primary in batches, reading each batch's replies while later ones are on their way.

use std::collections::VecDeque;

use anyhow::{Result, anyhow};
use valkey_operator_contract::job::{Refusal, refuse};
use valkey_operator_rdb::{Key, Value, quoted};
use valkey_topology::Slot;

use crate::connection::encode_word;
use crate::{Connection, Rejection, Reply, words};

const BATCH_BYTES: usize = 128 << 10;
/// With fewer, sender and server take turns whenever one of them loses its processor.
const BATCHES_IN_FLIGHT: usize = 16;
/// For each slot, so all of them hold up to 32 MiB.
const GATHERED_BYTES: usize = 2 << 10;

/// What to do about a key that the server has already.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Existing {
    Refuse,
    Replace,
}

pub struct Load<'a> {
    server: &'a mut Connection,
    existing: Existing,
    database: Option<u64>,
    /// By slot, or one for all with cluster mode off. One command for many strings costs far less than a `RESTORE` each.
    strings: Vec<Strings>,
    /// The key of each command whose reply has not been read, if it has just one.
    unanswered: VecDeque<Option<Vec<u8>>>,
    /// How many of those each batch has that has been sent.
    sent: VecDeque<usize>,
    tally: Tally,
}

/// Names and values, encoded as arguments.
#[derive(Clone, Default)]
struct Strings {
    count: usize,
    bytes: Vec<u8>,
}

#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub keys: u64,
    /// Those that cannot expire.
    pub lasting: u64,
}

impl std::iter::Sum for Tally {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        let add = |a: Self, b: Self| Self { keys: a.keys + b.keys, lasting: a.lasting + b.lasting };
        all.fold(Self::default(), add)
    }
}

impl<'a> Load<'a> {
    pub fn new(server: &'a mut Connection, is_cluster: bool, existing: Existing) -> Self {
        Self {
            server,
            existing,
            database: None,
            strings: vec![Strings::default(); if is_cluster { Slot::COUNT.into() } else { 1 }],
            unanswered: VecDeque::new(),
            sent: VecDeque::new(),
            tally: Tally::default(),
        }
    }

    pub fn add(&mut self, key: Key, slot: Slot) -> Result<()> {
        if self.database != Some(key.database) {
            self.drain()?.call(&["SELECT", &key.database.to_string()])?;
            self.database = Some(key.database);
        }
        match key.value {
            Value::Text(text) => {
                let index = usize::from(slot.number()) % self.strings.len();
                let strings = &mut self.strings[index];
                encode_word(&mut strings.bytes, &key.name);
                encode_word(&mut strings.bytes, &text);
                strings.count += 2;
                // Before the next one would make the buffer grow.
                if strings.bytes.len() + strings.bytes.len() * 2 / strings.count > GATHERED_BYTES {
                    self.queue_strings(index);
                }
            }
            Value::Dump(dump) => {
                // To RESTORE, 0 means never.
                let expiry = key.expires_at.map_or(0, |time| time.max(1)).to_string();
                let command = words!["RESTORE", key.name, expiry, dump, "ABSTTL", "REPLACE"];
                let left_out = usize::from(self.existing == Existing::Refuse);
                self.server.queue(&command[..command.len() - left_out]);
                self.unanswered.push_back(Some(key.name));
            }
        }
        self.tally.keys += 1;
        self.tally.lasting += u64::from(!key.is_volatile);
        self.exchange_if_full()
    }

    /// Returns once the server has taken every key so far, so that its connection is free.
    pub fn drain(&mut self) -> Result<&mut Connection> {
        for index in 0..self.strings.len() {
            self.queue_strings(index);
            self.exchange_if_full()?;
        }
        self.exchange(0)?;
        // The caller may select another.
        self.database = None;
        Ok(self.server)
    }

    /// What has been added since this was last called.
    pub fn take_tally(&mut self) -> Tally {
        std::mem::take(&mut self.tally)
    }

    fn queue_strings(&mut self, index: usize) {
        let Strings { count, bytes } = &mut self.strings[index];
        if *count > 0 {
            let name = if self.existing == Existing::Refuse { "MSETNX" } else { "MSET" };
            self.server.queue_encoded(name, std::mem::take(count), bytes);
            bytes.clear();
            bytes.shrink_to(GATHERED_BYTES);
            self.unanswered.push_back(None);
        }
    }

    fn exchange_if_full(&mut self) -> Result<()> {
        if self.server.queued_bytes() >= BATCH_BYTES {
            self.exchange(BATCHES_IN_FLIGHT)
        } else {
            Ok(())
        }
    }

    /// Sends a batch, and reads the replies to all but the last `unread` ones.
    fn exchange(&mut self, unread: usize) -> Result<()> {
        self.server.send()?;
        self.sent.push_back(self.unanswered.len() - self.sent.iter().sum::<usize>());
        let due: usize = self.sent.drain(..self.sent.len().saturating_sub(unread)).sum();
        for key in self.unanswered.drain(..due) {
            if self.server.reply().map_err(|error| blame(key, error))? == Reply::Number(0) {
                return refuse("a key is in two of the files");
            }
        }
        Ok(())
    }
}

fn blame(key: Option<Vec<u8>>, error: anyhow::Error) -> anyhow::Error {
    let key = key.map_or_else(|| "a key".to_owned(), |name| format!("key {}", quoted(&name)));
    let refusal = match Rejection::code(&error) {
        None => return error,
        Some("OOM") => crate::DOES_NOT_FIT.to_owned(),
        Some("BUSYKEY") => format!("{key} is in two of the files"),
        Some("ERR") => format!("the server refuses {key}: {error}"),
        Some(_) => return anyhow!("the server takes no keys now: {error}"),
    };
    Refusal(refusal).into()
}
