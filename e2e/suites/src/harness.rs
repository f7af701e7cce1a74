//! What the cases are written with. Changes go through `kubectl`, as a user's would.

mod application;
mod backups;
mod clients;
mod cluster;
mod enforcer;
mod faults;
mod issuer;
mod memory;
mod mesh;
mod operator;
mod pods;
mod site;
mod support;
mod tools;
mod transcript;
mod world;
mod writer;

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

pub use application::Application;
pub use clients::{Access, Clients};
pub use cluster::Cluster;
pub use issuer::Issuer;
pub use operator::OPERATOR_NAMESPACE;
pub use site::Site;
pub use support::Unsupported;
pub use tools::run;
pub use world::World;
pub use writer::Writer;

/// Only a bound on a test that would hang. Speed is for the benchmarks to judge.
pub const TIMEOUT: Duration = Duration::from_secs(150);

/// Repeats `attempt` until it succeeds.
pub fn eventually<T>(attempt: impl FnMut() -> Result<T>) -> Result<T> {
    within(TIMEOUT, attempt)
}

/// Likewise, for work that takes longer.
pub fn within<T>(limit: Duration, mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
    let deadline = Instant::now() + limit;
    loop {
        let began = Instant::now();
        match attempt() {
            // Costly attempts are made less often, to leave the processors to the cluster.
            Err(_) if Instant::now() < deadline => std::thread::sleep(
                (began.elapsed() * 3).clamp(Duration::from_millis(50), Duration::from_secs(1)),
            ),
            outcome => return outcome.with_context(|| format!("still after {limit:?}")),
        }
    }
}

/// Repeats `check` for a while. It must never fail.
pub fn throughout(seconds: u64, mut check: impl FnMut() -> Result<()>) -> Result<()> {
    let end = Instant::now() + Duration::from_secs(seconds);
    while Instant::now() < end {
        check()?;
        std::thread::sleep(Duration::from_millis(500));
    }
    check()
}

pub fn mentions(text: &str, parts: &[&str]) -> Result<()> {
    for part in parts {
        ensure!(text.contains(part), "{part:?} is not in {text:.2000}");
    }
    Ok(())
}

/// An IPv6 address gets its brackets.
pub fn with_port(ip: &str, port: u16) -> Result<String> {
    Ok(SocketAddr::new(ip.parse()?, port).to_string())
}

/// The error of something that must fail.
pub fn refusal<T: std::fmt::Debug>(outcome: Result<T>) -> Result<String> {
    match outcome {
        Ok(value) => anyhow::bail!("it was accepted: {value:?}"),
        Err(error) => Ok(format!("{error:#}")),
    }
}

/// A container that does nothing and passes the `restricted` Pod Security level.
pub fn idle_container(name: &str) -> serde_json::Value {
    serde_json::json!({
        "name": name,
        "image": crate::VALKEY_IMAGES[2],
        "command": ["sh", "-c", "trap exit TERM; sleep 600 & wait"],
        "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
    })
}
