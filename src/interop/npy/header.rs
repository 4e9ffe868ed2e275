//! The header of an array of any shape. `npyz` parses it, but trusts its length, takes time that is
//! exponential in its depth, and knows only today's spelling. So it gets a checked and tidied copy.

use std::io::{self, Read};
use std::panic::catch_unwind;

use npyz::NpyHeader;

use crate::error::{Result, error};

const MAX_PADDED_BYTES: usize = 1 << 20;

/// Without the padding. NumPy has the same limit.
const MAX_TEXT_BYTES: usize = 10_000;

/// One for the dictionary, one for the shape, and one for a date's unit. Counting them bounds the
/// depth, wherever strings begin and end.
const MAX_BRACKETS: usize = 3;

const NATIVE_ORDER: u8 = if cfg!(target_endian = "little") { b'<' } else { b'>' };

/// Reads up to the first element. `name` names the input in errors.
pub(super) fn read(reader: &mut impl Read, name: &str) -> Result<NpyHeader> {
    let parse = |header: Vec<u8>| {
        // With overflow checks on, `npyz` panics where the product of the shape exceeds a `u64`.
        catch_unwind(|| NpyHeader::from_reader(&header[..]))
            .unwrap_or_else(|_| Err(io::Error::other("its shape is too large")))
    };
    checked_copy(reader).and_then(parse).map_err(|cause| match cause.kind() {
        io::ErrorKind::UnexpectedEof => error!(Io, "{name} is cut off in its header"),
        _ => error!(Io, "{name} is not a valid .npy file: {cause}"),
    })
}

fn checked_copy(reader: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut start = Vec::new();
    reader.take(8).read_to_end(&mut start)?;
    let length_bytes = match &start[..] {
        b"\x93NUMPY\x01\x00" => 2,
        b"\x93NUMPY\x02\x00" | b"\x93NUMPY\x03\x00" => 4,
        // `npyz` says what is wrong with it.
        _ => return Ok(start),
    };
    let mut length = [0; 4];
    reader.read_exact(&mut length[..length_bytes])?;
    let length = u32::from_le_bytes(length) as usize;
    check_limit(length, MAX_PADDED_BYTES, "bytes")?;
    let mut padded = vec![0; length];
    reader.read_exact(&mut padded)?;

    let text = padded.trim_ascii();
    check_limit(text.len(), MAX_TEXT_BYTES, "bytes besides its padding")?;
    let brackets = text.iter().filter(|byte| b"([{".contains(byte)).count();
    check_limit(brackets, MAX_BRACKETS, "opening brackets, as for a structured type")?;
    let text = modernised(text);
    Ok([&start, &(text.len() as u32).to_le_bytes()[..length_bytes], &text].concat())
}

fn check_limit(found: usize, limit: usize, unit: &str) -> io::Result<()> {
    if found > limit {
        return Err(io::Error::other(format!("its header has {found} {unit}, and the limit is {limit}")));
    }
    Ok(())
}

/// The text as NumPy writes it today.
fn modernised(text: &[u8]) -> Vec<u8> {
    let mut modern = Vec::new();
    for around in [b" ", text, b" "].concat().windows(3) {
        let byte = around[1];
        match (around[0], byte, around[2]) {
            // Python 2's `3L` and `u'shape'`.
            (b'0'..=b'9', b'L', _) | (b' ' | b'{' | b':' | b',', b'u', b'\'' | b'"') => modern.push(b' '),
            // `'=f4'` and `'f4'`.
            (b'\'' | b'"', b'=', _) => modern.push(NATIVE_ORDER),
            (b'\'' | b'"', b'a'..=b'z', b'0'..=b'9') => modern.extend([NATIVE_ORDER, byte]),
            _ => modern.push(byte),
        }
    }
    modern
}
