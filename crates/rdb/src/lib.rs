//! Reads an RDB stream of Valkey or Redis from end to end, and cuts it into what Valkey's `RESTORE` takes.

mod dump;
mod input;
mod listpack;
mod redis;
#[cfg(test)]
mod tests;
mod value;
mod version;

use std::io::{Read, Write};

use anyhow::Result;
use ring::digest::{Context, SHA256};
use serde::{Deserialize, Serialize};
use valkey_operator_contract::job::{Refusal, refuse};
use valkey_topology::Version;

pub use self::dump::{libraries_in, translate};
use self::input::Input;
use self::version::Format;

/// What `valkey-cli --rdb -` leaves after the file: the hexadecimal end mark of the transfer.
const END_MARK_LENGTH: usize = 40;
const LONGEST_TEXT: u64 = 4 << 10;

pub const PART_OF_AOF: &str = "it is the base of an append-only file, and lacks the writes since the last rewrite: \
    start a server on the whole folder, run SAVE, and restore its dump.rdb";
pub const HALF_OF_A_MOVE: &str =
    "it was saved while slots were being imported, so it has half of a move";

pub enum Entry {
    Key(Key),
    /// The code of a library of functions.
    Functions(Vec<u8>),
    /// The name of a module that has data outside any key.
    ModuleData(String),
}

pub struct Key {
    pub database: u64,
    pub name: Vec<u8>,
    /// Empty unless the reader [keeps](Keep) it.
    pub value: Value,
    pub size: u64,
    /// In milliseconds since 1970.
    pub expires_at: Option<i64>,
    /// Whether time alone can take it away.
    pub is_volatile: bool,
    pub requirement: Option<Requirement>,
}

/// What a value asks of a server, beyond being Valkey 8.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Requirement {
    /// This version or a later one, because the value is this kind of thing.
    Valkey(Version, &'static str),
    /// The module that has the type with this name.
    Module(String),
}

#[derive(Debug, PartialEq, Eq)]
pub enum Value {
    /// A short string that does not expire.
    Text(Vec<u8>),
    /// As Valkey's `DUMP` gives it.
    Dump(Vec<u8>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Keep {
    Nothing,
    /// Names, functions, and the values of modules, which only a server can judge.
    Outline,
    Everything,
}

/// What a file holds. It is stored in manifests, so fields are only ever added.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Content {
    pub bytes: u64,
    pub sha256: String,
    pub keys: u64,
    /// The format was too new to count them in, so that is what the server had a moment before.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub keys_estimated: bool,
}

pub struct Reader<R, W> {
    input: Input<R, W>,
    keep: Keep,
    format: Format,
    database: u64,
    keys: u64,
    stream_database: u64,
}

impl<R: Read, W: Write> Reader<R, W> {
    /// `copy` gets exactly the bytes of the file.
    pub fn open(source: R, copy: W, keep: Keep) -> Result<Self> {
        let mut input = Input::new(source, copy);
        let format = Format::of_header(&input.array()?)?;
        Ok(Self { input, keep, format, database: 0, keys: 0, stream_database: 0 })
    }

    /// The database of the writes that a primary sends after this snapshot, until it selects another.
    pub fn stream_database(&self) -> u64 {
        self.stream_database
    }

    /// Nothing at the end, once the file's own checksum has been found right.
    pub fn next_entry(&mut self) -> Result<Option<Entry>> {
        match self.read_entry() {
            Err(error) if self.format.is_unknown() && error.is::<Refusal>() => refuse(format!(
                "it has RDB version {}, which is newer than this operator: upgrade it, unless {error}",
                self.format.0
            )),
            entry => entry,
        }
    }

    fn read_entry(&mut self) -> Result<Option<Entry>> {
        let (mut expires_at, mut has_module_metadata) = (None, false);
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
                    let name = value::module_name(input.length()?);
                    return value::skip_module_data(input).map(|()| Some(Entry::ModuleData(name)));
                }
                0xf5 => return self.text().map(|code| Some(Entry::Functions(code))),
                // The sizes of a slot.
                0xf4 => input.skip_lengths(3)?,
                0xf3 if self.format.is_of_later_redis() => {
                    input.repeat(|it| it.skip(4).and_then(|()| value::skip_module_data(it)))?;
                    has_module_metadata = true;
                }
                0xf3 => return refuse(HALF_OF_A_MOVE),
                code @ 0xe0.. => return input.corrupt(format_args!("the unknown opcode {code}")),
                kind => {
                    let name = self.text()?;
                    return match has_module_metadata {
                        true => refuse(cannot_hold(&name, "has metadata of a Redis module")),
                        false => self.key(kind, name, expires_at).map(|key| Some(Entry::Key(key))),
                    };
                }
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

    fn note(&mut self) -> Result<()> {
        let name = self.input.string_up_to(LONGEST_TEXT)?.unwrap_or_default();
        let value = self.input.string_up_to(LONGEST_TEXT)?.unwrap_or_default();
        match (name.as_slice(), value.as_slice()) {
            (b"aof-base" | b"aof-preamble", b"1") => refuse(PART_OF_AOF),
            (b"repl-stream-db", number) => {
                self.stream_database = String::from_utf8_lossy(number).parse().unwrap_or(0);
                Ok(())
            }
            _ => Ok(()),
        }
    }

    fn text(&mut self) -> Result<Vec<u8>> {
        match self.keep {
            Keep::Nothing => self.input.skip_string().map(|()| Vec::new()),
            Keep::Outline | Keep::Everything => self.input.string(),
        }
    }

    fn key(&mut self, kind: u8, name: Vec<u8>, expires_at: Option<i64>) -> Result<Key> {
        let start = self.input.offset();
        let is_kept = match self.keep {
            Keep::Nothing => false,
            Keep::Outline => kind == value::MODULE,
            Keep::Everything => true,
        };
        let longest_text = (is_kept && expires_at.is_none()).then_some(LONGEST_TEXT);
        let read = dump::read(&mut self.input, self.format, kind, is_kept, longest_text)?;
        let found = read.or_else(|why| refuse(cannot_hold(&name, &why)))?;
        self.keys += 1;
        Ok(Key {
            database: self.database,
            name,
            size: (self.input.offset() - start).max(found.size()),
            expires_at,
            is_volatile: expires_at.is_some() || found.kind == value::HASH_WITH_TTLS,
            requirement: found.requirement,
            value: found.value,
        })
    }

    fn check_sum(&mut self) -> Result<()> {
        let computed = self.input.settle()?;
        // Files have one from version 5 on, and it is 0 with `rdbchecksum no`.
        let stored = if self.format.0 >= 5 { u64::from_le_bytes(self.input.array()?) } else { 0 };
        self.input.settle()?;
        if [0, computed].contains(&stored) {
            Ok(())
        } else {
            refuse("it is corrupt: its CRC-64 is wrong")
        }
    }
}

impl<R: Read, W: Write> Reader<R, Hashing<W>> {
    pub fn content(self) -> Content {
        Content {
            bytes: self.input.offset(),
            keys: self.keys,
            keys_estimated: false,
            sha256: hex::encode(self.input.copy.1.finish()),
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
    let mut reader = Reader::open(source, Hashing::new(target), Keep::Nothing)?;
    let mut read = || {
        while let Some(entry) = reader.next_entry()? {
            matches!(entry, Entry::Key(_)).then(&mut on_key);
        }
        reader.check_end()
    };
    let (outcome, Format(version)) = (read(), reader.format);
    match outcome {
        Err(error) if reader.format.is_unknown() && error.is::<Refusal>() => {
            reader.input.skip_to_end()?;
            Ok((
                version,
                Content { keys: estimated_keys, keys_estimated: true, ..reader.content() },
            ))
        }
        outcome => outcome.map(|()| (version, reader.content())),
    }
}

/// From the first line of its code, such as `#!lua name=mine`.
pub fn library_name(code: &[u8]) -> String {
    let line =
        String::from_utf8_lossy(code.split(|&byte| byte == b'\n').next().unwrap_or_default());
    let is_name = |(key, _): &(&str, &str)| key.eq_ignore_ascii_case("name");
    let name = line.split_whitespace().filter_map(|word| word.split_once('=')).find(is_name);
    name.map(|(_, name)| name.trim_matches(['"', '\'']).to_owned()).unwrap_or_default()
}

/// A key's name as a message may show it.
pub fn quoted(name: &[u8]) -> String {
    format!("\"{:.100}\"", name[..name.len().min(100)].escape_ascii().to_string())
}

fn cannot_hold(name: &[u8], why: &str) -> String {
    format!("key {} {why}, which Valkey cannot hold: delete it at the source", quoted(name))
}

/// Takes the SHA-256 of what is written through it, with `ring`, which is faster than `sha2` on most processors.
pub struct Hashing<W>(W, Context);

impl<W> Hashing<W> {
    pub fn new(target: W) -> Self {
        Self(target, Context::new(&SHA256))
    }
}

impl<W: Write> Write for Hashing<W> {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.1.update(bytes);
        self.0.write_all(bytes).map(|()| bytes.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        self.0.flush()
    }
}
