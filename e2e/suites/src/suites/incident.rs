//! What `kubectl valkey` shows while something is wrong, and what it does across clusters.

use std::process::Command;

use anyhow::{Result, ensure};
use serde_json::json;

use crate::harness::{World, eventually, mentions, refusal, run};

crate::runner::cases! {
    shared: [top_and_cli_reach_every_shard_that_answers, a_report_leaves_out_a_cluster_with_a_longer_name],
    alone: [status_says_when_no_operator_runs, old_agents_are_named_and_updated],
}

fn top_and_cli_reach_every_shard_that_answers(world: &World) -> Result<()> {
    let valkey = |arguments: &[&str]| world.plugin(arguments, "");
    let config = json!({"maxmemory-policy": "allkeys-lfu"});
    let cluster = world.create("db", json!({"shards": 2, "replicas": 0, "config": config}))?;
    cluster.ready()?;
    let key = cluster.key_in(1)?;
    mentions(&valkey(&["cli", "db", "set", &key, "value"])?, &["OK", "shard 1, pod db-1-0"])?;
    mentions(
        &refusal(valkey(&["cli", "db", "--all-shards", "exists", &key]))?,
        &["exit status: 3", "shard 0, pod db-0-0: MOVED", "shard 1, pod db-1-0: 1"],
    )?;
    let page = valkey(&["top", "db"])?;
    mentions(&page, &["db-0-0  Primary", "db-1-0  Primary", "Fullest slots", "LFU COUNTER", &key])?;
    ensure!(!page.contains("Nothing from"), "{page}");

    let thaw = cluster.freeze("db-0-0")?;
    let page = refusal(valkey(&["top", "db"]));
    let answers = refusal(valkey(&["cli", "db", "--all-shards", "--timeout=5", "ping"]));
    thaw()?;
    mentions(&page?, &["exit status: 3", "Nothing from db-0-0", "db-1-0  Primary"])?;
    mentions(&answers?, &["shard 1, pod db-1-0: PONG", "failed on 1 of 2 shards"])
}

fn a_report_leaves_out_a_cluster_with_a_longer_name(world: &World) -> Result<()> {
    for name in ["db", "db-cache"] {
        world.create(name, json!({"shards": 1, "replicas": 0}))?.ready()?;
    }
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("report.tar.gz").display().to_string();
    world.plugin(&["report", "db", "-o", &path], "")?;
    let events = run(Command::new("tar").args(["-xzOf", &path, "db-report/events.json"]), "")?;
    mentions(&events, &["\"ValkeyCluster\"", "\"StatefulSet\"", "\"db-0-0\""])?;
    ensure!(!events.contains("db-cache"), "{events}");
    Ok(())
}

fn status_says_when_no_operator_runs(world: &World) -> Result<()> {
    world.create("db", json!({"shards": 1, "replicas": 0}))?.ready()?;
    mentions(&world.plugin(&["status"], "")?, &["Ready (Healthy)", "Last backup: none"])?;
    world.stop_operator()?;
    eventually(|| {
        let page = refusal(world.plugin(&["status"], ""))?;
        mentions(&page, &["exit status: 3", "NO OPERATOR IS UPDATING", "Last known (Healthy)"])
    })
}

fn old_agents_are_named_and_updated(world: &World) -> Result<()> {
    let update = |flags: &[&str]| world.plugin(&[&["update-agents"], flags].concat(), "");
    let (db, held) =
        (world.create("db", json!({"shards": 1}))?, world.create("held", json!({"shards": 1}))?);
    db.ready().and(held.ready())?;
    held.patch(json!({"paused": true}))?;
    let (pods, held_pods) = (db.pod_uids()?, held.pod_uids()?);

    // Another name for the same image, which the nodes have.
    let image = format!("docker.io/library/{}", db.status()?.agent_images.concat());
    world.run_operator_with(json!({"env": [{"name": "AGENT_IMAGE", "value": image}]}))?;
    eventually(|| {
        mentions(&update(&["--dry-run"])?, &["db: would be restarted", "held: would be skipped"])
    })?;
    mentions(&world.plugin(&["doctor", "db"], "")?, &["db has old agents in 2 pods"])?;
    mentions(&update(&["-A", "-l", "no=such"])?, &["0 of 0"])?;
    assert_eq!(db.pod_uids()?, pods);

    mentions(&update(&["--timeout=150"])?, &["it is paused", "1 updated, 1 skipped."])?;
    assert_eq!((db.status()?.agent_images, held.pod_uids()?), (vec![image], held_pods));
    db.has_replaced(&pods)
}
