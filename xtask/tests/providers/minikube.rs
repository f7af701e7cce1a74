//! A cluster that the xtask makes with minikube.

use crate::computer::{Computer, MINIKUBE_CONTEXT, mentions, runs_the_operator};

const DEPLOY: &str = "deploy --provider minikube";

fn computer() -> Computer {
    Computer::ubuntu(&["docker", "minikube", "kubectl"]).with_raised_inotify_limits()
}

#[test]
fn it_has_one_node_of_the_pinned_version_and_a_kubeconfig_of_its_own() {
    let computer = computer();
    computer.succeeds(DEPLOY);
    let cluster = computer.cluster(MINIKUBE_CONTEXT);
    runs_the_operator(&cluster);
    assert_eq!((cluster.nodes.len(), cluster.nodes[0].is_tainted), (1, false));
    assert_eq!(cluster.version, "v1.34.3");
    mentions(&cluster.kubeconfig.unwrap(), &["/.cache/valkey-operator/"]);

    computer.succeeds("undeploy");
    assert!(computer.machine().clusters.is_empty());
}

#[test]
fn only_root_forces_the_start() {
    for is_root in [true, false] {
        let computer = computer().with(|machine| machine.is_root = is_root);
        computer.succeeds(DEPLOY);
        assert_eq!(computer.calls("minikube start")[0].contains("--force"), is_root);
    }
}

#[test]
fn the_node_image_chooses_the_version_which_then_stays() {
    let computer = computer();
    let without_version = format!("{DEPLOY} --node-image example.com/node:latest");
    mentions(&computer.refuses(&without_version), &["only the version"]);
    computer.succeeds(&format!("{DEPLOY} --node-image kindest/node:v1.35.0"));
    computer.succeeds("deploy");
    assert_eq!(computer.cluster(MINIKUBE_CONTEXT).version, "v1.35.0");
    mentions(&computer.fails("deploy --node-image v1.33.7"), &["v1.35.0", "cargo xtask undeploy"]);
}

#[test]
fn several_nodes_get_volumes_that_are_tied_to_a_node() {
    let computer = computer();
    for line in [&format!("{DEPLOY} --nodes 3"), "deploy"] {
        computer.succeeds(line);
        let cluster = computer.cluster(MINIKUBE_CONTEXT);
        assert_eq!(cluster.storage_classes, [("rancher.io/local-path".into(), true)].into());
        let zones: Vec<_> = cluster.nodes.iter().flat_map(|node| node.labels.values()).collect();
        assert_eq!(zones, ["zone-1", "zone-2", "zone-3"]);
        assert!(cluster.nodes[0].is_tainted);
    }
}

#[test]
fn several_nodes_need_docker() {
    let computer = computer();
    computer.uninstall("docker");
    computer.install(&["virsh", "podman"]);
    mentions(&computer.refuses(&format!("{DEPLOY} --nodes 2")), &["Docker is not installed"]);
}

#[test]
fn a_load_that_fails_in_silence_on_one_node_cannot_pass() {
    let computer = computer();
    computer.succeeds(&format!("{DEPLOY} --nodes 2"));
    let old = runs_the_operator(&computer.cluster(MINIKUBE_CONTEXT));

    computer.change(|machine| {
        (machine.source, machine.full_node) = ("edited".into(), Some("valkey-operator-m03".into()));
    });
    mentions(&computer.fails("deploy"), &["valkey-operator-m03 lacks valkey-operator:"]);
    assert_eq!(runs_the_operator(&computer.cluster(MINIKUBE_CONTEXT)), old);
}

#[test]
fn a_mac_without_docker_hears_that_the_build_needs_it() {
    let mac = Computer::mac(&["vfkit", "minikube", "kubectl"]);
    mentions(&mac.refuses("demo"), &["does not run Linux", "brew install --cask docker"]);
}
