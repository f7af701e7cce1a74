//! The number of shards changes, and every key stays.

use anyhow::{Result, ensure};
use serde_json::json;
use valkey_topology::{Slot, SlotSet};

use crate::VALKEY_IMAGES;
use crate::harness::{Cluster, World, eventually, mentions, refusal, throughout};

crate::runner::cases! {
    shared: [
        up_and_down_with_volumes,
        key_by_key_on_8_0_with_kills,
        a_single_shard_grows_and_shrinks_on_9_0,
        an_open_slot_is_closed,
        a_failing_move_is_named_and_tried_again,
        data_that_does_not_fit_stays,
        a_change_of_mind_half_way,
    ],
    alone: [an_unreachable_shard_is_not_removed, the_operator_and_both_ends_die_during_a_move],
}

/// Waits for the spec's number of shards, each with its share and no slot open.
fn balanced(cluster: &Cluster) -> Result<Vec<SlotSet>> {
    cluster.whole()?;
    let (status, shards) = (cluster.status()?, cluster.get()?.spec.shards);
    assert_eq!((status.shard_count, status.slots_to_move), (Some(shards), None));
    let share = usize::from(Slot::COUNT / shards);
    let each = |shard| {
        let me = cluster.nodes(&cluster.primary(shard)?)?.myself().clone();
        ensure!(
            me.open_slots.is_empty() && (share..=share + 1).contains(&me.slots.len()),
            "shard {shard} is {me:?}"
        );
        Ok(me.slots)
    };
    (0..usize::from(shards)).map(each).collect()
}

/// Waits until the move has begun and not ended.
fn under_way(cluster: &Cluster, total: u16) -> Result<()> {
    eventually(|| {
        let left = cluster.status()?.slots_to_move;
        ensure!(left.is_some_and(|left| left < total), "{left:?} slots are left");
        Ok(())
    })
}

fn up_and_down_with_volumes(world: &World) -> Result<()> {
    let (cluster, writer) =
        world.busy_cluster(json!({"shards": 3, "persistence": {"size": "1Gi"}}))?;
    let library = "#!lua name=tools\nredis.register_function('seven', function() return 7 end)";
    for shard in 0..3 {
        cluster.cli(&cluster.primary(shard)?, &["function", "load", library])?;
    }
    let three = balanced(&cluster)?;
    mentions(&refusal(cluster.scale(0))?, &["greater than or equal to 1"])?;

    cluster.scale(4)?;
    let four = balanced(&cluster)?;
    assert!(three.iter().zip(&four).all(|(old, new)| new.difference(old).is_empty()), "{four:?}");
    assert_eq!(cluster.cli(&cluster.primary(3)?, &["fcall", "seven", "0"])?, "7");
    let identity = || {
        anyhow::Ok((
            cluster.nodes("db-3-0")?.myself().id,
            world.field("pvc/data-db-3-0", ".metadata.uid")?,
        ))
    };
    let first = identity()?;

    cluster.scale(3)?;
    assert!(balanced(&cluster)?.iter().map(|slots| slots.ranges().count()).sum::<usize>() <= 4);
    assert_eq!(
        world.field("statefulsets,pdb", ".items[*].metadata.name")?,
        "db-0 db-1 db-2 db-0 db-1 db-2"
    );
    assert_eq!(world.field("pvc/data-db-3-0", ".metadata.uid")?, first.1, "it is retained");
    assert!(!cluster.cli("db-0-0", &["acl", "users"])?.contains("_repl-3"));

    cluster.scale(4)?;
    balanced(&cluster)?;
    let second = identity()?;
    assert!(first.0 != second.0 && first.1 != second.1, "an old identity is back");
    writer.lost_nothing()
}

fn key_by_key_on_8_0_with_kills(world: &World) -> Result<()> {
    let (cluster, writer) = world.busy_cluster(json!({"shards": 3, "image": VALKEY_IMAGES[0]}))?;
    cluster.scale(4)?;
    under_way(&cluster, 4096)?;
    mentions(&cluster.condition("Reconciling")?.message, &["slots left to move"])?;
    cluster.kill_server(&cluster.primary(3)?)?;
    cluster.kill_server(&cluster.primary(1)?)?;
    balanced(&cluster)?;
    writer.lost_only_last_writes()
}

fn a_single_shard_grows_and_shrinks_on_9_0(world: &World) -> Result<()> {
    let (cluster, writer) = world.busy_cluster(json!({"shards": 1, "image": VALKEY_IMAGES[1]}))?;
    for (shards, fence) in [(2, "0"), (1, "1")] {
        cluster.scale(shards)?;
        balanced(&cluster)?;
        eventually(|| cluster.has_setting("min-replicas-to-write", fence))?;
    }
    writer.lost_nothing()
}

fn an_open_slot_is_closed(world: &World) -> Result<()> {
    let (cluster, writer) =
        world.busy_cluster(json!({"shards": 2, "replicas": 0, "image": VALKEY_IMAGES[0]}))?;
    cluster.patch(json!({"paused": true}))?;
    cluster.expect("Warning", "Paused", &[])?;
    let key = cluster.key_in(0)?;
    let slot = Slot::of_key(key.as_bytes()).to_string();
    let id = |pod| anyhow::Ok(cluster.nodes(pod)?.myself().id.to_string());
    cluster.cli("db-0-0", &["set", &key, "half way"])?;
    cluster.cli("db-1-0", &["cluster", "setslot", &slot, "importing", &id("db-0-0")?])?;
    cluster.cli("db-0-0", &["cluster", "setslot", &slot, "migrating", &id("db-1-0")?])?;
    let (target, password) = (world.ip_of("db-1-0")?, cluster.password()?);
    cluster.cli("db-0-0", &["migrate", &target, "6380", &key, "0", "5000", "auth", &password])?;
    cluster.patch(json!({"paused": false}))?;
    balanced(&cluster)?;
    assert_eq!(cluster.cli("db-0-0", &["-c", "get", &key])?, "half way");
    writer.lost_nothing()
}

fn a_failing_move_is_named_and_tried_again(world: &World) -> Result<()> {
    let (cluster, writer) = world.busy_cluster(json!({"shards": 2, "replicas": 0}))?;
    let password = cluster.setting("db-1-0", "primaryauth")?;
    cluster.cli("db-1-0", &["config", "set", "primaryauth", "wrong"])?;
    cluster.scale(1)?;
    cluster.expect(
        "Stalled",
        "MigrationFailed",
        &["db-1-0", "db-0-0", "WRONGPASS", "being retried"],
    )?;
    writer.lost_nothing()?;
    cluster.cli("db-1-0", &["config", "set", "primaryauth", &password])?;
    balanced(&cluster)?;
    writer.lost_nothing()
}

fn data_that_does_not_fit_stays(world: &World) -> Result<()> {
    let (cluster, writer) =
        world.busy_cluster(json!({"shards": 2, "replicas": 0, "config": {"maxmemory": "24mb"}}))?;
    writer.preload(180_000)?;
    let pods = cluster.pod_uids()?;
    cluster.scale(1)?;
    cluster.expect(
        "Stalled",
        "NoRoom",
        &["db-0-0", "memory", "about 24 MiB", "Nothing has been deleted"],
    )?;
    assert_eq!((cluster.pod_uids()?, cluster.status()?.slots_to_move), (pods, Some(8192)));
    cluster.patch(json!({"config": {"maxmemory": "100mb"}}))?;
    balanced(&cluster)?;
    writer.lost_nothing()
}

fn a_change_of_mind_half_way(world: &World) -> Result<()> {
    let spec = json!({"shards": 4, "replicas": 0, "image": VALKEY_IMAGES[0], "persistence": {"size": "1Gi"}});
    let (cluster, writer) = world.busy_cluster(spec)?;
    let pods = cluster.pod_uids()?;
    cluster.scale(3)?;
    under_way(&cluster, 4096)?;
    cluster.scale(4)?;
    balanced(&cluster)?;
    assert_eq!(cluster.pod_uids()?, pods);
    writer.lost_nothing()
}

fn an_unreachable_shard_is_not_removed(world: &World) -> Result<()> {
    let (cluster, writer) = world.busy_cluster(json!({"shards": 3, "replicas": 0}))?;
    let pods = cluster.pod_uids()?;
    world.isolate("db-2-0")?;
    cluster.scale(2)?;
    eventually(|| {
        mentions(
            &cluster.condition("Stalled")?.message,
            &["db-2-0", "shard 2 has no reachable primary"],
        )
    })?;
    throughout(3, || mentions(&cluster.pod_uids()?, &[&pods]))?;
    world.heal()?;
    balanced(&cluster)?;
    writer.lost_nothing()
}

fn the_operator_and_both_ends_die_during_a_move(world: &World) -> Result<()> {
    // Each key then takes the source's fork this many microseconds, so the move lasts.
    let (cluster, writer) =
        world.busy_cluster(json!({"shards": 3, "config": {"rdb-key-save-delay": 1500}}))?;
    writer.preload(12_000)?;
    cluster.scale(2)?;
    for shard in [0, 2] {
        let victim = cluster.primary(shard)?;
        eventually(|| {
            mentions(&cluster.cli(&victim, &["cluster", "getslotmigrations"])?, &["snapshot"])
        })?;
        cluster.kill_server(&victim)?;
        eventually(|| {
            ensure!(cluster.primary(shard)? != victim, "{victim} is still primary");
            Ok(())
        })?;
    }
    world.in_operator_namespace(&["delete", "pod", &world.leader()?, "--grace-period=1"])?;
    balanced(&cluster)?;
    writer.lost_only_last_writes()
}
