//! Stand-ins for the stock images, under the stock names, since the nodes can pull nothing.

use std::fs;
use std::path::PathBuf;

use anyhow::Result;
use valkey_operator_e2e_contract::VALKEY_IMAGES;

use super::programs::Programs;
use crate::host;
use crate::image::{Image, Layer, Tag, stand_in};
use crate::tools::{self, debian, valkey};

pub const PAUSE: &str = "registry.k8s.io/pause:3.10";
const BUSYBOX: &str = "busybox:1.35";
const EXPORTER: &str = "docker.io/oliver006/redis_exporter:v1.80.0";

/// Returns the archives that every node starts with.
pub fn install(programs: &Programs) -> Result<Vec<PathBuf>> {
    let servers = valkey::install_all()?;
    let exporter = debian::unpack("exporter", &["prometheus-redis-exporter/bookworm"])?
        .join("usr/bin/prometheus-redis-exporter");
    let contents = format!(
        "stand-ins for {PAUSE}, {BUSYBOX}, {EXPORTER}, {} with valkey-benchmark",
        VALKEY_IMAGES.join(", ")
    );
    let folder = tools::install_once("images", &contents, |folder| {
        let save = |image: Image| {
            let path = folder.join(format!("{}.tar", image.name.replace(['/', ':'], "_")));
            Image { tag: Tag::InName, ..image }.save(host::architecture()?, path)
        };
        save(pause(programs)?)?;
        save(busybox(programs)?)?;
        let mut layer = Layer::default();
        layer.add_with_libraries("/redis_exporter", &exporter)?;
        save(Image {
            name: EXPORTER,
            layer,
            entrypoint: &["/redis_exporter"],
            ..Image::default()
        })?;
        servers
            .iter()
            .try_for_each(|server| save(stand_in::valkey(&programs.busybox(), server)?).map(drop))
    })?;
    let mut archives = Vec::new();
    for entry in fs::read_dir(folder)? {
        archives.push(entry?.path());
    }
    archives.retain(|path| path.extension().is_some_and(|extension| extension == "tar"));
    Ok(archives)
}

fn pause(programs: &Programs) -> Result<Image> {
    let mut layer = Layer::default();
    layer.add_program("/pause", &programs.catatonit())?;
    Ok(Image {
        name: PAUSE,
        layer,
        entrypoint: &["/pause", "-P"],
        user: "65535",
        ..Image::default()
    })
}

fn busybox(programs: &Programs) -> Result<Image> {
    let layer = stand_in::shell(&programs.busybox())?;
    Ok(Image { name: BUSYBOX, layer, command: &["sh"], ..Image::default() })
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_exporter_stands_in_for_the_default_one() {
        assert_eq!(super::EXPORTER, valkey_operator_resources::exporter::IMAGE);
    }
}
