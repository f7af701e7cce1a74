use std::fmt;

use serde::Serialize;

/// One thing that a stage has to say. A stage with nothing to say is settled.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict<Step> {
    /// Take this step.
    Act { step: Step, why: String },
    /// Tell the user.
    Report(Severity, Finding),
}

impl<Step> Verdict<Step> {
    pub fn act(step: Step, why: impl Into<String>) -> Self {
        Self::Act { step, why: why.into() }
    }

    pub fn wait(finding: Finding) -> Self {
        Self::Report(Severity::Waiting, finding)
    }

    pub fn blocked(finding: Finding) -> Self {
        Self::Report(Severity::Blocked, finding)
    }

    pub fn warn(finding: Finding) -> Self {
        Self::Report(Severity::Warning, finding)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Severity {
    /// Holds nothing up, but a person should know.
    Warning,
    /// Clears with time.
    Waiting,
    /// Needs a person.
    Blocked,
}

/// What stands in the way, the evidence for it, and what a person can do about it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// A stable CamelCase word for programs to match on.
    pub reason: &'static str,
    pub evidence: String,
    pub fix: Option<String>,
}

impl Finding {
    pub fn new(reason: &'static str, evidence: impl Into<String>) -> Self {
        Self { reason, evidence: evidence.into(), fix: None }
    }

    #[must_use]
    pub fn fix(self, fix: impl Into<String>) -> Self {
        Self { fix: Some(fix.into()), ..self }
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.", self.evidence.trim_end_matches(['.', ' ', '\n']))?;
        self.fix.iter().try_for_each(|fix| write!(f, " {fix}"))
    }
}
