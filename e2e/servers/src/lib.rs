//! Starts real `valkey-server` processes in cluster mode, each on a loopback address of its own.

use std::net::{IpAddr, SocketAddr, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU8, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

pub const PORT: u16 = 7379;
pub const BUS_PORT: u16 = 17379;

/// Runs `test` with each version's program, side by side.
pub fn with_each_version(test: impl Fn(&Path) -> Result<()> + Sync) -> Result<()> {
    let list = std::env::var_os("VALKEY_SERVERS")
        .context("VALKEY_SERVERS is not set: run `cargo xtask test`")?;
    let programs: Vec<_> = std::env::split_paths(&list).collect();
    std::thread::scope(|scope| {
        let runs: Vec<_> = programs
            .iter()
            .map(|program| {
                scope.spawn(|| test(program).with_context(|| program.display().to_string()))
            })
            .collect();
        runs.into_iter()
            .try_for_each(|run| run.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })
}

/// Addresses that no other test uses.
#[derive(Clone, Copy)]
pub struct Subnet([u8; 2]);

impl Subnet {
    pub fn unused() -> Self {
        static NEXT: AtomicU8 = AtomicU8::new(1);
        Self([(std::process::id() % 200) as u8 + 20, NEXT.fetch_add(1, Ordering::Relaxed)])
    }

    pub fn host(self, number: u8) -> IpAddr {
        IpAddr::from([127, self.0[0], self.0[1], number + 1])
    }
}

/// A server's files, and its process while it runs.
pub struct Server {
    program: PathBuf,
    folder: TempDir,
    process: Option<Child>,
}

impl Server {
    pub fn new(program: &Path) -> Result<Self> {
        Ok(Self { program: program.to_owned(), folder: TempDir::new()?, process: None })
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// It keeps its `nodes.conf` from an earlier start, and none of its data.
    pub fn start(&mut self, ip: IpAddr, settings: &str) -> Result<SocketAddr> {
        let addresses = format!(
            "bind {ip}\nbind-source-addr {ip}\ncluster-announce-ip {ip}\nport {PORT}\ncluster-port {BUS_PORT}"
        );
        let cluster = "cluster-enabled yes\ncluster-node-timeout 2000\ncluster-require-full-coverage no\ncluster-allow-replica-migration no";
        let rest =
            "protected-mode no\nsave \"\"\nrdb-del-sync-files yes\nrepl-diskless-sync-delay 0";
        self.run(ip, &[&addresses, cluster, rest, settings].join("\n"), &[])
    }

    pub fn start_sentinel(&mut self, ip: IpAddr, settings: &str) -> Result<SocketAddr> {
        self.run(
            ip,
            &format!("bind {ip}\nbind-source-addr {ip}\nport {PORT}\n{settings}"),
            &["--sentinel"],
        )
    }

    fn run(&mut self, ip: IpAddr, settings: &str, arguments: &[&str]) -> Result<SocketAddr> {
        self.kill();
        let config = self.folder.path().join("valkey.conf");
        std::fs::write(&config, settings)?;
        let mut command = Command::new(&self.program);
        command.arg(config).args(arguments).current_dir(&self.folder).stdout(Stdio::null());
        self.process = Some(command.spawn()?);

        let (address, deadline) =
            (SocketAddr::new(ip, PORT), Instant::now() + Duration::from_secs(30));
        while TcpStream::connect(address).is_err() {
            ensure!(Instant::now() < deadline, "the server at {address} did not start");
            std::thread::sleep(Duration::from_millis(5));
        }
        Ok(address)
    }

    pub fn signal(&self, name: &str) -> Result<()> {
        let id = self.process.as_ref().context("it does not run")?.id();
        ensure!(
            Command::new("sh").args(["-c", &format!("kill -{name} {id}")]).status()?.success(),
            "cannot send {name}"
        );
        Ok(())
    }

    pub fn kill(&mut self) {
        if let Some(mut process) = self.process.take() {
            let _gone_already = process.kill().and_then(|()| process.wait());
        }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.kill();
    }
}
