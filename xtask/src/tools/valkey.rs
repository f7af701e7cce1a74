//! The Valkey versions under test, as programs that run on the host.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use valkey_operator_e2e_contract::VALKEY_IMAGES;

use super::{conda, debian};
use crate::process::Run;

/// The version that Debian 12 has among its backports, and that conda-forge lacks.
const DEBIAN_VERSION: &str = "8.0.1";

pub struct Valkey {
    /// The stock image of the same version.
    pub image: &'static str,
    pub server: PathBuf,
    pub cli: PathBuf,
}

/// All but the one that is [`unavailable`].
pub fn install_all() -> Result<Vec<Valkey>> {
    let is_available = |image: &&str| unavailable().is_none_or(|version| !image.ends_with(version));
    VALKEY_IMAGES.into_iter().filter(is_available).map(install).collect()
}

/// The version that cannot be installed on this machine, if there is one.
pub fn unavailable() -> Option<&'static str> {
    (!debian::is_host()).then_some(DEBIAN_VERSION)
}

pub fn install(image: &'static str) -> Result<Valkey> {
    let (_, version) = image.rsplit_once(':').with_context(|| format!("{image} has no tag"))?;
    let name = format!("valkey-{version}");
    let prefix = if version == DEBIAN_VERSION {
        debian::install(&["libatomic1", "libjemalloc2", "liblzf1", "libssl3", "libsystemd0"])?;
        let packages = ["valkey-server/bookworm-backports", "valkey-tools/bookworm-backports"];
        debian::unpack(&name, &packages)?.join("usr")
    } else {
        conda::environment(&name, &[&format!("valkey-server={version}")])?
    };
    let bin = prefix.join("bin");
    let server = bin.join("valkey-server");
    check_version(&Command::new(&server).arg("--version").read()?, version, &prefix)?;
    Ok(Valkey { image, server, cli: bin.join("valkey-cli") })
}

/// Debian's backports are not frozen, so another version can arrive under the same name.
fn check_version(answer: &str, wanted: &str, prefix: &Path) -> Result<()> {
    ensure!(
        answer.split(' ').any(|word| word.strip_prefix("v=") == Some(wanted)),
        "the tests need Valkey {wanted}, and the one in {} says `{}`. If its source has moved on, \
         change the version in VALKEY_IMAGES and DEBIAN_VERSION",
        prefix.display(),
        answer.trim()
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn another_version_than_the_wanted_one_is_refused() {
        let check = |answer| check_version(answer, "8.0.1", Path::new("/cache"));
        assert!(check("Valkey server v=8.0.1 sha=00000000:0 malloc=jemalloc-5.3.0\n").is_ok());
        let error = check("Valkey server v=8.0.10 sha=00000000:0\n").unwrap_err().to_string();
        assert!(error.contains("need Valkey 8.0.1") && error.contains("v=8.0.10"), "{error}");
    }
}
