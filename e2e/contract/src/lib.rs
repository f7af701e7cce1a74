//! What the xtask hands to the end-to-end suites, as a JSON file.
//!
//! The suites are a program of their own, so that the xtask builds without a Kubernetes client.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// The stock images that the suites run.
pub const VALKEY_IMAGES: [&str; 3] =
    ["valkey/valkey:8.0.1", "valkey/valkey:9.0.3", "valkey/valkey:9.1.0"];

/// How many schedulable nodes the suites need.
pub const NODE_COUNT: u8 = 3;

#[derive(Serialize, Deserialize)]
pub struct Run {
    pub work: Work,
    pub target: Target,
}

/// A `filter` chooses whatever has it in its name, or any of its parts between commas.
#[derive(Serialize, Deserialize)]
pub enum Work {
    ShortTier,
    Cases { filter: Option<String> },
    Benchmarks { filter: Option<String> },
    Soak { minutes: u32, seed: u64 },
}

pub const UPGRADE_CASE: &str = "install::clusters_of_the_last_release_are_taken_over";

pub const LAST_RELEASE_BENCHMARK: &str = "large_data::on_the_last_release";

pub const CLIENT_CASES: [&str; 4] = [
    "clients::through_the_service",
    "clients::through_sentinel",
    "clients::in_cluster_mode",
    "clients::through_sentinel_with_tls",
];

impl Work {
    /// That is a second build of the operator.
    pub fn needs_last_release(&self) -> bool {
        match self {
            Self::Benchmarks { filter } => is_chosen(LAST_RELEASE_BENCHMARK, filter.as_deref()),
            _ => self.has_case(UPGRADE_CASE),
        }
    }

    /// Those cases need a large image.
    pub fn has_client_case(&self) -> bool {
        CLIENT_CASES.iter().any(|case| self.has_case(case))
    }

    /// For a case that is not in the short tier.
    fn has_case(&self, name: &str) -> bool {
        matches!(self, Self::Cases { filter } if is_chosen(name, filter.as_deref()))
    }
}

pub fn is_chosen(name: &str, filter: Option<&str>) -> bool {
    filter.is_none_or(|filter| filter.split(',').any(|part| name.contains(part)))
}

/// A cluster with the operator installed and the images loaded.
#[derive(Serialize, Deserialize)]
pub struct Target {
    pub kubeconfig: PathBuf,
    pub context: String,
    /// The cluster's DNS domain.
    pub domain: String,
    pub enforces_network_policies: bool,
    /// As `--provider` spells it.
    pub provider: String,
    pub images: Images,
    /// The install manifest, which the suites apply again after breaking the install.
    pub install: PathBuf,
    /// The same for the last release, if the work needs it.
    pub last_release_install: Option<PathBuf>,
    /// Where a failed test leaves logs and object dumps.
    pub artifacts: PathBuf,
    /// The source tree, for what is in deploy/ and docs/.
    pub workspace: PathBuf,
    /// A program on this machine, like those below. `xtask node` does to a node what the
    /// Kubernetes API cannot.
    pub xtask: PathBuf,
    pub kubectl: PathBuf,
    pub plugin: PathBuf,
    pub helm: PathBuf,
    pub lua: PathBuf,
    /// The module `tally` of e2e/module, compiled. It fits in a ConfigMap.
    pub module: PathBuf,
}

/// Their tags change with their contents.
#[derive(Serialize, Deserialize)]
pub struct Images {
    /// Holds `/writer`, `/faulty-operator`, `/trace-receiver`, `/user-assigner` and `/fred-application`.
    pub tools: String,
    /// Its entry point is an application that uses valkey-py.
    pub python: String,
    /// Holds `/weed` of SeaweedFS, `/prometheus`, and `/redis-server` 7.2.
    pub services: String,
    /// Holds the module `tally` as `/lib/libtally.so`, and neither a shell nor a C library.
    pub module: String,
    /// A stand-in for valkey/valkey-bundle: Valkey 9.1.0 with `/usr/lib/valkey/libtally.so`.
    pub bundle: String,
    /// Holds the applications of e2e/clients as `/clients/<name>`, if the work has one of
    /// [`CLIENT_CASES`].
    pub clients: Option<String>,
}
