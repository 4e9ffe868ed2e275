//! The lines of a file, with their numbers for errors.

use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use flate2::bufread::MultiGzDecoder;

use crate::error::{Error, ErrorKind, Result};
use crate::interop::file::{open, unreadable};

/// The format allows 1,024. Without a limit, a small compressed file could fill the memory with one line.
const MAX_LINE_BYTES: u64 = 1 << 20;

const SHOWN_CHARACTERS: usize = 200;

pub(super) struct Lines {
    pub name: String,
    reader: Box<dyn BufRead>,
    bytes: Vec<u8>,
    /// The current line, trimmed.
    pub text: String,
    number: u64,
}

impl Lines {
    pub fn open(path: &Path) -> Result<Self> {
        let file = open(path)?;
        let reader: Box<dyn BufRead> = match super::is_compressed(path) {
            true => Box::new(BufReader::new(MultiGzDecoder::new(file))),
            false => Box::new(file),
        };
        Ok(Self {
            name: path.display().to_string(),
            reader,
            bytes: Vec::new(),
            text: String::new(),
            number: 0,
        })
    }

    /// Moves to the next line that is not blank. False at the file's end.
    pub fn advance(&mut self) -> Result<bool> {
        self.text.clear();
        while self.text.is_empty() {
            self.bytes.clear();
            let read = self.reader.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut self.bytes);
            let len = read.map_err(|cause| unreadable(&self.name, cause))?;
            if len == 0 {
                return Ok(false);
            }
            self.number += 1;
            self.text.push_str(String::from_utf8_lossy(&self.bytes).trim_start_matches('\u{feff}').trim());
            if len as u64 == MAX_LINE_BYTES && !self.bytes.ends_with(b"\n") {
                if !self.is_comment() {
                    return Err(self.mistake(ErrorKind::Io, &format!("it has over {MAX_LINE_BYTES} bytes")));
                }
                self.reader.skip_until(b'\n').map_err(|cause| unreadable(&self.name, cause))?;
            }
        }
        Ok(true)
    }

    /// The same, past comments too.
    pub fn advance_to_numbers(&mut self) -> Result<bool> {
        while self.advance()? {
            if !self.is_comment() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn is_comment(&self) -> bool {
        self.text.starts_with('%')
    }

    /// The start of the current line.
    pub fn shown(&self) -> String {
        self.text.chars().take(SHOWN_CHARACTERS).collect()
    }

    pub fn mistake(&self, kind: ErrorKind, reason: &str) -> Error {
        Error::new(kind, format!("line {} of {} is {:?}, but {reason}", self.number, self.name, self.shown()))
    }
}
