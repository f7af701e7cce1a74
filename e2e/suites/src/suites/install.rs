//! The operator as a workload: how it starts, leads, stops and is upgraded.

use anyhow::{Result, ensure};
use serde_json::json;
use valkey_operator_api::PromotionCause;

use crate::VALKEY_IMAGES;
use crate::harness::{Cluster, World, eventually, mentions, refusal, throughout};

crate::runner::cases! {
    shared: [],
    alone: [
        a_resource_has_a_status_with_no_operator,
        a_broken_install_stops_the_operator_with_the_remedy,
        one_bad_resource_stops_no_other,
        leadership_passes_on,
        only_listed_namespaces_are_watched,
        an_upgrade_restarts_nothing,
        clusters_of_the_last_release_are_taken_over,
    ],
}

const CRD: &str = "crd/valkeyclusters.valkey-operator.rs";
const SPEC_SCHEMA: &str = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties";

fn small() -> serde_json::Value {
    json!({"shards": 1, "replicas": 0})
}

fn drop_from_schema(world: &World, path: &str) -> Result<()> {
    let patch = json!([{"op": "remove", "path": format!("{SPEC_SCHEMA}/{path}")}]);
    world.kubectl(&["patch", CRD, "--type=json", "-p", &patch.to_string()]).map(drop)
}

fn a_resource_has_a_status_with_no_operator(world: &World) -> Result<()> {
    world.stop_operator()?;
    let cluster = world.create("db", small())?;
    mentions(
        &world.kubectl(&["get", "vkc", "-o", "wide"])?,
        &["Unknown", "WaitingForOperator", "valkey-system"],
    )?;
    world.start_operator()?;
    cluster.expect_event("Accepted", &["started to manage this cluster"])?;
    cluster.ready()
}

fn a_broken_install_stops_the_operator_with_the_remedy(world: &World) -> Result<()> {
    world.stop_operator()?;
    drop_from_schema(world, "paused")?;
    mentions(
        &world.operator_refusal()?,
        &["older than this operator", "spec.paused", "its chart"],
    )?;
    world.kubectl(&["delete", CRD])?;
    mentions(
        &world.operator_refusal()?,
        &["valkeyclusters.valkey-operator.rs is not installed", "its chart"],
    )?;
    world.in_operator_namespace(&["delete", "rolebinding/valkey-operator"])?;
    mentions(&world.operator_refusal()?, &["may not get leases in valkey-system", "its chart"])?;
    world.start_operator()?;
    eventually(|| world.create("db", small()))?.ready()
}

fn one_bad_resource_stops_no_other(world: &World) -> Result<()> {
    // As if it had been stored under another version's schema.
    drop_from_schema(world, "replicas/maximum")?;
    let unreadable =
        eventually(|| world.create("unreadable", json!({"shards": 1, "replicas": 1000})))?;
    let stalled = || world.field("vkc/unreadable", ".status.conditions[?(@.type=='Stalled')]");
    eventually(|| mentions(&stalled()?, &["Unreadable", "1000"]))?;

    // The new operator meets it in its first list.
    world.run_operator_with(
        json!({"image": world.site.target.images.tools, "command": ["/faulty-operator"]}),
    )?;
    let (panicking, sound) = (world.create("panicking", small())?, world.create("sound", small())?);
    panicking.expect("Stalled", "StagePanicked", &["faulty", "an unlucky name"])?;
    sound.ready()?;
    panicking.expect("Available", "Serving", &[])?;
    unreadable.apply(small())?;
    unreadable.ready()?;
    assert_eq!(
        world.in_operator_namespace(&["get", "pods", "-o", "jsonpath={..restartCount}"])?,
        "0"
    );
    Ok(())
}

fn leadership_passes_on(world: &World) -> Result<()> {
    let next_leader = |old: &str| {
        eventually(|| {
            let leader = world.leader()?;
            ensure!(!leader.is_empty() && leader != old, "the leader is {leader:?}");
            Ok(leader)
        })
    };
    let first = next_leader("")?;
    let limits = world.leader_process_files("limits")?;
    let open_files = limits.lines().find_map(|line| line.strip_prefix("Max open files"));
    let soft_and_hard = Vec::from_iter(open_files.unwrap_or_default().split_whitespace().take(2));
    ensure!(matches!(soft_and_hard[..], [soft, hard] if soft == hard), "{limits}");
    let log = std::thread::scope(|scope| {
        let site = world.site;
        let follower = scope.spawn(|| {
            site.kubectl(crate::harness::OPERATOR_NAMESPACE, &["logs", "--follow", &first], "")
        });
        let cluster = world.create("before", small())?;
        cluster.ready()?;
        world.in_operator_namespace(&["delete", "pod", &first])?;
        follower.join().map_err(|_| anyhow::anyhow!("kubectl logs panicked"))?
    })?;
    let last: serde_json::Value = serde_json::from_str(log.lines().last().unwrap_or_default())?;
    assert_eq!(last["message"], "stopped");

    // A leader that is cut off from the API server stands by, and the other takes over.
    let second = next_leader(&first)?;
    // The first one's replacement can take the lease before the kubelet has reported its address.
    world.in_operator_namespace(&["wait", "--for=condition=Ready", "pod", &second])?;
    let ip =
        world.in_operator_namespace(&["get", "pod", &second, "-o", "jsonpath={.status.podIP}"])?;
    world.drop_traffic(&[&format!("ip saddr {ip}")])?;
    next_leader(&second)?;
    let log = || world.in_operator_namespace(&["logs", &second]);
    eventually(|| mentions(&log()?, &["standing by", "could not be renewed"]))?;
    world.create("after", small())?.ready()?;
    world.in_operator_namespace(&["delete", "pod", &second]).map(drop)
}

fn only_listed_namespaces_are_watched(world: &World) -> Result<()> {
    let (listed, unlisted) = (World::enter(world.site, false)?, World::enter(world.site, false)?);
    let namespaces = format!("{},{}", world.namespace, listed.namespace);
    let outcome = (|| {
        world.run_operator_with(
            json!({"env": [{"name": "WATCH_NAMESPACES", "value": namespaces}]}),
        )?;
        let ignored = unlisted.create("db", small())?;
        world.create("db", small())?.ready()?;
        listed.create("db", small())?.ready()?;
        mentions(&ignored.status()?.conditions[0].message, &["watches this namespace"])
    })();
    outcome.and(listed.leave()).and(unlisted.leave())
}

fn an_upgrade_restarts_nothing(world: &World) -> Result<()> {
    let (cluster, writer) = world.busy_cluster(json!({"shards": 2}))?;
    let pods = cluster.pod_uids()?;
    let newer = [
        ("AGENT_IMAGE", "127.0.0.1:1/newer-operator:2"),
        ("DEFAULT_VALKEY_IMAGE", VALKEY_IMAGES[0]),
    ];
    world.run_operator_with(
        json!({"env": newer.map(|(name, value)| json!({"name": name, "value": value}))}),
    )?;
    cluster.switch_to(&cluster.replica(1)?)?;
    throughout(3, || mentions(&cluster.pod_uids()?, &[&pods]))?;
    assert_eq!(cluster.status()?.outdated_agents, Some(4));

    cluster.delete_pods(&[&cluster.replica(0)?])?;
    cluster.whole()?;
    assert_eq!(cluster.status()?.version.as_deref(), Some("9.1.0"));
    writer.lost_nothing()
}

fn clusters_of_the_last_release_are_taken_over(world: &World) -> Result<()> {
    world.install_last_release()?;
    let destination = world.backup_volume()?;
    let spec = |mode: &str, shards: u16| {
        let users = json!([{"name": "app", "keys": ["app:*"], "commands": ["@read", "@write"]}]);
        json!({"mode": mode, "shards": shards, "persistence": {"size": "1Gi"}, "tls": {}, "users": users})
    };
    let plain = world.create("plain", json!({"shards": 1}))?;
    let clusters =
        [world.create("db", spec("Cluster", 2))?, world.create("single", spec("Replication", 1))?];
    let mut before = Vec::new();
    for cluster in &clusters {
        cluster.ready()?;
        cluster.cli_as("app", &cluster.primary(0)?, &["-c", "set", "app:kept", "yes"])?;
        before.push((
            cluster.writer()?,
            cluster.pod_uids()?,
            world.secret(&cluster.name, "password")?,
        ));
    }
    world.back_up("old", json!({"cluster": "db", "destination": destination}))?;
    let saved = world.finished("old")?.keys;
    let agents = |cluster: &Cluster| {
        let images = "jsonpath={.items[*].spec.initContainers[*].image}";
        world.kubectl(&["get", "pods", &cluster.selector(), "-o", images])
    };

    plain.ready()?;
    world.start_operator()?;
    // The old agents take up the addresses of the new Services, and limits for the default user.
    plain.patch(json!({"auth": {"defaultUser": {"preset": "ReadOnly"}}}))?;
    eventually(|| {
        let address = world.field("service/plain-0-1-ip", ".spec.clusterIP")?;
        mentions(&plain.cli("plain-0-0", &["cluster", "slots"])?, &[&format!("{address}\n6379")])?;
        mentions(&refusal(plain.cli("plain-0-0", &["flushall"]))?, &["NOPERM"])
    })?;
    assert!(agents(&plain)?.split(' ').all(|image| image.contains("last-release")));
    world.kubectl(&["delete", "vkc", "plain"])?;
    for (cluster, (writer, pods, password)) in clusters.iter().zip(&before) {
        // The new operator has acted on it once this is done.
        cluster.switch_to(&cluster.replica(0)?)?;
        cluster.whole()?;
        writer.lost_nothing()?;
        assert_eq!((&cluster.pod_uids()?, &cluster.password()?), (pods, password));
        let restarts = "jsonpath={.items[*].status.containerStatuses[*].restartCount}";
        let restarts = world.kubectl(&["get", "pods", &cluster.selector(), "-o", restarts])?;
        assert!(restarts.split(' ').all(|count| count == "0"), "{restarts}");
        assert!(agents(cluster)?.split(' ').all(|image| image.contains("last-release")));

        // With its pod cut off, the old primary's agent must fence it and the new operator replace it.
        let old = cluster.primary(0)?;
        world.isolate(&old)?;
        cluster.expect_promotion(0, &[PromotionCause::Takeover, PromotionCause::Election])?;
        world.heal()?;
        cluster.whole()?;
        assert_ne!(cluster.primary(0)?, old);
        let lost = writer.lost()?;
        assert_eq!(lost.preloaded, 0);

        cluster.patch(json!({"pod": {"labels": {"updated": "yes"}}}))?;
        cluster.ready()?;
        cluster.has_replaced(pods)?;
        assert!(!agents(cluster)?.contains("last-release"));
        assert_eq!(writer.lost()?, lost);
        assert_eq!(cluster.cli_as("app", &cluster.primary(0)?, &["-c", "get", "app:kept"])?, "yes");
    }

    let copy = world.create(
        "copy",
        json!({"shards": 1, "replicas": 0, "bootstrap": {"backup": {"name": "old"}}}),
    )?;
    copy.ready()?;
    assert_eq!(
        (copy.status()?.restored_keys, copy.cli("copy-0-0", &["get", "app:kept"])?.as_str()),
        (saved, "yes")
    );
    Ok(())
}
