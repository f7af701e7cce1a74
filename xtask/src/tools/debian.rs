//! Programs from Debian, for a Debian 12 host.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::process::Run;
use crate::{files, host, progress};

const RELEASE: &str = "bookworm";
const KEYRING: &str = "/usr/share/keyrings/debian-archive-keyring.gpg";

pub fn is_host() -> bool {
    let codename = format!("VERSION_CODENAME={RELEASE}");
    fs::read_to_string("/etc/os-release")
        .is_ok_and(|text| text.lines().any(|line| line == codename))
}

/// Installs on the host itself those packages that it lacks.
pub fn install(packages: &[&str]) -> Result<()> {
    let missing: Vec<_> = packages.iter().copied().filter(|name| !is_installed(name)).collect();
    if missing.is_empty() {
        return Ok(());
    }
    let names = missing.join(" ");
    ensure!(host::is_root(), "packages are missing; run `sudo apt-get install {names}`");
    progress::report("tools", format!("Installing {names} on this machine with apt-get"));
    Command::new("apt-get").arg("update").run_quietly()?;
    Command::new("apt-get")
        .env("DEBIAN_FRONTEND", "noninteractive")
        .args(["install", "--yes", "--no-install-recommends"])
        .args(missing)
        .run_quietly()
}

fn is_installed(package: &str) -> bool {
    let status = Command::new("dpkg-query")
        .args(["--show", "--showformat=${db:Status-Status}\n", package])
        .read();
    status.is_ok_and(|status| status.lines().any(|line| line == "installed"))
}

/// Unpacks packages, each named `package/suite`, into the cache and returns their root folder.
/// Installing them instead would start their services on the host.
pub fn unpack(name: &str, packages: &[&str]) -> Result<PathBuf> {
    super::install_once(name, &format!("{} from Debian", packages.join(", ")), |root| {
        let scratch = tempfile::tempdir()?;
        let downloads = download(scratch.path(), packages)?;
        files::create_folder(root)?;
        for package in fs::read_dir(downloads)? {
            Command::new("dpkg").arg("--extract").arg(package?.path()).arg(root).run_quietly()?;
        }
        Ok(())
    })
}

/// Gives apt its own sources and lists, so that the host never learns of the other suites.
fn download(scratch: &Path, packages: &[&str]) -> Result<PathBuf> {
    let mirror = mirror()?;
    let suites: BTreeSet<_> = packages.iter().filter_map(|name| name.split('/').nth(1)).collect();
    let sources: String = suites
        .iter()
        .map(|suite| format!("deb [signed-by={KEYRING}] {mirror} {suite} main\n"))
        .collect();
    let downloads = scratch.join("downloads");
    files::write(&scratch.join("sources.list"), sources)?;
    files::create_folder(&scratch.join("lists/partial"))?;
    files::create_folder(&downloads)?;

    let apt_get = || {
        let scratch = scratch.display();
        let mut command = Command::new("apt-get");
        command.current_dir(&downloads).args([
            format!("-oDir::Etc::SourceList={scratch}/sources.list"),
            format!("-oDir::Etc::SourceParts={scratch}/none"),
            format!("-oDir::State::Lists={scratch}/lists"),
            format!("-oDir::Cache={scratch}"),
        ]);
        command
    };
    apt_get().args(["update", "--error-on=any"]).run_quietly()?;
    apt_get().arg("download").args(packages).run_quietly()?;
    Ok(downloads)
}

/// The Debian mirror that the host already uses.
fn mirror() -> Result<String> {
    let mirrors = Command::new("apt-get")
        .args(["indextargets", "--no-release-info", "--format=$(REPO_URI)"])
        .args([&format!("Release: {RELEASE}"), "Component: main"])
        .read()?;
    let mirror = mirrors.lines().find(|uri| uri.ends_with("/debian/")).or(mirrors.lines().next());
    mirror.map(str::to_owned).with_context(|| format!("apt has no source for {RELEASE}; add one"))
}
