//! Moving in from an outside primary.

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use valkey_operator_api::{FollowState, FollowStatus};

use super::replication::replication;
use crate::VALKEY_IMAGES;
use crate::harness::{Cluster, World, eventually, mentions, refusal, throughout};

crate::runner::cases! {
    shared: [moving_in_over_tls, keys_are_not_overwritten_unasked, a_plain_source_with_many_databases],
    alone: [],
}

fn has_caught_up(copy: &Cluster) -> Result<()> {
    copy.whole()?;
    eventually(|| {
        let found = copy.status()?.follow;
        ensure!(
            found == Some(FollowStatus { state: FollowState::Streaming, lag_bytes: Some(0) }),
            "{found:?}"
        );
        Ok(())
    })
}

fn moving_in_over_tls(world: &World) -> Result<()> {
    let (source, writer) =
        world.busy_cluster(replication(json!({"replicas": 0, "image": VALKEY_IMAGES[0]})))?;
    let follow = json!({"host": "nowhere.invalid", "port": 6380, "passwordSecret": {"name": "old"}, "tlsSecret": "db"});
    let copy = world.create("copy", replication(json!({"follow": follow})))?;
    copy.expect("Stalled", "SourceUnusable", &["Secret old", "does not exist"])?;
    world.kubectl(&[
        "create",
        "secret",
        "generic",
        "old",
        "--from-literal=password=marker-of-a-wrong-one",
    ])?;
    copy.expect("Stalled", "SourceUnusable", &["nowhere.invalid:6380", "does not resolve"])?;
    copy.patch(json!({"follow": {"host": world.secret("db", "host")?}}))?;
    copy.expect("Stalled", "SourceUnusable", &["WRONGPASS"])?;
    copy.patch(json!({"follow": {"passwordSecret": {"name": "db"}}}))?;
    has_caught_up(&copy)?;
    mentions(&copy.condition("Available")?.message, &["read-only copy"])?;
    mentions(&refusal(copy.cli(&copy.primary(0)?, &["set", "key", "1"]))?, &["READONLY"])?;
    let shown = world.kubectl(&["get", "vkc,events,pods", "-o", "yaml"])?
        + &world.operator_log()?
        + &world.kubectl(&["logs", &copy.selector(), "--tail=-1"])?;
    assert!(!shown.contains("marker-of") && !shown.contains(&source.password()?));

    let pods = copy.pod_uids()?;
    copy.request("restart", "all")?;
    eventually(|| copy.has_replaced(&pods))?;
    has_caught_up(&copy)?;
    copy.kill_server(&copy.primary(0)?)?;
    writer.progresses()?;

    world.kubectl(&["delete", "pod", "writer-db"])?;
    let keys = source.cli("db-0-0", &["dbsize"])?;
    eventually(|| mentions(&copy.cli(&copy.primary(0)?, &["dbsize"])?, &[&keys]))?;
    copy.patch(json!({"follow": null}))?;
    copy.whole()?;
    assert_eq!((copy.cli(&copy.replica(0)?, &["dbsize"])?, copy.status()?.follow), (keys, None));
    let writer = copy.writer()?;
    copy.switch_to(&copy.replica(0)?)?;
    writer.lost_nothing()
}

fn keys_are_not_overwritten_unasked(world: &World) -> Result<()> {
    let source =
        world.create("old", replication(json!({"replicas": 0, "auth": {"anonymous": true}})))?;
    let (cluster, writer) = world.busy_cluster(replication(json!({})))?;
    source.ready()?;
    source.cli("old-0-0", &["set", "theirs", "1"])?;
    cluster.patch(json!({"follow": {"host": "old"}}))?;
    cluster.expect(
        "Stalled",
        "ChangeHeld",
        &["old:6379", "would replace the keys", "accept-loss=0"],
    )?;
    assert_eq!(cluster.status()?.follow.map(|follow| follow.state), Some(FollowState::Held));
    cluster.kill_server(&cluster.primary(0)?)?;
    writer.lost_only_last_writes()?;

    cluster.request("accept-loss", "0")?;
    has_caught_up(&cluster)?;
    assert_eq!(cluster.cli(&cluster.replica(0)?, &["keys", "*"])?, "theirs");

    // Another name may be another server.
    cluster.patch(json!({"follow": {"host": "old-read"}}))?;
    cluster.expect("Stalled", "ChangeHeld", &["old-read:6379"])
}

fn a_plain_source_with_many_databases(world: &World) -> Result<()> {
    let copy = world.create("db", replication(json!({"follow": {"host": "db-read"}})))?;
    copy.expect("Stalled", "SourceUnusable", &["this cluster itself"])?;
    world.store("old", &json!({"password": "secret"}))?;
    let follow = json!({"host": "old", "port": 7000, "username": "copier", "passwordSecret": {"name": "old"}});
    copy.patch(json!({"follow": follow}))?;
    copy.expect("Stalled", "SourceUnusable", &["old:7000", "does not resolve"])?;
    copy.patch(json!({"follow": null}))?;
    copy.expect("Stalled", "ChangeHeld", &["before pod", "had a copy"])?;

    let command = "valkey-server --port 7000 --dir /tmp --protected-mode no --databases 32 --user copier on >secret +psync +replconf +ping +info";
    world.start_server(
        "old",
        7000,
        json!({"image": VALKEY_IMAGES[1], "command": Vec::from_iter(command.split(' '))}),
        Value::Null,
    )?;
    let at_source = |command: &[&str]| {
        world.kubectl(&[&["exec", "old", "--", "valkey-cli", "-e", "-p", "7000"], command].concat())
    };
    copy.patch(json!({"follow": follow}))?;
    has_caught_up(&copy)?;
    at_source(&["-n", "20", "set", "far", "1"])?;
    copy.expect("Stalled", "SourceUnusable", &["database 20", "databases: 21"])?;
    let pods = copy.pod_uids()?;
    copy.patch(json!({"config": {"databases": 32}}))?;
    eventually(|| copy.has_replaced(&pods))?;
    copy.expect("Stalled", "ChangeHeld", &["would replace the keys"])?;
    copy.request("accept-loss", "0")?;
    has_caught_up(&copy)?;
    assert_eq!(copy.cli(&copy.replica(0)?, &["-n", "20", "get", "far"])?, "1");
    assert_eq!(copy.cli(&copy.replica(0)?, &["dbsize"])?, "0");

    // No replica could sync while the source is away, so none is replaced.
    world.kubectl(&["delete", "pod", "old"])?;
    copy.expect("Stalled", "SourceUnusable", &[])?;
    let pods = copy.pod_uids()?;
    copy.request("restart", "all")?;
    throughout(4, || mentions(&copy.pod_uids()?, &[&pods]))?;
    copy.patch(json!({"follow": null}))?;
    copy.whole()?;
    assert_eq!(copy.cli(&copy.primary(0)?, &["-n", "20", "incr", "far"])?, "2");
    assert!(copy.status()?.promotions.iter().all(|promotion| !promotion.writes_may_be_lost));
    Ok(())
}
