//! The packed form of a small collection.

const HEADER: usize = 6;
const END: u8 = 0xff;

/// Numbers come as text. Absent if the bytes are damaged.
pub fn entries(bytes: &[u8]) -> Option<Vec<Vec<u8>>> {
    let (mut rest, mut entries) = (bytes.get(HEADER..)?, Vec::new());
    while *rest.first()? != END {
        let (text, size) = entry(rest)?;
        entries.push(text);
        // Each entry ends with its size, in groups of seven bits. Some servers write a leading zero.
        let groups = size.ilog2() as usize / 7 + 1 + usize::from(*rest.get(size)? == 0);
        rest = rest.get(size + groups..)?;
    }
    Some(entries)
}

/// Also returns how many bytes it takes.
fn entry(bytes: &[u8]) -> Option<(Vec<u8>, usize)> {
    let text = |start, length| Some((bytes.get(start..start + length)?.to_vec(), start + length));
    let number = |number: i64, size| Some((number.to_string().into_bytes(), size));
    let signed = |width: usize| {
        let mut padded = [0; 8];
        padded[8 - width..].copy_from_slice(bytes.get(1..=width)?);
        number(i64::from_le_bytes(padded) >> (64 - 8 * width), 1 + width)
    };
    let with_next = |high: u8| Some(u16::from_be_bytes([high, *bytes.get(1)?]));
    match *bytes.first()? {
        small @ ..0x80 => number(small.into(), 1),
        first @ 0x80..0xc0 => text(1, usize::from(first & 0x3f)),
        first @ 0xc0..0xe0 => number(((with_next(first)? << 3).cast_signed() >> 3).into(), 2),
        first @ 0xe0..0xf0 => text(2, with_next(first & 0x0f)?.into()),
        0xf0 => text(5, u32::from_le_bytes(*bytes.get(1..)?.first_chunk()?) as usize),
        first @ 0xf1..=0xf3 => signed(usize::from(first - 0xf0) + 1),
        0xf4 => signed(8),
        _ => None,
    }
}
