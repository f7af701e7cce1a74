//! Backups and restores, compared by content.

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::VALKEY_IMAGES;
use crate::harness::{Cluster, World, eventually, mentions, refusal};

crate::runner::cases! {
    shared: [
        from_s3_into_any_layout,
        a_flawed_backup_never_opens,
        plain_files_of_redis_7_2,
        the_schedule_keeps_the_newest,
        a_new_resource_inherits_no_backup,
        a_backup_by_hand_removes_and_replaces_nothing,
        during_a_reshard_and_a_failover,
    ],
    alone: [interruptions_are_retried_or_fail_plainly],
}

fn four_databases() -> Value {
    json!({"cluster-databases": 4})
}

fn from_s3_into_any_layout(world: &World) -> Result<()> {
    let destination = world.s3()?;
    let (source, writer) = world.busy_cluster(json!({"shards": 3, "config": four_databases()}))?;
    world.start_s3()?;
    source.fill("db-0-0", true)?;
    let (contents, written) = (source.contents()?, writer.report()?.acknowledged);
    ensure!(contents.len() > 3015, "only {} keys are described", contents.len());

    world.back_up("good", json!({"cluster": "db", "destination": destination}))?;
    let allowance = eventually(|| {
        let pending =
            world.backup("good")?.condition("Ready").context("no status")?.message.clone();
        Ok(pending.split_once("annotate secret s3 ").context("it is not held")?.1.to_owned())
    })?;
    world.kubectl(&["annotate", "secret", "s3", &allowance])?;
    let status = world.finished("good")?;
    assert_eq!((status.percent, status.shards), (Some(100), Some(3)));
    let log = world.kubectl(&["logs", "--selector=valkey-operator.rs/backup=good", "--tail=-1"])?;
    (0..3).try_for_each(|shard| {
        mentions(&log, &[&format!("from={} ", world.ip_of(&source.replica(shard)?)?)])
    })?;
    mentions(
        &refusal(world.back_up("good", json!({"cluster": "other"})))?,
        &["cannot be changed"],
    )?;

    let spec = json!({"shards": 3, "replicas": 0, "config": four_databases(), "persistence": {"size": "1Gi"}, "bootstrap": {"backup": {"name": "good"}}});
    let copy = world.create("copy", spec.clone())?;
    copy.ready()?;
    copy.holds(&contents)?;
    assert!(copy.count("w:*")? >= written && copy.status()?.restored_keys == status.keys);
    assert_eq!(copy.nodes("copy-0-0")?.all().count(), 3);

    // Neither applying it again nor pruning and creating it again restores a second time.
    copy.cli("copy-0-0", &["-c", "del", "list"])?;
    world.kubectl(&["delete", "jobs", "--all"])?;
    copy.apply(spec.clone())?;
    world.kubectl(&["delete", "vkc", "copy", "--cascade=foreground"])?;
    copy.apply(spec)?;
    copy.ready()?;
    copy.expect("Warning", "BootstrapIgnored", &["already had pods or volumes"])?;
    assert_eq!(
        (copy.contents()?.len(), world.field("jobs", ".items")?.as_str()),
        (contents.len() - 1, "[]")
    );
    world.kubectl(&["delete", "vkc", "copy"])?;

    let elsewhere = World::enter(world.site, false)?;
    let outcome = (|| {
        let copy = elsewhere.create("db", json!({"shards": 2, "config": four_databases(), "tls": {}, "bootstrap": {"location": status.location}}))?;
        copy.expect("Stalled", "JobStuck", &["needs Secret s3"])?;
        elsewhere.s3_credentials("MARKER-key")?;
        copy.ready()?;
        copy.holds(&contents)
    })();
    outcome.and(elsewhere.leave())?;

    world.s3_credentials("MARKER-wrong")?;
    world.kubectl(&["annotate", "--overwrite", "secret", "s3", &allowance])?;
    world.back_up("denied", json!({"cluster": "db", "destination": destination}))?;
    mentions(&refusal(world.finished("denied"))?, &["refuses the credentials"])?;
    let shown = world.kubectl(&["get", "vkb,vkc,jobs,events", "-o", "yaml"])?
        + &world.operator_log()?
        + &world.kubectl(&["logs", "--selector=valkey-operator.rs/job-of=db"])?;
    assert!(
        !shown.contains("MARKER")
            && source.status()?.backup.and_then(|summary| summary.last_success).as_deref()
                == Some("good")
    );
    writer.lost_nothing()
}

fn is_refused(copy: &Cluster, words: &[&str]) -> Result<()> {
    copy.expect("Stalled", "RestoreFailed", words)?;
    ensure!(
        copy.condition("Available")?.status == "False" && copy.password().is_err(),
        "it has opened"
    );
    Ok(())
}

fn a_flawed_backup_never_opens(world: &World) -> Result<()> {
    let destination = world.backup_volume()?;
    // It waits for its cluster.
    world.back_up("good", json!({"cluster": "db"}))?;
    let source = world.create(
        "db",
        json!({"mode": "Replication", "replicas": 0, "backup": {"destination": destination}}),
    )?;
    source.ready()?;
    world.finished("good")?;
    source.fill("db-0-0", true)?;
    let contents = source.contents()?;
    world.back_up("full", json!({"cluster": "db"}))?;
    let folder = world.finished("full")?.location.context("no location")?.path;

    let from = |path: &str| json!({"location": {"claim": {"name": "backups"}, "path": path}});
    let spec = json!({"shards": 2, "replicas": 0, "auth": {"anonymous": true}, "persistence": {"size": "1Gi"}, "image": VALKEY_IMAGES[0], "bootstrap": from(&folder)});
    let copy = world.create("copy", spec)?;
    is_refused(
        &copy,
        &["key \"expiring\" is a hash whose fields expire", "too new for Valkey 8.0.1"],
    )?;
    mentions(&refusal(copy.exec("copy-0-0", &["valkey-cli", "-e", "dbsize"]))?, &["NOAUTH"])?;
    world.kubectl(&["delete", "vkc", "copy"])?;
    world.expect_claims("backups")?;

    // Without that hash, Valkey 8 takes what Valkey 9 wrote.
    source.cli("db-0-0", &["del", "expiring"])?;
    world.back_up("plain", json!({"cluster": "db"}))?;
    let older = world.create("older", json!({"mode": "Replication", "replicas": 0, "image": VALKEY_IMAGES[0], "bootstrap": {"backup": {"name": "plain"}}}))?;
    older.ready()?;
    older.holds(&source.contents()?)?;

    let copy =
        world.create("second", json!({"shards": 2, "replicas": 0, "bootstrap": from(&folder)}))?;
    is_refused(&copy, &["database 3", "cluster-databases"])?;
    world.recreate(&["secrets", "second.authority", "second.nodes"])?;
    eventually(|| world.field("secret/second.nodes", ".metadata.name"))?;
    let flaws = [
        (
            "truncated",
            "head -c 3000 shard-0.rdb >cut; mv cut shard-0.rdb",
            "shard-0.rdb: it is truncated",
        ),
        ("flipped", "sed -i s/palermo/palerma/ shard-0.rdb", "it is corrupt"),
        ("swapped", "cp /files/*/db/good.*/shard-0.rdb .", "does not match its checksum"),
        ("partial", "rm shard-0.rdb", "shard-0.rdb is missing"),
        ("unfinished", "rm manifest.json", "no complete backup"),
        ("newer", r#"sed -i 's/"format": 1/"format": 2/' manifest.json"#, "has format 2"),
    ];
    for (name, harm, words) in flaws {
        world.shell(&format!("cp -r /files/{folder} /files/{name}; cd /files/{name}; {harm}"))?;
        copy.patch(json!({"bootstrap": from(name)}))?;
        is_refused(&copy, &[words])?;
    }
    copy.patch(json!({"bootstrap": null}))?;
    is_refused(&copy, &["was removed"])?;
    copy.patch(json!({"bootstrap": {"backup": {"name": "full"}}}))?;
    is_refused(&copy, &["database 3"])?;
    // This alone starts it again, once the pods have been replaced.
    copy.patch(json!({"config": four_databases()}))?;
    copy.ready()?;
    copy.holds(&contents)
}

fn plain_files_of_redis_7_2(world: &World) -> Result<()> {
    let (mut location, (volumes, mounts)) = (world.backup_volume()?, world.claim("backups")?);
    let command =
        ["/redis-server", "--dir", "/files", "--protected-mode", "no", "--locale-collate", "C"];
    world.start_server(
        "redis",
        6379,
        json!({"image": world.site.target.images.services, "command": command, "volumeMounts": mounts}),
        volumes,
    )?;
    eventually(|| world.shell("valkey-cli -e -h redis ping"))?;
    Cluster { world, name: "redis".into() }.fill("shell", false)?;
    world.shell("mkdir /files/export; valkey-cli -h redis --rdb - >/files/export/a.rdb")?;

    // A replica of it says what the file must yield.
    let follower = world.create(
        "follower",
        json!({"mode": "Replication", "replicas": 0, "follow": {"host": "redis"}}),
    )?;
    location["path"] = "export".into();
    let copy = world.create("db", json!({"mode": "Replication", "image": VALKEY_IMAGES[0], "bootstrap": {"location": location, "files": ["a.rdb", "a.rdb"]}}))?;
    is_refused(&copy, &["in two of the files"])?;
    copy.patch(json!({"bootstrap": {"files": ["a.rdb"]}}))?;
    copy.whole()?;
    follower.ready()?;
    let contents = follower.contents()?;
    assert_eq!(contents.len(), 16);
    copy.holds(&contents)?;

    // Valkey 8 is backed up too.
    world.back_up("old", json!({"cluster": "db", "destination": location}))?;
    assert_eq!(world.finished("old")?.keys, Some(16));
    Ok(())
}

fn the_schedule_keeps_the_newest(world: &World) -> Result<()> {
    let destination = world.backup_volume()?;
    let cluster = world.create("db", json!({"shards": 1, "replicas": 0, "backup": {"destination": destination, "schedule": "nightly"}}))?;
    cluster.expect("Stalled", "InvalidSpec", &["spec.backup.schedule"])?;
    world.back_up("manual", json!({"cluster": "db"}))?;
    world.finished("manual")?;
    cluster.patch(json!({"backup": {"schedule": "* * * * *", "keep": 1}}))?;
    cluster.ready()?;
    let first = scheduled_success(&cluster, "")?;
    let second = scheduled_success(&cluster, &first)?;
    world.kubectl(&["delete", "vkc", "db"])?;
    let (objects, files) =
        (world.field("vkb", ".items[*].metadata.name")?, world.shell("find /files -type f")?);
    mentions(&objects, &["manual", &second])?;
    mentions(&files, &["/manual.", &second])?;
    assert!(!objects.contains(&first) && !files.contains(&first), "{objects} {files}");
    Ok(())
}

/// Waits until the last success is a scheduled backup other than `known`.
fn scheduled_success(cluster: &Cluster, known: &str) -> Result<String> {
    eventually(|| {
        let summary = cluster.status()?.backup;
        let latest = summary.and_then(|summary| summary.last_success).context("none")?;
        ensure!(latest.starts_with("db-") && latest != known, "the latest is {latest}");
        Ok(latest)
    })
}

fn a_new_resource_inherits_no_backup(world: &World) -> Result<()> {
    let policy = json!({"destination": world.backup_volume()?, "schedule": "@yearly", "keep": 1});
    let spec = json!({"shards": 1, "replicas": 0, "backup": policy});
    let cluster = world.create("db", spec.clone())?;
    let earlier = scheduled_success(&cluster, "")?;
    // Times have whole seconds and come from several clocks, so they do not tell whose a backup is.
    let ahead = json!([{"op": "replace", "path": "/status/conditions/1/lastTransitionTime", "value": "2100-01-01T00:00:00Z"}]);
    let patch = ["patch", "vkb", &earlier, "--subresource=status", "--type=json", "--patch"];
    world.kubectl(&[&patch[..], &[&ahead.to_string()]].concat())?;
    let complete = world.backup(&earlier)?.condition("Complete").cloned().context("incomplete")?;
    assert_eq!(complete.last_transition_time.0.to_string(), "2100-01-01T00:00:00Z");

    // This one's Job waits for its claim, and would then copy the wrong cluster.
    world.back_up("begun", json!({"cluster": "db", "destination": {"claim": {"name": "late"}}}))?;
    let jobs = || {
        world.kubectl(&["get", "jobs", "--selector=valkey-operator.rs/backup=begun", "-o", "name"])
    };
    eventually(|| mentions(&jobs()?, &["begun"]))?;

    world.kubectl(&["delete", "vkc", "db"])?;
    cluster.apply(spec)?;
    mentions(&refusal(world.finished("begun"))?, &["db was deleted and created again"])?;
    // The garbage collector removes its pod first.
    eventually(|| {
        ensure!(jobs()?.is_empty(), "its Job is still there");
        Ok(())
    })?;
    let own = scheduled_success(&cluster, &earlier)?;
    let manifests = world.shell("find /files -name manifest.json")?;
    mentions(&manifests, &[&earlier, &own])?;
    mentions(&world.field("vkb", ".items[*].metadata.name")?, &[&earlier, &own])
}

fn a_backup_by_hand_removes_and_replaces_nothing(world: &World) -> Result<()> {
    let policy = json!({"destination": world.backup_volume()?, "schedule": "@yearly"});
    let cluster = world.create("db", json!({"shards": 1, "replicas": 0, "backup": policy}))?;
    let scheduled = scheduled_success(&cluster, "")?;
    mentions(
        &world.field(&format!("vkb/{scheduled}"), ".metadata.annotations")?,
        &["Prune=false"],
    )?;
    let take = |name: &str| {
        world.back_up(name, json!({"cluster": "db", "keep": 1}))?;
        world.finished(name)
    };
    take("first")?;
    let second = take("second")?;
    let manifests = world.shell("find /files -name manifest.json -perm 640")?;
    mentions(&manifests, &[&scheduled, "/second."])?;
    assert!(!manifests.contains("/first."), "{manifests}");

    cluster.cli("db-0-0", &["set", "later", "1"])?;
    world.kubectl(&["delete", "vkb", "second"])?;
    let again = take("second")?;
    assert_eq!((again.location, again.keys), (second.location, Some(0)));
    mentions(&world.field("vkb/second", ".status.conditions")?, &["BackupExisted"])
}

fn during_a_reshard_and_a_failover(world: &World) -> Result<()> {
    let destination = world.backup_volume()?;
    let (source, writer) =
        world.busy_cluster(json!({"shards": 2, "backup": {"destination": destination}}))?;
    writer.preload(50_000)?;
    for shard in 0..2 {
        source.cli(
            &source.primary(shard)?,
            &[
                "function",
                "load",
                &format!(
                    "#!lua name=own\nredis.register_function('own', function() return {shard} end)"
                ),
            ],
        )?;
    }
    world.back_up("resharding", json!({"cluster": "db"}))?;
    source.scale(3)?;
    world.finished("resharding")?;
    source.whole()?;
    world.back_up("failing-over", json!({"cluster": "db"}))?;
    source.kill_server(&source.primary(0)?)?;
    for name in ["resharding", "failing-over"] {
        world.finished(name)?;
        let copy = world.create(
            name,
            json!({"mode": "Replication", "replicas": 0, "bootstrap": {"backup": {"name": name}}}),
        )?;
        copy.ready()?;
        assert_eq!(copy.count("p:*")?, 50_000);
        copy.expect("Warning", "PartlyRestored", &["name=own"])?;
    }
    Ok(())
}

fn interruptions_are_retried_or_fail_plainly(world: &World) -> Result<()> {
    let destination = world.s3()?;
    let (_source, writer) = world
        .busy_cluster(json!({"mode": "Replication", "backup": {"destination": destination}}))?;
    writer.preload(300_000)?;
    world.back_up("late", json!({"cluster": "db", "deadlineSeconds": 10}))?;
    world.back_up("patient", json!({"cluster": "db"}))?;
    mentions(&refusal(world.finished("late"))?, &["did not finish within 10 seconds"])?;
    assert_eq!(world.backup("late")?.status.and_then(|status| status.location), None);

    // The store is still down, and now the Job's pod and the operator go too.
    world.stop_operator()?;
    world.kubectl(&["delete", "pods", "--selector=valkey-operator.rs/backup=patient"])?;
    world.start_s3()?;
    world.kubectl(&[
        "wait",
        "--for=condition=Complete",
        "jobs",
        "--selector=valkey-operator.rs/backup=patient",
        "--timeout=150s",
    ])?;
    world.start_operator()?;
    world.finished("patient")?;

    // Without its credentials the Job cannot finish before the pause.
    world.kubectl(&["delete", "secret", "s3"])?;
    let copy = world.create(
        "copy",
        json!({"shards": 2, "replicas": 0, "bootstrap": {"backup": {"name": "patient"}}}),
    )?;
    let primary = eventually(|| copy.primary(1))?;
    world.kubectl(&["wait", "--for=condition=Ready", "pods", &copy.selector()])?;
    // A shard that is emptied between the load and the opening is filled again.
    copy.patch(json!({"paused": true}))?;
    copy.expect("Warning", "Paused", &[])?;
    ensure!(copy.status()?.restored_keys.is_none(), "the restore was over too soon");
    world.s3_credentials("MARKER-key")?;
    world.kubectl(&["wait", "--for=condition=Complete", "job/copy-restore", "--timeout=150s"])?;
    world.recreate(&["pod", &primary])?;
    copy.patch(json!({"paused": false}))?;
    copy.ready()?;
    assert_eq!(copy.count("p:*")?, 300_000);
    Ok(())
}
