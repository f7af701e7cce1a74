//! docker and podman.

use anyhow::{Context, Result, bail, ensure};

use crate::build;
use crate::images::go_architecture;
use crate::machine::{Call, Daemon, Machine};

pub fn reach(machine: &Machine, program: &str) -> Result<()> {
    match machine.docker {
        _ if program == "podman" => Ok(()),
        Daemon::Running => Ok(()),
        Daemon::Stopped => bail!(
            "Cannot connect to the Docker daemon at unix:///var/run/docker.sock. Is the docker daemon running?"
        ),
        Daemon::RefusesUser => bail!(
            "permission denied while trying to connect to the Docker daemon socket at unix:///var/run/docker.sock"
        ),
    }
}

pub fn answer(machine: &mut Machine, call: &Call) -> Result<String> {
    if call.has("buildx") {
        ensure!(machine.has_buildx, "docker: unknown command: docker buildx");
    }
    reach(machine, &call.program)?;
    match call.words()[..] {
        ["version"] | ["buildx", "version"] => Ok(String::new()),
        ["buildx", "build", ..] => build::buildx(machine, call),
        ["info", "--format", format] => info(machine, &call.program, format),
        ["inspect", "--format={{.Config.Image}}", name] => {
            let mut clusters = machine.clusters.values();
            let cluster = clusters.find(|it| it.nodes.iter().any(|node| node.name == name));
            Ok(cluster.context("no such object")?.version.clone())
        }
        [verb @ ("start" | "kill" | "exec"), name, ref command @ ..] => {
            let mut nodes = machine.clusters.values_mut().flat_map(|it| &mut it.nodes);
            let node = nodes.find(|node| node.name == name).context("No such container")?;
            ensure!(verb == "start" || !node.is_stopped, "container {name} is not running");
            node.is_stopped = verb == "kill";
            Ok(command.join(" "))
        }
        _ => call.unknown(),
    }
}

fn info(machine: &Machine, program: &str, format: &str) -> Result<String> {
    let cgroup = if machine.has_cgroup_v1 { "1" } else { "2" };
    let answer = if program == "podman" {
        format
            .replace("{{.Host.Arch}}", go_architecture(&machine.engine_processor))
            .replace("{{.Host.CgroupsVersion}}", &format!("v{cgroup}"))
    } else {
        let system = if machine.is_docker_desktop { "Docker Desktop" } else { "Ubuntu 24.04 LTS" };
        format
            .replace("{{.Architecture}}", &machine.engine_processor)
            .replace("{{.CgroupVersion}}", cgroup)
            .replace("{{.OperatingSystem}}", system)
    };
    ensure!(!answer.contains("{{"), "template: can't evaluate a field of {answer}");
    Ok(answer)
}
