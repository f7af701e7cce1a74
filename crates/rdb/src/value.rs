//! Where each type of value ends. Nothing is decoded: a server does that.

use std::io::{Read, Write};

use anyhow::Result;

use crate::input::Input;

pub const STRING: u8 = 0;
pub const HASH: u8 = 4;
pub const MODULE: u8 = 7;
/// The newest form of one.
pub const STREAM: u8 = 21;
/// The type that Valkey 9 gives a hash whose fields have times to live.
pub const HASH_WITH_TTLS: u8 = 22;
/// Of Valkey 9.2.
pub const PATH_HASH: u8 = 23;
/// The bytes of an entry's ID.
pub const STREAM_ID: u64 = 16;

pub fn skip<R: Read, W: Write>(input: &mut Input<R, W>, kind: u8) -> Result<()> {
    match kind {
        // A string, or a collection that is packed into one.
        STRING | 9..=13 | 16 | 17 | 20 => input.skip_string(),
        // A list or a set.
        1 | 2 | 14 => input.repeat(Input::skip_string),
        // A sorted set whose scores are text. The three highest lengths stand for NaN and the infinities.
        3 => input.repeat(|input| {
            input.skip_string()?;
            let length = input.byte()?;
            input.skip(if length < 253 { length.into() } else { 0 })
        }),
        HASH => input.repeat(pair),
        // A sorted set.
        5 => input.repeat(|input| input.skip_string().and_then(|()| input.skip(8))),
        // A list of packed and plain nodes.
        18 => input.repeat(|input| input.length().and_then(|_| input.skip_string())),
        15 | 19 | STREAM => skip_stream(input, kind, |_| Ok(())),
        HASH_WITH_TTLS => input.repeat(|input| pair(input).and_then(|()| input.skip(8))),
        // Each path, and its fields.
        PATH_HASH => input.repeat(|input| input.skip_string().and_then(|()| input.repeat(pair))),
        _ => input.corrupt(format_args!("the unknown type {kind}")),
    }
}

fn pair<R: Read, W: Write>(input: &mut Input<R, W>) -> Result<()> {
    input.skip_string().and_then(|()| input.skip_string())
}

/// Modules tag each thing that they write, so it can be skipped without them.
pub fn skip_module_data<R: Read, W: Write>(input: &mut Input<R, W>) -> Result<()> {
    loop {
        match input.length()? {
            0 => return Ok(()),
            1 | 2 => input.skip_lengths(1)?,
            3 => input.skip(4)?,
            4 => input.skip(8)?,
            5 => input.skip_string()?,
            _ => return input.corrupt("an unknown tag in a module's data"),
        }
    }
}

/// Nine characters of six bits each, and then ten bits of version.
pub fn module_name(id: u64) -> String {
    const ALPHABET: &[u8] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";
    (0..9).map(|index| char::from(ALPHABET[(id >> (58 - 6 * index)) as usize & 63])).collect()
}

pub fn skip_stream<R: Read, W: Write>(
    input: &mut Input<R, W>,
    kind: u8,
    mut after_group: impl FnMut(&mut Input<R, W>) -> Result<()>,
) -> Result<()> {
    const TIME: u64 = 8;
    let (has_counters, has_active_times) = (kind >= 19, kind >= 21);
    input.repeat(pair)?;
    input.skip_lengths(if has_counters { 8 } else { 3 })?;
    input.repeat(|group| {
        group.skip_string()?;
        group.skip_lengths(if has_counters { 3 } else { 2 })?;
        group.repeat(|pending| {
            pending.skip(STREAM_ID + TIME).and_then(|()| pending.skip_lengths(1))
        })?;
        group.repeat(|consumer| {
            consumer.skip_string()?;
            consumer.skip(if has_active_times { 2 * TIME } else { TIME })?;
            consumer.repeat(|pending| pending.skip(STREAM_ID))
        })?;
        after_group(group)
    })
}
