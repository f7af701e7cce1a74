//! `kubectl valkey backups`: what the stores hold, whichever resources are left.

use anyhow::{Result, bail, ensure};
use clap::{Args, ValueEnum};
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use serde_json::json;
use valkey_operator_api::{Location, ValkeyBackup, ValkeyCluster};
use valkey_operator_contract::job::files::Backup;

use super::destination::{self, StoreOptions, address, below};
use super::interrupt::Interrupted;
use super::server::Server;
use crate::Exit;
use crate::session::{Session, explain};
use crate::style::{say, size, table};

#[derive(Args)]
pub struct Options {
    /// The ValkeyCluster's name. It need not exist any more [default: every cluster of this namespace]
    cluster: Option<String>,
    #[command(flatten)]
    store: StoreOptions,
    /// json prints a line for each backup, with the location that a restore takes
    #[arg(short, long)]
    output: Option<Format>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Json,
}

struct Found {
    cluster: String,
    /// That of its folder.
    name: String,
    store: String,
    location: Location,
    backup: Backup,
}

/// The resources that may know of a store.
struct Resources {
    clusters: Vec<ValkeyCluster>,
    backups: Vec<ValkeyBackup>,
}

pub async fn run(session: &Session, options: &Options) -> Result<Exit> {
    let cluster = options.cluster.as_deref();
    let resources = Resources::of(session, cluster).await?;
    let (found, is_complete) = search(session, cluster, &resources, &options.store).await?;
    match options.output {
        Some(Format::Json) => found.iter().try_for_each(|found| say(found.json()))?,
        None if found.is_empty() => eprintln!("No backups were found."),
        None => {
            let heading = "CLUSTER\tNAME\tTAKEN\tSHARDS\tKEYS\tSIZE\tVALKEY\tSTORE".to_owned();
            say(table([heading].into_iter().chain(found.iter().map(Found::row)))?.trim_end())?;
            for Found { name, backup, .. } in &found {
                backup.flaw.iter().for_each(|flaw| eprintln!("{name}: {flaw}"));
            }
        }
    }
    Ok(is_complete.into())
}

/// The folder of the backup of `cluster` that has this name. The part after its last dot may be left out.
pub async fn locate(
    session: &Session,
    cluster: &str,
    name: &str,
    options: &StoreOptions,
) -> Result<Location> {
    let resources = Resources::of(session, Some(cluster)).await?;
    // A resource that is still there saves a Job.
    let recorded = resources.backups.iter().find_map(|backup| {
        let folder = destination::folder_of(backup)?;
        (backup.name_any() == name || folder.path.rsplit('/').next() == Some(name))
            .then_some(folder)
    });
    let is_elsewhere = options.destination().is_some() || options.of_namespace.is_some();
    if let Some(folder) = recorded.filter(|_| !is_elsewhere) {
        return Ok(folder);
    }
    let (found, _) = search(session, Some(cluster), &resources, options).await?;
    choose(found, name)
}

fn choose(mut found: Vec<Found>, name: &str) -> Result<Location> {
    let is_exact = found.iter().any(|it| it.name == name);
    found.retain(|it| match is_exact {
        true => it.name == name,
        false => it.name.rsplit_once('.').is_some_and(|(short, _)| short == name),
    });
    match &found[..] {
        [] => bail!("there is no backup {name}"),
        [Found { backup: Backup { flaw: Some(flaw), .. }, .. }] => bail!("{name}: {flaw}"),
        [one] => Ok(one.location.clone()),
        several => {
            let places: Vec<_> = several.iter().map(|it| address(&it.location)).collect();
            bail!("{name} could be {}: give its whole name, or --destination", places.join(" or "))
        }
    }
}

/// The oldest first, and whether every store has answered.
async fn search(
    session: &Session,
    cluster: Option<&str>,
    Resources { clusters, backups }: &Resources,
    options: &StoreOptions,
) -> Result<(Vec<Found>, bool)> {
    let known = || destination::known(clusters, backups);
    let stores = options.destination().map_or_else(known, |given| vec![given]);
    ensure!(
        !stores.is_empty(),
        "no resource in namespace {} names a store{}: pass --destination or --claim",
        session.namespace,
        cluster.map(|name| format!(" for {name}")).unwrap_or_default()
    );
    let namespace = options.of_namespace.as_ref().unwrap_or(&session.namespace);
    let (mut found, mut is_complete) = (Vec::new(), true);
    for store in &stores {
        let owner = clusters.iter().find(|it| destination::of_cluster(it).as_ref() == Some(store));
        let server = Server::new(session, owner.or(clusters.first()), options).await?;
        let top = below(store, &format!("{namespace}/{}", cluster.unwrap_or_default()));
        let depth = if cluster.is_some() { 1 } else { 2 };
        match server.read(&top, async |client| client.backups(depth).await).await {
            Ok(backups) => found.extend(backups.into_iter().map(|it| Found::new(store, &top, it))),
            Err(error) if stores.len() == 1 || error.is::<Interrupted>() => return Err(error),
            Err(error) => {
                eprintln!("{} is left out: {}", address(store), explain(&error));
                is_complete = false;
            }
        }
    }
    found.sort_by_key(|found| (found.cluster.clone(), found.backup.taken_at));
    Ok((found, is_complete))
}

impl Resources {
    async fn of(session: &Session, cluster: Option<&str>) -> Result<Self> {
        let mut clusters = session.clusters(None).await?;
        let mut backups = session.api::<ValkeyBackup>().list(&Default::default()).await?.items;
        if let Some(name) = cluster {
            clusters.retain(|cluster| cluster.name_any() == name);
            backups.retain(|backup| backup.spec.cluster == name);
        }
        Ok(Self { clusters, backups })
    }
}

impl Found {
    fn new(store: &Location, top: &Location, backup: Backup) -> Self {
        let location = below(top, &backup.path);
        let mut parts = location.path.rsplit('/').map(str::to_owned);
        let (name, cluster) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
        Self { cluster, name, store: address(store), location, backup }
    }

    fn taken_at(&self) -> String {
        Timestamp::from_second((self.backup.taken_at / 1000) as i64).unwrap_or_default().to_string()
    }

    fn row(&self) -> String {
        let Self { cluster, name, store, backup: Backup { files, valkey_version, .. }, .. } = self;
        if self.backup.flaw.is_some() {
            return format!("{cluster}\t{name}\tunreadable\t\t\t\t\t{store}");
        }
        let keys = files.iter().map(|file| file.keys).fold(0, u64::saturating_add);
        let size = size(files.iter().map(|file| file.bytes).fold(0, u64::saturating_add));
        let (taken_at, shards) = (self.taken_at(), files.len());
        format!(
            "{cluster}\t{name}\t{taken_at}\t{shards}\t{keys}\t{size}\t{valkey_version}\t{store}"
        )
    }

    fn json(&self) -> serde_json::Value {
        let Self { cluster, name, location, backup, .. } = self;
        match &backup.flaw {
            Some(flaw) => {
                json!({"cluster": cluster, "name": name, "location": location, "flaw": flaw})
            }
            None => json!({
                "cluster": cluster,
                "name": name,
                "location": location,
                "takenAt": self.taken_at(),
                "valkeyVersion": backup.valkey_version,
                "files": backup.files,
            }),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_short_name_must_be_that_of_one_backup() {
        let store = destination::on_claim("backups".into());
        let chosen = |name| {
            let found = ["weekly.11", "weekly.22", "weekly.11.33", "daily.44"].map(|path| {
                let backup = Backup { path: path.into(), ..Backup::default() };
                Found::new(&store, &below(&store, "ns/db"), backup)
            });
            choose(found.into(), name).map_or_else(|error| error.to_string(), |it| it.path)
        };
        assert_eq!(chosen("daily"), "ns/db/daily.44");
        assert_eq!(chosen("weekly.11"), "ns/db/weekly.11");
        assert!(chosen("weekly").contains("weekly.11 or pvc/backups/ns/db/weekly.22"));
        assert_eq!(chosen("week"), "there is no backup week");
    }
}
