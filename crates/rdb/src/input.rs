//! The bytes, lengths and strings that an RDB file is made of.

use std::io::{ErrorKind, Read, Write};

use anyhow::Result;
use crc::{CRC_64_REDIS, Crc, Digest, Table};
use valkey_operator_contract::job::refuse;

pub static CRC: Crc<u64, Table<16>> = Crc::<u64, Table<16>>::new(&CRC_64_REDIS);
const BUFFER: usize = 128 << 10;
/// Valkey's own limit on a key.
const LONGEST_STRING: u64 = 512 << 20;
const LZF: u8 = 3;

/// Passes all that it consumes, and nothing beyond, on to `copy`.
pub struct Input<R, W> {
    source: R,
    pub copy: W,
    buffer: Box<[u8]>,
    /// Up to here the buffer has been passed on, consumed and filled.
    passed: usize,
    position: usize,
    end: usize,
    before_buffer: u64,
    crc: Digest<'static, u64, Table<16>>,
    /// While present, it gets every byte that is consumed.
    pub kept: Option<Vec<u8>>,
    /// The memory of the last one that was not needed.
    pub spare: Vec<u8>,
}

enum Header {
    Length(u64),
    Encoding(u8),
}

impl<R: Read, W: Write> Input<R, W> {
    pub fn new(source: R, copy: W) -> Self {
        Self::with_buffer(BUFFER, source, copy)
    }

    pub fn with_buffer(size: usize, source: R, copy: W) -> Self {
        Self {
            source,
            copy,
            buffer: vec![0; size.min(BUFFER)].into(),
            passed: 0,
            position: 0,
            end: 0,
            before_buffer: 0,
            crc: CRC.digest(),
            kept: None,
            spare: Vec::new(),
        }
    }

    pub fn offset(&self) -> u64 {
        self.before_buffer + self.position as u64
    }

    pub fn corrupt<T>(&self, what: impl std::fmt::Display) -> Result<T> {
        refuse(format!("it is corrupt: {what} near byte {}", self.offset()))
    }

    /// The checksum of all that has been consumed.
    pub fn settle(&mut self) -> Result<u64> {
        let fresh = &self.buffer[std::mem::replace(&mut self.passed, self.position)..self.position];
        self.crc.update(fresh);
        self.copy.write_all(fresh)?;
        Ok(self.crc.clone().finalize())
    }

    pub fn has_more(&mut self) -> Result<bool> {
        if self.position == self.end {
            self.settle()?;
            self.before_buffer += self.end as u64;
            (self.passed, self.position, self.end) = (0, 0, 0);
            self.end = loop {
                match self.source.read(&mut self.buffer) {
                    Err(error) if error.kind() == ErrorKind::Interrupted => {}
                    outcome => break outcome?,
                }
            };
        }
        Ok(self.position < self.end)
    }

    fn consume(&mut self, mut count: u64, mut take: impl FnMut(&[u8])) -> Result<()> {
        while count > 0 {
            if !self.has_more()? {
                return refuse(format!(
                    "it is truncated: it ends in the middle, after {} bytes",
                    self.offset()
                ));
            }
            let bytes = &self.buffer[self.position..]
                [..count.min((self.end - self.position) as u64) as usize];
            take(bytes);
            if let Some(kept) = &mut self.kept {
                kept.extend_from_slice(bytes);
            }
            self.position += bytes.len();
            count -= bytes.len() as u64;
        }
        Ok(())
    }

    pub fn skip(&mut self, count: u64) -> Result<()> {
        self.consume(count, |_| ())
    }

    pub fn skip_to_end(&mut self) -> Result<()> {
        while self.has_more()? {
            self.position = self.end;
        }
        Ok(())
    }

    pub fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        // Most of a file's reads are of one byte.
        if let Some(&array) = self.buffer[self.position..self.end].first_chunk() {
            self.position += N;
            self.kept.iter_mut().for_each(|kept| kept.extend(array));
            return Ok(array);
        }
        let (mut array, mut filled) = ([0; N], 0);
        self.consume(N as u64, |bytes| {
            array[filled..][..bytes.len()].copy_from_slice(bytes);
            filled += bytes.len();
        })?;
        Ok(array)
    }

    pub fn byte(&mut self) -> Result<u8> {
        self.array().map(|[byte]| byte)
    }

    fn header(&mut self) -> Result<Header> {
        Ok(match self.byte()? {
            short @ ..0x40 => Header::Length(short.into()),
            high @ 0x40..0x80 => {
                Header::Length(u16::from_be_bytes([high & 0x3f, self.byte()?]).into())
            }
            0x80 => Header::Length(u32::from_be_bytes(self.array()?).into()),
            0x81 => Header::Length(u64::from_be_bytes(self.array()?)),
            encoding @ 0xc0..=0xc3 => Header::Encoding(encoding & 3),
            _ => return self.corrupt("an unknown length"),
        })
    }

    pub fn length(&mut self) -> Result<u64> {
        match self.header()? {
            Header::Length(length) => Ok(length),
            Header::Encoding(_) => self.corrupt("a string in place of a length"),
        }
    }

    pub fn skip_lengths(&mut self, count: usize) -> Result<()> {
        (0..count).try_for_each(|_| self.length().map(drop))
    }

    /// Reads a count, and then that many of something.
    pub fn repeat(&mut self, mut each: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        (0..self.length()?).try_for_each(|_| each(self))
    }

    pub fn skip_string(&mut self) -> Result<()> {
        let size = match self.header()? {
            Header::Length(length) => length,
            Header::Encoding(LZF) => (self.length()?, self.length()?).0,
            Header::Encoding(integer) => 1 << integer,
        };
        self.skip(size)
    }

    pub fn string(&mut self) -> Result<Vec<u8>> {
        self.string_up_to(LONGEST_STRING)?
            .map_or_else(|| self.corrupt("a string of over 512 MiB"), Ok)
    }

    /// A longer one is skipped.
    pub fn string_up_to(&mut self, longest: u64) -> Result<Option<Vec<u8>>> {
        let number = match self.header()? {
            Header::Length(length) if length > longest => return self.skip(length).map(|()| None),
            Header::Length(length) => return self.bytes(length).map(Some),
            Header::Encoding(0) => i8::from_le_bytes(self.array()?).into(),
            Header::Encoding(1) => i16::from_le_bytes(self.array()?).into(),
            Header::Encoding(2) => i32::from_le_bytes(self.array()?),
            Header::Encoding(_) => {
                let (packed, unpacked) = (self.length()?, self.length()?);
                if packed.max(unpacked) > longest {
                    return self.skip(packed).map(|()| None);
                }
                // To the library the length is only an upper limit.
                return match lzf::decompress(&self.bytes(packed)?, unpacked as usize) {
                    Ok(text) if text.len() as u64 == unpacked => Ok(Some(text)),
                    _ => self.corrupt("a string that does not unpack"),
                };
            }
        };
        Ok(Some(number.to_string().into_bytes()))
    }

    fn bytes(&mut self, count: u64) -> Result<Vec<u8>> {
        let mut text = Vec::with_capacity(BUFFER.min(count as usize));
        self.consume(count, |bytes| text.extend_from_slice(bytes)).map(|()| text)
    }
}
