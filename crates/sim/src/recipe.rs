//! The parts of a spec that pods are made from, as small values.

use serde_json::json;
use valkey_operator_api::{Mode, ValkeyClusterSpec};
use valkey_topology::Version;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Recipe {
    pub major: u32,
    /// Any change that takes a new pod.
    pub label: u8,
    pub cannot_pull: bool,
    pub persistent: bool,
    pub tuning: Tuning,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Tuning {
    /// A setting that a running server can change, and one that it cannot.
    pub live: u8,
    pub fixed: u8,
    pub is_bad: bool,
}

impl Recipe {
    pub fn version(self) -> Version {
        Version(self.major, 0, 0)
    }

    pub fn can_run(self) -> bool {
        !self.cannot_pull && !self.tuning.is_bad
    }

    pub fn write_into(self, spec: &mut ValkeyClusterSpec) {
        let typed = json!({
            "mode": spec.mode,
            "shards": spec.shards,
            "replicas": spec.replicas,
            // The model has no Service for each pod.
            "announce": (spec.mode == Mode::Cluster).then_some("PodIP"),
            "sentinel": spec.sentinel,
            "hibernated": spec.hibernated,
            "image": format!("valkey:{}.{}.0", self.major, u8::from(self.cannot_pull)),
            "pod": {"labels": {"label": self.label.to_string()}},
            "persistence": self.persistent.then(|| json!({"size": "1Gi"})),
            "config": {"live": self.tuning.live, "fixed": self.tuning.fixed, "bad": self.tuning.is_bad},
        });
        *spec = serde_json::from_value(typed).expect("a valid spec");
    }
}
