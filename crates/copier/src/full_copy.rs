//! Copies one source primary's snapshot over what the targets have of its slots.
//!
//! Nothing is flushed, so readers miss no key meanwhile, and a source that dies halfway leaves a copy of each.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, RandomState};
use std::io::{Read, sink};

use anyhow::{Context, Result};
use valkey_operator_contract::job::Refusal;
use valkey_operator_rdb::{self as rdb, Entry, Keep, Reader};
use valkey_operator_wire::{Connection, Existing, Load, Needs, words};
use valkey_topology::{Slot, SlotSet};

use crate::target::{Target, unavailable};
use crate::{batch, wait};

const KEYS_BETWEEN_REPORTS: u64 = 1024;

#[derive(Default)]
pub struct Copied {
    /// That of the writes that follow.
    pub database: u64,
    /// Those that have data outside any key.
    pub skipped_modules: BTreeSet<String>,
    libraries: Vec<Vec<u8>>,
    /// A hash of each key's database and name, in order, unless the targets had no keys of these slots.
    keys: Option<Vec<u64>>,
    hasher: RandomState,
}

/// `report` gets the count of keys so far, and may end the copy.
pub fn load(
    snapshot: impl Read,
    slots: &SlotSet,
    (targets, are_empty): (&mut [Target], bool),
    needs: &mut Needs,
    mut report: impl FnMut(u64) -> Result<()>,
) -> Result<Copied> {
    let mut copied = Copied { keys: (!are_empty).then(Vec::new), ..Copied::default() };
    let shares: Vec<_> = targets.iter().map(|target| target.slots.clone()).collect();
    let mut owners = vec![None; Slot::COUNT.into()];
    for (index, share) in shares.iter().enumerate() {
        share
            .intersection(slots)
            .iter()
            .for_each(|slot| owners[usize::from(slot.number())] = Some(index));
    }
    let mut loads: Vec<_> = targets
        .iter_mut()
        .map(|it| Load::new(&mut it.server, it.is_cluster, Existing::Replace))
        .collect();
    let (mut reader, mut count) = (Reader::open(snapshot, sink(), Keep::Everything)?, 0);
    while let Some(entry) = next_entry(&mut reader)? {
        let key = match entry {
            Entry::Key(key) => key,
            Entry::Functions(code) => {
                copied.libraries.push(code);
                continue;
            }
            Entry::ModuleData(name) => {
                copied.skipped_modules.insert(name);
                continue;
            }
        };
        let slot = Slot::of_key(&key.name);
        let Some(owner) = owners[usize::from(slot.number())] else { continue };
        if needs.add(&key)? {
            let mut all = loads.iter_mut().zip(&shares);
            all.try_for_each(|(load, share)| needs.check(load.drain()?, share))
                .map_err(unavailable)?;
        }
        if let Some(keys) = &mut copied.keys {
            keys.push(copied.hasher.hash_one((key.database, &key.name[..])));
        }
        loads[owner].add(key, slot).map_err(unavailable)?;
        count += 1;
        if count % KEYS_BETWEEN_REPORTS == 0 {
            report(count)?;
        }
    }
    reader.check_end()?;
    loads.iter_mut().try_for_each(|load| load.drain().map(drop)).map_err(unavailable)?;
    copied.keys.iter_mut().for_each(|keys| keys.sort_unstable());
    Ok(Copied { database: reader.stream_database(), ..copied })
}

/// Finds what the targets could not hold, and writes nothing.
pub fn check(source: &mut Connection, targets: &mut [Target], largest_value: u64) -> Result<()> {
    let mut needs = Needs::new(largest_value);
    let mut reader = Reader::open(source.snapshot()?, sink(), Keep::Outline)?;
    while let Some(entry) = next_entry(&mut reader)? {
        if let Entry::Key(key) = entry {
            needs.add(&key)?;
        }
    }
    batch::check(&needs, targets)
}

fn next_entry(reader: &mut Reader<impl Read, std::io::Sink>) -> Result<Option<Entry>> {
    match reader.next_entry() {
        Err(error)
            if error.downcast_ref().is_some_and(|Refusal(why)| why == rdb::HALF_OF_A_MOVE) =>
        {
            wait(crate::stream::MOVING_SLOTS)
        }
        Err(error) if !error.is::<Refusal>() => Err(error.context("its snapshot broke off")),
        entry => entry,
    }
}

impl Copied {
    /// Gives a target the libraries, and deletes the keys of `slots` that the source no longer has.
    pub fn finish(
        &self,
        target: &mut Target,
        slots: &SlotSet,
        keep_alive: impl FnMut() -> Result<()>,
    ) -> Result<()> {
        // A library that one shard lacks may be another's.
        if *slots == SlotSet::all() {
            let names: BTreeSet<_> =
                self.libraries.iter().map(|code| rdb::library_name(code)).collect();
            target.delete_libraries(|name| !names.contains(name)).map_err(unavailable)?;
        }
        self.libraries.iter().try_for_each(|code| target.load_library(code))?;
        let Some(keys) = &self.keys else { return Ok(()) };
        let is_stale = |database: u64, name: &[u8]| {
            slots.contains(Slot::of_key(name))
                && keys.binary_search(&self.hasher.hash_one((database, name))).is_err()
        };
        delete_keys(&mut target.server, is_stale, keep_alive)
    }
}

/// `is_stale` gets a key's database and name. `keep_alive` is called between pages, and may end it.
pub fn delete_keys(
    server: &mut Connection,
    is_stale: impl Fn(u64, &[u8]) -> bool,
    mut keep_alive: impl FnMut() -> Result<()>,
) -> Result<()> {
    for (database, _) in server.info().map_err(unavailable)?.databases() {
        let mut cursor = Some("0".to_owned());
        while let Some(place) = cursor {
            keep_alive()?;
            cursor = delete_page(server, database, &place, |name| is_stale(database, name))
                .map_err(unavailable)?;
        }
    }
    Ok(())
}

/// Returns the next cursor.
fn delete_page(
    server: &mut Connection,
    database: u64,
    cursor: &str,
    is_stale: impl Fn(&[u8]) -> bool,
) -> Result<Option<String>> {
    server.call(&["SELECT", &database.to_string()])?;
    let page = server.call(&["SCAN", cursor, "COUNT", "4096"])?;
    let (cursor, names) =
        page.list().first().zip(page.list().get(1)).context("SCAN is malformed")?;
    let stale: Vec<_> =
        names.list().iter().map(|name| name.bytes()).filter(|name| is_stale(name)).collect();
    stale.iter().for_each(|name| server.queue(&words!["UNLINK", name]));
    server.send()?;
    stale.iter().try_for_each(|_| server.reply().map(drop))?;
    Ok(Some(cursor.text()).filter(|cursor| cursor != "0"))
}
