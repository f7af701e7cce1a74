//! Removes old scheduled backups, after a new one is complete.

use std::cmp::Reverse;

use anyhow::Result;

use crate::Refusal;
use crate::manifest::{self, Manifest};
use crate::store::Folder;

/// Their names must fit a termination message. The next backup goes on.
const MOST_AT_ONCE: usize = 40;

/// Adds the name of each folder that it removes to `removed`.
pub fn prune(
    folder: &Folder,
    newest: &Manifest,
    keep: usize,
    losses: &[u64],
    removed: &mut Vec<String>,
) -> Result<()> {
    let mut series = Vec::new();
    for other in folder.siblings()?.into_iter().filter(|other| other.name() != folder.name()) {
        match other.manifest() {
            // A resource that was created again may be empty, and must not push its predecessor's backups out.
            Ok(Some(manifest)) if manifest.scheduled && manifest.cluster == newest.cluster => {
                series.push((other, manifest))
            }
            Err(error) if !error.is::<Refusal>() => return Err(error),
            Ok(_) | Err(_) => {}
        }
    }
    series.sort_by_key(|(_, manifest)| Reverse(manifest.taken_at()));
    // Backups of a cluster that has lost a shard must not push out the last one that has it.
    let empty_shards = |manifest: &Manifest| {
        manifest.shards.iter().filter(|shard| shard.content.keys == 0).count()
    };
    let fuller =
        series.iter().position(|(_, manifest)| empty_shards(manifest) < empty_shards(newest));
    let before = |loss: &u64| series.iter().position(|(_, manifest)| manifest.taken_at() < *loss);
    let spared: Vec<_> = losses.iter().filter_map(before).chain(fuller).collect();
    let old = series
        .iter()
        .enumerate()
        .skip(keep.saturating_sub(1))
        .filter(|(index, _)| !spared.contains(index));
    for (_, (other, manifest)) in old.rev().take(MOST_AT_ONCE) {
        // The manifest first, so that what is left at any moment does not look complete.
        other.delete(manifest::NAME)?;
        removed.push(other.name().to_owned());
        manifest.shards.iter().try_for_each(|shard| other.delete(&shard.file))?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use valkey_operator_contract::job::Store;

    use super::*;
    use crate::manifest::tests::FIRST_FORMAT;

    #[test]
    fn only_its_own_old_files_go_and_never_the_last_good_one() {
        let (runtime, volume) =
            (tokio::runtime::Runtime::new().unwrap(), tempfile::tempdir().unwrap());
        let _entered = runtime.enter();
        let store = Store::Folder { path: volume.path().display().to_string() };
        let write = |name: &str, time, change: fn(&mut Manifest)| {
            let (folder, mut manifest) = (
                Folder::open(&store, &format!("ns/db/{name}"), None).unwrap(),
                Manifest::parse(FIRST_FORMAT.as_bytes()).unwrap(),
            );
            manifest.shards.iter_mut().for_each(|shard| shard.taken_at = time);
            change(&mut manifest);
            folder.write_manifest(&manifest).unwrap();
            (folder, manifest)
        };
        let emptied = |manifest: &mut Manifest| {
            manifest.shards.iter_mut().for_each(|shard| shard.content.keys = 0)
        };
        write("manual", 1, |manifest| manifest.scheduled = false);
        write("predecessor", 1, |manifest| manifest.cluster.uid = "other".into());
        write("later-format", 1, |manifest| manifest.format = 2);
        write("old", 2, |_| ());
        write("last-with-keys", 3, |_| ());
        write("empty", 4, emptied);
        let file = |name: &str| volume.path().join("ns/db/old").join(name);
        ["shard-0.rdb", "notes.txt"]
            .iter()
            .for_each(|name| std::fs::write(file(name), "").unwrap());

        let ((folder, manifest), mut removed) = (write("newest", 5, emptied), Vec::new());
        prune(&folder, &manifest, 1, &[3], &mut removed).unwrap();
        assert_eq!(removed, ["empty"]);
        prune(&folder, &manifest, 1, &[], &mut removed).unwrap();
        assert_eq!(removed, ["empty", "old"]);
        assert!(file("notes.txt").exists() && !file("shard-0.rdb").exists());

        // A clock that has gone back does not make the new one old.
        let ((folder, manifest), mut removed) = (write("refilled", 0, |_| ()), Vec::new());
        prune(&folder, &manifest, 2, &[], &mut removed).unwrap();
        assert_eq!(removed, ["last-with-keys"]);
    }
}
