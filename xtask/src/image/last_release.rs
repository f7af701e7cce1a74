//! The operator of the last release, built from the repository's history to upgrade from and to compare with.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use super::programs::Built;
use super::{Archive, Image, OPERATOR_PROGRAMS, of_programs};
use crate::architecture::Architecture;
use crate::cargo::{self, Profile};
use crate::process::Run;
use crate::{files, operator, paths, progress};

const COMMIT: &str = "f60b00c";
const INSTALL: &str = "install.yaml";
/// Those of this workspace's profile, so that the two share their dependencies' builds.
const PROFILE: [&str; 3] = [
    "profile.dev.debug=false",
    "profile.dev.package.crc.opt-level=3",
    "profile.dev.package.ring.opt-level=2",
];

/// Returns its image, and writes the manifest that installs that to `manifest`.
pub fn archive(architecture: Architecture, profile: Profile, manifest: &Path) -> Result<Archive> {
    let built = Built { architecture, folder: programs(profile)? };
    let image = Image {
        name: "valkey-operator-last-release",
        entrypoint: &["/valkey-operator"],
        check: &["/valkey-operator", "--version"],
        ..of_programs(&built, OPERATOR_PROGRAMS)?
    };
    let archive = image.save(architecture, paths::output("image/last-release.tar"))?;
    let install = files::read_text(&built.folder.join(INSTALL))?;
    files::write(manifest, install.replace(&format!("{}:0.1.0", operator::NAME), &archive.name))?;
    Ok(archive)
}

/// They are built once, and kept.
fn programs(profile: Profile) -> Result<PathBuf> {
    let folder = paths::cache()?.join("releases").join(COMMIT).join(profile.name());
    if folder.join(INSTALL).exists() {
        return Ok(folder);
    }
    progress::report("build", format!("Building the last release, from commit {COMMIT}"));
    let source = tempfile::tempdir()?;
    let tar = source.path().join("source.tar");
    let mut export = Command::new("git");
    export.current_dir(paths::workspace()).args(["archive", COMMIT, "--output"]).arg(&tar);
    export
        .run()
        .with_context(|| format!("this needs a clone with commit {COMMIT}, so no shallow one"))?;
    tar::Archive::new(files::read(&tar)?.as_slice()).unpack(source.path())?;

    let output = cargo::output_folder(profile)?;
    let mut build = cargo::compile("build");
    build.arg("--manifest-path").arg(source.path().join("Cargo.toml"));
    build.envs(cargo::for_a_copy()?);
    build.args(PROFILE.into_iter().flat_map(|setting| ["--config", setting]));
    build
        .args(["--quiet", "--locked", "--profile", profile.name()])
        .args(cargo::selection(OPERATOR_PROGRAMS, profile))
        .run()?;
    for program in OPERATOR_PROGRAMS {
        files::write_program(&folder.join(program.name), files::read(&output.join(program.name))?)?;
    }
    // Last, because it shows that the others are there.
    files::write(&folder.join(INSTALL), files::read(&source.path().join("deploy").join(INSTALL))?)?;
    Ok(folder)
}
