//! Prometheus metrics. docs/reference/metrics.md lists them.

mod cluster;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, text};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

pub use self::cluster::{Sample, of_cluster, of_conditions};
use crate::watches::ClusterRef;

pub struct Metrics {
    registry: Registry,
    pub leader: Gauge,
    passes: Family<[(&'static str, &'static str); 1], Counter>,
    pass_seconds: Histogram,
    steps: Family<[(&'static str, &'static str); 2], Counter>,
    clusters: Clusters,
}

/// Each cluster's samples are replaced whole, so none outlives its shard or its reason.
#[derive(Clone, Debug, Default)]
struct Clusters(Arc<Mutex<HashMap<ClusterRef, Vec<Sample>>>>);

impl Default for Metrics {
    fn default() -> Self {
        let mut metrics = Self {
            registry: Registry::default(),
            leader: Gauge::default(),
            passes: Family::default(),
            pass_seconds: Histogram::new(exponential_buckets(0.002, 3.0, 9)),
            steps: Family::default(),
            clusters: Clusters::default(),
        };
        metrics.registry.register_collector(Box::new(metrics.clusters.clone()));
        let own = metrics.registry.sub_registry_with_prefix("valkey_operator");
        own.register(
            "leader",
            "Whether this pod of the operator is the leader",
            metrics.leader.clone(),
        );
        own.register("reconciles", "Reconciles of a cluster", metrics.passes.clone());
        own.register(
            "reconcile_seconds",
            "How long a reconcile takes",
            metrics.pass_seconds.clone(),
        );
        own.register("steps", "Steps that were attempted", metrics.steps.clone());
        metrics
    }
}

impl Metrics {
    pub fn pass(&self, succeeded: bool, time: Duration) {
        self.passes.get_or_create(&[("result", if succeeded { "ok" } else { "failed" })]).inc();
        self.pass_seconds.observe(time.as_secs_f64());
    }

    pub fn step(&self, stage: &'static str, result: &'static str) {
        self.steps.get_or_create(&[("stage", stage), ("result", result)]).inc();
    }

    pub fn set(&self, cluster: ClusterRef, samples: Vec<Sample>) {
        self.clusters.0.lock().unwrap_or_else(PoisonError::into_inner).insert(cluster, samples);
    }

    pub fn retain(&self, exists: impl Fn(&ClusterRef) -> bool) {
        self.clusters
            .0
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .retain(|cluster, _| exists(cluster));
    }

    pub fn render(&self) -> String {
        let mut page = String::new();
        let _a_string_takes_anything = text::encode(&mut page, &self.registry);
        page
    }
}

impl Collector for Clusters {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> std::fmt::Result {
        let clusters = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        for (name, help) in cluster::GAUGES {
            let full_name = format!("valkey_cluster_{name}");
            let mut gauge = encoder.encode_descriptor(&full_name, help, None, MetricType::Gauge)?;
            for (cluster, samples) in clusters.iter() {
                for sample in samples.iter().filter(|sample| sample.name == *name) {
                    let whose = [
                        ("namespace", cluster.namespace.clone().unwrap_or_default()),
                        ("name", cluster.name.clone()),
                    ];
                    gauge
                        .encode_family(
                            &whose.into_iter().chain(sample.labels.clone()).collect::<Vec<_>>(),
                        )?
                        .encode_gauge(&sample.value)?;
                }
            }
        }
        Ok(())
    }
}
