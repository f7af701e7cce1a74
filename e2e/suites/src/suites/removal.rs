//! What outlasts an uninstall, a deletion, and a copy of the namespace.

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::harness::{Cluster, World, eventually, idle_container, mentions, refusal};

crate::runner::cases! {
    shared: [
        protection_refuses_a_deletion_and_hangs_no_namespace,
        credentials_last_as_long_as_the_data,
        a_copy_of_a_namespace_never_talks_to_the_original,
    ],
    alone: [an_uninstall_leaves_every_cluster],
}

fn an_uninstall_leaves_every_cluster(world: &World) -> Result<()> {
    let (cluster, writer) = world.busy_cluster(json!({"shards": 1}))?;
    let (pods, install) = (cluster.pod_uids()?, world.site.file("deploy/install.yaml"));
    let uninstall = |flag| refusal(world.site.kubectl("", &["delete", "-f", &install, flag], ""));
    let words = ["still needs it", "first delete every cluster"];
    eventually(|| mentions(&uninstall("--dry-run=server")?, &words))?;
    world.afterwards_reinstall_operator();
    mentions(&uninstall("--wait")?, &words)?;
    world.kubectl(&["wait", "--for=delete", "namespace/valkey-system", "--timeout=150s"])?;
    // With the operator gone too.
    mentions(&uninstall("--ignore-not-found")?, &words)?;

    // Its variable METRICS_PORT would be a URL.
    world.start_operator()?;
    world.in_operator_namespace(&["create", "service", "clusterip", "metrics", "--tcp=80"])?;
    world.stop_operator()?;
    world.start_operator()?;
    world.in_operator_namespace(&["delete", "service", "metrics"])?;
    cluster.switch_to(&cluster.replica(0)?)?;
    assert_eq!(cluster.pod_uids()?, pods);
    writer.lost_nothing()
}

fn protection_refuses_a_deletion_and_hangs_no_namespace(world: &World) -> Result<()> {
    let spec = json!({"shards": 1, "replicas": 0, "deletionProtection": true});
    let (first, _second) = (world.create("first", spec.clone())?, world.create("second", spec)?);
    first.ready()?;
    for target in ["first", "--all"] {
        let refused = refusal(world.kubectl(&["delete", "vkc", target]))?;
        mentions(&refused, &["first has spec.deletionProtection", "set that to false"])?;
    }
    first.patch(json!({"deletionProtection": false}))?;
    world.kubectl(&["delete", "vkc", "first"])?;

    let doomed = World::enter(world.site, false)?;
    doomed.create("db", json!({"shards": 1, "hibernated": true, "persistence": {"size": "1Gi"}, "deletionProtection": true}))?;
    doomed.kubectl(&["delete", "namespace", &doomed.namespace]).map(drop)
}

fn with_volumes_and_a_user() -> Value {
    let users = json!([{"name": "app", "commands": ["get"], "keys": ["*"]}]);
    json!({"shards": 2, "replicas": 0, "persistence": {"size": "1Gi"}, "users": users})
}

fn passwords(world: &World) -> Result<[String; 2]> {
    Ok([world.secret("db", "password")?, world.secret("db.user.app", "password")?])
}

fn credentials_last_as_long_as_the_data(world: &World) -> Result<()> {
    let cluster = world.create("db", with_volumes_and_a_user())?;
    cluster.ready()?;
    let credentials = || anyhow::Ok((passwords(world)?, world.secret("db", "ca.crt")?));
    let first = credentials()?;
    for cascade in ["--cascade=background", "--cascade=foreground"] {
        world.kubectl(&["delete", "vkc/db", cascade])?;
        cluster.apply(with_volumes_and_a_user())?;
        cluster.whole()?;
        assert!(credentials()? == first, "they have changed");
        cluster.cli_as("app", "db-0-0", &["-c", "get", "key"])?;
    }
    world.kubectl(&["delete", "vkc/db", "pvc/data-db-0-0", "pvc/data-db-1-0"])?;
    eventually(|| {
        let left = world.kubectl(&["get", "secrets", "-o", "name"])?;
        ensure!(left.is_empty(), "{left} remain");
        Ok(())
    })
}

/// As Velero does: with labels, and with no owners.
fn copy_object(from: &World, to: &World, name: &str) -> Result<()> {
    let mut object: Value = serde_json::from_str(&from.kubectl(&["get", name, "-o", "json"])?)?;
    object["metadata"] =
        json!({"name": object["metadata"]["name"], "labels": object["metadata"]["labels"]});
    object["spec"].as_object_mut().and_then(|spec| spec.remove("volumeName"));
    object
        .as_object_mut()
        .into_iter()
        .for_each(|fields| fields.retain(|_, value| !value.is_null()));
    to.apply(&object)
}

fn copy_volume(original: &Cluster, to: &World, pod: &str) -> Result<()> {
    let claim = format!("data-{pod}");
    copy_object(original.world, to, &format!("pvc/{claim}"))?;
    let mut container = idle_container("valkey");
    container["volumeMounts"] = json!([{"name": "data", "mountPath": "/data"}]);
    to.start_pod(
        "restorer",
        container,
        json!([{"name": "data", "persistentVolumeClaim": {"claimName": claim}}]),
    )?;
    let files = original.exec(pod, &["sh", "-c", "cd /data; tar c * | base64"])?;
    let unpack = ["exec", "-i", "restorer", "--", "sh", "-c", "base64 -d | tar x -C /data"];
    to.site.kubectl(&to.namespace, &unpack, &files)?;
    to.kubectl(&["delete", "pod", "restorer"]).map(drop)
}

fn a_copy_of_a_namespace_never_talks_to_the_original(world: &World) -> Result<()> {
    let original = world.create("db", with_volumes_and_a_user())?;
    original.ready()?;
    let key = original.key_in(1)?;
    original.cli("db-0-0", &["-c", "set", &key, "original"])?;
    eventually(|| original.exec("db-1-0", &["grep", "-q", "position\":{", "/data/agent.json"]))?;

    let elsewhere = World::enter(world.site, false)?;
    let outcome = (|| {
        ["db-0-0", "db-1-0"].iter().try_for_each(|pod| copy_volume(&original, &elsewhere, pod))?;
        for name in ["db", "db.user.app", "db.authority", "db.nodes"] {
            copy_object(world, &elsewhere, &format!("secret/{name}"))?;
        }
        // Its pods come first, and find the original's credentials.
        copy_object(world, &elsewhere, "statefulset/db-0")?;
        eventually(|| mentions(&elsewhere.kubectl(&["logs", "db-0-0"])?, &["another namespace"]))?;
        let copy = elsewhere.create("db", with_volumes_and_a_user())?;
        copy.whole()?;

        assert_eq!(copy.cli("db-0-0", &["-c", "getset", &key, "copy"])?, "original");
        assert!(passwords(&elsewhere)? == passwords(world)?, "the passwords have changed");
        assert_ne!(elsewhere.secret("db", "ca.crt")?, world.secret("db", "ca.crt")?);
        assert!(
            copy.setting("db-0-0", "primaryauth")? != original.setting("db-0-0", "primaryauth")?
        );
        let theirs = world.ip_of("db-1-0")?;
        assert!(!copy.cli("db-0-0", &["cluster", "nodes"])?.contains(&format!(" {theirs}:")));
        original.whole()?;
        assert_eq!(original.cli("db-0-0", &["-c", "get", &key])?, "original");
        Ok(())
    })();
    outcome.and(elsewhere.leave())
}
