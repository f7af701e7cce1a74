//! Reads an RDB stream from end to end in constant memory, and cuts it into what `RESTORE` takes.

mod input;
#[cfg(test)]
mod tests;
mod value;

use std::io::{Read, Write};

use anyhow::Result;
use ring::digest::{Context, SHA256};
use valkey_topology::Version;

use self::input::{CRC, Input};
use crate::manifest::Content;
use crate::{Refusal, refuse};

/// That of Redis 7.2 and Valkey 8. Later ones of Redis reuse numbers that mean something else to Valkey.
const SHARED_VERSION: u16 = 11;
/// Those of Valkey 9.0 and 9.2. A later one is read for as long as it has nothing that these lack.
const VALKEY_9_VERSION: u16 = 80;
const NEWEST_VERSION: u16 = 81;
/// What `valkey-cli --rdb -` leaves after the file: the hexadecimal end mark of the transfer.
const END_MARK_LENGTH: usize = 40;
const LONGEST_TEXT: u64 = 4 << 10;

pub const PART_OF_AOF: &str = "it is the base of an append-only file, and lacks the writes since the last rewrite: \
    start a server on the whole folder, run SAVE, and restore its dump.rdb";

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
        match self.read_entry() {
            Err(error) if self.version > NEWEST_VERSION && error.is::<Refusal>() => {
                refuse(format!(
                    "it has RDB version {}, and this operator knows up to {NEWEST_VERSION}: upgrade it, unless {error}",
                    self.version
                ))
            }
            entry => entry,
        }
    }

    fn read_entry(&mut self) -> Result<Option<Entry>> {
        let mut expires_at = None;
        loop {
            let input = &mut self.input;
            match input.byte()? {
                0xff => return self.check_sum().map(|()| None),
                0xfe => self.database = input.length()?,
                0xfd => expires_at = Some(i64::from(i32::from_le_bytes(input.array()?)) * 1000),
                0xfc => expires_at = Some(i64::from_le_bytes(input.array()?)),
                0xfa => self.note()?,
                // The sizes of tables, and a key's frequency and idle time.
                0xfb => input.skip_lengths(2)?,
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

    /// After the last entry.
    pub fn check_end(&mut self) -> Result<()> {
        let is_mark = |mark: [u8; END_MARK_LENGTH]| mark.iter().all(u8::is_ascii_hexdigit);
        let is_clean = !self.input.has_more()?
            || match self.input.array() {
                Err(error) if error.is::<Refusal>() => false,
                mark => is_mark(mark?) && !self.input.has_more()?,
            };
        if is_clean { Ok(()) } else { refuse("it is corrupt: more follows its end") }
    }

    pub fn content(self) -> Content {
        Content {
            bytes: self.input.offset(),
            keys: self.keys,
            keys_estimated: false,
            sha256: hex::encode(self.input.copy.1.finish()),
        }
    }

    fn note(&mut self) -> Result<()> {
        let name = self.input.string_up_to(LONGEST_TEXT)?.unwrap_or_default();
        let value = self.input.string_up_to(LONGEST_TEXT)?.unwrap_or_default();
        match (name.as_slice(), value.as_slice()) {
            (b"aof-base" | b"aof-preamble", b"1") => refuse(PART_OF_AOF),
            _ => Ok(()),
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

/// Copies a server's snapshot, and checks it as far as its format is known. Returns its version too.
pub fn copy(
    source: impl Read,
    target: impl Write,
    estimated_keys: u64,
    mut on_key: impl FnMut(),
) -> Result<(u16, Content)> {
    let mut reader = Reader::open(source, target, Keep::Nothing)?;
    let mut read = || {
        while let Some(entry) = reader.next_entry()? {
            matches!(entry, Entry::Key(_)).then(&mut on_key);
        }
        reader.check_end()
    };
    match read() {
        Err(error) if reader.version > NEWEST_VERSION && error.is::<Refusal>() => {
            reader.input.skip_to_end()?;
            let (version, content) = (reader.version, reader.content());
            Ok((version, Content { keys: estimated_keys, keys_estimated: true, ..content }))
        }
        outcome => outcome.map(|()| (reader.version, reader.content())),
    }
}

/// No earlier server loads a file of this version.
pub fn oldest_server(version: u16) -> Version {
    match version {
        ..VALKEY_9_VERSION => Version::default(),
        VALKEY_9_VERSION => Version(9, 0, 0),
        NEWEST_VERSION => Version(9, 2, 0),
        _ => Version(9, 3, 0),
    }
}

fn version(header: &[u8; 9]) -> Result<u16> {
    let number =
        |magic: &[u8]| str::from_utf8(header.strip_prefix(magic)?).ok()?.parse::<u16>().ok();
    match (number(b"REDIS"), number(b"VALKEY")) {
        (Some(version @ 1..=SHARED_VERSION), _) | (_, Some(version @ VALKEY_9_VERSION..)) => {
            Ok(version)
        }
        (Some(version), _) => refuse(format!(
            "it is too new: RDB version {version} is from Redis 7.4 or later, which Valkey cannot read"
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
