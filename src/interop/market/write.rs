//! A matrix on the host, written as a file of the symmetry `general`.

use std::io::{self, BufWriter, Write};
use std::path::Path;

use flate2::Compression;
use flate2::write::GzEncoder;

use crate::dtype::Class;
use crate::interop::entries::parts;
use crate::interop::file;
use crate::{Number, Result};

pub(super) fn save_sparse<T: Number>(
    path: &Path,
    [rows, width]: [usize; 2],
    offsets: &[u64],
    columns: &[u64],
    values: &[T],
) -> Result<()> {
    save(path, |out| {
        writeln!(out, "%%MatrixMarket matrix coordinate {} general", field(values))?;
        writeln!(out, "{rows} {width} {}", values.len())?;
        for (row, ends) in offsets.windows(2).enumerate() {
            for entry in ends[0] as usize..ends[1] as usize {
                write!(out, "{} {} ", row + 1, columns[entry] + 1)?;
                write_value(out, values[entry])?;
            }
        }
        Ok(())
    })
}

pub(super) fn save_dense<T: Number>(
    path: &Path,
    [rows, columns]: [usize; 2],
    by_columns: &[T],
) -> Result<()> {
    save(path, |out| {
        writeln!(out, "%%MatrixMarket matrix array {} general\n{rows} {columns}", field(by_columns))?;
        by_columns.iter().try_for_each(|&value| write_value(out, value))
    })
}

fn save(path: &Path, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    file::save(path, |out| {
        if !super::is_compressed(path) {
            return write(out);
        }
        let mut text = BufWriter::new(GzEncoder::new(out, Compression::default()));
        write(&mut text)?;
        text.into_inner()?.finish().map(drop)
    })
}

fn field<T: Number>(values: &[T]) -> &'static str {
    match T::DTYPE.class() {
        Class::Complex => "complex",
        Class::Float | Class::Half => "real",
        // SciPy's word, which other readers lack. It reads an `integer` as an `i64`.
        _ if values.iter().any(|value| value.to_i64().is_none()) => "unsigned-integer",
        _ => "integer",
    }
}

/// A narrow float gets the digits of its `f64`, as readers go through that type and would round twice.
fn write_value<T: Number>(out: &mut dyn Write, value: T) -> io::Result<()> {
    match (T::DTYPE.class(), parts(value)) {
        (Class::Complex, [re, im]) => writeln!(out, "{re:?} {im:?}"),
        (Class::Float | Class::Half, [real, _]) => writeln!(out, "{real:?}"),
        _ => writeln!(out, "{value}"),
    }
}
