//! An image with other projects' servers, for the end-to-end suites.

use std::path::PathBuf;

use anyhow::Result;
use valkey_operator_e2e::SERVICES_IMAGE;

use super::{Image, Layer, UNPRIVILEGED_USER};
use crate::tools::{self, conda};

const PROGRAMS: [(&str, &str); 3] = [
    ("weed", "seaweedfs=4.18"),
    ("prometheus", "prometheus=2.34.0"),
    ("redis-server", "redis-server=7.2"),
];
const ARCHIVE: &str = "image.tar";

/// It is large and holds nothing of ours, so it is made once.
pub fn archive() -> Result<PathBuf> {
    let folder = tools::install_once(
        "services",
        &format!("an image with {}", PROGRAMS.map(|(_, package)| package).join(", ")),
        |folder| {
            let mut layer = Layer::default();
            for (program, package) in PROGRAMS {
                layer.add_with_libraries(
                    &format!("/{program}"),
                    &conda::program(program, package)?,
                )?;
            }
            layer.add_folder("/tmp", 0o1777);
            Image { name: SERVICES_IMAGE, layer, user: UNPRIVILEGED_USER, ..Image::default() }
                .save(folder.join(ARCHIVE))
                .map(drop)
        },
    )?;
    Ok(folder.join(ARCHIVE))
}
