use std::any::Any;
use std::borrow::Borrow;
use std::fmt;
use std::marker::PhantomData;
use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::{Finding, Plan, Planned, Reported, Severity, Verdict};

/// The reason reported for a stage that panicked.
pub const STAGE_PANICKED: &str = "StagePanicked";

/// One concern of the planner. It must be a pure function of the snapshot.
pub trait Stage<Snapshot, Step>: Send + Sync {
    fn name(&self) -> &'static str;

    fn lane(&self) -> Lane {
        Lane::Repair
    }

    fn plan(&self, snapshot: &Snapshot) -> Vec<Verdict<Step>>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Lane {
    /// Runs on every pass, whatever other stages wait for.
    Repair,
    /// Runs only while no earlier disruptive stage acts or waits.
    Disruptive,
}

/// Has the last word on every step, whichever stage planned it.
pub trait Gate<Snapshot, Step>: Send + Sync {
    /// Says why `step` may not be taken beside the steps `admitted` so far.
    fn review(&self, snapshot: &Snapshot, accepted: &[&Step], step: &Step) -> Result<(), Finding>;
}

impl<Snapshot, Step, F> Gate<Snapshot, Step> for F
where
    F: Fn(&Snapshot, &[&Step], &Step) -> Result<(), Finding> + Send + Sync,
{
    fn review(&self, snapshot: &Snapshot, accepted: &[&Step], step: &Step) -> Result<(), Finding> {
        self(snapshot, accepted, step)
    }
}

/// An ordered list of stages behind one gate.
pub struct Pipeline<Snapshot, Step> {
    stages: Vec<Box<dyn Stage<Snapshot, Step>>>,
    gate: Box<dyn Gate<Snapshot, Step>>,
}

impl<Snapshot, Step> Pipeline<Snapshot, Step> {
    pub fn new(gate: impl Gate<Snapshot, Step> + 'static) -> Self {
        Self { stages: Vec::new(), gate: Box::new(gate) }
    }

    /// Appends a stage. It may read the whole snapshot, or any part that can be borrowed from it.
    #[must_use]
    pub fn then<Part: 'static>(mut self, stage: impl Stage<Part, Step> + 'static) -> Self
    where
        Snapshot: Borrow<Part>,
    {
        self.stages.push(Box::new(OnPart(stage, PhantomData)));
        self
    }

    /// Inserts a stage ahead of the one called `name`.
    pub fn insert_before<Part: 'static>(
        mut self,
        name: &str,
        stage: impl Stage<Part, Step> + 'static,
    ) -> Result<Self, UnknownStage>
    where
        Snapshot: Borrow<Part>,
    {
        let position = self.stage_names().position(|known| known == name);
        let position = position.ok_or_else(|| UnknownStage {
            wanted: name.to_owned(),
            known: self.stage_names().collect(),
        })?;
        self.stages.insert(position, Box::new(OnPart(stage, PhantomData)));
        Ok(self)
    }

    pub fn stage_names(&self) -> impl Iterator<Item = &'static str> {
        self.stages.iter().map(|stage| stage.name())
    }

    pub fn plan(&self, snapshot: &Snapshot) -> Plan<Step> {
        let mut plan = Plan::default();
        let mut lane_taken = false;
        for stage in &self.stages {
            let disruptive = stage.lane() == Lane::Disruptive;
            if disruptive && lane_taken {
                continue;
            }
            let _span = tracing::debug_span!("stage", stage = stage.name()).entered();
            for verdict in verdicts_of(stage.as_ref(), snapshot) {
                lane_taken |= disruptive
                    && matches!(
                        verdict,
                        Verdict::Act { .. } | Verdict::Report(Severity::Waiting, _)
                    );
                self.record(&mut plan, snapshot, stage.name(), verdict);
            }
        }
        plan
    }

    fn record(
        &self,
        plan: &mut Plan<Step>,
        snapshot: &Snapshot,
        stage: &'static str,
        verdict: Verdict<Step>,
    ) {
        match verdict {
            Verdict::Report(severity, finding) => {
                plan.findings.push(Reported { stage, severity, finding })
            }
            Verdict::Act { step, why } => {
                let accepted: Vec<_> = plan.steps.iter().map(|planned| &planned.step).collect();
                match self.gate.review(snapshot, &accepted, &step) {
                    Ok(()) => plan.steps.push(Planned { stage, step, why }),
                    Err(finding) => {
                        plan.findings.push(Reported { stage, severity: Severity::Waiting, finding })
                    }
                }
            }
        }
    }
}

struct OnPart<Inner, Part>(Inner, PhantomData<fn(&Part)>);

impl<Snapshot: Borrow<Part>, Part, Step, Inner: Stage<Part, Step>> Stage<Snapshot, Step>
    for OnPart<Inner, Part>
{
    fn name(&self) -> &'static str {
        self.0.name()
    }

    fn lane(&self) -> Lane {
        self.0.lane()
    }

    fn plan(&self, snapshot: &Snapshot) -> Vec<Verdict<Step>> {
        self.0.plan(snapshot.borrow())
    }
}

/// A bug in one stage must not stop the repairs that the others plan.
fn verdicts_of<Snapshot, Step>(
    stage: &dyn Stage<Snapshot, Step>,
    snapshot: &Snapshot,
) -> Vec<Verdict<Step>> {
    catch_unwind(AssertUnwindSafe(|| stage.plan(snapshot))).unwrap_or_else(|panic| {
        let evidence =
            format!("Stage {} panicked: {}", stage.name(), panic_message(panic.as_ref()));
        let fix =
            "This is a bug: report it with the resource. Reverting the last change may avoid it.";
        vec![Verdict::blocked(Finding::new(STAGE_PANICKED, evidence).fix(fix))]
    })
}

/// The text of a caught panic. It is public only for the operator.
#[doc(hidden)]
pub fn panic_message(panic: &(dyn Any + Send)) -> &str {
    let owned = panic.downcast_ref::<String>().map(String::as_str);
    owned.or_else(|| panic.downcast_ref::<&str>().copied()).unwrap_or("no message")
}

/// The error of [`Pipeline::insert_before`].
#[derive(Debug)]
pub struct UnknownStage {
    wanted: String,
    known: Vec<&'static str>,
}

impl fmt::Display for UnknownStage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "no stage is called {:?}; the stages are {}", self.wanted, self.known.join(", "))
    }
}

impl std::error::Error for UnknownStage {}
