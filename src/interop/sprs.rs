//! `sprs`'s sparse matrices.

use sprs::{CsMat, SpIndex, SparseMat};

use crate::error::error;
use crate::{Context, GpuCsr, GpuVec, Number, Result};

impl<T: Number> GpuCsr<T> {
    /// Copies a matrix in compressed rows or columns, a view of one, or triplets. With the `sprs` feature.
    ///
    /// ```
    /// # use gpuvec::{Context, GpuCsr};
    /// # let ctx = Context::new()?;
    /// let by_columns = sprs::CsMat::new_csc((2, 2), vec![0, 2, 2], vec![0, 1], vec![3, 4]);
    /// assert_eq!(GpuCsr::from_sprs(&ctx, &by_columns)?.to_sprs()?, by_columns.to_csr());
    /// # Ok::<(), gpuvec::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// As for [`from_triplets`](Self::from_triplets).
    pub fn from_sprs<'a, I: SpIndex>(
        ctx: &Context,
        matrix: impl SparseMat + IntoIterator<Item = (&'a T, (I, I))>,
    ) -> Result<Self> {
        let shape = [matrix.rows(), matrix.cols()];
        let mut triplets = crate::os::room_for(matrix.nnz())?;
        triplets
            .extend(matrix.into_iter().map(|(&value, (row, column))| (row.index(), column.index(), value)));
        Self::from_triplets(ctx, shape, &triplets)
    }

    /// Copies the matrix to the host, in compressed rows. With the `sprs` feature.
    ///
    /// # Errors
    ///
    /// As for [`GpuVec::to_vec`].
    pub fn to_sprs(&self) -> Result<CsMat<T>> {
        let ([rows, width], (offsets, columns, values)) = (self.shape(), self.to_parts());
        let read = |part: GpuVec<u64>| part.to_vec().map(|all| all.into_iter().map(|n| n as usize).collect());
        CsMat::try_new((rows, width), read(offsets)?, read(columns)?, values.to_vec()?)
            .map_err(|(.., cause)| error!(InvalidInput, "sprs refuses a {self:?}: {cause}"))
    }
}
