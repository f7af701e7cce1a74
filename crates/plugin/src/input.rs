use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Args;
use serde_json::Value;

const LARGEST: u64 = 16 << 20;

#[derive(Args)]
pub struct Files {
    /// A manifest in YAML or JSON of up to 16 MiB, or - for the standard input
    #[arg(short, long = "filename", value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
}

impl Files {
    pub fn objects(&self) -> Result<Vec<Value>> {
        let each =
            |path: &PathBuf| read(path).with_context(|| format!("cannot read {}", path.display()));
        Ok(self.files.iter().map(each).collect::<Result<Vec<_>>>()?.concat())
    }
}

fn read(path: &Path) -> Result<Vec<Value>> {
    let source: Box<dyn Read> =
        if path == "-" { Box::new(std::io::stdin()) } else { Box::new(File::open(path)?) };
    let mut bytes = Vec::new();
    ensure!(
        source.take(LARGEST + 1).read_to_end(&mut bytes)? as u64 <= LARGEST,
        "it is larger than 16 MiB"
    );
    valkey_operator_yaml::objects(&bytes)
}
