//! Proves that a backup can be restored, on a scratch server that is emptied as it goes.

use std::hash::{BuildHasher, RandomState};
use std::path::Path;
use std::process::{Child, Command};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use valkey_operator_contract::job::{Report, ScratchServer, refuse};
use valkey_operator_wire::{Connection, Existing, Load};
use valkey_topology::{Slot, SlotSet};

use crate::files::{self, File};
use crate::functions;
use crate::layout::patiently;
use crate::store::Folder;

/// How much is sent before the server is counted and emptied, so that a small pod proves a backup of any size.
const WINDOW_BYTES: u64 = 4 << 20;
/// About what a server spends on a key besides its name and value.
const KEY_OVERHEAD: u64 = 64;

/// It is killed when dropped.
struct Process(Child);

impl Drop for Process {
    fn drop(&mut self) {
        let _gone_already = self.0.kill().and_then(|()| self.0.wait());
    }
}

/// `server` starts one if it is given the path of a configuration. It may write in `scratch`.
pub fn run(
    folder: &Folder,
    names: &[String],
    wanted: &ScratchServer,
    (server, scratch): (Command, &Path),
) -> Result<Report> {
    let files = files::inspect(folder, names, wanted.largest_value, &Default::default())?;
    let (mut process, mut connection) = start(wanted, server, scratch)?;
    let outcome = restore(folder, &files, wanted, &mut connection);
    match (outcome, process.0.try_wait()?) {
        (Err(error), Some(status)) => {
            Err(error.context(format!("the scratch server ended with {status}")))
        }
        (outcome, _) => outcome,
    }
}

fn start(
    wanted: &ScratchServer,
    mut server: Command,
    scratch: &Path,
) -> Result<(Process, Connection)> {
    let (config, socket) = (scratch.join("valkey.conf"), scratch.join("socket"));
    let databases = wanted.settings.databases(!wanted.is_cluster);
    let own = format!(
        "port 0\nunixsocket {socket:?}\ndir {scratch:?}\nsave \"\"\nappendonly no\nmaxmemory 0\nmin-replicas-to-write 0\ndatabases {databases}\n"
    );
    std::fs::write(&config, wanted.settings.0.clone() + &own)?;
    let mut process =
        Process(server.arg(config).spawn().context("cannot start the scratch server")?);
    let connection = patiently(Duration::from_secs(60), || match process.0.try_wait()? {
        Some(status) => {
            Ok(refuse(format!("the scratch server ended with {status}; the Job's log says why")))
        }
        None => {
            Connection::open_local(&socket).and_then(|mut it| it.call(&["PING"]).map(|_| Ok(it)))
        }
    })??;
    Ok((process, connection))
}

fn restore(
    folder: &Folder,
    files: &[File],
    wanted: &ScratchServer,
    server: &mut Connection,
) -> Result<Report> {
    let all = SlotSet::all();
    files.iter().try_for_each(|file| file.needs.check_as(server, &all, wanted.is_cluster))?;
    functions::load(server, &all, files.iter().map(|it| (&it.slots, &it.libraries[..])).collect())?;
    let (mut load, mut weights) =
        (Load::new(server, false, Existing::Refuse), vec![0; Slot::COUNT.into()]);
    let (mut window, mut keys, mut memory) = (0, 0, 0);
    let mut count_window = |load: &mut Load| {
        count_and_empty(load).map(|(more, bytes)| (keys, memory) = (keys + more, memory + bytes))
    };
    // Only plain files can have a key in common. With two hashes, no two names are taken for one.
    let may_repeat = files.iter().filter(|file| file.slots == all).count() > 1;
    let (hashers, mut names) = ([RandomState::new(), RandomState::new()], Vec::new());
    for file in files {
        file.read_keys(folder, |key| {
            let (slot, weight) =
                (Slot::of_key(&key.name), key.name.len() as u64 + key.size + KEY_OVERHEAD);
            if !file.slots.contains(slot) {
                return Ok(());
            }
            names.extend(
                may_repeat
                    .then(|| hashers.each_ref().map(|it| it.hash_one((key.database, &key.name)))),
            );
            weights[usize::from(slot.number())] += weight;
            window += weight;
            load.add(key, slot)?;
            if window >= WINDOW_BYTES {
                window = 0;
                count_window(&mut load)?;
            }
            Ok(())
        })?;
    }
    count_window(&mut load)?;
    names.sort_unstable();
    if names.windows(2).any(|pair| pair[0] == pair[1]) {
        return refuse("a key is in two of the files");
    }
    wanted.room.map_or(Ok(()), |room| check_fit(&weights, memory, room))?;
    let bytes = files.iter().map(|file| file.content.bytes).sum();
    Ok(Report { keys, bytes, shards: files.len() as u16, ..Report::default() })
}

/// Returns how many keys the server had, and the memory that they took.
fn count_and_empty(load: &mut Load) -> Result<(u64, u64)> {
    let sent = load.take_tally();
    let server = load.drain()?;
    let full = server.info()?;
    ensure!(
        (sent.lasting..=sent.keys).contains(&full.keys()),
        "the scratch server has {} keys of {}",
        full.keys(),
        sent.keys
    );
    server.call(&["FLUSHALL", "SYNC"])?;
    let [before, after] =
        [&full, &server.info()?].map(|info| info.field::<u64>("used_memory").unwrap_or(0));
    Ok((full.keys(), before.saturating_sub(after)))
}

/// `weights` says how the `memory` is spread over the slots.
fn check_fit(weights: &[u64], memory: u64, (shards, capacity): (u16, u64)) -> Result<()> {
    let weight =
        |slots: SlotSet| slots.iter().map(|slot| weights[usize::from(slot.number())]).sum::<u64>();
    let heaviest =
        (0..shards).map(|shard| weight(SlotSet::share(shard, shards))).max().unwrap_or(0);
    match (memory as f64 * heaviest as f64 / weight(SlotSet::all()).max(1) as f64) as u64 {
        needed if needed > capacity => refuse(format!(
            "a shard would get about {} MiB of data, and may hold {}: raise the memory limit, or spec.shards in Cluster mode",
            needed.div_ceil(1 << 20),
            capacity >> 20
        )),
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests;
