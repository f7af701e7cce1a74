#![cfg(test)]

#[expect(dead_code, reason = "its main is for `cargo run`")]
#[path = "../examples/reshard.rs"]
mod example;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use futures::future::try_join_all;
use valkey_operator_client::{
    Access, Error, Limits, Node, RunError, copy_functions, move_keys, run_plan,
};
use valkey_operator_test_servers::{BUS_PORT, PORT, Server, Subnet, with_each_version};
use valkey_topology::planner::{self, Closing, Move, Ports};
use valkey_topology::{Cluster, MigrationState, Operation, Plan, Refusal, Slot, SlotSet};

const TIMEOUT: Duration = Duration::from_secs(20);

fn on_each_version(test: impl AsyncFn(&Path) -> Result<()> + Sync) -> Result<()> {
    with_each_version(|program| tokio::runtime::Runtime::new()?.block_on(test(program)))
}

fn login(password: &str) -> Access {
    Access { login: Some(("default".into(), password.into())), tls: None }
}

#[test]
#[ignore = "needs valkey-server: run `cargo xtask test`"]
fn a_late_reply_is_not_taken_for_that_of_the_next_command() -> Result<()> {
    on_each_version(async |program| {
        let mut server = Server::new(program)?;
        let address = server.start(Subnet::unused().host(0), "")?;
        let node = Node::connect(address, &Access::default(), TIMEOUT).await?;
        let other = Node::connect(address, &Access::default(), TIMEOUT).await?;
        other.pause_writes(TIMEOUT).await?;
        let node = node.with_time_limit(Duration::from_millis(100));
        assert_eq!(node.call("FLUSHALL", [""; 0]).await, Err(Error::TimedOut));
        other.resume_writes().await?;
        assert_eq!(node.with_time_limit(TIMEOUT).call("ECHO", ["next"]).await?, "next");
        Ok(())
    })
}

#[test]
#[ignore = "needs valkey-server: run `cargo xtask test`"]
fn a_pipeline_that_a_pause_has_cut_in_two_is_answered_or_closed() -> Result<()> {
    use std::io::{Read, Write};

    const SET: &[u8] = b"*3\r\n$3\r\nSET\r\n$1\r\nk\r\n$5\r\nhello\r\n";
    on_each_version(async |program| {
        let mut server = Server::new(program)?;
        let address = server.start(Subnet::unused().host(0), "cluster-enabled no")?;
        let node = Node::connect(address, &Access::default(), TIMEOUT).await?;
        let await_listing = async |words: &str, is_listed: bool| {
            until(async || Ok(node.call("CLIENT", ["LIST"]).await?.contains(words) == is_listed))
                .await
                .with_context(|| format!("waited in vain for {words}"))
        };
        let (mut client, mut idle) =
            (std::net::TcpStream::connect(address)?, std::net::TcpStream::connect(address)?);
        client.set_read_timeout(Some(TIMEOUT))?;
        let pipeline = SET.repeat(4);
        let (first, rest) = pipeline.split_at(2 * SET.len() - 4);
        node.pause_writes(TIMEOUT).await?;
        client.write_all(first)?;
        await_listing("flags=b", true).await?;
        client.write_all(rest)?;
        await_listing(&format!("tot-net-in={} ", pipeline.len()), true).await?;

        node.disconnect_stuck(Duration::ZERO, |_| false).await?;
        node.resume_writes().await?;
        await_listing("flags=b", false).await?;
        node.disconnect_stuck(Duration::ZERO, |_| false).await?;

        let mut replies = String::new();
        client.take(20).read_to_string(&mut replies)?;
        assert!(replies.starts_with("+OK"), "a client that was only paused has been closed");
        idle.write_all(b"PING\r\n")?;
        idle.read_exact(&mut [0; 7])?;
        Ok(())
    })
}

#[test]
#[ignore = "needs valkey-server: run `cargo xtask test`"]
fn each_kind_of_failure_is_told_apart() -> Result<()> {
    on_each_version(async |program| {
        let (mut server, ip) = (Server::new(program)?, Subnet::unused().host(0));
        let address = SocketAddr::new(ip, PORT);
        assert_eq!(
            Node::connect(address, &login("right"), TIMEOUT).await.err(),
            Some(Error::Refused)
        );

        server.start(ip, "requirepass right")?;
        assert!(matches!(
            Node::connect(address, &login("wrong"), TIMEOUT).await.err(),
            Some(Error::Denied(_))
        ));
        let node = Node::connect(address, &login("right"), TIMEOUT).await?;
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
            Node::connect(servers[0].start(subnet.host(0), "")?, &Access::default(), TIMEOUT)
                .await?;
        let replica =
            Node::connect(servers[1].start(subnet.host(1), "")?, &Access::default(), TIMEOUT)
                .await?;
        for operation in planner::bootstrap(&primary.observe().await?, 1, &SlotSet::all()) {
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
        tokio::time::timeout(3 * TIMEOUT, form).await??;

        replica.set_user("user default on >new ~* &* +@all").await?;
        assert!(replica.observe().await?.info.is_linked_replica());
        assert!(
            Node::connect(SocketAddr::new(subnet.host(1), PORT), &login("old"), TIMEOUT)
                .await
                .is_err()
        );
        Ok(())
    })
}

/// Two primaries that know each other. The first owns every slot.
async fn pair(program: &Path) -> Result<([Server; 2], [Node; 2])> {
    let (subnet, mut servers) = (Subnet::unused(), [Server::new(program)?, Server::new(program)?]);
    let mut connect = async |host: u8| {
        let address = servers[usize::from(host)]
            .start(subnet.host(host), "requirepass right\nprimaryauth right")?;
        anyhow::Ok(Node::connect(address, &login("right"), TIMEOUT).await?)
    };
    let nodes = [connect(0).await?, connect(1).await?];
    nodes[0].run(&Operation::AddSlots(SlotSet::all())).await?;
    nodes[0].run(&Operation::Meet { ip: subnet.host(1), port: PORT, bus_port: BUS_PORT }).await?;
    until(async || {
        let (one, other) = (nodes[0].observe().await?, nodes[1].observe().await?);
        Ok(one.hears(&other)
            && other.agrees_on(&one)
            && one.info.cluster_ok
            && other.info.cluster_ok)
    })
    .await?;
    Ok((servers, nodes))
}

async fn until(holds: impl AsyncFn() -> Result<bool>) -> Result<()> {
    let poll = async {
        while !holds().await? {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        Ok(())
    };
    tokio::time::timeout(TIMEOUT, poll).await?
}

/// Keys that are not UTF-8, all in the slot of `{a}`.
const FILL: &str = "for n = 1, 250 do redis.call('set', '{a}\\255' .. n, n) end return 0";
const LIBRARY: &str = "#!lua name=tools\nredis.register_function('seven', function() return 7 end)";

#[test]
#[ignore = "needs valkey-server: run `cargo xtask test`"]
fn an_interrupted_key_by_key_move_is_found_and_finished() -> Result<()> {
    on_each_version(async |program| {
        let (_servers, [source, target]) = pair(program).await?;
        source.call("EVAL", [FILL, "1", "{a}"]).await?;
        source.call("FUNCTION", ["LOAD", LIBRARY]).await?;
        copy_functions(&source, &target).await?;
        assert_eq!(target.call("FCALL", ["seven", "0"]).await?, "7");

        let slots: SlotSet = [Slot::of_key(b"a")].into_iter().collect();
        let hurried = Limits { budget: Duration::ZERO, stall: TIMEOUT };
        assert_eq!(move_keys(&source, &target, &slots, hurried).await?, SlotSet::default());
        let (from, to) = (source.observe().await?, target.observe().await?);
        assert_eq!((from.info.keys, to.info.keys, to.owns_slots()), (150, 100, true));
        let rest = Move { from: from.id(), to: to.id(), slots: slots.clone() };
        assert_eq!(planner::close_open_slots(&[&from, &to]), [Closing::Finish(rest)]);

        let wider = slots.union(&"0-99".parse()?);
        assert_eq!(
            move_keys(&source, &target, &wider, Limits { budget: TIMEOUT, ..hurried }).await?,
            wider
        );
        let (from, to) = (source.observe().await?, target.observe().await?);
        assert_eq!((from.info.keys, to.info.keys, &to.myself().slots), (0, 250, &wider));
        assert_eq!(planner::close_open_slots(&[&from, &to]), []);
        Ok(())
    })
}

#[test]
#[ignore = "needs valkey-server: run `cargo xtask test`"]
fn an_atomic_move_tells_how_it_ended() -> Result<()> {
    on_each_version(async |program| {
        let (_servers, [source, target]) = pair(program).await?;
        source.call("EVAL", [FILL, "1", "{a}"]).await?;
        let (slots, to) = ("5-9 15000-16000".parse::<SlotSet>()?, target.observe().await?);
        let migrate = Operation::Migrate { slots: slots.clone(), to: to.id() };
        if !to.info.version.migrates_atomically() {
            assert!(matches!(source.run(&migrate).await, Err(Error::Server(_))));
            assert_eq!(source.observe_with_migrations().await?.migrations, []);
            return Ok(());
        }
        let attempt = async || {
            source.run(&migrate).await?;
            until(async || Ok(!source.observe_with_migrations().await?.is_moving_slots())).await?;
            anyhow::Ok(target.observe_with_migrations().await?)
        };
        target.configure(&[("maxmemory", "1")]).await?;
        let refused = attempt().await?;
        assert!(
            refused.migrations[0].failure().is_some_and(|why| why.contains("OOM")),
            "{:?}",
            refused.migrations
        );

        target.configure(&[("maxmemory", "0")]).await?;
        let taken = attempt().await?;
        assert_eq!((taken.info.keys, &taken.myself().slots), (250, &slots));
        let job = &source.observe_with_migrations().await?.migrations[0];
        assert_eq!(
            (&job.state, job.outgoing, job.target, &job.slots),
            (&MigrationState::Succeeded, true, Some(to.id()), &slots)
        );
        Ok(())
    })
}

#[test]
#[ignore = "needs valkey-server: run `cargo xtask test`"]
fn the_example_creates_and_reshards_servers_that_share_an_ip() -> Result<()> {
    on_each_version(example::reshard)
}

#[test]
#[ignore = "needs valkey-server: run `cargo xtask test`"]
fn a_move_into_a_full_shard_says_why_it_failed_and_can_be_retried() -> Result<()> {
    on_each_version(async |program| {
        let (_servers, [source, target]) = pair(program).await?;
        source.call("EVAL", [FILL, "1", "{a}"]).await?;
        let (from, to) = (source.observe().await?.id(), target.observe().await?.id());
        let nodes = BTreeMap::from([(from, source), (to, target)]);
        let weights = BTreeMap::from([(from, 15), (to, 1)]);
        let limits = Limits { budget: TIMEOUT, stall: TIMEOUT };
        let round = async |retried: Option<&str>| {
            let views = try_join_all(nodes.values().map(Node::observe_with_migrations)).await?;
            let plan = Cluster::new(&views).retrying(retried).rebalance(&weights)?;
            run_plan(&plan, &nodes, limits).await?;
            Ok(plan == Plan::Done)
        };
        // A full target would refuse the functions, were it new.
        move_keys(&nodes[&from], &nodes[&to], &"16383".parse()?, limits).await?;
        nodes[&to].configure(&[("maxmemory", "1")]).await?;
        let error = until(async || round(None).await).await.unwrap_err();
        assert!(error.to_string().contains("OOM"), "{error}");
        let job = match error.downcast_ref() {
            Some(Refusal::MigrationFailed(failed)) => Some(failed.job.as_str()),
            _ => None,
        };
        let is_atomic = nodes[&to].observe().await?.info.version.migrates_atomically();
        assert_eq!((job.is_some(), error.is::<RunError>()), (is_atomic, !is_atomic));

        nodes[&to].configure(&[("maxmemory", "0")]).await?;
        until(async || round(job).await).await?;
        let taker = nodes[&to].observe().await?;
        assert_eq!((taker.info.keys, taker.myself().slots.len()), (250, 1024));
        Ok(())
    })
}

#[test]
#[ignore = "needs valkey-server: run `cargo xtask test`"]
fn a_failed_snapshot_counts_only_while_it_stops_writes() -> Result<()> {
    on_each_version(async |program| {
        let mut server = Server::new(program)?;
        let address = server.start(Subnet::unused().host(0), "save \"\"")?;
        let node = Node::connect(address, &Access::default(), TIMEOUT).await?;
        std::fs::create_dir(server.folder().join("dump.rdb"))?;
        node.call("BGSAVE", [""; 0]).await?;
        let has_failed = async {
            while !node.observe().await?.info.persistence.snapshot_failed {
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
            anyhow::Ok(())
        };
        tokio::time::timeout(TIMEOUT, has_failed).await??;
        assert!(!node.observe().await?.info.persistence.failing);
        node.configure(&[("save", "3600 1")]).await?;
        assert!(node.observe().await?.info.persistence.failing);
        Ok(())
    })
}
