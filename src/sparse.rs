//! The typed surface of sparse matrices.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use crate::algorithms::Csr;
use crate::dtype::{Class, DType, Scalar};
use crate::error::{Result, ensure, error, or_panic};
use crate::graph::Expr;
use crate::vec::Handle;
use crate::{Context, GpuArray, GpuVec, Integer, Number};

/// A sparse matrix on a device, in compressed rows. It is checked once, when it is made, and never changes.
///
/// A row of a product is the [segment sum](crate::manual::semantics#the-order-of-segment-sums) of its
/// rounded terms, by ascending column, so it has the same bits on every device and in every run.
///
/// ```
/// # use gpuvec::{Context, GpuCsr, GpuVec};
/// # let ctx = Context::new()?;
/// let a = GpuCsr::from_triplets(&ctx, [2, 3], &[(0, 0, 2.0f32), (1, 2, 5.0), (0, 1, -1.0)])?;
/// let x = GpuVec::from_slice(&ctx, &[1.0, 4.0, 2.0])?;
/// assert_eq!((1.0 - a.matvec(&x)).to_vec()?, [3.0, -9.0]); // one kernel
/// # Ok::<(), gpuvec::Error>(())
/// ```
#[derive(Clone)]
pub struct GpuCsr<T: Number> {
    csr: Arc<Csr>,
    element: PhantomData<T>,
}

impl<T: Number> GpuCsr<T> {
    fn wrap(csr: Csr) -> Self {
        Self { csr: Arc::new(csr), element: PhantomData }
    }

    pub(crate) fn untyped(&self) -> &Csr {
        &self.csr
    }

    /// From `(row, column, value)` in any order. Values at one place are added from left to right.
    ///
    /// # Errors
    ///
    /// If a place is outside the shape, memory runs out, or the context is lost.
    #[doc(alias = "coo")]
    pub fn from_triplets(ctx: &Context, shape: [usize; 2], triplets: &[(usize, usize, T)]) -> Result<Self> {
        let [rows, width] = shape;
        check_triplets(shape, triplets)?;
        let largest = ctx.device().largest_buffer();
        ensure!(
            (rows as u128 + 1) * 4 <= largest as u128,
            OutOfMemory,
            "the offsets of {rows} rows do not fit the largest buffer, of {largest} bytes"
        );

        // A stable counting sort by row. It leaves each row's end where its start was.
        let mut offsets = filled(rows + 1, 0)?;
        triplets.iter().for_each(|&(row, ..)| offsets[row + 1] += 1);
        (0..rows).for_each(|row| offsets[row + 1] += offsets[row]);
        let mut entries = filled(triplets.len(), (0, T::zero()))?;
        for &(row, column, value) in triplets {
            entries[offsets[row]] = (column, value);
            offsets[row] += 1;
        }

        let (mut start, mut kept) = (0, 0);
        for offset in &mut offsets[..rows] {
            let end = std::mem::replace(offset, kept);
            entries[start..end].sort_by_key(|&(column, _)| column);
            for n in start..end {
                if n > start && entries[kept - 1].0 == entries[n].0 {
                    entries[kept - 1].1 = wrapping_sum(entries[kept - 1].1, entries[n].1);
                } else {
                    entries[kept] = entries[n];
                    kept += 1;
                }
            }
            start = end;
        }
        offsets[rows] = kept;

        let offsets = upload_positions(ctx, &offsets, kept, |&offset| offset)?;
        let columns = upload_positions(ctx, &entries[..kept], width, |&(column, _)| column)?;
        let values = upload(ctx, &entries[..kept], |&(_, value)| value)?;
        Csr::new(shape, offsets, columns, values).map(Self::wrap)
    }

    /// From the entries of each row side by side: row `r` has those at `offsets[r]..offsets[r + 1]`.
    ///
    /// # Errors
    ///
    /// If the offsets do not rise from 0 to the number of entries, a column is out of range, a row's
    /// columns do not strictly ascend, the lengths or contexts do not fit, or
    /// [evaluation fails](GpuVec#errors).
    pub fn from_parts<O: Integer, I: Integer>(
        shape: [usize; 2],
        offsets: &GpuVec<O>,
        columns: &GpuVec<I>,
        values: &GpuVec<T>,
    ) -> Result<Self> {
        Csr::checked(shape, &offsets.expr, &columns.expr, &values.expr).map(Self::wrap)
    }

    /// The rows and the columns.
    pub fn shape(&self) -> [usize; 2] {
        self.csr.shape
    }

    /// The number of stored entries, after duplicates are merged. Stored zeros count.
    pub fn nnz(&self) -> usize {
        self.csr.values.len()
    }

    /// The context that the matrix belongs to.
    pub fn context(&self) -> &Context {
        self.csr.values.ctx()
    }

    /// The offsets, columns and values, as [`from_parts`](Self::from_parts) takes them.
    pub fn to_parts(&self) -> (GpuVec<u64>, GpuVec<u64>, GpuVec<T>) {
        let Csr { offsets, columns, values, .. } = &*self.csr;
        let wide = |positions: &Expr| GpuVec::wrap(positions.clone().cast(DType::U64));
        (wide(offsets), wide(columns), GpuVec::wrap(values.clone()))
    }

    /// The product with a vector, which is evaluated first. It is lazy, and fuses with what uses it.
    ///
    /// # Panics
    ///
    /// If the vector is not as long as a row, or the contexts differ.
    #[doc(alias = "spmv")]
    #[track_caller]
    pub fn matvec(&self, vector: &GpuVec<T>) -> GpuVec<T> {
        GpuVec::wrap(or_panic(self.csr.times(&vector.expr)))
    }

    /// The product with a dense matrix. Each column has the bits of [`matvec`](Self::matvec).
    ///
    /// # Panics
    ///
    /// If the array has not two axes, the inner extents differ, or the contexts do.
    #[doc(alias = "spmm")]
    #[track_caller]
    pub fn matmul(&self, dense: &GpuArray<T>) -> GpuArray<T> {
        let (shape, found) = (self.shape(), dense.shape());
        assert!(
            found.len() == 2,
            "cannot multiply a sparse matrix of shape {shape:?} by the shape {found:?}: it needs two axes"
        );
        GpuArray::wrap(or_panic(self.csr.times(&dense.expr)))
    }

    /// The transpose, as a new matrix. It takes a sort.
    ///
    /// # Errors
    ///
    /// If [evaluation fails](GpuVec#errors).
    #[doc(alias = "transpose")]
    pub fn t(&self) -> Result<Self> {
        self.csr.transposed().map(Self::wrap)
    }

    /// The elements whose row and column are equal, with zeros where none is stored.
    pub fn diagonal(&self) -> GpuVec<T> {
        GpuVec::wrap(self.csr.diagonal())
    }
}

impl<T: Number> fmt::Debug for GpuCsr<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "GpuCsr<{}> of shape {:?} with {} entries", T::DTYPE.name(), self.shape(), self.nnz())
    }
}

pub(crate) fn check_triplets<T>(shape: [usize; 2], triplets: &[(usize, usize, T)]) -> Result<()> {
    let outside =
        triplets.iter().enumerate().find(|&(_, &(row, column, _))| row >= shape[0] || column >= shape[1]);
    outside.map_or(Ok(()), |(n, (row, column, _))| {
        Err(error!(IndexOutOfRange, "triplet {n}, at ({row}, {column}), is outside the shape {shape:?}"))
    })
}

fn wrapping_sum<T: Number>(a: T, b: T) -> T {
    if !matches!(T::DTYPE.class(), Class::Signed | Class::Unsigned) {
        return a + b;
    }
    T::from_scalar(Scalar::from_bits(T::DTYPE, a.to_scalar().to_bits().wrapping_add(b.to_scalar().to_bits())))
}

fn filled<E: Clone>(len: usize, value: E) -> Result<Vec<E>> {
    let mut elements = Vec::new();
    let room = elements.try_reserve_exact(len);
    room.map_err(|_| error!(OutOfMemory, "the host has no room for {len} elements of a sparse matrix"))?;
    elements.resize(len, value);
    Ok(elements)
}

fn upload<E, N: Number>(ctx: &Context, items: &[E], number: impl Fn(&E) -> N) -> Result<Expr> {
    let mut numbers = filled(items.len(), N::zero())?;
    numbers.iter_mut().zip(items).for_each(|(place, item)| *place = number(item));
    Ok(GpuVec::from_slice(ctx, &numbers)?.expr)
}

fn upload_positions<E>(
    ctx: &Context,
    items: &[E],
    largest: usize,
    position: impl Fn(&E) -> usize,
) -> Result<Expr> {
    match Csr::index_type(largest) {
        DType::U32 => upload(ctx, items, |item| position(item) as u32),
        _ => upload(ctx, items, |item| position(item) as u64),
    }
}
