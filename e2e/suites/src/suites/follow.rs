//! Moving in from an outside primary.

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use valkey_operator_api::{FollowState, FollowStatus};

use super::replication::replication;
use crate::VALKEY_IMAGES;
use crate::harness::{Cluster, World, eventually, mentions, refusal, throughout};

crate::runner::cases! {
    shared: [
        moving_in_over_tls,
        keys_are_not_overwritten_unasked,
        a_plain_source_with_many_databases,
        a_source_that_restarts_empty_takes_nothing_along,
        a_sentinel_neither_promotes_nor_demotes_the_copy,
    ],
    alone: [],
}

pub fn has_caught_up(copy: &Cluster) -> Result<()> {
    copy.whole()?;
    eventually(|| {
        let found = copy.status()?.follow;
        let has_no_lag =
            |it: &FollowStatus| (it.state, it.lag_bytes) == (FollowState::Streaming, Some(0));
        ensure!(found.as_ref().is_some_and(has_no_lag), "{found:?}");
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
    mentions(&world.plugin(&["cutover", "copy"], "")?, &[&format!("has all {keys} keys")])?;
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

/// A plain server called `old`, whose password is in Secret `old`. Its shell starts it again when it stops.
fn start_source(world: &World, settings: &str) -> Result<()> {
    world.store("old", &json!({"password": "secret"}))?;
    let script = format!(
        "while true; do valkey-server --dir /tmp --save '' --repl-diskless-sync-delay 0 {settings}; done"
    );
    let container = json!({"image": VALKEY_IMAGES[1], "command": ["sh", "-c", script]});
    world.start_server("old", 6379, container, Value::Null)
}

fn at_source(world: &World, command: &[&str]) -> Result<String> {
    let cli = ["exec", "old", "--", "valkey-cli", "-e", "--no-auth-warning", "-a", "secret"];
    world.kubectl(&[&cli, command].concat())
}

fn a_source_that_restarts_empty_takes_nothing_along(world: &World) -> Result<()> {
    start_source(world, "--requirepass secret --user blind on '>secret' +psync +replconf +ping")?;
    at_source(world, &["set", "only", "copy"])?;
    let follow = |name, user: Value| {
        let follow = json!({"host": "old", "username": user, "passwordSecret": {"name": "old"}});
        world.create(name, replication(json!({"follow": follow})))
    };
    let copies = [follow("db", Value::Null)?, follow("blind", "blind".into())?];
    copies.iter().try_for_each(Cluster::whole)?;
    // A link that merely breaks is taken up again.
    at_source(world, &["client", "kill", "type", "replica"])?;
    at_source(world, &["set", "second", "key"])?;
    let holds = |copy: &Cluster, count| {
        copy.pod_names()?
            .iter()
            .try_for_each(|pod| mentions(&copy.cli(pod, &["dbsize"])?, &[count]))
    };
    copies.iter().try_for_each(|copy| eventually(|| holds(copy, "2")))?;

    at_source(world, &["shutdown", "nosave"])?;
    for copy in &copies {
        copy.expect("Stalled", "ChangeHeld", &["keeps its keys", "accept-loss=0"])?;
        throughout(3, || holds(copy, "2"))?;
    }
    let [kept, given_up] = copies;
    kept.kill_server(&kept.primary(0)?)?;
    eventually(|| mentions(&kept.info(&kept.primary(0)?, "db0")?, &["keys=2"]))?;
    throughout(5, || holds_somewhere(&kept))?;
    kept.patch(json!({"follow": null}))?;
    kept.whole()?;
    holds(&kept, "2")?;
    given_up.request("accept-loss", "0")?;
    eventually(|| holds(&given_up, "0"))
}

fn holds_somewhere(copy: &Cluster) -> Result<()> {
    let has_key = |pod: &String| copy.cli(pod, &["get", "only"]).is_ok_and(|value| value == "copy");
    ensure!(copy.pod_names()?.iter().any(has_key), "no pod has the key");
    Ok(())
}

fn a_sentinel_neither_promotes_nor_demotes_the_copy(world: &World) -> Result<()> {
    start_source(world, "--requirepass secret")?;
    let config = format!(
        "sentinel monitor group {} 6379 1\nsentinel auth-pass group secret\nsentinel failover-timeout group 2000\nprotected-mode no",
        world.ip_of("old")?
    );
    let password = json!({"name": "old"});
    let spec = json!({"auth": {"passwordSecret": password}, "follow": {"host": "old", "passwordSecret": password}});
    let copy = world.create("db", replication(spec))?;
    has_caught_up(&copy)?;
    let script = format!("echo '{config}' >/tmp/conf; exec valkey-server /tmp/conf --sentinel");
    let container = json!({"image": VALKEY_IMAGES[1], "command": ["sh", "-c", script]});
    world.start_server("sentinel", 26379, container, Value::Null)?;
    let sentinel = |verb| {
        world.kubectl(&[
            "exec",
            "sentinel",
            "--",
            "valkey-cli",
            "-p",
            "26379",
            "sentinel",
            verb,
            "group",
        ])
    };
    let primary = copy.primary(0)?;
    let address = world.ip_of(&primary)?;
    eventually(|| mentions(&sentinel("replicas")?, &[&address]))?;
    throughout(3, || mentions(&sentinel("failover")?, &["NOGOODSLAVE"]))?;

    copy.patch(json!({"follow": null}))?;
    copy.whole()?;
    // Sentinel asks every 10 s, and then waits for 8 s.
    throughout(25, || copy.cli(&primary, &["incr", "writes"]).map(drop))
}
