//! Servers that are busy, stuck or out of connections, and agents that stall.

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use valkey_operator_api::PromotionCause::Takeover;

use super::replication::replication;
use crate::VALKEY_IMAGES;
use crate::harness::{World, eventually, mentions, refusal, throughout};

crate::runner::cases! {
    shared: [
        a_stuck_primary_among_three_shards,
        a_stuck_primary_in_replication_mode,
        the_only_copy_is_not_killed,
        a_server_that_is_out_of_connections,
    ],
    // A script takes a whole processor.
    alone: [
        a_long_script_among_three_shards,
        a_long_script_among_three_shards_on_8_0,
        a_long_script_in_replication_mode,
        a_stalled_agent_leaves_no_fence_open,
    ],
}

const SCRIPT: &str = "local began = redis.call('time')[1] while redis.call('time')[1] - began < tonumber(ARGV[1]) do end return redis.call('set', KEYS[1], 'done')";

fn long_script(world: &World, spec: Value) -> Result<()> {
    let (cluster, writer) = world.busy_cluster(spec)?;
    let (primary, key, promotions) =
        (cluster.primary(0)?, cluster.key_in(0)?, cluster.status()?.promotions);
    // From 5 s on, the server answers that it is busy.
    for seconds in ["5", "9"] {
        cluster.cli(&primary, &["del", &key])?;
        assert_eq!(cluster.cli(&primary, &["eval", SCRIPT, "1", &key, seconds])?, "OK");
        throughout(5, || mentions(&cluster.info(&primary, "role")?, &["master"]))?;
        cluster.whole()?;
        assert_eq!(cluster.cli(&primary, &["get", &key])?, "done");
    }
    assert_eq!(cluster.status()?.promotions, promotions);
    writer.lost_nothing()
}

fn a_long_script_among_three_shards(world: &World) -> Result<()> {
    long_script(world, json!({"shards": 3}))
}

fn a_long_script_among_three_shards_on_8_0(world: &World) -> Result<()> {
    long_script(world, json!({"shards": 3, "image": VALKEY_IMAGES[0]}))
}

fn a_long_script_in_replication_mode(world: &World) -> Result<()> {
    long_script(world, replication(json!({})))
}

fn a_stuck_primary_among_three_shards(world: &World) -> Result<()> {
    let (cluster, writer) = world.busy_cluster(json!({"shards": 3, "stallTimeoutSeconds": 10}))?;
    let old = cluster.primary(0)?;
    let _never_thawed = cluster.freeze(&old)?;
    cluster.expect("Reconciling", "ServerStalled", &[&old, "kills it after 10s"])?;
    assert_eq!(cluster.expect_promotion(0, &[Takeover])?.previous, old);
    cluster.expect("Warning", "ServerStalled", &[&old, "it answered nothing"])?;
    cluster.whole()?;
    writer.lost_only_last_writes()
}

fn a_stuck_primary_in_replication_mode(world: &World) -> Result<()> {
    let spec = json!({"stallTimeoutSeconds": 6, "config": {"busy-reply-threshold": 1000}});
    let (cluster, writer) = world.busy_cluster(replication(spec))?;
    let old = cluster.primary(0)?;
    mentions(&refusal(cluster.cli(&old, &["eval", SCRIPT, "1", "key", "1000"]))?, &["Error: "])?;
    assert_eq!(cluster.expect_promotion(0, &[Takeover])?.previous, old);
    cluster.expect_event("ServerStalled", &[&old, "a script ran"])?;
    cluster.whole()?;
    writer.lost_only_last_writes()
}

fn the_only_copy_is_not_killed(world: &World) -> Result<()> {
    let (cluster, writer) =
        world.busy_cluster(replication(json!({"replicas": 0, "stallTimeoutSeconds": 5})))?;
    let thaw = cluster.freeze("db-0-0")?;
    cluster.expect("Stalled", "ServerStalled", &["db-0-0", "the only copy"])?;
    thaw()?;
    cluster.whole()?;
    writer.lost_nothing()
}

fn a_stalled_agent_leaves_no_fence_open(world: &World) -> Result<()> {
    let (cluster, writer) = world.busy_cluster(replication(json!({})))?;
    let old = cluster.primary(0)?;
    eventually(|| cluster.has_setting("min-replicas-max-lag", "0"))?;
    cluster.signal_agent(&old, "STOP")?;
    world.isolate(&old)?;
    cluster.expect_promotion(0, &[Takeover])?;
    mentions(&refusal(cluster.cli(&old, &["set", "key", "1"]))?, &["NOREPLICAS"])?;

    cluster.signal_agent(&old, "CONT")?;
    world.heal()?;
    cluster.whole()?;
    writer.lost_only_last_writes()
}

fn a_server_that_is_out_of_connections(world: &World) -> Result<()> {
    let (cluster, writer) =
        world.busy_cluster(replication(json!({"config": {"maxclients": 40}})))?;
    let (primary, replica, promotions) =
        (cluster.primary(0)?, cluster.replica(0)?, cluster.status()?.promotions);
    // The operator loses its connection, and more clients than fit take every place that is free.
    let crowd = format!(
        "export REDISCLI_AUTH={}; for n in $(seq 45); do (while :; do valkey-cli brpop queue 0; sleep 0.5; done) > /dev/null 2>&1 & done; \
         valkey-cli -r 20 -i 0.2 client kill user _operator > /dev/null 2>&1 &",
        cluster.password()?
    );
    cluster.exec(&primary, &["sh", "-c", &crowd])?;
    cluster.expect("Stalled", "TooManyClients", &[&primary, "maxclients of 40"])?;

    cluster.kill_server(&replica)?;
    cluster.await_link(&replica)?;
    eventually(|| {
        mentions(&refusal(cluster.cli(&primary, &["ping"]))?, &["max number of clients"])
    })?;
    ensure!(cluster.condition("Ready")?.status == "False", "it is Ready");

    cluster.patch(json!({"config": {"maxclients": 200}}))?;
    cluster.whole()?;
    cluster.has_setting("maxclients", "200")?;
    assert_eq!(cluster.status()?.promotions, promotions);
    writer.lost_nothing()
}
