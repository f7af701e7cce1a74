//! The modules of the image `valkey/valkey-bundle`. Only its entrypoint loads them, and the agent replaces that.

use std::fs;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use valkey_operator_contract::Settings;

/// It marks that image and those built on it, whatever a registry calls them.
const ENTRYPOINT: &str = "usr/local/bin/bundle-docker-entrypoint.sh";
const MODULES: &str = "usr/lib/valkey";

/// Those in the image at `root`. A module of the spec replaces the one with the same file name.
pub fn modules(root: &Path, settings: &Settings) -> Vec<PathBuf> {
    if !root.join(ENTRYPOINT).exists() {
        return Vec::new();
    }
    let listed: Vec<_> = settings
        .modules()
        .filter_map(|line| Path::new(line.split('"').nth(1)?).file_name())
        .collect();
    let files = fs::read_dir(root.join(MODULES)).into_iter().flatten().flatten();
    let mut modules: Vec<_> = files
        .filter(|file| !listed.contains(&file.file_name().as_os_str()))
        .map(|file| file.path())
        .filter(|path| path.extension().is_some_and(|extension| extension == "so"))
        .collect();
    modules.sort();
    modules
}

/// Becomes a server with these settings and the image's modules, for a Job to restore into.
pub fn exec_server(config: &Path) -> anyhow::Result<()> {
    let mut server = Command::new("valkey-server");
    server.arg(config);
    for module in modules(Path::new("/"), &Settings(fs::read_to_string(config)?)) {
        server.arg("--loadmodule").arg(module);
    }
    Err(anyhow::Error::new(server.exec()).context("cannot start valkey-server"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_bundle_has_its_modules_loaded_and_none_twice() -> anyhow::Result<()> {
        let root = tempfile::tempdir()?;
        let add = |file: &str| {
            let path = root.path().join(file);
            path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(path, ""))
        };
        for name in ["libsearch.so", "libjson.so", "README"] {
            add(&format!("{MODULES}/{name}"))?;
        }
        let loaded = |lines: &str| modules(root.path(), &Settings(lines.to_owned()));
        let [json, search] =
            ["libjson.so", "libsearch.so"].map(|it| root.path().join(MODULES).join(it));
        assert!(loaded("").is_empty());

        add(ENTRYPOINT)?;
        assert_eq!(loaded(""), [json.clone(), search]);
        assert_eq!(loaded("loadmodule \"/opt/libsearch.so\" \"libjson.so\"\n"), [json]);
        Ok(())
    }
}
