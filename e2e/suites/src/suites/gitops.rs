//! Helm, kustomize, and what GitOps tools do to resources and read from them.

use anyhow::Result;
use serde_json::json;

use crate::harness::{OPERATOR_NAMESPACE, World, eventually, mentions, refusal};

crate::runner::cases! {
    shared: [any_order_converges_with_no_drift],
    alone: [each_installer_leaves_valkey_serving],
}

fn any_order_converges_with_no_drift(world: &World) -> Result<()> {
    let spec = json!({"shards": 1, "persistence": {"size": "1Gi"}, "auth": {"passwordSecret": {"name": "later"}}});
    let manifest = json!({"apiVersion": "valkey-operator.rs/v1alpha1", "kind": "ValkeyCluster", "metadata": {"name": "db"}, "spec": spec}).to_string();
    let gitops = |verb| {
        world.site.kubectl(
            &world.namespace,
            &[verb, "--server-side", "--field-manager=gitops", "-f", "-"],
            &manifest,
        )
    };
    let has_health =
        |object, health| eventually(|| mentions(&world.argo_health(object)?, &[health]));
    world.claim("backups")?;
    world.back_up(
        "first",
        json!({"cluster": "db", "destination": {"claim": {"name": "backups"}}}),
    )?;
    has_health("vkb/first", "Progressing")?;
    gitops("apply")?;
    has_health("vkc/db", "Degraded")?;
    world.store("later", &json!({"password": "secret"}))?;
    has_health("vkc/db", "Healthy")?;
    has_health("vkb/first", "Healthy")?;

    let cluster = crate::harness::Cluster { world, name: "db".into() };
    cluster.cli(&cluster.primary(0)?, &["set", "key", "kept"])?;
    gitops("apply")?;
    let stored = cluster.get()?.metadata;
    let managers: Vec<_> = stored
        .managed_fields
        .iter()
        .flatten()
        .filter(|entry| entry.subresource.is_none())
        .filter_map(|entry| entry.manager.as_deref())
        .collect();
    assert_eq!((stored.generation, managers), (Some(1), vec!["gitops"]));

    let claim = world.field("pvc/data-db-0-0", ".metadata.annotations")?;
    mentions(&claim, &["Prune=false,Delete=false", "IgnoreExtraneous"])?;

    // Pruned, and created again while its pods are still stopping.
    world.kubectl(&["delete", "vkc/db"])?;
    gitops("apply")?;
    cluster.whole()?;
    assert_eq!(cluster.cli(&cluster.primary(0)?, &["get", "key"])?, "kept");
    cluster.patch(json!({"hibernated": true}))?;
    has_health("vkc/db", "Suspended")
}

fn each_installer_leaves_valkey_serving(world: &World) -> Result<()> {
    let (site, (cluster, writer)) =
        (world.site, world.busy_cluster(json!({"mode": "Replication"}))?);
    let (pods, chart) = (cluster.pod_uids()?, site.file("deploy/chart"));
    let is_operated = || cluster.switch_to(&cluster.replica(0)?);
    let uninstall = || {
        site.kubectl(
            OPERATOR_NAMESPACE,
            &[
                "delete",
                "deployments,serviceaccounts,roles,rolebindings,clusterroles,clusterrolebindings",
                "--selector=app.kubernetes.io/name=valkey-operator",
            ],
            "",
        )
    };
    world.stop_operator()?;
    uninstall()?;

    let home = format!("{}-operator", world.namespace);
    let helm = |arguments: &[&str]| site.helm(&[arguments, &["--namespace", &home]].concat());
    let namespace = home.clone();
    world.afterwards(move |site| {
        let _gone_unless_the_case_failed =
            site.helm(&["uninstall", "release", "--namespace", &namespace]);
        site.kubectl("", &["delete", "namespace", &namespace, "--wait=false"], "").map(drop)
    });
    helm(&[
        "install",
        "release",
        &chart,
        "--create-namespace",
        "--take-ownership",
        "--force-conflicts",
        "--wait",
        &format!("--set=watchNamespaces={{{}}}", world.namespace),
    ])?;
    is_operated()?;
    let account = format!("--as=system:serviceaccount:{home}:valkey-operator");
    mentions(
        &refusal(site.kubectl("default", &["get", "secrets", &account], ""))?,
        &["forbidden"],
    )?;

    // As an older CRD would lack a field.
    let crd = "crd/valkeyclusters.valkey-operator.rs";
    world.kubectl(&["patch", crd, "--type=json", "-p", r#"[{"op": "remove", "path": "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/paused"}]"#])?;
    helm(&[
        "upgrade",
        "release",
        &chart,
        "--force-conflicts",
        "--wait",
        "--reset-values",
        "--set=replicas=1,env[0].name=LOG_FORMAT,env[0].value=text",
    ])?;
    mentions(&world.field(crd, ".spec.versions")?, &["\"paused\":"])?;
    is_operated()?;
    helm(&["uninstall", "release", "--wait"])?;
    writer.progresses()?;

    site.kubectl(
        "",
        &["apply", "--server-side", "--force-conflicts", "-k", &site.file("deploy")],
        "",
    )?;
    is_operated()?;
    site.kubectl("", &["apply", "-f", &site.file("deploy/install.yaml")], "")?;
    uninstall()?;
    assert_eq!(cluster.pod_uids()?, pods);
    writer.lost_nothing()
}
