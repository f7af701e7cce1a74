//! The versions of the format. Redis and Valkey share those up to 11, and give later type numbers different meanings.

use anyhow::Result;
use valkey_operator_contract::job::refuse;
use valkey_topology::Version;

use crate::{Requirement, value};

/// That of Redis 7.2 and Valkey 8.
const SHARED: u16 = 11;
/// That of Redis 8.8.
const NEWEST_OF_REDIS: u16 = 14;
const VALKEY_9_0: u16 = 80;
const VALKEY_9_2: u16 = 81;

#[derive(Clone, Copy)]
pub struct Format(pub u16);

impl Format {
    pub fn of_header(header: &[u8; 9]) -> Result<Self> {
        let number =
            |magic: &[u8]| str::from_utf8(header.strip_prefix(magic)?).ok()?.parse::<u16>().ok();
        match (number(b"REDIS"), number(b"VALKEY")) {
            (Some(version @ 1..VALKEY_9_0), _) | (_, Some(version @ VALKEY_9_0..)) => {
                Ok(Self(version))
            }
            _ if header.starts_with(b"\x1f\x8b") => {
                refuse("it is compressed with gzip: unpack it first")
            }
            _ => refuse("it is not an RDB file"),
        }
    }

    /// Whether it is from Redis 7.4 or later.
    pub fn is_of_later_redis(self) -> bool {
        (SHARED + 1..VALKEY_9_0).contains(&self.0)
    }

    /// Such a file is read for as long as it has nothing that the known ones lack.
    pub fn is_unknown(self) -> bool {
        self.0 > if self.is_of_later_redis() { NEWEST_OF_REDIS } else { VALKEY_9_2 }
    }

    /// The version for the dump of a value with this type of Valkey's: the lowest that is safe, so that most servers take it.
    pub fn for_dump(self, kind: u8) -> (u16, Option<Requirement>) {
        let needs = |minor, what| Some(Requirement::Valkey(Version(9, minor, 0), what));
        match kind {
            _ if self.0 > VALKEY_9_2 => (self.0, needs(3, "from a later Valkey")),
            value::HASH_WITH_TTLS => (VALKEY_9_0, needs(0, "a hash whose fields expire")),
            value::PATH_HASH => (VALKEY_9_2, needs(2, "a path hash")),
            _ => (self.0.min(SHARED), None),
        }
    }
}
