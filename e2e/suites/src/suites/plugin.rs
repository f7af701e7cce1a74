//! `kubectl valkey`, from outside the cluster's network.

use std::process::{Command, Stdio};

use anyhow::Result;
use serde_json::{Value, json};

use crate::VALKEY_IMAGES;
use crate::harness::{World, eventually, idle_container, mentions, refusal, run};

crate::runner::cases! {
    shared: [it_shows_and_operates, plan_foretells_and_changes_nothing, doctor_and_report_explain],
    alone: [a_request_does_not_pass_to_a_new_resource],
}

fn it_shows_and_operates(world: &World) -> Result<()> {
    let valkey = |arguments: &[&str]| world.plugin(arguments, "");
    let (cluster, writer) = world.busy_cluster(json!({"shards": 2, "resources": {"limits": {"memory": "100Mi"}}, "users": [{"name": "reader", "commands": ["get"], "keys": ["*"]}]}))?;
    let page = valkey(&["status"])?;
    mentions(&page, &["Ready (Healthy)", "0-8191", "Primary", "of 60.0 MiB", "zone-"])?;
    assert!(!page.contains('\x1b'), "{page}");
    let shown: Value = serde_json::from_str(&valkey(&["status", "db", "-o", "json"])?)?;
    let has_figures = |member: &Value| {
        member["keys"].as_u64() > Some(1000)
            && (member["role"] == "Replica") == member["lagBytes"].is_u64()
    };
    assert!(
        shown["members"]
            .as_array()
            .is_some_and(|members| members.len() == 4 && members.iter().all(has_figures)),
        "{shown}"
    );
    mentions(
        &refusal(valkey(&["status", "other"]))?,
        &["exit status: 1", "has no ValkeyCluster other"],
    )?;

    let key = cluster.key_in(1)?;
    assert_eq!(
        valkey(&["cli", "db", "--", "set", &key, "-two words"])?,
        format!("OK\nAnswer from shard 1, pod {}:", cluster.primary(1)?)
    );
    mentions(&refusal(valkey(&["cli", "db", "--", "-x", "set", &key]))?, &["not offered"])?;
    mentions(
        &refusal(valkey(&["cli", "db", "del", &key, "--namespace", "other"]))?,
        &["namespace other has no"],
    )?;
    mentions(
        &world.plugin(&["cli", "--user", "reader", "db"], &format!("get {key}\n"))?,
        &["-two words"],
    )?;
    mentions(
        &refusal(valkey(&["cli", "--user", "reader", "db", "del", &key]))?,
        &["exit status: 3", "NOPERM"],
    )?;

    let candidate = cluster.replica(1)?;
    valkey(&["switchover", "db", &candidate])?;
    assert_eq!(cluster.info(&candidate, "role")?, "master");
    mentions(&refusal(valkey(&["rebuild", "db", "db-9-9"]))?, &["exit status: 3", "is refused"])?;
    for request in ["rebuild", "restart"] {
        let pod = cluster.replica(0)?;
        let before = world.pod(&pod)?.metadata.uid;
        valkey(&[request, "db", &pod])?;
        assert_ne!(world.pod(&pod)?.metadata.uid, before);
    }
    valkey(&["pause", "db"])?;
    mentions(&refusal(valkey(&["restart", "db"]))?, &["is paused"])?;
    valkey(&["resume", "db"])?;

    mentions(&refusal(valkey(&["backup", "db"]))?, &["--claim"])?;
    world.claim("backups")?;
    mentions(&valkey(&["backup", "db", "--claim", "backups"])?, &["100/100", "keys are saved"])?;

    cluster.patch(json!({"shards": 3, "paused": true}))?;
    cluster.expect("Warning", "Paused", &[])?;
    let target = &world.site.target;
    let mut watch = Command::new("timeout");
    watch.arg("8").arg(&target.plugin).env("KUBECONFIG", &target.kubeconfig).args([
        "--context",
        &target.context,
        "-n",
        &world.namespace,
        "status",
        "--watch",
    ]);
    mentions(&refusal(run(&mut watch, ""))?, &["Slots moved   [", "0/5461"])?;
    writer.lost_nothing()
}

fn plan_foretells_and_changes_nothing(world: &World) -> Result<()> {
    let plan = |spec: Value| {
        world.plugin(&["plan", "-f", "-"], &json!({"apiVersion": "valkey-operator.rs/v1alpha1", "kind": "ValkeyCluster", "metadata": {"name": "db"}, "spec": spec}).to_string())
    };
    mentions(&plan(json!({"shards": 2}))?, &["db: new", "Create or update", "the Secrets"])?;
    let cluster = world.create("db", json!({"shards": 2}))?;
    cluster.ready()?;
    let state = || {
        anyhow::Ok((
            cluster.pod_uids()?,
            cluster.get()?.metadata.generation,
            cluster.setting("db-0-1", "timeout")?,
        ))
    };
    let before = state()?;
    let accepted = [
        (json!({"shards": 2}), &["db: unchanged"][..]),
        (json!({"shards": 3}), &["db: live", "5461 slots move", "Start the pods of shard 2"]),
        (json!({"shards": 2, "config": {"timeout": 77}}), &["db: live", "the settings"]),
        (json!({"shards": 2, "config": {"tcp-backlog": 77}}), &["db: rolling", "tcp-backlog"]),
        (json!({"shards": 2, "image": VALKEY_IMAGES[1]}), &["db: rolling", "Use the new spec"]),
    ];
    accepted.into_iter().try_for_each(|(spec, words)| mentions(&plan(spec)?, words))?;
    let refused = [
        (json!({"shards": 2, "replica": 2}), "unknown field"),
        (json!({"mode": "Replication"}), "cannot be changed"),
        (json!({"shards": 2, "pod": {"labels": {"a b": "c"}}}), "spec.template.labels"),
        (json!({"shards": 2, "image": VALKEY_IMAGES[0]}), "DowngradeRefused"),
        (json!({"shards": 2, "config": {"maxmemory-policy": "sometimes"}}), "SettingRefused"),
    ];
    refused.into_iter().try_for_each(|(spec, why)| {
        mentions(&refusal(plan(spec))?, &["exit status: 3", "db: refused", why])
    })?;
    let scaling = plan(json!({"shards": 3}))?;
    assert!(
        scaling.contains("~ spec.shards: 2 -> 3") && !scaling.contains("cannot move"),
        "{scaling}"
    );
    mentions(
        &refusal(plan(json!({"shards": 2, "auth": {"disableDefaultUser": true}})))?,
        &["exit status: 4", "+ spec.auth", "Locks clients out: the default user"],
    )?;
    let window = json!({"schedule": "0 0 29 2 *", "durationMinutes": 5});
    mentions(
        &plan(json!({"shards": 2, "image": VALKEY_IMAGES[1], "maintenanceWindow": window}))?,
        &["db: rolling", "waits for the maintenance window"],
    )?;
    assert_eq!(state()?, before);
    cluster.ready()
}

fn doctor_and_report_explain(world: &World) -> Result<()> {
    world.store("mine", &json!({"password": "MARKER-password"}))?;
    let mut sidecar = idle_container("sidecar");
    sidecar["env"] = json!([{"name": "TOKEN", "value": "MARKER-token"}]);
    let pod = json!({"containers": [sidecar], "annotations": {"example.com/token": "MARKER-note"}});
    let cluster = world.create("db", json!({"mode": "Replication", "auth": {"passwordSecret": {"name": "mine"}}, "pod": pod, "tls": {"required": true}}))?;
    cluster.ready()?;
    mentions(
        &world.plugin(&["doctor"], "")?,
        &["ok   The CRDs", "ok   The operator runs in valkey-system", "ok   db (Healthy)"],
    )?;
    assert_eq!(world.plugin_command(&["cli", "db", "ping"]).output()?.stdout, b"PONG\n");
    // Even an idle replica is behind for a moment after each ping of its primary.
    eventually(|| {
        mentions(
            &world.plugin(&["status", "-o", "json"], "")?,
            &["\"lagBytes\":0", "\"unreachable\":null"],
        )
    })?;

    world.create("stuck", json!({"shards": 1, "scheduling": {"nodeSelector": {"no": "such"}}}))?;
    eventually(|| {
        mentions(
            &refusal(world.plugin(&["doctor", "stuck"], ""))?,
            &["exit status: 3", "FAIL stuck (Unschedulable)", "stuck-0-1"],
        )
    })?;

    let folder = tempfile::tempdir()?;
    let path = folder.path().join("report.tar.gz").display().to_string();
    mentions(&world.plugin(&["report", "db", "-o", &path], "")?, &["of which 0 could not"])?;
    let text = run(Command::new("tar").args(["-xzOf", &path]), "")?;
    mentions(
        &text,
        &[
            "Ready to accept connections",
            "\"run_id\"",
            "started to manage this cluster",
            "\"TOKEN\"",
        ],
    )?;
    assert!(
        !["MARKER", "PRIVATE KEY", "\"cluster\":\"stuck\""].iter().any(|word| text.contains(word))
    );
    mentions(&refusal(world.plugin(&["report", "db", "-o", &path], ""))?, &["exists"])
}

fn a_request_does_not_pass_to_a_new_resource(world: &World) -> Result<()> {
    // With no operator, the request stays open.
    world.stop_operator()?;
    let spec = json!({"shards": 1, "replicas": 0});
    let cluster = world.create("db", spec.clone())?;
    let mut restart = world.plugin_command(&["restart", "db", "--timeout=150"]);
    let plugin = restart.stdout(Stdio::null()).stderr(Stdio::piped()).spawn()?;
    let signal =
        |name| run(Command::new("sh").args(["-c", &format!("kill -{name} {}", plugin.id())]), "");
    eventually(|| mentions(&world.field("vkc/db", ".metadata.annotations")?, &["restart"]))?;

    // Between two of its looks, so that it never finds the resource missing.
    signal("STOP")?;
    let replaced = world.kubectl(&["delete", "vkc/db"]).and_then(|_| cluster.apply(spec));
    signal("CONT").and(replaced)?;
    let output = plugin.wait_with_output()?;
    assert_eq!(output.status.code(), Some(1));
    mentions(&String::from_utf8_lossy(&output.stderr), &["db was deleted and created again"])
}
