//! An image with the applications of e2e/clients, each of which uses another project's client.

mod go;
mod java;
mod node;
pub mod python;
mod ruby;

use std::path::{Path, PathBuf};

use anyhow::Result;
use sha2::{Digest, Sha256};

use super::{Archive, Image, UNPRIVILEGED_USER, stand_in};
use crate::{files, host, paths, tools};

pub fn archive() -> Result<Archive> {
    let mut layer = stand_in::shell(&tools::busybox()?)?;
    layer.add_file("/etc/passwd", b"nonroot:x:65532:65532::/tmp:/bin/sh\n".into());
    layer.add_file("/etc/group", b"nonroot:x:65532:\n".into());
    go::add(&mut layer)?;
    java::add(&mut layer)?;
    python::add(&mut layer)?;
    ruby::add(&mut layer)?;
    // Last, so that its C++ libraries replace the host's older ones, which the others bring.
    node::add(&mut layer)?;
    let image = Image {
        name: "valkey-operator-e2e-clients",
        layer,
        user: UNPRIVILEGED_USER,
        check: &["/bin/true"],
        ..Image::default()
    };
    image.save(host::architecture()?, paths::output("image/e2e-clients.tar"))
}

fn source(path: &str) -> PathBuf {
    paths::workspace().join("e2e/clients").join(path)
}

/// Installs what the file `list` pins, and does so again when it has changed.
fn install_listed(
    name: &str,
    list: &str,
    install: impl FnOnce(&Path) -> Result<()>,
) -> Result<PathBuf> {
    let digest = hex::encode(&Sha256::digest(files::read(&source(list))?)[..6]);
    tools::install_once(name, &format!("the libraries of e2e/clients/{list} ({digest})"), install)
}
