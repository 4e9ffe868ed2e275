//! Dense products.

use super::GpuArray;
use crate::api::vec::{
    ArrayOperand, FloatOrComplex, GpuScalar, GpuVec, Handle, Number, operands, unless_lost,
};
use crate::error::{Result, or_panic};
use crate::ir::Op;
use crate::runtime::Expr;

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
        Self::wrap(or_panic(self.expr.checked_matmul(&other.expr)))
    }

    /// [`matmul`](Self::matmul), with an error in place of the panic.
    ///
    /// # Errors
    ///
    /// If the shapes or contexts do not fit, or the context is lost.
    pub fn try_matmul(&self, other: &Self) -> Result<Self> {
        unless_lost(self.expr.checked_matmul(&other.expr)?)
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
        GpuVec::wrap(or_panic(self.expr.checked_matmul(&vector.expr.along(0, 2))).flatten())
    }

    /// The [`dot`](GpuVec::dot) of all elements, after broadcasting. **It is no matrix product**, as NumPy's is: that is
    /// [`matmul`](Self::matmul).
    ///
    /// # Errors
    ///
    /// If the shapes or contexts do not fit, or [evaluation fails](GpuVec#errors).
    #[doc(alias = "vdot")]
    pub fn dot(&self, other: impl ArrayOperand<T>) -> Result<T> {
        let [x, y] = operands!(Self, "take the dot product of", self.expr.clone(), other)?;
        x.dot(y, 0).read_one().map(T::from_scalar)
    }

    /// [`dot`](Self::dot), without waiting for it.
    ///
    /// # Errors
    ///
    /// As for [`dot`](Self::dot).
    pub fn dot_on_device(&self, other: impl ArrayOperand<T>) -> Result<GpuScalar<T>> {
        let all = operands!(Self, "take the dot product of", self.expr.clone(), other)?;
        let (len, [x, y]) = (Expr::check_broadcast("multiply", &all)?.count(), all);
        unless_lost(x.dot(y, 0).deferred(len))
    }

    /// The [`dot`](GpuVec::dot) of each pair of lanes along the last axis, with this array conjugated. The other axes
    /// are broadcast together.
    ///
    /// ```
    /// # use gpuvec::*;
    /// # let ctx = Context::new()?;
    /// let a = GpuVec::<i32>::iota(&ctx, 4).reshape([2, 2]);
    /// assert_eq!(a.vecdot(&a).to_vec()?, [1, 13]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn vecdot(&self, other: impl ArrayOperand<T>) -> Self {
        let [x, y] = self.lanes_with("take dot products of", other, None);
        Self::wrap(x.vecdot(y))
    }

    /// The cross product of each pair of lanes along the last axis, which has three elements. The other axes are
    /// broadcast together.
    ///
    /// ```
    /// # use gpuvec::*;
    /// # let ctx = Context::new()?;
    /// let units = GpuArray::<i32>::eye(&ctx, 3);
    /// assert_eq!(units.slice(0).cross(units.slice(1)).to_vec()?, [0, 0, 1]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn cross(&self, other: impl ArrayOperand<T>) -> Self {
        let [x, y] = self.lanes_with("take cross products of", other, Some(3));
        let term = |by: isize| x.roll(x.rank() - 1, -by).binary(Op::Mul, y.roll(y.rank() - 1, by));
        Self::wrap(term(1).binary(Op::Sub, term(-1)))
    }

    /// Both operands, which must have the same last axis.
    #[track_caller]
    fn lanes_with(&self, action: &str, other: impl ArrayOperand<T>, len: Option<usize>) -> [Expr; 2] {
        let [x, y] = or_panic(operands!(Self, action, self.expr.clone(), other));
        let (own, others) = (x.shape(), y.shape());
        let needed = len.map_or("the same extent".to_owned(), |len| format!("the extent {len}"));
        assert!(
            own.last().is_some_and(|last| others.last() == Some(last) && len.is_none_or(|len| len == *last)),
            "cannot {action} arrays of shapes {own:?} and {others:?}: their last axes must have {needed}"
        );
        [x, y]
    }

    /// The sum of products over pairs of axes, by [`matmul`](Self::matmul). The result has this array's other axes, and
    /// then the other array's.
    ///
    /// ```
    /// # use gpuvec::*;
    /// # let ctx = Context::new()?;
    /// let (a, b) = (GpuArray::<i32>::ones(&ctx, [2, 3, 4]), GpuArray::ones(&ctx, [4, 3, 5]));
    /// assert_eq!(a.tensordot(&b, [1, 2], [1, 0]), GpuArray::full(&ctx, [2, 5], 12));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn tensordot(
        &self,
        other: &Self,
        axes: impl AsRef<[usize]>,
        other_axes: impl AsRef<[usize]>,
    ) -> Self {
        Self::wrap(or_panic(self.expr.tensordot(&other.expr, [axes.as_ref(), other_axes.as_ref()])))
    }

    /// The Kronecker product: in place of each element, that element times all of `other`.
    ///
    /// ```
    /// # use gpuvec::*;
    /// # let ctx = Context::new()?;
    /// let (a, b) = (GpuArray::from_slice(&ctx, [1, 2], &[1, 10])?, GpuArray::from_slice(&ctx, [1, 2], &[2, 3])?);
    /// assert_eq!(a.kron(&b).to_vec()?, [2, 3, 20, 30]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn kron(&self, other: &Self) -> Self {
        Self::wrap(or_panic(self.expr.kron(&other.expr)))
    }

    /// The sum of the [`diagonal`](Self::diagonal) of the last two axes. A matrix gives an array with no axes.
    ///
    /// ```
    /// # use gpuvec::*;
    /// # let ctx = Context::new()?;
    /// assert_eq!(GpuArray::<i32>::eye(&ctx, 3).trace().get([])?, 3);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn trace(&self) -> Self {
        Self::wrap(self.matrices("take the trace of").diagonal().reduce(Op::Add, self.ndim() - 2))
    }
}

impl<T: FloatOrComplex> GpuArray<T> {
    /// The covariance matrix of the columns of the last two axes, divided by `rows - ddof`. **A row is an observation**,
    /// as with NumPy's `rowvar=False`.
    ///
    /// ```
    /// # use gpuvec::*;
    /// # let ctx = Context::new()?;
    /// let points = GpuArray::from_slice(&ctx, [3, 2], &[0.0f32, 4.0, 1.0, 2.0, 2.0, 0.0])?;
    /// assert_eq!(points.cov(1).to_vec()?, [1.0, -2.0, -2.0, 4.0]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn cov(&self, ddof: usize) -> Self {
        Self::wrap(or_panic(self.matrices("take the covariance of").covariance(ddof)))
    }
}

impl<T: Number> GpuVec<T> {
    /// The matrix of each element times each of `other`'s. It is a lazy broadcast.
    ///
    /// # Panics
    ///
    /// If the contexts differ.
    #[track_caller]
    pub fn outer(&self, other: &Self) -> GpuArray<T> {
        self.reshape([self.len(), 1]) * other
    }

    /// This vector, conjugated, times a matrix, as [`matmul`](GpuArray::matmul) gives it for one row.
    ///
    /// # Panics
    ///
    /// If the matrix has not exactly two axes, the vector is not as long as a column, or the contexts differ.
    #[track_caller]
    pub fn vecmat(&self, matrix: &GpuArray<T>) -> Self {
        let (shape, len) = (matrix.shape(), self.len());
        assert!(
            matches!(*shape, [rows, _] if rows == len),
            "cannot multiply a vector of length {len} by an array of shape {shape:?}: it must have the shape [{len}, _]"
        );
        Self::wrap(
            or_panic(self.expr.clone().conjugated().along(1, 2).checked_matmul(&matrix.expr)).flatten(),
        )
    }
}

/// A sum of products in Einstein's notation, with NumPy's subscripts: a letter for each axis, and `...` for any others,
/// which are broadcast together. Without `->`, the result has those, and then the letters that occur once, in order.
///
/// It is lazy. The operands are contracted pair by pair through [`matmul`](GpuArray::matmul), in an order that keeps the
/// work low and depends on the shapes alone. For a vector, use `GpuArray::from`.
///
/// ```
/// # use gpuvec::*;
/// # let ctx = Context::new()?;
/// let a = GpuVec::<i32>::iota(&ctx, 4).reshape([2, 2]);
/// assert_eq!(einsum("ij,jk->ik", &[&a, &a])?, a.matmul(&a));
/// assert_eq!(einsum("ii", &[&a])?, a.trace());
/// assert_eq!(einsum("...j,...j", &[&a, &a])?.to_vec()?, [1, 13]);
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
///
/// If the subscripts are malformed: the message points at the character. If extents or contexts do not fit, there are
/// over 64 operands, or a product on the way has over 8 axes.
pub fn einsum<T: Number>(subscripts: &str, operands: &[&GpuArray<T>]) -> Result<GpuArray<T>> {
    unless_lost(Expr::einsum(subscripts, &operands.iter().map(|operand| &operand.expr).collect::<Vec<_>>())?)
}
