//! redis-py, GLIDE and Celery.

use std::path::PathBuf;

use anyhow::Result;

use super::{install_listed, source};
use crate::image::{Layer, python};
use crate::process::Run;

const REQUIREMENTS: &str = "python/requirements.txt";
const APPLICATIONS: [(&str, &str); 3] =
    [("celery", "celery_jobs"), ("redis-py", "redis_py"), ("valkey-glide", "valkey_glide")];

/// The folder that the libraries are in.
pub fn install() -> Result<PathBuf> {
    install_listed("clients-python", REQUIREMENTS, |folder| {
        python::pip_install(folder)?.arg("--requirement").arg(source(REQUIREMENTS)).run_quietly()
    })
}

pub fn sources() -> PathBuf {
    source("python")
}

pub fn add(layer: &mut Layer) -> Result<()> {
    python::add_interpreter(layer)?;
    // GLIDE has a library for every version of Python.
    let is_for_another_python =
        |name: &str| name.starts_with("_fast_response.") && !name.contains("-312-");
    let is_needed = |name: &str| name != "__pycache__" && !is_for_another_python(name);
    layer.add_tree("/app/python", &install()?, &is_needed)?;
    layer.add_tree("/app/python", &sources(), &|name| name.ends_with(".py"))?;
    for (name, module) in APPLICATIONS {
        let script = format!("PYTHONPATH=/app/python exec python3 -m {module}");
        layer.add_script(&format!("/clients/{name}"), &script);
    }
    Ok(())
}
