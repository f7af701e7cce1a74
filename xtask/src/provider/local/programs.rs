//! The programs that make up the cluster.

use std::path::PathBuf;

use anyhow::Result;

use crate::tools::{conda, debian};

const FROM_CONDA: &[&str] = &["cni-plugins=1.3.0", "coredns=1.8.4", "crun=1.27"];

/// etcd comes from Debian 13, because before 3.5.13 it makes a recent API server fail watches.
const FROM_DEBIAN: &[&str] =
    &["busybox-static/bookworm", "catatonit/bookworm", "containerd/bookworm", "etcd-server/trixie"];

const ON_HOST: &[&str] = &["conntrack", "iproute2", "iptables", "nftables", "openssl", "procps"];

pub struct Programs {
    conda: PathBuf,
    debian: PathBuf,
}

impl Programs {
    pub fn install_on_host() -> Result<()> {
        debian::install(ON_HOST)
    }

    /// Installs all but those on the host. Each version of Kubernetes has a folder of its own.
    pub fn install(version: &str) -> Result<Self> {
        let kubernetes = ["server", "client"].map(|part| format!("kubernetes-{part}={version}"));
        let mut packages = Vec::from_iter(kubernetes.iter().map(String::as_str));
        packages.extend(FROM_CONDA);
        Ok(Self {
            conda: conda::environment(&format!("kubernetes-{version}"), &packages)?,
            debian: debian::unpack("node", FROM_DEBIAN)?,
        })
    }

    /// `PATH` inside the cluster.
    pub fn search_path(&self) -> String {
        let (conda, debian) = (self.conda.display(), self.debian.display());
        format!("{conda}/bin:{debian}/usr/bin:/usr/sbin:/usr/bin:/sbin:/bin")
    }

    pub fn kubectl(&self) -> PathBuf {
        self.conda.join("bin/kubectl")
    }

    pub fn cni_plugins(&self) -> PathBuf {
        self.conda.join("lib/cni")
    }

    pub fn busybox(&self) -> PathBuf {
        self.debian.join("bin/busybox")
    }

    pub fn catatonit(&self) -> PathBuf {
        self.debian.join("usr/bin/catatonit")
    }
}
