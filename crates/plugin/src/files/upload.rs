//! `kubectl valkey upload`: puts RDB files of this machine where a restore can read them.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::Args;
use futures::stream;
use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use kube::api::{DeleteParams, PostParams};
use serde_json::json;
use tokio::io::AsyncReadExt;
use valkey_operator_api::{Location, ValkeyCluster, label};

use super::check::{self, Checked};
use super::client::Client;
use super::destination::{self, StoreOptions, address, below};
use super::interrupt::unless_interrupted;
use super::progress;
use super::server::Server;
use crate::Exit;
use crate::session::{Session, explain};
use crate::style::{say, size};

/// Begins the name of an upload's folder. No dot follows, so that it is never taken for a backup's.
const PREFIX: &str = "upload-";
const MANAGER: &str = "kubectl-valkey";
const CHUNK: usize = 256 << 10;

#[derive(Args)]
pub struct Options {
    /// The cluster that they are for. It need not exist yet
    cluster: String,
    /// RDB files of Valkey or Redis, such as one of each shard
    #[arg(required_unless_present = "remove")]
    files: Vec<PathBuf>,
    /// Delete an earlier upload instead
    #[arg(long, value_name = "UPLOAD", conflicts_with = "files")]
    remove: Option<String>,
    #[command(flatten)]
    store: StoreOptions,
}

pub struct Upload {
    pub location: Location,
    pub files: Vec<String>,
    /// That of its folder, or of the PVC that was created for it.
    name: String,
    has_own_pvc: bool,
}

pub async fn run(session: &Session, options: &Options) -> Result<Exit> {
    let Options { cluster, files, store, .. } = options;
    if let Some(name) = &options.remove {
        let upload = find(session, cluster, name, store).await?;
        remove(session, cluster, &upload, store).await?;
        say(match upload.has_own_pvc {
            true => format!(
                "Deleted PVC {name}. It is removed once no pod uses it, not even a finished one."
            ),
            false => format!("Removed {name}."),
        })?;
        return Ok(Exit::Well);
    }
    let Upload { location, files, name, .. } = upload(session, cluster, files, store).await?;
    eprintln!("To start a new cluster with them, add this to its manifest:");
    let spec = json!({"spec": {"bootstrap": {"location": location, "files": files}}});
    say(valkey_operator_yaml::documents(&[spec])?.trim_start_matches("---").trim())?;
    eprintln!("Afterwards, run this command again with `--remove {name}` in place of the files.");
    Ok(Exit::Well)
}

/// Checks the files, and copies them to the destination in `options`, or else to that of `cluster`, or else
/// to a new PVC. After a failure, nothing of them is left.
pub async fn upload(
    session: &Session,
    cluster: &str,
    paths: &[PathBuf],
    options: &StoreOptions,
) -> Result<Upload> {
    check_name(cluster)?;
    let checked = tokio::task::block_in_place(|| check::all(paths))?;
    let bytes = checked.iter().map(|file| file.bytes).sum();
    let resource = session.api::<ValkeyCluster>().get_opt(cluster).await?;
    let server = Server::new(session, resource.as_ref(), options).await?;
    let name = format!("{PREFIX}{}", hex::encode(rand::random::<[u8; 4]>()));
    let mut upload = Upload::named(session, cluster, resource.as_ref(), &name, options);
    upload.files = checked.iter().map(|file| file.name.clone()).collect();
    if upload.has_own_pvc {
        session
            .api()
            .create(&PostParams::default(), &pvc(&name, bytes, resource.as_ref())?)
            .await?;
    }
    let send_or_undo = async |client: &Client| {
        let sent = unless_interrupted(send(client, &checked, bytes)).await;
        if sent.is_err()
            && let Err(error) = client.delete_all_files().await
            && checked.len() > 1
        {
            eprintln!("Some files of {name} may be left: {}", explain(&error));
        }
        sent
    };
    let sent = server.write(&upload.location, send_or_undo).await;
    if sent.is_err()
        && upload.has_own_pvc
        && let Err(error) = remove(session, cluster, &upload, options).await
    {
        eprintln!("PVC {name} is left: {}", explain(&error));
    }
    let place = address(&upload.location);
    sent.with_context(|| format!("cannot upload to {place}"))?;
    let keys: u64 = checked.iter().map(|file| file.keys).sum();
    eprintln!("Uploaded {keys} keys in {} to {place}.", size(bytes));
    Ok(upload)
}

/// Deletes the files, or the PVC that was created for them.
pub async fn remove(
    session: &Session,
    cluster: &str,
    upload: &Upload,
    options: &StoreOptions,
) -> Result<()> {
    if upload.has_own_pvc {
        let pvcs = session.api::<PersistentVolumeClaim>();
        return Ok(pvcs.delete(&upload.name, &DeleteParams::default()).await.map(drop)?);
    }
    let resource = session.api().get_opt(cluster).await?;
    let server = Server::new(session, resource.as_ref(), options).await?;
    let delete = async |client: &Client| unless_interrupted(client.delete_all_files()).await;
    let count = server.write(&upload.location, delete).await?;
    ensure!(count > 0, "there is no upload in {}", address(&upload.location));
    Ok(())
}

async fn find(
    session: &Session,
    cluster: &str,
    name: &str,
    options: &StoreOptions,
) -> Result<Upload> {
    check_name(cluster)?;
    let is_uploads = name.strip_prefix(PREFIX).is_some_and(|id| hex::decode(id).is_ok());
    ensure!(is_uploads, "{name} is not the name of an upload, such as {PREFIX}0a1b2c3d");
    // The cluster may have got a destination since.
    let pvc = session.api::<PersistentVolumeClaim>().get_metadata_opt(name).await?;
    let manager = pvc.and_then(|pvc| pvc.metadata.labels?.remove(label::MANAGED_BY));
    if manager.as_deref() == Some(MANAGER) {
        return Ok(Upload::on_own_pvc(name));
    }
    let resource = session.api().get_opt(cluster).await?;
    let upload = Upload::named(session, cluster, resource.as_ref(), name, options);
    ensure!(
        !upload.has_own_pvc,
        "no PVC was created for {name}: pass its --destination or --claim"
    );
    Ok(upload)
}

/// It becomes part of a path, which the API server must take.
fn check_name(cluster: &str) -> Result<()> {
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    ensure!(
        !cluster.is_empty() && cluster.chars().all(is_plain),
        "{cluster} cannot be a cluster's name, which comes before the files"
    );
    Ok(())
}

impl Upload {
    fn named(
        session: &Session,
        cluster: &str,
        resource: Option<&ValkeyCluster>,
        name: &str,
        options: &StoreOptions,
    ) -> Self {
        let Some(store) = options.destination().or_else(|| destination::of_cluster(resource?))
        else {
            return Self::on_own_pvc(name);
        };
        let namespace = options.of_namespace.as_ref().unwrap_or(&session.namespace);
        let location = below(&store, &format!("{namespace}/{cluster}/{name}"));
        Self { location, files: Vec::new(), name: name.into(), has_own_pvc: false }
    }

    fn on_own_pvc(name: &str) -> Self {
        let location = destination::on_claim(name.into());
        Self { location, files: Vec::new(), name: name.into(), has_own_pvc: true }
    }
}

/// It has no owner, because the cluster may be deleted and created again to start from it.
fn pvc(name: &str, bytes: u64, cluster: Option<&ValkeyCluster>) -> Result<PersistentVolumeClaim> {
    let class = cluster.and_then(|it| it.spec.persistence.as_ref()?.storage_class_name.as_ref());
    // The file system takes its share.
    let storage = format!("{}Gi", (bytes + bytes / 4).div_ceil(1 << 30));
    Ok(serde_json::from_value(json!({
        "metadata": {"name": name, "labels": {label::MANAGED_BY: MANAGER}},
        "spec": {
            "accessModes": ["ReadWriteOnce"],
            "storageClassName": class,
            "resources": {"requests": {"storage": storage}},
        },
    }))?)
}

async fn send(client: &Client, files: &[Checked], bytes: u64) -> Result<()> {
    let bar = progress::bar("Uploading".into(), bytes);
    for file in files {
        let source = (tokio::fs::File::open(&file.path).await?, bar.clone());
        let chunks = stream::try_unfold(source, |(mut source, bar)| async move {
            let mut chunk = Vec::with_capacity(CHUNK);
            let count = source.read_buf(&mut chunk).await?;
            bar.inc(count as u64);
            Ok((count > 0).then(|| (chunk.into(), (source, bar))))
        });
        client.upload(file, chunks).await?;
    }
    Ok(())
}
