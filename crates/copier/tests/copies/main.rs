//! The copier between real servers of Redis and Valkey.

#![cfg(test)]

mod deployment;
mod writer;

use std::sync::Mutex;

use anyhow::{Result, bail, ensure};
use valkey_operator_contract::job::{CopyState, CopyTask, Refusal};
use valkey_operator_copier::{Copier, compare};

use crate::deployment::{Deployment, PASSWORD, TARGET, eventually, programs, redis, until, valkey};
use crate::writer::Writer;

const ID: &str = "test";

/// Runs its function even if a test panics, which would otherwise wait for its threads for ever.
struct OnDrop<F: Fn()>(F);

impl<F: Fn()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        self.0();
    }
}

struct Pair {
    source: Deployment,
    target: Deployment,
}

struct Running<'a> {
    copier: &'a Copier<'a>,
    error: &'a Mutex<Option<anyhow::Error>>,
}

impl Running<'_> {
    fn wait_for(&self, is_wanted: fn(&CopyState) -> bool) -> Result<CopyState> {
        eventually(|| {
            let state = self.copier.progress().state;
            match self.error.lock().unwrap().take() {
                Some(error) => Ok(Err(error)),
                None if is_wanted(&state) => Ok(Ok(state)),
                None => bail!("the copy is {state:?}"),
            }
        })?
    }

    fn streams(&self) -> Result<()> {
        self.wait_for(|state| *state == CopyState::Streaming).map(drop)
    }

    fn refusal(&self) -> String {
        let error = self.wait_for(|_| false).unwrap_err();
        assert!(error.is::<Refusal>(), "{error:#}");
        format!("{error:#}")
    }
}

impl Pair {
    fn copying<T>(&mut self, test: impl FnOnce(&mut Self, &Running) -> Result<T>) -> Result<T> {
        let (source, target, error) =
            (self.source.outside(), self.target.outside(), Mutex::new(None));
        let task = CopyTask {
            id: ID.into(),
            source: String::new(),
            largest_value: 1 << 20,
            keyring_serial: 0,
            generation: 0,
        };
        let copier = Copier::new(&source, &target, &task);
        std::thread::scope(|scope| {
            let _stops = OnDrop(|| copier.stop());
            scope.spawn(|| copier.run().map_err(|it| *error.lock().unwrap() = Some(it)));
            let outcome = test(self, &Running { copier: &copier, error: &error });
            error.lock().unwrap().take().map_or(outcome, Err)
        })
    }

    fn writing(&mut self, test: impl FnOnce(&mut Self, &Writer) -> Result<()>) -> Result<()> {
        let (writer, source) = (Writer::default(), self.source.outside());
        std::thread::scope(|scope| {
            let _stops = OnDrop(|| writer.stop());
            scope.spawn(|| writer.run(&source));
            writer.wait_for_writes()?;
            test(self, &writer)
        })
    }

    /// Copies under writes, has `happen` what may, and then finds both sides the same.
    fn survives(&mut self, happen: impl FnOnce(&mut Self, &Writer) -> Result<()>) -> Result<()> {
        self.writing(|pair, writer| {
            pair.copying(|pair, copy| {
                copy.streams()?;
                writer.wait_for_writes()?;
                happen(pair, writer)?;
                writer.wait_for_writes()?;
                copy.streams()?;
                writer.wait_for_writes()?;
                writer.stop();
                pair.assert_same(copy)
            })
        })
    }

    fn compare(&self, copy: &Running) -> Result<u64> {
        let sides = (&self.source.outside(), &self.target.outside());
        let check = |_| {
            assert!(copy.error.lock().unwrap().as_ref().is_none_or(|error| panic!("{error:#}")))
        };
        eventually(|| match compare((sides.0, sides.1), Some(ID), true, &check) {
            Err(error) if !error.is::<Refusal>() => Err(error),
            outcome => Ok(outcome),
        })?
    }

    fn assert_same(&self, copy: &Running) -> Result<()> {
        let (keys, theirs, ours) =
            (self.compare(copy)?, self.source.digests()?, self.target.digests()?);
        let differing: Vec<_> =
            theirs.iter().filter(|(key, digest)| ours.get(key) != Some(digest)).take(5).collect();
        ensure!(differing.is_empty() && ours.len() == theirs.len(), "{differing:?} differ");
        ensure!(keys > 0 && keys == ours.len() as u64);
        Ok(())
    }
}

fn single_into_cluster(program: &std::path::Path) -> Result<Pair> {
    Ok(Pair {
        source: Deployment::single(program, "")?,
        target: Deployment::cluster(&valkey(), 2, TARGET)?,
    })
}

#[test]
#[ignore = "needs valkey-server: run `cargo xtask test`"]
fn a_cluster_follows_every_version_of_a_single_server() -> Result<()> {
    for program in [programs("REDIS_SERVERS"), programs("VALKEY_SERVERS")].concat() {
        let mut pair = single_into_cluster(&program)?;
        pair.survives(|_, _| Ok(()))
            .map_err(|error| error.context(program.display().to_string()))?;
        assert_eq!(pair.source.full_syncs(0)?, 1);
    }
    Ok(())
}

#[test]
#[ignore = "needs valkey-server: run `cargo xtask test`"]
fn a_cluster_follows_a_reshard_and_a_failover_of_another() -> Result<()> {
    let source = Deployment::cluster(&redis(), 3, "")?;
    let mut pair = Pair { source, target: Deployment::cluster(&valkey(), 2, TARGET)? };
    let replica = pair.source.add_replica(0)?;
    pair.survives(|Pair { source, .. }, writer| {
        let new = source.add_node()?;
        source.wait_for_agreement()?;
        source.move_slots(&"6000-6700".parse()?, 1, new)?;
        writer.wait_for_writes()?;
        // It is also the node that the copier was told of.
        source.servers[0].0.kill();
        source.enter_by(1);
        until(|| Ok(source.connect(replica)?.info()?.is_primary()))
    })
}

#[test]
#[ignore = "needs valkey-server: run `cargo xtask test`"]
fn a_single_server_follows_a_cluster_through_a_move_of_whole_slots() -> Result<()> {
    let source = Deployment::cluster(&valkey(), 2, "")?;
    let mut pair = Pair { source, target: Deployment::single(&valkey(), TARGET)? };
    pair.survives(|Pair { source, .. }, _| {
        let id = source.call(1, "CLUSTER MYID")?.text();
        source.call(0, &format!("CLUSTER MIGRATESLOTS SLOTSRANGE 0 4000 NODE {id}"))?;
        until(|| {
            Ok(source.call(0, "CLUSTER GETSLOTMIGRATIONS")?.list()[0].field("state").text()
                == "success")
        })
    })
}

#[test]
#[ignore = "needs valkey-server: run `cargo xtask test`"]
fn the_copy_goes_on_when_sentinel_promotes_a_replica() -> Result<()> {
    let source = Deployment::behind_sentinel(&redis())?;
    let mut pair = Pair { source, target: Deployment::single(&valkey(), TARGET)? };
    pair.survives(|Pair { source, .. }, _| {
        source.servers[0].0.kill();
        until(|| Ok(source.connect(1)?.info()?.is_primary()))
    })
}

#[test]
#[ignore = "needs valkey-server: run `cargo xtask test`"]
fn the_copy_survives_a_failover_and_a_reshard_of_the_target() -> Result<()> {
    let mut pair = single_into_cluster(&redis())?;
    let replica = pair.target.add_replica(1)?;
    pair.survives(|Pair { target, .. }, writer| {
        target.move_slots(&"0-700".parse()?, 0, 1)?;
        writer.wait_for_writes()?;
        target.call(replica, "CLUSTER FAILOVER")?;
        until(|| Ok(target.connect(replica)?.info()?.is_primary()))
    })
}

#[test]
#[ignore = "needs valkey-server: run `cargo xtask test`"]
fn another_copier_goes_on_from_the_checkpoints_and_repeats_no_write() -> Result<()> {
    let mut pair = single_into_cluster(&redis())?;
    pair.writing(|pair, writer| {
        for _ in 0..3 {
            pair.copying(|_, copy| copy.streams().and_then(|()| writer.wait_for_writes()))?;
            writer.wait_for_writes()?;
        }
        Ok(())
    })?;
    pair.copying(|pair, copy| pair.assert_same(copy))?;
    assert_eq!(pair.source.full_syncs(0)?, 1);
    Ok(())
}

#[test]
#[ignore = "needs valkey-server: run `cargo xtask test`"]
fn connections_that_break_in_the_middle_of_a_batch_lose_and_repeat_nothing() -> Result<()> {
    single_into_cluster(&redis())?.survives(|Pair { source, target }, writer| {
        for round in 0..6 {
            writer.wait_for_writes()?;
            match round % 3 {
                2 => source.call(0, "CLIENT KILL TYPE replica")?,
                index => target.call(index, "CLIENT KILL TYPE normal")?,
            };
        }
        Ok(())
    })
}

#[test]
#[ignore = "needs valkey-server: run `cargo xtask test`"]
fn databases_libraries_flushes_and_expiry_are_the_sources() -> Result<()> {
    let mut pair = Pair {
        source: Deployment::single(&redis(), "")?,
        target: Deployment::single(&valkey(), TARGET)?,
    };
    let library = |name| {
        format!("#!lua name={name}\nredis.register_function('{name}', function() return 7 end)")
    };
    let mut source = pair.source.connect(0)?;
    source.call(&["FUNCTION", "LOAD", &library("early")])?;
    pair.target.call(0, "SET stale 1")?;
    pair.copying(|pair, copy| {
        copy.streams()?;
        assert_eq!(pair.target.call(0, "FCALL early 0")?.number(), Some(7));
        let commands = "SET a 1;FLUSHALL;FUNCTION FLUSH;SELECT 3;SET b 2;SET c 3;MOVE c 4;SWAPDB 3 5;SET brief 1 PX 1;\
            HSET fields a 1 b 2 c 3;HPEXPIRE fields 1 FIELDS 1 a;HEXPIRE fields 900 FIELDS 1 b";
        commands.split(';').try_for_each(|it| source.call(&it.split(' ').collect::<Vec<_>>()).map(drop))?;
        let dump = source.call(&["DUMP", "fields"])?;
        source.call(&[&b"RESTORE"[..], b"restored-fields", b"0", dump.bytes()])?;
        source.call(&["FUNCTION", "LOAD", &library("late")])?;
        pair.assert_same(copy)?;
        assert!(pair.target.call(0, "FCALL early 0").is_err() && pair.target.call(0, "FCALL late 0").is_ok());
        Ok(())
    })?;
    assert_eq!(
        pair.source.full_syncs(0)?,
        2,
        "one to check the data before the stale key goes, and one to copy it"
    );
    Ok(())
}

#[test]
#[ignore = "needs valkey-server: run `cargo xtask test`"]
fn a_flush_of_one_shard_deletes_only_its_keys() -> Result<()> {
    let source = Deployment::cluster(&redis(), 2, "")?;
    let mut pair = Pair { source, target: Deployment::single(&valkey(), TARGET)? };
    ["SET a 1", "SET b 1"]
        .iter()
        .try_for_each(|command| pair.source.call_owner(command).map(drop))?;
    pair.copying(|pair, copy| {
        copy.streams()?;
        pair.source.call(0, "FLUSHALL")?;
        pair.assert_same(copy)
    })
}

#[test]
#[ignore = "needs valkey-server: run `cargo xtask test`"]
fn a_write_that_cannot_be_applied_stops_the_copy_and_is_named() -> Result<()> {
    let mut pair = single_into_cluster(&redis())?;
    let cases = [
        (
            "MSET a marker-value b 2",
            "MSET \"a\" cannot be applied: its keys are in different slots",
        ),
        ("ARSET array 0 marker-value", "ARSET \"array\" cannot be applied: Valkey"),
        ("MOVE kept 2", "MOVE \"kept\" cannot be applied"),
    ];
    for (command, expected) in cases {
        ["FLUSHALL", "SET kept 1"]
            .iter()
            .try_for_each(|command| pair.source.call(0, command).map(drop))?;
        let refusal = pair.copying(|pair, copy| {
            copy.streams()?;
            pair.source.call(0, command)?;
            Ok(copy.refusal())
        })?;
        assert!(refusal.contains(expected) && !refusal.contains("marker"), "{refusal}");
        assert_eq!(pair.target.call_owner("GET kept")?.text(), "1");
    }
    Ok(())
}

#[test]
#[ignore = "needs valkey-server: run `cargo xtask test`"]
fn data_that_valkey_cannot_hold_is_refused_and_leaves_the_target_as_it_was() -> Result<()> {
    let mut pair = single_into_cluster(&redis())?;
    pair.source.call(0, "DEBUG POPULATE 50000")?;
    pair.source.call(0, "ARSET odd 0 x")?;
    for keys in [0, 1] {
        let refusal = pair.copying(|_, copy| Ok(copy.refusal()))?;
        assert!(refusal.contains("key \"odd\" is a Redis array"), "{refusal}");
        assert_eq!(pair.target.digests()?.len(), keys);
        pair.target.call_owner("SET ours 1")?;
    }
    Ok(())
}

#[test]
#[ignore = "needs valkey-server: run `cargo xtask test`"]
fn a_target_that_is_too_small_or_too_old_is_named() -> Result<()> {
    let oldest = programs("VALKEY_SERVERS").remove(0);
    let small = format!("{TARGET}\nmaxmemory 8mb\nmaxmemory-policy allkeys-lru");
    for (program, settings, expected) in
        [(valkey(), &*small, "does not fit"), (oldest, "", "Valkey 8.1 or later")]
    {
        let mut pair = Pair {
            source: Deployment::single(&redis(), "")?,
            target: Deployment::single(&program, settings)?,
        };
        pair.source.call(0, "DEBUG POPULATE 20000 key 1000")?;
        let refusal = pair.copying(|_, copy| Ok(copy.refusal()))?;
        assert!(refusal.contains(expected), "{refusal}");
    }
    Ok(())
}

#[test]
#[ignore = "needs valkey-server: run `cargo xtask test`"]
fn a_source_that_comes_back_empty_does_not_empty_the_copy() -> Result<()> {
    let mut pair = single_into_cluster(&redis())?;
    pair.source.call(0, "SET precious 1")?;
    pair.copying(|pair, copy| {
        copy.streams()?;
        pair.source.restart(0)?;
        copy.wait_for(|state| matches!(state, CopyState::Held(_))).map(drop)
    })?;
    pair.copying(|_, copy| {
        copy.wait_for(|state| matches!(state, CopyState::Held(_)))?;
        assert_eq!(copy.copier.progress().is_whole, Some(true));
        assert!(!copy.copier.progress().is_source_gone);
        Ok(())
    })?;
    pair.source.servers[0].0.kill();
    pair.copying(|_, copy| until(|| Ok(copy.copier.progress().is_source_gone)))?;
    assert_eq!(pair.target.call_owner("GET precious")?.text(), "1");
    Ok(())
}

#[test]
#[ignore = "needs valkey-server: run `cargo xtask test`"]
fn a_target_that_is_no_longer_importing_is_left_alone_and_a_wrong_password_is_not_shown()
-> Result<()> {
    let mut pair = Pair {
        source: Deployment::single(&redis(), "")?,
        target: Deployment::single(&valkey(), "")?,
    };
    pair.target.call(0, "SET ours 1")?;
    pair.copying(|pair, copy| {
        copy.wait_for(
            |state| matches!(state, CopyState::Waiting(why) if why.contains("not set up")),
        )?;
        pair.source.call(0, "CONFIG SET requirepass other")?;
        let state = format!("{:?}", copy.wait_for(|state| matches!(state, CopyState::Failing(_)))?);
        assert!(state.contains("WRONGPASS") && !state.contains(PASSWORD), "{state}");
        Ok(())
    })?;
    assert_eq!(pair.target.call(0, "GET ours")?.text(), "1");
    Ok(())
}

#[test]
#[ignore = "needs valkey-server: run `cargo xtask test`"]
fn the_comparison_finds_every_kind_of_difference() -> Result<()> {
    let mut pair = single_into_cluster(&redis())?;
    let script = "for i=1,1200 do redis.call('RPUSH','list',i) redis.call('SADD','set',i) redis.call('HSET','hash',i,i) \
        redis.call('ZADD','sorted',i,i) redis.call('XADD','stream',i..'-0','n',i) end redis.call('SETRANGE','text',200000,'x') \
        redis.call('XGROUP','CREATE','group','g','0','MKSTREAM') redis.call('SET','expiry',1) redis.call('SET','missing',1) \
        redis.call('HSET','field','a',1) redis.call('PFADD','unique','a')";
    pair.source.connect(0)?.call(&["EVAL", script, "0"])?;
    pair.copying(|pair, copy| {
        copy.streams()?;
        pair.target.call_owner("PFCOUNT unique")?;
        pair.target.call_owner("SET extra 1")?;
        let refusal = pair.compare(copy).unwrap_err().to_string();
        assert!(refusal.contains("11 keys without expiry at the source, and 12"), "{refusal}");
        let changes = "LSET list 1100 x;SREM set 1100;HSET hash 1100 x;ZADD sorted 1100.5 1100;XDEL stream 1100-0;\
            SETRANGE text 199999 y;EXPIRE expiry 900;DEL missing;HEXPIRE field 900 FIELDS 1 a;DEL group";
        changes.split(';').try_for_each(|command| pair.target.call_owner(command).map(drop))?;
        let refusal = pair.compare(copy).unwrap_err().to_string();
        assert!(refusal.starts_with("10 of the keys differ"), "{refusal}");
Ok(())
    })
}

#[test]
#[ignore = "needs valkey-server: run `cargo xtask test`"]
fn a_replica_is_followed_but_never_vouches_for_its_primary() -> Result<()> {
    let mut pair = single_into_cluster(&redis())?;
    let mut primary = Deployment::single(&redis(), "")?;
    let address = primary.servers[0].1;
    pair.source.call(0, &format!("REPLICAOF {} {}", address.ip(), address.port()))?;
    pair.copying(|pair, copy| {
        copy.streams()?;
        let refusal = pair.compare(copy).unwrap_err().to_string();
        assert!(refusal.contains("the source is a replica"), "{refusal}");
        primary.servers[0].0.kill();
        copy.wait_for(|state| matches!(state, CopyState::Failing(_))).map(drop)
    })
}

#[test]
#[ignore = "needs valkey-server: run `cargo xtask test`"]
fn only_a_cache_gives_up_its_earlier_copy_to_make_room_for_the_next() -> Result<()> {
    for (policy, is_cache) in [("allkeys-lru", true), ("noeviction", false)] {
        let source = Deployment::single(
            &redis(),
            &format!("maxmemory-policy {policy}\nrepl-backlog-size 16kb"),
        )?;
        let mut pair = Pair {
            source,
            target: Deployment::single(&valkey(), &format!("{TARGET}\nmaxmemory 32mb"))?,
        };
        pair.source.call(0, "DEBUG POPULATE 1000 old 16000")?;
        pair.copying(|_, copy| copy.streams())?;
        for command in [
            "FLUSHALL",
            "DEBUG POPULATE 1000 new 16000",
            &format!("SET beyond-backlog {}", "x".repeat(200_000)),
        ] {
            pair.source.call(0, command)?;
        }
        pair.copying(|pair, copy| match is_cache {
            true => pair.assert_same(copy),
            false => {
                assert!(copy.refusal().contains("does not fit"));
                pair.target
                    .call(0, "STRLEN old:0")
                    .map(|length| assert_eq!(length.number(), Some(16000)))
            }
        })?;
    }
    Ok(())
}
