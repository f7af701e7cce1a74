//! `cargo xtask image`: the operator's image as it is released, in a file.

use anyhow::Result;
use clap::Args;

use crate::architecture::Architecture;
use crate::cargo::Profile;
use crate::host;
use crate::image::programs::Builder;
use crate::image::{self, OPERATOR_PROGRAMS};
use crate::preflight::Preflight;

#[derive(Args)]
pub struct Options {
    /// That of the nodes which will run the image [default: this machine's]
    #[arg(long)]
    architecture: Option<Architecture>,
}

pub fn run(options: &Options) -> Result<()> {
    let mut preflight = Preflight::default();
    let architecture = options.architecture.map_or_else(host::architecture, Ok)?;
    let builder = Builder::choose(architecture, &mut preflight);
    let build = preflight.finish_with(builder)?.start(OPERATOR_PROGRAMS, Profile::Release)?;
    let archive = image::operator(&build.finish()?, "image/valkey-operator.tar")?;
    println!("Built {} for {architecture} as {}", archive.name, archive.path.display());
    Ok(())
}
