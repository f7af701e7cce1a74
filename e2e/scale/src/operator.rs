//! The operator as a process of this machine.

use std::fs::{self, File};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, kill_process};
use tokio::process::{Child, Command};

use crate::api_server::{ApiServer, NAMESPACE};

pub struct Operator {
    process: Child,
    pid: u32,
}

pub struct Usage {
    pub processor: Duration,
    pub resident_kib: u64,
    pub peak_kib: u64,
    pub open_files: usize,
}

impl Operator {
    pub fn start(program: &Path, api: &ApiServer) -> Result<Self> {
        let log = File::options().create(true).append(true).open(api.file("operator.log"))?;
        let process = Command::new(program)
            .args(["--identity=leader", "--health-port=0", "--metrics-port=0"])
            .args(["--lease-namespace", NAMESPACE])
            .env("KUBECONFIG", api.operators_kubeconfig())
            // As the installers set it.
            .env("MALLOC_ARENA_MAX", "1")
            .stdout(log.try_clone()?)
            .stderr(log)
            .kill_on_drop(true)
            .spawn()?;
        Ok(Self { pid: process.id().context("it has ended")?, process })
    }

    pub async fn stop(mut self) -> Result<()> {
        kill_process(Pid::from_raw(self.pid.try_into()?).context("no process")?, Signal::TERM)?;
        Ok(self.process.wait().await.map(drop)?)
    }

    pub fn usage(&self) -> Result<Usage> {
        let folder = Path::new("/proc").join(self.pid.to_string());
        let (stat, status) =
            (fs::read_to_string(folder.join("stat"))?, fs::read_to_string(folder.join("status"))?);
        let kib = |name: &str| {
            let value = status.lines().find_map(|line| line.strip_prefix(name));
            value.and_then(|it| it.trim().strip_suffix(" kB")?.parse().ok()).context("it has ended")
        };
        let ticks = stat.split(' ').skip(13).take(2).map(str::parse::<u64>);
        Ok(Usage {
            // The kernel counts hundredths of a second.
            processor: Duration::from_millis(10 * ticks.sum::<Result<u64, _>>()?),
            resident_kib: kib("VmRSS:")?,
            peak_kib: kib("VmHWM:")?,
            open_files: fs::read_dir(folder.join("fd"))?.count(),
        })
    }
}
