//! Matrix Market files. `sprs` parses them, but trusts their size line and takes them only clean.

use std::ops::Neg;
use std::path::Path;

use sprs::num_kinds::{Pattern, PrimitiveKind};
use sprs::num_matrixmarket::{MatrixMarketConjugate, MatrixMarketRead};

use crate::dtype::Class;
use crate::error::{Result, ensure, error};
use crate::{Error, Number};

type Triplets<T> = Vec<(usize, usize, T)>;

struct File<'a> {
    path: &'a Path,
    text: &'a [u8],
    banner: String,
    shape: [usize; 2],
}

pub(super) fn load<T: Number>(path: &Path) -> Result<([usize; 2], Triplets<T>)> {
    let name = path.display();
    let bytes = std::fs::read(path).map_err(|cause| error!(Io, "cannot read {name}: {cause}"))?;
    let text = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).trim_ascii_end();
    let first = lines(text).next().map(|(_, line)| shown(line)).unwrap_or_default();
    let banner = first.to_lowercase().split_whitespace().collect::<Vec<_>>().join(" ");
    let ["%%matrixmarket", "matrix", "coordinate", field, symmetry] =
        banner.split(' ').collect::<Vec<_>>()[..]
    else {
        return Err(error!(
            Io,
            "{name} must start with \"%%MatrixMarket matrix coordinate\" and two more words, not {first:?}"
        ));
    };
    ensure!(
        matches!(
            (field, symmetry),
            (_, "general" | "symmetric")
                | ("integer" | "real" | "complex", "skew-symmetric")
                | ("complex", "hermitian")
        ),
        Io,
        "{name} is {field} and {symmetry}, which the Matrix Market format does not allow"
    );

    let mut file = File { path, text, banner: banner.clone(), shape: [0; 2] };
    let sizes = file.content().next().map(|(_, line)| shown(line)).unwrap_or_default();
    let sizes: Option<Vec<usize>> = sizes.split_whitespace().map(|size| size.parse().ok()).collect();
    let Some(&[rows, columns, entries]) = sizes.as_deref() else {
        return Err(file.mistake(0, "it should give the rows, columns and entries"));
    };
    let found = file.content().count() - 1;
    ensure!(found == entries, Io, "{name} has {found} entries, but its size line says {entries}");
    ensure!(
        symmetry == "general" || rows == columns,
        Io,
        "{name} is {symmetry}, but has {rows} rows and {columns} columns"
    );
    file.shape = [rows, columns];

    let triplets = match (field, T::DTYPE.class()) {
        ("pattern", _) => file.read(|_: Pattern| Some(T::one())),
        ("integer", _) => {
            let overflows =
                |(_, line): (_, &[u8])| line.ends_with(i64::MIN.unsigned_abs().to_string().as_bytes());
            match (symmetry == "skew-symmetric").then(|| file.content().skip(1).position(overflows)).flatten()
            {
                Some(entry) => Err(file.mistake(entry + 1, "its negative does not fit an i64")),
                None => file.read(<T as num_traits::NumCast>::from::<i64>),
            }
        }
        ("real", Class::Float | Class::Half | Class::Complex) => file.read(|value| Some(T::of(value))),
        #[cfg(feature = "complex")]
        ("complex", Class::Complex) => file.read(|value: num_complex::Complex64| {
            let parts = [value.re, value.im];
            let narrow = parts.map(|part| part as f32);
            let bytes =
                if size_of::<T>() == 16 { bytemuck::bytes_of(&parts) } else { bytemuck::bytes_of(&narrow) };
            Some(bytemuck::checked::pod_read_unaligned(bytes))
        }),
        _ => Err(error!(
            InvalidInput,
            "{name} has {field} entries, which cannot be read as {}",
            T::DTYPE.name()
        )),
    };
    Ok((file.shape, triplets?))
}

impl File<'_> {
    /// The size line, and then each entry.
    fn content(&self) -> impl Iterator<Item = (usize, &[u8])> {
        lines(self.text).filter(|(_, line)| !line.starts_with(b"%"))
    }

    fn mistake(&self, place: usize, reason: &str) -> Error {
        let name = self.path.display();
        match self.content().nth(place) {
            Some((number, line)) => error!(Io, "line {number} of {name} is {:?}, but {reason}", shown(line)),
            None => error!(Io, "{name} ends before its size line"),
        }
    }

    fn read<N, T: Number>(&self, convert: impl Fn(N) -> Option<T>) -> Result<Triplets<T>>
    where
        N: Copy + Neg<Output = N> + PrimitiveKind + MatrixMarketRead + MatrixMarketConjugate,
    {
        // The reader panics at an entry outside the shape, so it is given the largest.
        let entries = self.content().count() - 1;
        let mut clean = format!("{}\n{most} {most} {entries}\n", self.banner, most = usize::MAX).into_bytes();
        self.content().skip(1).for_each(|(_, line)| clean.extend(line.iter().chain(b"\n")));
        let mut unread = &clean[..];
        let matrix = sprs::io::read_matrix_market_from_bufread::<N, usize, _>(&mut unread).map_err(|_| {
            let kind = self.banner.trim_start_matches("%%matrixmarket matrix coordinate ");
            self.mistake(entries - lines(unread).count(), &format!("that is no entry of a {kind} matrix"))
        })?;

        let (name, [rows, columns]) = (self.path.display(), self.shape);
        let triplets = matrix.triplet_iter().map(|(&value, (row, column))| {
            let entry = || format!("the entry at row {} and column {} of {name}", row + 1, column + 1);
            ensure!(
                row < rows && column < columns,
                Io,
                "{} is outside its {rows} rows and {columns} columns",
                entry()
            );
            let value = convert(value)
                .ok_or_else(|| error!(InvalidInput, "{} does not fit {}", entry(), T::DTYPE.name()))?;
            Ok((row, column, value))
        });
        triplets.collect()
    }
}

/// The lines that are not blank, trimmed, with their numbers.
fn lines(text: &[u8]) -> impl Iterator<Item = (usize, &[u8])> {
    (1..).zip(text.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii)).filter(|(_, line)| !line.is_empty())
}

fn shown(line: &[u8]) -> String {
    String::from_utf8_lossy(&line[..line.len().min(200)]).into_owned()
}
