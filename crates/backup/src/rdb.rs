//! Reads an RDB stream from end to end in constant memory, and cuts it into what `RESTORE` takes.

mod input;
mod value;

use std::io::{Read, Write};

use anyhow::Result;
use ring::digest::{Context, SHA256};

use self::input::{CRC, Input};
use crate::manifest::Content;
use crate::refuse;

/// That of Redis 7.2 and Valkey 8. Later ones of Redis reuse numbers that mean something else to Valkey.
pub const SHARED_VERSION: u16 = 11;
/// That of Valkey 9.
const NEWEST_VERSION: u16 = 80;
const LONGEST_TEXT: u64 = 4 << 10;

pub enum Entry {
    Key(Key),
    /// The code of a library of functions.
    Functions(Vec<u8>),
    /// The name of a module that has data outside any key.
    ModuleData(String),
}

pub struct Key {
    pub database: u64,
    /// Empty unless the reader [keeps](Keep) values, like the next.
    pub name: Vec<u8>,
    pub value: Value,
    pub size: u64,
    /// In milliseconds since 1970.
    pub expires_at: Option<i64>,
    /// Whether time alone can take it away.
    pub is_volatile: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Value {
    /// A short string that does not expire.
    Text(Vec<u8>),
    /// As `DUMP` gives it.
    Dump(Vec<u8>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Keep {
    Nothing,
    Functions,
    /// And functions.
    Values,
}

pub struct Reader<R, W> {
    input: Input<R, Hashing<W>>,
    keep: Keep,
    pub version: u16,
    database: u64,
    keys: u64,
}

impl<R: Read, W: Write> Reader<R, W> {
    /// `copy` gets exactly the bytes of the file.
    pub fn open(source: R, copy: W, keep: Keep) -> Result<Self> {
        let mut input = Input::new(source, Hashing(copy, Context::new(&SHA256)));
        let version = version(&input.array()?)?;
        Ok(Self { input, keep, version, database: 0, keys: 0 })
    }

    /// Nothing at the end, once the file's own checksum has been found right.
    pub fn next_entry(&mut self) -> Result<Option<Entry>> {
        let mut expires_at = None;
        loop {
            let input = &mut self.input;
            match input.byte()? {
                0xff => return self.check_sum().map(|()| None),
                0xfe => self.database = input.length()?,
                0xfd => expires_at = Some(i64::from(i32::from_le_bytes(input.array()?)) * 1000),
                0xfc => expires_at = Some(i64::from_le_bytes(input.array()?)),
                // The sizes of tables, notes about the server, and a key's frequency and idle time.
                0xfb => input.skip_lengths(2)?,
                0xfa => value::pair(input)?,
                0xf9 => input.skip(1)?,
                0xf8 => input.skip_lengths(1)?,
                0xf7 => {
                    let name = module_name(input.length()?);
                    return value::skip_module_data(input).map(|()| Some(Entry::ModuleData(name)));
                }
                0xf5 => {
                    return self
                        .text(self.keep != Keep::Nothing)
                        .map(|code| Some(Entry::Functions(code)));
                }
                // The sizes of a slot.
                0xf4 => input.skip_lengths(3)?,
                0xf3 => {
                    return refuse(
                        "it was saved while slots were being imported, so it has half of a move",
                    );
                }
                kind => return self.key(kind, expires_at).map(|key| Some(Entry::Key(key))),
            }
        }
    }

    /// Whether anything follows the end. Only for a source that ends.
    pub fn has_more(&mut self) -> Result<bool> {
        self.input.has_more()
    }

    pub fn content(self) -> Content {
        Content {
            bytes: self.input.offset(),
            keys: self.keys,
            sha256: hex::encode(self.input.copy.1.finish()),
        }
    }

    fn text(&mut self, is_kept: bool) -> Result<Vec<u8>> {
        if is_kept { self.input.string() } else { self.input.skip_string().map(|()| Vec::new()) }
    }

    fn key(&mut self, kind: u8, expires_at: Option<i64>) -> Result<Key> {
        let name = self.text(self.keep == Keep::Values)?;
        let start = self.input.offset();
        let value = self.value(kind, expires_at.is_some())?;
        self.keys += 1;
        let is_volatile = expires_at.is_some() || kind == value::HASH_WITH_TTLS;
        Ok(Key {
            database: self.database,
            name,
            value,
            size: self.input.offset() - start,
            expires_at,
            is_volatile,
        })
    }

    fn value(&mut self, kind: u8, expires: bool) -> Result<Value> {
        if self.keep != Keep::Values {
            return value::skip(&mut self.input, kind).map(|()| Value::Dump(Vec::new()));
        }
        self.input.kept.insert(Vec::with_capacity(256)).push(kind);
        let text = match kind {
            value::STRING if !expires => self.input.string_up_to(LONGEST_TEXT)?,
            _ => value::skip(&mut self.input, kind).map(|()| None)?,
        };
        let mut dump = self.input.kept.take().unwrap_or_default();
        Ok(text.map(Value::Text).unwrap_or_else(|| {
            dump.extend(self.version.to_le_bytes());
            dump.extend(CRC.checksum(&dump).to_le_bytes());
            Value::Dump(dump)
        }))
    }

    fn check_sum(&mut self) -> Result<()> {
        let computed = self.input.settle()?;
        // Files have one from version 5 on, and it is 0 with `rdbchecksum no`.
        let stored = if self.version >= 5 { u64::from_le_bytes(self.input.array()?) } else { 0 };
        self.input.settle()?;
        if [0, computed].contains(&stored) {
            Ok(())
        } else {
            refuse("it is corrupt: its CRC-64 is wrong")
        }
    }
}

fn version(header: &[u8; 9]) -> Result<u16> {
    let number =
        |magic: &[u8]| str::from_utf8(header.strip_prefix(magic)?).ok()?.parse::<u16>().ok();
    match (number(b"REDIS"), number(b"VALKEY")) {
        (Some(version @ 1..=SHARED_VERSION), _) | (_, Some(version @ NEWEST_VERSION)) => {
            Ok(version)
        }
        (Some(version), _) => refuse(format!(
            "it is too new: RDB version {version} is from Redis 7.4 or later, which Valkey cannot read"
        )),
        (_, Some(version)) => refuse(format!(
            "it is too new: it has RDB version {version}, and this operator reads up to {NEWEST_VERSION}"
        )),
        _ if header.starts_with(b"\x1f\x8b") => {
            refuse("it is compressed with gzip: unpack it first")
        }
        _ => refuse("it is not an RDB file"),
    }
}

/// Nine characters of six bits each, and then ten bits of version.
fn module_name(id: u64) -> String {
    const ALPHABET: &[u8] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";
    (0..9).map(|place| char::from(ALPHABET[(id >> (58 - 6 * place)) as usize & 63])).collect()
}

/// With `ring`, which is faster than `sha2` on a processor that has no SHA instructions.
struct Hashing<W>(W, Context);

impl<W: Write> Write for Hashing<W> {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.1.update(bytes);
        self.0.write_all(bytes).map(|()| bytes.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        self.0.flush()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Saved by those servers, with every type, a stream's group, a time to live, two databases and a library.
    const FILES: [(&[u8], u16, usize); 2] = [
        (include_bytes!("../fixtures/redis-7.2.rdb"), 11, 14),
        (include_bytes!("../fixtures/valkey-9.1.rdb"), 80, 15),
    ];

    fn read(source: impl Read) -> Result<(u16, Vec<Entry>, Vec<u8>)> {
        let mut copy = Vec::new();
        let mut reader = Reader::open(source, &mut copy, Keep::Values)?;
        let entries =
            std::iter::from_fn(|| reader.next_entry().transpose()).collect::<Result<_>>()?;
        Ok((reader.version, entries, copy))
    }

    #[test]
    fn real_files_are_read_to_their_last_byte_wherever_a_read_ends() {
        for (file, version, keys) in FILES {
            for cut in 1..file.len() {
                let (found, entries, copy) =
                    read(file[..cut].chain(&file[cut..]).chain(&b"the end mark of a transfer"[..]))
                        .unwrap();
                assert_eq!((found, entries.len(), copy.as_slice()), (version, keys + 1, file));
            }
            let entries = read(file).unwrap().1;
            let key = |name: &[u8]| {
                entries
                    .iter()
                    .find_map(|entry| {
                        if let Entry::Key(key) = entry {
                            (key.name == name).then_some(key)
                        } else {
                            None
                        }
                    })
                    .unwrap()
            };
            assert_eq!(
                (key(b"-70000").database, key(&[b'a'; 60]).expires_at),
                (3, Some(4_102_444_800_000))
            );
        }
    }

    #[test]
    fn the_hash_is_that_of_sha256sum() {
        let mut reader = Reader::open(FILES[0].0, std::io::sink(), Keep::Nothing).unwrap();
        while reader.next_entry().unwrap().is_some() {}
        assert_eq!(
            reader.content().sha256,
            "be7f8db5a09dfb3dd5dbd6079ae06d732c392dc36aac4802200bb6d604d59077"
        );
    }

    #[test]
    fn every_cut_and_every_flipped_byte_is_refused() {
        for (file, ..) in FILES {
            for place in 0..file.len() {
                assert!(read(&file[..place]).err().unwrap().to_string().contains("truncated"));
                let mut flipped = file.to_vec();
                flipped[place] ^= 0x55;
                assert!(
                    read(flipped.as_slice()).err().unwrap().is::<crate::Refusal>(),
                    "byte {place}"
                );
            }
        }
    }

    #[test]
    fn only_short_lasting_strings_are_decoded() {
        let long = [&b"\x00\x01d\x50\x01"[..], &[b'x'; 4097]].concat();
        let file = [
            &b"REDIS0011\x00\x01a\x02hi\x00\x01b\xc1\x18\xfc"[..],
            b"\x00\x01c\xc3\x04\x05\x00z\x40\x00",
            &long,
            b"\xfc12345678\x00\x01e\x02hi\xff",
            &[0; 8],
        ];
        let text = |entry| match entry {
            Entry::Key(Key { value: Value::Text(text), .. }) => String::from_utf8(text).unwrap(),
            _ => "a dump".to_owned(),
        };
        let values: Vec<_> =
            read(file.concat().as_slice()).unwrap().1.into_iter().map(text).collect();
        assert_eq!(values, ["hi", "-1000", "zzzzz", "a dump", "a dump"]);
    }

    #[test]
    fn other_files_are_named() {
        for (header, words) in [
            (b"REDIS0012", "Redis 7.4"),
            (b"VALKEY081", "too new"),
            (b"\x1f\x8b1234567", "gzip"),
            (b"<html>abc", "not an RDB"),
        ] {
            assert!(version(header).unwrap_err().to_string().contains(words));
        }
    }

    #[test]
    fn a_modules_data_is_skipped_and_named() {
        let file = [
            &b"REDIS0011\xf7\x81"[..],
            &0x45e2_5238_df91_2c03_u64.to_be_bytes(),
            b"\x02\x02\x05\x02hi\x0412345678\x00\xff",
            &[0; 8],
        ]
        .concat();
        assert!(
            matches!(&read(file.as_slice()).unwrap().1[..], [Entry::ModuleData(name)] if name == "ReJSON-RL")
        );
    }
}
