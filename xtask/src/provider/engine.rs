//! Docker or Podman. Nodes of kind and minikube are containers of the same name.

use std::process::Command;
use std::{env, fmt};

use anyhow::{Error, Result, ensure};

use crate::architecture::Architecture;
use crate::host;
use crate::preflight::problem;
use crate::process::{self, Run};

/// How kind is told which engine to use.
pub const KIND_VARIABLE: &str = "KIND_EXPERIMENTAL_PROVIDER";

const DOCKER: &str = "docker";
const PODMAN: &str = "podman";

pub struct Engine {
    pub program: &'static str,
    architecture: String,
    pub has_cgroup_v1: bool,
    is_docker_desktop: bool,
}

impl Engine {
    /// The one that the user has chosen for kind, or else the first that answers.
    pub fn find() -> Result<Self> {
        match env::var(KIND_VARIABLE).as_deref() {
            Ok(name @ (DOCKER | PODMAN)) => Self::named(name),
            _ if process::find(DOCKER).is_none() && process::find(PODMAN).is_some() => {
                Self::podman()
            }
            _ => Self::docker().or_else(|error| Self::podman().map_err(|_| error)),
        }
    }

    pub fn named(program: &str) -> Result<Self> {
        if program == PODMAN { Self::podman() } else { Self::docker() }
    }

    pub fn docker() -> Result<Self> {
        if process::find(DOCKER).is_none() {
            let install = match host::is_linux() {
                true => "curl -fsSL https://get.docker.com | sudo sh",
                false => "brew install --cask docker-desktop",
            };
            return Err(problem("Docker is not installed.", install));
        }
        // With a format, some versions of `docker info` exit with 0 when the daemon does not answer.
        Command::new(DOCKER).arg("version").run_quietly().map_err(explain_docker_refusal)?;
        Self::ask(DOCKER, "{{.Architecture}} {{.CgroupVersion}} {{.OperatingSystem}}")
    }

    fn podman() -> Result<Self> {
        ensure!(process::find(PODMAN).is_some(), "Podman is not installed.");
        Self::ask(PODMAN, "{{.Host.Arch}} {{.Host.CgroupsVersion}}").map_err(|error| {
            let mend =
                if host::is_linux() { "podman system migrate" } else { "podman machine start" };
            problem(format!("Podman does not answer: {error}"), mend)
        })
    }

    fn ask(program: &'static str, format: &str) -> Result<Self> {
        let answer = Command::new(program).args(["info", "--format", format]).read()?;
        let mut words = answer.split_whitespace();
        Ok(Self {
            program,
            architecture: words.next().unwrap_or_default().to_owned(),
            has_cgroup_v1: matches!(words.next(), Some("1" | "v1")),
            is_docker_desktop: answer.contains("Docker Desktop"),
        })
    }

    pub fn architecture(&self) -> Result<Architecture> {
        Architecture::parse(&self.architecture)
    }

    /// Checks the kernel that the nodes will run on, unless it is that of a virtual machine.
    pub fn check_kernel(engine: Option<&Self>, node_count: usize) -> Result<()> {
        if !host::is_linux() || engine.is_some_and(|engine| engine.is_docker_desktop) {
            return Ok(());
        }
        host::check_inotify_limits(node_count)
    }

    pub fn image_of(&self, node: &str) -> Result<String> {
        let format = "--format={{.Config.Image}}";
        Ok(Command::new(self.program).args(["inspect", format, node]).read()?.trim().to_owned())
    }

    pub fn exec(&self, node: &str, command: &[String]) -> Result<String> {
        Command::new(self.program).args(["exec", node]).args(command).read()
    }

    pub fn kill(&self, node: &str) -> Result<()> {
        Command::new(self.program).args(["kill", node]).run_quietly()
    }

    /// Does nothing to a node that is running.
    pub fn start(&self, node: &str) -> Result<()> {
        Command::new(self.program).args(["start", node]).run_quietly()
    }
}

impl fmt::Display for Engine {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(if self.program == DOCKER { "Docker" } else { "Podman" })
    }
}

fn explain_docker_refusal(error: Error) -> Error {
    if error.to_string().contains("permission denied") {
        let join = r#"sudo usermod -aG docker "$USER" && newgrp docker"#;
        return problem(format!("Docker refuses this user: {error}"), join);
    }
    let start = match (host::is_linux(), process::find("colima")) {
        (true, _) => "sudo systemctl start docker",
        (false, Some(_)) => "colima start",
        (false, None) => "open -a Docker",
    };
    problem(format!("Docker is not running: {error}"), start)
}

/// Under this variable, the engine would run nodes of another architecture in an emulator, where
/// Kubernetes does not start.
pub fn with_native_nodes(mut command: Command) -> Command {
    command.env_remove("DOCKER_DEFAULT_PLATFORM");
    command
}
