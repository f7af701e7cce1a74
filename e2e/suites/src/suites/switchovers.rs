//! What clients see of a planned change.

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::replication::replication;
use crate::VALKEY_IMAGES;
use crate::harness::{Cluster, World, eventually, mentions, throughout};

crate::runner::cases! {
    shared: [
        no_error_in_replication_mode,
        no_error_in_replication_mode_on_8_0,
        no_error_in_a_single_shard,
        no_error_among_three_shards_on_8_0,
    ],
    alone: [no_error_while_kube_proxy_lags, a_policy_for_the_last_release_still_lets_it_happen, a_replica_without_a_primary_sends_its_readers_away],
}

/// Runs `valkey-cli` again whenever it ends, and keeps what it prints.
fn start_client(cluster: &Cluster, arguments: &str) -> Result<()> {
    let script =
        format!("while :; do valkey-cli {arguments} >> /tmp/replies 2>&1 || sleep 0.1; done");
    let password = json!({"name": "REDISCLI_AUTH", "value": cluster.password()?});
    let container = json!({
        "name": "client", "image": VALKEY_IMAGES[2], "command": ["sh", "-c", script], "env": [password],
        "volumeMounts": [{"name": "replies", "mountPath": "/tmp"}],
    });
    cluster.world.start_pod("client", container, json!([{"name": "replies", "emptyDir": {}}]))
}

fn replies(world: &World) -> Result<String> {
    world.kubectl(&["exec", "client", "--", "cat", "/tmp/replies"])
}

fn met_no_error(world: &World) -> Result<()> {
    let replies = replies(world)?;
    let is_about_connection = |line: &str| {
        ["Error: ", "Could not connect", "I/O error"].iter().any(|words| line.starts_with(words))
    };
    let errors: Vec<_> =
        replies.lines().filter(|line| !line.is_empty() && !is_about_connection(line)).collect();
    ensure!(errors.is_empty(), "a blocked client got {errors:?}");
    Ok(())
}

fn await_blocked_client(cluster: &Cluster) -> Result<()> {
    eventually(|| {
        mentions(&cluster.cli(&cluster.primary(0)?, &["client", "list"])?, &["cmd=brpop"])
    })
}

fn no_error(world: &World, spec: Value) -> Result<()> {
    let (cluster, writer) = world.busy_cluster(spec)?;
    start_client(
        &cluster,
        &format!(
            "-c -h {} brpop {} 0",
            world.field("service/db", ".spec.clusterIP")?,
            cluster.key_in(0)?
        ),
    )?;
    // The second goes back to a member that still forwards its clients.
    for _ in 0..2 {
        await_blocked_client(&cluster)?;
        cluster.switch_to(&cluster.replica(0)?)?;
    }
    await_blocked_client(&cluster)?;
    cluster.delete_pods(&[&cluster.primary(0)?])?;
    cluster.whole()?;
    writer.met_no_error()?;
    met_no_error(world)?;
    writer.lost_nothing()
}

fn no_error_in_replication_mode(world: &World) -> Result<()> {
    no_error(world, replication(json!({"replicas": 2})))
}

fn no_error_in_replication_mode_on_8_0(world: &World) -> Result<()> {
    no_error(world, replication(json!({"image": VALKEY_IMAGES[0]})))
}

fn no_error_in_a_single_shard(world: &World) -> Result<()> {
    no_error(world, json!({"shards": 1}))
}

fn no_error_among_three_shards_on_8_0(world: &World) -> Result<()> {
    no_error(world, json!({"shards": 3, "image": VALKEY_IMAGES[0]}))
}

fn no_error_while_kube_proxy_lags(world: &World) -> Result<()> {
    let (cluster, writer) =
        world.busy_cluster(replication(json!({"scheduling": world.on_two_nodes()})))?;
    let (old, service) = (cluster.primary(0)?, world.field("service/db", ".spec.clusterIP")?);
    start_client(&cluster, &format!("--tls --insecure -p 6380 -h {service} brpop queue 0"))?;
    await_blocked_client(&cluster)?;

    // The clients' node hears of no change.
    world.cut_off_api_server(&world.site.nodes[..1], false)?;
    cluster.delete_pods(&[&old])?;
    eventually(|| {
        ensure!(cluster.endpoints("")? != [old.clone()], "the Service has not moved");
        Ok(())
    })?;
    await_blocked_client(&cluster)?;
    throughout(10, || writer.progresses())?;
    ensure!(world.pod(&old)?.metadata.deletion_timestamp.is_some(), "the old primary has gone");
    world.heal()?;

    cluster.whole()?;
    writer.met_no_error()?;
    met_no_error(world)?;
    writer.lost_nothing()
}

fn a_policy_for_the_last_release_still_lets_it_happen(world: &World) -> Result<()> {
    let (cluster, writer) = world.busy_cluster(replication(json!({})))?;
    let pods = format!("{{ {}, {} }}", world.ip_of("db-0-0")?, world.ip_of("db-0-1")?);
    world
        .drop_traffic(&[&format!("ip saddr {pods} ip daddr {pods} tcp dport {{ 6379, 6382 }}")])?;
    cluster.switch_to(&cluster.replica(0)?)?;
    cluster.expect("Warning", "AgentPathBlocked", &["6382"])?;
    writer.lost_nothing()?;

    cluster.kill_server(&cluster.primary(0)?)?;
    cluster.expect_promotion(0, &[valkey_operator_api::PromotionCause::Takeover])?;
    writer.lost_only_last_writes()?;
    world.heal()?;
    cluster.has_no_other_warning()
}

fn a_replica_without_a_primary_sends_its_readers_away(world: &World) -> Result<()> {
    let (cluster, _writer) = world.busy_cluster(replication(json!({})))?;
    let (primary, replica) = (cluster.primary(0)?, cluster.replica(0)?);
    eventually(|| mentions(&cluster.endpoints("-read")?.concat(), &[&replica]))?;
    start_client(&cluster, &format!("-h {} -r -1 -i 0.1 get key", world.ip_of(&replica)?))?;
    eventually(|| mentions(&cluster.cli(&replica, &["client", "list"])?, &["cmd=get"]))?;

    let (from, to) = (world.ip_of(&primary)?, world.ip_of(&replica)?);
    world.drop_traffic(&[&format!("ip saddr {from} ip daddr {to}")])?;
    eventually(|| mentions(&replies(world)?, &["Error: "]))?;
    eventually(|| mentions(&cluster.endpoints("-read")?.concat(), &[&primary]))?;
    assert_eq!(cluster.info(&replica, "master_link_status")?, "up", "it left only with its link");
    world.heal()?;
    cluster.whole()
}
