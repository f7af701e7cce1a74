//! The Valkey versions under test, as programs that run on the host.

use std::path::PathBuf;

use anyhow::{Context, Result};
use valkey_operator_e2e::VALKEY_IMAGES;

use super::{conda, debian};

/// The version that Debian 12 has among its backports.
const DEBIAN_VERSION: &str = "8.0.1";

pub struct Valkey {
    /// The stock image of the same version.
    pub image: &'static str,
    pub server: PathBuf,
    pub cli: PathBuf,
}

pub fn install_all() -> Result<Vec<Valkey>> {
    VALKEY_IMAGES.into_iter().map(install).collect()
}

fn install(image: &'static str) -> Result<Valkey> {
    let (_, version) = image.rsplit_once(':').with_context(|| format!("{image} has no tag"))?;
    let name = format!("valkey-{version}");
    let prefix = if version == DEBIAN_VERSION && debian::is_host() {
        debian::install(&["libatomic1", "libjemalloc2", "liblzf1", "libssl3", "libsystemd0"])?;
        let packages = ["valkey-server/bookworm-backports", "valkey-tools/bookworm-backports"];
        debian::unpack(&name, &packages)?.join("usr")
    } else {
        conda::environment(&name, &[&format!("valkey-server={version}")])?
    };
    let bin = prefix.join("bin");
    Ok(Valkey { image, server: bin.join("valkey-server"), cli: bin.join("valkey-cli") })
}
