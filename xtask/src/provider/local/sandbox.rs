//! A set of namespaces, held open by an idle first process. When that process ends, the kernel ends
//! every process inside and drops the mounts and links, so there is nothing else to clean up.

use std::fs::{self, File};
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use rustix::io::Errno;
use rustix::process::{Pid, Signal, kill_process};
use serde::{Deserialize, Serialize};

use super::PATIENCE;
use crate::process::{self, Run};
use crate::{files, wait};

/// As `unshare` and `nsenter` both spell them.
pub const NAMESPACES: [&str; 5] = ["--net", "--mount", "--uts", "--ipc", "--pid"];

pub struct Sandbox {
    init: Process,
    search_path: String,
}

impl Sandbox {
    /// Starts a sandbox, inside `parent` if there is one, and notes it in the file `record`.
    pub fn create(
        parent: Option<&Self>,
        record: &Path,
        search_path: String,
        log: File,
    ) -> Result<Self> {
        // The first process is not our child, so it carries a tag by which to find it.
        let init = format!("catatonit -P -- valkey-operator-{}", process::unique_tag());
        let launcher = parent.map_or_else(|| clean_command("env", &search_path), Self::enter);
        detached(launcher, log)?
            .arg("unshare")
            .args(NAMESPACES)
            .args(["--fork", "--kill-child", "--mount-proc"])
            .args(init.split(' '))
            .run()?;
        let pid = wait::until("new namespaces", PATIENCE, || {
            Ok(Command::new("pgrep").args(["--full", "--exact", &init]).read()?.trim().parse()?)
        })?;
        let init = Process::with_pid(pid).context("the new sandbox ended at once")?;
        files::write(record, serde_json::to_vec(&init)?)?;
        Ok(Self { init, search_path })
    }

    /// The sandbox noted in `record`, if it still runs.
    pub fn find(record: &Path, search_path: String) -> Option<Self> {
        let init: Process = serde_json::from_slice(&fs::read(record).ok()?).ok()?;
        init.is_alive().then_some(Self { init, search_path })
    }

    /// The first process, as the host numbers it.
    pub fn pid(&self) -> i32 {
        self.init.pid
    }

    /// Add a program and its arguments to run them inside.
    pub fn enter(&self) -> Command {
        self.enter_only(&NAMESPACES)
    }

    pub fn enter_only(&self, namespaces: &[&str]) -> Command {
        let mut command = clean_command("nsenter", &self.search_path);
        command.arg(format!("--target={}", self.pid())).args(namespaces).arg("--");
        command
    }

    /// Runs a command line inside. Its words are split at spaces, and no shell sees them.
    pub fn run(&self, line: &str) -> Result<()> {
        self.enter().args(line.split(' ')).run_quietly()
    }

    /// Shows `source` at `target`, inside only.
    pub fn bind(&self, source: &Path, target: &str) -> Result<()> {
        self.enter().args(["mount", "--no-mtab", "--bind"]).arg(source).arg(target).run_quietly()
    }

    /// As [`Self::enter`], for a program that keeps running after the xtask has ended.
    pub fn daemon(&self, log: File) -> Result<Command> {
        detached(self.enter(), log)
    }

    pub fn destroy(self) -> Result<()> {
        let pid = Pid::from_raw(self.pid()).context("the sandbox has no process")?;
        match kill_process(pid, Signal::KILL) {
            Ok(()) | Err(Errno::SRCH) => {}
            Err(error) => return Err(error).context("cannot end the sandbox"),
        }
        wait::until("the sandbox to end", PATIENCE, || {
            ensure!(!self.init.is_alive(), "process {} is still there", self.pid());
            Ok(())
        })
    }
}

/// The caller's proxy and Kubernetes settings would mislead the programs inside.
fn clean_command(program: &str, search_path: &str) -> Command {
    let mut command = Command::new(program);
    command.env_clear().env("PATH", search_path).current_dir("/");
    command
}

/// Lets go of the caller's terminal and pipes: whoever reads those would wait for ever.
fn detached(mut launcher: Command, log: File) -> Result<Command> {
    launcher.args(["setsid", "--fork"]).stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log);
    Ok(launcher)
}

/// PIDs are reused. With the start time and the boot, an old record never names a stranger.
#[derive(PartialEq, Serialize, Deserialize)]
struct Process {
    pid: i32,
    start_time: u64,
    boot: String,
}

impl Process {
    fn with_pid(pid: i32) -> Option<Self> {
        let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
        // The second field is the name, which may hold anything. The start time is the 22nd.
        let (_, from_third_field) = stat.rsplit_once(") ")?;
        let start_time = from_third_field.split(' ').nth(22 - 3)?.parse().ok()?;
        let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?;
        Some(Self { pid, start_time, boot })
    }

    fn is_alive(&self) -> bool {
        Self::with_pid(self.pid).as_ref() == Some(self)
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[test]
    fn a_reused_pid_is_not_the_recorded_process() {
        let this = || Process::with_pid(std::process::id().try_into().unwrap()).unwrap();
        assert!(this().is_alive());
        assert!(!Process { start_time: this().start_time + 1, ..this() }.is_alive());
        assert!(!Process { boot: "an earlier boot".into(), ..this() }.is_alive());
    }
}
