//! A file tree that always packs to the same bytes: sorted, owned by root, and without times.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fs, io};

use anyhow::Result;
use tar::{Builder, EntryType, Header};

use crate::files;
use crate::process::Run;

#[derive(Default)]
pub struct Layer {
    entries: BTreeMap<PathBuf, Entry>,
}

enum Entry {
    File { mode: u32, contents: Vec<u8> },
    Folder { mode: u32 },
    Link { target: PathBuf },
}

impl Layer {
    pub fn add_program(&mut self, path: &str, source: &Path) -> Result<()> {
        self.add(path, Entry::File { mode: 0o755, contents: files::read(source)? });
        Ok(())
    }

    /// With the shared libraries that it needs on this host.
    pub fn add_with_libraries(&mut self, path: &str, program: &Path) -> Result<()> {
        self.add_program(path, program)?;
        let linked = match Command::new("ldd").env_remove("LD_LIBRARY_PATH").arg(program).read() {
            Err(error) if error.to_string().contains("not a dynamic executable") => return Ok(()),
            linked => linked?,
        };
        for line in linked.lines() {
            let Some((library, _address)) = line.trim().rsplit_once(" (") else { continue };
            match library.split_once(" => ") {
                Some((name, source)) if !name.starts_with('/') => {
                    self.add_program(&format!("/usr/lib/{name}"), Path::new(source))?;
                }
                // The loader, which must be exactly where the program says.
                Some((loader, source)) => self.add_program(loader, Path::new(source))?,
                None if library.starts_with('/') => {
                    self.add_program(library, Path::new(library))?
                }
                // Supplied by the kernel.
                None => {}
            }
        }
        Ok(())
    }

    /// The files and folders below `source` whose names are wanted, with the shared libraries that
    /// they need.
    pub fn add_tree(
        &mut self,
        path: &str,
        source: &Path,
        is_wanted: &dyn Fn(&str) -> bool,
    ) -> Result<()> {
        for entry in fs::read_dir(source)? {
            let entry = entry?;
            let name = entry.file_name().to_string_lossy().into_owned();
            let (path, source) = (format!("{path}/{name}"), entry.path());
            match name {
                name if !is_wanted(&name) => {}
                _ if source.is_dir() => self.add_tree(&path, &source, is_wanted)?,
                name if name.ends_with(".so") => self.add_with_libraries(&path, &source)?,
                _ => self.add_file(&path, files::read(&source)?),
            }
        }
        Ok(())
    }

    pub fn add_file(&mut self, path: &str, contents: Vec<u8>) {
        self.add(path, Entry::File { mode: 0o644, contents });
    }

    pub fn add_script(&mut self, path: &str, commands: &str) {
        let contents = format!("#!/bin/sh\n{commands}\n").into_bytes();
        self.add(path, Entry::File { mode: 0o755, contents });
    }

    pub fn add_folder(&mut self, path: &str, mode: u32) {
        self.add(path, Entry::Folder { mode });
    }

    pub fn add_link(&mut self, path: &str, target: &str) {
        self.add(path, Entry::Link { target: target.into() });
    }

    fn add(&mut self, path: &str, entry: Entry) {
        let path = Path::new(path.trim_start_matches('/'));
        for parent in path.ancestors().skip(1).filter(|parent| *parent != Path::new("")) {
            self.entries.entry(parent.into()).or_insert(Entry::Folder { mode: 0o755 });
        }
        self.entries.insert(path.into(), entry);
    }

    pub fn to_tar(&self) -> io::Result<Vec<u8>> {
        let mut tar = Builder::new(Vec::new());
        for (path, entry) in &self.entries {
            match entry {
                Entry::File { mode, contents } => {
                    let mut header = header(EntryType::Regular, *mode, contents.len());
                    tar.append_data(&mut header, path, contents.as_slice())
                }
                Entry::Folder { mode } => {
                    tar.append_data(&mut header(EntryType::Directory, *mode, 0), path, io::empty())
                }
                Entry::Link { target } => {
                    tar.append_link(&mut header(EntryType::Symlink, 0o777, 0), path, target)
                }
            }?;
        }
        tar.into_inner()
    }
}

fn header(kind: EntryType, mode: u32, size: usize) -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    header.set_mode(mode);
    header.set_size(size as u64);
    header.set_uid(0);
    header.set_gid(0);
    header.set_mtime(0);
    header
}
