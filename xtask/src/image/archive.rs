//! Writes a one-layer image in the layout of `docker save`, which kind, minikube and containerd load.

use std::path::PathBuf;

use anyhow::Result;
use serde_json::json;
use sha2::{Digest, Sha256};

use super::Layer;
use crate::architecture::Architecture;
use crate::files;
use crate::nodes::images::Check;

/// How many digits of the image's digest are in its tag.
const TAG_DIGITS: usize = 12;

#[derive(Default)]
pub struct Image {
    pub name: &'static str,
    pub tag: Tag,
    pub layer: Layer,
    pub entrypoint: &'static [&'static str],
    pub command: &'static [&'static str],
    pub user: &'static str,
    pub working_folder: &'static str,
    /// A command that exits with 0 at once, to show that a node has the image and can run it.
    pub check: &'static [&'static str],
}

/// A tag that follows the contents can never name an older build, on a node or in a pod.
#[derive(Clone, Copy, Default)]
pub enum Tag {
    #[default]
    Content,
    /// The tag starts with this version, and the version alone is a second tag.
    ContentAnd(&'static str),
    /// The name is whole, as for a stand-in for another project's image.
    InName,
}

/// An image in a file.
pub struct Archive {
    pub path: PathBuf,
    /// With the tag.
    pub name: String,
    pub check: &'static [&'static str],
}

impl Archive {
    pub fn check(&self) -> Check<'_> {
        Check { image: &self.name, command: self.check }
    }
}

impl Image {
    pub fn save(&self, architecture: Architecture, path: PathBuf) -> Result<Archive> {
        let layer = self.layer.to_tar()?;
        let layer_hash = sha256(&layer);
        let config = serde_json::to_vec(&json!({
            "architecture": architecture.to_string(),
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
        let (name, tags) = self.names(&config_hash[..TAG_DIGITS]);

        let layer_file = format!("{layer_hash}/layer.tar");
        let config_file = format!("{config_hash}.json");
        let manifest = json!([{"Config": config_file, "RepoTags": tags, "Layers": [layer_file]}]);

        let mut archive = Layer::default();
        archive.add_file(&layer_file, layer);
        archive.add_file(&config_file, config);
        archive.add_file("manifest.json", serde_json::to_vec(&manifest)?);
        files::write(&path, archive.to_tar()?)?;
        Ok(Archive { path, name, check: self.check })
    }

    /// The name for pods, and all the names for the archive.
    fn names(&self, digest: &str) -> (String, Vec<String>) {
        let (content, version) = match self.tag {
            Tag::InName => return (self.name.to_owned(), vec![self.name.to_owned()]),
            Tag::Content => (digest.to_owned(), None),
            Tag::ContentAnd(version) => (format!("{version}-{digest}"), Some(version)),
        };
        // In full, because CRI-O would load a short name as `localhost/`, where no pod looks for it.
        let in_full = |tag| format!("docker.io/library/{}:{tag}", self.name);
        let tags = [content.as_str()].into_iter().chain(version).map(in_full).collect();
        (format!("{}:{content}", self.name), tags)
    }
}

fn sha256(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn saved(architecture: Architecture, contents: &[(&str, &str)]) -> (String, Vec<u8>) {
        let folder = tempfile::tempdir().unwrap();
        let mut image = Image { name: "app", ..Image::default() };
        for (path, text) in contents {
            image.layer.add_file(path, text.as_bytes().to_vec());
        }
        let archive = image.save(architecture, folder.path().join("app.tar")).unwrap();
        (archive.name, files::read(&archive.path).unwrap())
    }

    #[test]
    fn the_same_files_give_the_same_bytes_in_any_order() {
        let (first, second) = (("/a/b", "1"), ("/c", "2"));
        let saved = |contents| saved(Architecture::Amd64, contents);
        assert!(saved(&[first, second]) == saved(&[second, first]));
    }

    #[test]
    fn another_file_or_architecture_changes_the_tag() {
        let name = |architecture, text| saved(architecture, &[("/a", text)]).0;
        assert_ne!(name(Architecture::Amd64, "1"), name(Architecture::Amd64, "2"));
        assert_ne!(name(Architecture::Amd64, "1"), name(Architecture::Arm64, "1"));
    }
}
