//! One folder of an object store or a volume, as blocking streams.

mod connect;
mod download;
mod errors;
#[cfg(test)]
pub mod tests;

use std::io::{self, Read, Write};
use std::sync::Arc;

use anyhow::Result;
use object_store::path::Path;
use object_store::{GetResultPayload, ObjectStore, ObjectStoreExt, WriteMultipart};
use valkey_operator_contract::job::{Store, refuse};

use self::connect::Clients;
pub use self::connect::Credentials;
use self::download::Download;
use self::errors::{explain, found, is_about_checksums};
use crate::manifest::{self, Manifest};
use crate::parallel::wait;

const LARGEST_MANIFEST: u64 = 4 << 20;
/// S3 takes up to 10,000 parts of at least this size.
const SMALLEST_PART: u64 = 5 << 20;
const MOST_PARTS: u64 = 9000;

/// For a file of about this many bytes.
pub fn part_size(bytes: u64) -> u64 {
    (bytes / MOST_PARTS).max(SMALLEST_PART)
}

#[derive(Clone)]
pub struct Folder {
    store: Arc<dyn ObjectStore>,
    without_checksums: Option<Arc<dyn ObjectStore>>,
    path: Path,
    /// Where the store is mounted, if it is a volume.
    root: Option<std::path::PathBuf>,
}

impl Folder {
    pub fn open(store: &Store, path: &str, credentials: Option<&Credentials>) -> Result<Self> {
        let root = if let Store::Folder { path } = store { Some(path.into()) } else { None };
        let Clients { store, without_checksums } = connect::connect(store, credentials)?;
        Ok(Self { store, without_checksums, path: Path::parse(path)?, root })
    }

    pub fn name(&self) -> &str {
        self.path.filename().unwrap_or_default()
    }

    /// The folders beside this one, and itself.
    pub fn siblings(&self) -> Result<Vec<Self>> {
        let parent: Path =
            self.path.parts().take(self.path.parts().count().saturating_sub(1)).collect();
        Self { path: parent, ..self.clone() }.children()
    }

    pub fn children(&self) -> Result<Vec<Self>> {
        let listing = wait(self.store.list_with_delimiter(Some(&self.path))).map_err(explain)?;
        Ok(listing.common_prefixes.into_iter().map(|path| Self { path, ..self.clone() }).collect())
    }

    fn file(&self, name: &str) -> Result<Path> {
        Ok(self.path.parts().chain(Path::parse(name)?.parts()).collect())
    }

    pub fn manifest(&self) -> Result<Option<Manifest>> {
        let Some(download) = self.download(manifest::NAME)? else { return Ok(None) };
        let mut text = Vec::new();
        download.take(LARGEST_MANIFEST).read_to_end(&mut text)?;
        Manifest::parse(&text).map(Some)
    }

    pub fn write_manifest(&self, manifest: &Manifest) -> Result<()> {
        let (file, text) = (self.file(manifest::NAME)?, serde_json::to_vec_pretty(manifest)?);
        self.begin_write(|store| wait(store.put(&file, text.clone().into()))).map(drop)
    }

    fn begin_write<T>(
        &self,
        request: impl Fn(&dyn ObjectStore) -> object_store::Result<T>,
    ) -> Result<T> {
        match (request(&self.store), &self.without_checksums) {
            (Err(error), Some(plain)) if is_about_checksums(&error) => request(plain),
            (outcome, _) => outcome,
        }
        .map_err(explain)
    }

    pub fn size(&self, name: &str) -> Result<Option<u64>> {
        Ok(found(wait(self.store.head(&self.file(name)?)))?.map(|file| file.size))
    }

    pub fn download(&self, name: &str) -> Result<Option<Box<dyn Read>>> {
        let reply = found(wait(self.store.get(&self.file(name)?)))?;
        Ok(reply.map(|reply| match reply.payload {
            // As a stream, a file would cost a trip to another thread for every 8 KiB.
            GetResultPayload::File(file, _) => Box::new(file) as Box<dyn Read>,
            GetResultPayload::Stream(chunks) => {
                Box::new(Download::new(self.store.clone(), reply.meta, chunks))
            }
        }))
    }

    /// The file appears only if `write` succeeds. At most two parts are in memory.
    pub fn upload<T>(
        &self,
        name: &str,
        part_size: usize,
        write: impl FnOnce(&mut Upload) -> Result<T>,
    ) -> Result<T> {
        let file = self.file(name)?;
        let parts = self.begin_write(|store| wait(store.put_multipart(&file)))?;
        let mut upload = Upload(WriteMultipart::new_with_chunk_size(parts, part_size));
        match write(&mut upload) {
            Ok(outcome) => wait(upload.0.finish()).map(|_| outcome).map_err(explain),
            Err(error) => {
                let _the_first_error_says_more = wait(upload.0.abort());
                Err(error)
            }
        }
    }

    /// A bucket with versions, as with Object Lock, only hides the file.
    pub fn delete(&self, name: &str) -> Result<()> {
        found(wait(self.store.delete(&self.file(name)?))).map(drop)
    }

    /// Those of an attempt that did not finish.
    pub fn remove_snapshots(&self) -> Result<()> {
        // On a volume a killed attempt leaves drafts, which the store neither lists nor deletes.
        let files = self
            .root
            .iter()
            .flat_map(|root| std::fs::read_dir(root.join(self.path.as_ref())))
            .flatten()
            .flatten();
        for draft in files.filter(|file| file.file_name().to_string_lossy().contains(".rdb#")) {
            let _it_only_takes_room = std::fs::remove_file(draft.path());
        }
        self.file_names()?
            .iter()
            .filter(|name| name.starts_with("shard-") && name.ends_with(".rdb"))
            .try_for_each(|name| self.delete(name))
    }

    pub fn file_names(&self) -> Result<Vec<String>> {
        let listing = wait(self.store.list_with_delimiter(Some(&self.path))).map_err(explain)?;
        Ok(listing
            .objects
            .iter()
            .filter_map(|file| Some(file.location.filename()?.into()))
            .collect())
    }
}

impl std::fmt::Display for Folder {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "folder /{}", self.path)
    }
}

pub fn missing<T>(name: &str, folder: &Folder) -> Result<T> {
    refuse(format!("{name} is missing from {folder}"))
}

pub struct Upload(WriteMultipart);

impl Write for Upload {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        wait(self.0.wait_for_capacity(2)).map_err(|error| io::Error::other(explain(error)))?;
        self.0.write(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
