//! Removes the old backups of a series, after a new one is complete.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use anyhow::Result;
use valkey_operator_contract::job::{Refusal, Spared};

use crate::manifest::{self, Manifest};
use crate::store::Folder;

/// Their names must fit a termination message. The next backup goes on.
const MOST_AT_ONCE: usize = 40;

/// Adds the name of each folder that it removes to `removed`, and of each `recorded` one that is gone already.
/// An attempt that is stopped or replaced may remove folders, and never report them.
pub fn prune(
    folder: &Folder,
    newest: &Manifest,
    keep: usize,
    Spared { losses, folders }: &Spared,
    recorded: &BTreeSet<String>,
    removed: &mut Vec<String>,
) -> Result<()> {
    let (mut series, mut gone) = (Vec::new(), recorded.clone());
    for other in folder.siblings()?.into_iter().filter(|other| other.name() != folder.name()) {
        let found = other.manifest();
        if !matches!(found, Ok(None)) {
            gone.remove(other.name());
        }
        match found {
            // A resource that was created again may be empty, and must not push its predecessor's backups out.
            Ok(Some(manifest))
                if manifest.series == newest.series && manifest.cluster == newest.cluster =>
            {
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
    let old =
        series.iter().enumerate().skip(keep.saturating_sub(1)).filter(|(index, (other, _))| {
            !spared.contains(index) && !folders.contains(other.name())
        });
    let mut outcome = Ok(());
    for (_, (other, manifest)) in old.rev().take(MOST_AT_ONCE) {
        // The manifest first, so that what is left at any moment does not look complete.
        let removal = other.delete(manifest::NAME).and_then(|()| {
            removed.push(other.name().to_owned());
            manifest.shards.iter().try_for_each(|shard| other.delete(&shard.file))
        });
        match removal {
            // One that the store has locked must not keep the later ones from going.
            Err(error) if error.is::<Refusal>() => outcome = outcome.and(Err(error)),
            removal => removal?,
        }
    }
    removed.extend(gone.into_iter().take(MOST_AT_ONCE - removed.len()));
    outcome
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::manifest::Series;
    use crate::store::tests::Volume;

    fn removed(
        (folder, manifest): &(Folder, Manifest),
        keep: usize,
        spared: &Spared,
    ) -> Vec<String> {
        let mut removed = Vec::new();
        prune(folder, manifest, keep, spared, &BTreeSet::new(), &mut removed).unwrap();
        removed
    }

    #[test]
    fn only_its_own_old_files_go_and_never_the_last_good_one() {
        let volume = Volume::new();
        let _entered = volume.runtime.enter();
        let emptied = |manifest: &mut Manifest| {
            manifest.shards.iter_mut().for_each(|shard| shard.content.keys = 0)
        };
        volume.write("manual", 1, |manifest| manifest.series.scheduled = false);
        volume.write("predecessor", 1, |manifest| manifest.cluster.uid = "other".into());
        volume.write("later-format", 1, |manifest| manifest.format = 2);
        volume.write("old", 2, |_| ());
        volume.write("last-with-keys", 3, |_| ());
        volume.write("empty", 4, emptied);
        let file = |name: &str| volume.root.path().join("ns/db/old").join(name);
        ["shard-0.rdb", "notes.txt"]
            .iter()
            .for_each(|name| std::fs::write(file(name), "").unwrap());

        let (newest, nothing) = (volume.write("newest", 5, emptied), Spared::default());
        assert_eq!(
            removed(&newest, 1, &Spared { losses: [3].into(), ..Spared::default() }),
            ["empty"]
        );
        assert_eq!(removed(&newest, 1, &nothing), ["old"]);
        assert!(file("notes.txt").exists() && !file("shard-0.rdb").exists());

        // A clock that has gone back does not make the new one old.
        assert_eq!(removed(&volume.write("refilled", 0, |_| ()), 2, &nothing), ["last-with-keys"]);
    }

    #[test]
    fn a_second_attempt_reports_what_the_first_removed() {
        let volume = Volume::new();
        let _entered = volume.runtime.enter();
        volume.write("later-format", 1, |manifest| manifest.format = 2);
        volume.write("old", 1, |_| ());
        volume.write("kept", 2, |_| ());
        let (folder, manifest) = volume.write("new", 3, |_| ());
        let recorded = ["later-format", "old", "kept"].map(str::to_owned).into();
        for _attempt in 0..2 {
            let mut removed = Vec::new();
            prune(&folder, &manifest, 2, &Spared::default(), &recorded, &mut removed).unwrap();
            assert_eq!(removed, ["old"]);
        }
    }

    #[test]
    fn another_series_and_a_folder_that_is_being_restored_stay() {
        let volume = Volume::new();
        let _entered = volume.runtime.enter();
        let by_hand =
            |it: &mut Manifest| it.series = Series { scheduled: false, manual_keep: Some(1) };
        volume.write("scheduled", 1, |_| ());
        volume.write("weekly", 1, |it| {
            it.series = Series { scheduled: false, manual_keep: Some(10) }
        });
        volume.write("restored", 2, by_hand);
        volume.write("old", 3, by_hand);
        let spared = Spared { folders: ["restored".to_owned()].into(), ..Spared::default() };
        assert_eq!(removed(&volume.write("new", 4, by_hand), 1, &spared), ["old"]);
        assert_eq!(removed(&volume.write("next", 5, |_| ()), 1, &Spared::default()), ["scheduled"]);
    }
}
