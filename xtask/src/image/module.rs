//! A small Valkey module, and the two kinds of image that modules come in.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use super::{Archive, Image, Layer, UNPRIVILEGED_USER, stand_in};
use crate::process::Run;
use crate::tools::{self, valkey};
use crate::{files, host, paths};

const BUNDLED_VALKEY: &str = "valkey/valkey:9.1.0";

pub fn compile() -> Result<PathBuf> {
    cc("tally.c", &["-shared", "-fPIC"], "libtally.so")
}

/// Has no shell and no C library.
pub fn archive(module: &Path) -> Result<Archive> {
    let mut layer = Layer::default();
    layer.add_program("/lib/libtally.so", module)?;
    layer.add_program("/check", &cc("check.c", &["-static"], "check")?)?;
    let image = Image {
        name: "valkey-operator-e2e-module",
        layer,
        user: UNPRIVILEGED_USER,
        check: &["/check"],
        ..Image::default()
    };
    image.save(host::architecture()?, paths::output("image/e2e-module.tar"))
}

/// A stand-in for valkey/valkey-bundle.
pub fn bundle_archive(module: &Path) -> Result<Archive> {
    let mut image = stand_in::valkey(&tools::busybox()?, &valkey::install(BUNDLED_VALKEY)?)?;
    image.layer.add_program("/usr/lib/valkey/libtally.so", module)?;
    image.layer.add_script("/usr/local/bin/bundle-docker-entrypoint.sh", "exec \"$@\"");
    let image = Image {
        name: "valkey-operator-e2e-bundle",
        check: &["valkey-server", "--version"],
        ..image
    };
    image.save(host::architecture()?, paths::output("image/e2e-bundle.tar"))
}

fn cc(source: &str, options: &[&str], output: &str) -> Result<PathBuf> {
    let folder = paths::output("module");
    files::create_folder(&folder)?;
    Command::new("cc")
        .args(["-Wall", "-Wextra", "-Werror", "-Os", "-s"])
        .args(options)
        .arg(paths::workspace().join("e2e/module").join(source))
        .arg("-o")
        .arg(folder.join(output))
        .run_quietly()?;
    Ok(folder.join(output))
}
