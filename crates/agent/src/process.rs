use std::collections::VecDeque;
use std::io::Write;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, WaitOptions, kill_process, kill_process_group, wait};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::net::unix::pipe;
use tokio::process::{Child, Command};
use tokio::sync::watch;
use tokio::task::JoinHandle;

use crate::pod::Pod;

const KEPT_LINES: usize = 30;
const KEPT_CHARACTERS: usize = 300;
/// Those that are kept after its heading.
const CRASH_REPORT_LINES: usize = 3;
/// The first is read by the jemalloc that Valkey bundles, and the second by a distribution's.
const ALLOCATOR_VARIABLES: [&str; 2] = ["JE_MALLOC_CONF", "MALLOC_CONF"];
/// A fork frees each string that it has saved, and allocates a buffer to compress one above 8 KiB. From the
/// thread cache that buffer would be the string just freed, so even an idle fork would copy all of them.
const ALLOCATOR_OPTIONS: &str = "tcache_max:8192";

/// One run of `valkey-server`.
pub struct Process {
    child: Child,
    pub pid: Pid,
    relay: JoinHandle<()>,
    pub log: Log,
}

/// The server's last lines.
#[derive(Clone, Default)]
pub struct Log(watch::Sender<VecDeque<String>>);

impl Log {
    pub fn lines(&self) -> Vec<String> {
        self.0.borrow().iter().cloned().collect()
    }

    fn keep(&self, line: &str) {
        self.0.send_modify(|kept| {
            // A crash report names the cause at once, and then goes on for pages.
            if kept
                .iter()
                .rev()
                .nth(CRASH_REPORT_LINES)
                .is_some_and(|earlier| earlier.contains("BUG REPORT START"))
            {
                return;
            }
            if kept.len() == KEPT_LINES {
                kept.pop_front();
            }
            kept.push_back(line.chars().take(KEPT_CHARACTERS).collect());
        });
    }
}

impl Process {
    pub fn spawn(pod: &Pod) -> Result<Self> {
        let (reader, writer) = std::io::pipe()?;
        let child = Command::new(&pod.server)
            .arg(pod.server_config_file())
            .envs(ALLOCATOR_VARIABLES.map(|name| (name, ALLOCATOR_OPTIONS)))
            .stdin(Stdio::null())
            .stdout(writer.try_clone()?)
            .stderr(writer)
            .process_group(0)
            .spawn()
            .context("cannot run valkey-server; spec.image must be a Valkey image")?;
        let pid = child
            .id()
            .and_then(|id| Pid::from_raw(id.cast_signed()))
            .context("the server has no process ID")?;
        let log = Log::default();
        let relay = tokio::spawn(relay(pipe::Receiver::from_owned_fd(reader.into())?, log.clone()));
        Ok(Self { child, pid, relay, log })
    }

    /// The server pauses writes, lets its replicas catch up, and flushes its files.
    pub fn terminate(&self) {
        let _gone_already = kill_process(self.pid, Signal::TERM);
    }

    pub fn kill(&self) {
        let _gone_already = kill_process(self.pid, Signal::KILL);
    }

    /// Safe to cancel.
    pub async fn ended(&mut self) {
        let _reported_by_finish = self.child.wait().await;
    }

    /// Also returns its last lines.
    pub async fn finish(mut self) -> Result<(ExitStatus, Vec<String>)> {
        let status = self.child.wait().await?;
        // A fork that outlived the server would go on writing to the data folder.
        let _none_left = kill_process_group(self.pid, Signal::KILL);
        let _take_what_has_come = tokio::time::timeout(Duration::from_secs(1), self.relay).await;
        // As PID 1 we inherit those forks.
        while let Ok(Some(_)) = wait(WaitOptions::NOHANG) {}
        Ok((status, self.log.lines()))
    }
}

/// Passes the server's output on to the container's log.
async fn relay(output: pipe::Receiver, log: Log) {
    let mut lines = BufReader::new(output).split(b'\n');
    while let Ok(Some(line)) = lines.next_segment().await {
        let line = String::from_utf8_lossy(&line);
        let _nowhere_to_report = writeln!(std::io::stdout(), "{line}");
        log.keep(&line);
    }
}

#[cfg(test)]
mod tests {
    use std::net::SocketAddr;

    use anyhow::ensure;
    use tokio::time::{sleep, timeout};
    use valkey_operator_client::{Access, Node};
    use valkey_operator_test_servers::{PORT, Subnet, with_each_version};

    use super::*;
    use crate::fixture::Sandbox;

    const PATIENCE: Duration = Duration::from_secs(60);

    /// What a snapshot of 40 MB in strings of 10 kB copies.
    async fn bytes_copied_by_a_fork(address: SocketAddr) -> Result<u64> {
        let node = loop {
            match Node::connect(address, &Access::default(), PATIENCE).await {
                Ok(node) => break node,
                Err(_) => sleep(Duration::from_millis(10)).await,
            }
        };
        let fill =
            "for key = 1, 4000 do redis.call('SET', key, string.rep('x', 10000)) end return 0";
        node.call("EVAL", [fill, "0"]).await?;
        node.call("BGSAVE", ["SCHEDULE"]).await?;
        loop {
            let info = node.call("INFO", ["persistence"]).await?;
            match info.lines().find_map(|line| line.strip_prefix("rdb_last_cow_size:")) {
                Some("0") | None => sleep(Duration::from_millis(10)).await,
                Some(bytes) => return Ok(bytes.parse()?),
            }
        }
    }

    #[test]
    #[ignore = "needs valkey-server: run `cargo xtask test`"]
    fn the_fork_of_an_idle_server_does_not_copy_its_strings() -> Result<()> {
        with_each_version(|program| {
            let mut sandbox = Sandbox::new()?;
            sandbox.pod.server = program.to_owned();
            let (pod, ip) = (&sandbox.pod, Subnet::unused().host(0));
            let folder = pod.data.display();
            let config = format!("bind {ip}\nport {PORT}\ndir {folder}\nloglevel nothing");
            std::fs::write(pod.server_config_file(), config)?;

            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
            let copied = runtime.block_on(async {
                let server = Process::spawn(pod)?;
                let copied = timeout(PATIENCE, bytes_copied_by_a_fork((ip, PORT).into())).await;
                // Not `finish`, which would reap the servers of other tests too.
                server.kill();
                copied?
            })?;
            ensure!(copied < 10_000_000, "the fork copied {copied} bytes");
            Ok(())
        })
    }
}
