#![cfg(test)]

use std::net::SocketAddr;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use valkey_operator_client::{Access, Error, Node};
use valkey_operator_test_servers::{BUS_PORT, PORT, Server, Subnet, with_each_version};
use valkey_topology::planner::{self, Ports};
use valkey_topology::{Operation, SlotSet};

const PATIENCE: Duration = Duration::from_secs(20);

fn on_each_version(test: impl AsyncFn(&Path) -> Result<()> + Sync) -> Result<()> {
    with_each_version(|program| tokio::runtime::Runtime::new()?.block_on(test(program)))
}

fn login(password: &str) -> Access {
    Access { login: Some(("default".into(), password.into())), tls: None }
}

#[test]
#[ignore = "needs valkey-server: run `cargo xtask test`"]
fn each_kind_of_failure_is_told_apart() -> Result<()> {
    on_each_version(async |program| {
        let (mut server, ip) = (Server::new(program)?, Subnet::unused().host(0));
        let address = SocketAddr::new(ip, PORT);
        assert_eq!(
            Node::connect(address, &login("right"), PATIENCE).await.err(),
            Some(Error::Refused)
        );

        server.start(ip, "requirepass right")?;
        assert!(matches!(
            Node::connect(address, &login("wrong"), PATIENCE).await.err(),
            Some(Error::Denied(_))
        ));
        let node = Node::connect(address, &login("right"), PATIENCE).await?;
        node.run(&Operation::AddSlots(SlotSet::all())).await?;
        let refusal = node.run(&Operation::AddSlots(SlotSet::all())).await;
        assert_eq!(refusal, Err(Error::Server("ERR Slot 0 is already busy".into())));
        assert!(node.observe().await?.owns_slots());

        server.kill();
        assert!(matches!(node.observe().await, Err(Error::Transport(_))));

        let mute = std::net::TcpListener::bind((ip, 0))?;
        assert_eq!(
            Node::connect(mute.local_addr()?, &login("right"), Duration::from_millis(200))
                .await
                .err(),
            Some(Error::TimedOut)
        );
        Ok(())
    })
}

#[test]
#[ignore = "needs valkey-server: run `cargo xtask test`"]
fn the_planners_form_a_shard_whose_replica_survives_a_change_of_users() -> Result<()> {
    on_each_version(async |program| {
        let (subnet, mut servers) =
            (Subnet::unused(), [Server::new(program)?, Server::new(program)?]);
        let primary =
            Node::connect(servers[0].start(subnet.host(0), "")?, &Access::default(), PATIENCE)
                .await?;
        let replica =
            Node::connect(servers[1].start(subnet.host(1), "")?, &Access::default(), PATIENCE)
                .await?;
        for operation in planner::found(&primary.observe().await?, 1, &SlotSet::all()) {
            primary.run(&operation).await?;
        }
        let form = async {
            loop {
                let (source, copy) = (primary.observe().await?, replica.observe().await?);
                if copy.info.is_linked_replica() && source.info.prompt_replicas == 1 {
                    return anyhow::Ok(());
                }
                for (view, meeting) in planner::meet(
                    &[&source, &copy],
                    Ports { client: PORT, bus: BUS_PORT },
                    |_, _| true,
                ) {
                    if view.ip == source.ip { &primary } else { &replica }.run(&meeting).await?;
                }
                if let Some(operation) = planner::replicate(&copy, &source) {
                    replica.run(&operation).await?;
                }
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
        };
        tokio::time::timeout(3 * PATIENCE, form).await??;

        replica.set_user("user default on >new ~* &* +@all").await?;
        assert!(replica.observe().await?.info.is_linked_replica());
        assert!(
            Node::connect(SocketAddr::new(subnet.host(1), PORT), &login("old"), PATIENCE)
                .await
                .is_err()
        );
        Ok(())
    })
}
