//! What Valkey's own elections do, where `docs/internals/failover.md` rests a known limit on it.
#![cfg(test)]

use std::time::Duration;

use anyhow::Result;
use futures::future::try_join_all;
use valkey_operator_client::{Access, Node};
use valkey_operator_test_servers::{BUS_PORT, PORT, Server, Subnet, with_each_version};
use valkey_topology::{Liveness, NodeView, Operation};

const TIMEOUT: Duration = Duration::from_secs(60);
const NO_FAILOVER: &str = "cluster-replica-no-failover";

async fn until(node: &Node, holds: impl Fn(&NodeView) -> bool) -> Result<()> {
    let poll = async {
        while !holds(&node.observe().await?) {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        Ok(())
    };
    tokio::time::timeout(TIMEOUT, poll).await?
}

/// The long node timeout only widens the window, so that no race decides the test.
#[test]
#[ignore = "needs valkey-server: run `cargo xtask test`"]
fn primaries_vote_out_one_that_they_hear_again_and_that_takes_writes() -> Result<()> {
    with_each_version(|program| {
        tokio::runtime::Runtime::new()?.block_on(async {
            let (subnet, mut servers, mut nodes) = (Subnet::unused(), Vec::new(), Vec::new());
            for (number, slots) in (0..).zip(["0-16381", "16382", "16383", ""]) {
                let mut server = Server::new(program)?;
                let address = server.start(
                    subnet.host(number),
                    &format!("cluster-node-timeout 5000\n{NO_FAILOVER} yes"),
                )?;
                let node = Node::connect(address, &Access::default(), TIMEOUT).await?;
                node.run(&Operation::SetEpoch(u64::from(number) + 1)).await?;
                if !slots.is_empty() {
                    node.run(&Operation::AddSlots(slots.parse()?)).await?;
                }
                for earlier in 0..number {
                    node.run(&Operation::Meet {
                        ip: subnet.host(earlier),
                        port: PORT,
                        bus_port: BUS_PORT,
                    })
                    .await?;
                }
                servers.push(server);
                nodes.push(node);
            }
            try_join_all(nodes.iter().map(|node| {
                until(node, |view| view.nodes.covers_all_slots() && view.info.cluster_ok)
            }))
            .await?;
            let (primary, others, replica) = (&nodes[0], &nodes[1..], &nodes[3]);
            let (id, replica_id) = (primary.observe().await?.id(), replica.observe().await?.id());
            replica.run(&Operation::Replicate(id)).await?;
            until(replica, |view| view.info.is_linked_replica()).await?;
            try_join_all(nodes.iter().map(|node| {
                until(node, |view| {
                    view.nodes.get(replica_id).is_some_and(|entry| entry.follows() == Some(id))
                })
            }))
            .await?;

            servers[0].signal("STOP")?;
            let is_marked = |view: &NodeView| {
                view.nodes.get(id).is_some_and(|entry| entry.liveness == Liveness::Failed)
            };
            try_join_all(others.iter().map(|node| until(node, is_marked))).await?;
            let back_at = replica.observe().await?.info.clock_ms;
            servers[0].signal("CONT")?;
            let is_heard = |view: &NodeView| {
                view.nodes.get(id).is_some_and(|entry| entry.answered_ms >= back_at)
            };
            try_join_all(others.iter().map(|node| until(node, is_heard))).await?;
            assert_eq!(primary.call("SET", ["key", "1"]).await?, "OK");

            replica.configure(&[(NO_FAILOVER, "no")]).await?;
            until(replica, NodeView::owns_slots).await
        })
    })
}
