//! An application that writes every data type, with commands that must be applied exactly once.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use anyhow::Result;
use valkey_operator_copier::{Outside, Servers};
use valkey_operator_wire::Rejection;
use valkey_topology::Slot;

use crate::deployment::until;

/// `@` is a hash tag, and `#` a number that never repeats. A `;` separates commands.
const WRITES: [&str; 24] = [
    "INCR @counter",
    "APPEND @text #",
    "SET @session # EX 3600",
    "SET @gone #;DEL @gone",
    "MSET @one # @two #",
    "SETBIT @bits # 1",
    "INCRBYFLOAT @float 0.1",
    "RPUSH @list # #;LMOVE @list @other-list LEFT RIGHT",
    "SADD @set # x#;SPOP @set",
    "SADD @numbers #;SUNIONSTORE @union @set @numbers",
    "HINCRBY @hash # 1;HINCRBYFLOAT @hash float 1.5",
    "ZINCRBY @sorted 0.1 m#;ZUNIONSTORE @sum 2 @sorted @sorted",
    "GEOADD @places 13.36 38.11 p#",
    "PFADD @unique #",
    "XADD @stream MAXLEN ~ 100 LIMIT 500 * n #;XTRIM @stream MINID ~ 1 LIMIT 10",
    "XGROUP CREATE @queue g 0 MKSTREAM;XADD @queue * n #;XREADGROUP GROUP g c COUNT 1 STREAMS @queue >",
    "XADD @queue * n #;XAUTOCLAIM @queue g d 0 0 COUNT 1;XTRIM @queue MAXLEN 50",
    "MULTI;INCR @first;LPUSH @second #;EXEC",
    "EVAL redis.call('INCR',KEYS[1])redis.call('RPUSH',KEYS[2],'#') 2 @scripted @scripted-list",
    "SET @renamed #;RENAME @renamed @new-name;COPY @new-name @copy REPLACE",
    "PEXPIRE @counter 36000000;PERSIST @counter;PEXPIRE @hash 36000000",
    "PUBLISH news #",
    // Not every version has these.
    "HSET @fields a # b #;HEXPIRE @fields 3600 FIELDS 1 a;HPERSIST @fields FIELDS 1 b",
    "HSETEX @fields EX 7200 FIELDS 1 c #;HGETEX @fields EX 60000 FIELDS 1 a;HGETDEL @fields FIELDS 1 b",
];
const TAGS: u64 = 101;

#[derive(Default)]
pub struct Writer {
    rounds: AtomicU64,
    must_stop: AtomicBool,
}

impl Writer {
    /// Goes on through failovers and reshards.
    pub fn run(&self, source: &Outside) {
        while !self.must_stop.load(Ordering::Relaxed) {
            let _it_finds_the_primaries_again = self.write(source);
            std::thread::sleep(std::time::Duration::from_millis(10));
        }
    }

    fn write(&self, source: &Outside) -> Result<()> {
        let primaries = source.primaries()?;
        let mut servers =
            primaries.iter().map(|it| source.connect(&it.endpoint)).collect::<Result<Vec<_>>>()?;
        for _ in 0..500 {
            let round = self.rounds.fetch_add(1, Ordering::Relaxed);
            let tag = format!("{{{}}}", round % TAGS);
            let owner = primaries
                .iter()
                .position(|it| it.slots.contains(Slot::of_key(tag.as_bytes())))
                .unwrap();
            let commands = WRITES[round as usize % WRITES.len()]
                .replace('@', &tag)
                .replace('#', &round.to_string());
            for command in commands.split(';') {
                match servers[owner].call(&command.split(' ').collect::<Vec<_>>()) {
                    Err(error)
                        if matches!(
                            Rejection::code(&error),
                            Some("ERR" | "BUSYGROUP" | "NOGROUP")
                        ) => {}
                    outcome => _ = outcome?,
                }
            }
        }
        Ok(())
    }

    /// Returns once every kind of write has been tried on every tag again.
    pub fn wait_for_writes(&self) -> Result<()> {
        let wanted = self.rounds.load(Ordering::Relaxed) + TAGS * WRITES.len() as u64;
        until(|| Ok(self.rounds.load(Ordering::Relaxed) >= wanted))
    }

    pub fn stop(&self) {
        self.must_stop.store(true, Ordering::Relaxed);
    }
}
