//! Checks every file, and then sends each key to whichever primary has its slot.
//!
//! No client can sign in yet, so an attempt begins by emptying the servers.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use valkey_operator_contract::job::{Report, Target};
use valkey_topology::{NodeView, Slot, SlotSet, Version};

use crate::layout::{self, Valkey, patiently};
use crate::load::{Load, Tally};
use crate::manifest::{self, Content};
use crate::rdb::{self, Entry, Keep, Reader};
use crate::store::{Folder, missing};
use crate::wire::Rejection;
use crate::{functions, parallel, refuse};

const FILES_AT_ONCE: usize = 4;
/// They must fit a termination message.
const MOST_SKIPPED_NAMED: usize = 8;

struct File {
    name: String,
    /// Keys of other slots are leftovers of a move, and stale.
    slots: SlotSet,
    /// What the manifest or an earlier reading says.
    content: Option<Content>,
}

/// What a file asks of the servers.
#[derive(Default)]
struct Needs {
    version: u16,
    database: u64,
    largest_value: u64,
    modules: BTreeSet<String>,
    libraries: Vec<Vec<u8>>,
}

pub fn run(valkey: &Valkey, folder: &Folder, names: &[String], target: Target) -> Result<Report> {
    // Before any server sees a byte, because a corrupt value can crash one.
    let (files, needs): (Vec<_>, Vec<_>) =
        parallel::each(&list(folder, names)?, FILES_AT_ONCE, |_, file| {
            inspect(folder, file, target)
        })?
        .into_iter()
        .unzip();
    tracing::info!("the files are sound");
    // The resource's status says what keeps the cluster from forming.
    let primaries = patiently(Duration::MAX, || formed(valkey, target))?;
    tracing::info!("the cluster has formed");
    let evictions =
        parallel::each(&primaries, FILES_AT_ONCE, |_, primary| prepare(valkey, primary, &needs))?;
    let conflicts = parallel::each(&primaries, FILES_AT_ONCE, |_, primary| {
        let (mut wire, libraries) = (
            valkey.wire(primary.ip)?,
            files.iter().zip(&needs).map(|(file, needs)| (&file.slots, needs.libraries.as_slice())),
        );
        let refused = functions::load(&mut wire, &layout::slots(primary), libraries.collect())?;
        Load::new(wire).finish(target.replicas).map(|_| refused)
    })?;
    let modules = needs
        .iter()
        .flat_map(|needs| &needs.modules)
        .map(|name| format!("the data that module {name} keeps outside any key"));
    let skipped = BTreeSet::from_iter(conflicts.concat().iter().map(|library| format!("library {library:?} on each shard, because it conflicts with another or does not load")).chain(modules));
    let tallies = parallel::each(&files, FILES_AT_ONCE, |_, file| {
        load(valkey, folder, file, &primaries, target)
    })?;
    let loaded = parallel::each(&primaries, FILES_AT_ONCE, |index, primary| {
        let add = |sum: Tally, of_file: &Vec<Tally>| Tally {
            keys: sum.keys + of_file[index].keys,
            lasting: sum.lasting + of_file[index].lasting,
        };
        verify(valkey, primary, tallies.iter().fold(Tally::default(), add), evictions[index])
    })?;
    Ok(Report {
        keys: loaded.iter().map(|view| view.info.keys).sum(),
        bytes: files.iter().flat_map(|file| &file.content).map(|content| content.bytes).sum(),
        shards: target.shards,
        histories: loaded
            .iter()
            .map(|view| format!("{:.10}", view.info.position.replication_id))
            .collect(),
        skipped: skipped.into_iter().take(MOST_SKIPPED_NAMED).collect(),
        ..Report::default()
    })
}

fn list(folder: &Folder, names: &[String]) -> Result<Vec<File>> {
    // One that a replica kept from a full sync does not say so itself.
    if let Some(name) = names.iter().find(|name| name.ends_with(".base.rdb")) {
        return refuse(format!("{name}: {}", rdb::PART_OF_AOF));
    }
    if !names.is_empty() {
        return Ok(names
            .iter()
            .map(|name| File { name: name.clone(), slots: SlotSet::all(), content: None })
            .collect());
    }
    let Some(manifest) = folder.manifest()? else {
        return refuse(format!(
            "{folder} has no {}, so it holds no complete backup; plain RDB files go in spec.bootstrap.files",
            manifest::NAME
        ));
    };
    Ok(manifest
        .shards
        .into_iter()
        .map(|shard| File { name: shard.file, slots: shard.slots, content: Some(shard.content) })
        .collect())
}

/// Returns the RDB version, and what the file has turned out to hold.
fn read(
    folder: &Folder,
    file: &File,
    keep: Keep,
    mut take: impl FnMut(Entry) -> Result<()>,
) -> Result<(u16, Content)> {
    let Some(download) = folder.download(&file.name)? else { return missing(&file.name, folder) };
    let read = || {
        let mut reader = Reader::open(download, std::io::sink(), keep)?;
        while let Some(entry) = reader.next_entry()? {
            take(entry)?;
        }
        reader.check_end()?;
        let matches = |found: &Content, listed: &Content| match listed.keys_estimated {
            true => found.sha256 == listed.sha256,
            false => found == listed,
        };
        match (reader.version, reader.content(), &file.content) {
            (_, found, Some(listed)) if !matches(&found, listed) => refuse(format!(
                "it does not match its checksum and counts: it has {} keys in {} bytes with SHA-256 {:.12}, and should have {} in {} with {:.12}",
                found.keys, found.bytes, found.sha256, listed.keys, listed.bytes, listed.sha256
            )),
            (version, found, _) => Ok((version, found)),
        }
    };
    read().with_context(|| file.name.clone())
}

fn inspect(folder: &Folder, file: &File, target: Target) -> Result<(File, Needs)> {
    let mut needs = Needs::default();
    let (version, content) = read(folder, file, Keep::Functions, |entry| {
        match entry {
            Entry::Key(key) => {
                (needs.database, needs.largest_value) =
                    (needs.database.max(key.database), needs.largest_value.max(key.size))
            }
            Entry::ModuleData(name) => _ = needs.modules.insert(name),
            Entry::Functions(code) => needs.libraries.push(code),
        }
        Ok(())
    })?;
    // The rest of the command takes a few bytes too.
    let needed = needs.largest_value + 1024;
    if needed > target.largest_value {
        return refuse(format!(
            "{} has a large value: set proto-max-bulk-len and client-query-buffer-limit to {needed} or more in spec.config",
            file.name
        ));
    }
    Ok((
        File { name: file.name.clone(), slots: file.slots.clone(), content: Some(content) },
        Needs { version, ..needs },
    ))
}

fn formed(valkey: &Valkey, target: Target) -> Result<Vec<NodeView>> {
    let primaries = valkey.primaries()?;
    ensure!(
        primaries.len() == usize::from(target.shards),
        "{} of {} shards have slots",
        primaries.len(),
        target.shards
    );
    let is_whole = |view: &NodeView| {
        view.owns_slots()
            && view.info.prompt_replicas >= usize::from(target.replicas)
            && view.info.good_replicas != Some(0)
    };
    ensure!(primaries.iter().all(is_whole), "a shard lacks replicas, or takes no writes yet");
    Ok(primaries)
}

/// Returns the server's count of evictions.
fn prepare(valkey: &Valkey, primary: &NodeView, needs: &[Needs]) -> Result<u64> {
    let oldest = needs.iter().map(|needs| rdb::oldest_server(needs.version)).max();
    if let Some(Version(major, minor, _)) = oldest.filter(|oldest| primary.info.version < *oldest) {
        return refuse(format!(
            "the backup is too new for Valkey {}: set spec.image to Valkey {major}.{minor} or later",
            primary.info.version
        ));
    }
    let (mut wire, database) = (
        valkey.wire(primary.ip)?,
        needs.iter().map(|needs| needs.database).max().unwrap_or_default(),
    );
    match wire.call(&["SELECT", &database.to_string()]) {
        Err(error) if error.is::<Rejection>() => {
            let cure = match primary.info.standalone {
                true => format!("set databases to {} in spec.config", database.saturating_add(1)),
                false => format!(
                    "use Valkey 9 with cluster-databases set to {} in spec.config, or another resource in mode Replication",
                    database.saturating_add(1)
                ),
            };
            return refuse(format!("the backup has keys in database {database}: {cure}"));
        }
        outcome => outcome?,
    };
    wire.call(&["FLUSHALL"])?;
    wire.call(&["FUNCTION", "FLUSH"])?;
    evictions(valkey, primary)
}

fn evictions(valkey: &Valkey, primary: &NodeView) -> Result<u64> {
    let stats = valkey.wire(primary.ip)?.call(&["INFO", "stats"])?;
    stats
        .lines()
        .find_map(|line| line.strip_prefix("evicted_keys:")?.parse().ok())
        .context("the server does not count evictions")
}

/// Returns what each primary got.
fn load(
    valkey: &Valkey,
    folder: &Folder,
    file: &File,
    primaries: &[NodeView],
    target: Target,
) -> Result<Vec<Tally>> {
    let mut owners = vec![None; Slot::COUNT.into()];
    for (index, primary) in primaries.iter().enumerate() {
        layout::slots(primary)
            .intersection(&file.slots)
            .iter()
            .for_each(|slot| owners[usize::from(slot.number())] = Some(index));
    }
    let mut loads: Vec<Option<Load>> = primaries.iter().map(|_| None).collect();
    read(folder, file, Keep::Values, |entry| match entry {
        Entry::Key(key) => {
            let slot = Slot::of_key(&key.name);
            let Some(owner) = owners[usize::from(slot.number())] else {
                return Ok(());
            };
            match &mut loads[owner] {
                Some(load) => load.add(key, slot),
                none => none.insert(Load::new(valkey.wire(primaries[owner].ip)?)).add(key, slot),
            }
        }
        Entry::Functions(_) | Entry::ModuleData(_) => Ok(()),
    })?;
    loads
        .into_iter()
        .map(|load| load.map_or_else(|| Ok(Tally::default()), |load| load.finish(target.replicas)))
        .collect()
}

fn verify(
    valkey: &Valkey,
    primary: &NodeView,
    sent: Tally,
    evictions_before: u64,
) -> Result<NodeView> {
    let now = valkey.view(primary.ip)?;
    ensure!(
        now.info.run_id == primary.info.run_id && now.owns_slots(),
        "the primary at {} was replaced meanwhile",
        primary.ip
    );
    if evictions(valkey, primary)? != evictions_before {
        return refuse(
            "the data does not fit in maxmemory, and keys were evicted: raise the memory limit or spec.shards",
        );
    }
    ensure!(
        (sent.lasting..=sent.keys).contains(&now.info.keys),
        "the primary at {} has {} keys of {}",
        primary.ip,
        now.info.keys,
        sent.keys
    );
    Ok(now)
}
