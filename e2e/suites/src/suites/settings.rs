//! Settings and modules change on a running cluster.

use std::process::Command;

use anyhow::{Result, ensure};
use serde_json::json;

use crate::VALKEY_IMAGES;
use crate::harness::{Cluster, World, eventually, mentions, refusal};

crate::runner::cases! {
    shared: [
        settings_change_live_and_return_to_their_defaults,
        a_bad_setting_crashes_nothing,
        what_the_server_cannot_change_takes_a_roll,
        modules_are_loaded,
        a_limit_from_a_limit_range_sets_maxmemory,
        a_full_server_takes_a_higher_maxclients,
        a_change_that_crashes_a_running_server_takes_a_roll,
    ],
    alone: [],
}

fn settings_change_live_and_return_to_their_defaults(world: &World) -> Result<()> {
    let (cluster, writer) = world.busy_cluster(json!({"shards": 2}))?;
    let pods = cluster.pod_uids()?;
    let config = json!({
        "MaxMemory": "1Gi",
        "maxmemory-policy": "Allkeys-LRU",
        "lazyfree-lazy-eviction": "False",
        "hz": 20,
        "slave-ignore-maxmemory": false,
        "replica-ignore-maxmemory": false,
        "min-replicas-max-lag": 7,
        "cluster-require-full-coverage": true,
    });
    let values = [
        ("maxmemory", "1073741824", "0"),
        ("maxmemory-policy", "allkeys-lru", "noeviction"),
        ("lazyfree-lazy-eviction", "no", "yes"),
        ("replica-ignore-maxmemory", "no", "yes"),
        ("min-replicas-max-lag", "7", "10"),
        ("cluster-require-full-coverage", "yes", "no"),
    ];
    cluster.patch(json!({"config": config}))?;
    cluster.ready()?;
    values.iter().try_for_each(|(name, value, _)| cluster.has_setting(name, value))?;
    assert_eq!(cluster.pod_uids()?, pods);

    // Neither a new container nor a new pod goes back to the old ones.
    cluster.kill_container(&cluster.replica(0)?)?;
    cluster.delete_pods(&[&cluster.replica(1)?])?;
    cluster.patch(json!({"paused": true}))?;
    eventually(|| cluster.has_setting("hz", "20"))?;
    cluster.patch(json!({"paused": false}))?;
    cluster.whole()?;

    let pods = cluster.pod_uids()?;
    cluster.patch(json!({"config": null}))?;
    cluster.ready()?;
    values.iter().try_for_each(|(name, _, default)| cluster.has_setting(name, default))?;
    assert_eq!(cluster.pod_uids()?, pods);
    writer.lost_nothing()
}

/// Stopping a thread aborts a server whose image lacks libgcc, as the local provider's do.
fn a_change_that_crashes_a_running_server_takes_a_roll(world: &World) -> Result<()> {
    let (cluster, writer) =
        world.busy_cluster(json!({"shards": 1, "config": {"io-threads": 2}}))?;
    cluster.patch(json!({"config": null}))?;
    cluster.whole()?;
    cluster.has_setting("io-threads", "1")?;
    assert!(cluster.status()?.promotions.iter().all(|promotion| !promotion.writes_may_be_lost));
    writer.lost_nothing()
}

fn a_full_server_takes_a_higher_maxclients(world: &World) -> Result<()> {
    let cluster = world.create("db", json!({"shards": 1, "replicas": 0, "auth": {"anonymous": true}, "config": {"maxclients": 36}}))?;
    cluster.ready()?;
    let pods = cluster.pod_uids()?;
    cluster.exec(
        "db-0-0",
        &["sh", "-c", "for n in $(seq 40); do valkey-cli blpop never 120 >/dev/null 2>&1 & done"],
    )?;
    eventually(|| {
        mentions(&refusal(cluster.cli("db-0-0", &["ping"]))?, &["max number of clients"])
    })?;
    cluster.patch(json!({"config": {"maxclients": 1000}}))?;
    cluster.ready()?;
    cluster.has_setting("maxclients", "1000")?;
    assert_eq!(cluster.pod_uids()?, pods);
    Ok(())
}

fn a_bad_setting_crashes_nothing(world: &World) -> Result<()> {
    let (cluster, writer) = world.busy_cluster(json!({"shards": 1, "image": VALKEY_IMAGES[0]}))?;
    let runs = || {
        Ok::<_, anyhow::Error>([
            cluster.info("db-0-0", "run_id")?,
            cluster.info("db-0-1", "run_id")?,
        ])
    };
    let before = runs()?;
    let bad = [
        ("maxmemory-policy", json!("sometimes"), "must be one of"),
        ("databases", json!(-1), "must be between"),
        ("no-such-setting", json!(1), "Bad directive"),
    ];
    for (name, value, complaint) in bad {
        // Beside a good setting, and a change that would restart every pod.
        cluster.patch(
            json!({"config": {name: value, "hz": 20}, "pod": {"labels": {"new": "label"}}}),
        )?;
        cluster.expect("Stalled", "SettingRefused", &[name, complaint])?;
        cluster.patch(json!({"pod": null}))?;
        cluster.expect("Stalled", "SettingRefused", &[name, complaint])?;
        cluster.has_setting("hz", "10")?;
        assert!(!world.field("statefulsets,pods", ".items[*]")?.contains(name));
        cluster.patch(json!({"config": null}))?;
        cluster.ready()?;
    }
    assert_eq!(runs()?, before);

    // Only the new image knows this one.
    cluster.patch(json!({"config": {"cluster-databases": 2}, "image": VALKEY_IMAGES[2]}))?;
    cluster.whole()?;
    cluster.has_setting("cluster-databases", "2")?;
    writer.lost_nothing()
}

fn what_the_server_cannot_change_takes_a_roll(world: &World) -> Result<()> {
    let (cluster, writer) = world.busy_cluster(json!({"shards": 1, "image": VALKEY_IMAGES[0]}))?;
    for (config, threads) in [(json!({"io-threads": 2}), "2"), (json!(null), "1")] {
        let pods = cluster.pod_uids()?;
        cluster.patch(json!({"config": config}))?;
        cluster.expect("Reconciling", "Rolling", &["cannot change io-threads"])?;
        cluster.whole()?;
        cluster.has_replaced(&pods)?;
        cluster.has_setting("io-threads", threads)?;
    }
    writer.lost_nothing()
}

/// It only gives its name, and fails unless it has one argument.
const MODULE: &str = r#"
int ValkeyModule_OnLoad(void **context, void **arguments, int count) {
    int (*find)(const char *, void *) = context[0];
    void (*introduce)(void *, const char *, int, int);
    find("ValkeyModule_SetModuleAttribs", &introduce);
    introduce(context, "greeter", 1, 1);
    return count != 1;
}"#;

/// The stock images have no module, so one is put on each volume.
fn install_module(cluster: &Cluster) -> Result<()> {
    let folder = tempfile::tempdir()?;
    std::fs::write(folder.path().join("greeter.c"), MODULE)?;
    let build = "cc -shared -fPIC -nostdlib -fno-stack-protector -o greeter.so greeter.c && base64 <greeter.so";
    let built = Command::new("sh").args(["-c", build]).current_dir(&folder).output()?;
    ensure!(built.status.success(), "{}", String::from_utf8_lossy(&built.stderr));
    let store = format!(
        "echo '{}' | base64 -d >/data/greeter.so; chmod +x /data/greeter.so",
        String::from_utf8(built.stdout)?
    );
    cluster
        .pod_names()?
        .iter()
        .try_for_each(|pod| cluster.exec(pod, &["sh", "-ec", &store]).map(drop))
}

fn modules_are_loaded(world: &World) -> Result<()> {
    let (cluster, writer) =
        world.busy_cluster(json!({"shards": 1, "persistence": {"size": "1Gi"}}))?;
    let modules = json!({"modules": [{"path": "/data/greeter.so", "args": ["two words"]}]});
    cluster.patch(json!({"modules": [{"path": "/nowhere.so"}]}))?;
    cluster.expect("Stalled", "SettingRefused", &["/nowhere.so"])?;
    install_module(&cluster)?;
    cluster.patch(modules)?;
    cluster.whole()?;
    for pod in cluster.pod_names()? {
        mentions(&cluster.cli(&pod, &["module", "list"])?, &["greeter", "two words"])?;
    }
    writer.lost_nothing()
}

fn a_limit_from_a_limit_range_sets_maxmemory(world: &World) -> Result<()> {
    let limit =
        json!({"type": "Container", "min": {"memory": "100M"}, "default": {"memory": "200M"}});
    world.apply(&json!({"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "all"}, "spec": {"limits": [limit]}}))?;
    let cluster = world.create("db", json!({"shards": 1}))?;
    cluster.ready()?;
    cluster.has_setting("maxmemory", "120000000")?;
    assert!(cluster.condition("Warning").is_err());
    for (config, value) in
        [(json!({"maxmemory": 50_000_000}), "50000000"), (json!(null), "120000000")]
    {
        cluster.patch(json!({"config": config}))?;
        eventually(|| cluster.has_setting("maxmemory", value))?;
        cluster.ready()?;
    }
    Ok(())
}
