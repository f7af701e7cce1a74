//! Builds static Linux programs. The agent runs inside any Valkey image, so it can link nothing.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Result, anyhow, ensure};

use crate::architecture::Architecture;
use crate::cargo::{self, Profile, Program};
use crate::preflight::{Preflight, Problem, problem};
use crate::process::{self, Run};
use crate::progress::{self, Job};
use crate::provider::engine::Engine;
use crate::{files, host, paths};

pub struct Builder {
    pub architecture: Architecture,
    is_in_docker: bool,
}

/// A build that is under way.
pub struct Build {
    job: Job,
    built: Built,
}

pub struct Built {
    pub architecture: Architecture,
    pub folder: PathBuf,
}

impl Builder {
    /// This machine if it can build for `architecture`, and else Docker.
    pub fn choose(architecture: Architecture, preflight: &mut Preflight) -> Option<Self> {
        let Err(obstacle) = check_host(architecture) else {
            return Some(Self { architecture, is_in_docker: false });
        };
        if let Err(error) = Engine::docker().and_then(|_| check_buildx()) {
            // Either remedy would do, and this machine's own is the smaller.
            if obstacle.is::<Problem>() {
                return preflight.check(Err(obstacle));
            }
            preflight.note(anyhow!(
                "The operator can be built neither on this machine nor in Docker. {obstacle}"
            ));
            return preflight.check(Err(error));
        }
        progress::report("build", format!("Docker will do the build. {obstacle}"));
        Some(Self { architecture, is_in_docker: true })
    }

    pub fn start(&self, programs: &[Program], profile: Profile) -> Result<Build> {
        let architecture = self.architecture;
        let optimisation = match profile {
            Profile::Development => "without optimisation",
            Profile::Release => "optimised as for a release",
        };
        progress::report("build", format!("Building for {architecture}, {optimisation}"));
        let (folder, job) = if self.is_in_docker {
            start_in_docker(programs, profile, architecture)?
        } else {
            (cargo::output_folder(profile)?, cargo::start_build(programs, profile)?)
        };
        Ok(Build { job, built: Built { architecture, folder } })
    }
}

impl Build {
    pub fn finish(self) -> Result<Built> {
        self.job.wait()?;
        progress::report("build", "Finished");
        Ok(self.built)
    }
}

fn check_host(architecture: Architecture) -> Result<()> {
    ensure!(
        host::architecture().is_ok_and(|own| own == architecture),
        "The image is for {architecture}, which this machine is not."
    );
    host::check_static_linking()
}

/// The Dockerfile needs BuildKit, which Colima's and Homebrew's Docker have only with this plugin.
fn check_buildx() -> Result<()> {
    if Command::new("docker").args(["buildx", "version"]).succeeds() {
        return Ok(());
    }
    // On Linux, Docker's own packages have one name for it, and the distribution's another.
    let install = if !host::is_linux() {
        "brew install docker-buildx && mkdir -p ~/.docker/cli-plugins && \
         ln -sf \"$(brew --prefix)/bin/docker-buildx\" ~/.docker/cli-plugins/"
    } else if process::find("dnf").is_some() {
        "sudo dnf install docker-buildx-plugin || sudo dnf install docker-buildx"
    } else {
        "sudo apt-get install docker-buildx-plugin || sudo apt-get install docker-buildx"
    };
    Err(problem("Docker lacks the buildx plugin.", install))
}

/// Takes only the files from Docker, so that every host packs the archive in the same way.
fn start_in_docker(
    programs: &[Program],
    profile: Profile,
    architecture: Architecture,
) -> Result<(PathBuf, Job)> {
    let folder = paths::output(&format!("image/programs-{architecture}"));
    files::remove(&folder)?;
    let names: Vec<_> = programs.iter().map(|program| program.name).collect();
    let mut build = Command::new("docker");
    build
        .args(["buildx", "build", "--progress=plain"])
        // Named, so that DOCKER_DEFAULT_PLATFORM cannot choose another.
        .arg(format!("--platform=linux/{architecture}"))
        .arg(format!("--build-arg=PROFILE={}", profile.name()))
        .arg(format!("--build-arg=SELECTION={}", cargo::selection(programs, profile).join(" ")))
        .arg(format!("--build-arg=PROGRAMS={}", names.join(" ")))
        .arg("--output")
        .args([&folder, &paths::workspace()]);
    Ok((folder, Job::start("build", build)?))
}
