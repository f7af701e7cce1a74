//! Collects all that is missing or refuses, so that it is reported at once and before any long work.

use std::fmt::{self, Display};

use anyhow::{Error, Result, anyhow, bail};

/// An error that ends with the command that mends it, on a line of its own.
#[derive(Debug)]
pub struct Problem(String);

pub fn problem(description: impl Display, command: impl Display) -> Error {
    Error::msg(Problem(format!("{description}\n    {command}")))
}

impl Display for Problem {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

#[derive(Default)]
pub struct Preflight {
    problems: Vec<String>,
}

impl Preflight {
    pub fn note(&mut self, error: Error) {
        let problem = format!("- {error:#}");
        if !self.problems.contains(&problem) {
            self.problems.push(problem);
        }
    }

    /// Notes an error, and lets the checks go on.
    pub fn check<T>(&mut self, outcome: Result<T>) -> Option<T> {
        outcome.map_err(|error| self.note(error)).ok()
    }

    pub fn finish(&self) -> Result<()> {
        if self.problems.is_empty() {
            return Ok(());
        }
        bail!(
            "nothing was built or started. Mend what follows, then run this again.\n\n{}",
            self.problems.join("\n\n")
        )
    }

    /// Finishes, and returns what an earlier [`check`](Self::check) found.
    pub fn finish_with<T>(&self, found: Option<T>) -> Result<T> {
        self.finish()?;
        found.ok_or_else(|| anyhow!("a check failed and gave no reason"))
    }
}
