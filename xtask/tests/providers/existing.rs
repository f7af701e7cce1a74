//! `deploy --context`, on a cluster that the user already has.

use crate::computer::{Computer, KIND_CONTEXT, mentions, runs_the_operator};
use crate::machine::Daemon;

const PROGRAMS: [&str; 4] = ["docker", "kind", "minikube", "kubectl"];

#[test]
fn their_kind_or_minikube_gets_the_operator_and_is_never_removed() {
    for context in ["kind-mine", "minikube"] {
        let computer = Computer::ubuntu(&PROGRAMS).with_cluster(context, &["amd64"; 2]);
        // It made their cluster, so it will do.
        computer.change(|machine| machine.kind_version = "0.20.0".into());
        computer.succeeds(&format!("deploy --context {context}"));
        mentions(&computer.succeeds("undeploy"), &["There is no cluster to remove"]);
        runs_the_operator(&computer.cluster(context));
        assert_eq!(computer.machine().clusters.len(), 1);
    }
}

#[test]
fn the_current_context_is_offered_and_not_touched() {
    let computer = Computer::ubuntu(&PROGRAMS).with_cluster("minikube", &["amd64"]);
    computer.change(|machine| machine.current_context = Some("minikube".into()));
    mentions(&computer.succeeds("deploy"), &["`--context minikube`"]);
    runs_the_operator(&computer.cluster(KIND_CONTEXT));
    assert_eq!(computer.cluster("minikube").operator, None);
}

#[test]
fn what_stands_in_the_way_is_named_before_the_build() {
    let computer =
        Computer::ubuntu(&["docker", "kubectl"]).with_cluster("kind-mine", &["amd64"; 2]);
    let deploy = "deploy --context kind-mine";
    mentions(&computer.refuses("deploy --context typo"), &["`typo`", "get-contexts"]);

    let stop = |index: usize| {
        computer
            .change(|it| it.clusters.get_mut("kind-mine").unwrap().nodes[index].is_stopped = true)
    };
    stop(1);
    mentions(&computer.refuses(deploy), &["kind is not in PATH", "not ready", "node-1"]);
    stop(0);
    computer.install(&["kind"]);
    computer.change(|machine| machine.docker = Daemon::RefusesUser);
    mentions(&computer.refuses(deploy), &["usermod", "cannot be listed", "refused"]);
}

#[test]
fn their_minikube_of_several_nodes_is_told_how_to_get_volumes() {
    for (nodes, is_told) in [(&["amd64"][..], false), (&["amd64"; 2], true)] {
        let computer = Computer::ubuntu(&PROGRAMS).with_cluster("minikube", nodes).with(|it| {
            let cluster = it.clusters.get_mut("minikube").unwrap();
            cluster.storage_classes.insert("k8s.io/minikube-hostpath".into(), true);
        });
        let printed = computer.succeeds("deploy --context minikube");
        let command = "minikube addons enable storage-provisioner-rancher --profile minikube";
        assert_eq!(printed.contains(command), is_told, "{printed}");
        assert_eq!(computer.calls("minikube addons"), [""; 0]);
    }
}

#[test]
fn any_other_cluster_needs_a_registry_or_an_import_by_hand() {
    let computer = Computer::ubuntu(&PROGRAMS).with_cluster("staging", &["amd64"]);
    let printed = computer.fails("deploy --context staging");
    mentions(&printed, &["--registry", "target/deploy/valkey-operator.tar"]);
    assert_eq!(computer.cluster("staging").operator, None);

    let (_, image) = printed.trim().rsplit_once("node-0 lacks ").unwrap();
    computer.change(|it| {
        it.clusters.get_mut("staging").unwrap().nodes[0].images = [image.into()].into()
    });
    computer.succeeds("deploy --context staging");
    runs_the_operator(&computer.cluster("staging"));
}

#[test]
fn nodes_of_two_architectures_need_a_registry_and_a_third_is_refused() {
    let computer = Computer::ubuntu(&PROGRAMS)
        .with_cluster("mixed", &["amd64", "arm64"])
        .with_cluster("mainframe", &["s390x"]);
    mentions(&computer.refuses("deploy --context mixed"), &["one architecture", "--registry"]);
    mentions(
        &computer.refuses("deploy --context mainframe --registry example.com"),
        &["not for `s390x`", "crane is not in PATH"],
    );
}

#[test]
fn a_registry_gets_a_release_build_for_each_architecture_of_the_nodes() {
    for nodes in [&["amd64"][..], &["amd64", "arm64"]] {
        let mac = Computer::mac(&["docker", "kubectl", "crane"]).with_cluster("staging", nodes);
        mac.succeeds("deploy --context staging --registry example.com/team");
        let builds = mac.calls("docker buildx build");
        assert_eq!(builds.len(), nodes.len());
        for (build, architecture) in builds.iter().zip(nodes) {
            mentions(build, &[&format!("--platform=linux/{architecture}"), "PROFILE=release"]);
        }
        let expected = if nodes.len() == 1 { "@sha256:image" } else { "@sha256:index" };
        let installed = mac.cluster("staging").operator.unwrap();
        assert_eq!(installed, format!("example.com/team/valkey-operator{expected}"));
    }
}
