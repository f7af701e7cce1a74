//! What is missing or refuses is named at once, with the command that mends it.

use crate::computer::{Computer, KIND_CONTEXT, MINIKUBE_CONTEXT, mentions, runs_the_operator};
use crate::machine::Daemon;

#[test]
fn a_laptop_with_only_docker_is_told_of_kind_and_kubectl() {
    let computer = Computer::ubuntu(&["docker"]);
    mentions(
        &computer.refuses("demo"),
        &["kind is not in PATH", "/kind-linux-amd64", "kubectl is not in PATH", "/amd64/kubectl"],
    );
    computer.install(&["kind", "kubectl"]);
    computer.succeeds("deploy");
    runs_the_operator(&computer.cluster(KIND_CONTEXT));

    let mac = Computer::mac(&["docker"]);
    mentions(&mac.refuses("demo"), &["brew install kind", "brew install kubectl"]);
}

#[test]
fn every_problem_is_in_one_report() {
    let fedora = Computer::ubuntu(&["docker", "dnf"]).with(|machine| {
        (machine.docker, machine.has_static_libc) = (Daemon::RefusesUser, false);
    });
    fedora.uninstall("apt-get");
    let report = fedora.refuses("demo --nodes 3");
    mentions(
        &report,
        &[
            "Docker refuses this user",
            "\n    sudo usermod -aG docker",
            "kind is not in PATH",
            "kubectl is not in PATH",
            "\n    sudo sysctl fs.inotify.max_user_instances=512 fs.inotify.max_user_watches=524288",
            "\n    sudo dnf install glibc-static",
        ],
    );
    assert_eq!(report.matches("usermod").count(), 1, "{report}");
}

#[test]
fn docker_that_is_absent_stopped_or_refusing_gets_three_answers() {
    let computer = Computer::ubuntu(&["kind", "kubectl"]);
    mentions(&computer.refuses("deploy"), &["Docker is not installed", "get.docker.com"]);
    computer.install(&["docker", "minikube"]);
    computer.change(|machine| machine.docker = Daemon::Stopped);
    mentions(&computer.refuses("deploy"), &["Is the docker daemon running?", "systemctl start"]);
    computer.change(|machine| machine.docker = Daemon::RefusesUser);
    for provider in ["kind", "minikube"] {
        let report = computer.refuses(&format!("deploy --provider {provider}"));
        mentions(&report, &["permission denied", "usermod"]);
        assert!(!report.contains("not installed") && !report.contains("not running"), "{report}");
    }
}

#[test]
fn inotify_limits_count_only_where_they_would_stop_the_nodes() {
    let programs = ["docker", "kind", "minikube", "kubectl"];
    let computer = Computer::ubuntu(&programs).with(|machine| machine.inotify_watches = 1 << 20);
    for provider in ["kind", "minikube"] {
        let report = computer.refuses(&format!("deploy --provider {provider} --nodes 3"));
        // A limit that is higher already is not lowered.
        mentions(&report, &["sudo sysctl fs.inotify.max_user_instances=512\n"]);
    }
    computer.succeeds("deploy");
    // These nodes have a kernel of their own.
    Computer::mac(&programs).succeeds("deploy --nodes 3");
    Computer::ubuntu(&programs).with(|it| it.is_docker_desktop = true).succeeds("deploy --nodes 3");
}

#[test]
fn inotify_limits_are_checked_again_after_a_reboot() {
    for provider in ["kind", "minikube"] {
        let computer =
            Computer::ubuntu(&["docker", provider, "kubectl"]).with_raised_inotify_limits();
        computer.succeeds("deploy --nodes 3");
        computer.change(|machine| machine.inotify_instances = 128);
        mentions(&computer.fails("deploy"), &["sudo sysctl fs.inotify.max_user_instances=512"]);
    }
}

#[test]
fn a_docker_that_refuses_is_named_even_if_minikube_can_do_without() {
    let computer = Computer::ubuntu(&["docker", "virsh", "kind", "minikube", "kubectl"]);
    computer.change(|machine| machine.docker = Daemon::RefusesUser);
    mentions(&computer.succeeds("deploy"), &["minikube provider", "permission denied", "usermod"]);
}

#[test]
fn a_kind_that_is_too_old_is_named() {
    let computer = Computer::ubuntu(&["docker", "kind", "kubectl"]);
    computer.change(|machine| machine.kind_version = "0.20.0".into());
    mentions(&computer.refuses("deploy"), &["bin/kind is older than kind 0.27.0", "/v0.31.0/"]);
}

#[test]
fn minikube_is_chosen_when_it_is_the_one_installed() {
    for programs in [&["virsh", "minikube", "kubectl"][..], &["docker", "minikube", "kubectl"]] {
        let computer = Computer::ubuntu(programs);
        computer.succeeds("deploy");
        runs_the_operator(&computer.cluster(MINIKUBE_CONTEXT));
    }
}

#[test]
fn a_mac_hears_at_once_that_the_suites_need_linux() {
    let mac = Computer::mac(&["docker", "kind", "kubectl"]);
    for task in ["test", "e2e", "bench", "soak"] {
        mentions(&mac.refuses(task), &["need Linux", "cargo xtask test --no-e2e", "micromamba"]);
        assert_eq!(mac.calls("cargo"), [""; 0]);
    }
}

#[test]
fn the_local_provider_takes_only_a_version_from_the_node_image() {
    let computer = Computer::ubuntu(&[]);
    mentions(
        &computer.refuses("deploy --provider local --node-image kindest/node:latest"),
        &["cannot run here", "micromamba is not in PATH", "--kubernetes 1.30.3"],
    );
}

#[test]
fn ipv6_needs_the_local_provider() {
    let computer = Computer::ubuntu(&["docker", "kind", "kubectl"]);
    mentions(&computer.refuses("deploy --provider kind --ipv6"), &["needs --provider local"]);
}
