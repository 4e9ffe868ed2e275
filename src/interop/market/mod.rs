//! Matrix Market files.

mod header;
mod lines;
mod read;
mod value;
mod write;

use std::path::Path;

use self::read::Reader;
use crate::error::{ensure, error};
use crate::{Context, GpuArray, GpuCsr, GpuVec, Number, Result};

fn is_compressed(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("gz"))
}

/// With the `matrix-market` feature.
impl<T: Number> GpuCsr<T> {
    /// Reads a Matrix Market file of any format, field and symmetry, through gzip if its name ends in `.gz`.
    ///
    /// A pattern's entries are 1, and the zeros of the array format are not stored. Entries at one place
    /// are added. Real and complex ones are read as `f64`s, and then rounded to `T`. Comments, blank lines,
    /// CRLF, letter case and a byte-order mark change nothing.
    ///
    /// ```
    /// # use gpuvec::{Context, GpuArray, GpuCsr};
    /// # let (ctx, folder) = (Context::new()?, tempfile::tempdir().unwrap());
    /// let path = folder.path().join("a.mtx.gz");
    /// GpuCsr::from_triplets(&ctx, [2, 2], &[(1, 0, 0.5f32)])?.save_matrix_market(&path)?;
    /// assert_eq!(GpuCsr::<f32>::load_matrix_market(&ctx, &path)?.nnz(), 1);
    /// assert_eq!(GpuArray::<f32>::load_matrix_market(&ctx, &path)?.to_vec()?, [0.0, 0.0, 0.5, 0.0]);
    /// # Ok::<(), gpuvec::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the file cannot be read or is malformed, an entry or a sum of entries is out of `T`'s range, or
    /// the size line asks for more memory than there is.
    #[doc(alias = "mmread")]
    pub fn load_matrix_market(ctx: &Context, path: impl AsRef<Path>) -> Result<Self> {
        Reader::open(path.as_ref())?.into_sparse(ctx)
    }

    /// Writes the stored entries exactly, in the coordinate format, through gzip if the name ends in `.gz`.
    /// An old file is [replaced only by a whole one](crate::manual::semantics#files).
    ///
    /// # Errors
    ///
    /// If [evaluation](GpuVec#errors) or writing fails.
    #[doc(alias = "mmwrite")]
    pub fn save_matrix_market(&self, path: impl AsRef<Path>) -> Result<()> {
        let (offsets, columns, values) = self.to_parts();
        write::save_sparse(
            path.as_ref(),
            self.shape(),
            &offsets.to_vec()?,
            &columns.to_vec()?,
            &values.to_vec()?,
        )
    }
}

/// With the `matrix-market` feature.
impl<T: Number> GpuArray<T> {
    /// [`GpuCsr::load_matrix_market`], as an array with two axes.
    ///
    /// # Errors
    ///
    /// As for a sparse matrix.
    pub fn load_matrix_market(ctx: &Context, path: impl AsRef<Path>) -> Result<Self> {
        Reader::open(path.as_ref())?.into_dense(ctx)
    }

    /// [`GpuCsr::save_matrix_market`], in the array format.
    ///
    /// # Errors
    ///
    /// As for a sparse matrix, or if this has not two axes.
    pub fn save_matrix_market(&self, path: impl AsRef<Path>) -> Result<()> {
        let shape = self.shape().try_into().map_err(|_| {
            error!(
                InvalidInput,
                "a Matrix Market file has two axes, but the array has the shape {:?}",
                self.shape()
            )
        })?;
        write::save_dense(path.as_ref(), shape, &self.t().to_vec()?)
    }
}

/// With the `matrix-market` feature.
impl<T: Number> GpuVec<T> {
    /// [`GpuCsr::load_matrix_market`], for a file of one column or one row.
    ///
    /// # Errors
    ///
    /// As for a sparse matrix, or if the file has another shape.
    pub fn load_matrix_market(ctx: &Context, path: impl AsRef<Path>) -> Result<Self> {
        let reader = Reader::open(path.as_ref())?;
        let shape = reader.header.shape;
        ensure!(
            shape.contains(&1),
            Io,
            "{} has the shape {shape:?}, but a vector needs one row or column. Load it as a GpuArray",
            path.as_ref().display()
        );
        Ok(reader.into_dense(ctx)?.flatten())
    }

    /// [`GpuArray::save_matrix_market`], as one column.
    ///
    /// # Errors
    ///
    /// If [evaluation](Self#errors) or writing fails.
    pub fn save_matrix_market(&self, path: impl AsRef<Path>) -> Result<()> {
        write::save_dense(path.as_ref(), [self.len(), 1], &self.to_vec()?)
    }
}
