//! The typed surface of sparse matrices.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use crate::api::vec::Handle;
use crate::dtype::{Class, DType, Scalar};
use crate::error::{Error, Result, error, or_panic};
use crate::ops::Csr;
use crate::os::room_for;
use crate::runtime::Expr;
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
        check_triplets(shape, triplets)?;
        Self::merging(ctx, shape, triplets, |_, [a, b]| Ok(wrapping_sum(a, b)))
    }

    /// Fails if the device has no room for a matrix with so many entries.
    pub(crate) fn check_room(ctx: &Context, [rows, width]: [usize; 2], entries: usize) -> Result<()> {
        let parts = [
            (rows as u128 + 1, Csr::index_type(entries)),
            (entries as u128, Csr::index_type(width)),
            (entries as u128, T::DTYPE),
        ];
        ctx.check_room(&parts.map(|(len, dtype)| len * dtype.size() as u128)).map_err(|cause| {
            cause.during(format_args!("make a sparse matrix of {rows} rows and {entries} entries"))
        })
    }

    /// From triplets that are inside the shape. `add` sums two values at a place.
    pub(crate) fn merging(
        ctx: &Context,
        shape: [usize; 2],
        triplets: &[(usize, usize, T)],
        add: impl Fn([usize; 2], [T; 2]) -> Result<T>,
    ) -> Result<Self> {
        // Duplicates may merge, so only the rows are sure to need room.
        Self::check_room(ctx, shape, 0)?;
        let ([rows, width], count) = (shape, triplets.len());
        // All of it before any work, so that a refusal comes at once.
        let refused = |cause: Error| cause.during(format_args!("sort {count} entries into {rows} rows"));
        let mut offsets = room_for(rows + 1).map_err(refused)?;
        let mut narrow_offsets = Positions::new(rows + 1, count).map_err(refused)?;
        let mut order = room_for(count).map_err(refused)?;
        let mut columns = Positions::new(count, width).map_err(refused)?;
        let mut values = room_for(count).map_err(refused)?;

        // A counting sort by row, of each triplet's column and number. It leaves each row's end where its
        // start was.
        offsets.resize(rows + 1, 0);
        triplets.iter().for_each(|&(row, ..)| offsets[row + 1] += 1);
        (0..rows).for_each(|row| offsets[row + 1] += offsets[row]);
        order.resize(count, (0, 0));
        for (number, &(row, column, _)) in triplets.iter().enumerate() {
            order[offsets[row]] = (column, number);
            offsets[row] += 1;
        }

        let mut start = 0;
        narrow_offsets.push(0);
        for (row, &end) in offsets[..rows].iter().enumerate() {
            // The numbers keep duplicates in order. A stable sort would allocate, unchecked.
            order[start..end].sort_unstable();
            for duplicates in order[start..end].chunk_by(|a, b| a.0 == b.0) {
                let (column, first) = duplicates[0];
                let mut rest = duplicates[1..].iter().map(|&(_, number)| triplets[number].2);
                values.push(rest.try_fold(triplets[first].2, |sum, value| add([row, column], [sum, value]))?);
                columns.push(column);
            }
            narrow_offsets.push(values.len());
            start = end;
        }
        drop((offsets, order));
        let (offsets, columns) = (narrow_offsets.upload(ctx)?, columns.upload(ctx)?);
        Csr::new(shape, offsets, columns, GpuVec::from_slice(ctx, &values)?.expr).map(Self::wrap)
    }

    /// From the entries of each row side by side: row `r` has those at `offsets[r]..offsets[r + 1]`.
    /// Rows whose columns do not ascend, as after SciPy's `A @ A`, are sorted.
    ///
    /// # Errors
    ///
    /// If the offsets do not rise from 0 to the number of entries, a column is out of range, a row has
    /// a column twice, the lengths or contexts do not fit, or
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

/// Offsets or columns on the host, in the type that the device will hold them in.
enum Positions {
    Narrow(Vec<u32>),
    Wide(Vec<u64>),
}

impl Positions {
    /// Room for `len` of them, none above `largest`.
    fn new(len: usize, largest: usize) -> Result<Self> {
        match Csr::index_type(largest) {
            DType::U32 => room_for(len).map(Self::Narrow),
            _ => room_for(len).map(Self::Wide),
        }
    }

    #[inline]
    fn push(&mut self, position: usize) {
        match self {
            Self::Narrow(positions) => positions.push(position as u32),
            Self::Wide(positions) => positions.push(position as u64),
        }
    }

    fn upload(self, ctx: &Context) -> Result<Expr> {
        match self {
            Self::Narrow(positions) => Expr::from_bytes(ctx, DType::U32, bytemuck::cast_slice(&positions)),
            Self::Wide(positions) => Expr::from_bytes(ctx, DType::U64, bytemuck::cast_slice(&positions)),
        }
    }
}
