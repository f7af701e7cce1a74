//! Tells a cluster's events and log lines from those of another whose name begins alike.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::ObjectReference;
use kube::{Resource, ResourceExt};
use valkey_operator_api::ValkeyBackup;
use valkey_operator_contract::MemberId;
use valkey_operator_resources::job::{self, JobKind};
use valkey_operator_resources::{Blueprint, DATA_VOLUME};

/// The objects that are or were one cluster's. Their events outlive them.
pub struct Subjects {
    cluster: String,
    namespace: String,
    /// By kind and name: StatefulSet `db-0` is `db`'s, and Service `db-0` is that of a cluster `db-0`.
    objects: BTreeSet<(String, String)>,
}

impl Subjects {
    pub fn new(names: &Blueprint, backups: &[ValkeyBackup]) -> Self {
        use JobKind::{Check, Compare, Copy, Drill, Restore};
        let jobs = [Restore, Check, Drill, Copy, Compare].map(|kind| kind.name(names));
        let jobs = jobs.into_iter().chain(backups.iter().map(job::backup_name));
        let namesakes = ["ValkeyCluster", "ValkeyReplicas", "Certificate", "PodMonitor"];
        let objects = jobs
            .map(|name| ("Job".to_owned(), name))
            .chain(namesakes.map(|kind| (kind.to_owned(), names.name.clone())))
            .collect();
        Self { cluster: names.name.clone(), namespace: names.namespace.clone(), objects }
    }

    pub fn add<K: Resource<DynamicType = ()>>(&mut self, objects: &[K]) {
        self.objects.extend(objects.iter().map(|it| (K::kind(&()).into_owned(), it.name_any())));
    }

    pub fn has(&self, object: &ObjectReference) -> bool {
        let [kind, name] = [&object.kind, &object.name].map(|it| it.as_deref().unwrap_or_default());
        let is_member = |pod| MemberId::from_pod_name(&self.cluster, pod).is_some();
        let stem = name.rsplit_once('-');
        self.knows(kind, name)
            || match kind {
                "Pod" => {
                    is_member(name)
                        || stem.is_some_and(|(job, random)| {
                            random.len() == 5 && self.knows("Job", job)
                        })
                }
                "PersistentVolumeClaim" => name
                    .split_once('-')
                    .is_some_and(|(it, pod)| it == DATA_VOLUME && is_member(pod)),
                "StatefulSet" | "PodDisruptionBudget" => stem.is_some_and(|(cluster, shard)| {
                    cluster == self.cluster && shard.parse::<u16>().is_ok()
                }),
                _ => false,
            }
    }

    /// A line of the operator's log that is about this cluster, one of its backups, or no resource at all.
    pub fn concern(&self, line: &str) -> bool {
        let is_ours = field(line, "cluster") == Some(&self.cluster)
            || field(line, "backup").is_some_and(|name| self.knows("ValkeyBackup", name));
        !line.contains("namespace")
            || (is_ours && field(line, "namespace") == Some(&self.namespace))
    }

    fn knows(&self, kind: &str, name: &str) -> bool {
        self.objects.contains(&(kind.to_owned(), name.to_owned()))
    }
}

/// In either format of the log.
fn field<'a>(line: &'a str, name: &str) -> Option<&'a str> {
    let starts = [format!("\"{name}\":\""), format!("{name}=\"")];
    starts.iter().find_map(|start| line.split_once(start)?.1.split('"').next())
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};
    use valkey_operator_resources::OperatorConfig;

    use super::*;

    fn subjects() -> Subjects {
        let cluster = json!({"metadata": {"name": "db", "namespace": "db"}, "spec": {}});
        let backup = json!({"metadata": {"name": "nightly", "uid": "12345678-9"}, "spec": {"cluster": "db"}});
        let backups = [from_value(backup).unwrap()];
        let names = Blueprint::new(&from_value(cluster).unwrap(), OperatorConfig::default());
        let mut subjects = Subjects::new(&names, &backups);
        subjects.add(&backups);
        subjects
    }

    #[test]
    fn an_object_is_the_clusters_by_its_kind_and_its_whole_name() {
        let has = |object: &&str| {
            let (kind, name) = object.split_once('/').unwrap();
            subjects().has(&from_value(json!({"kind": kind, "name": name})).unwrap())
        };
        let ours = "ValkeyCluster/db Pod/db-7-1 PersistentVolumeClaim/data-db-0-1 StatefulSet/db-0 \
            Job/db-drill Pod/db-drill-x7k2p ValkeyBackup/nightly Pod/nightly-12345678-x7k2p";
        let others = "ValkeyCluster/db-cache ValkeyCluster/db-0 Service/db-0 Deployment/db Pod/db-cache-0-1 \
            Pod/db-0-1-0 Pod/db-drill-0-1 PersistentVolumeClaim/data-db-cache-0-1 StatefulSet/db-cache-0 \
            StatefulSet/db-0-1 Job/db-cache-drill Pod/db-cache-drill-x7k2p ValkeyBackup/db-cache-1";
        assert_eq!(ours.split(' ').find(|object| !has(object)), None);
        assert_eq!(others.split(' ').find(has), None);
    }

    #[test]
    fn a_log_line_is_the_clusters_by_its_fields() {
        let lines = [
            (r#"{"message":"leading"}"#, true),
            (r#"{"span":{"cluster":"db","namespace":"db"}}"#, true),
            (r#"{"span":{"backup":"nightly","namespace":"db"}}"#, true),
            (r#"INFO reconcile{namespace="db" cluster="db"}: done"#, true),
            (r#"{"span":{"cluster":"db-cache","namespace":"db"}}"#, false),
            (r#"{"span":{"cluster":"db","namespace":"db-test"}}"#, false),
            (r#"INFO reconcile{namespace="db" cluster="db-cache"}: done"#, false),
        ];
        for (line, is_ours) in lines {
            assert_eq!(subjects().concern(line), is_ours, "{line}");
        }
    }
}
