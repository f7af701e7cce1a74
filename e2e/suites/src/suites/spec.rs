//! Each field takes effect, or is refused with the cause.

use anyhow::Result;
use serde_json::json;

use crate::harness::{World, eventually, mentions, refusal};

crate::runner::cases! {
    shared: [
        apply_refuses_bad_values,
        settings_and_memory_reach_the_server,
        pod_and_scheduling_fields_reach_the_pod,
        a_bad_setting_is_named_and_can_be_corrected,
        the_users_own_password_works_and_shows_nowhere,
        replicas_go_up_and_down,
    ],
    alone: [],
}

fn apply_refuses_bad_values(world: &World) -> Result<()> {
    let refusals = [
        ("db", json!({}), "spec.shards is required"),
        ("db", json!({"shards": 0}), "greater than or equal to 1"),
        ("db", json!({"shards": 101}), "less than or equal to 100"),
        ("db", json!({"shards": 1, "replicas": 6}), "less than or equal to 5"),
        ("db", json!({"shards": 1, "replicas": -1}), "greater than or equal to 0"),
        ("db", json!({"shards": 1, "image": "valkey/valkey: 9"}), "no white space"),
        ("db", json!({"shards": 1, "persistence": {"size": "8GB"}}), "such as 8Gi"),
        ("db", json!({"shards": 1, "persistence": {"size": 8}}), "such as 8Gi"),
        (
            "db",
            json!({"shards": 1, "auth": {"anonymous": true, "passwordSecret": {"name": "p"}}}),
            "only one of",
        ),
        ("db", json!({"shards": 1, "auth": {"passwordSecret": {"name": "db"}}}), "another name"),
        (
            "db",
            json!({"shards": 1, "pod": {"labels": {"app.kubernetes.io/instance": "x"}}}),
            "the operator sets",
        ),
        ("db", json!({"shards": 1, "pod": {"containers": [{"name": "valkey"}]}}), "are taken"),
        ("db", json!({"shards": 1, "hibernated": true}), "needs spec.persistence"),
        ("db", json!({"shards": 1, "modules": [{"path": "json.so"}]}), "should match '^/'"),
        ("1db", json!({"shards": 1}), "start with a letter"),
        ("my.db", json!({"shards": 1}), "no dot"),
        ("db-nodes", json!({"shards": 1}), "reserved"),
    ];
    for (name, spec, message) in refusals {
        mentions(&refusal(world.create(name, spec).map(drop))?, &[message])?;
    }
    mentions(&world.kubectl(&["explain", "valkeycluster.spec.replicas"])?, &["besides its primary"])
}

fn settings_and_memory_reach_the_server(world: &World) -> Result<()> {
    let hostile = "x\"\nrequirepass \\ $(POD_NAME) é";
    let config = json!({"Maxmemory-Policy": "allkeys-lru", "timeout": 300, "activerehashing": false, "save": "900 1 300 10", "availability-zone": hostile});
    let cluster = world.create("db", json!({"shards": 1, "replicas": 0, "resources": {"limits": {"memory": "1.5Gi"}}, "config": config}))?;
    cluster.ready()?;
    let setting = |name| cluster.setting("db-0-0", name);
    let wanted = [
        ("maxmemory", "966367641"),
        ("maxmemory-policy", "allkeys-lru"),
        ("timeout", "300"),
        ("activerehashing", "no"),
    ];
    for (name, value) in
        wanted.into_iter().chain([("save", "900 1 300 10"), ("repl-backlog-size", "32212254")])
    {
        assert_eq!(setting(name)?, value, "{name}");
    }
    assert_eq!(
        cluster.cli("db-0-0", &["config", "get", "availability-zone"])?,
        format!("availability-zone\n{hostile}")
    );
    // Half of what the data leaves free.
    mentions(&setting("client-output-buffer-limit")?, &["slave 80"])
}

fn pod_and_scheduling_fields_reach_the_pod(world: &World) -> Result<()> {
    world.kubectl(&["create", "serviceaccount", "backups"])?;
    let mut sidecar = crate::harness::idle_container("sidecar");
    sidecar["volumeMounts"] = json!([{"name": "scratch", "mountPath": "/scratch"}]);
    let pod = json!({
        "labels": {"team": "payments"},
        "annotations": {"example.com/note": "hello"},
        "serviceAccountName": "backups",
        "imagePullSecrets": [{"name": "registry"}],
        "terminationGracePeriodSeconds": 45,
        "containers": [sidecar],
        "volumes": [{"name": "scratch", "emptyDir": {}}],
    });
    let spread = json!({"maxSkew": 3, "topologyKey": "kubernetes.io/hostname", "whenUnsatisfiable": "ScheduleAnyway"});
    let scheduling = json!({
        "spread": "RequireNodes",
        "tolerations": [{"key": "dedicated", "operator": "Exists"}],
        "topologySpreadConstraints": [spread],
    });
    let cluster = world.create("db", json!({"shards": 1, "pod": pod, "scheduling": scheduling}))?;
    cluster.ready()?;
    let found = world.field("pod/db-0-1", "@")?;
    let parts = [
        "payments",
        "hello",
        "\"backups\"",
        "\"registry\"",
        "Seconds\":45",
        "dedicated",
        "\"maxSkew\":3",
        "requiredDuring",
    ];
    mentions(&found, &parts)?;
    world.kubectl(&["exec", "db-0-1", "-c", "sidecar", "--", "touch", "/scratch/file"])?;

    world.kubectl(&["get", "pdb/db-0"])?;
    cluster.patch(json!({"scheduling": {"disruptionBudget": false}}))?;
    cluster.ready()?;
    mentions(&refusal(world.kubectl(&["get", "pdb/db-0"]))?, &["not found"])
}

fn a_bad_setting_is_named_and_can_be_corrected(world: &World) -> Result<()> {
    let spec = |config| json!({"shards": 1, "replicas": 0, "config": config});
    let cluster = world.create("db", spec(json!({"RequirePass": "x"})))?;
    cluster.expect("Stalled", "InvalidSpec", &["RequirePass", "use spec.auth"])?;
    cluster.apply(spec(json!({"maxmemory-policy": "sometimes"})))?;
    cluster.expect(
        "Stalled",
        "ContainerFailing",
        &["db-0-0", "maxmemory-policy", "must be one of"],
    )?;
    cluster.apply(spec(json!({"maxmemory-policy": "allkeys-lfu"})))?;
    cluster.ready()?;
    assert_eq!(cluster.setting("db-0-0", "maxmemory-policy")?, "allkeys-lfu");
    Ok(())
}

fn the_users_own_password_works_and_shows_nowhere(world: &World) -> Result<()> {
    let store = |password: &str| {
        world.apply(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "mine"}, "stringData": {"word": password}}))
    };
    let cluster = world.create(
        "db",
        json!({"shards": 1, "auth": {"passwordSecret": {"name": "mine", "key": "word"}}}),
    )?;
    cluster.expect("Stalled", "PasswordUnusable", &["Secret mine", "does not exist"])?;
    store("")?;
    cluster.expect("Stalled", "PasswordUnusable", &["\"word\"", "empty"])?;

    let mut pods = None;
    for password in ["MARKER \"one\" $x \\ >y\n", "MARKER-two"] {
        store(password)?;
        eventually(|| mentions(&cluster.password()?, &[password]))?;
        cluster.ready()?;
        for pod in ["db-0-0", "db-0-1"] {
            eventually(|| cluster.cli(pod, &["ping"]))?;
        }
        assert_eq!(
            *pods.get_or_insert(cluster.pod_uids()?),
            cluster.pod_uids()?,
            "a new password must restart nothing"
        );
    }
    let visible = [
        world.kubectl(&["get", "vkc,statefulsets,pods,events", "-o", "yaml"])?,
        world.operator_log()?,
        world.kubectl(&["logs", "db-0-0"])?,
    ];
    assert!(!visible.concat().contains("MARKER"));
    Ok(())
}

fn replicas_go_up_and_down(world: &World) -> Result<()> {
    let (cluster, writer) =
        world.busy_cluster(json!({"shards": 1, "replicas": 0, "persistence": {"size": "1Gi"}}))?;
    cluster.patch(json!({"replicas": 2}))?;
    cluster.whole()?;
    cluster.switch_to("db-0-2")?;
    cluster.patch(json!({"replicas": 0}))?;
    cluster.whole()?;
    world.expect_claims("data-db-0-0 data-db-0-1 data-db-0-2")?;
    cluster.patch(json!({"persistence": {"retention": {"whenScaled": "Delete"}}}))?;
    world.expect_claims("data-db-0-0")?;
    writer.lost_nothing()
}
