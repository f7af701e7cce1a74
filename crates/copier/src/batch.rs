//! Turns a run of one source primary's writes into commands for the targets, and applies them.

use anyhow::{Context, Result};
use valkey_operator_contract::job::refuse;
use valkey_operator_rdb::{self as rdb, Key, Value};
use valkey_operator_wire::{Needs, Words};
use valkey_topology::{Slot, SlotSet};

use crate::commands::{Commands, describe};
use crate::rewrite;
use crate::target::{Target, blame, unavailable};

/// The source did something that only a full copy can repeat here.
#[derive(Debug, thiserror::Error)]
#[error("the source's {0} calls for a full copy")]
pub struct NeedsFullCopy(String);

struct Write {
    command: Words,
    database: u64,
    /// Where it ends in the source's stream.
    offset: u64,
    /// Absent if it is for every target.
    slot: Option<Slot>,
    /// Where the transaction began that it is in.
    transaction: Option<u64>,
}

pub struct Batch {
    /// Those of the source's primary.
    slots: SlotSet,
    commands: Commands,
    needs: Needs,
    writes: Vec<Write>,
    /// Each `FUNCTION` command, and its offset. No write depends on one, so they come last.
    functions: Vec<(Words, u64)>,
    transaction: Option<u64>,
    pub database: u64,
}

impl Batch {
    pub fn new(slots: SlotSet, needs: Needs, database: u64) -> Self {
        let (commands, writes, functions) = Default::default();
        Self { slots, commands, needs, writes, functions, transaction: None, database }
    }

    pub fn is_in_transaction(&self) -> bool {
        self.transaction.is_some()
    }

    /// A primary that moves a slot away deletes its keys, which are not gone.
    pub fn deletes(&self) -> bool {
        self.writes.iter().any(|write| matches!(&write.command[0][..], b"DEL" | b"UNLINK"))
    }

    /// Asks the targets about what is new to it, and changes nothing there.
    pub fn add(&mut self, mut command: Words, offset: u64, targets: &mut [Target]) -> Result<()> {
        command[0].make_ascii_uppercase();
        let second = command.get(1).map(Vec::as_slice).unwrap_or_default();
        match &command[0][..] {
            b"SELECT" => self.database = str::from_utf8(second)?.parse()?,
            b"MULTI" => self.transaction = Some(offset),
            b"EXEC" => self.transaction = None,
            // The script cache is not data, and replicas have run without it since Redis 7.
            b"PING" | b"REPLCONF" | b"SCRIPT" => {}
            b"PUBLISH" if second == b"__sentinel__:hello" => {}
            b"CLUSTER" if second.eq_ignore_ascii_case(b"SYNCSLOTS") => {}
            b"FUNCTION" => self.functions.push((command, offset)),
            // A cluster passes it on to its other nodes.
            b"PUBLISH" => {
                let any = self.slots.iter().next();
                self.push(command, offset, any);
            }
            b"FLUSHALL" | b"FLUSHDB" | b"SWAPDB"
                if targets.iter().all(|it| it.slots.difference(&self.slots).is_empty()) =>
            {
                self.check_database(targets)?;
                self.push(command, offset, None);
            }
            b"FLUSHALL" | b"FLUSHDB" | b"SWAPDB" | b"CLUSTER" | b"TRIMSLOTS" | b"SFLUSH" => {
                return Err(NeedsFullCopy(command[0].escape_ascii().to_string()).into());
            }
            _ => return self.add_write(command, offset, targets),
        }
        Ok(())
    }

    fn push(&mut self, command: Words, offset: u64, slot: Option<Slot>) {
        let (database, transaction) = (self.database, self.transaction);
        self.writes.push(Write { command, database, offset, slot, transaction });
    }

    fn add_write(&mut self, mut command: Words, offset: u64, targets: &mut [Target]) -> Result<()> {
        let target = targets.first_mut().context("there is no target")?;
        rewrite::for_a_client(&mut command, target.version);
        let slots = self.commands.slots(&command, target)?;
        let Some(&slot) = slots.first() else {
            return refuse(format!("{} cannot be applied: it names no key", describe(&command)));
        };
        // Keys of a slot that is being imported are copied once it has arrived.
        if !self.slots.contains(slot) {
            return Ok(());
        }
        if target.is_cluster && slots.iter().any(|other| *other != slot) {
            return refuse(format!(
                "{} cannot be applied: its keys are in different slots. Give them a common {{tag}}, or follow in mode Replication",
                describe(&command)
            ));
        }
        self.check_database(targets)?;
        self.needs.check_size(
            &command[1],
            command.iter().map(|word| word.len() as u64).max().unwrap_or(0),
        )?;
        if let [name, key, _, payload, ..] = &mut command[..]
            && matches!(&name[..], b"RESTORE" | b"RESTORE-ASKING")
        {
            let (dump, requirement) = rdb::translate(key, payload)?;
            let (value, size) = (Value::Dump(dump.clone()), dump.len() as u64);
            let found = Key {
                database: 0,
                name: key.clone(),
                value,
                size,
                expires_at: None,
                is_volatile: false,
                requirement,
            };
            (*name, *payload) = (b"RESTORE".into(), dump);
            if self.needs.add(&found)? {
                check(&self.needs, targets)?;
            }
        }
        self.push(command, offset, Some(slot));
        Ok(())
    }

    /// A `SELECT` that failed among other commands would send those to the wrong database.
    fn check_database(&mut self, targets: &mut [Target]) -> Result<()> {
        if self.needs.add_database(self.database) { check(&self.needs, targets) } else { Ok(()) }
    }

    /// Whether the target lacks any of it.
    pub fn touches(&self, target: &Target) -> bool {
        self.writes_for(target).next().is_some()
            || self.functions.iter().any(|(_, offset)| *offset > target.offset)
    }

    fn writes_for(&self, target: &Target) -> impl Iterator<Item = &Write> {
        let is_lacking = |write: &&Write| {
            write.offset > target.offset
                && write.slot.is_none_or(|slot| target.slots.contains(slot))
        };
        self.writes.iter().filter(is_lacking)
    }

    /// Leaves the batch empty.
    pub fn apply(&mut self, targets: &mut [Target]) -> Result<()> {
        let send = |target: &mut Target| {
            let writes: Vec<_> = self.writes_for(target).collect();
            let queued = queue(&writes, target);
            target.server.send().map(|()| queued).map_err(unavailable)
        };
        let sent = targets.iter_mut().map(send).collect::<Result<Vec<_>>>()?;
        for (target, queued) in targets.iter_mut().zip(sent) {
            for index in queued {
                let command = || {
                    self.writes.iter().find(|it| it.offset == index).map(|it| describe(&it.command))
                };
                target
                    .server
                    .reply()
                    .map_err(|error| blame(|| command().unwrap_or_default(), error))?;
            }
            for (command, offset) in &self.functions {
                if *offset > target.offset {
                    change_libraries(command, target).map_err(unavailable)?;
                }
            }
        }
        self.writes.clear();
        self.functions.clear();
        Ok(())
    }
}

pub fn check(needs: &Needs, targets: &mut [Target]) -> Result<()> {
    targets
        .iter_mut()
        .try_for_each(|it| needs.check(&mut it.server, &it.slots))
        .map_err(unavailable)
}

/// Returns, for each reply to come, the offset of the write that it is about.
fn queue(writes: &[&Write], target: &mut Target) -> Vec<u64> {
    let (mut database, mut queued) = (None, Vec::with_capacity(writes.len() + 1));
    for group in writes.chunk_by(|a, b| a.transaction.is_some() && a.transaction == b.transaction) {
        // A cluster has no transaction across slots, so readers of the copy may see half of one.
        let is_one_slot =
            || group.iter().all(|it| (it.slot, it.database) == (group[0].slot, group[0].database));
        let is_wrapped = group.len() > 1 && (!target.is_cluster || is_one_slot());
        for (place, write) in group.iter().enumerate() {
            let mut send = |command: &[&[u8]]| {
                target.server.queue(command);
                queued.push(write.offset);
            };
            if database.replace(write.database) != Some(write.database) {
                send(&[b"SELECT", write.database.to_string().as_bytes()]);
            }
            if is_wrapped && place == 0 {
                send(&[b"MULTI"]);
            }
            send(&write.command.iter().map(Vec::as_slice).collect::<Vec<_>>());
            if is_wrapped && place + 1 == group.len() {
                send(&[b"EXEC"]);
            }
        }
    }
    queued
}

/// Several shards send the same change, and none may touch the checkpoints.
fn change_libraries(command: &Words, target: &mut Target) -> Result<()> {
    let [_, action, arguments @ ..] = &command[..] else { return Ok(()) };
    match (&action.to_ascii_uppercase()[..], arguments) {
        (b"LOAD", [.., code]) => target.load_library(code),
        (b"DELETE", [deleted]) => target.delete_libraries(|name| name.as_bytes() == deleted),
        (b"FLUSH", _) => target.delete_libraries(|_| true),
        (b"RESTORE", [payload, policy @ ..]) => {
            if policy.iter().any(|word| word.eq_ignore_ascii_case(b"FLUSH")) {
                target.delete_libraries(|_| true)?;
            }
            rdb::libraries_in(payload)?.iter().try_for_each(|code| target.load_library(code))
        }
        _ => refuse(format!("{} cannot be applied: it is unknown", describe(command))),
    }
}
