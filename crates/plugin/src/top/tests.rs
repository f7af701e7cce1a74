//! The page, from made-up samples and from real servers.

use std::net::SocketAddr;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};
use valkey_operator_test_servers::{Server, Subnet, with_each_version};
use valkey_operator_wire::{Connection, words};
use valkey_topology::Slot;

use super::keys::{Key, Keys};
use super::load::Load;
use super::sample::{Bounds, Login, Sample};
use super::{Pod, page};

const BOUNDS: Bounds = Bounds {
    interval: Duration::from_secs(1),
    keys: 1000,
    scan_time: Duration::from_secs(60),
    rows: 2,
};

fn render(samples: Vec<Result<Sample>>, bounds: Bounds) -> String {
    let pod = |(shard, sample)| Pod { shard, name: format!("db-{shard}-0"), sample };
    let page = page::render(&Vec::from_iter((0..).zip(samples).map(pod)), bounds).unwrap();
    anstream::adapter::strip_str(&page).to_string()
}

#[test]
fn the_lists_span_the_shards_that_answer_and_say_what_they_lack() {
    let key = |name: &str, bytes| Key { database: 0, name: name.into(), bytes, frequency: 9 };
    let sample = |max_memory, slow_commands, keys| Sample {
        load: Load {
            is_primary: true,
            memory: 512,
            max_memory,
            cpu_share: 0.25,
            ..Load::default()
        },
        slow_commands,
        slots: None,
        keys: Some(Ok(keys)),
    };
    let first = Keys {
        seen: 1000,
        unseen: Some(500),
        largest: vec![key("a", 30), key("b", 10)],
        hottest: None,
    };
    let third = Keys {
        seen: 1,
        unseen: None,
        largest: vec![key("c\n", 2048)],
        hottest: Some(vec![key("c\n", 2048)]),
    };
    let samples = vec![
        Ok(sample(Some(1024), Ok(Vec::new()), first)),
        Err(anyhow!("it does not answer in time")),
        Ok(sample(None, Err(anyhow!("NOPERM \x07no")), third)),
    ];
    let expected = r"Load over 1 second
SHARD  POD     ROLE       COMMANDS/S  CLIENTS  CPU  MEMORY                   EVICTIONS/S
0      db-0-0  Primary    0           0        25%  512 B of 1.0 KiB (50%)   0
1      db-1-0  No answer  -           -        -    -                        -
2      db-2-0  Primary    0           0        25%  512 B with no maxmemory  0
Nothing from db-1-0: it does not answer in time
No primary of shard 1 answers, so its keys are in none of the lists.

Newest slow commands, without their values
Nothing from db-2-0: NOPERM ?no

Largest of 1001 keys (a scan stops after 1000 keys or 1 minute on each shard)
SHARD  SIZE     DB  KEY
2      2.0 KiB  0   c\n
0      30 B     0   a
About 500 more were not looked at, and may be larger or hotter.

Hottest of those keys
SHARD  LFU COUNTER  DB  KEY
2      9            0   c\n
db-0-0 cannot tell: the uses of a key are counted only with maxmemory-policy allkeys-lfu or volatile-lfu.";
    assert_eq!(render(samples, BOUNDS), expected);
}

/// A primary with every slot, or one without cluster mode.
struct Primary {
    server: Server,
    address: SocketAddr,
    connection: Connection,
}

impl Primary {
    fn start(program: &Path, settings: &str) -> Result<Self> {
        let mut server = Server::new(program)?;
        let address = server.start(Subnet::unused().host(0), settings)?;
        let mut connection = Connection::open(address, None)?;
        if connection.info()?.is_cluster() {
            connection.call(&["CLUSTER", "ADDSLOTSRANGE", "0", "16383"])?;
            let deadline = Instant::now() + Duration::from_secs(30);
            while !connection.call(&["CLUSTER", "INFO"])?.text().contains("cluster_state:ok") {
                ensure!(Instant::now() < deadline, "the cluster did not form");
                std::thread::sleep(Duration::from_millis(50));
            }
        }
        Ok(Self { server, address, connection })
    }

    fn run(&mut self, commands: &[&str]) -> Result<()> {
        let mut run =
            |line: &&str| self.connection.call(&Vec::from_iter(line.split(' '))).map(drop);
        commands.iter().try_for_each(&mut run)
    }

    fn fill(&mut self, keys: u32) -> Result<()> {
        (0..keys).try_for_each(|number| self.run(&[&format!("SET key:{number} value")]))
    }

    fn sample(&self, (user, password): (&str, &str), bounds: Bounds) -> Result<Sample> {
        let login = Login { user: user.into(), password: password.into(), tls: None };
        Sample::take(self.address, login, bounds)
    }
}

const ANYONE: (&str, &str) = ("default", "");

#[track_caller]
fn assert_mentions(page: &str, parts: &[&str]) {
    parts.iter().for_each(|part| assert!(page.contains(part), "no {part:?} in:\n{page}"));
}

#[test]
#[ignore = "needs valkey-server: run `cargo xtask test`"]
fn the_hot_key_and_its_slot_are_found_under_load() -> Result<()> {
    with_each_version(|program| {
        let settings =
            "maxmemory 100mb\nmaxmemory-policy allkeys-lfu\ncluster-slot-stats-enabled yes";
        let mut primary = Primary::start(program, settings)?;
        primary.fill(300)?;
        primary.connection.call(&words!["SET", "big\x1b[2J", "x".repeat(1 << 20)])?;
        primary.run(&["SET {tag}1 a", "SET {tag}2 a", "SET {tag}3 a", "SET hot a"])?;

        let (mut client, is_done) =
            (Connection::open(primary.address, None)?, AtomicBool::new(false));
        let sample = std::thread::scope(|scope| {
            scope.spawn(|| {
                while !is_done.load(Ordering::Relaxed) {
                    client.call(&["GET", "hot"]).unwrap();
                }
            });
            let sample = primary.sample(ANYONE, Bounds { rows: 1, ..BOUNDS });
            is_done.store(true, Ordering::Relaxed);
            sample
        })?;
        assert!(sample.load.commands_per_second > 10.0 && sample.load.clients == 3);
        let page = render(vec![Ok(sample)], BOUNDS);
        let first_row = |title| {
            let row = page.split(title).nth(1).and_then(|section| section.lines().nth(2));
            Vec::from_iter(row.unwrap_or_default().split_whitespace())
        };
        let [hot, tag] = ["hot", "tag"].map(|key| Slot::of_key(key.as_bytes()).to_string());
        assert_eq!(first_row("Largest of 305 keys")[2..], ["MiB", "0", r"big\x1b[2J"], "{page}");
        assert_eq!(first_row("Hottest")[3], "hot", "{page}");
        assert_eq!(first_row("Fullest"), ["0", &tag, "3"], "{page}");
        assert_eq!(first_row("Busiest")[1], hot, "{page}");
        assert!(page.contains("of 100.0 MiB") && !page.contains("not looked at"), "{page}");
        Ok(())
    })
}

#[test]
#[ignore = "needs valkey-server: run `cargo xtask test`"]
fn it_keeps_to_its_bounds_and_only_reads() -> Result<()> {
    with_each_version(|program| {
        let mut primary = Primary::start(program, "")?;
        primary.fill(1000)?;
        primary.run(&["CONFIG RESETSTAT"])?;
        let bounds = Bounds { keys: 250, ..BOUNDS };
        let page = render(vec![primary.sample(ANYONE, bounds)], bounds);
        assert_mentions(&page, &["Largest of 250 keys", "About 750 more", "allkeys-lfu"]);
        assert_mentions(&page, &["The servers cannot tell: the load of a slot"]);

        let calls = primary.connection.call(&["INFO", "commandstats"])?.text();
        assert_mentions(&calls, &["cmdstat_memory|usage:calls=250,"]);
        let allowed =
            "config|resetstat info slowlog|get command|info cluster|slot-stats scan memory|usage";
        for (name, _) in calls.lines().filter_map(|it| it.strip_prefix("cmdstat_")?.split_once(':'))
        {
            assert!(allowed.split(' ').any(|it| it == name), "it ran {name}");
        }

        let bounds = Bounds { scan_time: Duration::ZERO, ..BOUNDS };
        let page = render(vec![primary.sample(ANYONE, bounds)], bounds);
        assert_mentions(&page, &["Largest of 0 keys", "About 1000 more"]);
        Ok(())
    })
}

#[test]
#[ignore = "needs valkey-server: run `cargo xtask test`"]
fn the_slow_log_shows_commands_and_keys_and_no_other_word() -> Result<()> {
    with_each_version(|program| {
        let mut primary = Primary::start(program, "slowlog-log-slower-than 0")?;
        primary.run(&[
            "acl setuser app on >SECRET +@all ~*",
            "auth app SECRET",
            "hello 2 auth app SECRET",
            "config set primaryauth SECRET",
            "set session\n SECRET",
            "hset user password SECRET",
            "object encoding user",
            "eval return'SECRET' 0 SECRET",
            "echo SECRET",
            "keys user*",
        ])?;
        let bounds = Bounds { rows: 50, keys: 0, ..BOUNDS };
        let page = render(vec![primary.sample(ANYONE, bounds)], bounds);
        assert!(!page.to_uppercase().contains("SECRET") && !page.contains("Largest"), "{page}");
        let shown = ["ACL SETUSER ...", "CONFIG SET ...", r"SET session\n ...", "HSET user ..."];
        assert_mentions(&page, &shown);
        assert_mentions(&page, &["OBJECT ENCODING user\n", "EVAL ...", "KEYS user*"]);
        Ok(())
    })
}

#[test]
#[ignore = "needs valkey-server: run `cargo xtask test`"]
fn a_user_with_few_rights_sees_what_it_may_in_every_database() -> Result<()> {
    with_each_version(|program| {
        let mut primary = Primary::start(program, "cluster-enabled no")?;
        primary.run(&["SET theirs a", "SELECT 3", "SET app:mine a"])?;
        primary.run(&["ACL SETUSER app on >word ~app:* +@read +info +select"])?;
        primary
            .run(&["ACL SETUSER blind on >word +info +scan +select", "ACL SETUSER default off"])?;
        let page = |login| render(vec![primary.sample(login, BOUNDS)], BOUNDS);

        let seen = page(("app", "word"));
        assert_mentions(&seen, &["Primary", "NOPERM", "3   app:mine", "About 1 more"]);
        assert!(!seen.contains("theirs") && !seen.contains("slots"), "{seen}");
        assert_mentions(&page(("blind", "word")), &["Primary", "'memory|usage'"]);
        assert_mentions(&page(("app", "wrong")), &["No answer", "WRONGPASS"]);
        assert_mentions(&page(ANYONE), &["name another with --user"]);
        Ok(())
    })
}

#[test]
#[ignore = "needs valkey-server: run `cargo xtask test`"]
fn a_frozen_server_is_given_up() -> Result<()> {
    with_each_version(|program| {
        let primary = Primary::start(program, "cluster-enabled no")?;
        primary.server.signal("STOP")?;
        let page = render(vec![primary.sample(ANYONE, BOUNDS)], BOUNDS);
        assert_mentions(&page, &["Nothing from db-0-0: it does not answer in time"]);
        Ok(())
    })
}
