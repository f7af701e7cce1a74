//! An image with other projects' servers, for the end-to-end suites.

use anyhow::Result;

use super::{Archive, Image, Layer, UNPRIVILEGED_USER};
use crate::tools::{self, conda};
use crate::{files, host};

const PROGRAMS: [(&str, &str); 3] = [
    ("weed", "seaweedfs=4.18"),
    ("prometheus", "prometheus=2.34.0"),
    ("redis-server", "redis-server=7.2"),
];
/// As `/redis-8`. Valkey cannot be its replica.
const LATER_REDIS: &str = "8.8.0";
const ARCHIVE: &str = "image.tar";
const NAME: &str = "name";

/// It is large and holds nothing of ours, so it is made once.
pub fn archive() -> Result<Archive> {
    let contents = format!(
        "an image of Redis {LATER_REDIS}, {}",
        PROGRAMS.map(|(_, package)| package).join(", ")
    );
    let folder = tools::install_once("services", &contents, |folder| {
        let mut layer = Layer::default();
        for (program, package) in PROGRAMS {
            layer.add_with_libraries(&format!("/{program}"), &conda::program(program, package)?)?;
        }
        let redis = conda::environment(
            &format!("redis-{LATER_REDIS}"),
            &[&format!("redis-server={LATER_REDIS}")],
        )?;
        layer.add_with_libraries("/redis-8", &redis.join("bin/redis-server"))?;
        layer.add_folder("/tmp", 0o1777);
        let name = "valkey-operator-e2e-services";
        let image = Image { name, layer, user: UNPRIVILEGED_USER, ..Image::default() };
        let archive = image.save(host::architecture()?, folder.join(ARCHIVE))?;
        files::write(&folder.join(NAME), archive.name)
    })?;
    Ok(Archive {
        path: folder.join(ARCHIVE),
        name: files::read_text(&folder.join(NAME))?,
        check: &["/redis-server", "--version"],
    })
}
