//! Views that repeat or extend, for vectors and arrays alike. None of them copies.

use super::GpuArray;
use crate::api::vec::{Element, GpuVec, Handle, Number};
use crate::error::or_panic;
use crate::ops::Edge;

macro_rules! pads {
    ($($handle:ident),*) => {$(
        impl<T: Element> $handle<T> {
            /// With so many more elements before and after each axis. They may be more than the axis has. It copies
            /// nothing.
            ///
            /// ```
            /// # use gpuvec::*;
            /// # let ctx = Context::new()?;
            /// let v = GpuVec::from_slice(&ctx, &[1, 2, 3])?;
            /// assert_eq!(v.pad(&[(2, 1)], Edge::Reflect).to_vec()?, [3, 2, 1, 2, 3, 2]);
            /// assert_eq!(v.reshape([1, 3]).pad(&[(0, 1), (1, 0)], Edge::Constant(0)).shape(), [2, 4]);
            /// # Ok::<(), Error>(())
            /// ```
            ///
            /// # Panics
            ///
            /// Unless there is a pair for each axis, or if an empty axis is to be padded with its own elements.
            #[track_caller]
            pub fn pad(&self, widths: &[(usize, usize)], edge: Edge<T>) -> Self {
                Self::wrap(or_panic(self.expr.pad(widths, edge.map(T::to_scalar))))
            }
        }
    )*};
}
pads!(GpuVec, GpuArray);

impl<T: Element> GpuVec<T> {
    /// The whole vector, `count` times. It copies nothing.
    ///
    /// # Panics
    ///
    /// If the length overflows.
    #[track_caller]
    pub fn tile(&self, count: usize) -> Self {
        Self::wrap(or_panic(self.expr.repeat(0, count, true)))
    }

    /// Each element `count` times in a row, as in NumPy. It copies nothing.
    ///
    /// ```
    /// # use gpuvec::*;
    /// # let ctx = Context::new()?;
    /// let v = GpuVec::from_slice(&ctx, &[1, 2])?;
    /// assert_eq!((v.repeat(2).to_vec()?, v.tile(2).to_vec()?), (vec![1, 1, 2, 2], vec![1, 2, 1, 2]));
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Panics
    ///
    /// If the length overflows.
    #[doc(alias = "repeat_interleave")]
    #[track_caller]
    pub fn repeat(&self, count: usize) -> Self {
        Self::wrap(or_panic(self.expr.repeat(0, count, false)))
    }
}

impl<T: Element> GpuArray<T> {
    /// The whole array, so many times along each of the last axes. With more counts than axes, it gains leading ones.
    ///
    /// ```
    /// # use gpuvec::*;
    /// # let ctx = Context::new()?;
    /// let a = GpuArray::from_slice(&ctx, [2, 1], &[1, 2])?;
    /// assert_eq!(a.tile([2, 2]).to_vec()?, [1, 1, 2, 2, 1, 1, 2, 2]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn tile(&self, counts: impl AsRef<[usize]>) -> Self {
        Self::wrap(or_panic(self.expr.tile(counts.as_ref())))
    }

    /// [`GpuVec::repeat`] along an axis.
    #[track_caller]
    pub fn repeat_axis(&self, axis: usize, count: usize) -> Self {
        Self::wrap(or_panic(
            self.axis("repeat along", axis).and_then(|axis| self.expr.repeat(axis, count, false)),
        ))
    }

    /// The lower triangle of the last two axes, with zeros above it. A positive `offset` keeps so many diagonals more,
    /// and a negative one so many fewer.
    ///
    /// ```
    /// # use gpuvec::*;
    /// # let ctx = Context::new()?;
    /// let ones = GpuArray::<u8>::ones(&ctx, [2, 3]);
    /// assert_eq!(ones.tril(0).to_vec()?, [1, 0, 0, 1, 1, 0]);
    /// assert_eq!(ones.triu(1).to_vec()?, [0, 1, 1, 0, 0, 1]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn tril(&self, offset: isize) -> Self {
        Self::wrap(self.matrices("take a triangle of").tril(offset))
    }

    /// The upper triangle of the last two axes, from the diagonal that is `offset` above the main one.
    #[track_caller]
    pub fn triu(&self, offset: isize) -> Self {
        Self::wrap(self.matrices("take a triangle of").triu(offset))
    }
}

impl<T: Number> GpuVec<T> {
    /// Each element less the one before it, so one fewer. An empty vector stays empty.
    ///
    /// ```
    /// # use gpuvec::*;
    /// # let ctx = Context::new()?;
    /// assert_eq!(GpuVec::from_slice(&ctx, &[1, 4, 9])?.diff().to_vec()?, [3, 5]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn diff(&self) -> Self {
        Self::wrap(self.expr.diff(0))
    }
}

impl<T: Number> GpuArray<T> {
    /// [`GpuVec::diff`] along an axis.
    #[track_caller]
    pub fn diff_axis(&self, axis: usize) -> Self {
        Self::wrap(self.expr.diff(or_panic(self.axis("take differences along", axis))))
    }
}
