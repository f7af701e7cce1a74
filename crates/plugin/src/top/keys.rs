//! The largest and the hottest of a bounded number of a server's keys.
//!
//! None of these commands counts as a use of a key, so they change nothing about what is evicted.

use std::cmp::Reverse;
use std::time::Instant;

use anyhow::Result;
use valkey_operator_wire::{Connection, Info, Rejection, words};

use super::sample::{Bounds, refusable};

/// So few that other clients wait well under a millisecond for a batch.
const BATCH: u64 = 100;

#[derive(Default)]
pub struct Keys {
    pub seen: u64,
    /// Absent if every key was seen.
    pub unseen: Option<u64>,
    pub largest: Vec<Key>,
    /// Absent without an LFU policy.
    pub hottest: Option<Vec<Key>>,
}

#[derive(Clone)]
pub struct Key {
    pub database: u64,
    pub name: Vec<u8>,
    pub bytes: u64,
    /// The logarithmic counter of an LFU policy, up to 255.
    pub frequency: u64,
}

pub fn scan(connection: &mut Connection, info: &Info, bounds: Bounds) -> Result<Keys> {
    let deadline = Instant::now() + bounds.scan_time;
    let is_lfu = info.field::<String>("maxmemory_policy").is_some_and(|it| it.ends_with("lfu"));
    let mut keys = Keys { hottest: is_lfu.then(Vec::new), ..Keys::default() };
    let (mut scanned, mut refusal) = (0, None);
    let mut is_complete = true;
    'databases: for (database, _) in info.databases() {
        // It is the first if it has keys, and Valkey 8 has no other in cluster mode.
        if database != 0 {
            connection.call(&words!["SELECT", database.to_string()])?;
        }
        let mut cursor = "0".to_owned();
        loop {
            let room = bounds.keys - scanned;
            if room == 0 || Instant::now() >= deadline {
                is_complete = false;
                break 'databases;
            }
            let (next, mut names) = page(connection, &cursor)?;
            is_complete &= names.len() as u64 <= room;
            names.truncate(room.try_into().unwrap_or(usize::MAX));
            scanned += names.len() as u64;
            for measured in measure(connection, database, names, is_lfu)? {
                match measured {
                    Ok(key) => keys.add(key, bounds.rows),
                    Err(why) => refusal = Some(why),
                }
            }
            if next == "0" {
                break;
            }
            cursor = next;
        }
    }
    // A user may be kept from some keys, and a key may be on its way to another shard.
    match refusal {
        Some(why) if keys.seen == 0 => return Err(why.into()),
        _ if is_complete && refusal.is_none() => {}
        _ => keys.unseen = Some(info.keys().saturating_sub(keys.seen)),
    }
    Ok(keys)
}

/// The next cursor, and the names.
fn page(connection: &mut Connection, cursor: &str) -> Result<(String, Vec<Vec<u8>>)> {
    let reply = connection.call(&words!["SCAN", cursor, "COUNT", BATCH.to_string()])?;
    let [next, names] = reply.list() else { anyhow::bail!("its reply to SCAN is unreadable") };
    Ok((next.text(), names.list().iter().map(|name| name.bytes().to_vec()).collect()))
}

/// Leaves out those that have gone meanwhile.
fn measure(
    connection: &mut Connection,
    database: u64,
    names: Vec<Vec<u8>>,
    is_lfu: bool,
) -> Result<Vec<Result<Key, Rejection>>> {
    for name in &names {
        // It samples five elements, so it is as quick for a huge key as for a small one.
        connection.queue(&words!["MEMORY", "USAGE", name]);
        if is_lfu {
            connection.queue(&words!["OBJECT", "FREQ", name]);
        }
    }
    connection.send()?;
    let mut number = || {
        let reply = refusable(connection.reply())?;
        anyhow::Ok(reply.map(|reply| u64::try_from(reply.number()?).ok()))
    };
    let mut measured = Vec::new();
    for name in names {
        let (bytes, frequency) = (number()?, if is_lfu { number()? } else { Ok(Some(0)) });
        let key = || {
            Ok(bytes?.zip(frequency?).map(|(bytes, frequency)| Key {
                database,
                name,
                bytes,
                frequency,
            }))
        };
        measured.extend(key().transpose());
    }
    Ok(measured)
}

impl Keys {
    fn add(&mut self, key: Key, rows: usize) {
        self.seen += 1;
        let rank = |list: &mut Vec<Key>, measure: fn(&Key) -> u64| {
            // SCAN may give a key twice.
            list.retain(|other| (other.database, &other.name) != (key.database, &key.name));
            list.push(key.clone());
            list.sort_by_key(|key| Reverse(measure(key)));
            list.truncate(rows);
        };
        rank(&mut self.largest, |key| key.bytes);
        self.hottest.iter_mut().for_each(|list| rank(list, |key| key.frequency));
    }
}
