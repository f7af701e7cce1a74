//! What only the end-to-end suites ask of a provider.

use crate::computer::{Computer, mentions};

/// The stand-in for micromamba installs nothing, so the run fails once the cluster has started.
pub fn fail_a_run_and_cut_the_power(computer: &Computer, provider: &str) {
    computer.install(&["micromamba"]);
    let printed = computer.fails(&format!("e2e --provider {provider}"));
    mentions(&printed, &["cannot install kubernetes-helm", "The cluster is kept"]);
    assert!(!printed.contains("logs could not be saved"), "{printed}");

    let cluster = computer.machine().clusters.into_values().next().unwrap();
    assert_eq!(cluster.nodes.iter().filter(|node| !node.is_tainted).count(), 3);
    let on_node = |action| format!("node {provider} {} {action}", cluster.nodes[3].name);
    assert_eq!(computer.succeeds(&on_node("exec -- sh -ec true")), "sh -ec true");
    computer.succeeds(&on_node("power-off"));
    computer.fails(&on_node("exec -- true"));
    computer.succeeds(&on_node("power-on"));
    computer.succeeds(&on_node("exec -- true"));
}

#[test]
fn it_has_three_workers_that_can_lose_power_and_leaves_logs_after_a_failure() {
    for (provider, saves_logs) in [("kind", "kind export logs"), ("minikube", "minikube logs")] {
        let computer =
            Computer::ubuntu(&["docker", provider, "kubectl"]).with_raised_inotify_limits();
        fail_a_run_and_cut_the_power(&computer, provider);
        assert_eq!(computer.calls(saves_logs).len(), 1);
        computer.succeeds("undeploy --e2e");
        assert!(computer.machine().clusters.is_empty());
    }
}
