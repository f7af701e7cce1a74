//! Files that real servers have saved, restored into real ones.

use std::path::PathBuf;

use valkey_operator_contract::Settings;
use valkey_operator_contract::job::Refusal;
use valkey_operator_test_servers::{Server, Subnet};

use super::*;
use crate::store::tests::Volume;

fn programs(variable: &str) -> Vec<PathBuf> {
    std::env::split_paths(&std::env::var_os(variable).expect("run `cargo xtask test`")).collect()
}

fn save(volume: &Volume, program: &Path, name: &str, commands: &[&str]) -> Result<()> {
    let mut server = Server::new(program)?;
    let address =
        server.start(Subnet::unused().host(0), "cluster-enabled no\nenable-debug-command yes")?;
    let mut connection = Connection::open(address, None)?;
    for command in commands.iter().chain(&["SAVE"]) {
        connection.call(&command.split(' ').collect::<Vec<_>>())?;
    }
    let folder = volume.root.path().join("ns/db/files");
    std::fs::create_dir_all(&folder)?;
    Ok(std::fs::copy(server.folder().join("dump.rdb"), folder.join(name)).map(drop)?)
}

/// The count of keys, or the refusal.
fn check(volume: &Volume, program: &Path, names: &[&str], room: Option<(u16, u64)>) -> String {
    let (_entered, scratch) = (volume.runtime.enter(), tempfile::tempdir().unwrap());
    let wanted = ScratchServer {
        settings: Settings::default(),
        is_cluster: true,
        largest_value: 1 << 20,
        room,
    };
    let names: Vec<_> = names.iter().map(ToString::to_string).collect();
    let mut server = Command::new(program);
    server.stdout(std::process::Stdio::null());
    match run(&volume.folder("files"), &names, &wanted, (server, scratch.path())) {
        Ok(report) => report.keys.to_string(),
        Err(error) if error.is::<Refusal>() => format!("{error:#}"),
        Err(error) => panic!("{error:#}"),
    }
}

#[test]
#[ignore = "needs valkey-server: run `cargo xtask test`"]
fn the_files_of_each_redis_go_into_each_valkey_that_can_hold_them() -> Result<()> {
    let (volume, valkeys) = (Volume::new(), programs("VALKEY_SERVERS"));
    let every_type = [
        "SET text 1 EX 900",
        "RPUSH list a",
        "SADD set a",
        "ZADD sorted 1 a",
        "HSET hash a 1",
        "XADD stream * a 1",
        "XGROUP CREATE stream g 0",
        "XREADGROUP GROUP g c STREAMS stream >",
    ];
    for (index, redis) in programs("REDIS_SERVERS").iter().enumerate() {
        save(&volume, redis, "all.rdb", &every_type)?;
        valkeys
            .iter()
            .for_each(|valkey| assert_eq!(check(&volume, valkey, &["all.rdb"], None), "6"));
        if index > 0 {
            let large = format!("HSET large a {} b 2", "x".repeat(100));
            let fields = [
                "HSET small a 1 b 2",
                &large,
                "HEXPIRE small 900 FIELDS 1 a",
                "HEXPIRE large 900 FIELDS 1 b",
            ];
            save(&volume, redis, "fields.rdb", &fields)?;
            assert_eq!(check(&volume, valkeys.last().unwrap(), &["fields.rdb"], None), "2");
            let refusal = check(&volume, &valkeys[0], &["fields.rdb"], None);
            assert!(
                refusal.contains("is a hash whose fields expire")
                    && refusal.contains("9.0 or later"),
                "{refusal}"
            );
        }
    }
    Ok(())
}

#[test]
#[ignore = "needs valkey-server: run `cargo xtask test`"]
fn what_would_fail_halfway_through_a_restore_is_found_first() -> Result<()> {
    let (volume, valkey) = (Volume::new(), programs("VALKEY_SERVERS").pop().unwrap());
    save(&volume, &valkey, "large.rdb", &["DEBUG POPULATE 4000 key 10000"])?;
    save(&volume, &valkey, "again.rdb", &["SET key:7 1"])?;
    save(&volume, &valkey, "database.rdb", &["SELECT 2", "SET a 1"])?;
    save(&volume, &programs("REDIS_SERVERS").pop().unwrap(), "array.rdb", &["ARSET odd 0 x"])?;
    let check = |names, room| check(&volume, &valkey, names, room);
    assert_eq!(check(&["large.rdb"], Some((2, 32 << 20))), "4000");
    let cases = [
        (check(&["large.rdb"], Some((1, 32 << 20))), "raise the memory limit"),
        (check(&["again.rdb", "large.rdb"], None), "in two of the files"),
        (check(&["database.rdb"], None), "cluster-databases set to 3"),
        (check(&["array.rdb"], None), "key \"odd\" is a Redis array"),
    ];
    cases.iter().for_each(|(found, expected)| assert!(found.contains(expected), "{found}"));
    Ok(())
}

#[test]
fn the_fullest_shard_must_fit() {
    let mut weights = vec![0; Slot::COUNT.into()];
    (weights[0], weights[16383]) = (3, 1);
    assert!(check_fit(&weights, 40 << 20, (2, 30 << 20)).is_ok());
    let refusal = check_fit(&weights, 40 << 20, (2, 29 << 20)).unwrap_err().to_string();
    assert!(refusal.contains("about 30 MiB of data, and may hold 29"), "{refusal}");
}
