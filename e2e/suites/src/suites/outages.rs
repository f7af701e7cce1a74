//! Replication mode while the operator or the API server is away.

use anyhow::{Result, ensure};
use serde_json::json;
use valkey_operator_api::PromotionCause::{Switchover, Takeover};

use super::replication::replication;
use crate::harness::{Cluster, World, Writer, eventually, mentions, throughout};

crate::runner::cases! {
    shared: [a_paused_cluster_rides_out_its_faults],
    alone: [the_operator_is_stopped, the_api_server_is_away, the_api_server_answers_every_8_seconds],
}

/// After a full sync, Valkey sends no writes until the replica's next acknowledgement, which can take a second.
fn await_stream(cluster: &Cluster, replica: &str) -> Result<()> {
    let synced = cluster.info(replica, "slave_repl_offset")?;
    eventually(|| {
        anyhow::ensure!(cluster.info(replica, "slave_repl_offset")? != synced, "it gets no writes");
        Ok(())
    })
}

/// Returns with the roles swapped twice.
fn ride_out_faults(
    cluster: &Cluster,
    writer: &Writer,
    (primary, replica): (&str, &str),
) -> Result<()> {
    cluster.kill_server(replica)?;
    cluster.await_link(replica)?;
    cluster.kill_container(replica)?;
    cluster.await_link(replica)?;
    cluster.world.recreate(&["pod", replica])?;
    cluster.await_link(replica)?;
    throughout(4, || writer.progresses())?;
    writer.met_no_error()?;
    writer.lost_nothing()?;

    for (old, new) in [(primary, replica), (replica, primary)] {
        cluster.kill_server(old)?;
        writer.progresses()?;
        cluster.await_link(old)?;
        assert_eq!(cluster.info(new, "role")?, "master");
        await_stream(cluster, old)?;
    }
    writer.lost_only_last_writes()
}

fn a_paused_cluster_rides_out_its_faults(world: &World) -> Result<()> {
    let (cluster, writer) = world.busy_cluster(replication(json!({})))?;
    let (primary, replica) = (cluster.primary(0)?, cluster.replica(0)?);
    cluster.patch(json!({"paused": true}))?;
    cluster.expect("Warning", "Paused", &[])?;
    ride_out_faults(&cluster, &writer, (&primary, &replica))?;
    cluster.kill_server(&primary)?;
    eventually(|| mentions(&cluster.primary(0)?, &[&replica]))?;
    cluster.expect("Available", "Serving", &[])?;

    cluster.patch(json!({"paused": false}))?;
    cluster.whole()?;
    assert_eq!(cluster.primary(0)?, replica);
    writer.lost_only_last_writes()
}

fn the_operator_is_stopped(world: &World) -> Result<()> {
    let (cluster, writer) =
        world.busy_cluster(replication(json!({"persistence": {"size": "1Gi"}})))?;
    let (primary, replica) = (cluster.primary(0)?, cluster.replica(0)?);
    world.stop_operator()?;
    ride_out_faults(&cluster, &writer, (&primary, &replica))?;

    // As when its node shuts down: nothing has been deleted.
    let lost = writer.lost()?;
    writer.reset()?;
    cluster.signal_agent(&primary, "TERM")?;
    eventually(|| mentions(&cluster.info(&replica, "role")?, &["master"]))?;
    throughout(8, || writer.progresses())?;
    writer.met_no_error()?;

    world.start_operator()?;
    cluster.whole()?;
    assert_eq!(cluster.primary(0)?, replica);
    assert_eq!(writer.lost()?, lost);

    cluster.signal_agent(&replica, "TERM")?;
    assert!(!cluster.expect_promotion(0, &[Switchover])?.writes_may_be_lost);
    cluster.whole()
}

fn operator_runs(world: &World) -> Result<String> {
    world.in_operator_namespace(&["get", "pods", "-o", "jsonpath={..uid} {..restartCount}"])
}

fn the_api_server_is_away(world: &World) -> Result<()> {
    let (cluster, writer) = world.busy_cluster(replication(json!({"replicas": 2})))?;
    let (old, leader) = (cluster.primary(0)?, world.leader()?);
    let (before, kill) = (operator_runs(world)?, cluster.prepare_to_kill_server(&old)?);

    world.cut_off_api_server(&world.site.nodes, true)?;
    // Longer than the operator's lease lasts.
    throughout(16, || writer.progresses())?;
    kill()?;
    throughout(8, || writer.progresses())?;
    world.heal()?;

    assert_eq!(cluster.expect_promotion(0, &[Takeover])?.previous, old);
    cluster.whole()?;
    ensure!(operator_runs(world)? == before, "an operator has exited");
    mentions(&world.in_operator_namespace(&["logs", &leader])?, &["standing by"])?;
    writer.lost_only_last_writes()
}

fn the_api_server_answers_every_8_seconds(world: &World) -> Result<()> {
    let (cluster, writer) = world.busy_cluster(replication(json!({})))?;
    let (replica, before) = (cluster.replica(0)?, operator_runs(world)?);
    for _ in 0..4 {
        let kill = cluster.prepare_to_kill_server(&replica)?;
        world.cut_off_api_server(&world.site.nodes, true)?;
        kill()?;
        throughout(8, || writer.progresses())?;
        world.heal()?;
    }
    cluster.whole()?;
    ensure!(operator_runs(world)? == before, "an operator has exited");
    writer.met_no_error()?;
    writer.lost_nothing()
}
