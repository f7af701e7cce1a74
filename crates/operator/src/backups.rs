//! One pass over one `ValkeyBackup`.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::jiff::Timestamp;
use kube::api::{DeleteParams, PatchParams, PostParams, Preconditions};
use kube::runtime::controller::Action as Next;
use kube::runtime::reflector::{ObjectRef, Store};
use kube::{Api, ResourceExt};
use valkey_operator_api::{ValkeyBackup, ValkeyBackupStatus, ValkeyCluster, condition};
use valkey_operator_reconcile::backup::{
    Action, BackupPlan, Inputs, being_restored, decide, secret_to_ask,
};
use valkey_operator_resources::job::{self, BackupJob};
use valkey_operator_resources::{Blueprint, MANAGER, annotation};

use crate::admission::admitted_job;
use crate::events;
use crate::job_progress::percent;
use crate::kubernetes::{CallError, Guarded, GuardedBackup, Namespaced, call, patch_of, set, test};
use crate::observe::Cache;
use crate::pass::Context;

/// For its progress, its deadline and its cluster, none of which is watched.
const INTERVAL: Duration = Duration::from_secs(2);

/// The clusters and backups of every watched namespace, because one may be restored from another's backup.
#[derive(Clone, Default)]
pub struct Restores(Arc<Mutex<Vec<Stores>>>);

type Stores = (Store<Guarded>, Store<GuardedBackup>);

impl Restores {
    pub fn watch(&self, clusters: Store<Guarded>, backups: Store<GuardedBackup>) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).push((clusters, backups));
    }

    fn paths(&self) -> Vec<String> {
        let mut paths = Vec::new();
        for (clusters, backups) in self.0.lock().unwrap_or_else(PoisonError::into_inner).iter() {
            for cluster in clusters.state().iter().flat_map(|cluster| &cluster.0) {
                paths.extend(being_restored(cluster, |name| {
                    let backup =
                        backups.get(&ObjectRef::new(name).within(&cluster.namespace()?))?;
                    backup.0.as_ref().ok()?.status.as_ref()?.location.clone()
                }));
            }
        }
        paths
    }
}

pub async fn reconcile(
    resource: Arc<GuardedBackup>,
    context: Arc<Context>,
    clusters: Store<Guarded>,
    restores: Restores,
) -> Next {
    let backup = match &resource.0 {
        Ok(backup) if !backup.is_finished() && backup.metadata.deletion_timestamp.is_none() => {
            backup
        }
        Ok(_) => return Next::await_change(),
        Err(unreadable) => {
            tracing::warn!("the backup cannot be read: {}", unreadable.error);
            return Next::await_change();
        }
    };
    let pass = Pass { context: &context, backup };
    if let Err(CallError::Failed(error)) = pass.run(&clusters, &restores.paths()).await {
        tracing::warn!("cannot go on with the backup: {error}");
    }
    Next::requeue(INTERVAL)
}

struct Pass<'a> {
    context: &'a Context,
    backup: &'a ValkeyBackup,
}

impl Pass<'_> {
    async fn run(
        &self,
        clusters: &Store<Guarded>,
        being_restored: &[String],
    ) -> Result<(), CallError> {
        let (caches, namespace) =
            (&self.context.cache.caches, self.backup.namespace().unwrap_or_default());
        let mut job = caches
            .jobs
            .get(&ObjectRef::new(&job::backup_name(self.backup)).within(&namespace))
            .map(|job| caches.job(&job));
        if let Some(job) = job.as_mut().filter(|job| job.is_stuck_without_pod())
            && let Some(event) =
                events::latest(&self.context.cache.client, &namespace, &job.uid).await
        {
            job.quote_refusal(&event);
        }
        let (cluster, others) = (
            clusters.get(&ObjectRef::new(&self.backup.spec.cluster).within(&namespace)),
            caches.backups_in(&namespace),
        );
        let cluster = cluster.as_ref().and_then(|cluster| cluster.0.as_ref().ok());
        let others: Vec<_> = others.iter().flat_map(|other| &other.0).collect();
        let secret = match secret_to_ask(self.backup).filter(|_| job.is_none()) {
            Some(name) => call(self.api::<Secret>().get_metadata_opt(name)).await?,
            None => None,
        };
        let allowed = secret.as_ref().and_then(|it| it.annotations().get(annotation::ENDPOINT));
        let BackupPlan { action, obsolete, mut status } = decide(&Inputs {
            backup: self.backup,
            cluster,
            operator: &self.context.cache.operator,
            job: job.as_ref(),
            percent: percent(job.as_ref()).await,
            others: &others,
            being_restored,
            allowed_endpoint: allowed.map(String::as_str),
            unix_seconds: Timestamp::now().as_second(),
        });
        for old in obsolete {
            self.delete::<ValkeyBackup>(&old.name_any(), old.uid()).await?;
        }
        match (action, cluster) {
            (Some(Action::DeleteJob { uid }), _) => {
                self.delete::<Job>(&job::backup_name(self.backup), uid).await?
            }
            (Some(Action::CreateJob(job)), Some(cluster)) => {
                if let Err(CallError::Failed(why)) = self.create(&job, cluster).await {
                    status.conditions.iter_mut().for_each(|condition| {
                        condition.message = format!("Its Job cannot be created: {why}")
                    });
                }
            }
            _ => {}
        }
        self.write(status).await
    }

    async fn create(&self, job: &BackupJob, cluster: &ValkeyCluster) -> Result<Job, CallError> {
        let Cache { client, operator, .. } = &self.context.cache;
        let blueprint = Blueprint::new(cluster, operator.clone());
        let job = admitted_job(client, &blueprint, |blueprint| job.build(blueprint)).await?;
        call(self.api().create(&PostParams::default(), &job)).await
    }

    fn api<K: Namespaced>(&self) -> Api<K> {
        Api::namespaced(
            self.context.cache.client.clone(),
            &self.backup.namespace().unwrap_or_default(),
        )
    }

    /// In the foreground, so that a Job's pod has cleaned its folder up before another writes there.
    async fn delete<K: Namespaced>(
        &self,
        name: &str,
        uid: Option<String>,
    ) -> Result<(), CallError> {
        match call(
            self.api::<K>().delete(
                name,
                &DeleteParams::foreground()
                    .preconditions(Preconditions { uid, resource_version: None }),
            ),
        )
        .await
        {
            Ok(_) | Err(CallError::Outdated(_)) => Ok(()),
            Err(error) => Err(error),
        }
    }

    /// With the resource version, so that a stale copy never takes an outcome back.
    async fn write(&self, status: ValkeyBackupStatus) -> Result<(), CallError> {
        if self.backup.status.as_ref() == Some(&status) {
            return Ok(());
        }
        let operations = [
            test("/metadata/resourceVersion", self.backup.resource_version()),
            set("/status", &status),
        ];
        let patch = patch_of(&self.backup.uid().unwrap_or_default(), operations)?;
        let written = call(self.api::<ValkeyBackup>().patch_status(
            &self.backup.name_any(),
            &PatchParams::apply(MANAGER),
            &patch,
        ))
        .await?;
        if let Some(outcome) = written.condition(condition::READY).filter(|_| written.is_finished())
        {
            tracing::info!(reason = outcome.reason, "{}", outcome.message);
        }
        Ok(())
    }
}
