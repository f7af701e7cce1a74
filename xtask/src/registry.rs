//! Pushes the image to a registry of the user's, with the logins that Docker has stored.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use valkey_operator_resources::install;

use crate::process::Run;
use crate::tools;

fn crane() -> Result<PathBuf> {
    tools::find_or_install("crane", "crane=0.21.6")
}

/// Returns the name by digest, because the tag is the same for every build and nodes would keep an old one.
pub fn push(archive: &Path, registry: &str) -> Result<String> {
    let name = format!("{}/{}", registry.trim_end_matches('/'), install::IMAGE);
    println!("Pushing {name}");
    let pushed =
        Command::new(crane()?).arg("push").arg(archive).arg(&name).read().with_context(|| {
            format!("cannot push {name}; if it needs a login, run `docker login` first")
        })?;
    Ok(pushed.trim().to_owned())
}

#[cfg(test)]
mod tests {
    use std::net::{TcpListener, TcpStream};
    use std::time::Duration;

    use super::*;
    use crate::image::{Image, Layer};

    #[test]
    #[ignore = "installs crane"]
    fn a_registry_takes_the_archive() {
        let folder = tempfile::tempdir().unwrap();
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        let mut layer = Layer::default();
        layer.add_file("/file", b"text".to_vec());
        let archive = Image { name: install::IMAGE, layer, user: "7", ..Image::default() }
            .save(folder.path().join("image.tar"))
            .unwrap();
        let mut server = Command::new(crane().unwrap())
            .args(["registry", "serve", &format!("--address={address}")])
            .stderr(std::process::Stdio::null())
            .spawn()
            .unwrap();
        let pushed = crate::wait::until("the registry", Duration::from_secs(60), || {
            Ok(TcpStream::connect(address)?)
        })
        .and_then(|_| push(&archive.path, &format!("{address}/team/")));
        let config = pushed
            .and_then(|name| Ok((Command::new(crane()?).args(["config", &name]).read()?, name)));
        server.kill().and_then(|()| server.wait()).unwrap();
        let (config, name) = config.unwrap();
        assert!(
            name.starts_with(&format!("{address}/team/valkey-operator@sha256:"))
                && config.contains(r#""User":"7""#),
            "{name} {config}"
        );
    }
}
