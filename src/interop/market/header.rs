//! The banner and the size line.

use super::lines::Lines;
use crate::dtype::{Class, DType};
use crate::error::{ErrorKind, Result, ensure, error};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Format {
    /// Each entry has its row and column.
    Coordinate,
    /// Every entry, column by column.
    Array,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Field {
    Pattern,
    Integer,
    Real,
    Complex,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Symmetry {
    General,
    Symmetric,
    Skew,
    Hermitian,
}

#[derive(Clone, Copy)]
pub(super) struct Header {
    pub format: Format,
    pub field: Field,
    pub symmetry: Symmetry,
    pub shape: [usize; 2],
    /// The lines that follow. Each may stand for its mirror image too.
    pub entries: u128,
}

/// The banner's words. The format's own lists lack `unsigned-integer`, which SciPy writes, and `double`.
const OBJECTS: &[(&str, ())] = &[("matrix", ())];
const FORMATS: &[(&str, Format)] = &[("coordinate", Format::Coordinate), ("array", Format::Array)];
const FIELDS: &[(&str, Field)] = &[
    ("real", Field::Real),
    ("double", Field::Real),
    ("complex", Field::Complex),
    ("integer", Field::Integer),
    ("unsigned-integer", Field::Integer),
    ("pattern", Field::Pattern),
];
const SYMMETRIES: &[(&str, Symmetry)] = &[
    ("general", Symmetry::General),
    ("symmetric", Symmetry::Symmetric),
    ("skew-symmetric", Symmetry::Skew),
    ("hermitian", Symmetry::Hermitian),
];

fn meaning<M: Copy>(lines: &Lines, word: &str, known: &[(&str, M)]) -> Result<M> {
    known.iter().find(|&&(spelling, _)| spelling == word).map(|&(_, meaning)| meaning).ok_or_else(|| {
        let spellings: Vec<_> = known.iter().map(|(spelling, _)| spelling).collect();
        lines.mistake(ErrorKind::Io, &format!("{word:?} is not one of {spellings:?}"))
    })
}

impl Header {
    /// Fails if the file's field cannot be read as `dtype`.
    pub fn read(lines: &mut Lines, dtype: DType) -> Result<Self> {
        lines.advance()?;
        let (name, banner) = (lines.name.clone(), lines.shown().to_lowercase());
        let ["%%matrixmarket" | "%matrixmarket", object, format, field_word, symmetry_word] =
            banner.split_whitespace().collect::<Vec<_>>()[..]
        else {
            return Err(error!(
                Io,
                "{name} must start with \"%%MatrixMarket matrix\" and three more words, not {:?}. \
                 It must be ASCII or UTF-8, with lines that end in LF or CRLF",
                lines.shown()
            ));
        };
        meaning(lines, object, OBJECTS)?;
        let (format, field) = (meaning(lines, format, FORMATS)?, meaning(lines, field_word, FIELDS)?);
        let symmetry = meaning(lines, symmetry_word, SYMMETRIES)?;
        if field == Field::Pattern && (format == Format::Array || symmetry == Symmetry::Skew) {
            return Err(lines.mistake(ErrorKind::Io, "the format does not allow such a pattern"));
        }
        let is_readable = match field {
            Field::Pattern | Field::Integer => true,
            Field::Real => matches!(dtype.class(), Class::Float | Class::Half | Class::Complex),
            Field::Complex => dtype.class() == Class::Complex,
        };
        ensure!(
            is_readable,
            InvalidInput,
            "{name} has {field_word} entries, which cannot be read as {}",
            dtype.name()
        );

        ensure!(lines.advance_to_numbers()?, Io, "{name} ends before its size line");
        let sizes: Option<Vec<usize>> = lines.text.split_whitespace().map(|size| size.parse().ok()).collect();
        let (rows, columns, entries) = match (format, sizes.as_deref()) {
            (Format::Coordinate, Some(&[rows, columns, entries])) => (rows, columns, entries as u128),
            (Format::Array, Some(&[rows, columns])) => (rows, columns, symmetry.stored_of(rows, columns)),
            (Format::Coordinate, _) => {
                return Err(lines.mistake(ErrorKind::Io, "it should give the rows, columns and entries"));
            }
            (Format::Array, _) => {
                return Err(lines.mistake(ErrorKind::Io, "it should give an array's rows and columns"));
            }
        };
        ensure!(
            symmetry == Symmetry::General || rows == columns,
            Io,
            "{name} is {symmetry_word}, but has {rows} rows and {columns} columns"
        );
        Ok(Self { format, field, symmetry, shape: [rows, columns], entries })
    }
}

impl Symmetry {
    /// How many entries a file in the array format holds.
    fn stored_of(self, rows: usize, columns: usize) -> u128 {
        let all = rows as u128 * columns as u128;
        match self {
            Self::General => all,
            Self::Symmetric | Self::Hermitian => (all + rows as u128) / 2,
            Self::Skew => all.saturating_sub(rows as u128) / 2,
        }
    }

    /// The row at which a column of such a file starts.
    pub fn first_row(self, column: usize) -> usize {
        match self {
            Self::General => 0,
            Self::Symmetric | Self::Hermitian => column,
            Self::Skew => column + 1,
        }
    }
}
