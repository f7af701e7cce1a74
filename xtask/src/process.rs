//! Runs other programs, with errors that say what ran and what it answered.

use std::io::{Seek, Write};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::SystemTime;
use std::{env, iter};

use anyhow::{Context, Result, ensure};

/// Errors quote the command line, so secrets go through [`Run::input`].
pub trait Run {
    /// Runs to the end, with the output on the terminal.
    fn run(&mut self) -> Result<()>;
    /// Runs to the end and returns the standard output. The standard error shows only on failure.
    fn read(&mut self) -> Result<String>;
    /// Runs to the end and shows the output only on failure.
    fn run_quietly(&mut self) -> Result<()>;
    /// Whether the program exists and exits with 0.
    fn succeeds(&mut self) -> bool;
    /// Sets what the program finds on its standard input.
    fn input(&mut self, text: &str) -> Result<&mut Self>;
}

impl Run for Command {
    fn run(&mut self) -> Result<()> {
        let status = self.status().with_context(|| cannot_start(self))?;
        ensure!(status.success(), "`{}` failed ({status})", command_line(self));
        Ok(())
    }

    fn read(&mut self) -> Result<String> {
        let output = self.output().with_context(|| cannot_start(self))?;
        let stdout = String::from_utf8_lossy(&output.stdout);
        let stderr = String::from_utf8_lossy(&output.stderr);
        let reason = if stderr.trim().is_empty() { stdout.trim() } else { stderr.trim() };
        ensure!(
            output.status.success(),
            "`{}` failed ({}): {reason}",
            command_line(self),
            output.status
        );
        Ok(stdout.into_owned())
    }

    fn run_quietly(&mut self) -> Result<()> {
        self.read().map(drop)
    }

    fn succeeds(&mut self) -> bool {
        self.stdin(Stdio::null()).output().is_ok_and(|output| output.status.success())
    }

    fn input(&mut self, text: &str) -> Result<&mut Self> {
        // A nameless file, because a pipe would need a second thread to keep it from filling up.
        let mut file = tempfile::tempfile().context("cannot create a temporary file")?;
        file.write_all(text.as_bytes())?;
        file.rewind()?;
        Ok(self.stdin(file))
    }
}

/// Looks a program up in `PATH`.
pub fn find(program: &str) -> Option<PathBuf> {
    find_all(program).into_iter().next()
}

/// Every program of that name in `PATH`, in order.
pub fn find_all(program: &str) -> Vec<PathBuf> {
    env::split_paths(&env::var_os("PATH").unwrap_or_default())
        .filter_map(|folder| std::path::absolute(folder.join(program)).ok())
        .filter(|path| path.is_file())
        .collect()
}

/// Differs from that of any other call, in any process of this machine.
pub fn unique_tag() -> String {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    format!("{:x}-{:x}", std::process::id(), now.as_nanos())
}

pub fn cannot_start(command: &Command) -> String {
    format!("cannot start `{}`; is it installed?", command.get_program().display())
}

pub fn command_line(command: &Command) -> String {
    let words = iter::once(command.get_program()).chain(command.get_args());
    words.map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failure_quotes_the_program_but_not_its_input() {
        let mut command = Command::new("sh");
        command.args(["-c", "read -r line; echo ${#line} letters >&2; exit 3"]);
        let error = command.input("hunter2\n").unwrap().read().unwrap_err().to_string();
        assert!(error.contains("7 letters") && !error.contains("hunter2"), "{error}");
    }
}
