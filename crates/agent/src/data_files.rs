//! Finds the data files in a folder.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use valkey_operator_agent_core::{DataFiles, FileKind};

pub const SNAPSHOT: &str = "dump.rdb";
const AOF_FOLDER: &str = "appendonlydir";
const AOF_MANIFEST: &str = "appendonlydir/appendonly.aof.manifest";
/// As Redis 6 wrote it. Valkey moves it into the folder.
const SINGLE_AOF: &str = "appendonly.aof";

/// More than a snapshot with no keys has.
const EMPTY_BASE_BYTES: u64 = 128;

pub fn names(kind: FileKind) -> &'static [&'static str] {
    match kind {
        FileKind::AppendOnly => &[AOF_FOLDER, SINGLE_AOF],
        FileKind::Snapshot => &[SNAPSHOT],
    }
}

pub fn find(folder: &Path) -> DataFiles {
    let parts = aof_parts(folder);
    let appended = parts.iter().filter_map(|part| modified(part)).max();
    let has_data = |part: &PathBuf| {
        let is_base = part.extension().is_some_and(|extension| extension == "rdb");
        let empty = if is_base { EMPTY_BASE_BYTES } else { 0 };
        part.metadata().is_ok_and(|file| file.len() > empty)
    };
    DataFiles {
        snapshot: modified(&folder.join(SNAPSHOT)),
        aof: if folder.join(AOF_MANIFEST).exists() {
            appended
        } else {
            modified(&folder.join(SINGLE_AOF))
        },
        aof_parts: appended,
        aof_parts_have_data: parts.iter().any(has_data),
        aof_bytes: parts.iter().flat_map(|part| part.metadata()).map(|file| file.len()).sum(),
    }
}

/// Whether the snapshot that a server starts from is in a format of Valkey 9 or later.
pub fn has_valkey_9_header(folder: &Path, newest: Option<FileKind>) -> bool {
    let has_header = |path: &PathBuf| {
        let mut header = [0; 6];
        File::open(path).and_then(|mut file| file.read_exact(&mut header)).is_ok()
            && header == *b"VALKEY"
    };
    match newest {
        Some(FileKind::AppendOnly) => aof_parts(folder).iter().any(has_header),
        _ => has_header(&folder.join(SNAPSHOT)),
    }
}

/// The other files in their folder are drafts.
fn aof_parts(folder: &Path) -> Vec<PathBuf> {
    let files = fs::read_dir(folder.join(AOF_FOLDER)).into_iter().flatten().flatten();
    let parts = files.filter(|file| file.file_name().to_string_lossy().starts_with(SINGLE_AOF));
    parts.map(|file| file.path()).collect()
}

fn modified(path: &Path) -> Option<SystemTime> {
    path.metadata().and_then(|file| file.modified()).ok()
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::time::{Duration, UNIX_EPOCH};

    use super::*;

    const INCREMENT: &str = "appendonlydir/appendonly.aof.1.incr.aof";

    fn at(second: u64) -> Option<SystemTime> {
        Some(UNIX_EPOCH + Duration::from_secs(second))
    }

    /// Each file has its content, and the second at which it was last written.
    fn found(files: &[(&str, &str, u64)]) -> DataFiles {
        let folder = tempfile::tempdir().unwrap();
        fs::create_dir(folder.path().join(AOF_FOLDER)).unwrap();
        for (name, content, second) in files {
            let mut file = File::create(folder.path().join(name)).unwrap();
            file.write_all(content.as_bytes()).unwrap();
            file.set_modified(at(*second).unwrap()).unwrap();
        }
        find(folder.path())
    }

    #[test]
    fn an_append_only_file_is_as_new_as_its_last_part() {
        let draft = ("appendonlydir/temp-appendonly.aof.incr", "", 40);
        let files =
            found(&[(AOF_MANIFEST, "", 10), (INCREMENT, "", 20), draft, (SNAPSHOT, "", 30)]);
        assert_eq!((files.aof, files.snapshot), (at(20), at(30)));
        assert_eq!(found(&[(SINGLE_AOF, "", 2)]).aof, at(2));
    }

    #[test]
    fn parts_without_their_manifest_are_told_apart() {
        let files = found(&[(INCREMENT, "*1", 1)]);
        assert_eq!((files.aof, files.aof_parts, files.aof_parts_have_data), (None, at(1), true));
        assert!(!found(&[(INCREMENT, "", 1)]).aof_parts_have_data);
    }
}
