//! The folder that holds all that one cluster has on disk.

use std::fs::{File, OpenOptions};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::files;

pub struct State {
    folder: PathBuf,
}

impl State {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder }
    }

    pub fn create(&self) -> Result<()> {
        files::create_folder(&self.logs())?;
        // It holds the administrator's token, and a privileged pod is root on this machine.
        files::set_mode(&self.folder, 0o700)
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.join(name)
    }

    /// Writes a file and returns its path.
    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> Result<PathBuf> {
        let path = self.path(name);
        files::write(&path, contents)?;
        Ok(path)
    }

    /// Absent if the first start was interrupted.
    pub fn created_marker(&self) -> PathBuf {
        self.path("created")
    }

    pub fn host_kubeconfig(&self) -> PathBuf {
        self.path("kubeconfig")
    }

    pub fn inner_kubeconfig(&self) -> PathBuf {
        self.path("inner.kubeconfig")
    }

    /// Where the host finds what `node` sees at the absolute `path`.
    pub fn on_disk_of(&self, node: &str, path: &str) -> PathBuf {
        self.path(node).join("disk").join(path.trim_start_matches('/'))
    }

    pub fn logs(&self) -> PathBuf {
        self.path("logs")
    }

    pub fn open_log(&self, name: &str) -> Result<File> {
        let path = self.logs().join(format!("{name}.log"));
        let log = OpenOptions::new().create(true).append(true).open(&path);
        log.with_context(|| format!("cannot open {}", path.display()))
    }
}
