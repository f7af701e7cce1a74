//! Finds the backups in a store by their manifests alone.

use anyhow::Result;
use valkey_operator_contract::job::files::{Backup, File};

use crate::manifest::Manifest;
use crate::store::Folder;
use crate::{Refusal, parallel};

const MANIFESTS_AT_ONCE: usize = 8;

/// Those that are `depth` folders below `top`.
pub fn list(top: &Folder, depth: u8) -> Result<Vec<Backup>> {
    let mut folders = vec![(String::new(), top.clone())];
    for _ in 0..depth {
        for (path, parent) in std::mem::take(&mut folders) {
            let children = parent.children()?.into_iter();
            folders.extend(children.map(|child| (format!("{path}/{}", child.name()), child)));
        }
    }
    let found = parallel::each(&folders, MANIFESTS_AT_ONCE, |_, (path, folder)| {
        let path = path.trim_start_matches('/').to_owned();
        match folder.manifest() {
            Ok(manifest) => Ok(manifest.map(|manifest| describe(path, manifest))),
            Err(flaw) if flaw.is::<Refusal>() && depth > 0 => {
                Ok(Some(Backup { path, flaw: Some(flaw.to_string()), ..Backup::default() }))
            }
            Err(error) => Err(error),
        }
    })?;
    Ok(found.into_iter().flatten().collect())
}

fn describe(path: String, manifest: Manifest) -> Backup {
    let taken_at = manifest.taken_at();
    let valkey_version =
        manifest.shards.first().map(|shard| shard.valkey_version.clone()).unwrap_or_default();
    let files = manifest.shards.into_iter().map(|shard| File {
        name: shard.file,
        bytes: shard.content.bytes,
        sha256: shard.content.sha256,
        keys: shard.content.keys,
    });
    Backup { path, taken_at, valkey_version, files: files.collect(), flaw: None }
}
