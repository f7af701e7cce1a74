//! Namespaces with policies, a platform that assigns users, and a mesh.

use std::net::SocketAddr;

use anyhow::{Result, ensure};
use k8s_openapi::ByteString;
use serde_json::{Value, json};

use crate::harness::{World, eventually, idle_container, mentions, refusal};

crate::runner::cases! {
    shared: [
        metadata_changes_with_no_restart,
        what_admits_the_servers_admits_the_rest,
        a_refused_job_says_why_and_takes_new_settings,
        the_platform_assigns_the_user,
        pod_and_service_options_take_effect,
        refused_changes_hold_up_no_failover,
    ],
    alone: [a_strict_mesh, a_drain_leaves_one_operator],
}

fn metadata_changes_with_no_restart(world: &World) -> Result<()> {
    const KINDS: &str = "pods,statefulsets,pvc,services,secrets,pdb,networkpolicies";
    let (cluster, writer) = world.busy_cluster(json!({
        "shards": 1, "persistence": {"size": "1Gi"}, "networkPolicy": {"clients": [{"ipBlock": {"cidr": "0.0.0.0/0"}}, {"ipBlock": {"cidr": "::/0"}}]},
        "commonMetadata": {"labels": {"team": "shop", "old": "yes"}},
    }))?;
    let selected = |selector: &str| {
        world.kubectl(&["get", KINDS, &format!("{},{selector}", cluster.selector()), "-o", "name"])
    };
    let selects_nothing = |selector: &str| {
        let found = selected(selector)?;
        ensure!(found.is_empty(), "{selector} selects {found}");
        Ok(())
    };
    selects_nothing("team!=shop")?;
    let pods = cluster.pod_uids()?;
    world.kubectl(&["label", KINDS, &cluster.selector(), "theirs=yes"])?;

    cluster.patch(json!({
        "commonMetadata": {"labels": {"team": "cart", "old": null}},
        "persistence": {"labels": {"snapshots": "daily"}},
        "connectionSecrets": {"labels": {"copy": "yes"}},
    }))?;
    for selector in ["team!=cart", "old"] {
        eventually(|| selects_nothing(selector))?;
    }
    assert_eq!(selected("copy")?, "secret/db");
    let template = ".spec.volumeClaimTemplates[0].metadata.labels.snapshots";
    eventually(|| mentions(&world.field("statefulset/db-0", template)?, &["daily"]))?;
    cluster.whole()?;
    assert_eq!(selected("!theirs")?, "statefulset.apps/db-0", "only that is a new object");
    assert_eq!(selected("snapshots")?.lines().count(), 2);

    let bad_value = cluster.patch(json!({"commonMetadata": {"labels": {"team": "Team Shop"}}}));
    mentions(&refusal(bad_value)?, &["spec.commonMetadata.labels.team"])?;
    cluster.patch(json!({"commonMetadata": {"labels": {"not valid": "yes"}}}))?;
    cluster.expect("Stalled", "StepFailed", &["not valid"])?;
    cluster.patch(json!({"commonMetadata": null}))?;
    eventually(|| selects_nothing("team"))?;
    cluster.whole()?;
    assert_eq!(cluster.pod_uids()?, pods);
    writer.lost_nothing()
}

/// The client Service, the PVCs and a new StatefulSet are each refused.
fn refused_changes_hold_up_no_failover(world: &World) -> Result<()> {
    let (cluster, writer) =
        world.busy_cluster(json!({"mode": "Replication", "persistence": {"size": "1Gi"}}))?;
    let hard = json!({"requests.storage": "2Gi"});
    world.apply(&json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "all"}, "spec": {"hard": hard}}))?;
    eventually(|| mentions(&world.field("resourcequota/all", ".status.used")?, &["2Gi"]))?;
    let (old, new) = (cluster.primary(0)?, cluster.replica(0)?);
    let (set, bad) = (
        world.field("statefulset/db-0", ".metadata.uid")?,
        json!({"labels": {"not valid": "yes"}}),
    );
    cluster.patch(json!({"service": bad, "statefulSets": bad, "persistence": {"size": "2Gi"}}))?;
    cluster.expect("Stalled", "StepFailed", &[])?;

    world.recreate(&["pod", &old])?;
    eventually(|| mentions(&cluster.endpoints("")?.join(" "), &[&new]))?;
    cluster.await_link(&old)?;
    assert_eq!(world.field("statefulset/db-0", ".metadata.uid")?, set);
    writer.lost_nothing()
}

fn limit_containers(world: &World, mut limit: Value) -> Result<()> {
    limit["type"] = "Container".into();
    world.apply(&json!({"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "all"}, "spec": {"limits": [limit]}}))
}

fn what_admits_the_servers_admits_the_rest(world: &World) -> Result<()> {
    let destination = world.backup_volume()?;
    let small = json!({"cpu": "50m", "memory": "128Mi"});
    limit_containers(
        world,
        json!({"max": {"cpu": "1"}, "min": {"cpu": "20m"}, "maxLimitRequestRatio": {"cpu": "1"}}),
    )?;
    let hard = json!({"limits.cpu": "20", "limits.memory": "20Gi"});
    world.apply(&json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "all"}, "spec": {"hard": hard}}))?;
    eventually(|| mentions(&world.field("resourcequota/all", ".status.used")?, &["limits.cpu"]))?;
    let spec = json!({"shards": 1, "replicas": 0, "resources": {"limits": small}});
    let cluster = world.create("db", spec.clone())?;
    cluster.ready()?;
    cluster.cli("db-0-0", &["set", "kept", "yes"])?;
    world.back_up("first", json!({"cluster": "db", "destination": destination}))?;
    world.finished("first")?;

    let mut restored = spec;
    restored["bootstrap"] = json!({"backup": {"name": "first"}});
    restored["metrics"] = json!({});
    let copy = world.create("copy", restored)?;
    copy.ready()?;
    assert_eq!(copy.cli("copy-0-0", &["get", "kept"])?, "yes");
    mentions(&world.field("pod/copy-0-0", ".status.qosClass")?, &["Guaranteed"])
}

fn a_refused_job_says_why_and_takes_new_settings(world: &World) -> Result<()> {
    let destination = world.backup_volume()?;
    limit_containers(world, json!({"max": {"cpu": "1"}, "defaultRequest": {"cpu": "20m"}}))?;
    let jobs = json!({"resources": {"limits": {"cpu": "4"}}, "labels": {"tier": "batch"}});
    let cluster = world.create("db", json!({"shards": 1, "replicas": 0, "jobs": jobs}))?;
    cluster.ready()?;
    world.back_up("first", json!({"cluster": "db", "destination": destination}))?;
    eventually(|| {
        let said = world.field("valkeybackup/first", ".status.conditions[0].message")?;
        mentions(&said, &["maximum cpu usage per Container is 1, but limit is 4", "spec.jobs"])
    })?;
    cluster.patch(json!({"jobs": {"resources": null}}))?;
    world.finished("first")?;
    mentions(
        &world.kubectl(&["get", "jobs,pods", "-l", "tier=batch", "-o", "name"])?,
        &["job.batch/first", "pod/first"],
    )
}

/// Makes the namespace behave as one of OpenShift's.
fn assign_users(world: &World) -> Result<()> {
    let address =
        json!({"name": "POD_IP", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}});
    let image = &world.site.target.images.tools;
    let container = json!({"image": image, "command": ["/user-assigner"], "env": [address]});
    world.start_server("admission", 8443, container, Value::Null)?;
    let certificate = ByteString(world.kubectl(&["logs", "admission"])?.into());
    let url = format!("https://{}/", SocketAddr::new(world.ip_of("admission")?.parse()?, 8443));
    let name = world.namespace.clone();
    let webhook = json!({
        "name": "users.example.com", "sideEffects": "None", "admissionReviewVersions": ["v1"],
        "clientConfig": {"url": url, "caBundle": certificate},
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": name}},
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"], "operations": ["CREATE"]}],
    });
    const KIND: &str = "MutatingWebhookConfiguration";
    world.apply(&json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": KIND, "metadata": {"name": name}, "webhooks": [webhook]}))?;
    world.kubectl(&[
        "annotate",
        "namespace",
        &name,
        "openshift.io/sa.scc.uid-range=1000660000/10000",
    ])?;
    world.afterwards(move |site| site.kubectl("", &["delete", KIND, &name], "").map(drop));
    let as_999 = r#"--overrides={"spec": {"securityContext": {"runAsUser": 999}}}"#;
    eventually(|| {
        let trial = world.kubectl(&["run", "trial", "--image=none", "--dry-run=server", as_999]);
        mentions(&refusal(trial)?, &["security context constraint"])
    })
}

fn the_platform_assigns_the_user(world: &World) -> Result<()> {
    let destination = world.claim("backups").map(|_| json!({"claim": {"name": "backups"}}))?;
    assign_users(world)?;
    let (cluster, writer) =
        world.busy_cluster(json!({"shards": 2, "persistence": {"size": "1Gi"}}))?;
    assert_eq!(cluster.exec("db-0-0", &["id", "-u"])?, "1000660000");
    world.back_up("first", json!({"cluster": "db", "destination": destination}))?;
    world.finished("first")?;
    writer.lost_nothing()?;

    let pod = json!({"securityContext": {"runAsUser": 999}});
    let fixed = world.create("fixed", json!({"shards": 1, "replicas": 0, "pod": pod}))?;
    fixed.expect(
        "Stalled",
        "PodRejected",
        &["security context constraint", "spec.pod.securityContext"],
    )
}

fn pod_and_service_options_take_effect(world: &World) -> Result<()> {
    let mounts = json!([{"name": "extra", "mountPath": "/extra"}]);
    let mut prepare = idle_container("prepare");
    (prepare["command"], prepare["volumeMounts"]) =
        (json!(["touch", "/extra/prepared"]), mounts.clone());
    let ranges = json!(["203.0.113.0/24"]);
    let cluster = world.create("db", json!({
        "mode": "Replication", "replicas": 0,
        "pod": {
            "initContainers": [prepare], "volumes": [{"name": "extra", "emptyDir": {}}], "volumeMounts": mounts,
            "containerSecurityContext": {"runAsUser": 1234},
        },
        "service": {"ipFamilyPolicy": "PreferDualStack", "internalTrafficPolicy": "Local"},
    }))?;
    cluster.ready()?;
    assert_eq!(cluster.exec("db-0-0", &["sh", "-c", "ls /extra; id -u"])?, "prepared\n1234");
    mentions(&world.field("service/db-read", ".spec")?, &["PreferDualStack", "Local"])?;

    cluster.patch(json!({"service": null, "externalAccess": {"type": "LoadBalancer", "externalTrafficPolicy": "Local", "loadBalancerSourceRanges": ranges}}))?;
    eventually(|| {
        mentions(
            &world.field("service/db-ext", ".spec")?,
            &["203.0.113.0/24", "healthCheckNodePort"],
        )
    })?;
    eventually(|| {
        mentions(&world.field("service/db-read", ".spec.internalTrafficPolicy")?, &["Cluster"])
    })
}

fn a_strict_mesh(world: &World) -> Result<()> {
    let destination = world.backup_volume()?;
    world.in_strict_mesh(|| {
        let (cluster, writer) = world.busy_cluster(json!({"shards": 2}))?;
        world.back_up("first", json!({"cluster": "db", "destination": destination}))?;
        world.finished("first")?;
        cluster.delete_pods(&[&cluster.primary(1)?])?;
        cluster.whole()?;
        writer.lost_nothing()?;

        // This shows that the stand-in refuses anything, and that status then names the mesh.
        let replica = cluster.replica(0)?;
        world.kubectl(&[
            "annotate",
            "pod",
            &replica,
            "traffic.sidecar.istio.io/excludeInboundPorts-",
        ])?;
        cluster.expect("Stalled", "OperatorPathBlocked", &[&replica, "service mesh"])
    })
}

fn a_drain_leaves_one_operator(world: &World) -> Result<()> {
    let allowed = ["get", "pdb/valkey-operator", "-o", "jsonpath={.status.disruptionsAllowed}"];
    eventually(|| mentions(&world.in_operator_namespace(&allowed)?, &["1"]))?;
    let names = [
        "get",
        "pods",
        "-l",
        "app.kubernetes.io/name=valkey-operator",
        "-o",
        "jsonpath={.items[*].metadata.name}",
    ];
    let evict = |name: &str| {
        let eviction =
            json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}});
        let path = format!(
            "/api/v1/namespaces/{}/pods/{name}/eviction",
            crate::harness::OPERATOR_NAMESPACE
        );
        world.site.kubectl("", &["create", "--raw", &path, "-f", "-"], &eviction.to_string())
    };
    // With nowhere to go, the first pod's replacement cannot make room for the second eviction.
    world.afterwards_reinstall_operator();
    world.site.nodes.iter().try_for_each(|node| world.cordon(node))?;
    let evictions = Vec::from_iter(world.in_operator_namespace(&names)?.split(' ').map(evict));
    let [first, second] =
        <[_; 2]>::try_from(evictions).map_err(|all| anyhow::anyhow!("{all:?}"))?;
    first?;
    mentions(&refusal(second)?, &["disruption budget"])
}
