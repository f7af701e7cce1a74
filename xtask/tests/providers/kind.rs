//! A cluster that the xtask makes with kind.

use crate::computer::{Computer, KIND_CONTEXT, mentions, printed, runs_the_operator};
use crate::machine::Daemon;

fn computer() -> Computer {
    Computer::ubuntu(&["docker", "kind", "kubectl"])
}

#[test]
fn it_has_one_node_of_the_pinned_version_and_a_kubeconfig_of_its_own() {
    let computer = computer();
    mentions(&computer.succeeds("deploy"), &["cluster  ✓ Starting control-plane"]);
    let cluster = computer.cluster(KIND_CONTEXT);
    runs_the_operator(&cluster);
    assert_eq!((cluster.nodes.len(), cluster.nodes[0].is_tainted), (1, false));
    assert!(cluster.version.starts_with("kindest/node:v1.34.3@sha256:"), "{}", cluster.version);
    mentions(&cluster.kubeconfig.unwrap(), &["/.cache/valkey-operator/"]);

    computer.succeeds("undeploy");
    assert!(
        computer.machine().clusters.is_empty() && !computer.path("target/bin/kubectl").exists()
    );
}

#[test]
fn several_nodes_are_workers_in_zones() {
    let computer = computer().with_raised_inotify_limits();
    computer.succeeds("deploy --nodes 3");
    let nodes = computer.cluster(KIND_CONTEXT).nodes;
    let zones: Vec<_> = nodes.iter().flat_map(|node| node.labels.values()).collect();
    assert_eq!(zones, ["zone-1", "zone-2", "zone-3"]);
    assert!(nodes[0].is_tainted);
}

#[test]
fn a_cluster_that_exists_is_restarted_and_never_passes_for_another_shape() {
    let computer = computer().with_raised_inotify_limits();
    computer.succeeds("deploy --kubernetes 1.33.7");
    assert_eq!(computer.cluster(KIND_CONTEXT).version, "kindest/node:v1.33.7");
    computer.change(|it| it.clusters.get_mut(KIND_CONTEXT).unwrap().nodes[0].is_stopped = true);
    computer.succeeds("deploy");
    computer.succeeds("deploy --node-image kindest/node:v1.33.7 --nodes 1");

    let remedy = "\n    cargo xtask undeploy";
    mentions(
        &computer.fails("deploy --node-image v1.35.0"),
        &["runs kindest/node:v1.33.7", remedy],
    );
    mentions(&computer.fails("deploy --nodes 2"), &["number of nodes is 1", remedy]);
    assert_eq!(computer.calls("kind create").len(), 1);
}

#[test]
fn cgroup_v1_runs_the_pinned_version_and_refuses_1_35() {
    let computer = computer().with(|machine| machine.has_cgroup_v1 = true);
    mentions(&computer.refuses("deploy --node-image v1.35.0"), &["refuses cgroup v1", "v1.34.3"]);
    computer.succeeds("deploy");
}

#[test]
fn podman_does_alone_or_beside_a_docker_that_is_stopped() {
    for engines in [&["podman"][..], &["podman", "docker"]] {
        let computer =
            Computer::ubuntu(&["kind", "kubectl"]).with(|it| it.docker = Daemon::Stopped);
        computer.install(engines);
        mentions(&computer.succeeds("deploy"), &["because Podman is running"]);
        // The cluster stays Podman's.
        computer.change(|machine| machine.docker = Daemon::Running);
        computer.succeeds("deploy");
        assert_eq!(computer.calls("podman start").len(), 1);
        computer.succeeds("undeploy");
        assert!(computer.machine().clusters.is_empty());
    }
}

#[test]
fn dockers_default_platform_reaches_neither_nodes_nor_programs() {
    let mac = Computer::mac(&["docker", "kind", "kubectl"]);
    printed(mac.xtask("deploy").env("DOCKER_DEFAULT_PLATFORM", "linux/amd64"), true);
    runs_the_operator(&mac.cluster(KIND_CONTEXT));
}

#[test]
fn a_load_that_fails_stops_the_install() {
    let computer =
        computer().with(|it| it.full_node = Some("valkey-operator-control-plane".into()));
    mentions(&computer.fails("deploy"), &["no space left on device"]);
    assert_eq!(computer.cluster(KIND_CONTEXT).operator, None);
}
