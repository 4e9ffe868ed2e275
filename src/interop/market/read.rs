//! A file's entries, read to the host.

use std::marker::PhantomData;
use std::path::Path;

use super::header::{Field, Format, Header, Symmetry};
use super::lines::Lines;
use super::value::{Fault, Value};
use crate::error::{Error, ErrorKind, Result, ensure};
use crate::interop::entries::{room_for_triplets, sum};
use crate::{Context, GpuArray, GpuCsr, Number};

/// The format counts rows and columns from here.
const FIRST_INDEX: usize = 1;

/// A file that stands at its first entry.
pub(super) struct Reader<T> {
    lines: Lines,
    pub header: Header,
    element: PhantomData<T>,
}

/// A place from 0, the element there, and any element at its mirror image.
type Entry<T> = ([usize; 2], T, Option<T>);

impl<T: Number> Reader<T> {
    pub fn open(path: &Path) -> Result<Self> {
        let mut lines = Lines::open(path)?;
        Header::read(&mut lines, T::DTYPE).map(|header| Self { lines, header, element: PhantomData })
    }

    pub fn into_sparse(self, ctx: &Context) -> Result<GpuCsr<T>> {
        let (name, Header { format, symmetry, shape, entries, .. }) = (self.lines.name.clone(), self.header);
        let most = if symmetry == Symmetry::General { entries } else { entries.saturating_mul(2) };
        let mut triplets = room_for_triplets(ctx, &name, shape, entries..=most)?;
        self.for_each(|[row, column], value| {
            if format == Format::Coordinate || !value.is_zero() {
                triplets.push((row, column, value));
            }
            Ok(())
        })?;
        GpuCsr::merging(ctx, shape, &triplets, |place, pair| sum(&name, FIRST_INDEX, place, pair))
    }

    pub fn into_dense(self, ctx: &Context) -> Result<GpuArray<T>> {
        let (name, [rows, columns]) = (self.lines.name.clone(), self.header.shape);
        let bytes = (rows as u128 * columns as u128).saturating_mul(size_of::<T>() as u128);
        let room = ctx.check_room(&[bytes]).and_then(|()| crate::os::room_for(rows * columns));
        let mut elements = room.map_err(|cause| {
            cause.during(format_args!("load {name} as {rows} rows of {columns} elements"))
        })?;
        elements.resize(rows * columns, T::zero());
        self.for_each(|place, value| {
            let element = &mut elements[place[0] * columns + place[1]];
            // Adding to the first zero would lose the sign of a -0.
            *element =
                if element.is_zero() { value } else { sum(&name, FIRST_INDEX, place, [*element, value])? };
            Ok(())
        })?;
        GpuArray::from_slice(ctx, [rows, columns], &elements)
    }

    /// Visits each entry, and after it any mirror image.
    fn for_each(mut self, mut visit: impl FnMut([usize; 2], T) -> Result<()>) -> Result<()> {
        let Header { symmetry, shape, entries, .. } = self.header;
        let mut next = [symmetry.first_row(0), 0];
        for found in 0..entries {
            ensure!(
                self.lines.advance_to_numbers()?,
                Io,
                "{} has {found} entries, but its size line asks for {entries}",
                self.lines.name
            );
            let ([row, column], value, mirrored) = self.entry(next).map_err(|fault| self.explain(fault))?;
            visit([row, column], value)?;
            mirrored.map_or(Ok(()), |value| visit([column, row], value))?;
            if self.header.format == Format::Array {
                next = if row + 1 < shape[0] {
                    [row + 1, column]
                } else {
                    [symmetry.first_row(column + 1), column + 1]
                };
            }
        }
        if self.lines.advance_to_numbers()? {
            return Err(self.lines.mistake(
                ErrorKind::Io,
                &format!("the size line says {entries} entries, and this is one more"),
            ));
        }
        Ok(())
    }

    /// The current line's entry. In the array format its place is `next`.
    fn entry(&self, next: [usize; 2]) -> Result<Entry<T>, Fault> {
        let Header { format, field, symmetry, shape, .. } = self.header;
        let mut words = self.lines.text.split_whitespace();
        let mut index = || words.next().and_then(|word| word.parse::<usize>().ok()).ok_or(Fault::Malformed);
        let [row, column] = if format == Format::Array {
            next
        } else {
            let place = [index()?, index()?];
            if !(0..2).all(|axis| (FIRST_INDEX..=shape[axis]).contains(&place[axis])) {
                return Err(Fault::Outside(place));
            }
            place.map(|index| index - FIRST_INDEX)
        };
        let value = Value::parse(field, words)?;
        let element: T = value.to_element().ok_or(Fault::TooLarge)?;
        let mirrored = match symmetry {
            Symmetry::Skew if row == column && !element.is_zero() => return Err(Fault::SkewDiagonal),
            _ if symmetry == Symmetry::General || row == column => None,
            _ => Some(value.mirrored(symmetry).to_element().ok_or(Fault::MirrorTooLarge)?),
        };
        Ok(([row, column], element, mirrored))
    }

    fn explain(&self, fault: Fault) -> Error {
        let (Header { format, field, shape: [rows, columns], .. }, dtype) = (self.header, T::DTYPE.name());
        let (kind, reason) = match fault {
            Fault::Malformed => {
                let place = if format == Format::Coordinate { "a row, a column and " } else { "" };
                let value = match field {
                    Field::Pattern => "no value",
                    Field::Integer => "one integer",
                    Field::Real => "one real number",
                    Field::Complex => "a real and an imaginary part",
                };
                (ErrorKind::Io, format!("an entry of this file has {place}{value}"))
            }
            Fault::Outside([row, column]) => (
                ErrorKind::Io,
                format!(
                    "row {row} and column {column} are outside {rows} rows and {columns} columns, which count from 1"
                ),
            ),
            Fault::TooLarge => (ErrorKind::InvalidInput, format!("its value does not fit {dtype}")),
            Fault::MirrorTooLarge => (ErrorKind::InvalidInput, format!("its negative does not fit {dtype}")),
            Fault::SkewDiagonal => {
                (ErrorKind::Io, "a skew-symmetric matrix has zeros on its diagonal".into())
            }
        };
        self.lines.mistake(kind, &reason)
    }
}
