//! Sends keys to one primary in batches, reading each batch's replies while the next is on its way.

use std::collections::VecDeque;

use anyhow::{Result, anyhow, ensure};
use valkey_topology::Slot;

use crate::Refusal;
use crate::rdb::{Key, Value};
use crate::wire::{Rejection, Wire};

const BATCH_BYTES: usize = 128 << 10;
const STRINGS_AT_ONCE: usize = 64;

pub struct Load {
    wire: Wire,
    database: u64,
    /// The command that short strings of one slot are gathered in. It costs the server far less than a `RESTORE` each.
    strings: Option<(Slot, Vec<Vec<u8>>)>,
    /// The slot of each command whose reply has not been read, and how many of them have been sent.
    unanswered: VecDeque<Slot>,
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
        Self {
            wire,
            database: 0,
            strings: None,
            unanswered: VecDeque::new(),
            sent: 0,
            tally: Tally::default(),
        }
    }

    pub fn add(&mut self, key: Key, slot: Slot) -> Result<()> {
        if std::mem::replace(&mut self.database, key.database) != key.database {
            self.drain()?;
            self.wire.call(&["SELECT", &key.database.to_string()])?;
        }
        match key.value {
            Value::Text(text) => {
                let is_closed =
                    |(of, words): &(Slot, Vec<_>)| *of != slot || words.len() > 2 * STRINGS_AT_ONCE;
                if self.strings.as_ref().is_some_and(is_closed) {
                    self.queue_strings()?;
                }
                let (_, words) = self.strings.get_or_insert_with(|| (slot, vec![b"MSETNX".into()]));
                words.extend([key.name, text]);
            }
            Value::Dump(dump) => {
                // To RESTORE, 0 means never.
                let expiry = key.expires_at.map_or(0, |time| time.max(1)).to_string();
                self.wire.queue(&[
                    &b"RESTORE"[..],
                    &key.name,
                    expiry.as_bytes(),
                    &dump,
                    b"ABSTTL",
                ])?;
                self.unanswered.push_back(slot);
            }
        }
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

    fn queue_strings(&mut self) -> Result<()> {
        let Some((slot, command)) = self.strings.take() else { return Ok(()) };
        self.unanswered.push_back(slot);
        self.wire.queue(&command)
    }

    fn drain(&mut self) -> Result<()> {
        self.queue_strings()?;
        self.exchange().and_then(|()| self.exchange())
    }

    fn exchange(&mut self) -> Result<()> {
        self.wire.send()?;
        for slot in self.unanswered.drain(..self.sent) {
            if self.wire.reply().map_err(|error| blame(slot, error))? == "0" {
                return Err(twice(slot).into());
            }
        }
        self.sent = self.unanswered.len();
        Ok(())
    }
}

// Key names can be personal data, and these end up in status.
fn twice(slot: Slot) -> Refusal {
    Refusal(format!("a key in slot {slot} is in two of the files"))
}

fn blame(slot: Slot, error: anyhow::Error) -> anyhow::Error {
    let Some(Rejection(why)) = error.downcast_ref() else { return error };

    let refusal = match why.split(' ').next() {
        Some("OOM") => {
            "the data does not fit in maxmemory: raise the memory limit or spec.shards".to_owned()
        }
        Some("BUSYKEY") => return twice(slot).into(),
        Some("ERR") => format!(
            "the server refuses a key in slot {slot} ({why}); a module's type needs its module in spec.modules"
        ),
        _ => return anyhow!("the server takes no keys now: {why}"),
    };
    Refusal(refusal).into()
}
