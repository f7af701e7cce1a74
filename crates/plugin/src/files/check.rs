//! Checks local RDB files from end to end, before anything is created for them.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use sha2::{Digest, Sha256};
use valkey_operator_rdb::{Entry, Keep, PART_OF_AOF, Reader};

use super::progress;

/// As many as a restore takes.
const MOST_FILES: usize = 256;

pub struct Checked {
    pub path: PathBuf,
    /// In the store.
    pub name: String,
    pub bytes: u64,
    pub sha256: String,
    pub keys: u64,
}

pub fn all(paths: &[PathBuf]) -> Result<Vec<Checked>> {
    ensure!((1..=MOST_FILES).contains(&paths.len()), "a restore takes 1 to {MOST_FILES} files");
    let mut files: Vec<Checked> = Vec::new();
    for path in paths {
        let mut file = one(path).with_context(|| path.display().to_string())?;
        if let Some(twin) = files.iter().find(|other| other.sha256 == file.sha256) {
            ensure!(file.keys == 0, "{} is the same as {}", path.display(), twin.path.display());
        }
        // Each shard of a cluster calls its file dump.rdb.
        while files.iter().any(|other| other.name == file.name) {
            file.name = format!("{}-{}", files.len() + 1, file.name);
        }
        files.push(file);
    }
    Ok(files)
}

fn one(path: &Path) -> Result<Checked> {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    ensure!(!name.ends_with(".base.rdb"), PART_OF_AOF);
    let metadata = path.metadata()?;
    ensure!(metadata.is_file(), "it is not a regular file: name the RDB files themselves");
    let (bytes, mut hash, mut keys) = (metadata.len(), Sha256::new(), 0);
    let bar = progress::bar(format!("Checking {name}"), bytes);
    let source = Hashed(bar.wrap_read(File::open(path)?), &mut hash);
    let mut reader = Reader::open(source, io::sink(), Keep::Outline)?;
    while let Some(entry) = reader.next_entry()? {
        keys += u64::from(matches!(entry, Entry::Key(_)));
    }
    reader.check_end()?;
    drop(reader);
    let sha256 = hex::encode(hash.finalize());
    Ok(Checked { path: path.into(), name: plain_name(&name), bytes, sha256, keys })
}

/// One that the field `files` takes, and that is never a manifest's.
fn plain_name(name: &str) -> String {
    let plain = |c: char| if c.is_ascii_alphanumeric() || "-_".contains(c) { c } else { '_' };
    let stem: String = name.strip_suffix(".rdb").unwrap_or(name).chars().map(plain).collect();
    format!("{:.100}.rdb", if stem.is_empty() { "dump" } else { &stem })
}

struct Hashed<'a, R>(R, &'a mut Sha256);

impl<R: Read> Read for Hashed<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).inspect(|&count| self.1.update(&buffer[..count]))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const REDIS: &[u8] = include_bytes!("../../../rdb/fixtures/redis-7.2.rdb");
    const VALKEY: &[u8] = include_bytes!("../../../rdb/fixtures/valkey-9.1.rdb");

    fn check(files: &[(&str, &[u8])]) -> Result<Vec<Checked>> {
        let folders: Vec<_> = files.iter().map(|_| tempfile::tempdir().unwrap()).collect();
        let write = |((name, bytes), folder): (&(&str, &[u8]), &tempfile::TempDir)| {
            std::fs::write(folder.path().join(name), bytes).unwrap();
            folder.path().join(name)
        };
        all(&files.iter().zip(&folders).map(write).collect::<Vec<_>>())
    }

    #[test]
    fn sound_files_get_plain_names_of_their_own_and_the_checksum_of_every_byte() {
        let marked = [REDIS, &[b'a'; 40]].concat();
        let files = [("dump.rdb", REDIS), ("dump.rdb", VALKEY), ("my düm.p", &marked)];
        let checked = check(&files).unwrap();
        let names: Vec<_> = checked.iter().map(|file| &file.name).collect();
        assert_eq!(names, ["dump.rdb", "2-dump.rdb", "my_d_m_p.rdb"]);
        for (file, (_, bytes)) in checked.iter().zip(files) {
            assert!(file.keys > 0 && file.sha256 == hex::encode(Sha256::digest(bytes)));
        }
    }

    #[test]
    fn flawed_files_are_named() {
        let flaws: [(_, &[u8], _); 4] = [
            ("cut.rdb", &REDIS[..REDIS.len() / 2], "cut.rdb: it is truncated"),
            ("notes.txt", b"some words of text", "notes.txt: it is not an RDB file"),
            ("a.1.base.rdb", REDIS, "append-only"),
            ("again.rdb", VALKEY, "again.rdb is the same as"),
        ];
        for (name, bytes, words) in flaws {
            let error = check(&[("good.rdb", VALKEY), (name, bytes)]).map(drop).unwrap_err();
            assert!(format!("{error:#}").contains(words), "{error:#}");
        }
    }
}
