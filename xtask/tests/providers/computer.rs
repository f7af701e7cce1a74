//! A folder with a workspace, a home, and a `PATH` of stand-ins alone.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

use crate::machine::{self, Cluster, Machine, Node};

pub const KIND_CONTEXT: &str = "kind-valkey-operator";
pub const MINIKUBE_CONTEXT: &str = "valkey-operator";

pub struct Computer {
    folder: TempDir,
}

impl Computer {
    /// Ubuntu on x86-64 with default settings, Rust, and these programs.
    pub fn ubuntu(programs: &[&str]) -> Self {
        let computer = Self { folder: tempfile::tempdir().unwrap() };
        fs::create_dir(computer.path("bin")).unwrap();
        symlink(fs::canonicalize("../deploy").unwrap(), computer.path("deploy")).unwrap();
        computer.install(&["uname", "id", "getconf", "cc", "sysctl", "cargo", "apt-get"]);
        computer.install(programs);
        computer.save(&Machine {
            system: "Linux".into(),
            processor: "x86_64".into(),
            engine_processor: "x86_64".into(),
            glibc: Some("2.39".into()),
            has_static_libc: true,
            inotify_instances: 128,
            inotify_watches: 65536,
            has_buildx: true,
            kind_version: "0.31.0".into(),
            ..Machine::default()
        });
        computer
    }

    /// Apple silicon with Docker Desktop.
    pub fn mac(programs: &[&str]) -> Self {
        Self::ubuntu(programs).with(|machine| {
            (machine.system, machine.processor) = ("Darwin".into(), "arm64".into());
            (machine.engine_processor, machine.is_docker_desktop) = ("aarch64".into(), true);
            (machine.glibc, machine.has_static_libc) = (None, false);
        })
    }

    pub fn with(self, change: impl FnOnce(&mut Machine)) -> Self {
        self.change(change);
        self
    }

    pub fn with_raised_inotify_limits(self) -> Self {
        self.with(|machine| (machine.inotify_instances, machine.inotify_watches) = (512, 524_288))
    }

    /// A cluster in the user's kubeconfig, with a node of each of these architectures.
    pub fn with_cluster(self, context: &str, architectures: &[&str]) -> Self {
        let node = |(index, architecture): (usize, &&str)| Node {
            name: format!("node-{index}"),
            architecture: architecture.to_string(),
            is_control_plane: index == 0,
            ..Node::default()
        };
        let cluster = Cluster {
            is_minikube: context == "minikube",
            nodes: architectures.iter().enumerate().map(node).collect(),
            ..Cluster::default()
        };
        self.with(|machine| drop(machine.clusters.insert(context.into(), cluster)))
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn install(&self, programs: &[&str]) {
        for program in programs {
            symlink(env!("CARGO_BIN_EXE_stand-in"), self.path("bin").join(program)).unwrap();
        }
    }

    pub fn uninstall(&self, program: &str) {
        fs::remove_file(self.path("bin").join(program)).unwrap();
    }

    pub fn machine(&self) -> Machine {
        serde_json::from_slice(&fs::read(machine::file(self.folder.path())).unwrap()).unwrap()
    }

    pub fn change(&self, change: impl FnOnce(&mut Machine)) {
        let mut machine = self.machine();
        change(&mut machine);
        self.save(&machine);
    }

    fn save(&self, machine: &Machine) {
        fs::write(machine::file(self.folder.path()), serde_json::to_vec(machine).unwrap()).unwrap();
    }

    pub fn cluster(&self, context: &str) -> Cluster {
        self.machine().clusters.remove(context).unwrap()
    }

    /// The command lines so far that start with these words.
    pub fn calls(&self, start: &str) -> Vec<String> {
        let calls = self.machine().calls.into_iter();
        let lines = calls.map(|call| format!("{} {}", call.program, call.arguments.join(" ")));
        lines.filter(|line| line.starts_with(start)).collect()
    }

    pub fn xtask(&self, line: &str) -> Command {
        let mut xtask = Command::new(env!("CARGO_BIN_EXE_xtask"));
        xtask.args(line.split(' ')).env_clear().env("PATH", self.path("bin"));
        xtask.env("HOME", self.path("home")).env("CARGO_MANIFEST_DIR", self.path("xtask"));
        xtask.env(machine::VARIABLE, self.folder.path());
        xtask
    }

    /// Returns all that the xtask printed, like [`fails`](Self::fails).
    pub fn succeeds(&self, line: &str) -> String {
        printed(&mut self.xtask(line), true)
    }

    pub fn fails(&self, line: &str) -> String {
        printed(&mut self.xtask(line), false)
    }

    /// Fails before anything is built, created or installed.
    pub fn refuses(&self, line: &str) -> String {
        self.change(|machine| machine.calls.clear());
        let printed = self.fails(line);
        for work in ["cargo build", "docker buildx build", "kind create", "minikube start"] {
            assert_eq!(self.calls(work), [""; 0], "{printed}");
        }
        printed
    }
}

pub fn printed(command: &mut Command, succeeds: bool) -> String {
    let output = command.output().unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert_eq!(output.status.success(), succeeds, "{text}");
    text
}

#[track_caller]
pub fn mentions(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}

/// Returns the operator's image.
#[track_caller]
pub fn runs_the_operator(cluster: &Cluster) -> String {
    let image = cluster.operator.clone().expect("the operator is not installed");
    for node in &cluster.nodes {
        assert!(node.images.contains(&image), "{} lacks {image}", node.name);
    }
    assert!(cluster.pods.is_empty(), "the pods that check images are left");
    image
}
