//! `kubectl valkey restore`: replaces a running cluster's data, through `spec.restore`.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::{ArgGroup, Args};
use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};
use valkey_operator_api::{RestorePhase, ValkeyCluster, condition, reason};

use crate::Exit;
use crate::files::destination::StoreOptions;
use crate::files::{list, upload};
use crate::requests::{self, POLL};
use crate::session::{self, Session};
use crate::style::{Changes, say};

#[derive(Args)]
#[command(group = ArgGroup::new("source").required(true))]
pub struct Options {
    /// The ValkeyCluster's name
    cluster: String,
    /// A ValkeyBackup, or a name that the command `backups` lists
    #[arg(long, group = "source", value_name = "BACKUP")]
    from: Option<String>,
    /// The cluster that the backup was taken from, if that is another one
    #[arg(long, requires = "from", value_name = "CLUSTER")]
    of: Option<String>,
    /// Local RDB files
    #[arg(long, group = "source", num_args = 1..)]
    file: Vec<PathBuf>,
    /// Continue although the cluster has no spec.backup. Its present data is then lost for good
    #[arg(long)]
    without_backup: bool,
    #[command(flatten)]
    store: StoreOptions,
}

pub async fn run(session: &Session, options: &Options) -> Result<Exit> {
    let Options { cluster: name, store, .. } = options;
    let cluster = requests::unpaused(session, name).await?;
    check(&cluster, options.without_backup)?;
    let (location, upload) = match &options.from {
        Some(backup) => {
            (list::locate(session, options.of.as_ref().unwrap_or(name), backup, store).await?, None)
        }
        None => {
            let upload = upload::upload(session, name, &options.file, store).await?;
            (upload.location.clone(), Some(upload))
        }
    };
    let id = Timestamp::now().strftime("%Y%m%d-%H%M%S.%3f").to_string();
    let wanted =
        json!({"id": id, "location": location, "files": upload.as_ref().map(|it| &it.files)});
    // A merge would keep the fields of an earlier one.
    set(session, name, Value::Null).await?;
    set(session, name, wanted).await?;
    say(format_args!(
        "Set spec.restore with the id {id}. The operator continues if you stop this command."
    ))?;
    let Some(phase) = follow(session, &cluster, &id).await? else { return Ok(Exit::Unwell) };
    set(session, name, Value::Null).await?;
    if let Some(upload) = &upload {
        upload::remove(session, name, upload, store).await?;
    }
    Ok((phase == RestorePhase::Complete).into())
}

fn check(cluster: &ValkeyCluster, without_backup: bool) -> Result<()> {
    let (spec, last) =
        (&cluster.spec, cluster.status.as_ref().and_then(|status| status.restore.as_ref()));
    ensure!(spec.follow.is_none(), "its data is that of spec.follow: cut over first");
    ensure!(!spec.hibernated, "it is hibernated: remove spec.hibernated first");
    ensure!(
        last.is_none_or(|last| last.phase.is_final()) || session::is_stalled(cluster),
        "another restore is under way"
    );
    ensure!(
        spec.backup.is_some() || without_backup,
        "it has no spec.backup.destination, so its present data would be lost for good: set one, or pass --without-backup"
    );
    Ok(())
}

async fn set(session: &Session, name: &str, restore: Value) -> Result<()> {
    requests::patch(session, name, json!({"spec": {"restore": restore}})).await.map(drop)
}

/// Returns the phase that it has ended in, or nothing if it is stalled and may go on.
async fn follow(
    session: &Session,
    asked: &ValkeyCluster,
    id: &str,
) -> Result<Option<RestorePhase>> {
    let mut lines = Changes::default();
    loop {
        let cluster = requests::reread(session, asked).await?;
        let status = cluster.status.clone().unwrap_or_default();
        let is_wanted = cluster.spec.restore.as_ref().is_some_and(|restore| restore.id == id);
        match status.restore.filter(|restore| restore.id == id) {
            // Clients get in a moment later.
            Some(restore) if restore.phase == RestorePhase::Complete => {
                requests::follow(session, asked).await?;
                let earlier = restore
                    .safety_backup
                    .map(|name| format!(" ValkeyBackup {name} has the earlier data."));
                say(format_args!(
                    "Restored {} keys.{}",
                    status.restored_keys.unwrap_or(0),
                    earlier.unwrap_or_default()
                ))?;
                return Ok(Some(restore.phase));
            }
            Some(restore) if restore.phase.is_final() => {
                say(format_args!(
                    "The restore changed nothing: {}",
                    restore.message.unwrap_or_default()
                ))?;
                return Ok(Some(restore.phase));
            }
            Some(restore) if restore.phase == RestorePhase::Loading => {
                lines.say(session::ready_message(&cluster))?;
                if session::condition(&cluster, condition::STALLED)
                    .is_some_and(|it| it.reason == reason::RESTORE_FAILED)
                {
                    return Ok(None);
                }
            }
            _ => {
                ensure!(
                    is_wanted,
                    "spec.restore was changed in the meantime, perhaps by a GitOps tool: set it in Git"
                );
                lines.say(session::ready_message(&cluster))?;
            }
        }
        tokio::time::sleep(POLL).await;
    }
}
