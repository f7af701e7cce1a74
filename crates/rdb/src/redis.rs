//! The types that Redis has added since 7.2, written again as Valkey's.

use std::io::{Read, Write};

use anyhow::Result;

use crate::input::Input;
use crate::{listpack, value};

/// Hashes whose fields expire. The release candidates of 7.4 wrote 22 and 23.
const LARGE_HASH: u8 = 24;
const SMALL_HASH: u8 = 25;
/// Those of Redis 8.6, with idempotent producers, and of 8.8, which also has `XNACK`.
const STREAM_WITH_PRODUCERS: u8 = 26;
const STREAM_WITH_RELEASED_ENTRIES: u8 = 27;
const ARRAY: u8 = 28;

struct Field {
    name: Vec<u8>,
    value: Vec<u8>,
    /// In milliseconds since 1970.
    expires_at: Option<u64>,
}

/// Returns Valkey's type and bytes. The inner error says what the value is, if Valkey has nothing like it.
pub fn convert<R: Read, W: Write>(
    input: &mut Input<R, W>,
    kind: u8,
) -> Result<Result<Vec<u8>, String>> {
    match kind {
        LARGE_HASH => large_hash(input).map(|fields| Ok(hash(&fields))),
        SMALL_HASH => small_hash(input).map(|fields| Ok(hash(&fields))),
        STREAM_WITH_PRODUCERS | STREAM_WITH_RELEASED_ENTRIES => stream(input, kind),
        ARRAY => Ok(Err("is a Redis array".to_owned())),
        _ => Ok(Err(format!("has Redis's type {kind}"))),
    }
}

/// Each field's time counts from the earliest, and from 1, because 0 means never.
fn large_hash<R: Read, W: Write>(input: &mut Input<R, W>) -> Result<Vec<Field>> {
    let (earliest, mut fields) = (u64::from_le_bytes(input.array()?), Vec::new());
    input.repeat(|input| {
        let expires_at = input.length()?.checked_sub(1).map(|time| earliest.saturating_add(time));
        fields.push(Field { name: input.string()?, value: input.string()?, expires_at });
        Ok(())
    })?;
    Ok(fields)
}

/// After the earliest time comes a listpack of each field's name, value and time, where 0 means never.
fn small_hash<R: Read, W: Write>(input: &mut Input<R, W>) -> Result<Vec<Field>> {
    input.skip(8)?;
    let field = |entries: &[Vec<u8>]| {
        let [name, value, time] = entries else { return None };
        let time: u64 = str::from_utf8(time).ok()?.parse().ok()?;
        Some(Field {
            name: name.clone(),
            value: value.clone(),
            expires_at: (time > 0).then_some(time),
        })
    };
    let entries = listpack::entries(&input.string()?);
    let fields = entries.and_then(|entries| entries.chunks(3).map(field).collect());
    fields.map_or_else(|| input.corrupt("a damaged hash"), Ok)
}

/// Redis keeps its type after the last time is removed. A plain hash suits Valkey 8 too.
fn hash(fields: &[Field]) -> Vec<u8> {
    let has_times = fields.iter().any(|field| field.expires_at.is_some());
    let mut bytes = vec![if has_times { value::HASH_WITH_TTLS } else { value::HASH }];
    write_length(&mut bytes, fields.len());
    for field in fields {
        for text in [&field.name, &field.value] {
            write_length(&mut bytes, text.len());
            bytes.extend(text);
        }
        if has_times {
            bytes.extend(field.expires_at.map_or(-1, u64::cast_signed).to_le_bytes());
        }
    }
    bytes
}

fn write_length(bytes: &mut Vec<u8>, length: usize) {
    match length {
        ..0x40 => bytes.push(length as u8),
        _ => bytes.extend([0x80].into_iter().chain((length as u32).to_be_bytes())),
    }
}

/// These are Valkey's streams with more at the end of each group and of the whole.
fn stream<R: Read, W: Write>(input: &mut Input<R, W>, kind: u8) -> Result<Result<Vec<u8>, String>> {
    let mut released = 0;
    input.kept = Some(vec![value::STREAM]);
    value::skip_stream(input, value::STREAM, |group| {
        if kind == STREAM_WITH_RELEASED_ENTRIES {
            let kept = group.kept.take();
            group.repeat(|entry| entry.skip(value::STREAM_ID).map(|()| released += 1))?;
            group.kept = kept;
        }
        Ok(())
    })?;
    let bytes = input.kept.take().unwrap_or_default();
    // How long and how many IDs are remembered; then the producers, and two counters.
    input.skip_lengths(2)?;
    Ok(match (released, input.length()?) {
        (0, 0) => input.skip_lengths(2).map(|()| Ok(bytes))?,
        (0, _) => Err("is a stream with the idempotent producers of XADD IDMP".to_owned()),
        _ => Err("is a stream with pending entries that XNACK has released".to_owned()),
    })
}
