//! Where the programs are built, for what, and under which tag.

use std::fs::File;

use crate::computer::{Computer, KIND_CONTEXT, MINIKUBE_CONTEXT, mentions, runs_the_operator};
use crate::machine::{BUILD_LOCK, BuildBehaviour};

const PROGRAMS: [&str; 3] = ["docker", "kind", "kubectl"];

#[test]
fn each_build_has_its_own_tag_and_older_ones_stay_for_their_pods() {
    let computer = Computer::ubuntu(&PROGRAMS);
    let deploy = |source: &str| {
        computer.change(|machine| machine.source = source.into());
        computer.succeeds("deploy");
        runs_the_operator(&computer.cluster(KIND_CONTEXT))
    };
    let (first, second) = (deploy("first"), deploy("second"));
    assert_ne!(first, second);
    assert_eq!(deploy("second"), second);
    // deploy/compat.yaml and the chart name the version.
    let version = format!("valkey-operator:{}", env!("CARGO_PKG_VERSION"));
    assert_eq!(computer.cluster(KIND_CONTEXT).nodes[0].images, [first, second, version].into());
}

#[test]
fn only_a_release_is_optimised() {
    let computer = Computer::ubuntu(&PROGRAMS);
    for (line, profile) in
        [("deploy", "dev"), ("deploy --release", "release"), ("image", "release")]
    {
        computer.succeeds(line);
        mentions(&computer.calls("cargo build").pop().unwrap(), &[&format!("--profile {profile}")]);
    }
    assert!(computer.path("target/image/valkey-operator.tar").exists());
}

#[test]
fn the_cluster_starts_while_the_build_runs() {
    Computer::ubuntu(&PROGRAMS)
        .with(|it| it.build = BuildBehaviour::WaitsForCluster)
        .succeeds("deploy");
}

#[test]
fn a_cluster_that_fails_ends_the_build() {
    let computer =
        Computer::ubuntu(&PROGRAMS).with(|it| it.build = BuildBehaviour::WaitsForCluster);
    mentions(
        &computer.fails("deploy --node-image kindest/node:missing"),
        &["failed to pull image"],
    );
    File::create(computer.path(BUILD_LOCK)).unwrap().try_lock().expect("the build goes on");
    mentions(&computer.succeeds("undeploy"), &["There is no cluster to remove"]);
}

#[test]
fn a_build_that_fails_shows_the_compilers_words() {
    let computer = Computer::ubuntu(&PROGRAMS).with(|it| it.build = BuildBehaviour::Fails);
    mentions(&computer.fails("deploy"), &["error[E0308]: mismatched types"]);
    assert_eq!(computer.cluster(KIND_CONTEXT).operator, None);
}

#[test]
fn docker_builds_where_the_machine_cannot_link_statically() {
    let without_libc = Computer::ubuntu(&PROGRAMS).with(|it| it.has_static_libc = false);
    let with_old_glibc = Computer::ubuntu(&PROGRAMS).with(|it| it.glibc = Some("2.31".into()));
    for computer in [without_libc, with_old_glibc, Computer::mac(&PROGRAMS)] {
        computer.succeeds("deploy");
        runs_the_operator(&computer.cluster(KIND_CONTEXT));
        assert_eq!(computer.calls("cargo build"), [""; 0]);
    }
}

#[test]
fn a_static_libc_is_all_that_a_machine_with_podman_is_asked_for() {
    let computer =
        Computer::ubuntu(&["podman", "kind", "kubectl"]).with(|it| it.has_static_libc = false);
    let report = computer.refuses("deploy");
    assert!(report.contains("install libc6-dev") && !report.contains("Docker"), "{report}");
}

#[test]
fn docker_without_buildx_is_named() {
    let colima = Computer::mac(&PROGRAMS).with(|machine| machine.has_buildx = false);
    mentions(&colima.refuses("deploy"), &["lacks the buildx plugin", "brew install docker-buildx"]);
}

#[test]
fn the_image_is_for_the_nodes_whatever_this_machine_is() {
    let under_rosetta = Computer::mac(&PROGRAMS).with(|it| it.processor = "x86_64".into());
    under_rosetta.succeeds("deploy");
    runs_the_operator(&under_rosetta.cluster(KIND_CONTEXT));

    let mac = Computer::mac(&PROGRAMS).with_cluster("kind-theirs", &["amd64"]);
    mac.succeeds("deploy --context kind-theirs");
    runs_the_operator(&mac.cluster("kind-theirs"));
}

#[test]
fn nodes_that_are_not_as_foretold_get_another_build() {
    let computer = Computer::ubuntu(&["docker", "minikube", "kubectl"]);
    computer.succeeds("deploy");
    computer.change(|machine| {
        machine.clusters.get_mut(MINIKUBE_CONTEXT).unwrap().nodes[0].architecture = "arm64".into();
    });
    computer.succeeds("deploy");
    runs_the_operator(&computer.cluster(MINIKUBE_CONTEXT));
    mentions(&computer.calls("docker buildx build")[0], &["--platform=linux/arm64"]);
}
