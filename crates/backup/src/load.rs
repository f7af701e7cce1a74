//! Sends keys to one primary in batches, reading each batch's replies while the next is on its way.

use std::collections::VecDeque;

use anyhow::{Result, anyhow, ensure};

use crate::Refusal;
use crate::rdb::Key;
use crate::wire::{Rejection, Wire};

const BATCH_BYTES: usize = 128 << 10;

pub struct Load {
    wire: Wire,
    database: u64,
    /// The keys whose replies have not been read, and how many of them have been sent.
    unanswered: VecDeque<Vec<u8>>,
    sent: usize,
    pub tally: Tally,
}

#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub keys: u64,
    /// Those that cannot expire.
    pub lasting: u64,
}

impl Load {
    pub fn new(wire: Wire) -> Self {
        Self { wire, database: 0, unanswered: VecDeque::new(), sent: 0, tally: Tally::default() }
    }

    pub fn add(&mut self, key: Key) -> Result<()> {
        if std::mem::replace(&mut self.database, key.database) != key.database {
            self.drain()?;
            self.wire.call(&["SELECT", &key.database.to_string()])?;
        }
        // To RESTORE, 0 means never.
        let expiry = key.expires_at.map_or(0, |time| time.max(1)).to_string();
        self.wire.queue(&[&b"RESTORE"[..], &key.name, expiry.as_bytes(), &key.dump, b"ABSTTL"])?;
        self.unanswered.push_back(key.name);
        self.tally.keys += 1;
        self.tally.lasting += u64::from(!key.is_volatile);
        if self.wire.queued_bytes() >= BATCH_BYTES { self.exchange() } else { Ok(()) }
    }

    /// Returns once that many replicas have everything too.
    pub fn finish(mut self, replicas: u8) -> Result<Tally> {
        self.drain()?;
        let confirmed: u8 = self.wire.call(&["WAIT", &replicas.to_string(), "100000"])?.parse()?;
        ensure!(
            confirmed >= replicas,
            "only {confirmed} of {replicas} replicas have confirmed the keys"
        );
        Ok(self.tally)
    }

    fn drain(&mut self) -> Result<()> {
        self.exchange().and_then(|()| self.exchange())
    }

    fn exchange(&mut self) -> Result<()> {
        self.wire.send()?;
        for key in self.unanswered.drain(..self.sent) {
            self.wire.reply().map_err(|error| blame(&key, error))?;
        }
        self.sent = self.unanswered.len();
        Ok(())
    }
}

fn blame(key: &[u8], error: anyhow::Error) -> anyhow::Error {
    let Some(Rejection(why)) = error.downcast_ref() else { return error };
    // Key names can be personal data, and this ends up in status.
    let key = format!("a key in slot {}", valkey_topology::Slot::of_key(key));
    let refusal = match why.split(' ').next() {
        Some("OOM") => {
            "the data does not fit in maxmemory: raise the memory limit or spec.shards".to_owned()
        }
        Some("BUSYKEY") => format!("{key} is in two of the files"),
        Some("ERR") => format!(
            "the server refuses {key} ({why}); a module's type needs its module in spec.modules"
        ),
        _ => return anyhow!("the server takes no keys now: {why}"),
    };
    Refusal(refusal).into()
}
