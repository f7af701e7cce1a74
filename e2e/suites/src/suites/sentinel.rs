//! The Sentinel endpoint, as `valkey-cli` sees it. The suite `clients` has the libraries.

use anyhow::{Context, Result, ensure};
use serde_json::json;

use crate::harness::{Cluster, World, eventually, mentions, refusal, throughout};

crate::runner::cases! {
    shared: [it_follows_the_primary],
    alone: [it_needs_no_operator_and_names_no_cut_off_primary],
}

const ASK: [&str; 3] = ["sentinel", "get-master-addr-by-name", "mymaster"];

fn ask(cluster: &Cluster, from: &str, host: &str, command: &[&str]) -> Result<String> {
    let reply = cluster
        .exec(from, &[&["valkey-cli", "-e", "-h", host, "-p", "26379"], command].concat())?;
    Ok(Vec::from_iter(reply.split_whitespace()).join(" "))
}

/// From within that pod, which works while it is cut off too.
fn named_by(cluster: &Cluster, pod: &str) -> Result<String> {
    ask(cluster, pod, &cluster.world.ip_of(pod)?, &ASK)
}

fn all_name(cluster: &Cluster, pods: &[String], primary: &str) -> Result<()> {
    let wanted = format!("{} 6379", cluster.world.ip_of(primary)?);
    pods.iter().try_for_each(|pod| {
        let named = named_by(cluster, pod)?;
        ensure!(named == wanted, "{pod} names {named}, and not {primary}");
        Ok(())
    })
}

fn it_follows_the_primary(world: &World) -> Result<()> {
    let in_cluster_mode = world.create("db", json!({"shards": 1, "sentinel": {}}));
    mentions(&refusal(in_cluster_mode.map(drop))?, &["needs mode Replication"])?;
    let (cluster, writer) = world.busy_cluster(json!({"mode": "Replication"}))?;
    cluster.patch(json!({"sentinel": {}}))?;
    cluster.whole()?;
    let (host, pods) = (world.secret("db", "sentinel-host")?, cluster.pod_names()?);
    assert_eq!(world.secret("db", "sentinel-group")?, "mymaster");
    let (old, new) = (cluster.primary(0)?, cluster.replica(0)?);
    let (old_ip, new_ip) = (world.ip_of(&old)?, world.ip_of(&new)?);
    eventually(|| all_name(&cluster, &pods, &old))?;

    let listen = ["valkey-cli", "-3", "-h", &old_ip, "-p", "26379", "subscribe", "+switch-master"];
    let listener = json!({"name": "valkey", "image": crate::VALKEY_IMAGES[2], "command": listen});
    world.start_pod("client", listener, json!(null))?;
    let hears = |text: &str| eventually(|| mentions(&world.kubectl(&["logs", "client"])?, &[text]));
    let through_service = |command: &[&str]| ask(&cluster, "client", &host, command);
    hears("subscribe")?;
    eventually(|| {
        mentions(
            &through_service(&["sentinel", "replicas", "mymaster"])?,
            &[&format!("ip {new_ip} port 6379")],
        )
    })?;
    assert_eq!(through_service(&["auth", &cluster.password()?])?, "OK");
    mentions(&refusal(through_service(&["auth", "wrong"]))?, &["WRONGPASS"])?;

    cluster.switch_to(&new)?;
    hears(&format!("mymaster {old_ip} 6379 {new_ip} 6379"))?;
    eventually(|| all_name(&cluster, &pods, &new))?;
    let with_tls = [&["--tls", "--cacert", "/etc/valkey/ca.crt"], &ASK[..]].concat();
    assert_eq!(
        ask(&cluster, &old, &new_ip, &with_tls)?,
        format!("{} 6380", world.secret("db", "host")?)
    );

    let uids = cluster.pod_uids()?;
    cluster.patch(json!({"sentinel": {"group": "renamed"}}))?;
    cluster.ready()?;
    mentions(&through_service(&["sentinel", "masters"])?, &["name renamed"])?;
    assert_eq!(cluster.pod_uids()?, uids);
    writer.lost_nothing()
}

fn it_needs_no_operator_and_names_no_cut_off_primary(world: &World) -> Result<()> {
    let (cluster, _writer) =
        world.busy_cluster(json!({"mode": "Replication", "replicas": 2, "sentinel": {}}))?;
    let (pods, first) = (cluster.pod_names()?, cluster.primary(0)?);
    let others = |old: &String| Vec::from_iter(pods.iter().filter(|pod| *pod != old).cloned());
    let successor = |old: &String| {
        let is_primary =
            |pod: &String| cluster.info(pod, "role").is_ok_and(|role| role == "master");
        eventually(|| others(old).into_iter().find(is_primary).context("there is no new primary"))
    };

    // The client Service stays on the old pod's label, so only Sentinel finds the new primary.
    world.stop_operator()?;
    world.recreate(&["pod", &first])?;
    let second = successor(&first)?;
    eventually(|| all_name(&cluster, &pods, &second))?;
    world.start_operator()?;
    cluster.whole()?;

    let old_ip = format!("{} ", world.ip_of(&second)?);
    world.isolate(&second)?;
    let third = successor(&second)?;
    throughout(5, || {
        pods.iter().try_for_each(|pod| {
            ensure!(
                !named_by(&cluster, pod)?.starts_with(&old_ip),
                "{pod} names the former primary"
            );
            Ok(())
        })
    })?;
    eventually(|| all_name(&cluster, &others(&second), &third))?;
    world.heal()?;
    eventually(|| all_name(&cluster, &pods, &third))
}
