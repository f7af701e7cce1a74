use std::time::Duration;

use anyhow::{Result, ensure};
use clap::Args;
use kube::ResourceExt;
use kube::api::{ObjectMeta, PostParams};
use valkey_operator_api::{Location, NameRef, ValkeyBackup, ValkeyBackupSpec, condition, reason};

use crate::Exit;
use crate::requests::Waiting;
use crate::session::Session;
use crate::style::{bar, say};

#[derive(Args)]
pub struct Options {
    /// The ValkeyCluster's name
    cluster: String,
    /// The name of the ValkeyBackup [default: the cluster's, and a suffix]
    #[arg(long)]
    name: Option<String>,
    /// Write to this PersistentVolumeClaim [default: the cluster's spec.backup.destination]
    #[arg(long)]
    claim: Option<String>,
    #[command(flatten)]
    waiting: Waiting,
}

pub async fn run(
    session: &Session,
    Options { cluster, name, claim, waiting }: Options,
) -> Result<Exit> {
    let has_destination = session.cluster(&cluster).await?.spec.backup.is_some();
    ensure!(
        has_destination || claim.is_some(),
        "{cluster} has no spec.backup.destination: set one, or pass --claim"
    );
    let metadata = ObjectMeta {
        generate_name: name.is_none().then(|| format!("{cluster}-")),
        name,
        ..ObjectMeta::default()
    };
    let destination =
        claim.map(|name| Location { claim: Some(NameRef { name }), ..Location::default() });
    let wanted = ValkeyBackup {
        metadata,
        spec: ValkeyBackupSpec { cluster, destination, ..ValkeyBackupSpec::default() },
        status: None,
    };
    let name = session.api().create(&PostParams::default(), &wanted).await?.name_any();
    say(format_args!("Created ValkeyBackup {name}."))?;
    waiting.until(follow(session, &name)).await
}

async fn follow(session: &Session, name: &str) -> Result<Exit> {
    let mut shown = String::new();
    loop {
        let backup: ValkeyBackup = session.api().get(name).await?;
        let percent = backup.status.as_ref().and_then(|status| status.percent).unwrap_or_default();
        let line = format!(
            "{} {}",
            bar(percent.into(), 100),
            backup.condition(condition::READY).map_or("", |ready| &ready.message)
        );
        if line != shown
            && backup.status.as_ref().is_some_and(|status| status.observed_generation > Some(0))
        {
            say(&line)?;
            shown = line;
        }
        if backup.is_finished() {
            let warning = backup.condition(condition::WARNING);
            warning.iter().try_for_each(|warning| say(&warning.message))?;
            let is_new = warning.is_none_or(|warning| warning.reason != reason::BACKUP_EXISTED);
            return Ok((is_new && backup.condition(condition::COMPLETE).is_some()).into());
        }
        tokio::time::sleep(Duration::from_millis(500)).await;
    }
}
