//! The copier as a Job: between clusters of this operator, so that both sides can be harmed.

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use valkey_operator_api::FollowState;

use super::follow::has_caught_up;
use super::replication::replication;
use crate::harness::{Cluster, World, eventually, mentions, refusal};

crate::runner::cases! {
    shared: [
        a_cluster_follows_another_through_changes_of_both,
        the_mode_changes_over_tls_and_keys_are_not_overwritten_unasked,
        a_write_across_slots_stops_the_copy,
        a_standby_takes_over_from_a_source_that_is_gone,
    ],
    alone: [],
}

fn follow() -> Value {
    json!({"host": "db", "passwordSecret": {"name": "db"}})
}

fn databases() -> Value {
    json!({"cluster-databases": 4})
}

fn cut_over(world: &World, source: &Cluster, copy: &Cluster) -> Result<()> {
    world.kubectl(&["delete", "pod", "writer-db", "--ignore-not-found"])?;
    mentions(
        &world.plugin(&["cutover", &copy.name], "")?,
        &["The two sides agree", "Writes work"],
    )?;
    copy.holds(&source.contents()?)?;
    assert_eq!((copy.count("*")?, copy.status()?.follow), (source.count("*")?, None));
    Ok(())
}

fn a_cluster_follows_another_through_changes_of_both(world: &World) -> Result<()> {
    let (source, writer) = world.busy_cluster(json!({"shards": 2, "config": databases()}))?;
    source.fill("db-0-0", true)?;
    let users = json!([{"name": "app", "preset": "ReadWrite"}]);
    let copy = world.create(
        "copy",
        json!({"shards": 3, "config": databases(), "users": users, "follow": follow()}),
    )?;
    has_caught_up(&copy)?;
    world.plugin(&["doctor", "copy"], "")?;
    let (primary, key) = (copy.primary(0)?, copy.key_in(0)?);
    mentions(&refusal(copy.cli(&primary, &["set", &key, "1"]))?, &["NOPERM"])?;
    mentions(&refusal(copy.cli_as("app", &primary, &["set", &key, "1"]))?, &["NOPERM"])?;
    copy.cli_as("app", &primary, &["get", &key])?;

    let streamed = |log: &str| log.matches("is_continued=true").count();
    world.kubectl(&["delete", "pod", "--selector=job-name=copy-copy"])?;
    eventually(|| {
        ensure!(
            streamed(&world.kubectl(&["logs", "job/copy-copy"])?) == 2,
            "it has not resumed both shards"
        );
        Ok(())
    })?;
    source.kill_server(&source.primary(0)?)?;
    copy.kill_server(&copy.primary(1)?)?;
    writer.progresses()?;
    source.whole()?;
    source.scale(1)?;
    source.whole()?;
    has_caught_up(&copy)?;

    cut_over(world, &source, &copy)?;
    copy.has_setting("import-mode", "no")?;
    assert!(!copy.cli(&copy.primary(0)?, &["function", "list"])?.contains("checkpoint"));
    assert_eq!(world.kubectl(&["get", "jobs", "-o", "name"])?, "");
    let shown =
        world.kubectl(&["get", "vkc,events,pods", "-o", "yaml"])? + &world.operator_log()?;
    assert!(!shown.contains(&source.password()?));
    copy.writer()?.lost_nothing()
}

fn the_mode_changes_over_tls_and_keys_are_not_overwritten_unasked(world: &World) -> Result<()> {
    let spec = json!({"shards": 2, "replicas": 0, "config": databases(), "tls": {}});
    let source = world.create("db", spec)?;
    let copy = world.create("copy", replication(json!({"networkPolicy": {}})))?;
    source.ready()?;
    copy.ready()?;
    source.cli(&source.primary(0)?, &["set", &source.key_in(0)?, "theirs"])?;
    copy.cli(&copy.primary(0)?, &["set", "ours", "1"])?;
    copy.patch(json!({"follow": {"host": "db", "port": 6380, "passwordSecret": {"name": "db"}, "tlsSecret": "db"}}))?;
    copy.expect("Stalled", "ChangeHeld", &["would replace the keys", "accept-loss=0"])?;
    assert_eq!(copy.cli(&copy.primary(0)?, &["incr", "ours"])?, "2");

    copy.request("accept-loss", "0")?;
    has_caught_up(&copy)?;
    copy.switch_to(&copy.replica(0)?)?;
    source.cli(&source.primary(1)?, &["set", &source.key_in(1)?, "later"])?;
    mentions(&world.plugin(&["cutover", "copy"], "")?, &["the copy has all 2 keys"])?;
    assert_eq!(copy.cli(&copy.primary(0)?, &["incr", "ours"])?, "1");
    Ok(())
}

fn a_write_across_slots_stops_the_copy(world: &World) -> Result<()> {
    let source = world.create("db", replication(json!({"replicas": 0})))?;
    source.ready()?;
    source.fill("db-0-0", true)?;
    let copy = world.create("copy", json!({"shards": 2, "replicas": 0, "follow": follow()}))?;
    copy.expect("Stalled", "SourceUnusable", &["database 3", "cluster-databases set to 4"])?;
    assert_eq!(copy.condition("Available")?.reason, "Copying");
    copy.patch(json!({"config": databases()}))?;
    has_caught_up(&copy)?;

    source.cli("db-0-0", &["mset", "a", "marker-value", "b", "2"])?;
    copy.expect(
        "Stalled",
        "SourceUnusable",
        &["MSET \"a\"", "different slots", "delete Job copy-copy"],
    )?;
    assert_eq!(copy.status()?.follow.map(|it| it.state), Some(FollowState::Stopped));
    mentions(
        &refusal(world.plugin(&["cutover", "copy"], ""))?,
        &["different slots", "still a read-only copy"],
    )?;
    copy.patch(json!({"follow": null}))?;
    copy.expect("Stalled", "ChangeHeld", &["lacks writes"])?;
    copy.patch(json!({"follow": follow()}))?;
    has_caught_up(&copy)?;
    cut_over(world, &source, &copy)
}

fn a_standby_takes_over_from_a_source_that_is_gone(world: &World) -> Result<()> {
    let source = world.create("db", json!({"shards": 1, "replicas": 0, "config": databases()}))?;
    source.ready()?;
    source.fill("db-0-0", true)?;
    let contents = source.contents()?;
    let copy =
        world.create("copy", json!({"shards": 1, "config": databases(), "follow": follow()}))?;
    has_caught_up(&copy)?;

    source.delete_pods(&["db-0-0"])?;
    copy.expect("Stalled", "ChangeHeld", &["keeps its keys", "has 0 keys"])?;
    world.kubectl(&["delete", "vkc/db", "--cascade=foreground"])?;
    copy.patch(json!({"follow": null}))?;
    copy.whole()?;
    copy.holds(&contents)?;
    copy.cli(&copy.primary(0)?, &["set", "new", "1"]).map(drop)
}
