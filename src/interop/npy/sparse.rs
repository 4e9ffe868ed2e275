//! The archives of SciPy's `sparse.save_npz`.

use std::io::Read;
use std::path::Path;

use super::archive::Archive;
use super::header::Header;
use super::read::{Contents, Layout, Shapes};
use crate::dtype::DType;
use crate::error::{ensure, error};
use crate::interop::entries::{room_for_triplets, sum};
use crate::interop::file::unreadable;
use crate::os::room_for;
use crate::{Context, GpuCsr, Number, Result};

/// Three letters, as bytes or in UTF-32.
const MAX_FORMAT_BYTES: u64 = 12;

impl<T: Number> GpuCsr<T> {
    /// Reads a matrix that `scipy.sparse.save_npz` wrote, in the CSR, CSC or COO form. Entries may be in any
    /// order, and those at one place are added. With the `npy` feature.
    ///
    /// # Errors
    ///
    /// If the archive is damaged, holds another form or another type than `T`, a sum of entries is out of
    /// `T`'s range, or the matrix does not fit in memory.
    pub fn load_npz(ctx: &Context, path: impl AsRef<Path>) -> Result<Self> {
        let mut archive = Archive::open(path.as_ref())?;
        let (name, format) = (archive.name.clone(), archive.read("format", read_format)?);
        ensure!(
            ["csr", "csc", "coo"].contains(&&*format),
            Io,
            "{name} holds the form {format:?}, but only csr, csc and coo can be read. Save its tocsr()"
        );
        let shape = indices(ctx, &mut archive, "shape")?;
        let shape: [usize; 2] = shape[..]
            .try_into()
            .map_err(|_| error!(Io, "{name} has {} axes, but a matrix needs two", shape.len()))?;
        let (mut triplets, values) = archive.read("data", |mut file, data| {
            let layout = Layout::read(&mut file, data, &[T::DTYPE], Shapes::Vectors)?;
            let count = layout.shape.count() as u128;
            Ok((room_for_triplets(ctx, &name, shape, count..=count)?, layout.read_elements(ctx, file, data)?))
        })?;

        let count = values.layout.shape.count();
        let [rows, columns] = places(ctx, &mut archive, &format, shape, count)?;
        ensure!(
            rows.len() == count && columns.len() == count,
            Io,
            "{name} has {count} values, but {} row indices and {} column indices",
            rows.len(),
            columns.len()
        );
        let entries = rows.into_iter().zip(columns).zip(values.elements());
        triplets.extend(entries.map(|((row, column), value)| (row, column, value)));
        crate::api::sparse::check_triplets(shape, &triplets).map_err(|cause| unreadable(&name, cause))?;
        Self::merging(ctx, shape, &triplets, |place, pair| sum(&name, 0, place, pair))
    }
}

fn read_format(file: &mut dyn Read, name: &str) -> Result<String> {
    Header::read(file, name)?;
    let mut letters = Vec::new();
    file.take(MAX_FORMAT_BYTES).read_to_end(&mut letters).map_err(|cause| unreadable(name, cause))?;
    Ok(String::from_utf8_lossy(&letters).replace('\0', ""))
}

/// The row and the column of each entry.
fn places(
    ctx: &Context,
    archive: &mut Archive,
    format: &str,
    shape: [usize; 2],
    count: usize,
) -> Result<[Vec<usize>; 2]> {
    Ok(match format {
        "csr" => [expanded(ctx, archive, shape[0], count)?, indices(ctx, archive, "indices")?],
        "csc" => [indices(ctx, archive, "indices")?, expanded(ctx, archive, shape[1], count)?],
        // SciPy reads this newer layout too: the rows, and then the columns.
        _ if archive.find("coords").is_some() => {
            let (mut rows, mut columns) = (indices(ctx, archive, "coords")?, room_for(count)?);
            columns.extend(rows.drain(rows.len().saturating_sub(count)..));
            [rows, columns]
        }
        _ => [indices(ctx, archive, "row")?, indices(ctx, archive, "col")?],
    })
}

/// For each of `count` entries, which of the compressed rows or columns it is in.
fn expanded(ctx: &Context, archive: &mut Archive, extent: usize, count: usize) -> Result<Vec<usize>> {
    let offsets = indices(ctx, archive, "indptr")?;
    ensure!(
        offsets.len().checked_sub(1) == Some(extent)
            && (offsets[0], offsets[extent]) == (0, count)
            && offsets.is_sorted(),
        Io,
        "the {} offsets of indptr in {} should rise from 0 to {count} in {extent} steps",
        offsets.len(),
        archive.name
    );
    let mut owners = room_for(count)?;
    offsets[1..].iter().enumerate().for_each(|(owner, &end)| owners.resize(end, owner));
    Ok(owners)
}

fn indices(ctx: &Context, archive: &mut Archive, array: &str) -> Result<Vec<usize>> {
    archive.read(array, |file, name| {
        let contents = Contents::read(ctx, file, name, &[DType::I32, DType::I64], Shapes::Any)?;
        ensure!(
            !contents.layout.is_fortran_order,
            Io,
            "{name} is in Fortran order, which SciPy never writes"
        );
        let mut indices = room_for(contents.layout.shape.count())?;
        let push = |index: i64| {
            usize::try_from(index)
                .map(|index| indices.push(index))
                .map_err(|_| error!(Io, "{name} holds {index}, which is no index"))
        };
        match contents.layout.dtype {
            DType::I32 => contents.elements::<i32>().map(i64::from).try_for_each(push),
            _ => contents.elements().try_for_each(push),
        }?;
        Ok(indices)
    })
}
