//! The project's container images.

mod archive;
mod layer;
mod programs;
pub mod python;
mod services;

use std::path::{Path, PathBuf};

use anyhow::Result;
use valkey_operator_e2e::TOOLS_IMAGE;
use valkey_operator_resources::install;

pub use self::archive::Image;
pub use self::layer::Layer;
use self::programs::Programs;
use crate::paths;

const UNPRIVILEGED_USER: &str = "65532:65532";

/// An image in a file.
pub struct Archive {
    pub path: PathBuf,
    /// Changes exactly when the image does.
    pub digest: String,
}

pub fn build_operator() -> Result<Archive> {
    pack_operator(&programs::build(Programs::Operator)?)
}

/// The operator's image, and those of the programs which the end-to-end suites run as pods.
pub fn build_operator_and_test_tools() -> Result<(Archive, [PathBuf; 3])> {
    let folder = programs::build(Programs::OperatorAndTestTools)?;
    let tools =
        unprivileged_image(TOOLS_IMAGE, &folder, &["writer", "faulty-operator", "trace-receiver"])?;
    Ok((
        pack_operator(&folder)?,
        [
            save(&tools, "valkey-operator-e2e.tar")?.path,
            save(&python::image()?, "valkey-py.tar")?.path,
            services::archive()?,
        ],
    ))
}

fn pack_operator(folder: &Path) -> Result<Archive> {
    let image = unprivileged_image(
        install::IMAGE,
        folder,
        &["valkey-operator", "valkey-agent", "valkey-backup"],
    )?;
    save(&Image { entrypoint: &["/valkey-operator"], ..image }, "valkey-operator.tar")
}

fn unprivileged_image(name: &'static str, folder: &Path, programs: &[&str]) -> Result<Image> {
    let mut layer = Layer::default();
    for program in programs {
        layer.add_program(program, &folder.join(program))?;
    }
    Ok(Image { name, layer, user: UNPRIVILEGED_USER, ..Image::default() })
}

fn save(image: &Image, file: &str) -> Result<Archive> {
    let archive = image.save(paths::output("image").join(file))?;
    println!("Built {} as {}", image.name, archive.path.display());
    Ok(archive)
}
