//! One value, as the payload of `DUMP` and `RESTORE`: its type, its bytes, a version and a checksum.

use std::io::{Read, Write, sink};

use anyhow::Result;
use valkey_operator_contract::job::refuse;

use crate::input::{CRC, Input};
use crate::version::Format;
use crate::{Requirement, Value, cannot_hold, redis, value};

const TRAILER: usize = 10;

pub struct Found {
    /// Valkey's number for its type.
    pub kind: u8,
    pub value: Value,
    pub requirement: Option<Requirement>,
}

impl Found {
    pub fn size(&self) -> u64 {
        let (Value::Text(bytes) | Value::Dump(bytes)) = &self.value;
        bytes.len() as u64
    }
}

/// The inner error says what the value is, if Valkey has nothing like it. A string of up to `longest_text` is decoded.
pub fn read<R: Read, W: Write>(
    input: &mut Input<R, W>,
    format: Format,
    kind: u8,
    is_kept: bool,
    longest_text: Option<u64>,
) -> Result<Result<Found, String>> {
    let (mut dump, mut module) = (Vec::new(), None);
    let kind = if format.is_of_later_redis() && kind >= value::HASH_WITH_TTLS {
        match redis::convert(input, kind)? {
            Ok(converted) => dump = converted,
            Err(what) => return Ok(Err(what)),
        }
        dump[0]
    } else {
        if is_kept {
            let kept = input.kept.insert(std::mem::take(&mut input.spare));
            kept.clear();
            kept.reserve(256);
            kept.push(kind);
        }
        let mut text = None;
        match (kind, longest_text) {
            (value::STRING, Some(longest)) => text = input.string_up_to(longest)?,
            (value::MODULE, _) => {
                module = Some(Requirement::Module(value::module_name(input.length()?)));
                value::skip_module_data(input)?;
            }
            _ => value::skip(input, kind)?,
        }
        dump = input.kept.take().unwrap_or(dump);
        if let Some(text) = text {
            input.spare = dump;
            return Ok(Ok(Found { kind, value: Value::Text(text), requirement: None }));
        }
        kind
    };
    let (version, requirement) = format.for_dump(kind);
    if !dump.is_empty() {
        dump.extend(version.to_le_bytes());
        dump.extend(CRC.checksum(&dump).to_le_bytes());
    }
    Ok(Ok(Found { kind, value: Value::Dump(dump), requirement: module.or(requirement) }))
}

/// Makes the payload of any server's `RESTORE` one that Valkey takes.
pub fn translate(name: &[u8], payload: &[u8]) -> Result<(Vec<u8>, Option<Requirement>)> {
    let (mut input, format) = open(payload)?;
    let kind = input.byte()?;
    let found = read(&mut input, format, kind, true, None)?;
    let found = found.or_else(|why| refuse(cannot_hold(name, &why)))?;
    let (Value::Text(dump) | Value::Dump(dump)) = found.value;
    Ok((dump, found.requirement))
}

/// The code of each library in the payload of `FUNCTION RESTORE`.
pub fn libraries_in(payload: &[u8]) -> Result<Vec<Vec<u8>>> {
    let (mut input, mut libraries) = (open(payload)?.0, Vec::new());
    while input.has_more()? {
        match input.byte()? {
            0xf5 => libraries.push(input.string()?),
            _ => return input.corrupt("something other than a library"),
        }
    }
    Ok(libraries)
}

fn open(payload: &[u8]) -> Result<(Input<&[u8], std::io::Sink>, Format)> {
    let Some((body, [low, high, ..])) = payload.split_last_chunk::<TRAILER>() else {
        return refuse("a payload is truncated");
    };
    Ok((
        Input::with_buffer(body.len() + 1, body, sink()),
        Format(u16::from_le_bytes([*low, *high])),
    ))
}
