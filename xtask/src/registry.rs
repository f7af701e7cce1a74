//! Pushes the image to a registry of the user's, with the logins that Docker has stored.

use std::process::Command;

use anyhow::{Context, Result};

use crate::image::Archive;
use crate::operator::VERSION;
use crate::process::Run;
use crate::progress;
use crate::tools::clients::CRANE;

/// Takes one archive for each architecture, and returns the one name, by digest, that serves them all.
///
/// Each push keeps a tag of its own. Pods go on using older images for their agent, and registries
/// delete what has no tag.
pub fn push(archives: &[Archive], registry: &str) -> Result<String> {
    let program = CRANE.path()?;
    let crane = |arguments: &[&str]| {
        let printed = Command::new(&program).args(arguments).read().with_context(|| {
            format!("cannot push to {registry}; if it needs a login, run `docker login` first")
        })?;
        anyhow::Ok(printed.trim().to_owned())
    };
    let in_registry = |name: &str| format!("{}/{name}", registry.trim_end_matches('/'));

    let mut pushed = Vec::new();
    for archive in archives {
        let name = in_registry(&archive.name);
        progress::report("image", format!("Pushing {name}"));
        pushed.push(crane(&["push", &archive.path.to_string_lossy(), &name])?);
    }
    let name = match &pushed[..] {
        [only] => only.clone(),
        several => {
            let digests = archives[1..].iter().filter_map(|it| it.name.rsplit('-').next());
            let tag = Vec::from_iter([&*archives[0].name].into_iter().chain(digests)).join("-");
            let (tag, manifests) = (in_registry(&tag), several.join(","));
            crane(&["index", "append", "--docker-empty-base", "-m", &manifests, "-t", &tag])?
        }
    };
    // The chart and the other manifests name the image by its version.
    crane(&["tag", &name, VERSION])?;
    Ok(name)
}

#[cfg(test)]
mod tests {
    use std::net::{TcpListener, TcpStream};
    use std::time::Duration;

    use serde_json::Value;

    use super::*;
    use crate::architecture::Architecture::{Amd64, Arm64};
    use crate::image::{Image, Tag};
    use crate::progress::Job;

    #[test]
    #[ignore = "installs crane"]
    fn a_registry_takes_one_architecture_or_both() -> Result<()> {
        let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?;
        let mut serve = Command::new(CRANE.path()?);
        serve.args(["registry", "serve", &format!("--address={address}")]);
        let _registry = Job::start_with(serve, |_| ())?;
        crate::wait::until("the registry", Duration::from_secs(60), || {
            Ok(TcpStream::connect(address)?)
        })?;
        let crane = |arguments: &[&str]| Command::new(CRANE.path()?).args(arguments).read();

        let folder = tempfile::tempdir()?;
        let mut image = Image { name: "app", tag: Tag::ContentAnd(VERSION), ..Image::default() };
        image.layer.add_file("/file", b"text".to_vec());
        let repository = format!("{address}/team/app");
        for architectures in [&[Arm64][..], &[Amd64, Arm64]] {
            let save = |it: &_| image.save(*it, folder.path().join(format!("{it}.tar")));
            let archives = architectures.iter().map(save).collect::<Result<Vec<_>>>()?;
            let pushed = push(&archives, &format!("{address}/team/"))?;
            assert!(pushed.starts_with(&format!("{repository}@sha256:")), "{pushed}");
            for name in [pushed, format!("{repository}:{VERSION}")] {
                for architecture in architectures {
                    let platform = format!("--platform=linux/{architecture}");
                    let config: Value =
                        serde_json::from_str(&crane(&["config", &platform, &name])?)?;
                    assert_eq!(config["architecture"], architecture.to_string());
                }
            }
        }
        // The version, each architecture, and the two together.
        assert_eq!(crane(&["ls", &repository])?.lines().count(), 4);
        Ok(())
    }
}
