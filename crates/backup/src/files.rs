//! The RDB files of a backup, and what they ask of the servers.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use valkey_operator_contract::job::{CHECKPOINT_PREFIX, refuse};
use valkey_operator_rdb::{self as rdb, Content, Entry, Hashing, Keep, Reader};
use valkey_operator_wire::Needs;
use valkey_topology::SlotSet;

use crate::progress::Phases;
use crate::store::{Folder, missing};
use crate::{manifest, parallel};

pub const FILES_AT_ONCE: usize = 4;

struct Listed {
    name: String,
    slots: SlotSet,
    /// What the manifest says.
    content: Option<Content>,
}

/// One that has been read to its end, and found sound.
pub struct File {
    pub name: String,
    /// Keys of other slots are leftovers of a move, and stale.
    pub slots: SlotSet,
    pub content: Content,
    pub needs: Needs,
    /// Those that have data outside any key.
    pub modules: BTreeSet<String>,
    pub libraries: Vec<Vec<u8>>,
}

/// This comes before any server sees a byte, because a corrupt value can crash one. With no `names`, the manifest has them.
pub fn inspect(
    folder: &Folder,
    names: &[String],
    largest_value: u64,
    phases: &Phases,
) -> Result<Vec<File>> {
    let listed = list(folder, names)?;
    let keys = listed.iter().map(|file| Some(file.content.as_ref()?.keys)).sum();
    phases.begin("is checking the files", keys);
    parallel::each(&listed, FILES_AT_ONCE, |_, listed| {
        let (mut needs, mut modules) = (Needs::new(largest_value), BTreeSet::new());
        let mut libraries = Vec::new();
        let content =
            read(folder, &listed.name, listed.content.as_ref(), Keep::Outline, |entry| {
                match entry {
                    Entry::Key(key) => {
                        phases.count_key();
                        needs.add(&key)?;
                    }
                    Entry::ModuleData(name) => _ = modules.insert(name),
                    // The backup of a copy has the copier's notes, which say nothing about another cluster.
                    Entry::Functions(code)
                        if rdb::library_name(&code).starts_with(CHECKPOINT_PREFIX) => {}
                    Entry::Functions(code) => libraries.push(code),
                }
                Ok(())
            })?;
        let (name, slots) = (listed.name.clone(), listed.slots.clone());
        Ok(File { name, slots, content, needs, modules, libraries })
    })
}

impl File {
    /// Fails at the end if the file has changed since it was inspected.
    pub fn read_keys(
        &self,
        folder: &Folder,
        mut take: impl FnMut(rdb::Key) -> Result<()>,
    ) -> Result<()> {
        let take = |entry| match entry {
            Entry::Key(key) => take(key),
            Entry::Functions(_) | Entry::ModuleData(_) => Ok(()),
        };
        read(folder, &self.name, Some(&self.content), Keep::Everything, take).map(drop)
    }
}

fn list(folder: &Folder, names: &[String]) -> Result<Vec<Listed>> {
    // One that a replica kept from a full sync does not say so itself.
    if let Some(name) = names.iter().find(|name| name.ends_with(".base.rdb")) {
        return refuse(format!("{name}: {}", rdb::PART_OF_AOF));
    }
    if !names.is_empty() {
        let plain =
            |name: &String| Listed { name: name.clone(), slots: SlotSet::all(), content: None };
        return Ok(names.iter().map(plain).collect());
    }
    let Some(manifest) = folder.manifest()? else {
        return refuse(format!(
            "{folder} has no {}, so it holds no complete backup; name plain RDB files in the field files",
            manifest::NAME
        ));
    };
    let shards = manifest.shards.into_iter();
    Ok(shards
        .map(|it| Listed { name: it.file, slots: it.slots, content: Some(it.content) })
        .collect())
}

/// Returns what the file has turned out to hold.
fn read(
    folder: &Folder,
    name: &str,
    expected: Option<&Content>,
    keep: Keep,
    mut take: impl FnMut(Entry) -> Result<()>,
) -> Result<Content> {
    let Some(download) = folder.download(name)? else { return missing(name, folder) };
    let read = || {
        let mut reader = Reader::open(download, Hashing::new(std::io::sink()), keep)?;
        while let Some(entry) = reader.next_entry()? {
            take(entry)?;
        }
        reader.check_end()?;
        let matches = |found: &Content, listed: &Content| match listed.keys_estimated {
            true => found.sha256 == listed.sha256,
            false => found == listed,
        };
        match (reader.content(), expected) {
            (found, Some(listed)) if !matches(&found, listed) => refuse(format!(
                "it does not match its checksum and counts: it has {} keys in {} bytes with SHA-256 {:.12}, and should have {} in {} with {:.12}",
                found.keys, found.bytes, found.sha256, listed.keys, listed.bytes, listed.sha256
            )),
            (found, _) => Ok(found),
        }
    };
    read().with_context(|| name.to_owned())
}
