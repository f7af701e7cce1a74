//! Nodes that are Docker containers of the same name, as those of kind and minikube are.

use std::process::Command;

use anyhow::Result;

use crate::process::Run;

pub fn is_running() -> bool {
    Command::new("docker").arg("info").succeeds()
}

pub fn exec(node: &str, command: &[&str]) -> Result<String> {
    Command::new("docker").args(["exec", node]).args(command).read()
}

pub fn kill(node: &str) -> Result<()> {
    Command::new("docker").args(["kill", node]).run_quietly()
}

/// Does nothing to a node that is running.
pub fn start(node: &str) -> Result<()> {
    Command::new("docker").args(["start", node]).run_quietly()
}
