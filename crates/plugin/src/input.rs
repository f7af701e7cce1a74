use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use serde_json::{Map, Value};

const LARGEST: u64 = 16 << 20;

#[derive(Args)]
pub struct Files {
    /// A manifest in YAML or JSON of up to 16 MiB, or - for the standard input
    #[arg(short, long = "filename", value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
}

impl Files {
    pub fn objects(&self) -> Result<Vec<Value>> {
        self.read_each(valkey_operator_yaml::objects)
    }

    /// The objects, and one map with no `kind` for each values file of a Helm chart.
    pub fn objects_and_values(&self) -> Result<Vec<Value>> {
        self.read_each(|bytes| match valkey_operator_yaml::objects(bytes) {
            Ok(objects) if !objects.is_empty() => Ok(objects),
            // As when `helm get values` has failed. For a release with no values, it prints `null`.
            _ if bytes.trim_ascii().is_empty() => bail!("it is empty"),
            outcome => values(bytes).map_or(outcome, |values| Ok(vec![values])),
        })
    }

    fn read_each(&self, parse: fn(&[u8]) -> Result<Vec<Value>>) -> Result<Vec<Value>> {
        let each = |path: &PathBuf| {
            let parsed = read(path).and_then(|bytes| parse(&bytes));
            parsed.with_context(|| format!("cannot read {}", path.display()))
        };
        Ok(self.files.iter().map(each).collect::<Result<Vec<_>>>()?.concat())
    }
}

/// `null` leaves the chart's defaults.
fn values(bytes: &[u8]) -> Option<Value> {
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    let mut documents =
        valkey_operator_convert::read_values(&text).ok().filter(|_| !is_malformed)?;
    documents.retain(|document| !document.is_null());
    let values = documents.pop().unwrap_or(Value::Object(Map::new()));
    let is_manifest = values.get("apiVersion").is_some();
    (documents.is_empty() && values.is_object() && !is_manifest).then_some(values)
}

fn read(path: &Path) -> Result<Vec<u8>> {
    let source: Box<dyn Read> =
        if path == "-" { Box::new(std::io::stdin()) } else { Box::new(File::open(path)?) };
    let mut bytes = Vec::new();
    ensure!(
        source.take(LARGEST + 1).read_to_end(&mut bytes)? as u64 <= LARGEST,
        "it is larger than 16 MiB"
    );
    Ok(bytes)
}
