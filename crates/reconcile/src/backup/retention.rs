//! What a backup's retention must leave, and which resources go with the files that it has removed.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use valkey_operator_api::{
    Bootstrap, Location, PromotionCause, Restore, ValkeyBackup, ValkeyCluster, condition,
};
use valkey_operator_contract::job::Spared;
use valkey_operator_resources::job;

use super::Inputs;

/// Of a series, for their messages.
const FAILURES_KEPT: usize = 3;
/// Their names must fit a variable of the Job's environment. Retention removes the oldest first.
const MOST_RECORDED: usize = 200;

/// The paths of the folders that a cluster has yet to load. `find` looks a backup up in its namespace.
pub fn being_restored(
    cluster: &ValkeyCluster,
    find: impl Fn(&str) -> Option<Location>,
) -> Vec<String> {
    let status = cluster.status.as_ref();
    let bootstrap = cluster
        .spec
        .bootstrap
        .clone()
        .filter(|_| status.is_none_or(|it| it.restored_keys.is_none()));
    let last = status.and_then(|status| status.restore.as_ref());
    let is_open =
        |wanted: &&Restore| last.is_none_or(|last| last.id != wanted.id || !last.phase.is_final());
    let in_place = cluster.spec.restore.as_ref().filter(is_open).map(Restore::source);
    let path =
        |source: Bootstrap| Some(source.location.or_else(|| find(&source.backup?.name))?.path);
    bootstrap.into_iter().chain(in_place).filter_map(path).collect()
}

pub fn spared(inputs: &Inputs<'_>, location: &Location) -> Spared {
    let status = inputs.cluster.and_then(|cluster| cluster.status.as_ref());
    let recorded = status.into_iter().flat_map(|status| &status.backup).flat_map(|it| &it.losses);
    let recent = status
        .into_iter()
        .flat_map(|status| &status.promotions)
        .filter(|promotion| promotion.cause == PromotionCause::DataLost);
    let losses = recorded.chain(recent.map(|loss| &loss.time));
    // A store can be named in several ways, so only the cluster's own folder is compared.
    let cluster_folder = |path| split(split(path).0).1;
    let restored = inputs
        .being_restored
        .iter()
        .filter(|path| cluster_folder(path) == cluster_folder(&location.path));
    Spared {
        losses: losses.filter_map(|time| time.0.as_millisecond().try_into().ok()).collect(),
        folders: restored.map(|path| split(path).1.to_owned()).collect(),
    }
}

/// Whether the Job began before a restore or a loss, and so could remove the backup that matters now.
pub fn is_outdated(inputs: &Inputs<'_>) -> bool {
    let location = inputs.backup.status.as_ref().and_then(|status| status.location.as_ref());
    let told = inputs.job.and_then(|job| job.spared());
    told.zip(location).is_some_and(|(told, location)| !told.includes(&spared(inputs, location)))
}

/// The cluster's backups that retention may remove.
fn series<'a>(inputs: &Inputs<'a>) -> impl Iterator<Item = &'a ValkeyBackup> + Clone {
    let own = &inputs.backup.spec;
    let others = inputs.others.iter().copied();
    others.filter(|other| {
        other.spec.cluster == own.cluster && other.spec.keep.and(own.keep).is_some()
    })
}

/// The folders beside `location` that the oldest complete backups of this resource name.
pub fn recorded(inputs: &Inputs<'_>, location: &Location) -> BTreeSet<String> {
    let parent = |of: &Location| Location { path: split(&of.path).0.into(), ..of.clone() };
    let uid = inputs.cluster.and_then(|cluster| cluster.metadata.uid.as_ref());
    let mut complete: Vec<_> =
        series(inputs).filter(|other| other.condition(condition::COMPLETE).is_some()).collect();
    complete.sort_by_key(|other| &other.metadata.creation_timestamp);
    let statuses = complete.into_iter().flat_map(|other| &other.status);
    statuses
        .filter(|status| status.cluster_uid.as_ref() == uid)
        .flat_map(|status| &status.location)
        .filter(|other| parent(other) == parent(location))
        .map(|other| split(&other.path).1.to_owned())
        .take(MOST_RECORDED)
        .collect()
}

/// Those whose folders were `removed`, and the old failures of the series.
pub fn obsolete<'a>(inputs: &Inputs<'a>, removed: &[String]) -> Vec<&'a ValkeyBackup> {
    let series = series(inputs);
    let has_failed = |other: &&ValkeyBackup| {
        other.condition(condition::FAILED).is_some()
            && job::is_from_a_schedule(other) == job::is_from_a_schedule(inputs.backup)
    };
    let mut failed: Vec<_> = series.clone().filter(has_failed).collect();
    failed.sort_by_key(|other| Reverse(&other.metadata.creation_timestamp));
    let is_removed = |other: &&ValkeyBackup| {
        let location = other.status.as_ref().and_then(|status| status.location.as_ref());
        location.is_some_and(|own| removed.iter().any(|folder| folder == split(&own.path).1))
    };
    series.filter(is_removed).chain(failed.into_iter().skip(FAILURES_KEPT)).collect()
}

/// A path's parent and its last part.
pub fn split(path: &str) -> (&str, &str) {
    path.trim_matches('/').rsplit_once('/').unwrap_or(("", path))
}
