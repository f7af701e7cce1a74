//! Runs a pass for each cluster whenever something changes or its time is up.
//!
//! The only module that uses kube's unstable runtime API.

use std::collections::HashMap;
use std::convert::Infallible;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use futures::future::{BoxFuture, join, join_all};
use futures::{FutureExt, StreamExt, TryStreamExt};
use k8s_openapi::api::core::v1::Node;
use kube::runtime::WatchStreamExt;
use kube::runtime::controller::{Action, Controller};
use kube::runtime::events::{Recorder, Reporter};
use kube::runtime::reflector::{self, ObjectRef, Store};
use kube::runtime::watcher::{self, Event};
use kube::{Client, ResourceExt};
use tracing::Instrument;
use valkey_operator_reconcile::Pipeline;
use valkey_operator_resources::MANAGER;

use crate::backups::{self, Restores};
use crate::events::Publisher;
use crate::kubernetes::{Guarded, GuardedBackup};
use crate::metrics::Metrics;
use crate::observe::Cache;
use crate::options::Options;
use crate::pass::{self, Context, Tracked};
use crate::protection;
use crate::telemetry::with_trace_id;
use crate::turns::Queues;
use crate::watches::{self, ClusterRef, Scope};

pub type Stop = futures::future::Shared<BoxFuture<'static, ()>>;

/// What all scopes share.
#[derive(Clone)]
pub struct Shared {
    pub pipeline: Arc<Pipeline>,
    pub metrics: Arc<Metrics>,
    pub evictor: Client,
    pub queues: Arc<Queues>,
}

/// What lasts for as long as this process leads.
#[derive(Clone)]
struct Leader {
    client: Client,
    nodes: Store<Node>,
    stop: Stop,
}

/// What is kept between passes, for each cluster that exists.
#[derive(Default)]
struct Clusters(Mutex<HashMap<ClusterRef, Entry>>);

#[derive(Default)]
struct Entry {
    /// Taken out for the length of a pass.
    tracked: Option<Tracked>,
    ended_pods: Arc<Mutex<Vec<String>>>,
    /// Whether something other than its timer has asked for the next pass.
    has_changed: bool,
}

impl Clusters {
    fn note_change(&self, cluster: &ClusterRef) {
        if let Some(entry) = lock(&self.0).get_mut(cluster) {
            entry.has_changed = true;
        }
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Returns after `stop`, once the passes under way have finished.
pub async fn run(client: Client, options: &Options, shared: Shared, stop: Stop) {
    let Some(nodes) = unless(stop.clone(), watches::nodes(&client)).await else { return };
    let restores = Restores::default();
    let leader = Leader { client, nodes, stop };
    let each = |namespace| run_scope(leader.clone(), namespace, &restores, options, shared.clone());
    join_all(options.scopes().into_iter().map(each)).await;
}

async fn unless<T>(stop: Stop, work: impl Future<Output = T>) -> Option<T> {
    tokio::select! { () = stop => None, done = work => Some(done) }
}

async fn run_scope(
    Leader { client, nodes, stop }: Leader,
    namespace: Option<String>,
    restores: &Restores,
    options: &Options,
    Shared { pipeline, metrics, evictor, queues }: Shared,
) {
    let (changed, triggers) = futures::channel::mpsc::unbounded();
    let (backup_changed, backup_triggers) = futures::channel::mpsc::unbounded();
    let scope = Scope {
        client: client.clone(),
        namespace,
        changed,
        backup_changed,
        shard_bound: Arc::default(),
    };
    let clusters = Arc::new(Clusters::default());
    let known = clusters.clone();
    let pod_ended = move |cluster, uid| {
        if let Some(entry) = lock(&known.0).get(&cluster) {
            lock(&entry.ended_pods).push(uid);
        }
    };
    let Some(caches) = unless(stop.clone(), scope.caches(nodes, pod_ended)).await else { return };
    let reporter =
        Reporter { controller: MANAGER.to_owned(), instance: Some(options.identity.clone()) };
    let context = Context {
        publisher: Publisher::new(Recorder::new(client.clone(), reporter)),
        cache: Cache::new(client, caches, scope.changed.clone(), options.operator()),
        evictor,
        queues,
        pipeline,
        metrics: metrics.clone(),
    };

    let (store, writer) = reflector::store();
    restores.watch(store.clone(), context.cache.caches.backups.clone());
    let protect = protection::keep(scope.client.clone(), store.clone(), &options.lease_namespace);
    let (known, existing, watched) = (clusters.clone(), store.clone(), scope.namespace.clone());
    let resources = watcher::watcher(scope.api::<Guarded>(), watcher::Config::default())
        .default_backoff()
        .modify(|resource| kube::Resource::meta_mut(resource).managed_fields = None)
        .reflect(writer)
        .inspect_ok(move |event| {
            if matches!(event, Event::Delete(_) | Event::InitDone) {
                lock(&known.0).retain(|cluster, _| existing.get(cluster).is_some());
                metrics.retain(|cluster| {
                    existing.get(cluster).is_some()
                        || watched
                            .as_ref()
                            .is_some_and(|ours| cluster.namespace.as_ref() != Some(ours))
                });
            }
        })
        .applied_objects()
        .predicate_filter(intent, Default::default());
    let known = clusters.clone();
    let resources = resources.inspect_ok(move |it| known.note_change(&ObjectRef::from_obj(it)));
    let known = clusters.clone();
    let triggers = triggers.inspect(move |cluster| known.note_change(cluster));

    tracing::info!(
        namespace = scope.namespace,
        domain = context.cache.operator.cluster_domain,
        "watching"
    );
    let (context, stored) = (Arc::new(context), store.clone());
    let reconcile =
        |resource, context| reconcile(resource, context, clusters.clone(), stored.clone());
    let of_backup = |backup: Arc<GuardedBackup>, context| {
        let span = tracing::info_span!(
            "backup",
            namespace = backup.namespace(),
            backup = backup.name_any()
        );
        backups::reconcile(backup, context, stored.clone(), restores.clone())
            .instrument(span)
            .map(Ok::<_, Infallible>)
    };
    let of_backups = Controller::new(scope.api::<GuardedBackup>(), watcher::Config::default())
        .reconcile_on(backup_triggers)
        .graceful_shutdown_on(stop.clone())
        .run(of_backup, |_, never, _| match *never {}, context.clone())
        .for_each(async |_| ());
    let of_clusters = Controller::for_stream(resources, store)
        .reconcile_on(triggers)
        .graceful_shutdown_on(stop)
        .run(reconcile, |_, never, _| match *never {}, context)
        .for_each(async |outcome| {
            if let Err(kube::runtime::controller::Error::QueueError(error)) = outcome {
                tracing::warn!("cannot watch valkeyclusters: {error}");
            }
        });
    tokio::select! {
        ((), ()) = join(of_clusters, of_backups) => {}
        never = protect => match never {},
    }
}

/// What users change. Our own status writes must not start another pass.
fn intent(resource: &Guarded) -> Option<u64> {
    let mut hasher = DefaultHasher::new();
    (resource.uid(), kube::Resource::meta(resource).generation, resource.annotations())
        .hash(&mut hasher);
    Some(hasher.finish())
}

/// A pass reports its own errors in the resource's status, and chooses its own back-off.
async fn reconcile(
    resource: Arc<Guarded>,
    context: Arc<Context>,
    clusters: Arc<Clusters>,
    stored: Store<Guarded>,
) -> Result<Action, Infallible> {
    let key = ObjectRef::from_obj(resource.as_ref());
    let (tracked, ended_pods, has_changed) = {
        let mut clusters = lock(&clusters.0);
        let entry = clusters.entry(key.clone()).or_default();
        (entry.tracked.take(), entry.ended_pods.clone(), std::mem::take(&mut entry.has_changed))
    };
    let uid = resource.uid().unwrap_or_default();
    let mut tracked =
        tracked.filter(|tracked| tracked.uid == uid).unwrap_or_else(|| Tracked::new(uid));

    let span = with_trace_id(
        tracing::info_span!(parent: None, "reconcile", namespace = key.namespace, cluster = key.name, trace_id = tracing::field::Empty),
    );
    let ended = move || std::mem::take(&mut *lock(&ended_pods));
    let pause =
        pass::run(&context, &resource, &mut tracked, has_changed, &ended).instrument(span).await;
    let mut clusters = lock(&clusters.0);
    // It may have gone just before its entry was made, and would keep its place in a queue.
    if stored.get(&key).is_none() {
        clusters.remove(&key);
    }
    if let Some(entry) = clusters.get_mut(&key) {
        if let Some(samples) = tracked.samples.take() {
            context.metrics.set(key, samples);
        }
        entry.tracked = Some(tracked);
    }
    Ok(Action::requeue(pause))
}
