//! A node's view of the file system: its own disk, and a kernel that it can read but not change.

use std::path::Path;

use anyhow::Result;

use super::node::Node;
use super::sandbox::Sandbox;
use crate::files;
use crate::process::Run;

const ON_DISK: [&str; 2] = ["/var/lib", "/var/log"];
const IN_MEMORY: &str = "/run";

/// The kubelet sets these unless they have these values, so it is shown copies that do.
const KUBELET_SETTINGS: [(&str, &str); 6] = [
    ("kernel/keys/root_maxbytes", "25000000"),
    ("kernel/keys/root_maxkeys", "1000000"),
    ("kernel/panic", "10"),
    ("kernel/panic_on_oops", "1"),
    ("vm/overcommit_memory", "1"),
    ("vm/panic_on_oom", "0"),
];

/// Whether a node's own mounts cover this path of the host's.
pub fn hides(path: &Path) -> bool {
    path.starts_with(IN_MEMORY) || ON_DISK.iter().any(|folder| path.starts_with(folder))
}

pub fn mount_all(node: &Node, sandbox: &Sandbox) -> Result<()> {
    sandbox.run(&format!("mount --no-mtab --types tmpfs tmpfs {IN_MEMORY}"))?;
    for folder in ON_DISK {
        let source = node.cluster.state.on_disk_of(&node.name(), folder);
        files::create_folder(&source)?;
        sandbox.bind(&source, folder)?;
    }
    protect_kernel(sandbox)?;
    for (setting, value) in KUBELET_SETTINGS {
        let copy = node.path("sysctl").join(setting);
        files::write(&copy, value)?;
        sandbox.bind(&copy, &format!("/proc/sys/{setting}"))?;
    }
    // Volumes need this. The sandbox was cut off from its parent's mounts, so nothing spreads there.
    sandbox.run("mount --make-rshared /")
}

fn protect_kernel(sandbox: &Sandbox) -> Result<()> {
    let cgroups = sandbox
        .enter()
        .args(["findmnt", "--raw", "--noheadings", "--output=TARGET", "--types=cgroup,cgroup2"])
        .read()?;
    for path in cgroups.lines().chain(["/proc/sys/kernel", "/proc/sys/vm"]) {
        if path == "/sys/fs/cgroup/unified" {
            // crun refuses a host that has both versions of cgroups.
            sandbox.run(&format!("umount {path}"))?;
        } else {
            sandbox.bind(Path::new(path), path)?;
            sandbox.run(&format!("mount --options remount,bind,ro {path}"))?;
        }
    }
    Ok(())
}
