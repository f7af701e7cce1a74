//! An image with valkey-py, a client that is not ours, for the end-to-end suites.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use super::{Archive, Image, Layer, UNPRIVILEGED_USER};
use crate::process::Run;
use crate::tools::{self, conda};
use crate::{files, host, paths};

const PYTHON: &str = "python3.12";
const VALKEY_PY: &str = "valkey==6.1.1";
/// Large parts of the standard library that the client does not use.
const LEFT_OUT: &[&str] = &[
    "__pycache__",
    "ensurepip",
    "idlelib",
    "lib2to3",
    "pydoc_data",
    "site-packages",
    "test",
    "tkinter",
];

/// The interpreter's prefix, and the folder that valkey-py is in.
pub fn install() -> Result<(PathBuf, PathBuf)> {
    let packages = tools::install_once("valkey-py", &format!("{VALKEY_PY} from PyPI"), |folder| {
        pip_install(folder)?.arg(VALKEY_PY).run_quietly()
    })?;
    Ok((prefix()?, packages))
}

fn prefix() -> Result<PathBuf> {
    conda::environment("python", &["python=3.12", "pip", "mypy=1", "ruff=0.14"])
}

/// Installs into `folder` the packages that the caller adds, and not those that they need.
pub fn pip_install(folder: &Path) -> Result<Command> {
    let mut pip = Command::new(prefix()?.join("bin").join(PYTHON));
    pip.args(["-m", "pip", "install", "--no-deps", "--target"]).arg(folder);
    Ok(pip)
}

pub fn script() -> PathBuf {
    paths::workspace().join("e2e/tools/python/client.py")
}

pub fn archive() -> Result<Archive> {
    let (_, packages) = install()?;
    let mut layer = Layer::default();
    add_interpreter(&mut layer)?;
    add_folder(&mut layer, &format!("/usr/lib/{PYTHON}/valkey"), &packages.join("valkey"))?;
    layer.add_file("/client.py", files::read(&script())?);
    let image = Image {
        name: "valkey-operator-e2e-python",
        layer,
        entrypoint: &["/usr/bin/python3", "/client.py"],
        user: UNPRIVILEGED_USER,
        check: &["/usr/bin/python3", "--version"],
        ..Image::default()
    };
    image.save(host::architecture()?, paths::output("image/e2e-python.tar"))
}

/// As `/usr/bin/python3`, with its standard library.
pub fn add_interpreter(layer: &mut Layer) -> Result<()> {
    let prefix = prefix()?;
    layer.add_with_libraries("/usr/bin/python3", &prefix.join("bin").join(PYTHON))?;
    add_folder(layer, &format!("/usr/lib/{PYTHON}"), &prefix.join("lib").join(PYTHON))
}

fn add_folder(layer: &mut Layer, path: &str, source: &Path) -> Result<()> {
    for entry in fs::read_dir(source)? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        let is_needed_module = |name: &str| {
            !["_tkinter", "_sqlite", "_curses", "_test", "readline"]
                .iter()
                .any(|unused| name.starts_with(unused))
        };
        match name.rsplit_once('.') {
            _ if LEFT_OUT.contains(&name.as_str()) => {}
            _ if entry.path().is_dir() => {
                add_folder(layer, &format!("{path}/{name}"), &entry.path())?
            }
            Some((_, "py")) => {
                layer.add_file(&format!("{path}/{name}"), files::read(&entry.path())?)
            }
            Some((module, "so")) if is_needed_module(module) => {
                layer.add_with_libraries(&format!("{path}/{name}"), &entry.path())?
            }
            _ => {}
        }
    }
    Ok(())
}
