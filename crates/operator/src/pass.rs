//! One pass over one cluster: observe, plan, apply, report.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::FutureExt;

use kube::Resource;
use kube::runtime::events::Recorder;
use tracing::Instrument;
use valkey_operator_api::ValkeyCluster;
use valkey_operator_plan::panic_message;
use valkey_operator_reconcile::pass::{Conclusion, Reconciler, StepError, backoff};
use valkey_operator_reconcile::{Pipeline, ReconcileFailure, status_of_failure};

use crate::execute::Executor;
use crate::kubernetes::Guarded;
use crate::metrics::{self, Metrics, Sample};
use crate::observe::{Cache, Observer};
use crate::report::{EventRecorder, Reporter};

/// What all the clusters of one scope share.
pub struct Context {
    pub cache: Cache,
    pub evictor: kube::Client,
    pub recorder: Recorder,
    pub pipeline: Arc<Pipeline>,
    pub metrics: Arc<Metrics>,
}

/// What is kept about one cluster between passes. All of it may be lost at any time.
pub struct Tracked {
    pub uid: String,
    /// Of the last pass.
    pub samples: Vec<Sample>,
    born: Instant,
    observer: Observer,
    reconciler: Reconciler,
    reporter: Reporter,
    failed_passes: u32,
}

pub type EndedPods<'a> = &'a (dyn Fn() -> Vec<String> + Sync);

impl Tracked {
    pub fn new(uid: String) -> Self {
        Self {
            uid,
            samples: Vec::new(),
            born: Instant::now(),
            observer: Observer::default(),
            reconciler: Reconciler::default(),
            reporter: Reporter::default(),
            failed_passes: 0,
        }
    }
}

/// Returns how long to wait for the next pass if nothing changes.
pub async fn run(
    context: &Context,
    resource: &Guarded,
    tracked: &mut Tracked,
    ended: EndedPods<'_>,
) -> Duration {
    let (events, began) = (EventRecorder::new(context, resource), Instant::now());
    let outcome = match &resource.0 {
        // In a foreground deletion the garbage collector removes our objects first. They must stay gone.
        _ if resource.meta().deletion_timestamp.is_some() => return backoff(u32::MAX),
        Err(unreadable) => Err(ReconcileFailure::Unreadable(unreadable.error.to_string())),
        Ok(cluster) => {
            let pass = AssertUnwindSafe(reconcile(context, cluster, &events, tracked, ended))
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
        Err(failure) => {
            let finding = failure.finding();
            tracked.samples =
                metrics::of_conditions(&status_of_failure(&Default::default(), 0, 0, &finding));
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
    ended: EndedPods<'_>,
) -> Result<Duration, ReconcileFailure> {
    let wants_diagnostics = tracked.reconciler.wants_diagnostics(tracked.born.elapsed());
    let previous = tracked.reporter.previous(cluster);
    let (mut snapshot, secrets) = tracked
        .observer
        .observe(&context.cache, cluster, previous, wants_diagnostics)
        .instrument(tracing::debug_span!("observe"))
        .await
        .map_err(|error| ReconcileFailure::ObservationFailed(format!("{error:#}")))?;
    snapshot.now = tracked.born.elapsed();
    // After the pods were read, so that the end of any that is gone is already here.
    let pass = tracked.reconciler.plan(&context.pipeline, snapshot, ended());
    tracing::debug!(plan = %pass.plan, "planned");

    let executor = Executor {
        context: &context.cache,
        evictor: &context.evictor,
        blueprint: &pass.facts.blueprint,
        secrets: &secrets,
        links: &tracked.observer.links,
        node_timeout: pass.facts.node_timeout(),
        clock: tracked.born,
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
    tracked.samples = metrics::of_cluster(&pass.facts, &pass.plan, &status);
    tracked.reporter.status(events, cluster, status).await;
    if !pause.is_zero() {
        tokio::time::sleep(pause).await;
    }
    Ok(tracked.reporter.owed().map_or(requeue_after, |owed| owed.min(requeue_after)))
}
