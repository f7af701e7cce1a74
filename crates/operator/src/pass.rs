//! One pass over one cluster: observe, plan, apply, report.

use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::FutureExt;

use kube::Resource;
use kube::api::ObjectMeta;
use kube::runtime::reflector::ObjectRef;
use tokio::time::timeout;
use tracing::Instrument;
use valkey_operator_api::ValkeyCluster;
use valkey_operator_plan::panic_message;
use valkey_operator_reconcile::pass::{Conclusion, Reconciler, StepError, backoff};
use valkey_operator_reconcile::{Pipeline, ReconcileFailure, status_of_failure};

use crate::events::Publisher;
use crate::execute::Executor;
use crate::kubernetes::Guarded;
use crate::metrics::{self, Metrics, Sample};
use crate::observe::{Cache, Observer};
use crate::report::{EventRecorder, Reporter};
use crate::turns::{PeriodicLook, Place, Queue, Queues, Turn};

/// One request that times out says nothing about a cluster.
const LASTING_FAILURES: u32 = 3;
/// A look that takes longer is waiting for a pod, and leaves the processor to the next.
const LOOK_TURN: Duration = Duration::from_millis(200);
/// The turn asks for a pass when it comes, so this is only a precaution.
const AWAITING_TURN: Duration = Duration::from_secs(20);

/// What all the clusters of one scope share.
pub struct Context {
    pub cache: Cache,
    pub evictor: kube::Client,
    pub publisher: Publisher,
    pub queues: Arc<Queues>,
    pub pipeline: Arc<Pipeline>,
    pub metrics: Arc<Metrics>,
}

/// What is kept about one cluster between passes. All of it may be lost at any time.
pub struct Tracked {
    pub uid: String,
    /// Of the last pass, if it came as far as a status.
    pub samples: Option<Vec<Sample>>,
    born: Instant,
    observer: Observer,
    reconciler: Reconciler,
    reporter: Reporter,
    failed_passes: u32,
    place: Place,
    periodic_look: PeriodicLook,
    has_looked: bool,
}

pub type EndedPods<'a> = &'a (dyn Fn() -> Vec<String> + Sync);

impl Tracked {
    pub fn new(uid: String) -> Self {
        Self {
            uid,
            samples: None,
            born: Instant::now(),
            observer: Observer::default(),
            reconciler: Reconciler::default(),
            reporter: Reporter::default(),
            failed_passes: 0,
            place: Place::default(),
            periodic_look: PeriodicLook::default(),
            has_looked: false,
        }
    }

    /// A cluster that has formed and been looked at is observed without a turn, and without a request.
    /// So is one that has changed and may need a failover.
    fn queue_before_observing<'a>(
        &self,
        queues: &'a Queues,
        cluster: &ValkeyCluster,
        has_changed: bool,
    ) -> Option<&'a Queue> {
        match self.reporter.is_formed(cluster) {
            true if self.has_looked => None,
            true if cluster.spec.replicas > 0 => (!has_changed).then_some(&queues.first_looks),
            _ => Some(&queues.routine),
        }
    }
}

/// Asks for another pass, once a turn has come.
fn wake(context: &Context, resource: &ObjectMeta) -> impl FnOnce() + Send + use<> {
    let changed = context.cache.changed.clone();
    let key = ObjectRef::new(resource.name.as_deref().unwrap_or_default())
        .within(resource.namespace.as_deref().unwrap_or_default());
    move || drop(changed.unbounded_send(key))
}

/// The turns that a pass begins with.
struct Turns {
    for_steps: Option<Turn>,
    for_looking: Option<Turn>,
}

/// Returns how long to wait for the next pass if nothing changes.
pub async fn run(
    context: &Context,
    resource: &Guarded,
    tracked: &mut Tracked,
    has_changed: bool,
    ended: EndedPods<'_>,
) -> Duration {
    let (events, began) = (EventRecorder::new(context, resource), Instant::now());
    let mut turn = tracked.place.arrived();
    let wake = || wake(context, resource.meta());
    let Ok(for_looking) =
        tracked.periodic_look.admit(has_changed, &context.queues.periodic_looks, wake())
    else {
        return AWAITING_TURN;
    };
    let outcome = match &resource.0 {
        // In a foreground deletion the garbage collector removes our objects first. They must stay gone.
        _ if resource.meta().deletion_timestamp.is_some() => return backoff(u32::MAX),
        Err(unreadable) => Err(ReconcileFailure::Unreadable(unreadable.error.to_string())),
        Ok(cluster) => {
            if let Some(queue) =
                tracked.queue_before_observing(&context.queues, cluster, has_changed)
            {
                turn = turn.or_else(|| tracked.place.ask(queue, wake()));
                if turn.is_none() {
                    return AWAITING_TURN;
                }
            }
            tracked.has_looked = true;
            let turns = Turns { for_steps: turn, for_looking };
            let pass =
                AssertUnwindSafe(reconcile(context, cluster, &events, tracked, turns, ended))
                    .catch_unwind();
            pass.await.unwrap_or_else(|panic| {
                Err(ReconcileFailure::Panicked(panic_message(panic.as_ref()).to_owned()))
            })
        }
    };
    tracked.failed_passes =
        if outcome.is_ok() { 0 } else { tracked.failed_passes.saturating_add(1) };
    context.metrics.pass(outcome.is_ok(), began.elapsed());
    match outcome {
        Ok(pause) => pause,
        Err(ReconcileFailure::ObservationFailed(error))
            if tracked.failed_passes < LASTING_FAILURES =>
        {
            tracing::warn!("cannot observe the cluster: {error}");
            backoff(tracked.failed_passes)
        }
        Err(failure) => {
            let finding = failure.finding();
            let status = status_of_failure(&Default::default(), 0, 0, &finding);
            tracked.samples = Some(metrics::of_conditions(&status));
            tracked.reporter.failure(&events, &finding).await;
            backoff(tracked.failed_passes)
        }
    }
}

async fn reconcile(
    context: &Context,
    cluster: &ValkeyCluster,
    events: &EventRecorder<'_>,
    tracked: &mut Tracked,
    Turns { for_steps: mut turn, for_looking }: Turns,
    ended: EndedPods<'_>,
) -> Result<Duration, ReconcileFailure> {
    let depth = tracked.reconciler.depth(tracked.born.elapsed());
    let previous = tracked.reporter.previous(cluster);
    let (mut snapshot, secrets) = {
        let is_formed = tracked.reporter.is_formed(cluster);
        let observe = tracked.observer.observe(&context.cache, cluster, previous, depth);
        let mut observe = pin!(observe.instrument(tracing::debug_span!("observe")));
        let in_time = timeout(LOOK_TURN, &mut observe).await;
        drop(for_looking);
        match in_time {
            Ok(outcome) => outcome,
            Err(_) => {
                turn.take_if(|_| is_formed);
                observe.await
            }
        }
        .map_err(|error| ReconcileFailure::ObservationFailed(format!("{error:#}")))?
    };
    snapshot.now = tracked.born.elapsed();
    // After the pods were read, so that the end of any that is gone is already here.
    let Some(mut pass) = tracked.reconciler.plan(&context.pipeline, snapshot, ended()) else {
        return Ok(Duration::ZERO);
    };
    tracing::debug!(plan = %pass.plan, "planned");
    if pass.has_steps_that_can_wait() && turn.is_none() {
        turn = tracked.place.ask(&context.queues.routine, wake(context, cluster.meta()));
        if turn.is_none() {
            tracked.reconciler.postpone(&mut pass);
        }
    }

    let executor = Executor {
        context: &context.cache,
        evictor: &context.evictor,
        blueprint: &pass.facts.blueprint,
        secrets: &secrets,
        links: &tracked.observer.links,
        node_timeout: pass.facts.shortest_node_timeout(),
        clock: tracked.born,
        admitted: Default::default(),
    };
    let outcomes = executor.apply(&pass).await;
    for (planned, outcome) in &outcomes {
        context.metrics.step(
            planned.stage,
            match outcome {
                Ok(()) => "ok",
                Err(StepError::Outdated(_)) => "overtaken",
                Err(StepError::Failed(_)) => "failed",
            },
        );
        if outcome.is_ok() {
            events.step_taken(planned);
        }
    }

    let outcomes = outcomes.into_iter().map(|(planned, outcome)| (&planned.step, outcome));
    let Conclusion { status, pause, requeue_after } =
        tracked.reconciler.conclude(&pass, outcomes, tracked.born.elapsed());
    tracked.samples = Some(metrics::of_cluster(&pass.facts, &pass.plan, &status));
    tracked.reporter.status(events, cluster, status).await;
    drop(turn);
    if !pause.is_zero() {
        tokio::time::sleep(pause).await;
    }
    if pass.plan.is_settled() {
        tracked.periodic_look.note_settled();
    }
    Ok(tracked.reporter.owed().map_or(requeue_after, |owed| owed.min(requeue_after)))
}
