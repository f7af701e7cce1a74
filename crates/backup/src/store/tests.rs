//! What the tests of other modules store their files in, and the tests of the object stores.

mod object_stores;
mod servers;

use super::*;
use crate::manifest::tests::FIRST_FORMAT;

/// A cluster's folder on a claim.
pub struct Volume {
    pub runtime: tokio::runtime::Runtime,
    pub root: tempfile::TempDir,
}

impl Volume {
    pub fn new() -> Self {
        Self {
            runtime: tokio::runtime::Runtime::new().unwrap(),
            root: tempfile::tempdir().unwrap(),
        }
    }

    pub fn folder(&self, name: &str) -> Folder {
        let store = Store::Folder { path: self.root.path().display().to_string() };
        Folder::open(&store, &format!("ns/db/{name}"), None).unwrap()
    }

    /// The manifest of a scheduled backup.
    pub fn write(&self, name: &str, time: u64, change: fn(&mut Manifest)) -> (Folder, Manifest) {
        let mut manifest = Manifest::parse(FIRST_FORMAT.as_bytes()).unwrap();
        manifest.shards.iter_mut().for_each(|shard| shard.taken_at = time);
        change(&mut manifest);
        let folder = self.folder(name);
        folder.write_manifest(&manifest).unwrap();
        (folder, manifest)
    }
}
