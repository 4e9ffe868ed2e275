//! Dense products.

use super::GpuArray;
use crate::api::vec::{GpuVec, Handle, Number};
use crate::error::{Result, error, or_panic};
use crate::runtime::Expr;
use crate::shape::Shape;

impl<T: Number> GpuArray<T> {
    /// The matrix product over the last two axes. Any others are a batch, and are broadcast together.
    ///
    /// It is lazy. Views are read in place, and what follows it fuses into its kernel. An element
    /// [has the same bits](crate::manual::semantics#the-order-of-products) alone, in any batch and in
    /// [`matvec`](Self::matvec).
    ///
    /// ```
    /// # use gpuvec::{Context, GpuArray};
    /// # let ctx = Context::new()?;
    /// let a = GpuArray::from_slice(&ctx, [2, 3], &[1.0f32, 2.0, 3.0, -4.0, 0.0, 1.0])?;
    /// assert_eq!((a.matmul(&a.t()) + 0.5).maximum(0.0).to_vec()?, [14.5, 0.0, 0.0, 17.5]);
    /// # Ok::<(), gpuvec::Error>(())
    /// ```
    ///
    /// # Panics
    ///
    /// If either has fewer than two axes, the inner extents or the contexts differ, or the batches do
    /// not broadcast.
    #[doc(alias = "gemm")]
    #[track_caller]
    pub fn matmul(&self, other: &Self) -> Self {
        Self::wrap(or_panic(matmul(&self.expr, &other.expr)))
    }

    /// The product of this matrix and a vector, as [`matmul`](Self::matmul) gives it for one column.
    ///
    /// # Panics
    ///
    /// If this has not exactly two axes, the vector is not as long as a row, or the contexts differ.
    #[doc(alias = "gemv")]
    #[track_caller]
    pub fn matvec(&self, vector: &GpuVec<T>) -> GpuVec<T> {
        let (shape, len) = (self.shape(), vector.len());
        assert!(
            matches!(*shape, [_, columns] if columns == len),
            "cannot multiply an array of shape {shape:?} by a vector of length {len}: it must have the shape [_, {len}]"
        );
        GpuVec::wrap(or_panic(matmul(&self.expr, &vector.expr.along(0, 2))).flatten())
    }
}

fn matmul(a: &Expr, b: &Expr) -> Result<Expr> {
    let mistake = |reason: &str| {
        error!(
            InvalidInput,
            "cannot multiply matrices of shapes {:?} and {:?}: {reason}",
            a.shape(),
            b.shape()
        )
    };
    b.check_context("multiply", a.ctx())?;
    let ([a_batch @ .., rows, terms], [b_batch @ .., inner, columns]) = (&**a.shape(), &**b.shape()) else {
        return Err(mistake("each needs two axes or more. Try matvec or insert_axis"));
    };
    if terms != inner {
        let advice = if terms == columns || rows == inner { ". Try t()" } else { "" };
        return Err(mistake(&format!("the first has {terms} columns, and the second {inner} rows{advice}")));
    }
    let batch = Shape::new(a_batch)?.joined(&Shape::new(b_batch)?);
    let batch = batch.ok_or_else(|| mistake("their leading axes do not broadcast"))??;
    let with = |matrix: [usize; 2]| batch.spliced(batch.rank()..batch.rank(), &matrix);
    let (a, b) = (a.broadcast_to(&with([*rows, *terms])?), b.broadcast_to(&with([*terms, *columns])?));
    Ok(a.matmul(b, with([*rows, *columns])?))
}
