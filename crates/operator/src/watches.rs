//! Caches of the objects that we make, filtered on the server, and the triggers that they yield.

mod slim;

use std::fmt::Debug;
use std::sync::Arc;
use std::sync::atomic::{AtomicU16, Ordering};
use std::time::Duration;

use futures::channel::mpsc::UnboundedSender;
use futures::{StreamExt, TryFutureExt};
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{Node, PersistentVolumeClaim, Pod, Secret, Service};
use k8s_openapi::api::networking::v1::NetworkPolicy;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use k8s_openapi::jiff::Timestamp;
use kube::api::ListParams;
use kube::runtime::WatchStreamExt;
use kube::runtime::reflector::{self, ObjectRef, Store};
use kube::runtime::watcher::{self, Event};
use kube::{Api, Client, Resource, ResourceExt};
use serde::de::DeserializeOwned;
use valkey_operator_api::{ValkeyReplicas, label, limit};
use valkey_operator_reconcile::inventory;
use valkey_operator_resources::MANAGER;
use valkey_operator_resources::foreign::{Certificate, PodMonitor};

use crate::kubernetes::{Guarded, GuardedBackup, Namespaced, call, scoped};

pub type ClusterRef = ObjectRef<Guarded>;

/// How soon a kind that is not installed is asked for again.
const KIND_NOT_INSTALLED: Duration = Duration::from_secs(15);

pub struct Caches {
    pub nodes: Store<Node>,
    pub secrets: Store<Secret>,
    pub services: Store<Service>,
    pub budgets: Store<PodDisruptionBudget>,
    pub policies: Store<NetworkPolicy>,
    pub stateful_sets: Store<StatefulSet>,
    pub pods: Store<Pod>,
    pub pvcs: Store<PersistentVolumeClaim>,
    pub jobs: Store<Job>,
    pub replicas: Store<ValkeyReplicas>,
    pub backups: Store<GuardedBackup>,
    /// Like the next, of a kind that may not be installed. Nothing waits for these to be filled.
    pub certificates: Store<Certificate>,
    pub monitors: Store<PodMonitor>,
    /// No object in these caches has been of this shard or a later one, so none need be looked for.
    pub shard_bound: Arc<AtomicU16>,
}

impl Caches {
    /// As they are now, for one look at one namespace.
    pub async fn listed(client: &Client, namespace: &str) -> anyhow::Result<Self> {
        async fn list<K: Mirrored>(api: Api<K>, params: &ListParams) -> anyhow::Result<Store<K>> {
            let (store, mut writer) = reflector::store();
            call(api.list(params))
                .await?
                .into_iter()
                .for_each(|object| writer.apply_watcher_event(&Event::Apply(object)));
            Ok(store)
        }
        async fn empty<K: Mirrored>(_not_installed: anyhow::Error) -> anyhow::Result<Store<K>> {
            Ok(reflector::store().0)
        }
        let (all, ours) = (ListParams::default(), ListParams::default().labels(&managed()));
        macro_rules! here {
            ($params:expr) => {
                list(Api::namespaced(client.clone(), namespace), &$params)
            };
        }
        let (
            nodes,
            secrets,
            services,
            budgets,
            policies,
            stateful_sets,
            pods,
            pvcs,
            jobs,
            replicas,
            backups,
            certificates,
            monitors,
        ) = tokio::try_join!(
            list(Api::all(client.clone()), &all),
            here!(ours),
            here!(ours),
            here!(ours),
            here!(ours),
            here!(ours),
            here!(ours),
            here!(ours),
            here!(ours),
            here!(ours),
            here!(all),
            here!(ours).or_else(empty),
            here!(ours).or_else(empty)
        )?;
        Ok(Self {
            nodes,
            secrets,
            services,
            budgets,
            policies,
            stateful_sets,
            pods,
            pvcs,
            jobs,
            replicas,
            backups,
            certificates,
            monitors,
            shard_bound: Arc::new(limit::SHARDS.into()),
        })
    }

    pub fn backups_in(&self, namespace: &str) -> Vec<Arc<GuardedBackup>> {
        self.backups
            .state()
            .into_iter()
            .filter(|backup| backup.meta().namespace.as_deref() == Some(namespace))
            .collect()
    }

    pub fn job(&self, job: &Job) -> inventory::Job {
        let all = self.pods.state();
        let is_its = |pod: &&Pod| {
            pod.owner_references().iter().any(|owner| Some(&owner.uid) == job.metadata.uid.as_ref())
        };
        inventory::job(
            job,
            &all.iter().map(Arc::as_ref).filter(is_its).collect::<Vec<_>>(),
            Timestamp::now().as_second(),
        )
    }
}

trait Mirrored:
    Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + Sync + 'static
{
}

impl<K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + Sync + 'static>
    Mirrored for K
{
}

fn managed() -> String {
    format!("{}={MANAGER}", label::MANAGED_BY)
}

/// One namespace or all, and where to say that a cluster's object has changed.
pub struct Scope {
    pub client: Client,
    pub namespace: Option<String>,
    pub changed: UnboundedSender<ClusterRef>,
    pub backup_changed: UnboundedSender<ObjectRef<GuardedBackup>>,
    pub shard_bound: Arc<AtomicU16>,
}

impl Scope {
    pub fn api<K: Resource<DynamicType = (), Scope = k8s_openapi::NamespaceResourceScope>>(
        &self,
    ) -> Api<K> {
        scoped(&self.client, self.namespace.as_deref())
    }

    /// Returns once every cache is filled: an empty one would look like "no pods".
    ///
    /// A pod's last status is in the cache for milliseconds, so `pod_ended` is told of it directly.
    pub async fn caches(
        &self,
        nodes: Store<Node>,
        pod_ended: impl Fn(ClusterRef, String) + Send + 'static,
    ) -> Caches {
        let on_pod = move |pod: &mut Pod| {
            slim::pod(pod);
            if let Some((cluster, uid)) =
                cluster_of(pod).zip(pod.uid()).filter(|_| inventory::has_ended(pod))
            {
                pod_ended(cluster, uid);
            }
        };
        let changed = self.changed.clone();
        let of_backup = move |backup: &GuardedBackup| {
            for cluster in backup.0.iter().map(|backup| {
                ObjectRef::new(&backup.spec.cluster).within(&backup.namespace().unwrap_or_default())
            }) {
                let _controller_has_stopped = changed.unbounded_send(cluster);
            }
        };
        let everything = watcher::Config::default();
        let caches = Caches {
            nodes,
            policies: self.managed(|_| ()),
            secrets: self.managed(|_| ()),
            services: self.managed(|_| ()),
            budgets: self.managed(|_| ()),
            stateful_sets: self.managed(slim::stateful_set),
            pods: self.managed(on_pod),
            pvcs: self.managed(|_| ()),
            jobs: self.managed(|_| ()),
            replicas: self.managed(|_| ()),
            backups: mirror(self.api(), everything, |_| (), of_backup),
            certificates: self.managed(|_| ()),
            monitors: self.managed(|_| ()),
            shard_bound: self.shard_bound.clone(),
        };
        let _writers_live_for_as_long_as_we_lead = tokio::join!(
            caches.policies.wait_until_ready(),
            caches.secrets.wait_until_ready(),
            caches.services.wait_until_ready(),
            caches.budgets.wait_until_ready(),
            caches.stateful_sets.wait_until_ready(),
            caches.pods.wait_until_ready(),
            caches.pvcs.wait_until_ready(),
            caches.jobs.wait_until_ready(),
            caches.replicas.wait_until_ready(),
            caches.backups.wait_until_ready(),
        );
        caches
    }

    fn managed<K: Namespaced>(&self, prepare: impl Fn(&mut K) + Send + 'static) -> Store<K> {
        let config = watcher::Config::default().labels(&managed());
        let (changed, backup_changed) = (self.changed.clone(), self.backup_changed.clone());
        let notify = move |object: &K| {
            let _controller_has_stopped = match named_by(object, label::BACKUP) {
                Some(backup) => backup_changed.unbounded_send(backup).is_err(),
                None => cluster_of(object)
                    .or_else(|| named_by(object, label::JOB_OF))
                    .is_some_and(|cluster| changed.unbounded_send(cluster).is_err()),
            };
        };
        let shard_bound = self.shard_bound.clone();
        let note = move |object: &mut K| {
            let shard =
                object.labels().get(label::SHARD).and_then(|shard| shard.parse::<u16>().ok());
            shard_bound.fetch_max(
                shard.map_or(0, |shard| shard.min(limit::SHARDS - 1) + 1),
                Ordering::SeqCst,
            );
            prepare(object);
        };
        mirror(self.api(), config, note, notify)
    }
}

pub async fn nodes(client: &Client) -> Store<Node> {
    let nodes = mirror(Api::all(client.clone()), watcher::Config::default(), slim::node, |_| ());
    let _writer_lives_for_as_long_as_we_lead = nodes.wait_until_ready().await;
    nodes
}

/// Keeps a store up to date in the background. `before` and `after` see each object around its update.
fn mirror<K: Mirrored>(
    api: Api<K>,
    config: watcher::Config,
    before: impl Fn(&mut K) + Send + 'static,
    after: impl Fn(&K) + Send + 'static,
) -> Store<K> {
    let (store, mut writer) = reflector::store();
    let mut events = watcher::watcher(api, config).default_backoff().boxed();
    tokio::spawn(async move {
        while let Some(event) = events.next().await {
            let mut event = match event {
                Ok(event) => event,
                // The watcher's own back-off starts again with each list.
                Err(watcher::Error::InitialListFailed(kube::Error::Api(status)))
                    if status.code == 404 =>
                {
                    tokio::time::sleep(KIND_NOT_INSTALLED).await;
                    continue;
                }
                Err(error) => {
                    tracing::warn!("cannot watch {}: {error}", K::plural(&()));
                    continue;
                }
            };
            if let Event::Apply(object) | Event::InitApply(object) | Event::Delete(object) =
                &mut event
            {
                object.meta_mut().managed_fields = None;
                before(object);
            }
            writer.apply_watcher_event(&event);
            if let Event::Apply(object) | Event::Delete(object) = &event {
                after(object);
            }
        }
    });
    store
}

fn cluster_of(object: &impl Resource) -> Option<ClusterRef> {
    named_by(object, label::CLUSTER)
}

fn named_by<K: Resource<DynamicType = ()>>(
    object: &impl Resource,
    label: &str,
) -> Option<ObjectRef<K>> {
    Some(ObjectRef::new(object.labels().get(label)?).within(object.meta().namespace.as_ref()?))
}
