//! `kubectl valkey drill`: proves that the newest backup can be restored.

use anyhow::{Result, ensure};
use kube::api::ListParams;
use valkey_operator_api::{Request, ValkeyBackup, ValkeyCluster, condition};

use crate::Exit;
use crate::requests::{self, POLL, Waiting};
use crate::session::Session;
use crate::style::say;

pub async fn run(session: &Session, name: &str, waiting: Waiting) -> Result<Exit> {
    let cluster = requests::unpaused(session, name).await?;
    let is_its = |backup: &ValkeyBackup| {
        let of = backup.status.as_ref().and_then(|status| status.cluster_uid.as_ref());
        of == cluster.metadata.uid.as_ref() && backup.condition(condition::COMPLETE).is_some()
    };
    let backups = session.api::<ValkeyBackup>().list(&ListParams::default()).await?;
    ensure!(backups.iter().any(is_its), "{name} has no complete ValkeyBackup");
    requests::annotate(session, name, Request::Drill, Some("now")).await?;
    say("Requested a drill of the newest backup.")?;
    let last = |cluster: &ValkeyCluster| cluster.status.as_ref()?.drill.clone();
    let outcome = async {
        loop {
            match last(&requests::reread(session, &cluster).await?)
                .filter(|it| Some(it) != last(&cluster).as_ref())
            {
                Some(drill) => {
                    let outcome =
                        drill.failure.as_ref().map(|why| format!("could not be restored: {why}"));
                    say(format_args!(
                        "ValkeyBackup {} {}",
                        drill.backup,
                        outcome.as_deref().unwrap_or("was restored, and matches its manifest.")
                    ))?;
                    return Ok(drill.failure.is_none().into());
                }
                None => tokio::time::sleep(POLL).await,
            }
        }
    };
    waiting.until(outcome).await
}
