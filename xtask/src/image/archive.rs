//! Writes a one-layer image in the layout of `docker save`, which kind, minikube and containerd load.

use std::env::consts::ARCH;
use std::path::PathBuf;

use anyhow::{Result, bail};
use serde_json::json;
use sha2::{Digest, Sha256};

use super::{Archive, Layer};
use crate::files;

#[derive(Default)]
pub struct Image {
    pub name: &'static str,
    pub layer: Layer,
    pub entrypoint: &'static [&'static str],
    pub command: &'static [&'static str],
    pub user: &'static str,
    pub working_folder: &'static str,
}

impl Image {
    pub fn save(&self, path: PathBuf) -> Result<Archive> {
        let layer = self.layer.to_tar()?;
        let layer_hash = sha256(&layer);
        let config = serde_json::to_vec(&json!({
            "architecture": architecture()?,
            "os": "linux",
            "rootfs": {"type": "layers", "diff_ids": [format!("sha256:{layer_hash}")]},
            "config": {
                "Env": ["PATH=/usr/local/bin:/usr/bin:/bin"],
                "Entrypoint": self.entrypoint,
                "Cmd": self.command,
                "User": self.user,
                "WorkingDir": self.working_folder,
            },
        }))?;
        let config_hash = sha256(&config);

        let layer_file = format!("{layer_hash}/layer.tar");
        let config_file = format!("{config_hash}.json");
        let manifest =
            json!([{"Config": config_file, "RepoTags": [self.name], "Layers": [layer_file]}]);

        let mut archive = Layer::default();
        archive.add_file(&layer_file, layer);
        archive.add_file(&config_file, config);
        archive.add_file("manifest.json", serde_json::to_vec(&manifest)?);
        files::write(&path, archive.to_tar()?)?;
        Ok(Archive { path, digest: format!("sha256:{config_hash}") })
    }
}

fn sha256(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}

fn architecture() -> Result<&'static str> {
    match ARCH {
        "x86_64" => Ok("amd64"),
        "aarch64" => Ok("arm64"),
        other => bail!("images can be built on x86-64 and arm64, and this host is {other}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn saved(contents: &[(&str, &str)]) -> (String, Vec<u8>) {
        let folder = tempfile::tempdir().unwrap();
        let mut image = Image { name: "app:1", ..Image::default() };
        for (path, text) in contents {
            image.layer.add_file(path, text.as_bytes().to_vec());
        }
        let archive = image.save(folder.path().join("app.tar")).unwrap();
        (archive.digest, files::read(&archive.path).unwrap())
    }

    #[test]
    fn the_same_files_give_the_same_bytes_in_any_order() {
        assert!(saved(&[("/a/b", "1"), ("/c", "2")]) == saved(&[("/c", "2"), ("/a/b", "1")]));
    }

    #[test]
    fn a_changed_file_changes_the_digest() {
        assert_ne!(saved(&[("/a", "1")]).0, saved(&[("/a", "2")]).0);
    }
}
