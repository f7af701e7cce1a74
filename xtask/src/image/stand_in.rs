//! Likenesses of stock images, made of this machine's programs.

use std::path::Path;
use std::process::Command;

use anyhow::Result;

use super::{Image, Layer};
use crate::process::Run;
use crate::tools::valkey::Valkey;

pub fn valkey(busybox: &Path, valkey: &Valkey) -> Result<Image> {
    let mut layer = shell(busybox)?;
    layer.add_with_libraries("/bin/bash", Path::new("/bin/bash"))?;
    layer.add_with_libraries("/usr/local/bin/valkey-server", &valkey.server)?;
    layer.add_with_libraries("/usr/local/bin/valkey-cli", &valkey.cli)?;
    let benchmark = valkey.cli.with_file_name("valkey-benchmark");
    layer.add_with_libraries("/usr/local/bin/valkey-benchmark", &benchmark)?;
    Ok(Image {
        name: valkey.image,
        layer,
        command: &["valkey-server"],
        working_folder: "/data",
        ..Image::default()
    })
}

/// With the usual small tools, and `/tmp`.
pub fn shell(busybox: &Path) -> Result<Layer> {
    let mut layer = Layer::default();
    for applet in Command::new(busybox).arg("--list").read()?.lines() {
        layer.add_link(&format!("/bin/{applet}"), "busybox");
    }
    layer.add_with_libraries("/bin/busybox", busybox)?;
    layer.add_folder("/tmp", 0o1777);
    Ok(layer)
}
