//! `kubectl valkey download`: copies a backup to this machine.

use std::fs::{File, Permissions};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Args;
use http_body_util::BodyExt;
use indicatif::ProgressBar;
use sha2::{Digest, Sha256};
use valkey_operator_contract::job::files::MANIFEST;

use super::client::Client;
use super::destination::{StoreOptions, address};
use super::server::Server;
use super::{list, progress};
use crate::Exit;
use crate::session::Session;
use crate::style::{say, size};

#[derive(Args)]
pub struct Options {
    /// The ValkeyCluster's name. It need not exist any more
    cluster: String,
    /// A name that `backups` lists, or that of a ValkeyBackup
    backup: String,
    /// The folder to create [default: the backup's name]
    #[arg(short, long, value_name = "FOLDER")]
    output: Option<PathBuf>,
    #[command(flatten)]
    store: StoreOptions,
}

pub async fn run(session: &Session, options: &Options) -> Result<Exit> {
    let Options { cluster, backup, output, store } = options;
    let target = output.clone().unwrap_or_else(|| backup.into());
    let shown = target.display();
    ensure!(target.symlink_metadata().is_err(), "{shown} exists: name a new folder with -o");
    let location = list::locate(session, cluster, backup, store).await?;
    let server =
        Server::new(session, session.api().get_opt(cluster).await?.as_ref(), store).await?;
    let bytes = server.read(&location, async |client| save(client, &target).await).await;
    let bytes = bytes.with_context(|| format!("cannot download {}", address(&location)))?;
    say(format_args!("Wrote {shown}: {}, which match the manifest's checksums.", size(bytes)))?;
    Ok(Exit::Well)
}

/// The folder gets its name only once all of its files are whole. Returns their size.
async fn save(client: &Client, target: &Path) -> Result<u64> {
    let backup = client.backups(0).await?.pop().context("it has no manifest any more")?;
    let draft = tempfile::Builder::new()
        .prefix(".partial-")
        .permissions(Permissions::from_mode(0o700))
        .tempdir_in(Path::new(".").join(target).with_file_name(""))
        .with_context(|| format!("cannot create {}", target.display()))?;
    let bytes = backup.files.iter().map(|file| file.bytes).fold(0, u64::saturating_add);
    let bar = progress::bar("Downloading".into(), bytes);
    for file in &backup.files {
        let name = &file.name;
        let sha256 = fetch(client, name, draft.path(), &bar).await.context(name.clone())?;
        ensure!(sha256 == file.sha256, "{name} does not match its checksum in the manifest");
    }
    fetch(client, MANIFEST, draft.path(), &ProgressBar::hidden()).await?;
    std::fs::rename(&draft, target)?;
    let _it_has_its_name_now = draft.keep();
    Ok(bytes)
}

/// Returns the file's SHA-256.
async fn fetch(client: &Client, name: &str, folder: &Path, bar: &ProgressBar) -> Result<String> {
    ensure!(!name.contains('/'), "it is not a file of the backup's folder");
    let (mut body, mut hash) = (client.download(name).await?, Sha256::new());
    let mut file = File::create_new(folder.join(name))?;
    while let Some(frame) = body.frame().await {
        let chunk = match frame.context("the download broke off") {
            Ok(frame) => frame.into_data().unwrap_or_default(),
            Err(error) => return Err(client.explain(error).await),
        };
        hash.update(&chunk);
        file.write_all(&chunk)?;
        bar.inc(chunk.len() as u64);
    }
    // The Job must be kept alive meanwhile.
    tokio::fs::File::from(file).sync_all().await?;
    Ok(hex::encode(hash.finalize()))
}
