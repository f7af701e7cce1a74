//! Drops the bulk of an object before it is cached, and keeps what the inventory reads.

use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::{Container, Node, NodeStatus, Pod, PodSpec};
use valkey_operator_resources::SERVER_CONTAINER;

pub fn node(node: &mut Node) {
    node.metadata.annotations = None;
    node.status = node.status.take().map(|status| NodeStatus {
        conditions: status.conditions,
        addresses: status.addresses,
        ..NodeStatus::default()
    });
}

pub fn pod(pod: &mut Pod) {
    pod.spec =
        pod.spec.take().map(|PodSpec { node_name, mut volumes, containers, resources, .. }| {
            if let Some(volumes) = &mut volumes {
                volumes.retain(|volume| {
                    volume.persistent_volume_claim.is_some() || volume.secret.is_some()
                });
            }
            let containers = containers
                .into_iter()
                .filter(|container| container.name == SERVER_CONTAINER)
                .map(|Container { name, resources, .. }| Container {
                    name,
                    resources,
                    ..Container::default()
                })
                .collect();
            PodSpec { node_name, volumes, containers, resources, ..PodSpec::default() }
        });
}

/// A template is known by its annotations. A step that needs all of it asks the API server.
pub fn stateful_set(set: &mut StatefulSet) {
    if let Some(spec) = &mut set.spec {
        spec.template.spec = None;
    }
}

#[cfg(test)]
mod tests {
    use anyhow::{Context, Result};
    use k8s_openapi::api::core::v1::PodTemplateSpec;
    use serde_json::{from_value, json};
    use valkey_operator_api::ValkeyCluster;
    use valkey_operator_reconcile::inventory;
    use valkey_operator_resources::{Blueprint, DATA_VOLUME, OperatorConfig, job, workload};

    use super::*;

    fn blueprint() -> Result<Blueprint> {
        let spec = from_value(
            json!({"shards": 1, "persistence": {"size": "1Gi"}, "resources": {"limits": {"memory": "1G"}}}),
        )?;
        let operator = OperatorConfig {
            cluster_domain: "corp.test".into(),
            agent_image: "agent:1".into(),
            default_image: "valkey:9".into(),
            operator_namespace: "operators".into(),
        };
        Ok(Blueprint::new(&ValkeyCluster::new("orders", spec), operator))
    }

    fn scheduled(template: PodTemplateSpec) -> Pod {
        let spec = PodSpec { node_name: Some("node1".into()), ..template.spec.unwrap_or_default() };
        Pod { metadata: template.metadata.unwrap_or_default(), spec: Some(spec), status: None }
    }

    /// What `read` makes of the object, which must be the same once it has shrunk by half.
    fn reading<K: Clone + serde::Serialize>(
        whole: &K,
        slim: fn(&mut K),
        read: impl Fn(&K) -> String,
    ) -> String {
        let mut cached = whole.clone();
        slim(&mut cached);
        assert!(json!(cached).to_string().len() < json!(whole).to_string().len() / 2);
        assert_eq!(read(&cached), read(whole));
        read(&cached)
    }

    #[test]
    fn a_stateful_set_reads_the_same() -> Result<()> {
        let blueprint = blueprint()?;
        let set = workload::stateful_set(&blueprint, 0, 2)?;
        let read = |set: &_| format!("{:?}", inventory::stateful_set(set, &blueprint));
        assert!(reading(&set, super::stateful_set, read).contains("valkey:9"));
        Ok(())
    }

    #[test]
    fn a_members_pod_keeps_its_node_pvc_and_limit() -> Result<()> {
        let mut whole = scheduled(workload::template(&blueprint()?, 0)?);
        let pvc = json!({"name": DATA_VOLUME, "persistentVolumeClaim": {"claimName": "data"}});
        whole.spec.get_or_insert_default().volumes.get_or_insert_default().push(from_value(pvc)?);
        let read = reading(&whole, pod, |pod| format!("{:?}", inventory::pod(pod)));
        assert!(read.contains("node1") && read.contains("mounts_pvc: true"), "{read}");
        assert!(read.contains("memory_limit: Some(1000000000)"), "{read}");
        Ok(())
    }

    #[test]
    fn a_stuck_jobs_pod_still_says_what_it_needs() -> Result<()> {
        let location = json!({"s3": {"bucket": "vault"}, "credentialsSecret": "vault-keys"});
        let job = job::ClusterJob::Drill { backup: "b".into(), location: from_value(location)? }
            .build(&blueprint()?)?;
        let mut whole = scheduled(job.spec.clone().context("no spec")?.template);
        whole.metadata.creation_timestamp = from_value(json!("1970-01-01T00:00:00Z"))?;
        let read = reading(&whole, pod, |pod| format!("{:?}", inventory::job(&job, &[pod], 60)));
        assert!(read.contains("it needs Secret vault-keys"), "{read}");
        Ok(())
    }
}
