use std::fmt;

use serde::Serialize;

use crate::{Finding, Severity};

/// What to do about one snapshot. It is never queued or resumed: observe again and plan again.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Plan<Step> {
    pub steps: Vec<Planned<Step>>,
    pub findings: Vec<Reported>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Planned<Step> {
    pub stage: &'static str,
    pub step: Step,
    pub why: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Reported {
    pub stage: &'static str,
    pub severity: Severity,
    pub finding: Finding,
}

impl<Step> Plan<Step> {
    /// The findings of one severity, in pipeline order.
    pub fn findings_of(&self, severity: Severity) -> impl Iterator<Item = &Finding> {
        self.findings
            .iter()
            .filter(move |found| found.severity == severity)
            .map(|found| &found.finding)
    }

    /// Nothing to do and nothing to wait for. Warnings may remain.
    pub fn is_settled(&self) -> bool {
        self.steps.is_empty()
            && self.findings.iter().all(|found| found.severity == Severity::Warning)
    }
}

impl<Step> Default for Plan<Step> {
    fn default() -> Self {
        Self { steps: Vec::new(), findings: Vec::new() }
    }
}

impl<Step: fmt::Display> fmt::Display for Plan<Step> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for Planned { stage, step, why } in &self.steps {
            writeln!(f, "{stage}: {step} ({why})")?;
        }
        for Reported { stage, severity, finding } in &self.findings {
            writeln!(f, "{stage}: {severity:?} {}: {finding}", finding.reason)?;
        }
        Ok(())
    }
}
