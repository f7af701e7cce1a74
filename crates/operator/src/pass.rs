//! One pass over one cluster: observe, plan, apply, report.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::FutureExt;

use kube::Resource;
use kube::runtime::events::Recorder;
use tracing::Instrument;
use valkey_operator_api::{ValkeyCluster, reason};
use valkey_operator_plan::{Finding, panic_message};
use valkey_operator_reconcile::{Memory, Pipeline, pace, status, status_of_failure};

use crate::execute::{Executor, StepError};
use crate::kubernetes::Guarded;
use crate::metrics::{self, Metrics, Sample};
use crate::observe::{Cache, Observer};
use crate::report::{Audience, Reporter};
use crate::retries::{Retries, backoff};

/// After a step, the next pass follows almost at once.
const AFTER_STEPS: Duration = Duration::from_millis(20);

const SMALL_CLUSTER: usize = 6;
const REST_PER_MEMBER: Duration = Duration::from_millis(12);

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
    memory: Memory,
    observer: Observer,
    retries: Retries,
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
            memory: Memory::default(),
            observer: Observer::default(),
            retries: Retries::default(),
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
    let (audience, began) = (Audience::new(context, resource), Instant::now());
    let outcome = match &resource.0 {
        // In a foreground deletion the garbage collector removes our objects first. They must stay gone.
        _ if resource.meta().deletion_timestamp.is_some() => return backoff(u32::MAX),
        Err(unreadable) => Err(Finding::new(
            reason::UNREADABLE,
            format!("The resource cannot be read: {}", unreadable.error),
        )
        .fix("Correct that value. Until then the operator leaves this cluster alone.")),
        Ok(cluster) => {
            let pass = AssertUnwindSafe(reconcile(context, cluster, &audience, tracked, ended))
                .catch_unwind();
            pass.await.unwrap_or_else(|panic| {
                let evidence = format!(
                    "The operator panicked on this resource: {}",
                    panic_message(panic.as_ref())
                );
                Err(Finding::new(reason::STAGE_PANICKED, evidence)
                    .fix("This is a bug: report it with the resource."))
            })
        }
    };
    tracked.failed_passes =
        if outcome.is_ok() { 0 } else { tracked.failed_passes.saturating_add(1) };
    context.metrics.pass(outcome.is_ok(), began.elapsed());
    match outcome {
        Ok(pause) => pause,
        Err(finding) => {
            tracked.samples =
                metrics::of_conditions(&status_of_failure(&Default::default(), 0, 0, &finding));
            tracked.reporter.failure(&audience, &finding).await;
            backoff(tracked.failed_passes)
        }
    }
}

async fn reconcile(
    context: &Context,
    cluster: &ValkeyCluster,
    audience: &Audience<'_>,
    tracked: &mut Tracked,
    ended: EndedPods<'_>,
) -> Result<Duration, Finding> {
    let wants_clues = tracked.memory.wants_clues(tracked.born.elapsed());
    let previous = tracked.reporter.previous(cluster);
    let (mut snapshot, secrets) = tracked
        .observer
        .observe(&context.cache, cluster, previous, wants_clues)
        .instrument(tracing::debug_span!("observe"))
        .await
        .map_err(|error| {
            Finding::new(
                reason::OBSERVATION_FAILED,
                format!("The operator cannot observe this cluster: {error:#}"),
            )
            .fix("It is retried. Check the API server and the operator's RBAC.")
        })?;
    snapshot.now = tracked.born.elapsed();
    snapshot.memory = tracked.memory.clone();
    // After the pods were read, so that the end of any that is gone is already here.
    ended().into_iter().for_each(|uid| snapshot.memory.pod_ended(uid));
    snapshot.remember();

    let plan = context.pipeline.plan(&snapshot);
    tracing::debug!(%plan, "planned");
    let due = tracked.retries.due(&plan, snapshot.generation);
    due.iter().for_each(|planned| snapshot.attempted(&planned.step));
    tracked.memory = snapshot.memory.clone();

    let executor = Executor {
        context: &context.cache,
        evictor: &context.evictor,
        blueprint: &snapshot.blueprint,
        secrets: &secrets,
        links: &tracked.observer.links,
        node_timeout: snapshot.node_timeout(),
    };
    let outcomes = executor.apply(&due).await;
    let progressed = outcomes.iter().any(|(_, outcome)| outcome.is_ok());
    for (planned, outcome) in outcomes {
        context.metrics.step(
            planned.stage,
            match outcome {
                Ok(()) => "ok",
                Err(StepError::Outdated(_)) => "overtaken",
                Err(StepError::Failed(_)) => "failed",
            },
        );
        if outcome.is_ok() {
            audience.step_taken(planned);
        }
        tracked.retries.record(&planned.step, outcome);
    }

    let status = status(&snapshot, &plan, &tracked.retries.failures());
    tracked.samples = metrics::of_snapshot(&snapshot, &plan, &status);
    tracked.reporter.status(audience, cluster, status).await;
    let is_new_work = progressed && tracked.retries.is_new(&plan);
    if !is_new_work && !plan.is_settled() {
        // Every change to a pod asks for another pass, and looking must not slow a large cluster down.
        tokio::time::sleep(REST_PER_MEMBER * snapshot.members().skip(SMALL_CLUSTER).count() as u32)
            .await;
    }
    let pause = pace(&snapshot, &plan);
    let pause = match plan.steps.is_empty() || progressed {
        true => pause,
        false => pause.max(tracked.retries.next_in().min(Duration::from_secs(1))),
    };
    Ok(if is_new_work {
        AFTER_STEPS
    } else {
        tracked.reporter.owed().map_or(pause, |owed| owed.min(pause))
    })
}
