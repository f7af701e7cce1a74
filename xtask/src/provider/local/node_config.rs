//! Writes the configuration of a node's daemons. Much of it is about doing without cgroups.

use std::path::PathBuf;

use anyhow::Result;
use serde_json::json;

use super::images::PAUSE;
use super::node::Node;
use crate::files;

pub fn containerd(node: &Node) -> Result<PathBuf> {
    let runtime = node.path("crun-without-cgroups");
    // The limit of open files is that of a stock containerd 2.
    let script = "#!/bin/sh\nulimit -Sn 1024\nexec crun --cgroup-manager=disabled \"$@\"\n";
    files::write_program(&runtime, script)?;

    let (cni_plugins, cni_config) = (node.cluster.programs.cni_plugins(), node.path("cni"));
    let pod_network = json!({
        "cniVersion": "1.0.0",
        "name": "pods",
        "plugins": [{
            "type": "bridge",
            "bridge": "cni0",
            "isDefaultGateway": true,
            "hairpinMode": true,
            "ipam": {"type": "host-local", "subnet": node.cluster.network().pod_range_of(node.number)},
        }],
    });
    files::write(&cni_config.join("pods.conflist"), pod_network.to_string())?;

    let config = format!(
        r#"version = 2
disabled_plugins = ["io.containerd.internal.v1.opt", "io.containerd.monitor.v1.cgroups"]

[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{PAUSE}"
disable_apparmor = true
disable_cgroup = true
restrict_oom_score_adj = true
cni.bin_dir = {cni_plugins:?}
cni.conf_dir = {cni_config:?}

[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
options.BinaryName = {runtime:?}
"#
    );
    let path = node.path("containerd.toml");
    files::write(&path, config)?;
    Ok(path)
}

pub fn kubelet(node: &Node) -> Result<PathBuf> {
    let config = json!({
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        // The kubelet's port exists only on the cluster's private network.
        "authentication": {"anonymous": {"enabled": true}, "webhook": {"enabled": false}},
        "authorization": {"mode": "AlwaysAllow"},
        "clusterDNS": [node.cluster.network().control_plane()],
        "clusterDomain": node.cluster.purpose.dns_domain(),
        "resolvConf": "",
        // Makes the kubelet put up with a kernel that it cannot configure.
        "featureGates": {"KubeletInUserNamespace": true},
        "cgroupsPerQOS": false,
        "enforceNodeAllocatable": [],
        "failSwapOn": false,
        "oomScoreAdj": 0,
        // A full host must not cost the node its pods, or images that it cannot pull again.
        "evictionHard": {"memory.available": "1Mi"},
        "imageGCHighThresholdPercent": 100,
        // It would create the default folder on the host.
        "volumePluginDir": "/var/lib/flex",
    });
    let path = node.path("kubelet.json");
    files::write(&path, config.to_string())?;
    Ok(path)
}
