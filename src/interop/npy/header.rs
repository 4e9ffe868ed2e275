//! The header of an array of any shape: a Python dictionary. `py_literal` parses it, but takes time that
//! is exponential in its depth, and knows only today's spelling. So it gets a checked and tidied copy.

use std::io::{self, Read};

use num_traits::ToPrimitive;
use py_literal::Value;

use super::type_code;
use crate::dtype::DType;
use crate::error::{Result, error};

const MAGIC: &[u8] = b"\x93NUMPY";

/// The elements start at a multiple of this.
const ALIGNMENT: usize = 64;

const MAX_PADDED_BYTES: usize = 1 << 20;

/// Without the padding. NumPy has the same limit.
const MAX_TEXT_BYTES: usize = 10_000;

/// One for the dictionary, one for the shape, and one for a date's unit. Counting them bounds the
/// depth, wherever strings begin and end.
const MAX_BRACKETS: usize = 3;

const NATIVE_ORDER: u8 = if cfg!(target_endian = "little") { b'<' } else { b'>' };

pub(super) struct Header {
    /// The byte order and the type: `<f4`.
    pub descr: String,
    pub extents: Vec<u64>,
    pub is_fortran_order: bool,
}

impl Header {
    /// Reads up to the first element. `name` names the input in errors.
    pub fn read(reader: &mut dyn Read, name: &str) -> Result<Self> {
        checked_text(reader).and_then(|text| Self::parse(&text)).map_err(|cause| match cause.kind() {
            io::ErrorKind::UnexpectedEof => error!(Io, "{name} is cut off in its header"),
            _ => error!(Io, "{name} is not a valid .npy file: {cause}"),
        })
    }

    fn parse(text: &[u8]) -> io::Result<Self> {
        let literal: Value = String::from_utf8_lossy(text).parse().map_err(io::Error::other)?;
        let items = literal.as_dict().map_or(&[][..], Vec::as_slice);
        let get = |wanted: &str| {
            items
                .iter()
                .rfind(|(key, _)| key.as_string().is_some_and(|key| key == wanted))
                .map(|(_, value)| value)
        };
        let lacks = |what: &str| io::Error::other(format!("its header has no {what}"));
        let extents = get("shape").and_then(|shape| {
            let extents = shape.as_tuple().or(shape.as_list())?;
            extents.iter().map(|extent| extent.as_integer()?.to_u64()).collect()
        });
        Ok(Self {
            descr: get("descr")
                .and_then(Value::as_string)
                .ok_or_else(|| lacks("'descr' of a plain type"))?
                .clone(),
            extents: extents.ok_or_else(|| lacks("'shape' of integers from 0 to 2^64 - 1"))?,
            is_fortran_order: get("fortran_order")
                .and_then(Value::as_boolean)
                .ok_or_else(|| lacks("'fortran_order' of True or False"))?,
        })
    }

    /// Whether the elements have the type with this code, in any byte order.
    pub fn holds(&self, code: &str) -> bool {
        self.descr.strip_prefix(['<', '>', '|']) == Some(code)
    }
}

/// What a file has before its elements, which are in row-major order and this machine's byte order.
pub(super) fn encode(dtype: DType, shape: &[usize]) -> Result<Vec<u8>> {
    let (order, code) = (if dtype.size() == 1 { '|' } else { char::from(NATIVE_ORDER) }, type_code(dtype)?);
    let extents: String = shape.iter().map(|extent| format!("{extent}, ")).collect();
    let text = format!("{{'descr': '{order}{code}', 'fortran_order': False, 'shape': ({extents}), }}");
    let before_text = MAGIC.len() + 4;
    let len = (before_text + text.len() + 1).next_multiple_of(ALIGNMENT) - before_text;
    let padded = format!("{text:width$}\n", width = len - 1);
    Ok([MAGIC, &[1, 0], &(len as u16).to_le_bytes(), padded.as_bytes()].concat())
}

fn checked_text(reader: &mut dyn Read) -> io::Result<Vec<u8>> {
    let mut start = Vec::new();
    reader.take(MAGIC.len() as u64 + 2).read_to_end(&mut start)?;
    let length_bytes = match start.strip_prefix(MAGIC) {
        Some([1, 0]) => 2,
        Some([2 | 3, 0]) => 4,
        Some([major, minor]) => {
            return Err(io::Error::other(format!("its version {major}.{minor} is unknown")));
        }
        _ => return Err(io::Error::other(format!("it starts with \"{}\"", start.escape_ascii()))),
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
    Ok(modernised(text))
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
