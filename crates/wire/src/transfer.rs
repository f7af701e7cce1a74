//! Finds the end of a snapshot on the wire without reading its format, which may be newer than we are.

use std::io::{self, BufRead, ErrorKind, Read};

use anyhow::Result;

/// `header` is `<length>`, or `EOF:<mark>` if that mark follows the last byte.
pub fn body<'a>(header: &str, source: impl BufRead + 'a) -> Result<Box<dyn Read + 'a>> {
    Ok(match header.strip_prefix("EOF:") {
        Some(mark) => Box::new(UntilMark { source, mark: mark.into(), held: Vec::new(), given: 0 }),
        None => Box::new(Exactly(source.take(header.parse()?))),
    })
}

struct Exactly<R>(io::Take<R>);

impl<R: Read> Read for Exactly<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.0.read(buffer)? {
            0 if self.0.limit() > 0 => Err(ErrorKind::UnexpectedEof.into()),
            count => Ok(count),
        }
    }
}

struct UntilMark<R> {
    source: R,
    mark: Vec<u8>,
    /// Its last bytes are not given out, because they may be the mark.
    held: Vec<u8>,
    given: usize,
}

impl<R: BufRead> Read for UntilMark<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.held.len() <= self.given + self.mark.len() {
            self.held.drain(..std::mem::take(&mut self.given));
            if self.held == self.mark {
                return Ok(0);
            }
            let more = self.source.fill_buf()?;
            let count @ 1.. = more.len() else { return Err(ErrorKind::UnexpectedEof.into()) };
            self.held.extend_from_slice(more);
            self.source.consume(count);
        }
        let count = (&self.held[self.given..self.held.len() - self.mark.len()]).read(buffer)?;
        self.given += count;
        Ok(count)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_transfer_ends_at_its_mark_or_length_and_nowhere_else() {
        for chunk in 1..12 {
            let read = |header, sent: &'static [u8]| {
                io::read_to_string(body(header, io::BufReader::with_capacity(chunk, sent)).unwrap())
            };
            assert_eq!(read("EOF:END", b"ENxENyEND").unwrap(), "ENxENy");
            assert_eq!(read("4", b"dataPING").unwrap(), "data");
            assert!(read("EOF:END", b"dataEN").is_err() && read("5", b"data").is_err());
        }
    }
}
