//! Traces at a receiver, and metrics in a real Prometheus.

use anyhow::{Context, Result, ensure};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use crate::harness::{World, eventually, mentions, refusal, with_port};

crate::runner::cases! {
    shared: [the_dashboard_has_data_for_every_query],
    alone: [traces_arrive_and_an_absent_collector_delays_nothing],
}

fn traces_arrive_and_an_absent_collector_delays_nothing(world: &World) -> Result<()> {
    world.expose("collector", 4318)?;
    let variables = [
        ("OTEL_EXPORTER_OTLP_ENDPOINT", format!("http://collector.{}:4318", world.namespace)),
        ("OTEL_BSP_SCHEDULE_DELAY", "200".into()),
    ];
    world.run_operator_with(
        json!({"env": variables.map(|(name, value)| json!({"name": name, "value": value}))}),
    )?;
    let cluster = world.create("db", json!({"shards": 1, "replicas": 0}))?;
    cluster.ready()?;

    world.start_server(
        "collector",
        4318,
        json!({"image": world.site.target.images.tools, "command": ["/trace-receiver"]}),
        Value::Null,
    )?;
    let spans = || world.kubectl(&["logs", "collector"]);
    eventually(|| mentions(&spans()?, &["reconcile service.name=valkey-operator", "cluster=db"]))?;
    world.store("mine", &json!({"password": "MARKER"}))?;
    cluster.patch(json!({"replicas": 1, "auth": {"passwordSecret": {"name": "mine"}}}))?;
    cluster.whole()?;
    let log = world.operator_log()?;
    let line: Value = serde_json::from_str(
        log.lines().find(|line| line.contains("resize shard 0")).context("no such line")?,
    )?;
    let id = line["span"]["trace_id"].as_str().with_context(|| line.to_string())?;
    eventually(|| {
        mentions(
            &spans()?.lines().filter(|span| span.starts_with(id)).collect::<String>(),
            &[" reconcile ", " observe ", "stage=health", "step=resize shard 0"],
        )
    })?;
    assert!(!spans()?.contains("MARKER"));
    Ok(())
}

fn the_dashboard_has_data_for_every_query(world: &World) -> Result<()> {
    world.claim("backups")?;
    let backup = json!({"destination": {"claim": {"name": "backups"}}, "schedule": "@yearly"});
    let spec = json!({"shards": 1, "metrics": {"monitorLabels": {"release": "mine"}}, "tls": {"required": true}, "persistence": {"size": "1Gi"}, "resources": {"limits": {"memory": "100Mi"}}, "backup": backup});
    let cluster = world.create("db", spec)?;
    cluster.ready()?;
    world.install_kind("monitoring.coreos.com", "PodMonitor")?;
    let monitor = "podmonitors.monitoring.coreos.com/db";
    eventually(|| {
        mentions(
            &world.field(monitor, "@")?,
            &[
                "\"release\":\"mine\"",
                "\"port\":\"metrics\"",
                "\"podTargetLabels\":[\"valkey-operator.rs/cluster\"",
            ],
        )
    })?;

    // These are the labels that the two PodMonitors give.
    let exporter = |pod: &str| {
        anyhow::Ok(
            json!({"targets": [with_port(&world.ip_of(pod)?, 9121)?], "labels": {"namespace": world.namespace, "pod": pod, "valkey_operator_rs_cluster": "db"}}),
        )
    };
    let leader = world.in_operator_namespace(&[
        "get",
        "pod",
        &world.leader()?,
        "-o",
        "jsonpath={.status.podIP}",
    ])?;
    let targets =
        json!([exporter("db-0-0")?, exporter("db-0-1")?, {"targets": [with_port(&leader, 8080)?]}]);
    let config = json!({"global": {"scrape_interval": "1s"}, "scrape_configs": [{"job_name": "all", "honor_labels": true, "static_configs": targets}]});
    world.store("prometheus", &json!({"config": config.to_string()}))?;
    let container = json!({"image": world.site.target.images.services, "command": ["/prometheus", "--config.file=/etc/mine/config", "--storage.tsdb.path=/tmp"], "volumeMounts": [{"name": "config", "mountPath": "/etc/mine"}]});
    world.start_server(
        "prometheus",
        9090,
        container,
        json!([{"name": "config", "secret": {"secretName": "prometheus"}}]),
    )?;
    let query = |query: &str| {
        let query = query.replace("$namespace", &world.namespace).replace("$name", "db");
        let path = format!(
            "/api/v1/namespaces/{}/pods/prometheus:9090/proxy/api/v1/query?query={}",
            world.namespace,
            utf8_percent_encode(&query, NON_ALPHANUMERIC)
        );
        let reply: Value = serde_json::from_str(&world.kubectl(&["get", "--raw", &path])?)?;
        reply["data"]["result"][0]["value"][1]
            .as_str()
            .map(str::to_owned)
            .with_context(|| format!("{query} gives {reply}"))
    };
    let dashboard: Value = serde_json::from_slice(&std::fs::read(
        world.site.file("deploy/monitoring/dashboard.json"),
    )?)?;
    let panels = dashboard["panels"].as_array().into_iter().flatten();
    let queries: Vec<_> = panels
        .flat_map(|panel| panel["targets"].as_array().into_iter().flatten())
        .filter_map(|target| target["expr"].as_str())
        .collect();
    ensure!(queries.len() >= 15, "the dashboard has only {queries:?}");
    queries.into_iter().try_for_each(|text| eventually(|| query(text)).map(drop))?;
    for (text, value) in [
        ("sum(redis_up)", "2"),
        ("valkey_cluster_pods_in_sync{namespace='$namespace'}", "2"),
        (
            "count(valkey_cluster_certificate_expiry_timestamp_seconds{namespace='$namespace'} > time())",
            "1",
        ),
    ] {
        eventually(|| {
            let found = query(text)?;
            ensure!(found == value, "{text} is {found}, not {value}");
            Ok(())
        })?;
    }
    // This exporter is one that cannot turn the path off.
    let scrape = format!(
        "/api/v1/namespaces/{}/pods/db-0-0:9121/proxy/scrape?target=127.0.0.1:1",
        world.namespace
    );
    mentions(&refusal(world.kubectl(&["get", "--raw", &scrape]))?, &["NotFound"])?;
    let log = world.kubectl(&["logs", "db-0-0", "-c", "valkey-exporter"])?;
    assert!(!log.contains("NOPERM"), "{log}");

    world.kubectl(&["delete", "vkc/db"])?;
    eventually(|| refusal(query("valkey_cluster_ready{namespace='$namespace'}"))).map(drop)
}
